//! `--serial`, `rolling` and `health_check`.

use serde_json::json;

use super::with_plan;
use crate::support::Project;

/// Each step logs its number and its target. A target fails step 2 while it has a file `bad-NAME`.
fn two_steps() -> Project {
    let project = Project::demo().file(
        "inventory.yaml",
        "config: {transport: local}\ntargets: [a, b, c, d]\n",
    );
    let body = format!(
        r#"let cd = "cd {}; ";
        run_command_with(t, #{{ _concurrency: 1 }}, |it| cd + `printf '1${{it.name}} ' >>log`);
        run_command_with(t, #{{ _concurrency: 1 }}, |it| cd + `printf '2${{it.name}} ' >>log; test ! -e bad-${{it.name}}`)"#,
        project.path("").display()
    );
    with_plan(project, &body)
}

#[test]
fn serial_runs_the_whole_plan_on_one_batch_after_another() {
    for size in ["2", "50%"] {
        let project = two_steps();
        let targets = ["a", "b", "c", "d"].map(|name| json!({"target": name}));
        project
            .json(&format!("run plan demo -t all --serial {size}"))
            .includes(json!(targets))
            .says("Batch 2 of 2: c, d");
        assert_eq!(project.read("log"), "1a 1b 2a 2b 1c 1d 2c 2d ");
    }
}

#[test]
fn serial_stops_at_a_failed_batch_and_a_rerun_goes_on_from_there() {
    let project = two_steps().file("bad-b", "");
    project
        .run("run plan demo -t all --serial 1")
        .fails_with("Not started: c, d")
        .says("--serial 1 --rerun failure");
    assert_eq!(project.read("log"), "1a 2a 1b 2b ");
    std::fs::remove_file(project.path("bad-b")).unwrap();
    project
        .run("run plan demo --serial 1 --rerun failure")
        .exits(0);
    assert_eq!(project.read("log"), "1a 2a 1b 2b 1b 2b 1c 2c 1d 2d ");
}

#[test]
fn max_failures_counts_across_the_batches() {
    let project = two_steps().file("bad-a", "").file("bad-c", "");
    project
        .run("run plan demo -t all --serial 1 --max-failures 1")
        .fails_with("too many targets have failed: a, c");
    assert_eq!(project.read("log"), "1a 2a 1b 2b 1c 2c ");
}

#[test]
fn serial_needs_targets_and_batch_points_to_it() {
    let project = two_steps().file("plans/alone.rhai", "fn plan() { 1 }");
    project
        .run("run plan demo::alone --serial 1")
        .fails_with("--serial needs --targets");
    project
        .run("run plan demo -t all --batch 2")
        .exits(0)
        .says("give --serial");
    project
        .run("run plan demo -t all --batch 4")
        .exits(0)
        .never_says("--serial");
    project
        .run("run command false -t all --serial 1")
        .fails_with("not started");
}

#[test]
fn each_targets_own_command_is_in_its_result_and_in_a_preview() {
    let project = with_plan(
        Project::demo(),
        "run_command_with(t, |it| `echo ${it.name}`)",
    );
    let result = |name: &str| json!({"object": format!("echo {name}"), "value": {"stdout": format!("{name}\n")}});
    project
        .json("run plan demo -t all")
        .includes(json!([result("n1"), result("n2")]));
    project
        .run("run plan demo -t all --noop")
        .exits(0)
        .says("command echo n2 on n2");
}

#[test]
fn a_health_check_tries_again_changes_nothing_and_has_a_deadline() {
    let project = Project::demo();
    let tries = project.path("tries").display().to_string();
    let body = format!(
        r#"health_check(60, || run_command("echo >>{tries}; test $(wc -l <{tries}) = 2", t))"#
    );
    let project = with_plan(project, &body);
    project
        .run("run plan demo -t n1 --noop --detailed-exitcodes")
        .exits(0)
        .says("Skipped (no-op): health check");
    assert!(!project.path("tries").exists());
    project
        .run("run plan demo -t n1 --detailed-exitcodes")
        .exits(0)
        .says("Passed: health check");

    let rows = [
        ("false", "its block gave false"),
        (
            r#"run_command("echo down; false", t, #{ _catch_errors: true })"#,
            "down",
        ),
        (r#"run_command("sleep 600", t)"#, "timed out"),
    ];
    for (block, cause) in rows {
        with_plan(
            Project::demo(),
            &format!(r#"health_check(0, "it is up", || {block})"#),
        )
        .run("run plan demo -t n1 --max-failures 1")
        .fails_with("it is up did not pass within 0 s")
        .says(cause);
    }
    // A mistake is not worth a wait.
    with_plan(Project::demo(), "health_check(600, || #{}.x)")
        .run("run plan demo -t n1")
        .fails_with("no key 'x'");
}
