//! How a step spreads over its targets, and how it stops.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::machine::{Machine, reserve_port};
use super::wait_for;
use crate::support::{Project, Run};

/// Local targets `n1` to `n6`. Each has its own `$N`, and the facts `n` and `os.family`.
fn six() -> Project {
    let target = |n: u32| {
        json!({
            "name": format!("n{n}"), "facts": {"n": n, "os": {"family": if n <= 2 { "RedHat" } else { "Debian" }}},
            "config": {"local": {"interpreters": {".sh": ["env", format!("N={n}"), "sh"]}}},
        })
    };
    let inventory = json!({"config": {"transport": "local"}, "targets": (1..=6).map(target).collect::<Vec<_>>()});
    let task = "echo +$N >>log; eval \"$PT_code\"; status=$?; echo -$N >>log; exit $status";
    Project::demo()
        .file("inventory.yaml", inventory.to_string())
        .file("tasks/init.sh", task)
}

/// A letter a target: `.` succeeded, `F` failed, `s` was skipped, `i` was interrupted.
fn outcomes(results: &Value) -> String {
    let letter = |result: &Value| match result["value"]["_error"]["kind"].as_str() {
        None => '.',
        Some("keelbolt/skipped") => 's',
        Some("keelbolt/interrupted") => 'i',
        Some(_) => 'F',
    };
    results.as_array().unwrap().iter().map(letter).collect()
}

fn most_at_once(log: &str) -> i32 {
    let running = log.lines().scan(0, |count, line| {
        *count += if line.starts_with('+') { 1 } else { -1 };
        Some(*count)
    });
    running.max().unwrap()
}

/// No target ends before two have begun.
const IN_PAIRS: &str = "until [ $(grep -c + log) -ge 2 ]; do sleep 0.05; done; sleep 0.1";

#[test]
fn concurrency_holds_for_a_run_and_for_one_step() {
    let project = six();
    project
        .run(&format!(
            "run task demo -t all -c 2 --timeout 60 code='{IN_PAIRS}'"
        ))
        .exits(0);
    assert_eq!(most_at_once(&project.read("log")), 2);
    let project = six().with_steps(&format!(
        r#"run_task("demo", t, #{{ code: "{IN_PAIRS}", _concurrency: 2 }}).ok"#
    ));
    project.run_steps().gives(json!(true));
    assert_eq!(most_at_once(&project.read("log")), 2);
}

#[test]
fn a_batch_ends_before_the_next_begins() {
    let project = six();
    project
        .run("run task demo -t all --batch 50% code='[ $N != 1 ] || sleep 0.5'")
        .exits(0);
    let log = project.read("log");
    assert!(
        log.lines().take(6).all(|line| line[1..] <= *"3") && log.lines().count() == 12,
        "{log}"
    );
}

#[test]
fn failures_stop_a_rollout_at_its_threshold() {
    let cases = [
        ("", "..F.F."),
        ("--batch 2", "..F.ss"),
        ("--batch 1 --max-failures 1", "..F.Fs"),
        ("--batch 1 --max-failures 34%", "..F.F."),
        ("-c 1 --max-failures 0", "..Fsss"),
    ];
    for (flags, expected) in cases {
        let project = six();
        let run = project.json(&format!(
            "run task demo -t all {flags} code='[ $N != 3 -a $N != 5 ]'"
        ));
        assert_eq!(
            outcomes(&run.exits(1).document()["items"]),
            expected,
            "{flags}"
        );
        assert_eq!(
            project.read("log").matches('+').count(),
            expected.replace('s', "").len()
        );
    }
    for flags in [
        "--batch 0",
        "--batch 101%",
        "--max-failures some",
        "--timeout 0",
        "--timeout 1e99",
        "-c 0",
    ] {
        six()
            .run(&format!("run command true -t all {flags}"))
            .fails_with("invalid value");
    }
}

#[test]
fn a_plan_takes_limits_from_the_flags_unless_a_step_has_its_own() {
    let steps = |options: &str| {
        six().with_steps(&format!(
            r#"run_task("demo", t, #{{ code: "[ $N != 3 ]", {options} }})"#
        ))
    };
    let stopped = steps("").json("run plan demo::steps -t all --batch 2");
    assert_eq!(
        outcomes(&stopped.exits(1).document()["details"]["result_set"]),
        "..F.ss"
    );
    let own = steps("_batch: 1, _catch_errors: true").json("run plan demo::steps -t all --batch 2");
    assert_eq!(outcomes(&own.exits(0).document()), "..Fsss");
    let tolerant = steps("_batch: 1, _max_failures: 1").run_steps();
    assert_eq!(
        outcomes(&tolerant.exits(1).document()["details"]["value"]),
        "..F..."
    );
}

