//! Order, skipping and refreshes, and the three ways to declare resources.

use serde_json::{Value, json};

use super::host::Host;
use super::local;

fn logging(name: &str, more: Value) -> Value {
    let mut exec = json!({"exec": name, "command": format!("echo {name} >>log"), "cwd": "{dir}/"});
    exec.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    exec
}

#[test]
fn the_order_is_the_written_one_unless_a_relation_says_otherwise() {
    let project = local();
    let list = json!([
        logging("z", json!({"require": "Exec['m']"})),
        logging("a", json!({})),
        logging("m", json!({})),
        logging("b", json!({"subscribe": "exec[y]", "refreshonly": true})),
        logging("y", json!({})),
        logging("c", json!({"before": ["Exec[b]"]})),
    ]);
    project.apply("n1", &list, "").exits(0);
    assert_eq!(project.read("log"), "a\nm\nz\ny\nc\nb\n");
}

#[test]
fn a_failure_skips_only_what_depends_on_it() {
    let list = json!([
        {"exec": "exit 7"},
        {"file": "{dir}/child", "content": "", "require": "Exec[exit 7]"},
        {"file": "{dir}/grandchild", "content": "", "require": "File[{dir}/child]"},
        {"file": "{dir}/bystander", "content": ""},
    ]);
    let project = local();
    let run = project.apply("n1", &list, "");
    assert_eq!(
        run.fails_with("So these were skipped").outcomes(),
        "failed skipped skipped changed"
    );
    assert!(!project.path("child").exists() && project.path("bystander").exists());
}

#[test]
fn many_changes_give_one_refresh_and_a_preview_leaves_none_due() {
    let project = local().file("files/tree/a", "a");
    let list = json!([
        {"file": "{dir}/one", "content": "", "notify": "Exec[reload]"},
        {"file": "{dir}/out", "source": "demo/tree", "recurse": true},
        logging("reload", json!({"refreshonly": true, "subscribe": "File[{dir}/out]"})),
    ]);
    assert_eq!(
        project
            .apply("n1", &list, "--noop")
            .changes()
            .last()
            .unwrap(),
        "refresh exec reload"
    );
    assert_eq!(
        project
            .apply(
                "n1",
                &json!([logging("reload", json!({"refreshonly": true}))]),
                ""
            )
            .outcomes(),
        "unchanged"
    );
    project.apply("n1", &list, "").exits(0);
    project.apply("n1", &list, "--detailed-exitcodes").exits(0);
    assert_eq!(project.read("log"), "reload\n");
    let project = project.file("files/tree/a", "new");
    project.apply("n1", &list, "").exits(0);
    assert_eq!(project.read("log"), "reload\nreload\n");
}

#[test]
fn a_refresh_survives_a_run_that_is_killed_and_one_in_which_it_fails() {
    let Some(host) = Host::start() else { return };
    let list = json!([
        {"file": "/srv/conf", "content": "new", "notify": "Exec[reload]"},
        {"exec": "touch /srv/once; kill -KILL $(ps -o ppid= $PPID) $PPID", "creates": "/srv/once", "timeout": 0},
        {"exec": "reload", "command": "test -e /srv/mended && echo done >>/srv/log", "refreshonly": true},
    ]);
    host.apply(&list, "").exits(1);
    assert_eq!(
        host.apply(&list, "").outcomes(),
        "unchanged unchanged failed"
    );
    host.sh("touch /srv/mended");
    assert_eq!(
        host.apply(&list, "").outcomes(),
        "unchanged unchanged changed"
    );
    assert_eq!(
        host.apply(&list, "").outcomes(),
        "unchanged unchanged unchanged"
    );
}

