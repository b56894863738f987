//! What a plan picks to delete or take over, from a kubectl that gives one answer to everything.

use serde_json::{Value, json};

use crate::support::Project;

const KUBECTL: &str = r#"#!/bin/sh
case "$*" in
  *api-resources*) cat "$0.kinds" ;;
  *'config view'*) ;;
  *--dry-run*) cat ;;
  *) cat "$0.json" ;;
esac
"#;

fn with_cluster(kinds: &str, objects: &[Value], data: &str) -> Project {
    let answer = json!({"kind": "List", "items": objects}).to_string();
    let project = Project::demo()
        .executable("kubectl", KUBECTL)
        .file("kubectl.kinds", kinds)
        .file("kubectl.json", answer);
    let data = format!(
        "kube::kubectl: {}\nkube::kubeconfig: /dev/null\n{data}",
        project.path("kubectl").display()
    );
    project.file("hiera/common.yaml", data)
}

fn owned(module: &str, kind: &str, namespace: &str) -> Value {
    let metadata = json!({
        "name": "a", "namespace": namespace, "uid": namespace, "annotations": {"keelbolt/workload": "a"},
        "labels": {"keelbolt/project": "demo", "keelbolt/module": module},
    });
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
}

#[test]
fn an_undeploy_that_is_given_a_namespace_deletes_nothing_outside_it() {
    let both = [
        owned("kube", "Service", "test"),
        owned("kube", "Service", "prod"),
    ];
    with_cluster("services", &both, "")
        .run("run plan kube::undeploy -t n1 namespace=test --noop")
        .exits(0)
        .says("delete Service test/a")
        .never_says("delete Service prod/a");
}

#[test]
fn adopting_leaves_a_shared_namespace_as_it_is() {
    let theirs =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team", "uid": "1"}});
    let data = "kube::microservices: {a: {config: {apiVersion: v1, kind: Namespace, metadata: {name: team}}}}";
    with_cluster("namespaces", &[theirs], data)
        .run("run plan kube::deploy -t n1 adopt=true --noop --detailed-exitcodes")
        .exits(0);
}

#[test]
fn a_custom_kind_whose_name_starts_with_events_is_searched() {
    with_cluster(
        "events\neventsources.argoproj.io",
        &[owned("kube", "EventSource", "shop")],
        "",
    )
    .run("run plan kube::undeploy -t n1 namespace=shop --noop")
    .exits(0)
    .says("delete EventSource shop/a");
}

#[test]
fn a_deploy_of_empty_data_is_refused_and_names_undeploy() {
    for data in ["", "kube::microservices: {}", "kube::microservices: {a: ~}"] {
        with_cluster("services", &[owned("kube", "Service", "default")], data)
            .run("run plan kube::deploy -t n1 --yes")
            .fails_with("run kube::undeploy")
            .never_says("delete Service");
    }
}
