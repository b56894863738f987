use serde_json::{Value, json};

use super::{objects, render, with_data};
use crate::support::Project;

fn of(component: &str) -> Value {
    objects(
        &with_data(&format!(
            "dcae::components:\n  node: {{image: 'app:1', {component}}}"
        )),
        "dcae",
    )
}

fn pod(objects: &Value) -> &Value {
    &objects[0]["spec"]["template"]["spec"]
}

fn env(container: &Value) -> Vec<String> {
    let pair = |it: &Value| {
        format!(
            "{}={}",
            it["name"].as_str().unwrap(),
            it["value"].as_str().unwrap_or("(field)")
        )
    };
    container["env"]
        .as_array()
        .unwrap()
        .iter()
        .map(pair)
        .collect()
}

#[test]
fn a_service_components_name_is_derived_and_fits_kubernetes() {
    let component = "type: service, service_component_type: My_Type.with_a_very_long_name_x_, ports: ['80:30080']";
    let found = of(component);
    let name = found[1]["metadata"]["name"].as_str().unwrap();
    assert_eq!(&name[33..], "-my-typewith-a-very-long-name");
    assert_eq!(found[0]["metadata"]["name"], format!("dep-{}", &name[..59]));
    assert_eq!(found[2]["metadata"]["name"], format!("x{name}"));
    assert_eq!(found, of(component));
}