#[test]
fn data_alone_declares_a_site_and_numbers_stay_as_they_are_typed() {
    let project = local();
    let dir = project.path("").display().to_string();
    let common = format!(
        "resources:\n  file:\n    {dir}%{{trusted.certname}}.txt: {{content: 1.10, mode: 0640}}\n  \
        Ini_Setting:\n    flag: {{path: '{dir}%{{trusted.certname}}.ini', setting: a, value: yes}}\n"
    );
    let project = project.file("hiera/common.yaml", common).file(
        "hiera/nodes/n2.yaml",
        "resources:\n  Ini_Setting:\n    flag: {value: 010}\n",
    );
    project.run("check").exits(0);
    project
        .run("run plan resources -t all")
        .exits(0)
        .says("changes for n1, n2");
    assert_eq!(
        (project.read("n1.txt"), project.mode("n2.txt")),
        ("1.10".into(), 0o640)
    );
    assert_eq!(
        [project.read("n1.ini"), project.read("n2.ini")],
        ["a = yes\n", "a = 010\n"]
    );

    let rerun = project.run("run plan resources -t all --detailed-exitcodes");
    assert_eq!(
        rerun.exits(0).stdout,
        "resources: nothing to change on n1, n2.\n"
    );
    assert_eq!(
        rerun.says("Unchanged: resources").stderr.lines().count(),
        4,
        "{}",
        rerun.stderr
    );
    project
        .run("run plan resources -t all key=resurces")
        .fails_with("resurces");
}

#[test]
fn a_yaml_step_chains_its_resources_as_bolt_does() {
    let project = local();
    let plan = format!(
        "parameters: {{text: {{default: hi}}}}
steps:
  - name: applied
    targets: n1
    catch_errors: true
    resources:
      - type: file
        title: {}
        parameters: {{content: $text, mode: 0640}}
      - exec: broken
        parameters: {{command: /bin/false}}
      - notify: after
return: $applied
",
        project.path("out").display()
    );
    let project = project.file("plans/init.yaml", plan);
    let statuses = json!({"Exec[broken]": {"failed": true}, "Notify[after]": {"skipped": true}});
    let result = json!({"action": "apply", "value": {"report": {"status": "failed", "resource_statuses": statuses}}});
    project
        .json("run plan demo")
        .exits(0)
        .includes(json!([result]));
    assert_eq!(
        (project.read("out"), project.mode("out")),
        ("hi".into(), 0o640)
    );
}

#[test]
fn resources_that_are_in_place_take_one_exchange_with_the_host() {
    let project = local().file("files/blob", [0; 300_000]);
    // Each run of the task starts by asking who it is.
    let id = project.read("bin/id").replacen(
        '\n',
        &format!("\necho \"$*\" >>{}\n", project.path("asked").display()),
        1,
    );
    let project = project.executable("bin/id", &id);
    let list = json!([{"file": "{dir}/blob", "source": "demo/blob"}, {"file": "{dir}/text", "content": "x"}]);
    for expected in ["-u\n-u\n", "-u\n"] {
        std::fs::write(project.path("asked"), "").unwrap();
        project.apply("n1", &list, "").exits(0);
        assert_eq!(project.read("asked"), expected);
    }
}

#[test]
fn a_host_with_only_busybox_is_enough() {
    let Some(host) = Host::start() else { return };
    host.sh("for name in sh awk grep sed tr cut stat sha256sum cat cmp diff mv cp rm ln mkdir chmod chown sync readlink \
               mktemp timeout id date tail wc; do ln -sf /bin/busybox /usr/bin/$name; done");
    let list = json!([
        {"file": "/srv/d", "ensure": "directory", "mode": "0750", "owner": "app", "recurse": true, "purge": true},
        {"file": "/srv/d/f", "content": "k=1\n", "replace": false, "mode": "u=rw,go="},
        {"file_line": "k", "path": "/srv/d/f", "line": "k=2", "match": r"^k=\d"},
        {"ini_setting": "s", "path": "/srv/d/i", "section": "a", "setting": "b", "value": "c"},
        {"host": "db", "ip": "10.0.0.1"},
        {"cron": "job", "command": "true"},
        {"exec": "touch /srv/ran", "creates": "/srv/ran"},
    ]);
    for (flags, outcome) in [("--noop", "changed"), ("", "changed"), ("", "unchanged")] {
        assert_eq!(
            host.apply(&list, flags).exits(0).outcomes(),
            [outcome; 7].join(" ")
        );
    }
    assert_eq!(
        host.sh("cd /srv/d; cat f i; stat -c %a . f"),
        "k=2\n[a]\nb = c\n750\n600\n"
    );
}
