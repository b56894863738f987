//! A failure stays one: in later steps, the summary, the exit code and `--rerun`.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::machine::Machine;
use super::wait_for;
use crate::support::{Project, Run, beside};

/// The task `demo` logs its `step` and the target's number, and fails on `n2` while the file `bad` is there.
fn three() -> Project {
    let target = |n: u32| json!({"name": format!("n{n}"), "config": {"local": {"interpreters": {".sh": ["env", format!("N={n}"), "sh"]}}}});
    let inventory =
        json!({"config": {"transport": "local"}, "targets": [target(1), target(2), target(3)]});
    let task =
        "echo $PT_step$N >>log; [ $N != 2 ] || [ ! -e bad ] || { echo bad config >&2; exit 1; }";
    Project::demo()
        .file("inventory.yaml", inventory.to_string())
        .file("tasks/init.sh", task)
        .file("bad", "")
}

fn row<'a>(run: &'a Run, hosts: &str) -> Vec<&'a str> {
    let line = run
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix(&format!("{hosts}  ")));
    line.unwrap_or_else(|| panic!("{}", run.stderr))
        .split_whitespace()
        .collect()
}

#[test]
fn a_tolerated_failure_is_shown_left_out_and_retried() {
    for (flag, option) in [("--max-failures 1", ""), ("", "_max_failures: 1")] {
        let project = three().with_steps(&format!(
            r#"run_task("demo", t, #{{ step: "check", {option} }});
            for one in get_targets(t) {{ run_task("demo", one, #{{ step: "restart" }}); }} "done""#
        ));
        let run = project.run(&format!("run plan demo::steps -t all -c 1 {flag}"));
        run.fails_with("bad config")
            .says("goes on without n2")
            .says("To retry the failures")
            .says("done");
        assert_eq!(
            project.read("log"),
            "check1\ncheck2\ncheck3\nrestart1\nrestart3\n"
        );
        assert_eq!(row(&run, "n2"), ["0", "0", "1"]);

        let project = project.file("log", "");
        std::fs::remove_file(project.path("bad")).unwrap();
        project
            .run(&format!("run plan demo::steps --rerun failure {flag}"))
            .exits(0);
        assert_eq!(project.read("log"), "check2\nrestart2\n");
    }
}

#[test]
fn a_later_step_does_not_call_a_host_that_was_left_out_ok() {
    let project =
        three().with_steps(r#"run_task("demo", t); run_command("true", t).error_set.names"#);
    let run = project.json("run plan demo::steps -t all --max-failures 1");
    run.exits(1)
        .includes(json!({"kind": "bolt/run-failure", "details": {"value": ["n2"], "result_set": [{"target": "n2"}]}}));
}

#[test]
fn a_caught_failure_is_not_counted_as_failed() {
    let caught = r#"run_task("demo", t, #{ _catch_errors: true }); catch_errors(|| run_task("demo", "n2"));
        try { run_task("demo", "n2") } catch { }"#;
    let run = three()
        .with_steps(caught)
        .run("run plan demo::steps -t all");
    assert_eq!(
        row(run.exits(0).never_says("To retry"), "n2"),
        ["0", "0", "0", "3"]
    );
    let run = three()
        .with_steps(&format!(r#"{caught} run_command("false", "n1")"#))
        .run("run plan demo::steps -t all");
    assert_eq!(
        (row(run.exits(1), "n1"), row(&run, "n2")),
        (vec!["0", "1", "1", "0"], vec!["0", "0", "0", "3"])
    );
}

#[test]
fn a_background_failure_that_nobody_waited_for_fails_the_plan() {
    let project = three().with_steps(r#"background("job", || run_task("demo", t)); "done""#);
    project
        .run("run plan demo::steps -t all")
        .fails_with("Future 'job'")
        .says("bad config");
}

#[test]
fn a_failed_tasks_stderr_is_shown_whatever_it_printed() {
    for printed in [
        "echo starting",
        r#"echo '{"_error": {"msg": "no"}}'"#,
        r"printf '\377'",
        "sleep 600",
    ] {
        let project = Project::demo().file(
            "tasks/init.sh",
            format!("echo disk is full >&2; {printed}; exit 1"),
        );
        let project = project.with_steps(r#"run_task("demo", t)"#);
        for line in ["task demo", "task demo --format json", "plan demo::steps"] {
            project
                .run(&format!("run {line} -t n1 --timeout 2"))
                .fails_with("disk is full");
        }
    }
}

#[test]
fn an_empty_list_of_targets_is_an_error() {
    let project = Project::demo()
        .file("empty", "# nobody\r\n\r\n")
        .with_steps("1");
    for targets in ["''", "' , '", "@empty", "n1 -t ''"] {
        project
            .run(&format!("run command true -t {targets}"))
            .fails_with("names no target");
        project
            .run(&format!("run plan demo::steps -t {targets}"))
            .fails_with("names no target");
    }
}

#[test]
fn a_stdout_that_cannot_be_written_fails_the_command() {
    let project = Project::demo();
    project.run("secret createkeys").exits(0);
    let lines = [
        "run command true -t n1 --format json",
        "lookup a --node x --set a=1",
        "secret encrypt text",
        "inventory show",
        "completions bash",
    ];
    for line in lines {
        beside(
            &project,
            "sh",
            &["-c", &format!("keelbolt {line} >/dev/full")],
        )
        .fails_with("No space left on device");
    }
    project
        .json("history show")
        .includes(json!({"runs": [{"status": "failed"}]}));
    let cut = "set -o pipefail; keelbolt run command 'seq 100000' -t n1 | head -1";
    beside(&project, "bash", &["-c", cut]).exits(0);
}

#[test]
fn a_stdout_that_nobody_reads_holds_up_no_timeout_and_no_interrupt() {
    let flood =
        "seq 100000; echo $$ >pid; mv pid ready; while [ -e inventory.yaml ]; do sleep 0.1; done";
    for timeout in [2, 600] {
        let project = Project::demo();
        let mut child = project
            .command(&format!(
                "run command '{flood}' -t n1 --stream --timeout {timeout}"
            ))
            .spawn()
            .unwrap();
        wait_for("the step to start", || project.path("ready").exists());
        let step = format!("/proc/{}/stat", project.read("ready").trim());
        for _ in 0..if timeout == 600 { 2 } else { 0 } {
            kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        wait_for("the step to be stopped", || !super::is_running(&step));
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        wait_for("keelbolt to end", || child.try_wait().unwrap().is_some());
    }
}

#[test]
fn a_lost_terminal_ends_a_run_as_an_interrupt_does() {
    let project = Project::demo();
    let held = "touch begun; while [ -e begun ]; do sleep 0.05; done";
    let line = format!("exec env --default-signal=HUP keelbolt run command '{held}' -t all -c 1");
    let child = project.program("sh").args(["-c", &line]).spawn().unwrap();
    wait_for("the step to start", || project.path("begun").exists());
    kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(500));
    std::fs::remove_file(project.path("begun")).unwrap();
    Run::from(child.wait_with_output().unwrap())
        .exits(130)
        .says("finished: n1")
        .says("not started: n2");
}

#[test]
fn rerun_never_means_an_older_run() {
    let project = Project::demo();
    project.run("run command false -t n1").exits(1);
    // A mistyped command has run nothing.
    project.run("run task absent -t n2").exits(1);
    project
        .json("run command false --rerun failure")
        .includes(json!({"items": [{"target": "n1"}]}));
    project
        .run("run command 'kill -9 $(cut -d\" \" -f4 /proc/$PPID/stat)' -t n2")
        .exits(-1);
    project
        .run("run command true --rerun failure")
        .fails_with("needs an earlier run");

    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh("mkdir /run/small; mount -t tmpfs -o size=8k,mode=755 none /run/small");
    let project = project.file("bolt-project.yaml", "rerunfile: /run/small/rerun.json");
    machine.json(&project, "run command false -t n1").exits(1);
    let filling = machine.json(
        &project,
        "run command 'cat /dev/zero >/run/small/fill' -t n2",
    );
    filling
        .fails_with("--rerun will not work")
        .never_says("--rerun failure");
    machine
        .json(&project, "run command true --rerun failure")
        .fails_with("needs an earlier run");
}

#[test]
fn a_run_as_command_that_wants_a_password_is_not_blamed_on_sudoers() {
    let doas = ["sh", "-c", "echo 'doas: a tty is required' >&2"];
    Project::with_host("local", json!({"run-as": "other", "run-as-command": doas}))
        .whoami()
        .fails_with("nopass");
}
