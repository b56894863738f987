use serde_json::{Value, json};

use crate::support::{Project, Run};

/// Local targets `n1` and so on. The task `demo` runs its `code`, in which `$N` is the
/// target's number.
fn fleet(count: usize) -> Project {
    let target = |n| json!({"name": format!("n{n}"), "vars": {"n": n}});
    let targets: Vec<Value> = (1..=count).map(target).collect();
    let inventory = json!({"config": {"transport": "local"}, "targets": targets});
    let metadata = json!({
        "parameters": {"code": {}, "n": {}},
        "extensions": {"keelbolt": {"data": {"n": "n"}}},
    });
    let plan = "//! parameters: { targets: { type: TargetSpec }, code: { type: String } }\n\
        fn plan(params) { run_command(\"true\", params.targets); \
        run_task(\"demo\", params.targets, #{ code: params.code }); }";
    let project = Project::demo()
        .file("inventory.yaml", inventory.to_string())
        .file("hiera/common.yaml", "n: '%{n}'");
    project
        .file("tasks/init.json", metadata.to_string())
        .file("tasks/init.sh", "N=$PT_n; eval \"$PT_code\"")
        .file("plans/init.rhai", plan)
}

/// What a terminal of 80 columns receives.
fn at_terminal(project: &Project, line: &str) -> String {
    Run::from(
        project
            .on_terminal(&format!("stty cols 80; exec keelbolt {line}"))
            .output()
            .unwrap(),
    )
    .stdout
}

#[test]
fn a_terminal_sees_progress_that_fits_and_a_pipe_sees_plain_lines() {
    let project = fleet(30).env("TERM", "xterm");
    let line = "run plan demo -t all \
        code='case $N in 7) until [ -e seen ]; do sleep 0.1; done ;; 8) exit 1 ;; esac'";
    let slow = line.replace("until [ -e seen ]; do sleep 0.1; done", "sleep 6");
    let screen = at_terminal(&project, &slow);
    assert!(
        screen.contains("\rtask demo: 29/30 done, 1 running, 1 failed, ")
            && screen.contains(" s; slow: n7\u{1b}[K"),
        "{screen}"
    );
    assert!(
        screen.contains("\u{1b}[K\r\u{1b}[K\u{1b}[2mFinished: task demo"),
        "the status was not taken away:\n{screen:?}"
    );
    let project = project.file("seen", "").env("NO_COLOR", 1);
    let plain = at_terminal(&project, line);
    assert!(
        plain.contains("HOSTS") && !plain.contains("\u{1b}[0m"),
        "{plain:?}"
    );
    project
        .run(line)
        .exits(1)
        .never_says("\u{1b}")
        .never_says("\r");
}

#[test]
fn a_thousand_hosts_end_in_a_short_table_and_a_way_to_retry() {
    let run = fleet(1000).run("run plan demo -t all code='test $N != 500'");
    let rows: Vec<String> = run
        .exits(1)
        .stderr
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert!(rows.len() < 20, "{}", run.stderr);
    let table = &rows[rows
        .iter()
        .position(|row| row == "HOSTS CHANGED UNCHANGED FAILED")
        .unwrap()..];
    assert_eq!(table[1], "n500 1 0 1");
    assert!(
        table[2].ends_with(" more 1 1 0")
            && run.stderr.lines().rev().take(4).all(|row| row.len() <= 80),
        "{}",
        run.stderr
    );
    assert_eq!(
        table[3],
        "To retry: keelbolt run plan demo -t all 'code=test $N != 500'"
    );
}

#[test]
fn the_printed_command_retries_only_the_failures_and_holds_no_password() {
    let project = fleet(3);
    let run = project.run("run task demo -tall code='echo $N >>log; test -e mended -o $N != 2'");
    let line = run
        .exits(1)
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("To retry the failures: keelbolt "))
        .unwrap();
    let project = project.file("log", "").file("mended", "");
    project.run(line).exits(0).never_says("To retry");
    assert_eq!(project.read("log"), "2\n");
    let run = project.run(
        "run command false -t local://me:abc@n1 --no-save-rerun -p xyz \
         --sudo-password=uvw --env-var A=rst --set b=opq",
    );
    run.says(
        "To retry: keelbolt run command false -t local://me@n1 --no-save-rerun \
         --password-prompt --sudo-password-prompt --env-var A=... --set b=...\n",
    );
}

