use crate::support::{Project, Run};

const PLAN: &str = r#"//! parameters:
//!   targets: { type: TargetSpec }
fn plan(params) {
    let asked = run_command("touch ran; uptime", params.targets, #{ _catch_errors: true });
    sleep(3600);
    run_task("kubernetes::repos", asked.ok_set.targets);
    run_task("service", asked.ok_set.targets, #{ name: lookup("unit"), action: "restart" });
    file::write("ran", "x");
    [asked.first.value.stdout, run_plan("kubernetes::status", params.targets)]
}"#;

const STUBS: &str = "
    - {command: '*uptime', targets: b, result: {exit_code: 1}}
    - {command: '*uptime', result: {stdout: up}}
    - {task: 'kubernetes::*'}
    - {task: service, parameters: {name: nginx}}
    - {function: 'file::write'}
    - {plan: 'kubernetes::status', result: fine}";

fn tested(stubs: &str, expect: &str) -> Run {
    let case = format!(
        "- name: it\n  plan: demo\n  targets: [a, b]\n  data: {{unit: nginx}}\n  \
         stubs:{stubs}\n  expect: {expect}\n"
    );
    let project = Project::demo()
        .file("plans/init.rhai", PLAN)
        .file("tests/plans/a.yaml", case.replace('\n', "\r\n"));
    let run = project.run("plan test");
    assert!(!project.path("ran").exists());
    run
}

#[test]
fn stubs_answer_every_step_and_the_calls_are_compared() {
    let calls = [
        "{command: '*', targets: [a, b]}",
        "{task: 'kubernetes::repos', targets: a}",
        "{task: service, targets: [a], parameters: {action: restart}}",
        "{function: 'file::write', parameters: {path: ran}}",
        "{plan: 'kubernetes::status'}",
    ];
    let all = calls.join(",");
    let reversed = calls.into_iter().rev().collect::<Vec<_>>().join(",");
    tested(STUBS, &format!("{{calls: [{all}], result: [up, fine]}}"))
        .exits(0)
        .says("1 passed, 0 failed");
    tested(STUBS, &format!("{{calls: [{reversed}], any_order: true}}")).exits(0);
    tested(STUBS, &format!("{{calls: [{reversed}]}}")).fails_with("not made in its turn");
    tested(
        STUBS,
        &format!("{{calls: [{}]}}", all.replace("restart", "stop")),
    )
    .fails_with("\"action\":\"restart\"");
    tested(STUBS, &format!("{{calls: [{}]}}", calls[..4].join(",")))
        .fails_with("not expected: {\"plan\"");
    tested(STUBS, "{result: [down, fine]}")
        .fails_with("FAILED it (tests/plans/a.yaml:1)")
        .says("returned [\"up\"");
}

#[test]
fn failures_can_be_staged_and_expected() {
    let failing = STUBS.replace("parameters: {name: nginx}", "error: no such unit");
    tested(&failing, "{error: no such unit}").exits(0);
    tested(&failing, "{}")
        .fails_with("the plan failed: run_task 'service' failed on a (plans/init.rhai:7)");
    tested(STUBS, "{error: anything}").fails_with("should fail");
}

#[test]
fn a_step_without_a_stub_fails_the_test_even_if_the_plan_goes_on() {
    tested(
        &STUBS
            .replace("'*uptime', targets: b", "other")
            .replace("result: {stdout", "targets: a, result: {stdout"),
        "{}",
    )
    .fails_with("no stub answers the command 'touch ran; uptime' on b");
    // The plan itself then runs, and its function would connect.
    tested(&STUBS.replace("kubernetes::status", "other"), "{}")
        .fails_with("no stub answers the function 'kubernetes::status'");
}

#[test]
fn a_slip_in_the_test_is_no_pass() {
    tested(STUBS, "{reslt: 1}").fails_with("a.yaml:1: expect.reslt");
    tested(STUBS, "{calls: [{task: a, target: b}]}").fails_with("did you mean 'targets'?");
    Project::demo()
        .run("plan test")
        .fails_with("there is no test");
}
