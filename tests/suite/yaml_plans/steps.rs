//! Each kind of step, parameters, and what a run prints.

use serde_json::json;

use super::{run, with_plan};
use crate::support::Project;

#[test]
fn command_and_script_steps_pass_arguments_and_variables() {
    let plan = r#"
steps:
  - name: command
    description: Say it
    command: printf '%s %s' "$A" "$B"
    targets: [n2, n1]
    env_vars: {A: text, B: [1, {c: true}]}
  - name: script
    script: demo/scripts/s.sh
    targets: n1
    arguments: [a b, 5, $command.count]
    env_vars: {A: x}
return:
  - $command.names
  - $command.first['stdout']
  - $script.first['stdout']
"#;
    let project = with_plan(plan).file("scripts/s.sh", "#!/bin/sh\nprintf '%s|' \"$@\" \"$A\"");
    project
        .json("run plan demo::p")
        .gives(json!([["n2", "n1"], "text [1,{\"c\":true}]", "a b|5|2|x|"]))
        .says("Say it");
}

#[test]
fn a_task_step_passes_parameters_and_noop_but_no_other_options() {
    let plan = "steps:\n- {name: r, task: demo::t, targets: n1, noop: true, parameters: {a: [1], _other: 1}}\nreturn: $r[0].value";
    let project = with_plan(plan)
        .file("tasks/t.sh", "cat")
        .file("tasks/t.json", r#"{"supports_noop": true}"#);
    project
        .json("run plan demo::p")
        .gives(json!({"a": [1], "_noop": true, "_task": "demo::t"}))
        .says("'_other'");
    project
        .file("tasks/t.json", "{}")
        .json("run plan demo::p")
        .exits(1)
        .includes(json!({"kind": "bolt/pal-error"}));
}

#[test]
fn upload_and_download_steps_move_files() {
    let plan = "parameters: {to: {}}
steps:
- {upload: demo/f.txt, destination: $to, targets: n1}
- {name: r, download: $to, destination: got, targets: n2}
return: $r";
    let project = with_plan(plan)
        .file("files/f.txt", "hello")
        .file("downloads/got/stale", "");
    let run = project.json(&format!(
        "run plan demo::p to={}",
        project.path("copy").display()
    ));
    run.exits(0)
        .includes(json!([{"action": "download", "target": "n2"}]));
    assert_eq!(project.read("downloads/got/n2/copy"), "hello");
    assert!(!project.path("downloads/got/stale").exists());
}

#[test]
fn messages_go_to_stderr_and_verbose_ones_need_the_flag() {
    let project =
        with_plan("steps:\n- {name: m, message: {a: loud}}\n- verbose: quiet\nreturn: [$m]");
    project
        .json("run plan demo::p")
        .gives(json!([null]))
        .says("\"a\": \"loud\"")
        .never_says("quiet");
    project
        .json("run plan demo::p -v")
        .gives(json!([null]))
        .says("quiet");
    run("steps: []").gives(json!(null));
}

#[test]
fn a_failed_step_stops_the_plan_unless_it_is_caught() {
    let plan = |more: &str| {
        format!(
            "steps:\n- {{name: r, command: exit 4, targets: all{more}}}\n- {{command: touch next, targets: n1}}\nreturn: $r"
        )
    };
    let project = with_plan(&plan(""));
    let details = json!({"action": "run_command", "object": "exit 4", "line": 2, "result_set": [{"target": "n1"}, {"target": "n2"}]});
    project
        .json("run plan demo::p")
        .exits(1)
        .includes(json!({"kind": "bolt/run-failure", "details": details}));
    assert!(!project.path("next").exists() && project.read(".rerun.json").contains("failure"));
    let project = project.file("plans/p.yaml", plan(", catch_errors: true"));
    project
        .json("run plan demo::p")
        .exits(0)
        .includes(json!([{"status": "failure"}, {"status": "failure"}]));
    assert!(project.path("next").exists() && project.path(".rerun.json").exists());
    let project = project.file("plans/p.yaml", "steps: []");
    project.run("run plan demo::p").exits(0);
    assert!(!project.path(".rerun.json").exists());
}

#[test]
fn no_targets_give_an_empty_successful_set() {
    run("steps:\n- {name: r, command: exit 1, targets: []}\nreturn: [$r, $r.ok, $r.empty, $r.first]").gives(json!([
        [],
        true,
        true,
        null
    ]));
}

#[test]
fn run_as_reaches_a_step_and_is_the_default_inside_a_plan() {
    let inventory = "targets: [{name: n1}]\nconfig: {transport: local, local: {run-as-command: [sh, -c, 'AS=$0 exec \"$@\"']}}";
    let plan = "steps:
- {name: a, command: printenv AS, targets: n1, run_as: ada}
- {name: b, plan: demo::inner, run_as: bob}
return: [$a, $b]";
    let project = with_plan(plan)
        .file(
            "plans/inner.yaml",
            "steps:\n- {name: r, command: printenv AS, targets: n1}\nreturn: $r",
        )
        .file("inventory.yaml", inventory);
    project
        .json("run plan demo::p")
        .exits(0)
        .includes(json!([[{"value": {"stdout": "ada\n"}}], [{"value": {"stdout": "bob\n"}}]]));
}

#[test]
fn each_kind_of_plan_calls_the_other() {
    let rhai = "//! parameters: {targets: {type: TargetSpec}}
fn plan(params) { run_plan(\"demo::leaf\", #{ set: run_command(\"true\", params.targets) }) + 1 }";
    with_plan("steps:\n- {name: r, plan: demo::middle, targets: all}\nreturn: $r")
        .file("plans/middle.rhai", rhai)
        .file(
            "plans/leaf.yaml",
            "parameters: {set: {type: ResultSet}}\nsteps: []\nreturn: $set.count",
        )
        .json("run plan demo::p")
        .gives(json!(3));
}

#[test]
fn an_inner_failure_passes_unchanged_or_is_caught() {
    let project = |more: &str| {
        with_plan(&format!(
            "steps:\n- {{name: r, plan: demo::inner{more}}}\nreturn: $r"
        ))
        .file(
            "plans/inner.yaml",
            "steps:\n- {command: 'false', targets: n1}",
        )
    };
    let error = json!({"kind": "bolt/run-failure", "details": {"action": "run_command", "result_set": [{"target": "n1"}]}});
    project("")
        .json("run plan demo::p")
        .exits(1)
        .includes(error.clone());
    project("")
        .run("run plan demo::p")
        .says("plans/inner.yaml:2")
        .says("called from plans/p.yaml:2");
    project(", catch_errors: true")
        .json("run plan demo::p")
        .exits(0)
        .includes(error);
}

#[test]
fn a_parameter_with_no_default_is_required_even_if_optional() {
    let plan = "parameters:\n  a: {type: 'Optional[String]'}\n  b: {type: Boolean, default: false}\nsteps: []\nreturn: [$a, $b]";
    let project = with_plan(plan);
    project
        .json("run plan demo::p")
        .fails_with("needs the parameter 'a'")
        .includes(json!({"kind": "bolt/pal-error"}));
    project
        .json("run plan demo::p a=null")
        .gives(json!([null, false]));
    project
        .json(r#"run plan demo::p --params '{"a": "5", "b": null}'"#)
        .gives(json!(["5", false]));
    for words in ["a=x b=1", "a=x c=1"] {
        project
            .json(&format!("run plan demo::p {words}"))
            .exits(1)
            .includes(json!({"kind": "bolt/pal-error"}));
    }
    project.run("plan show demo::p").says(" a=VALUE [b=VALUE]");
}

#[test]
fn a_sensitive_parameter_is_wrapped_and_stays_hidden() {
    let plan = "parameters: {s: {type: 'Sensitive[String]'}}\nsteps: [message: \"is $s\"]\nreturn: $s.unwrap.length";
    let run = with_plan(plan).json("run plan demo::p s=hunter2");
    run.gives(json!(7))
        .says("is Sensitive [value redacted]")
        .never_says("hunter2");
    let run = with_plan(&plan.replace(".unwrap.length", "")).json("run plan demo::p s=hunter2");
    run.exits(1)
        .includes(json!({"kind": "bolt/invalid-plan-result"}))
        .never_says("hunter2");
}

#[test]
fn the_targets_flag_fills_nodes_or_a_targetspec() {
    let project = |parameters: &str, result: &str| {
        with_plan(&format!(
            "parameters: {parameters}\nsteps: []\nreturn: {result}"
        ))
    };
    let spec = project("{targets: {type: TargetSpec}}", "$targets");
    spec.json("run plan demo::p -t n1 -t all")
        .gives(json!("n1,all"));
    spec.json("run plan demo::p -t n1 targets=n2")
        .exits(1)
        .includes(json!({"kind": "bolt/cli-error"}));
    project("{nodes: {}}", "$nodes")
        .json("run plan demo::p -t n1")
        .gives(json!("n1"));
    project("{targets: {default: x}}", "$targets")
        .json("run plan demo::p -t n1")
        .gives(json!("x"));
    let both = project(
        "{targets: {type: TargetSpec, default: x}, nodes: {default: y}}",
        "[$targets, $nodes]",
    );
    both.json("run plan demo::p -t n1").gives(json!(["x", "y"]));
    let all = project("{more: {type: TargetSpec}}", "|\n  get_targets(all)");
    all.json("run plan demo::p more=n3")
        .gives(json!(["n1", "n2", "n3"]));
}

#[test]
fn noop_skips_what_may_change_and_runs_what_is_read_only() {
    let plan = "steps:
- {command: touch a, targets: n1}
- eval: |
    run_command('touch b', n1)
- {name: look, command: echo seen, targets: n1, read_only: true}
- {name: preview, task: demo::t, targets: n1}
return:
- $look[0]['stdout']
- $preview[0]['_noop']";
    let project = with_plan(plan)
        .file("tasks/t.sh", "cat")
        .file("tasks/t.json", r#"{"supports_noop": true}"#);
    project
        .json("run plan demo::p --noop")
        .gives(json!(["seen\n", true]))
        .says("Skipped (no-op): command touch a");
    assert!(!project.path("a").exists() && !project.path("b").exists());
}

#[test]
fn a_plan_saved_on_windows_gives_the_same() {
    let plan = "\u{feff}steps:\r\n- name: a\r\n  eval: |\r\n    $x = 'a\r\n    b' # note\r\n    $x\r\n\r\nreturn: $a\r\n";
    Project::demo()
        .file("plans/p.yaml", plan)
        .json("run plan demo::p")
        .gives(json!("a\nb"));
}
