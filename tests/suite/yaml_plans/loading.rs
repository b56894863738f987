//! Finding, checking, listing and refusing plans.

use serde_json::json;

use super::with_plan;
use crate::support::Project;

/// Puts a step before `rest`, which must not run.
#[track_caller]
fn refused(project: Project, rest: &str, kind: &str, message: &str) {
    let project = project.file(
        "plans/p.yaml",
        format!("steps:\n- {{name: first, command: touch ran, targets: n1}}\n{rest}"),
    );
    project
        .json("run plan demo::p")
        .fails_with(message)
        .includes(json!({"kind": kind}));
    assert!(!project.path("ran").exists());
}

#[test]
fn a_malformed_plan_is_refused_before_any_step() {
    let rows = [
        ("retrun: 1", "did you mean 'return'"),
        ("private: maybe", "true or false"),
        ("parameters: [a]", "a map of names"),
        ("parameters: {a: {typ: String}}", "did you mean 'type'"),
        ("parameters: {a: {type: Strnig}}", "no type is named"),
        ("parameters: {Bad: {}}", "must start with a-z"),
        ("parameters: {first: {}}", "named 'first' already"),
        ("- {name: first, eval: 1}", "named 'first' already"),
        ("- {name: Big-1, eval: 1}", "a step's name"),
        ("- text", "exactly one of"),
        ("- {comand: x, targets: n1}", "did you mean 'command'"),
        ("- {command: x, task: y, targets: n1}", "exactly one of"),
        ("- {command: x}", "needs 'targets'"),
        ("- {upload: x, targets: n1}", "needs 'destination'"),
        (
            "- {eval: 1, catch_errors: true}",
            "cannot have the key 'catch_errors'",
        ),
        (
            "- {task: facts, targets: n1, parameters: [a]}",
            "should be a map",
        ),
        (
            "- {script: x, targets: n1, arguments: a}",
            "should be a list",
        ),
        (
            "- {task: facts, targets: n1, noop: true, parameters: {_noop: true}}",
            "given twice",
        ),
        ("- eval: $first.", "syntax error"),
        (
            "- targets: n1\n  command: |\n    ls /tmp | wc",
            "a block under | is code",
        ),
        ("- [", "not valid YAML"),
    ];
    rows.iter()
        .for_each(|(rest, message)| refused(Project::demo(), rest, "bolt/invalid-plan", message));
    for plan in ["", "[]", "steps: 1", "description: x"] {
        with_plan(plan)
            .json("run plan demo::p")
            .fails_with("needs 'steps'")
            .includes(json!({"kind": "bolt/invalid-plan"}));
    }
    with_plan("steps:\n- {command: x}\n- {eval: 1, x: 1}")
        .run("run plan demo::p")
        .says("p.yaml:2")
        .says("p.yaml:3");
}

#[test]
fn unknown_names_are_found_before_any_step_under_bolts_kinds() {
    let rows = [
        (
            "- {task: fatcs, targets: n1, catch_errors: true}",
            "bolt/unknown-task",
            "did you mean 'facts'",
        ),
        (
            "- {task: facts, targets: n1, parameters: {a: 1}}",
            "bolt/pal-error",
            "no parameter named 'a'",
        ),
        ("- plan: demo::absent", "bolt/unknown-plan", "demo::absent"),
        (
            "- plan: demo::inner",
            "bolt/unknown-task",
            "plans/inner.yaml",
        ),
        (
            "- eval: |\n    if false { run_task('nope', n1) }",
            "bolt/unknown-task",
            "nope",
        ),
        (
            "- eval: $first.nmes",
            "bolt/evaluation-error",
            "did you mean 'names'",
        ),
        (
            "- eval: $first.split",
            "bolt/evaluation-error",
            "split(text, pattern)",
        ),
        (
            "- eval: $frist",
            "bolt/evaluation-error",
            "did you mean 'first'",
        ),
        (
            "- eval: $later\n- {name: later, eval: 1}",
            "bolt/evaluation-error",
            "$later",
        ),
        (
            "- eval: |\n    $local = 1\nreturn: $local",
            "bolt/evaluation-error",
            "$local",
        ),
        (
            "- message: \"${first\"",
            "bolt/evaluation-error",
            "syntax error",
        ),
    ];
    for (rest, kind, message) in rows {
        refused(
            Project::demo().file("plans/inner.yaml", "steps: [{task: nope, targets: n1}]"),
            rest,
            kind,
            message,
        );
    }
}

#[test]
fn what_needs_ruby_or_puppetdb_is_refused_by_name() {
    let rows = [
        ("- eval: $first.demo::in_ruby", "demo::in_ruby"),
        (
            "return: \"${puppetdb_query('nodes {}')}\"",
            "puppetdb_query",
        ),
        ("- plan: demo::new", "get_resources"),
    ];
    for (rest, name) in rows {
        let project = || {
            Project::demo()
                .file("lib/puppet/functions/demo/in_ruby.rb", "")
                .file("plans/new.rhai", "fn plan() { get_resources(1) }")
        };
        refused(project(), rest, "keelbolt/unsupported", name);
        refused(project(), rest, "keelbolt/unsupported", "docs/migrating.md");
    }
}

#[test]
fn rhai_beats_pp_which_beats_yaml_and_yml_is_not_read() {
    let project = Project::demo().file("plans/a/b.yml", "steps: []");
    project
        .json("run plan demo::a::b")
        .fails_with("rename it")
        .includes(json!({"kind": "bolt/unknown-plan"}));
    let project = project.file("plans/a/b.yaml", "steps: []\nreturn: yaml");
    project.json("run plan demo::a::b").gives(json!("yaml"));
    let project = project.file("plans/a/b.pp", "plan demo::a::b() { return pp }");
    project.json("run plan demo::a::b").gives(json!("pp"));
    project
        .file("plans/a/b.rhai", "fn plan() { 1 }")
        .json("run plan demo::a::b")
        .gives(json!(1));
}

#[test]
fn the_list_leaves_out_private_plans() {
    let project = Project::demo()
        .file(
            "plans/hidden_too.pp",
            "# @api private\nplan demo::hidden_too() {}",
        )
        .file(
            "plans/init.yaml",
            "description: Shown\nsteps: [{resources: [], targets: n1}]",
        )
        .file("plans/hidden.yaml", "private: true\nversion: 2\nsteps: []");
    let run = project.json("plan show");
    run.exits(0).never_says("hidden");
    let run = project.json("plan show --filter demo");
    run.includes(json!({"plans": [["demo", "Shown"]]}));
    project.run("run plan demo::hidden").exits(0);
}

#[test]
fn show_writes_types_as_puppet_does() {
    let plan = "description: About
parameters:
  a: {type: 'Optional[Enum[y,x]]', default: x, description: Which}
  b: {type: 'Struct[{k=>Integer[1,default]}]'}
  c:
  d: {type: Sensitive}
steps: []";
    let parameters = json!({
        "a": {"type": "Optional[Enum['x', 'y']]", "sensitive": false, "default_value": "x", "description": "Which"},
        "b": {"type": "Struct[{'k' => Integer[1, default]}]"}, "c": {"type": "Any"}, "d": {"sensitive": true},
    });
    with_plan(plan).json("plan show demo::p").includes(json!({
        "name": "demo::p", "description": "About", "docstring": "About", "summary": null, "private": false, "parameters": parameters,
    }));
}
