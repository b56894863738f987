//! A component's Deployment and Services.

use indexmap::IndexMap;
use serde_json::json;

use super::MODULE;
use super::component::{Component, Kind, Port};
use super::settings::Settings;
use crate::modules::workloads::site::Site;
use crate::modules::workloads::{Json, names};

pub fn deployment_name(name: &str) -> String {
    names::cut(&format!("dep-{name}"))
}

/// `node` is the component's key in the data.
pub fn build(site: &Site, settings: &Settings, node: &str, component: &Component) -> Vec<Json> {
    let (name, deployment) = (&component.name, deployment_name(&component.name));
    let mut labels = component.labels.clone();
    labels.extend([
        ("app".into(), name.clone()),
        ("k8sdeployment".into(), deployment.clone()),
    ]);
    if component.kind != Kind::Application {
        let ids = [
            ("cfydeployment", &site.project),
            ("cfynode", &node.to_owned()),
            ("cfynodeinstance", &names::instance(&site.project, node)),
        ];
        labels.extend(ids.map(|(label, id)| (label.to_owned(), names::label_value(id))));
    }
    let metadata =
        |name: &str| json!({"name": name, "namespace": settings.namespace, "labels": labels});
    // A selector can never change, so it holds only what the name decides.
    let mut objects = vec![json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata(&deployment),
        "spec": {
            "selector": {"matchLabels": {"app": name, "k8sdeployment": deployment}},
            "template": {"metadata": {"labels": labels}, "spec": pod(settings, component)},
        },
    })];
    if let Some(replicas) = component.replicas {
        objects[0]["spec"]["replicas"] = replicas.into();
    }
    let service = |service: &str, kind: &str, ports: Vec<Json>| {
        let spec = json!({"type": kind, "selector": {"app": name}, "ports": ports});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata(service), "spec": spec})
    };
    if !component.ports.is_empty() {
        let mut inner = service(
            name,
            "ClusterIP",
            component
                .ports
                .iter()
                .map(|port| service_port("port", port))
                .collect(),
        );
        if !component.msb.is_empty() {
            inner["metadata"]["annotations"] =
                json!({"msb.onap.org/service-info": json!(component.msb).to_string()});
        }
        objects.push(inner);
    }
    let outer = component
        .ports
        .iter()
        .filter(|port| port.host != 0)
        .map(|port| {
            let mut exposed = service_port("xport", port);
            exposed["nodePort"] = port.host.into();
            exposed
        });
    let outer: Vec<Json> = outer.collect();
    objects.extend(
        (!outer.is_empty()).then(|| service(&names::cut(&format!("x{name}")), "NodePort", outer)),
    );
    objects
        .iter_mut()
        .for_each(|object| site.owner(MODULE).mark(object, node, &component.depends_on));
    objects
}

fn protocol(port: &Port) -> &'static str {
    if port.udp { "UDP" } else { "TCP" }
}

fn service_port(prefix: &str, port: &Port) -> Json {
    let name = format!(
        "{prefix}-{}-{}",
        if port.udp { 'u' } else { 't' },
        port.container
    );
    json!({"name": name, "port": port.container, "protocol": protocol(port)})
}

fn container(
    name: &str,
    image: &str,
    mut envs: IndexMap<String, String>,
    mounts: Vec<Json>,
) -> Json {
    envs.shift_remove("POD_IP");
    let address =
        json!({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
    let env: Vec<Json> = envs
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}))
        .chain([address])
        .collect();
    json!({"name": name, "image": image, "imagePullPolicy": "IfNotPresent", "env": env, "volumeMounts": mounts})
}

fn mount(volume: &str, path: &str) -> Json {
    json!({"name": volume, "mountPath": path})
}

fn environment(
    settings: &Settings,
    component: &Component,
    certificates: &str,
) -> IndexMap<String, String> {
    let key = component.key.as_ref().unwrap_or(&component.name);
    let own = [
        ("CONSUL_HOST", settings.consul_dns_name.clone()),
        ("CONFIG_BINDING_SERVICE", "config-binding-service".into()),
        (
            "DCAE_CA_CERTPATH",
            format!("{}/cacert.pem", certificates.trim_end_matches('/')),
        ),
        (
            "CBS_CONFIG_URL",
            format!("{}/{key}", settings.cbs_base_url.trim_end_matches('/')),
        ),
    ];
    let tags = component.kind.takes("service_id").then(|| {
        (
            "SERVICE_TAGS",
            component.service_id.clone().unwrap_or_default(),
        )
    });
    own.into_iter()
        .chain(tags)
        .map(|(name, value)| (name.to_owned(), value))
        .chain(component.envs.clone())
        .collect()
}

fn pod(settings: &Settings, component: &Component) -> Json {
    let Settings { filebeat, tls, .. } = settings;
    let scratch = |name: &str| json!({"name": name, "emptyDir": {}});
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    for volume in &component.volumes {
        let name = format!(
            "host-{}",
            names::fingerprint(&[&volume.host, &volume.bind], 10)
        );
        let listed = json!({"name": name, "hostPath": {"path": volume.host}});
        if !volumes.contains(&listed) {
            volumes.push(listed);
            mounts.push(
                json!({"name": name, "mountPath": volume.bind, "readOnly": volume.read_only}),
            );
        }
    }
    let sidecar = component.log_directory.as_ref().map(|directory| {
        let configuration = json!({"name": "filebeat-conf", "configMap": {"name": filebeat.config_map}});
        volumes.extend([scratch("component-log"), scratch("filebeat-data"), configuration]);
        mounts.push(mount("component-log", directory));
        let usual = || format!("{}/{}", filebeat.log_path.trim_end_matches('/'), component.name);
        let own = vec![
            mount("component-log", &component.alternate_fb_path.clone().unwrap_or_else(usual)),
            mount("filebeat-data", &filebeat.data_path),
            json!({"name": "filebeat-conf", "mountPath": filebeat.config_path, "subPath": filebeat.config_subpath}),
        ];
        container("filebeat", &filebeat.image, IndexMap::new(), own)
    });
    let certificates = component
        .cert_directory
        .as_ref()
        .unwrap_or(&tls.component_cert_dir);
    volumes.push(scratch("tls-info"));
    mounts.push(mount("tls-info", certificates));
    let server = IndexMap::from([("TLS_SERVER".to_owned(), component.use_tls.to_string())]);
    let init = container(
        "init-tls",
        &tls.image,
        server,
        vec![mount("tls-info", &tls.cert_path)],
    );

    let mut main = container(
        &component.name,
        &component.image,
        environment(settings, component, certificates),
        mounts,
    );
    let ports = component
        .ports
        .iter()
        .map(|port| json!({"containerPort": port.container, "protocol": protocol(port)}));
    let optional = [
        (
            "imagePullPolicy",
            component.always_pull_image.then(|| "Always".into()),
        ),
        (
            "ports",
            (!component.ports.is_empty()).then(|| ports.collect()),
        ),
        ("resources", Some(component.resources.clone())),
        ("readinessProbe", component.readiness.clone()),
        ("livenessProbe", component.liveness.clone()),
    ];
    optional
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .for_each(|(key, value)| main[key] = value);
    let containers: Vec<Json> = [main].into_iter().chain(sidecar).collect();
    let mut spec = json!({"hostname": component.name, "initContainers": [init], "containers": containers, "volumes": volumes});
    if !settings.image_pull_secrets.is_empty() {
        spec["imagePullSecrets"] = settings
            .image_pull_secrets
            .iter()
            .map(|name| json!({"name": name}))
            .collect();
    }
    spec
}
