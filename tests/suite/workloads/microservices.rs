use serde_json::json;

use super::{objects, render, with_data};
use crate::support::Project;

const SERVICE: &str =
    "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: [{port: 80}]}\n";

#[test]
fn properties_give_a_deployment_and_a_service_that_reaches_the_target_port() {
    let project = with_data(
        "kube::microservices: {dns: {image: 'dns:1', port: '53', target_port: 5353, protocol: udp, replicas: 0}}",
    );
    let container = json!({"name": "dns", "image": "dns:1", "ports": [{"containerPort": 5353, "protocol": "UDP"}]});
    render(&project, "kube").includes(json!({"items": [
        {
            "kind": "Deployment", "metadata": {"name": "dns", "namespace": "default", "labels": {"keelbolt/project": "demo"}},
            "spec": {"replicas": 0, "template": {"metadata": {"labels": {"run": "dns"}}, "spec": {"containers": [container]}}},
        },
        {"kind": "Service", "spec": {"selector": {"run": "dns"}, "ports": [{"port": 53, "targetPort": 5353, "protocol": "UDP"}]}},
    ]}));
}

#[test]
fn overrides_are_merge_patches_and_the_service_follows_the_selector() {
    let project = with_data(
        r#"
kube::microservices:
  web:
    image: web
    port: 80
    run_overrides: '{"apiVersion": "v1", "spec": {"replicas": null, "selector": {"matchLabels": {"tier": "front"}}}}'
    expose_overrides: {spec: {ports: [{port: 8}]}}
"#,
    );
    let found = objects(&project, "kube");
    assert_eq!(
        (&found[0]["apiVersion"], found[0]["spec"].get("replicas")),
        (&json!("apps/v1"), None)
    );
    assert_eq!(
        found[1]["spec"],
        json!({"selector": {"run": "web", "tier": "front"}, "ports": [{"port": 8}]})
    );
}

#[test]
fn the_first_form_that_is_not_empty_wins() {
    let project = with_data(
        "kube::microservices: {a: {config: {}, config_files: [], config_path: web.yaml, image: web}, gone: ~}",
    );
    render(&project.file("web.yaml", SERVICE), "kube")
        .includes(json!({"items": [{"kind": "Service"}]}))
        .says("image is ignored");
}

#[test]
fn placeholders_come_from_attributes_microservices_targets_and_the_run() {
    let project = with_data(
        r#"
kube::management_ip: 10.0.0.9
kube::attributes: {db: {login: {names: ["o'neil"]}}}
kube::microservices:
  api: {image: api, port: 8080}
  web:
    config_path: web.yaml
    config_overrides:
      - "['spec']['ports'][0]['port'] = @{api,port}"
      - "['spec']['words'] = ['@{db, login, names, 0}', '@{n2,ip}', '%{node.id} %{deployment.id}', '%{literal('%')}{management_ip}']"
"#,
    );
    let inventory = "config: {transport: local}\ntargets: [{name: n1}, {name: n2, facts: {networking: {ip: 10.0.0.2}}}]";
    let found = objects(
        &project
            .file("web.yaml", SERVICE)
            .file("inventory.yaml", inventory),
        "kube",
    );
    assert_eq!(
        found[2]["spec"],
        json!({"ports": [{"port": 8080}], "words": ["o'neil", "10.0.0.2", "web demo", "10.0.0.9"]})
    );
}

#[test]
fn a_manifest_saved_on_windows_gives_the_same_objects() {
    let clean = format!("{SERVICE}---\n{}", SERVICE.replace("web", "api"));
    let saved = format!("\u{feff}---\n\n{clean}---\n# the end\n").replace('\n', "\r\n");
    let of = |text: &str| {
        objects(
            &with_data("kube::microservices: {a: {config_files: [m.yaml]}}").file("m.yaml", text),
            "kube",
        )
    };
    assert_eq!(of(&clean)[1]["metadata"]["name"], "api");
    assert_eq!(of(&saved), of(&clean));
}