#[test]
fn a_timeout_fails_only_the_slow_target() {
    let run = six().json("run task demo -t all --timeout 3 code='[ $N != 2 ] || sleep 600'");
    assert_eq!(
        outcomes(&run.fails_with("timed out after 3 s").document()["items"]),
        ".F...."
    );
}

#[test]
fn where_chooses_by_fact() {
    let chosen = |conditions: &str| {
        let items = six()
            .json(&format!("run command true -t all {conditions}"))
            .exits(0)
            .document()["items"]
            .take();
        items
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["target"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(chosen("--where os.family=redhat"), "n1 n2");
    assert_eq!(chosen("--where os.family=Debian --where n!=4"), "n3 n5 n6");
    assert_eq!(chosen("--where kernel=Linux --where n=6"), "n6");
    assert_eq!(chosen("--where kernel=Plan9"), "");
    let plan = six().with_steps("get_targets(t)");
    plan.json("run plan demo::steps -t all --where os.family=RedHat")
        .gives(json!(["n1", "n2"]));
}

#[test]
fn a_host_that_is_down_stops_no_other_and_is_not_filtered_away() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (project, (_closed, port)) = (machine.sshd(&[]).project(json!({})), reserve_port());
    let run = project.json(&format!("run command true -t 127.0.0.1:{port},host"));
    assert_eq!(outcomes(&run.exits(1).document()["items"]), "F.");
    let run = project.json(&format!(
        "run command true -t 127.0.0.1:{port},host --where identity.user=deploy"
    ));
    assert_eq!(
        outcomes(&run.fails_with("CONNECT_ERROR").document()["items"]),
        ".F"
    );
}

/// Interrupts the run once `started` exists, and calls `then` once it has said that it noticed.
fn interrupt(project: &Project, line: &str, started: &str, then: impl FnOnce(Pid)) -> Run {
    let mut command = project.command(&format!("--format json {line}"));
    let child = command
        .stderr(std::fs::File::create(project.path("stderr")).unwrap())
        .spawn()
        .unwrap();
    wait_for("the step to start", || project.path(started).exists());
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    wait_for("the warning", || {
        project.read("stderr").contains("Ctrl-C again")
    });
    then(Pid::from_child(&child));
    child.wait_with_output().unwrap().into()
}

/// Also ends once the project is gone, so that it never outlives its test.
const HELD: &str = "while [ -e inventory.yaml -a ! -e release ]; do sleep 0.05; done";

#[test]
fn one_interrupt_lets_running_steps_finish() {
    let project = six();
    let release = |_| std::fs::write(project.path("release"), "").unwrap();
    let run = interrupt(
        &project,
        &format!("run task demo -t all -c 1 code='{HELD}'"),
        "log",
        release,
    );
    assert_eq!(outcomes(&run.exits(130).document()["items"]), ".iiiii");
    assert!(
        project
            .read("stderr")
            .contains("task demo\n    finished: n1\n    not started: n2, n3, n4, n5, n6\n")
    );
}

#[test]
fn a_second_interrupt_kills_them_and_ends_the_plan() {
    let steps = format!(
        r#"run_task("demo", "n1", #{{ code: "{HELD}", _catch_errors: true }}); run_task("demo", "n2")"#
    );
    let project = six().with_steps(&steps);
    let run = interrupt(&project, "run plan demo::steps -t all", "log", |pid| {
        kill_process(pid, Signal::INT).unwrap()
    });
    run.exits(130).says("keelbolt/interrupted");
    assert_eq!(project.read("log"), "+1\n");
    assert!(
        project
            .read("stderr")
            .contains("task demo\n    stopped: n1\n"),
        "{}",
        project.read("stderr")
    );
}

#[test]
fn a_step_does_not_start_on_a_host_that_answers_after_the_interrupt() {
    let slow = json!({"run-as": "other", "run-as-command": ["sh", "-c", format!("touch asked; {HELD}; exec \"$@\"")]});
    let project = Project::with_host("local", slow);
    let release = |_| std::fs::write(project.path("release"), "").unwrap();
    interrupt(
        &project,
        "run command 'touch ran' -t host",
        "asked",
        release,
    )
    .exits(130)
    .says("not started");
    assert!(!project.path("ran").exists());
}

#[test]
fn timings_name_each_step_and_its_slowest_host() {
    let project = six().with_steps(
        r#"run_task("demo", t, #{ code: "[ $N != 4 ] || sleep 2" }); run_command("true", "n1", "last").ok"#,
    );
    let run = project.json("run plan demo::steps -t all --timings");
    let rows: Vec<&str> = run
        .gives(json!(true))
        .stderr
        .lines()
        .skip_while(|row| !row.starts_with("Timings"))
        .collect();
    assert!(
        rows[1].starts_with("demo ") && rows[1].contains(" n4 ") && rows[2].starts_with("last "),
        "{rows:#?}"
    );
    project.run_steps().never_says("Timings");
}
