//! The standard hierarchy, `--set`, `lookup` and `config show`.

use serde_json::json;

use crate::support::Project;

fn layered() -> Project {
    let inventory = "
config: {transport: local}
facts: {os: {name: Ubuntu, family: Debian}}
groups:
  - name: web
    groups: [{name: canary, targets: [{name: n1}]}]
    targets: [{name: n2}]";
    Project::empty()
        .file("inventory.yaml", inventory)
        .file("hiera/nodes/n1.yaml", "from: node")
        .file("hiera/groups/canary.yaml", "from: inner group")
        .file("hiera/groups/web.yaml", "from: outer group")
        .file("hiera/os/Ubuntu.yaml", "from: os name")
        .file("hiera/os/Debian.yaml", "from: os family")
        .file(
            "hiera/common.yaml",
            "from: common\nrelease: '%{facts.os.name}'",
        )
}

#[test]
fn the_standard_hierarchy_runs_from_set_to_common() {
    let levels = json!([
        "flag",
        "node",
        "inner group",
        "outer group",
        "os name",
        "os family",
        "common"
    ]);
    layered()
        .json("lookup from --node n1 --merge unique --set from=flag")
        .gives(levels);
}

#[test]
fn each_target_gets_its_own_value() {
    let results = json!([{"target": "n2", "value": {"value": "outer group"}}, {"target": "n1", "value": {"value": "node"}}]);
    layered()
        .json("lookup from -t web")
        .exits(0)
        .includes(results);
}

#[test]
fn yaml_that_is_printed_reads_back_with_the_same_types() {
    let data =
        "data: {country: 'no', 'on': ['yes', 'Off', '1_000', '0644', '1.30', 1.0e+21, 2.5e-9, no]}";
    let plan = r#"fn plan(params) { let data = lookup("data"); from_yaml(to_yaml(data)) == data }"#;
    let project = Project::demo()
        .file("hiera/common.yaml", data)
        .file("facts.yaml", "{}")
        .file("plans/p.rhai", plan);
    project.json("run plan demo::p").gives(json!(true));

    let shown = project.run("config show -t n1 --facts facts.yaml");
    shown
        .says(r#"country: "no""#)
        .says(r#""on":"#)
        .says(r#"- "1_000""#)
        .says("- 1.0e+21")
        .says("- false");
}

#[test]
fn config_show_names_the_file_and_line_behind_each_value() {
    let expected = json!({"n1": {"from": {"value": "node", "sources": ["hiera/nodes/n1.yaml:1"]}, "release": {"value": "Ubuntu"}}});
    layered()
        .json("config show -t n1 --explain")
        .exits(0)
        .includes(expected);
    layered()
        .run("config show -t n1 --explain")
        .says("# hiera/common.yaml:2\n  release: Ubuntu");
}

#[test]
fn explain_lists_the_files_searched_even_when_none_has_the_key() {
    layered()
        .run("lookup from --node n2 --explain")
        .exits(0)
        .says("no such file")
        .says("hiera/groups/web.yaml:1");
    layered()
        .run("lookup form --node n2 --explain")
        .fails_with("did you mean 'from'")
        .says("hiera/common.yaml");
}

#[test]
fn a_host_is_asked_for_facts_only_when_one_is_needed() {
    let project = Project::empty()
        .file(
            "inventory.yaml",
            "targets: [{name: hostless}, {name: here, config: {transport: local}}]",
        )
        .file("hiera/common.yaml", "plain: 1\nsystem: '%{facts.kernel}'");
    project
        .json("lookup plain -t hostless")
        .exits(0)
        .includes(json!([{"value": {"value": 1}}]));
    let results = json!([{"status": "failure"}, {"value": {"value": "Linux"}}]);
    project
        .json("lookup system -t hostless,here")
        .exits(1)
        .includes(results)
        .says("its facts are needed");
}

#[test]
fn a_version_given_to_set_keeps_its_last_zero() {
    Project::empty()
        .json("lookup v --node n --set v=1.30")
        .gives(json!("1.30"));
    Project::empty()
        .json("lookup v --node n --set 'v=[1, a]'")
        .gives(json!([1, "a"]));
}
