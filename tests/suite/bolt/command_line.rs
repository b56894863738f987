//! Flags, `--rerun`, and the JSON and exit status of ad hoc commands.

use serde_json::json;

use super::refused;
use crate::support::Project;

#[test]
fn flags_stand_anywhere_and_either_word_order_works() {
    let lines = [
        "command run 'echo hi' -t n1 --format json",
        "-t n1 --format=json command run 'echo hi'",
        "command --targets n1 run --format json 'echo hi'",
        "run command -tn1 'echo hi' --format human --format json",
        "command run - -t n1 --format json",
        "command run @line -t n1 --format json",
        "command run 'echo hi' -t n1 --format json -c 1 -v --no-color --trace --log-level error --no-host-key-check \
         --no-ssl --no-ssl-verify --no-tty --cleanup --connect-timeout 5 -u me --compile-concurrency 1 --clear-cache",
    ];
    let project = Project::demo().file("line", "echo hi\r\n");
    for line in lines {
        assert_eq!(
            project.run_with_input(line, "echo hi").exits(0).answer()["stdout"],
            "hi\n",
            "{line}"
        );
    }
}

#[test]
fn bad_usage_exits_1_and_runs_nothing() {
    let rows = [
        ("command run 'touch ran'", "no targets"),
        ("command run 'touch ran' -t n1 --rerun all", "--rerun"),
        ("command run 'touch ran' --rerun some", "possible values"),
        ("command run 'touch ran' -t n1 --noop", "--noop"),
        ("command run 'touch ran' -t n1 --env-var A", "NAME=VALUE"),
        ("command run 'touch ran' -t n1 --bogus", "--bogus"),
        ("command run 'touch ran' -t n1 --transport ftp", "ftp"),
        ("command run 'touch ran' extra -t n1", "extra"),
        ("command run 'touch ran' -q 'nodes {}'", "PuppetDB"),
        ("command run '' -t n1", "empty"),
        ("task run demo::touch -t n1 --env-var A=1", "--env-var"),
        ("task run demo::touch -t n1 a=1 --params '{}'", "--params"),
        ("task run demo::touch -t n1 --params '{'", "JSON"),
        ("task run demo::touch -t n1 word", "NAME=VALUE"),
        ("lookup key", "--plan-hierarchy"),
        ("lookup key -t n1 --plan-hierarchy", "--plan-hierarchy"),
    ];
    let project = Project::demo().file("tasks/touch.sh", "#!/bin/sh\ntouch ran");
    for (line, text) in rows {
        project.run(line).fails_with(text);
        project.json(line).fails_with(text).document();
    }
    assert!(!project.path("ran").exists());
}

#[test]
fn results_have_bolts_shape() {
    let project = Project::demo()
        .file("args.sh", "#!/bin/sh\nprintf '<%s>' \"$@\" \"$A\"")
        .file("modules/m/files/note", "text");
    let error = json!({"kind": "puppetlabs.tasks/command-error", "issue_code": "COMMAND_ERROR", "details": {"exit_code": 3}});
    let rows = [
        (
            "command run 'echo out'",
            "command",
            "echo out",
            json!({"stdout": "out\n", "stderr": "", "merged_output": "out\n", "exit_code": 0}),
        ),
        (
            "command run 'echo err >&2; exit 3'",
            "command",
            "echo err >&2; exit 3",
            json!({"stderr": "err\n", "exit_code": 3, "_error": error}),
        ),
        (
            "script run args.sh a 'b c' k=v --env-var A=x=y",
            "script",
            "args.sh",
            json!({"stdout": "<a><b c><k=v><x=y>"}),
        ),
        (
            "file upload args.sh copy.sh",
            "upload",
            "args.sh",
            json!({}),
        ),
        (
            "file download args.sh got",
            "download",
            "args.sh",
            json!({"path": project.path("").canonicalize().unwrap().join("got/n1/args.sh")}),
        ),
    ];
    for (line, action, object, value) in rows {
        let (exit, status) = if value.get("_error").is_some() {
            (1, "failure")
        } else {
            (0, "success")
        };
        let item = json!({"target": "n1", "action": action, "object": object, "status": status, "value": value});
        let run = project.json(&format!("{line} -t n1"));
        assert!(
            run.exits(exit)
                .includes(json!({"items": [item], "target_count": 1}))
                .document()["elapsed_time"]
                .is_u64()
        );
    }
    assert_eq!(
        [project.read("copy.sh"), project.read("got/n1/args.sh")],
        [0, 1].map(|_| project.read("args.sh"))
    );
    for line in ["script run absent.sh", "file upload m/absent x"] {
        let failure = json!({"items": [], "_error": {"kind": "bolt/file-error"}});
        project
            .json(&format!("{line} -t n1"))
            .exits(1)
            .includes(failure);
    }
}

