//! The projects in `examples/` and `inventory/`, and the bundled plans.

use serde_json::json;

use crate::support::{Project, ROOT};

#[test]
fn the_local_example_gives_each_target_its_own_greeting() {
    Project::example("local")
        .json("run plan tour -t all")
        .gives(
            json!({"alpha": "Hello from alpha, on Linux", "beta": "Bonjour from beta, on Linux"}),
        );
}

#[test]
fn the_starter_inventory_has_both_roles() {
    let run = Project::empty().json(&format!(
        "inventory show -t masters,workers -i {ROOT}/inventory/cluster.yaml"
    ));
    run.includes(json!({"inventory": {"targets": ["cp1", "cp2", "cp3", "w1", "w2"]}}));
}

#[test]
fn every_cluster_plan_compiles_and_names_a_host_that_it_cannot_reach() {
    let project = Project::empty().file(
        "inventory.yaml",
        "groups: [{name: masters, targets: [{name: cp1}]}]",
    );
    for plan in ["cluster", "controller", "kubeconfig", "downloads"] {
        project
            .run(&format!("run plan kubernetes::{plan} -t masters"))
            .fails_with("cp1: it has no host");
    }
}

#[test]
fn the_probe_whose_answer_holds_keys_cannot_be_run_by_hand() {
    Project::empty()
        .run("run task kubernetes::probe -t localhost")
        .fails_with("for the module's own use");
}

#[test]
fn targets_of_two_clusters_are_refused() {
    let project = Project::demo().file(
        "hiera/nodes/n2.yaml",
        "kubernetes::kubernetes_cluster_name: west",
    );
    project
        .run("run plan kubernetes::controller -t all --noop")
        .fails_with("more than one cluster: kubernetes, west");
}

#[test]
fn the_microservices_example_varies_by_site() {
    for (site, replicas) in [("staging", 2), ("production", 6)] {
        Project::example("microservices")
            .json(&format!("run plan kube::render name=web -t {site}"))
            .includes(json!({"items": [{"spec": {"replicas": replicas}}, {"kind": "Service"}]}));
    }
}

#[test]
fn the_dcae_example_gives_a_deployment_of_each_type() {
    let run = Project::example("dcae").run("run plan dcae::render -t central");
    assert_eq!(run.exits(0).stdout.matches("kind: Deployment").count(), 4);
}