fn events(lines: &str) -> Vec<Value> {
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn the_stream_has_the_records_events_and_the_results() {
    let project = fleet(2).env("USER", "ops");
    let run =
        project.run("run plan demo -t all -c 1 code='echo unmarked; test $N = 1' --format jsonl");
    let streamed = events(&run.exits(1).stdout);
    let names = |events: &[Value]| {
        events
            .iter()
            .map(|it| it["event"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let step = "step_started target_finished target_finished step_ended";
    assert_eq!(
        names(&streamed),
        format!("run_started plan_started {step} {step} result run_ended")
    );
    assert_eq!(
        (
            &streamed[7]["value"]["_output"],
            &streamed[10]["value"]["kind"]
        ),
        (&json!("unmarked\n"), &json!("bolt/run-failure"))
    );

    let shown = project.json("history show last");
    shown.never_says("unmarked").includes(json!({"run": {
        "user": "ops",
        "run": "plan demo",
        "status": "failed",
        "parameters": ["code"],
    }}));
    assert_eq!(
        names(shown.document()["events"].as_array().unwrap()),
        names(&streamed).replace(" result", "")
    );
    let id = streamed[0]["id"].as_str().unwrap();
    project
        .run(&format!("history show {id}"))
        .exits(0)
        .says("  task demo\n    n1: unchanged\n    n2: failed (The task failed");
    assert_eq!(
        events(&project.run("run --format jsonl").exits(1).stdout)[0]["value"]["kind"],
        "bolt/cli-error"
    );
}

#[test]
fn records_of_the_first_format_open_and_only_the_newest_are_kept() {
    let first = concat!(
        r#"{"event":"run_started","format":1,"id":"ID","time":"2020-01-01T00:00:00Z","#,
        r#""user":"ops","machine":"m","project":"/p","run":"task a","parameters":[],"noop":false}"#,
        "\n",
        r#"{"event":"target_finished","step":"task a","target":"n1","outcome":"changed"}"#,
        "\n",
        r#"{"event":"target_fini"#,
    );
    let old = |project: Project, n| {
        project.file(
            &format!(".keelbolt/runs/2020-{n:03}.jsonl"),
            first.replace("ID", &format!("2020-{n:03}")),
        )
    };
    let project = (0..200).fold(fleet(1), old);
    project
        .run("history show 2020-000")
        .exits(0)
        .says("task a: unfinished")
        .says("n1: changed");
    project.run("run command true -t n1").exits(0);
    let runs = project.json("history show").document()["runs"].take();
    assert_eq!(
        (
            runs.as_array().unwrap().len(),
            &runs[0]["id"],
            &runs[199]["run"]
        ),
        (200, &json!("2020-001"), &json!("command true"))
    );
    project
        .run("history show 2020-000")
        .fails_with("no run is recorded");

    let project = fleet(1).file("bolt-project.yaml", "save-history: false");
    project.run("run command true -t n1").exits(0);
    assert!(!project.path(".keelbolt").exists());
}

/// `fleet`, with a task that supports no-op and a plan that runs only that.
fn converging(count: usize, code: &str) -> Project {
    let metadata = json!({
        "supports_noop": true,
        "parameters": {"n": {}},
        "extensions": {"keelbolt": {"data": {"n": "n"}}},
    });
    fleet(count)
        .file("tasks/init.json", metadata.to_string())
        .file("tasks/init.sh", format!("N=$PT_n\n{code}"))
        .file(
            "plans/init.rhai",
            r#"fn plan(params) { run_task("demo", "all", #{ _batch: 1 }); return; }"#,
        )
}

#[test]
fn a_long_preview_starts_with_a_summary_and_says_each_line_once() {
    let code = r#"shared=$(seq -f '+line %g\n' -s '' 30)
        printf '{"changed": true, "changes": [
            {"action": "update", "resource": "/etc/a", "diff": "+first\\n+host %s\\n%s"},
            {"action": "restart", "resource": "service s%s"}]}' "$N" "$shared" "$N""#;
    let preview = converging(3, code)
        .run("run plan demo --noop")
        .exits(0)
        .stdout
        .clone();
    let expected = "Summary: what would change on n1, n2, n3
  update /etc/a
  restart service s1, service s2, service s3

task demo
  n1, n2, n3 would change
    update /etc/a
        +first
        +host 1    (n1)
        +host 2    (n2)
        +host 3    (n3)
        +line 1
";
    assert!(preview.starts_with(expected), "{preview}");
    assert_eq!(preview.matches("+line 30").count(), 1);
    assert!(
        preview.contains("  n2 would change\n    restart service s2\n"),
        "{preview}"
    );
}

#[test]
fn a_failed_step_is_not_called_a_change_and_a_waiting_host_is_not_called_failed() {
    let code = r#"echo '{"changed": true, "changes": [{"action": "init", "resource": "it"}],
        "_error": {"kind": "a/b", "msg": "no"}}'"#;
    let run = converging(3, code).run("run plan demo --set a::timeout=90 --set a::token=1234");
    run.exits(1)
        .says("n1 failed, having begun to\n    init it\n")
        .says("with 1 failure in")
        .says("failed on n1, and was not started on n2, n3")
        .says("--set a::timeout=90 --set a::token=...");
}

#[test]
fn each_result_of_parallel_steps_stands_under_its_own_step() {
    // Neither step can end before both have started.
    let plan = r#"fn plan(params) {
        parallelize([["n1", "n2"], ["n2", "n1"]], |names| {
            let meet = `touch ${names[0]}; until [ -e ${names[1]} ]; do sleep 0.05; done`;
            run_command(meet, names[0], `step of ${names[0]}`, #{ _timeout: 60 });
        });
    }"#;
    let project = fleet(2).file("plans/both.rhai", plan);
    let run = project.run("run plan demo::both --verbose");
    run.exits(0);
    for host in ["n1", "n2"] {
        let (above, _) = run
            .stderr
            .split_once(&format!("  Finished on {host}:"))
            .unwrap();
        let heading = above.lines().rfind(|line| !line.starts_with(' ')).unwrap();
        assert!(
            heading.contains(&format!("step of {host}")),
            "{}",
            run.stderr
        );
    }
}