#[test]
fn every_problem_is_reported_at_once_with_its_place() {
    let project = with_data(
        r#"
kube::microservices:
  a: {image: a, replica: 2, port: 70000}
  B_: {image: b, run_overrides: '{nope'}
  c: {config_path: absent.yaml}
  d: {config: {kind: Pod}}
  e: {config_path: web.yaml, config_overrides: ["['spec']['a']['b'] = 1", "['spec']['a'] = '@{nobody,ip}'", "['a'] = open('x')"]}
  f: {config_path: empty.yaml}
  g: {}
"#,
    );
    let run = project
        .file("web.yaml", SERVICE)
        .file("empty.yaml", "")
        .run("run plan kube::render -t n1");
    let expected = [
        "kube::microservices.a.replica (hiera/common.yaml:2)",
        "did you mean 'replicas'",
        "from 1 to 65535",
        "'B_' is no Kubernetes name",
        "is not JSON",
        "absent.yaml: no such file",
        "needs apiVersion",
        "has no ['spec']['a']",
        "'nobody' is not in kube::attributes",
        "expected quoted text",
        "holds no object",
        "needs one of image, config",
    ];
    expected.iter().for_each(|why| _ = run.fails_with(why));
    render(&with_data("kube::microservice: {}"), "kube").fails_with("did you mean 'microservices'");
    render(&with_data("kube::microservices: [a]"), "kube")
        .fails_with("should be a map, not a list");
    render(
        &with_data("kube::microservices: {a: {image: a, depends_on: b}}"),
        "kube",
    )
    .fails_with("'b', which is not in the data");
}

#[test]
fn a_sensitive_value_is_not_printed() {
    let project = with_data(
        "lookup_options: {dsn: {convert_to: Sensitive}}\ndsn: 'db://open sesame'\n\
         kube::microservices: {a: {config: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {url: \"%{alias('dsn')}\"}}}}",
    );
    render(&project, "kube")
        .includes(json!({"items": [{"data": {"url": "[redacted]"}}]}))
        .never_says("sesame");
}

#[test]
fn a_secret_whose_kind_is_mistyped_is_still_redacted() {
    for (kind, field) in [
        ("secret", "data"),
        ("SECRET", "data"),
        ("Secert", "stringData"),
    ] {
        let manifest = format!(
            "{{apiVersion: v1, kind: {kind}, metadata: {{name: a}}, {field}: {{word: sesame00}}}}"
        );
        let project = with_data(&format!(
            "kube::microservices: {{a: {{config: {manifest}}}}}"
        ));
        render(&project, "kube")
            .says("[redacted]")
            .never_says("sesame");
    }
}

#[test]
fn overrides_of_another_form_are_refused() {
    let project = with_data(
        "kube::microservices: {a: {config_path: web.yaml, run_overrides: {spec: {}}}, b: {image: b, config_overrides: ['[0] = 1']}}",
    );
    render(&project.file("web.yaml", SERVICE), "kube")
        .fails_with("goes with image, not with config_path")
        .fails_with("goes with config_path, not with image");
}

#[test]
fn replicas_reach_the_one_object_of_a_manifest_that_has_a_count() {
    let deployment =
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1}}";
    let project = with_data("kube::microservices: {a: {config_path: web.yaml, replicas: 4}}");
    let project = project.file("web.yaml", format!("{SERVICE}---\n{deployment}"));
    assert_eq!(objects(&project, "kube")[1]["spec"]["replicas"], 4);
    render(&project.file("web.yaml", SERVICE), "kube")
        .fails_with("needs one object that has replicas");
}

#[test]
fn a_count_that_the_data_does_not_set_is_not_sent() {
    let found = objects(&with_data("kube::microservices: {a: {image: a}}"), "kube");
    assert_eq!(found[0]["spec"].get("replicas"), None);
}

#[test]
fn an_entry_whose_documents_hold_no_object_is_refused() {
    for config in ["'# nothing'", "{apiVersion: v1, kind: List, items: []}"] {
        render(
            &with_data(&format!("kube::microservices: {{a: {{config: {config}}}}}")),
            "kube",
        )
        .fails_with("holds no object");
    }
}

#[test]
fn each_new_project_has_an_owner_label_of_its_own() {
    let label = || {
        let project = Project::empty();
        project.run("init").exits(0);
        let project = project.file("hiera/common.yaml", "kube::microservices: {a: {image: a}}");
        let rendered = project
            .json("run plan kube::render -t localhost")
            .exits(0)
            .document();
        rendered["items"][0]["metadata"]["labels"]["keelbolt/project"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (first, second) = (label(), label());
    assert!(first.starts_with("site-"), "{first}");
    assert_ne!(first, second);
}
