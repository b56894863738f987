//! Hosts that make one long-lived shell hard: few sessions, noisy logins, lost connections.

use serde_json::json;

use super::machine::{Machine, shared_folder};
use super::{CONNECT, wait_for};
use crate::support::{ROOT, beside};

#[test]
fn one_session_is_enough() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&["MaxSessions 1"]);
    let steps = r#"let who = |user| run_script("who.sh", t, #{ _run_as: user })[0].value.stdout;
        let users = ["deploy", "root", "app", "deploy"];
        users.map(|user| who.call(user)) + parallelize(users, |user| who.call(user))"#;
    let project = server
        .project(json!({}))
        .file("who.sh", "printf $(id -un)")
        .with_steps(steps);
    project
        .run_steps()
        .gives(json!(["deploy", "root", "app", "deploy"].repeat(2)));
    assert_eq!(server.logins(), 1);
    project
        .run("run command 'sleep 600' -t host --timeout 1")
        .fails_with("was stopped");
}

#[test]
fn a_server_without_sessions_is_one_clear_error() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine
        .sshd(&["MaxSessions 0"])
        .project(json!({}))
        .whoami()
        .is_refused(CONNECT, "EXEC_ERROR")
        .says("MaxSessions");
}

#[test]
fn connections_that_a_busy_server_drops_are_dialled_again() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&["MaxStartups 2"]);
    server
        .fleet(12, json!({}))
        .run("run command true -t all")
        .exits(0);
    assert!(server.log().contains("MaxStartups"), "nothing was dropped");
    assert_eq!(server.logins(), 12);
}

#[test]
fn what_start_up_files_print_is_not_output() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh(
        "echo 'echo welcome; printf warning >&2' >/run/home/asker/.bashrc; echo Keep out >banner",
    );
    let project = machine
        .sshd(&[&format!("Banner {}", machine.path("banner"))])
        .project(json!({"user": "asker"}));
    let in_bash = project.json("run command '[[ a == a ]] && echo {1..3}' -t host");
    in_bash.answers(json!({"stdout": "1 2 3\n", "stderr": ""}));
}

#[test]
fn a_forced_command_is_never_success() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&["ForceCommand echo Please log in as ubuntu"]);
    server
        .project(json!({}))
        .whoami()
        .is_refused(CONNECT, "EXEC_ERROR")
        .says("Please log in as ubuntu");
}

#[test]
fn scripts_run_from_a_noexec_folder_and_an_unusable_one_is_named() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh("mkdir /run/noexec; mount -t tmpfs -o noexec none /run/noexec");
    let project = machine
        .sshd(&[])
        .project(json!({}))
        .file("a.sh", "#!/usr/bin/env bash\necho ${0%/*/*/*}");
    project
        .json("run script a.sh -t host --tmpdir /run/noexec")
        .prints("/run/noexec\n");
    for flag in ["--tty", "--no-tty"] {
        let run = project.json(&format!(
            "run script a.sh -t host --tmpdir /run/sshd {flag}"
        ));
        run.is_refused("puppetlabs.tasks/task_file_error", "TMPDIR_ERROR")
            .says("Permission denied");
    }
}

#[test]
fn script_dir_serves_several_users_and_never_takes_over_a_folder() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let tmpdir = shared_folder();
    let project = machine
        .sshd(&[])
        .project(json!({"script-dir": "fixed", "tmpdir": tmpdir.path()}));
    let steps = r#"["deploy", "app"].map(|user| run_script("a.sh", t, #{ _run_as: user })[0].value.stdout)"#;
    let project = project.file("a.sh", "basename ${0%/*/*}").with_steps(steps);
    project.run_steps().gives(json!(["fixed\n", "fixed-2\n"]));
    machine.sh(&format!(
        "install -d -o deploy {}/fixed",
        tmpdir.path().display()
    ));
    project.run_steps().fails_with("File exists");
    assert!(tmpdir.path().join("fixed").exists());
}

#[test]
fn a_chatty_daemon_does_not_stall_the_connection() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (go, done) = (machine.path("go"), machine.path("done"));
    let project = machine.sshd(&[]).project(json!({})).with_steps(&format!(
        r#"run_command("(until [ -e {go} ]; do sleep 0.1; done; head -c 20000000 /dev/zero; touch {done}) &", t);
        run_command("touch {go}; until [ -e {done} ]; do sleep 0.1; done", t, #{{ _run_as: "root", _timeout: 20 }}).ok"#
    ));
    project.run_steps().gives(json!(true));
}

