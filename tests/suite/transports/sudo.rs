//! Becoming another user, with the real sudo.

use serde_json::json;

use super::ESCALATE;
use super::machine::{Machine, PASSWORD};

#[test]
fn the_password_goes_to_sudo_and_nowhere_else() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[]);
    let ways = [
        json!({"user": "asker", "sudo-password": PASSWORD}),
        json!({"user": "asker", "password": PASSWORD}),
        json!({"user": "asker", "sudo-password": PASSWORD, "tty": true}),
        json!({"user": "deploy", "sudo-password": PASSWORD}),
        json!({"user": "console", "sudo-password": PASSWORD}),
    ];
    for way in ways {
        for project in [server.project(way.clone()), server.native_project(way)] {
            let project = project.file("tasks/who.sh", "id -un; pwd; cat");
            let run = project.json("run task demo::who -t host --run-as app --log-level trace");
            run.exits(0)
                .answers(json!({"_output": "app\n/run/home/app\n{\"_task\":\"demo::who\"}\n"}))
                .never_says(PASSWORD);
        }
    }
}

#[test]
fn each_refusal_has_its_issue_code() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[]);
    machine.sh("echo 'Defaults:app passwd_tries=1\napp ALL=(ALL) ALL' >>/etc/sudoers");
    let refusals = [
        (
            json!({"user": "asker"}),
            "NO_PASSWORD",
            "--sudo-password-prompt",
        ),
        (
            json!({"user": "asker", "sudo-password": "mistaken"}),
            "BAD_PASSWORD",
            "refused the password",
        ),
        (
            json!({"user": "asker", "sudo-password": "mistaken", "tty": true}),
            "BAD_PASSWORD",
            "refused the password",
        ),
        (
            json!({"user": "app", "sudo-password": "mistaken"}),
            "BAD_PASSWORD",
            "refused the password",
        ),
        (
            json!({"user": "asker", "sudo-password": format!("{PASSWORD}\nmistaken")}),
            "BAD_PASSWORD",
            "line break",
        ),
        (
            json!({"user": "guest", "sudo-password": PASSWORD}),
            "SUDO_DENIED",
            "not in the sudoers",
        ),
        (json!({"run-as": "stranger"}), "SUDO_DENIED", "unknown user"),
        (
            json!({"sudo-executable": "no-sudo"}),
            "SUDO_DENIED",
            "no-sudo",
        ),
    ];
    for (options, issue_code, why) in refusals {
        for project in [
            server.project(options.clone()),
            server.native_project(options),
        ] {
            let run = project.json("run command true -t host --run-as root");
            run.is_refused(ESCALATE, issue_code)
                .says(why)
                .never_says("mistaken")
                .never_says("keelbolt-password");
        }
    }
}

#[test]
fn a_password_from_a_file_may_end_its_line() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let options =
        json!({"user": "asker", "run-as": "root", "sudo-password": format!("{PASSWORD}\r\n")});
    machine.sshd(&[]).project(options).whoami().prints("root\n");
}

#[test]
fn the_login_user_needs_no_sudo_to_be_itself() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine
        .sshd(&[])
        .project(json!({"user": "guest", "run-as": "guest"}))
        .whoami()
        .prints("guest\n");
}

#[test]
fn run_as_command_replaces_sudo() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let options = json!({"run-as": "app", "run-as-command": ["sudo", "-n", "VIA=own", "-u"]});
    machine
        .sshd(&[])
        .project(options)
        .json("run command 'echo $VIA $(id -un)' -t host")
        .prints("own app\n");
}

#[test]
fn steps_see_a_terminal_only_with_tty() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let check = "run command 'test -t 0 && test -t 1 && echo yes || echo no' -t host";
    for server in [machine.sshd(&[]), machine.dropbear()] {
        server.project(json!({})).json(check).prints("no\n");
        server
            .project(json!({"tty": true}))
            .json(check)
            .prints("yes\n");
        server
            .project(json!({"tty": true, "run-as": "app"}))
            .json(check)
            .prints("yes\n");
    }
}

#[test]
fn a_timeout_reaches_what_sudo_started() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let project = machine
        .sshd(&[])
        .project(json!({"user": "asker", "sudo-password": PASSWORD}));
    for user in ["root", "app"] {
        project
            .run(&format!(
                "run command 'sleep 600; :' -t host --timeout 1 --run-as {user}"
            ))
            .fails_with("was stopped");
        assert!(
            !machine
                .sh("cat /proc/[0-9]*/comm 2>/dev/null || :")
                .contains("sleep")
        );
    }
}
