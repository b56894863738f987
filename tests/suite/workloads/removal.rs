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
    let project =
        Project::demo().executable("kubectl", KUBECTL).file("kubectl.kinds", kinds).file("kubectl.json", answer);
    let data = format!("kube::kubectl: {}\nkube::kubeconfig: /dev/null\n{data}", project.path("kubectl").display());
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
    let both = |module: &str| [owned(module, "Service", "test"), owned(module, "Service", "prod")];
    with_cluster("services", &both("kube"), "")
        .run("run plan kube::undeploy -t n1 namespace=test --noop")
        .exits(0)
        .says("Service test/a")
        .never_says("prod/a");
    with_cluster("services", &both("dcae"), "")
        .run("run plan dcae::undeploy -t n1 namespace=test --noop")
        .fails_with("Service prod/a is not in the namespace test");
}

#[test]
fn adopting_leaves_a_shared_namespace_as_it_is() {
    let theirs = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team", "uid": "1"}});
    let data = "kube::microservices: {a: {config: {apiVersion: v1, kind: Namespace, metadata: {name: team}}}}";
    with_cluster("namespaces", &[theirs], data)
        .run("run plan kube::deploy -t n1 adopt=true --noop --detailed-exitcodes")
        .exits(0);
}

#[test]
fn a_removal_that_asks_no_consul_says_that_the_keys_stay() {
    let mut service = owned("dcae", "Service", "dcae");
    service["metadata"]["labels"]["cfynode"] = "a".into();
    with_cluster("services", &[service], "")
        .run("run plan dcae::undeploy -t n1 --noop")
        .exits(0)
        .says("set dcae::consul_url");
}

#[test]
fn a_custom_kind_whose_name_starts_with_events_is_searched() {
    with_cluster("events\neventsources.argoproj.io", &[owned("kube", "EventSource", "shop")], "")
        .run("run plan kube::undeploy -t n1 --noop")
        .exits(0)
        .says("EventSource shop/a");
}
