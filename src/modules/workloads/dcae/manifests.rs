//! Builds a component's Deployment and Services.

use indexmap::IndexMap;
use serde_json::json;

use super::MODULE;
use super::component::Component;
use super::container::{Port, Volume};
use super::kind::Kind;
use super::settings::{Filebeat, Settings};
use crate::modules::workloads::json::Json;
use crate::modules::workloads::names;
use crate::modules::workloads::site::Site;

pub fn deployment_name(name: &str) -> String {
    names::cut(&format!("dep-{name}"))
}

/// A component's objects, with its Deployment first. `node` is the component's key in the data.
pub fn build(site: &Site, settings: &Settings, node: &str, component: &Component) -> Vec<Json> {
    let builder = Builder {
        settings,
        component,
        labels: labels(&site.project, node, component),
    };
    let mut objects = vec![builder.deployment()];
    if let Some(service) = builder.cluster_ip_service() {
        objects.push(service);
    }
    if let Some(service) = builder.node_port_service() {
        objects.push(service);
    }
    let owner = site.owner(MODULE);
    for object in &mut objects {
        owner.mark(object, node, &component.depends_on);
    }
    objects
}

/// The labels of a component's objects and pods.
fn labels(project: &str, node: &str, component: &Component) -> IndexMap<String, String> {
    let mut labels = component.labels.clone();
    labels.insert("app".into(), component.name.clone());
    labels.insert("k8sdeployment".into(), deployment_name(&component.name));
    if component.kind != Kind::Application {
        let instance = names::instance(project, node);
        labels.insert("cfydeployment".into(), names::label_value(project));
        labels.insert("cfynode".into(), names::label_value(node));
        labels.insert("cfynodeinstance".into(), names::label_value(&instance));
    }
    labels
}

struct Builder<'a> {
    settings: &'a Settings,
    component: &'a Component,
    labels: IndexMap<String, String>,
}

impl Builder<'_> {
    fn metadata(&self, name: &str) -> Json {
        json!({"name": name, "namespace": self.settings.namespace, "labels": self.labels})
    }

    fn deployment(&self) -> Json {
        let name = deployment_name(&self.component.name);
        // A selector can never change, so it holds only what the component's name decides.
        let selector = json!({"app": self.component.name, "k8sdeployment": name});
        let pod = pod(self.settings, self.component);
        let mut deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": self.metadata(&name),
            "spec": {
                "selector": {"matchLabels": selector},
                "template": {"metadata": {"labels": self.labels}, "spec": pod},
            },
        });
        if let Some(replicas) = self.component.replicas {
            deployment["spec"]["replicas"] = replicas.into();
        }
        deployment
    }

    fn service(&self, name: &str, service_type: &str, ports: Vec<Json>) -> Json {
        let selector = json!({"app": self.component.name});
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": self.metadata(name),
            "spec": {"type": service_type, "selector": selector, "ports": ports},
        })
    }

    /// The Service for all the component's ports, if it has any.
    fn cluster_ip_service(&self) -> Option<Json> {
        let mut ports = Vec::new();
        for port in &self.component.container.ports {
            ports.push(service_port("port", port));
        }
        if ports.is_empty() {
            return None;
        }
        let mut service = self.service(&self.component.name, "ClusterIP", ports);
        if !self.component.msb.is_empty() {
            let registrations = json!(self.component.msb).to_string();
            let annotations = json!({"msb.onap.org/service-info": registrations});
            service["metadata"]["annotations"] = annotations;
        }
        Some(service)
    }

    /// The Service for the ports that have a host port, if there are any.
    fn node_port_service(&self) -> Option<Json> {
        let mut ports = Vec::new();
        for port in &self.component.container.ports {
            if port.host != 0 {
                let mut exposed = service_port("xport", port);
                exposed["nodePort"] = port.host.into();
                ports.push(exposed);
            }
        }
        if ports.is_empty() {
            return None;
        }
        let name = names::cut(&format!("x{}", self.component.name));
        Some(self.service(&name, "NodePort", ports))
    }
}

fn protocol(port: &Port) -> &'static str {
    if port.udp { "UDP" } else { "TCP" }
}

fn service_port(prefix: &str, port: &Port) -> Json {
    let letter = if port.udp { 'u' } else { 't' };
    let name = format!("{prefix}-{letter}-{}", port.container);
    json!({"name": name, "port": port.container, "protocol": protocol(port)})
}

