//! Hosts with other shells and habits, and networks that fail.

use serde_json::json;

use super::machine::{Machine, shared_folder};
use crate::support::Project;

/// A command, a script, a task, both transfers and a timeout. None of the test servers offers SFTP.
fn does_everything(project: Project, flags: &str) {
    let (folder, blob) = (shared_folder(), [0, 255, 10, 13].repeat(50_000));
    let project = project
        .file("a.sh", r#"printf %s "$1""#)
        .file("tasks/init.sh", r#"printf %s "$PT_word""#);
    let project = project.file("tree/blob", &blob);
    std::os::unix::fs::symlink("blob", project.path("tree/link")).unwrap();
    let project = project.with_steps(&format!(
        r#"let word = "it's $HOME! \\";
        let shell = || run_command("echo $PPID", t)[0].value.stdout;
        let first = shell.call();
        upload_file("tree", "{0}", t);
        if upload_file("tree", "{0}", t).changed || shell.call() != first {{ fail_plan("it did its work twice") }}
        run_command("while [ -d {0} ] && echo noise; do sleep 0.01; done &", t);
        download_file("{0}/tree", "back", t);
        [run_command("printf %s " + shell_quote([word]), t)[0].value.stdout,
         run_script("a.sh", t, #{{ arguments: [word] }})[0].value.stdout,
         run_task("demo", t, #{{ word: word }})[0].message,
         run_command("sleep 600", t, #{{ _timeout: 1, _catch_errors: true }})[0].error.details.outcome]"#,
        folder.path().display()
    ));
    let word = "it's $HOME! \\";
    project
        .json(&format!("run plan demo::steps -t all {flags}"))
        .gives(json!([word, word, word, "stopped"]));
    assert!(std::fs::read(project.path("downloads/back/host/tree/link")).unwrap() == blob);
}

#[test]
fn every_login_shell_will_do() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh("ln -s $(command -v busybox) /run/ash; cp /etc/passwd passwd");
    let server = machine.sshd(&[]);
    for shell in ["bash", "dash", "zsh", "fish", "tcsh", "/run/ash"] {
        machine.sh(&format!(
            "it=$(command -v {shell}); sed \"/^deploy:/s|[^:]*$|$it|\" passwd >/etc/passwd"
        ));
        does_everything(server.project(json!({})), "");
        does_everything(server.project(json!({})), "--run-as root");
    }
}

#[test]
fn busybox_is_all_the_tools_that_it_needs() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh("busybox --install -s /usr/local/sbin");
    let server = machine.sshd(&[]);
    let shell = server
        .project(json!({}))
        .json("run command 'readlink /proc/$PPID/exe' --run-as root -t host");
    shell.exits(0).says("busybox");
    does_everything(server.project(json!({})), "--run-as root");
}

#[test]
fn sh_may_be_bash() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh("ln -s $(command -v bash) /usr/local/sbin/sh");
    let server = machine.sshd(&[]);
    server
        .project(json!({}))
        .json("run command 'readlink /proc/$PPID/exe' --run-as root -t host")
        .says("bash");
    does_everything(server.project(json!({})), "--run-as root");
}

#[test]
fn a_restrictive_umask_changes_no_mode() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh("echo 'umask 077' >/run/home/asker/.bashrc");
    let server = machine.sshd(&[]);
    does_everything(server.project(json!({"user": "asker"})), "");
    let project = server
        .project(json!({"user": "asker"}))
        .executable("tool", "");
    project.json("run command umask -t host").prints("0077\n");
    project
        .json(&format!("file upload tool {} -t host", machine.path("")))
        .exits(0);
    assert_eq!(machine.sh("stat -c %a tool"), "755\n");
}

#[test]
fn a_gigabyte_of_output_is_cut_and_marked() {
    // The second command reads the most memory that keelbolt, its shell's parent, has held.
    let project = Project::demo().with_steps(
        r#"let flood = run_command("head -c 1073741824 /dev/zero", "n1");
        [run_command("grep VmHWM /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/status", "n1")[0].value.stdout,
         flood[0]["_truncated"], flood[0]["stdout"].len()]"#,
    );
    let answer = project
        .json("run plan demo::steps -t all")
        .exits(0)
        .document();
    assert_eq!((&answer[1], &answer[2]), (&json!(true), &json!(64 << 20)));
    let kib: usize = answer[0]
        .as_str()
        .unwrap()
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    assert!((64 << 10..512 << 10).contains(&kib), "{kib} KiB");
}

#[test]
fn a_host_that_goes_silent_is_given_up_and_reached_again() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (server, count) = (machine.sshd(&[]), machine.path("count"));
    // A stopped sshd keeps its socket open and answers nothing, as a host behind a dead link does.
    let project = server.project(json!({})).with_steps(&format!(
        r#"let freeze = "echo ran >>{count}; kill -STOP $(cut -d' ' -f4 /proc/$PPID/stat)";
        let lost = run_command(freeze, t, #{{ _catch_errors: true }})[0].error;
        [lost.issue_code, lost.details.outcome, run_command("cat {count}", t)[0].value.stdout]"#
    ));
    project
        .json("run plan demo::steps -t all --timeout 90")
        .gives(json!(["CONNECTION_LOST", "unknown", "ran\n"]));
}
