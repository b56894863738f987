//! The type `file`.

use serde_json::json;

use super::host::{Host, row};

#[test]
fn files_converge() {
    let Some(host) = Host::start() else { return };
    let host = host
        .file("modules/site/files/app.ini", "port=81\r\n")
        .file(
            "modules/site/files/blob",
            [0, 159, 146, 150].repeat(100_000),
        )
        .file(
            "modules/site/templates/motd.hbs",
            "{{#each this}}{{@key}} {{/each}}\n",
        );
    host.converges(&[
        row("", json!({"file": "/srv/new", "content": "it's $HOME `x`\n\n", "mode": "0640", "owner": "app", "group": "guest"}), "create /srv/new")
            .then("cat new; stat -c '%a %U:%G' new", "it's $HOME `x`\n\n640 app:guest\n")
            .drifts_by("echo more >>new"),
        row("echo right >right", json!({"file": "/srv/right", "content": "right\n", "mode": "644"}), "").drifts_by("rm right"),
        row("echo old >kept; chown app:app kept; chmod 4750 kept", json!({"file": "/srv/kept", "content": "new"}), "update /srv/kept")
            .then("stat -c '%a %U:%G %s' kept", "4750 app:app 3\n"),
        row("touch mode", json!({"file": "/srv/mode", "mode": "0600"}), "chmod /srv/mode").then("stat -c %a mode", "600\n").drifts_by("chmod 666 mode"),
        row("touch symbolic", json!({"file": "/srv/symbolic", "mode": "go-r,u+x"}), "chmod /srv/symbolic").then("stat -c %a symbolic", "700\n"),
        row("touch owner", json!({"file": "/srv/owner", "owner": "42005"}), "chown /srv/owner").then("stat -c %U owner", "app\n").drifts_by("chown root owner"),
        row("", json!({"file": "/srv/never", "mode": "0600"}), "").then("ls -d nev* 2>/dev/null || :", ""),
        row("", json!({"file": "/srv/empty", "ensure": "present"}), "create /srv/empty").then("stat -c '%a %s' empty", "644 0\n"),
        row("echo mine >once", json!({"file": "/srv/once", "content": "first", "replace": false, "mode": "0640"}), "chmod /srv/once").then("cat once", "mine\n"),
        row("touch gone", json!({"file": "/srv/gone", "ensure": "absent"}), "delete /srv/gone").then("ls gone 2>/dev/null || :", "").drifts_by("ln -s x gone"),
        row("mkdir -p tree/a", json!({"file": "/srv/tree", "ensure": "absent", "force": true}), "delete /srv/tree").then("ls tree 2>/dev/null || :", ""),
        row("", json!({"file": "/srv/a b'*", "ensure": "directory", "mode": "0640", "group": "app"}), "create folder /srv/a b'*")
            .then("stat -c '%a %G' a\\ b*", "750 app\n")
            .drifts_by("chmod g+s a\\ b*"),
        row("", json!({"file": "/srv/a b'*/back\\slash", "content": "x"}), "create /srv/a b'*/back\\slash").then("cat a\\ b*/back*", "x"),
        row("touch plain", json!({"file": "/srv/plain", "ensure": "directory"}), "replace folder /srv/plain").then("stat -c %F plain", "directory\n"),
        row("", json!({"file": "/srv/link", "ensure": "link", "target": "plain"}), "create link /srv/link").then("readlink link", "plain\n").drifts_by("ln -sfn /tmp link"),
        row("echo victim >victim; ln -s victim trap", json!({"file": "/srv/trap", "ensure": "file", "content": "own\n"}), "replace /srv/trap").then("cat trap victim", "own\nvictim\n"),
        row("", json!({"file": "/srv/copy", "source": ["puppet:///modules/site/none", "puppet:///modules/site/app.ini"]}), "create /srv/copy").then("cat copy", "port=81\r\n"),
        row("", json!({"file": "/srv/blob", "source": "puppet:///modules/site/blob"}), "create /srv/blob").then("wc -c <blob", "400000\n").drifts_by("truncate -s 9 blob"),
        row("echo seed >seed", json!({"file": "/srv/grown", "source": "/srv/seed"}), "create /srv/grown").then("cat grown", "seed\n").drifts_by(": >grown"),
        row("", json!({"file": "/srv/motd", "template": "site/motd.hbs", "variables": {"z": 1, "a": 2}}), "create /srv/motd").then("cat motd", "z a \n").only_ours(),
        row("", json!({"file": "/srv/valid", "content": "good\n", "validate_cmd": "/bin/grep -q good %"}), "create /srv/valid").then("ls -A | grep keelbolt || :", ""),
    ]);
}