#[test]
fn a_service_component_gets_every_property() {
    let found = of("type: dcae.nodes.ContainerizedServiceComponent, service_component_type: t, service_component_name_override: tca,
        service_id: s1, replicas: '3', always_pull_image: true, envs: {CONSUL_HOST: other, N: 1},
        resource_config: {limits: {cpu: 1, memory: 1Gi}}, log_info: {log_directory: /logs},
        tls_info: {use_tls: true, cert_directory: /certs/}, ports: [' 53/UDP:30053 ', '8080:30080'],
        docker_config: {ports: ['8080:0'], volumes: [{host: {path: /h}, container: {bind: /c, mode: ro}}],
          healthcheck: {type: HTTPS, endpoint: /up, interval: 2m, timeout: 3}, livehealthcheck: {type: script, script: 'sh  /live.sh'}}");
    let (main, filebeat, init) = (
        &pod(&found)["containers"][0],
        &pod(&found)["containers"][1],
        &pod(&found)["initContainers"][0],
    );
    assert_eq!(
        (
            &found[0]["spec"]["replicas"],
            &main["imagePullPolicy"],
            &pod(&found)["hostname"]
        ),
        (&json!(3), &json!("Always"), &json!("tca"))
    );
    assert_eq!(
        main["resources"],
        json!({"limits": {"cpu": "1", "memory": "1Gi"}})
    );
    let expected = [
        "CONSUL_HOST=other",
        "CONFIG_BINDING_SERVICE=config-binding-service",
        "DCAE_CA_CERTPATH=/certs/cacert.pem",
        "CBS_CONFIG_URL=https://config-binding-service:10443/service_component_all/tca",
        "SERVICE_TAGS=s1",
        "N=1",
        "POD_IP=(field)",
    ];
    assert_eq!(env(main), expected);
    let get = json!({"path": "/up", "port": 8080, "scheme": "HTTPS"});
    let probe = json!({"initialDelaySeconds": 5, "failureThreshold": 1, "periodSeconds": 120, "timeoutSeconds": 3, "httpGet": get});
    assert_eq!(
        (&main["readinessProbe"], &main["livenessProbe"]["exec"]),
        (&probe, &json!({"command": ["sh", "/live.sh"]}))
    );
    assert_eq!(
        (
            &main["volumeMounts"][0]["readOnly"],
            &pod(&found)["volumes"][0]["hostPath"]["path"]
        ),
        (&json!(true), &json!("/h"))
    );
    assert_eq!(
        (env(init), &init["volumeMounts"][0]["mountPath"]),
        (
            vec!["TLS_SERVER=true".into(), "POD_IP=(field)".into()],
            &json!("/opt/app/osaaf")
        )
    );
    let mounts = json!([
        {"name": "component-log", "mountPath": "/var/log/onap/tca"}, {"name": "filebeat-data", "mountPath": "/usr/share/filebeat/data"},
        {"name": "filebeat-conf", "mountPath": "/usr/share/filebeat/filebeat.yml", "subPath": "filebeat.yml"},
    ]);
    assert_eq!(filebeat["volumeMounts"], mounts);
    let inner = json!([{"name": "port-t-8080", "port": 8080, "protocol": "TCP"}, {"name": "port-u-53", "port": 53, "protocol": "UDP"}]);
    assert_eq!(found[1]["spec"]["ports"], inner);
    assert_eq!(
        found[2]["spec"]["ports"][0],
        json!({"name": "xport-t-8080", "port": 8080, "protocol": "TCP", "nodePort": 30080})
    );
    assert_eq!(
        (
            &found[1]["metadata"]["labels"]["cfydeployment"],
            &found[1]["metadata"]["labels"]["cfynode"]
        ),
        (&json!("demo"), &json!("node"))
    );
}

#[test]
fn a_platform_component_is_its_dns_name_in_kubernetes_and_its_name_in_consul() {
    let found = of(
        "type: platform, name: a_b, dns_name: a-b, container_port: 80, host_port: 0, msb_registration: {port: 80, uses_ssl: true}",
    );
    assert_eq!(
        (
            found.as_array().unwrap().len(),
            &found[0]["metadata"]["name"]
        ),
        (2, &json!("dep-a-b"))
    );
    assert!(env(&pod(&found)["containers"][0])[3].ends_with("/a_b"));
    let msb = r#"[{"serviceName":"a-b","port":"80","version":"v1","url":"/v1","protocol":"REST","enable_ssl":true,"visualRange":"1"}]"#;
    assert_eq!(
        found[1]["metadata"]["annotations"]["msb.onap.org/service-info"],
        msb
    );
}

#[test]
fn an_application_has_the_init_container_and_none_of_cloudifys_labels() {
    let found = of(
        "type: application, name: db, labels: {tier: data}, readiness: {type: tcp}, liveness: {type: docker, script: /live}",
    );
    assert_eq!(
        found[0]["spec"]["template"]["metadata"]["labels"],
        json!({"tier": "data", "app": "db", "k8sdeployment": "dep-db"})
    );
    assert_eq!(
        env(&pod(&found)["initContainers"][0])[0],
        "TLS_SERVER=false"
    );
    let main = &pod(&found)["containers"][0];
    assert_eq!(
        (
            main.get("readinessProbe"),
            &main["livenessProbe"]["periodSeconds"]
        ),
        (None, &json!(15))
    );
}

#[test]
fn the_sites_settings_reach_the_pod() {
    let project = with_data(
        "dcae::namespace: onap\ndcae::image_pull_secrets: [registry]\ndcae::filebeat: {image: beat}\n\
         dcae::components: {a: {type: application, name: a, image: a, log_info: {log_directory: /l, alternate_fb_path: /f}}}",
    );
    let found = objects(&project, "dcae");
    assert_eq!(
        (
            &found[0]["metadata"]["namespace"],
            &pod(&found)["imagePullSecrets"]
        ),
        (&json!("onap"), &json!([{"name": "registry"}]))
    );
    let sidecar = &pod(&found)["containers"][1];
    assert_eq!(
        (&sidecar["image"], &sidecar["volumeMounts"][0]["mountPath"]),
        (&json!("beat"), &json!("/f"))
    );
}

#[test]
fn every_problem_is_reported_at_once() {
    let project = with_data(
        "
dcae::feeds: {files: {}}
dcae::components:
  a: {type: sevice, service_component_type: a, image: a}
  b: {type: platform, name: a_b, ports: [8080, '80:70000', '80/sctp:0'], service_id: x}
  c: {type: service, service_component_type: c, image: c, docker_config: {healthcheck: {type: http, endpoint: /, interval: soon}}}
  d: {type: dmaap, service_component_type: d, image: d, ports: ['80:0'], streams_publishes: [{name: file, location: x}],
      streams_subscribes: [{name: files, location: x}]}
  e: {type: application, name: twin, image: FILL-IN(tag)}
  f: {type: application, name: twin, image: f, tls_info: {use_ssl: true}}
",
    );
    let run = render(&project, "dcae");
    let expected = [
        "a.type (hiera/common.yaml:3): should be one of",
        "b.image (hiera/common.yaml:3): is required",
        "'a_b' is no Kubernetes name",
        "'8080' should read CONTAINER",
        "'80:70000' should read",
        "'80/sctp:0' should read",
        "a ContainerizedPlatformComponent does not take it",
        "not 'soon'",
        "an HTTP check needs the component to have a port",
        "did you mean 'files'",
        "route (hiera/common.yaml:3): is required",
        "it needs 'tag'",
        "e and f have the same name",
        "did you mean 'use_tls'",
    ];
    expected.iter().for_each(|why| _ = run.fails_with(why));
}

#[test]
fn a_count_that_the_data_does_not_set_is_not_sent() {
    assert_eq!(
        of("type: application, name: a")[0]["spec"].get("replicas"),
        None
    );
    assert_eq!(
        of("type: application, name: a, replicas: 1")[0]["spec"]["replicas"],
        1
    );
}

#[test]
fn a_host_port_needs_a_container_port() {
    let project =
        with_data("dcae::components: {a: {type: platform, name: a, image: a, host_port: 30080}}");
    render(&project, "dcae").fails_with("it needs container_port");
}

#[test]
fn a_stream_needs_no_location_and_its_type_has_to_fit_its_channel() {
    let with_type = |kind: &str| {
        let stream = format!("{{name: alarms, client_role: r, type: {kind}}}");
        let component = format!(
            "{{type: dmaap, service_component_type: a, image: a, streams_publishes: [{stream}]}}"
        );
        with_data(&format!(
            "dcae::topics: {{alarms: {{topic_name: A}}}}\ndcae::components: {{a: {component}}}"
        ))
    };
    render(&with_type("message_router"), "dcae").exits(0);
    render(&with_type("message-router"), "dcae").exits(0);
    render(&with_type("data_router"), "dcae")
        .fails_with("should be message_router for the topic A, not 'data_router'");
}

/// A project without data, whose kubectl lists one Service of a component in each of these namespaces.
fn with_services(namespaces: &[&str], label: &str) -> Project {
    let kubectl = "#!/bin/sh\ncase \"$*\" in *'config view'* | *kube-system*) ;; *) cat \"$0.json\" ;; esac\n";
    let service = |namespace: &&str| {
        let metadata = json!({
            "name": "a", "namespace": namespace, "uid": namespace, "annotations": {"keelbolt/workload": "a"},
            "labels": {"keelbolt/project": "demo", "keelbolt/module": "dcae", label: "a"},
        });
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata})
    };
    let listed =
        json!({"kind": "List", "items": namespaces.iter().map(service).collect::<Value>()});
    let project = Project::demo()
        .executable("kubectl", kubectl)
        .file("kubectl.json", listed.to_string());
    let data = format!(
        "kube::kubectl: {}\nkube::kubeconfig: /dev/null\n",
        project.path("kubectl").display()
    );
    project.file("hiera/common.yaml", data)
}

#[test]
fn an_undeploy_leaves_the_projects_other_namespaces_alone() {
    with_services(&["dcae", "prod"], "app")
        .run("run plan dcae::undeploy -t n1 --noop")
        .exits(0)
        .says("delete Service dcae/a")
        .says("1 change would be made")
        .never_says("delete Service prod/a");
}

#[test]
fn a_deploy_of_empty_data_is_refused() {
    with_services(&["dcae"], "app")
        .run("run plan dcae::deploy -t n1 --noop")
        .fails_with("dcae::undeploy");
}

#[test]
fn a_component_with_keys_is_not_removed_without_consul() {
    with_services(&["dcae"], "cfynode")
        .run("run plan dcae::undeploy -t n1 --noop")
        .fails_with("set dcae::consul_url");
}
