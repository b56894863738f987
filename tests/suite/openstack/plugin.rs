//! `_plugin: openstack`.

use serde_json::{Value, json};

use super::mock::Mock;
use crate::support::Project;

fn built(mock: &Mock, inventory: &str) -> Project {
    let project = Project::with_settings(&["agent_user: ops"])
        .logging_in_at(&mock.url)
        .file("inventory.yaml", inventory);
    project.up().exits(0);
    project
}

fn targets(project: &Project, words: &str) -> Value {
    project
        .json(&format!("inventory show --detail {words}"))
        .exits(0)
        .document()["targets"]
        .take()
}

#[test]
fn a_worker_is_reached_through_the_floating_ip_with_both_host_keys_known() {
    let mock = Mock::start();
    let project = built(
        &mock,
        include_str!("../../../examples/openstack/inventory.yaml"),
    );
    let key = |name: &str| {
        let server = mock
            .all("servers")
            .into_iter()
            .find(|server| server["name"] == name)
            .unwrap();
        server["metadata"]["keelbolt-host-key"].clone()
    };
    let (controller, worker) = (
        &targets(&project, "-t masters")[0],
        &targets(&project, "-t workers")[0],
    );
    assert_eq!(
        (
            &controller["uri"],
            &controller["config"]["ssh"]["proxyjump"]
        ),
        (&json!("127.0.113.9"), &Value::Null)
    );
    let ssh = &worker["config"]["ssh"];
    assert_eq!(
        (&worker["uri"], &ssh["proxyjump"]),
        (
            &worker["vars"]["openstack_fixed_ip"],
            &json!("ops@127.0.113.9")
        )
    );
    assert_eq!(
        [&ssh["host-key"], &ssh["proxyjump-host-key"]],
        [&key("kubernetes-worker-1"), &key("kubernetes-controller-1")]
    );

    let direct = targets(&project, "--set openstack::connect_by=fixed_ip");
    assert!(
        !direct.to_string().contains("proxyjump")
            && direct[0]["uri"] == direct[0]["vars"]["openstack_fixed_ip"]
    );
}

#[test]
fn a_reference_may_name_another_cluster_and_its_slips_are_found() {
    let mock = Mock::start();
    let project = built(&mock, "targets: [{_plugin: openstack}]");
    assert_eq!(targets(&project, "").as_array().unwrap().len(), 2);
    let project = project.file(
        "inventory.yaml",
        "targets: [{_plugin: openstack, cluster_name: west}]",
    );
    assert_eq!(targets(&project, ""), json!([]));
    let project = project.file(
        "inventory.yaml",
        "targets: [{_plugin: openstack, role: boss}]",
    );
    project
        .run("inventory show")
        .fails_with("should be controller or worker");
    let project = project.file(
        "inventory.yaml",
        "targets: [{_plugin: openstack, cluster_nam: west}]",
    );
    project
        .run("inventory show")
        .fails_with("did you mean 'cluster_name'");
}

#[test]
fn servers_made_during_a_run_have_the_groups_that_the_next_run_gives_them() {
    let mock = Mock::start();
    let plan = r#"fn plan(params) {
        run_plan("openstack::up", #{ bootstrap: false });
        openstack::hosts();
        get_targets("all").map(|target| [target.name, target.groups, target.vars.get("zone")])
    }"#;
    let inventory =
        "groups: [{name: blue, vars: {zone: b}, targets: [{_plugin: openstack, role: worker}]}]";
    let project = Project::with_settings(&[])
        .logging_in_at(&mock.url)
        .file("inventory.yaml", inventory);
    project
        .file("plans/both.rhai", plan)
        .json("run plan both")
        .gives(json!([
            ["kubernetes-worker-1", ["blue", "workers", "all"], "b"],
            ["kubernetes-controller-1", ["masters", "all"], null],
        ]));
    assert_eq!(mock.requests("POST /v3/auth/tokens").len(), 1);
}

#[test]
fn a_projects_own_plugin_of_that_name_goes_first() {
    let project = Project::empty()
        .file("inventory.yaml", "targets: [{_plugin: openstack}]")
        .file("modules/openstack/bolt_plugin.json", "{}")
        .executable(
            "modules/openstack/tasks/resolve_reference.sh",
            "#!/bin/sh\necho '{\"value\": [\"own\"]}'",
        );
    assert_eq!(targets(&project, "")[0]["name"], "own");
}