#[test]
fn folders_converge() {
    let Some(host) = Host::start() else { return };
    let host = host
        .file("modules/site/files/tree/top", "top\n")
        .file("modules/site/files/tree/own", "from the tree\n")
        .file("modules/site/files/tree/x.bak", "")
        .file("modules/site/files/tree/sub/leaf", [0, 1, 2]);
    let copy = json!({"file": "/srv/out", "ensure": "directory", "source": "puppet:///modules/site/tree", "recurse": true, "purge": true, "force": true, "ignore": "*.bak", "mode": "0640"});
    host.converges(&[
        row("mkdir -p out/stray/deep; touch out/.hidden out/mine.bak", copy,
            "chmod /srv/out, delete folder /srv/out/stray/deep, delete folder /srv/out/stray, delete /srv/out/.hidden, create folder /srv/out/sub, create /srv/out/sub/leaf, create /srv/out/top")
            .then("find out -printf '%p %m\n' | sort", "out 750\nout/mine.bak 644\nout/own 644\nout/sub 750\nout/sub/leaf 640\nout/top 640\n")
            .drifts_by("touch out/new out/sub/new; rm out/sub/leaf"),
        row("", json!({"file": "/srv/out/own", "content": "own\n"}), "create /srv/out/own").then("cat out/own", "own\n"),
        row("mkdir -p gentle/sub keep; touch gentle/sub/x keep/y; ln -s ../keep gentle/link", json!({"file": "/srv/gentle", "ensure": "directory", "recurse": true, "purge": true}),
            "delete /srv/gentle/link, delete /srv/gentle/sub/x")
            .then("find gentle keep | sort", "gentle\ngentle/edited\ngentle/sub\nkeep\nkeep/y\n")
            .only_ours(),
        row("echo a >gentle/edited", json!({"file_line": "a", "path": "/srv/gentle/edited", "line": "a"}), ""),
        row("mkdir -p owned/in; touch owned/in/f; ln -s ../keep/y owned/link", json!({"file": "/srv/owned", "ensure": "directory", "recurse": true, "owner": "app"}),
            "chown /srv/owned, chown /srv/owned/in/f, chown /srv/owned/in, chown /srv/owned/link")
            .then("stat -c %U owned/in/f keep/y", "app\nroot\n")
            .drifts_by("chown root owned/in/f"),
    ]);
}

#[test]
fn what_would_be_lost_or_cannot_be_done_fails_and_leaves_the_host_alone() {
    let Some(host) = Host::start() else { return };
    host.sh("cd /srv; mkdir -p full/in; ln -s full alias; echo before >checked; echo text >text");
    let rows = [
        (
            json!({"file": "/srv/full", "ensure": "absent"}),
            "give force: true",
        ),
        (
            json!({"file": "/srv/full", "content": "x"}),
            "give force: true",
        ),
        (
            json!({"file": "/srv/alias", "ensure": "directory"}),
            "a link to a folder",
        ),
        (
            json!({"file": "/srv/none/x", "content": "x"}),
            "there is no folder /srv/none",
        ),
        (
            json!({"file": "/srv/x", "source": "/srv/none"}),
            "is not on the host",
        ),
        (
            json!({"file": "/srv/x", "content": "x", "owner": "stranger"}),
            "stranger",
        ),
    ];
    for (resource, cause) in rows {
        for flags in ["--noop", ""] {
            host.apply(&json!([resource]), flags).fails_with(cause);
        }
    }
    let refused =
        json!([{"file": "/srv/checked", "content": "bad", "validate_cmd": "echo no; grep good %"}]);
    assert_eq!(
        host.apply(&refused, "")
            .fails_with("validate_cmd refused")
            .changes(),
        [""; 0]
    );
    assert_eq!(
        host.sh("cd /srv; cat checked; ls -A . full"),
        "before\n.:\nalias\nchecked\nfull\ntext\n\nfull:\nin\n"
    );
}

