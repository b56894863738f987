//! The plans that the manual shows, run as they stand on the page.

use serde_json::json;

use crate::support::Project;

/// The first block of that language.
fn example<'a>(page: &'a str, language: &str) -> &'a str {
    page.split_once(&format!("```{language}\n"))
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0
}

/// Its task `demo::restart` fails on n2.
fn project() -> Project {
    Project::demo().file(
        "tasks/restart.sh",
        "echo \"$PT_service\" >>restarted; [ \"$PT_host\" != n2 ]",
    )
}

#[test]
fn the_pp_plan_and_its_rhai_form_do_the_same() {
    let page = include_str!("../../../docs/migrating.md");
    for (file, language) in [("plans/bounce.pp", "puppet"), ("plans/bounce.rhai", "rhai")] {
        let project = project().file(file, example(page, language));
        project
            .json("run plan demo::bounce -t n1")
            .gives(json!({"restarted": ["n1"]}));
        assert_eq!(project.read("restarted"), "nginx\n");
        let failure = json!({"kind": "demo/restart-failed", "details": {"hosts": ["n2"]}});
        project
            .json("run plan demo::bounce -t all")
            .exits(1)
            .includes(failure);
    }
}

#[test]
fn the_first_rhai_plan_runs() {
    let project = project().file(
        "plans/roll.rhai",
        example(include_str!("../../../docs/plans.md"), "rhai"),
    );
    project
        .json("run plan demo::roll -t all service=cron")
        .gives(json!({"n1": "Linux", "n2": "Linux"}));
    assert_eq!(project.read("restarted"), "cron\ncron\n");
}

#[test]
fn the_first_yaml_plan_runs() {
    let project = project().file(
        "plans/roll.yaml",
        example(include_str!("../../../docs/yaml-plans.md"), "yaml"),
    );
    project
        .json("run plan demo::roll -t all")
        .gives(json!(["n1", "n2"]))
        .says("nginx on 2 hosts");
}
