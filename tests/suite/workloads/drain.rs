//! What a drain names, asks about and passes to kubectl. The scenario `maintain` drains with the real one.

use serde_json::{Value, json};

use crate::support::Project;

/// It notes each call. The pods in `kubectl.later` are on the node once it has been cordoned.
const KUBECTL: &str = r#"#!/bin/sh
echo "$*" >>"$0.calls"
case "$*" in
  *' pods '*) cat "$0.pods" ;;
  *--dry-run*) ;;
  *' patch '*) if [ -e "$0.later" ]; then mv "$0.later" "$0.pods"; fi ;;
  *' drain '*) ;;
  *) echo '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "w1"}, "spec": {}}' ;;
esac
"#;

fn pod(namespace: &str, name: &str, volume: &str) -> Value {
    let owners = json!([{"kind": "ReplicaSet", "name": name, "controller": true}]);
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"namespace": namespace, "name": name, "labels": {"k8s-app": name}, "ownerReferences": owners},
        "spec": {"volumes": [{"name": volume, "emptyDir": {}}]}, "status": {"phase": "Running"},
    })
}

fn list(pods: &[Value]) -> String {
    json!({"kind": "List", "items": pods}).to_string()
}

fn with_pods(pods: &[Value]) -> Project {
    let project = Project::demo()
        .executable("kubectl", KUBECTL)
        .file("kubectl.pods", list(pods));
    let data = format!(
        "kube::kubectl: {}\nkube::kubeconfig: /dev/null\n",
        project.path("kubectl").display()
    );
    project.file("hiera/common.yaml", data)
}

const DRAIN: &str = "run plan kube::drain -t n1 node=w1";

#[test]
fn data_is_named_in_a_preview_and_asked_about_before_the_cordon() {
    let project = with_pods(&[pod("shop", "cache", "store")]);
    let loss = "the emptyDir volumes of Pod shop/cache (store)";
    project
        .run(&format!("{DRAIN} --yes"))
        .fails_with(loss)
        .says("delete_local_data=true");
    project
        .run(&format!("{DRAIN} delete_local_data=true"))
        .fails_with("give --yes")
        .says(loss);
    assert!(!project.read("kubectl.calls").contains("patch"));
    project
        .run(&format!("{DRAIN} delete_local_data=true --noop"))
        .exits(0)
        .says(loss);
    assert!(!project.read("kubectl.calls").contains("drain w1"));
    project
        .run(&format!("{DRAIN} delete_local_data=true --yes"))
        .exits(0)
        .says("evict Pod shop/cache");
    assert!(
        project
            .read("kubectl.calls")
            .contains("--delete-emptydir-data=true")
    );
}

#[test]
fn scratch_space_is_named_and_needs_no_answer() {
    let mut declared = pod("shop", "web", "tmp");
    declared["metadata"]["annotations"] =
        json!({"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "a,tmp"});
    let project = with_pods(&[
        pod("kube-system", "metrics-server", "tmp-dir"),
        declared.clone(),
    ]);
    project
        .run(DRAIN)
        .exits(0)
        .says("the scratch space of Pod kube-system/metrics-server");
    assert!(
        project
            .read("kubectl.calls")
            .contains("--delete-emptydir-data=true")
    );

    declared["spec"]["volumes"][0]["name"] = "uploads".into();
    for other in [declared, pod("shop", "metrics-server", "tmp-dir")] {
        with_pods(&[other])
            .run(DRAIN)
            .fails_with("would destroy the emptyDir volumes");
    }
}

#[test]
fn a_pod_that_arrives_before_the_cordon_is_not_covered_by_the_answer() {
    let scratch = pod("kube-system", "metrics-server", "tmp-dir");
    let later = list(&[scratch.clone(), pod("shop", "late", "store")]);
    let project = with_pods(&[scratch]).file("kubectl.later", later);
    project
        .run(&format!("{DRAIN} delete_local_data=true"))
        .fails_with("Pod shop/late (store)")
        .says("stays cordoned");
    assert!(!project.read("kubectl.calls").contains("drain w1"));
}

#[test]
fn an_answer_that_is_no_list_of_pods_is_not_taken_for_an_empty_node() {
    let project = with_pods(&[]).file("kubectl.pods", r#"{"kind": "List", "items": [{"#);
    project.run(DRAIN).fails_with("cannot list the pods on w1");
    assert!(!project.read("kubectl.calls").contains("patch"));
}
