//! Workloads' data, as far as it can be judged without a cluster. tests/scenarios deploys it.

mod components;
mod drain;
mod import;
mod microservices;
mod removal;

use serde_json::Value;

use crate::support::{Project, Run};

fn with_data(data: &str) -> Project {
    Project::demo().file("hiera/common.yaml", data)
}

/// `module` is `kube` or `dcae`.
fn render(project: &Project, module: &str) -> Run {
    project.json(&format!("run plan {module}::render -t n1"))
}

#[track_caller]
fn objects(project: &Project, module: &str) -> Value {
    render(project, module).exits(0).document()["items"].clone()
}

#[test]
fn every_plan_compiles_and_names_a_kubeconfig_that_is_missing() {
    let project = with_data("kube::kubectl: sh\nkube::microservices: {a: {image: a}}\ndcae::components: {a: {type: application, name: a, image: a}}")
        .file("one.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    let plans = [
        "kube::deploy",
        "kube::undeploy",
        "kube::run name=a image=a",
        "kube::expose name=a",
        "kube::create url=one.yaml",
        "kube::stop resource=pod name=a",
        "kube::delete resource=pod all=true",
        "kube::scale name=a amount=+1",
        "kube::namespace name=a",
        "kube::label node=a labels={}",
        "kube::drain node=a",
        "kube::uncordon node=a",
        "dcae::deploy",
        "dcae::undeploy",
        "dcae::scale name=a replicas=2",
        "dcae::update_image name=a image=b",
    ];
    for plan in plans {
        project
            .run(&format!("run plan {plan} -t n1 kubeconfig=absent"))
            .fails_with("the kubeconfig absent cannot be read");
    }
}

#[test]
fn parameters_that_could_mean_too_much_are_refused() {
    let rows = [
        ("kube::delete resource=pods", "either name=NAME or all=true"),
        (
            "kube::delete resource=pods name=--all",
            "not one kind or name",
        ),
        (
            "kube::delete resource=pods,nodes all=true",
            "not one kind or name",
        ),
        ("kube::undeploy name=", "name is empty"),
        ("kube::scale name=a amount=two", "such as 5, +2 or -1"),
        (
            "kube::namespace name=a definition='{\"metadata\": {\"name\": \"b\"}}'",
            "differs from the definition",
        ),
    ];
    for (plan, why) in rows {
        Project::demo()
            .run(&format!("run plan {plan} -t n1 kubeconfig=absent"))
            .fails_with(why);
    }
}