#[test]
fn a_lost_connection_fails_its_step_once_and_is_opened_again() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (server, count) = (machine.sshd(&[]), machine.path("count"));
    let project = server.project(json!({})).with_steps(&format!(
        r#"let cut = "echo ran >>{count}; kill -9 $(cut -d' ' -f4 /proc/$PPID/stat); sleep 5";
        let lost = run_command(cut, t, #{{ _catch_errors: true }});
        wait_until_available(t);
        [lost[0].error.issue_code, run_command("cat {count}", t)[0].value.stdout]"#
    ));
    project
        .run_steps()
        .gives(json!(["CONNECTION_LOST", "ran\n"]));
    assert_eq!(server.logins(), 2);
}

#[test]
fn a_managed_file_stays_as_it_was_on_a_full_disk() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh(
        "mkdir /run/small; mount -t tmpfs -o size=4k none /run/small; echo old >/run/small/file",
    );
    let library = format!("{ROOT}/tasks/keelbolt/lib/converge.sh");
    let answer = machine.sh(&format!(
        "echo PT__task=demo | sh -c '. \"$0\"; ensure_file /run/small/file new' '{library}' || true"
    ));
    assert!(answer.contains("cannot write /run/small/file"), "{answer}");
    assert_eq!(
        machine.sh("ls -A /run/small; cat /run/small/file"),
        "file\nold\n"
    );
}

#[test]
fn an_upload_that_fails_or_is_cut_off_leaves_the_old_file_and_no_litter() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh(
        "mkdir /run/small; mount -t tmpfs -o size=64k none /run/small; echo old >/run/small/file",
    );
    let project = machine
        .sshd(&[])
        .project(json!({"run-as": "root"}))
        .file("big", "echo ran >/run/ran\n".repeat(20_000));
    project
        .json("file upload big /run/small/file -t host")
        .fails_with("No space left")
        .says("WRITE_ERROR");
    assert_eq!(
        machine.sh("ls -A /run/small; cat /run/small/file; test ! -e /run/ran"),
        "file\nold\n"
    );

    machine.sh("printf '#!/bin/sh\\ntouch /run/reached; exec sleep 600' | install /dev/stdin /usr/local/sbin/mv");
    project
        .json("file upload inventory.yaml /run/small/file -t host --timeout 2")
        .fails_with("was stopped");
    wait_for("the litter to go", || {
        machine.sh("test -e /run/reached; ls -A /run/small") == "file\n"
    });
}

#[test]
fn more_hosts_than_open_files_take_turns() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let project = machine
        .sshd(&["MaxStartups 100"])
        .fleet(40, json!({}))
        .file("a.sh", "echo here");
    let project = project.with_steps(r#"[1, 2].map(|round| run_script("a.sh", t).ok_set.count)"#);
    let limited = "exec prlimit --nofile=48:48 keelbolt --format json run plan demo::steps -t all";
    beside(&project, "sh", &["-c", limited]).gives(json!([40, 40]));
}

#[test]
fn a_daemon_outlives_the_shell_that_started_it() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (server, ticks) = (machine.sshd(&["MaxSessions 1"]), machine.path("ticks"));
    let project = server.project(json!({})).with_steps(&format!(
        r#"run_command("while echo && echo >&2; do echo >>{ticks}; sleep 0.05; done &", t);
        run_command("rm {ticks}; until [ -e {ticks} ]; do sleep 0.05; done", t)[0].value.merged_output"#
    ));
    project.run_steps().gives(json!(""));
}

#[test]
fn a_long_plan_leaves_no_process_and_no_file() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let tmpdir = shared_folder();
    let steps = r#"let all = []; for n in 0..300 { all.push(run_command(`echo ${n}`, t)[0].value.stdout == n + "\n") } all"#;
    let project = machine
        .sshd(&[])
        .project(json!({"tmpdir": tmpdir.path()}))
        .with_steps(steps);
    project.run_steps().gives(json!([true; 300].to_vec()));
    wait_for("the user's processes to end", || {
        machine
            .sh("ps -u deploy -o stat= | grep -v Z || :")
            .is_empty()
    });
    assert_eq!(std::fs::read_dir(tmpdir.path()).unwrap().count(), 0);
}

#[test]
fn commands_need_no_temporary_folder_and_are_still_kept_apart() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let project = machine.sshd(&[]).project(json!({"tmpdir": "/run/sshd"})).with_steps(
        r#"run_command("while echo noise; do sleep 0.01; done &", t); run_command("sleep 0.1; echo own", t)[0].value.stdout"#,
    );
    project.run_steps().gives(json!("own\n"));
}

#[test]
fn a_step_is_called_stopped_only_if_all_of_it_is() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let project = machine.sshd(&[]).project(json!({}));
    for command in ["sudo sh -c \\\"sleep 600; :\\\"", "setsid sleep 600; :"] {
        let run = project.json(&format!("run command \"{command}\" -t host --timeout 2"));
        run.fails_with("may still be running")
            .answers(json!({"_error": {"details": {"outcome": "unknown"}}}));
    }
}