#[test]
fn rerun_takes_its_targets_from_the_last_run() {
    let inventory = "targets: [localhost, {name: hostless}]";
    let project = Project::demo().file("inventory.yaml", inventory);
    refused(
        &project.json("command run true --rerun all"),
        "bolt/file-error",
        ".rerun.json",
    );
    project
        .run("command run true -t hostless,localhost")
        .exits(1);
    let record =
        r#"[{"target":"hostless","status":"failure"},{"target":"localhost","status":"success"}]"#;
    assert_eq!(
        (
            project.read(".rerun.json").as_str(),
            project.mode(".rerun.json")
        ),
        (record, 0o600)
    );
    for (which, names) in [
        ("all", vec!["hostless", "localhost"]),
        ("failure", vec!["hostless"]),
        ("success", vec!["localhost"]),
    ] {
        project
            .json(&format!("inventory show --rerun {which}"))
            .includes(json!({"targets": names}));
    }
    project
        .run("command run true -t localhost --no-save-rerun")
        .exits(0);
    assert_eq!(project.read(".rerun.json"), record);
    project.run("command run true --rerun success").exits(0);
    project
        .json("command run true --rerun failure")
        .exits(0)
        .includes(json!({"items": [], "target_count": 0}));
    let project = project.file(".rerun.json", r#"[{"target": "localhost"}]"#);
    refused(
        &project.json("command run true --rerun all"),
        "bolt/file-error",
        "status",
    );
}

#[test]
fn the_inventory_beats_a_flag_and_a_flag_beats_the_defaults_file() {
    let project = Project::empty()
        .file(
            "../home/.puppetlabs/etc/bolt/bolt-defaults.yaml",
            "inventory-config: {ssh: {user: a, tmpdir: /a, port: 1}}",
        )
        .file("inventory.yaml", "config: {ssh: {user: c}}");
    let options =
        json!({"targets": [{"config": {"ssh": {"user": "c", "tmpdir": "/b", "port": 1}}}]});
    project
        .json("inventory show --detail -t n -u b --tmpdir /b")
        .includes(options)
        .says("wins over --user");
}

#[test]
fn plan_lookups_use_the_plan_hierarchy_and_the_words_as_variables() {
    let config = "version: 5\nhierarchy: [{name: a, path: '%{tier}.yaml'}]";
    let project = Project::demo()
        .file(
            "hiera.yaml",
            format!("{config}\nplan_hierarchy: [{{name: b, path: 'plan-%{{tier}}.yaml'}}]"),
        )
        .file("other.yaml", config)
        .file(
            "inventory.yaml",
            "targets: [{name: n1, vars: {tier: gold}}]",
        )
        .file("data/gold.yaml", "k: for hosts")
        .file("data/plan-gold.yaml", "k: for plans");
    project
        .json("lookup k --plan-hierarchy tier=gold")
        .gives(json!("for plans"));
    project
        .json("lookup k --plan-hierarchy tier=gold --hiera-config other.yaml")
        .gives(json!("for hosts"));
    refused(
        &project.json("lookup k --plan-hierarchy"),
        "bolt/pal-error",
        "KEY_NOT_FOUND",
    );
    let result = json!({"target": "n1", "action": "lookup", "object": "k", "status": "success", "value": {"value": "for hosts"}});
    project.json("lookup k -t n1").gives(json!([result]));
}
