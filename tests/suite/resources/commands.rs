//! The types `exec` and `notify`.

use serde_json::json;

use super::host::{Host, row};
use super::local;

#[test]
fn commands_converge() {
    let Some(host) = Host::start() else { return };
    let setting = json!({"exec": "setting", "command": "/bin/echo \"$A/$(/usr/bin/id -un)\" >out", "cwd": "/srv/in", "environment": ["A=a b='c'"], "user": "app", "umask": "077", "creates": "/srv/in/out"});
    host.converges(&[
        row("", json!({"exec": "/bin/touch /srv/made", "creates": ["/srv/other", "/srv/made"]}), "run exec /bin/touch /srv/made").then("ls made", "made\n").drifts_by("rm made"),
        row("", json!({"exec": "held", "command": "/bin/false", "onlyif": ["/bin/true", "/bin/false"]}), ""),
        row("", json!({"exec": "done", "command": "/bin/false", "unless": ["/bin/false", "/bin/true"]}), ""),
        row("", json!({"exec": "quiet", "command": "/bin/false", "refreshonly": true}), ""),
        row("", json!({"exec": "words", "command": ["/bin/touch", "/srv/a; $b"], "unless": "test -e '/srv/a; $b'", "path": "/usr/bin:/bin"}), "run exec words")
            .then("ls a*", "a; $b\n")
            .drifts_by("rm a*"),
        row("install -d -o app in", setting, "run exec setting").then("cat in/out; stat -c %a in/out", "a b='c'/app\n600\n"),
    ]);
}

#[test]
fn a_command_fails_by_its_status_its_time_or_a_guard_that_is_not_there() {
    let project = local();
    let list = json!([
        {"exec": "exit 3", "returns": [0, 3]},
        {"exec": "echo because; exit 0", "returns": 2},
        {"exec": "echo try >>tries; test $(wc -l <tries) = 3", "cwd": "{dir}/", "tries": 5},
        {"exec": "sleep 60", "timeout": 1},
        {"exec": "typo", "command": "true", "onlyif": "no-such-program"},
        {"exec": "install", "command": "echo $((6 * 7))", "unless": "no-such-program --version", "logoutput": true},
        {"exec": "sleep 60 & echo $! >daemon", "cwd": "{dir}/"},
        {"notify": "hello"},
    ]);
    let run = project.apply("n1", &list, "");
    crate::support::beside(&project, "sh", &["-c", "kill $(cat daemon)"]).exits(0);
    assert_eq!(
        run.outcomes(),
        "changed failed changed failed failed changed changed changed"
    );
    run.fails_with(r"status 0:\n  because")
        .says("stopped after 1 s")
        .says("onlyif names a program")
        .says("say")
        .says("  42");
}