fn pod(settings: &Settings, component: &Component) -> Json {
    // The mounts are those of the main container.
    let mut volumes = Vec::new();
    let mut mounts = Vec::new();
    for Volume {
        host,
        bind,
        read_only,
    } in &component.container.volumes
    {
        let name = format!("host-{}", names::fingerprint(&[host, bind], 10));
        let volume = json!({"name": name, "hostPath": {"path": host}});
        if !volumes.contains(&volume) {
            volumes.push(volume);
            mounts.push(json!({"name": name, "mountPath": bind, "readOnly": read_only}));
        }
    }
    if let Some(directory) = &component.log_directory {
        let config_map = &settings.filebeat.config_map;
        volumes.push(empty_dir("component-log"));
        volumes.push(empty_dir("filebeat-data"));
        volumes.push(json!({"name": "filebeat-conf", "configMap": {"name": config_map}}));
        mounts.push(mount("component-log", directory));
    }
    volumes.push(empty_dir("tls-info"));
    mounts.push(mount("tls-info", cert_directory(settings, component)));

    let mut containers = vec![main_container(settings, component, mounts)];
    if component.log_directory.is_some() {
        containers.push(filebeat_container(&settings.filebeat, component));
    }
    let mut spec = json!({
        "hostname": component.name,
        "initContainers": [tls_container(settings, component)],
        "containers": containers,
        "volumes": volumes,
    });
    if !settings.image_pull_secrets.is_empty() {
        let names = settings.image_pull_secrets.iter();
        spec["imagePullSecrets"] = names.map(|name| json!({"name": name})).collect();
    }
    spec
}

fn main_container(settings: &Settings, component: &Component, mounts: Vec<Json>) -> Json {
    let envs = environment(settings, component);
    let mut main = container(&component.name, &component.image, envs, mounts);
    if component.always_pull_image {
        main["imagePullPolicy"] = "Always".into();
    }
    let mut ports = Vec::new();
    for port in &component.container.ports {
        ports.push(json!({"containerPort": port.container, "protocol": protocol(port)}));
    }
    if !ports.is_empty() {
        main["ports"] = ports.into();
    }
    main["resources"] = component.resources.clone();
    if let Some(probe) = &component.container.readiness {
        main["readinessProbe"] = probe.clone();
    }
    if let Some(probe) = &component.container.liveness {
        main["livenessProbe"] = probe.clone();
    }
    main
}

/// The variables that DCAE gives every component, and then the component's own.
fn environment(settings: &Settings, component: &Component) -> IndexMap<String, String> {
    let key = component.key.as_ref().unwrap_or(&component.name);
    let certificates = cert_directory(settings, component).trim_end_matches('/');
    let cbs_url = settings.cbs_base_url.trim_end_matches('/');
    let mut envs = IndexMap::new();
    let mut set = |name: &str, value: &str| {
        envs.insert(name.to_owned(), value.to_owned());
    };
    set("CONSUL_HOST", &settings.consul_dns_name);
    set("CONFIG_BINDING_SERVICE", "config-binding-service");
    set("DCAE_CA_CERTPATH", &format!("{certificates}/cacert.pem"));
    set("CBS_CONFIG_URL", &format!("{cbs_url}/{key}"));
    if component.kind.takes("service_id") {
        let tags = component.service_id.as_deref().unwrap_or_default();
        set("SERVICE_TAGS", tags);
    }
    envs.extend(component.envs.clone());
    envs
}

/// The sidecar that ships the component's logs.
fn filebeat_container(filebeat: &Filebeat, component: &Component) -> Json {
    let log_path = match &component.alternate_fb_path {
        Some(path) => path.clone(),
        None => format!(
            "{}/{}",
            filebeat.log_path.trim_end_matches('/'),
            component.name
        ),
    };
    let mounts = vec![
        mount("component-log", &log_path),
        mount("filebeat-data", &filebeat.data_path),
        json!({
            "name": "filebeat-conf",
            "mountPath": filebeat.config_path,
            "subPath": filebeat.config_subpath,
        }),
    ];
    container("filebeat", &filebeat.image, IndexMap::new(), mounts)
}

/// The init container that puts the certificates in place.
fn tls_container(settings: &Settings, component: &Component) -> Json {
    let envs = IndexMap::from([("TLS_SERVER".to_owned(), component.use_tls.to_string())]);
    let mounts = vec![mount("tls-info", &settings.tls.cert_path)];
    container("init-tls", &settings.tls.image, envs, mounts)
}

/// Where the main container finds the certificates.
fn cert_directory<'a>(settings: &'a Settings, component: &'a Component) -> &'a str {
    let default = &settings.tls.component_cert_dir;
    component.cert_directory.as_ref().unwrap_or(default)
}

/// A container. Its variable `POD_IP` is always the pod's address, whatever `envs` says.
fn container(name: &str, image: &str, envs: IndexMap<String, String>, mounts: Vec<Json>) -> Json {
    let mut env = Vec::new();
    for (name, value) in envs {
        if name != "POD_IP" {
            env.push(json!({"name": name, "value": value}));
        }
    }
    env.push(json!({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}));
    json!({
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "env": env,
        "volumeMounts": mounts,
    })
}

fn empty_dir(name: &str) -> Json {
    json!({"name": name, "emptyDir": {}})
}

fn mount(volume: &str, path: &str) -> Json {
    json!({"name": volume, "mountPath": path})
}