#[test]
fn a_user_who_may_not_look_is_not_told_that_a_file_is_absent() {
    let Some(host) = Host::start() else { return };
    host.sh("mkdir -m 700 /srv/closed; touch /srv/closed/x");
    let as_guest = host.machine.sshd(&[]).project(json!({"user": "guest"}));
    as_guest
        .apply(
            "host",
            &json!([{"file": "/srv/closed/x", "ensure": "absent"}]),
            "",
        )
        .fails_with("guest may not look into /srv/closed");
    let own = json!([{"file": "/run/home/guest/x", "content": "x", "notify": "Exec[true]"}, {"exec": "true", "refreshonly": true}]);
    assert_eq!(
        as_guest.apply("host", &own, "").exits(0).outcomes(),
        "changed changed"
    );
}

#[test]
fn a_file_that_is_a_mount_point_is_written_in_place() {
    let Some(host) = Host::start() else { return };
    host.sh("cd /srv; echo old >real; touch bound; mount --bind real bound");
    host.apply(&json!([{"file": "/srv/bound", "content": "new"}]), "")
        .exits(0);
    assert_eq!(host.sh("cat /srv/real; ls -A /srv"), "newbound\nreal\n");
}

#[test]
fn a_preview_has_diffs_but_none_of_a_secret() {
    let Some(host) = Host::start() else { return };
    let list = |port: u16| json!([{"file": "/srv/app", "content": format!("name = app\nport = {port}\n")}]);
    host.apply(&list(8080), "").exits(0);
    let diff = host.apply(&list(9090), "--noop").report()["changes"][0]["diff"].clone();
    assert_eq!(
        diff,
        "@@ -1,2 +1,2 @@\n name = app\n-port = 8080\n+port = 9090"
    );

    host.sh("cd /srv; for name in a b c d e; do echo 'left hunter2-old' >$name; done");
    let project = super::with_plan(
        host.project,
        r#"let secret = sensitive("hunter2-new");
        resources(t, [
            #{ file: "/srv/a", content: secret },
            #{ file: "/srv/b", content: `visible ${secret.unwrap}` },
            #{ file: "/srv/c", content: "visible", show_diff: false },
            #{ file: "/srv/d", content: "visible", mode: "0600" },
            #{ file: "/srv/e", content: "-----BEGIN PRIVATE KEY-----\nvisible\n" },
            #{ file: "/srv/new", content: secret },
            #{ ini_setting: "token", path: "/srv/new.ini", setting: "visible", value: secret },
            #{ exec: `test -n ${secret.unwrap} && ! grep -qs 'hunter[2]' /proc/*/cmdline` },
        ])"#,
    );
    for flags in [
        "--noop",
        "--noop --format json",
        "-v --stream --log-level debug",
    ] {
        project
            .run(&format!("run plan demo -t host {flags}"))
            .exits(0)
            .never_says("hunter2")
            .never_says("visible");
    }
    assert_eq!(
        host.machine
            .sh("cd /srv; cat new; stat -c ' %a' new new.ini"),
        "hunter2-new 600\n 600\n"
    );
}

#[test]
fn hosts_that_share_a_folder_do_not_take_each_others_new_files() {
    let names = Vec::from_iter((0..20).map(|number| format!("n{number}")));
    let mut project = super::local().file(
        "inventory.yaml",
        json!({"config": {"transport": "local"}, "targets": names}).to_string(),
    );
    for name in &names {
        project = project.file(&format!("shared/{name}"), name);
    }
    let line = json!({"file_line": "same title", "path": project.path("shared/%{trusted.certname}"), "line": "x"});
    let project = project.file(
        "hiera/common.yaml",
        json!({"resources": [line]}).to_string(),
    );
    project.run("run plan resources -t all").exits(0);
    for name in &names {
        assert_eq!(
            project.read(&format!("shared/{name}")),
            format!("{name}\nx\n")
        );
    }
}

#[test]
fn a_default_acl_does_not_change_a_new_files_mode() {
    let Some(host) = Host::start() else { return };
    // Everybody may do everything: version 2, then the entries of the owner, the group and the others.
    let acl = "02000000 01000700ffffffff 04000700ffffffff 20000700ffffffff";
    host.sh(&format!("mkdir /run/open; python3 -c 'import os; os.setxattr(\"/run/open\", \"system.posix_acl_default\", bytes.fromhex(\"{acl}\"))'"));
    let file =
        |name: &str| json!({"file": format!("/run/open/{name}"), "content": "x", "mode": "0640"});
    host.apply(&json!([file("a"), file("b")]), "").exits(0);
    assert_eq!(host.sh("stat -c %a /run/open/*"), "640\n640\n");
}
