//! kubeadm's configuration documents, in `v1beta4`.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use super::control_plane;
use super::desired::Desired;
use crate::base::value::{Map, Value, deep_merge, map};
use crate::base::yaml;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::node::CONTROL_PLANE;
use crate::modules::kubernetes::settings::Settings;
use crate::modules::kubernetes::settings::kinds::Runtime;

pub const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";

/// The documents as one YAML stream.
pub fn yaml_stream(documents: impl IntoIterator<Item = Map>) -> String {
    let texts = documents
        .into_iter()
        .map(|document| yaml::writer::document(&document.into()));
    texts.collect::<Vec<_>>().join("---\n")
}

/// Leaves out the members that are null or hold nothing.
pub fn compact(mut members: Map) -> Map {
    members.retain(|_, value| match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Map(inner) => !inner.is_empty(),
        _ => true,
    });
    members
}

/// The configuration that kubeadm is given. Only the founding has a `token`.
pub fn config_file(cluster: &Desired, host: &Host, token: Option<&str>) -> String {
    config_with(cluster, host, token, kubelet_configuration(cluster, host))
}

/// What `/etc/kubernetes/config.yaml` holds.
pub fn stored_config_file(cluster: &Desired, host: &Host) -> String {
    let mut kubelet = kubelet_configuration(cluster, host);
    // With no controller to ask, a worker learns this only from its join, after the file is written.
    if cluster.is_remote() {
        kubelet.shift_remove("serverTLSBootstrap");
    }
    config_with(cluster, host, None, kubelet)
}

fn config_with(cluster: &Desired, host: &Host, token: Option<&str>, kubelet: Map) -> String {
    let mut init = map! {
        "apiVersion" => API_VERSION,
        "kind" => "InitConfiguration",
        "localAPIEndpoint" => local_endpoint(host),
    };
    init.extend(registration_and_timeouts(host));
    if let Some(token) = token {
        let entry = map! { "token" => token, "ttl" => &host.settings.ttl_duration };
        init.insert("bootstrapTokens".into(), vec![entry].into());
    }
    let mut documents = vec![init, cluster_configuration(cluster, host), kubelet];
    if host.is_controller() {
        documents.push(proxy_configuration(cluster.settings()));
    }
    yaml_stream(documents)
}

pub fn join_configuration(cluster: &Desired, host: &Host, token: &str) -> Map {
    let settings = &host.settings;
    let discovery = match (
        &settings.join_discovery_file,
        &settings.discovery_token_hash,
    ) {
        (None, Some(pin)) if cluster.is_remote() => map! {
            "bootstrapToken" => map! {
                "apiServerEndpoint" => cluster.endpoint().to_string(),
                "token" => token,
                "caCertHashes" => vec![format!("sha256:{pin}")],
            },
        },
        // With the CA in hand there is no need to wait until the cluster has signed for the token.
        // The task puts the path of the file that it writes in the place of @DISCOVERY@.
        (file, _) => map! {
            "file" => map! { "kubeConfigPath" => file.as_deref().unwrap_or("@DISCOVERY@") },
            "tlsBootstrapToken" => token,
        },
    };
    let control_plane = host
        .is_controller()
        .then(|| map! { "localAPIEndpoint" => local_endpoint(host) });
    let mut join = map! {
        "apiVersion" => API_VERSION,
        "kind" => "JoinConfiguration",
        "discovery" => discovery,
        "controlPlane" => control_plane,
        "skipPhases" => settings.skip_phases_join.iter().collect::<Value>(),
    };
    join.extend(registration_and_timeouts(host));
    compact(join)
}

pub fn cluster_configuration(cluster: &Desired, host: &Host) -> Map {
    let settings = &host.settings;
    let version = if host.is_controller() {
        cluster.control_plane_version_for(host)
    } else {
        cluster.version_for(host)
    };
    let mut configuration = map! {
        "apiVersion" => API_VERSION,
        "kind" => "ClusterConfiguration",
        "clusterName" => &settings.kubernetes_cluster_name,
        "kubernetesVersion" => format!("v{version}"),
        "controlPlaneEndpoint" => cluster.endpoint().to_string(),
        "imageRepository" => &settings.image_repository,
        "certificatesDir" => "/etc/kubernetes/pki",
        "networking" => map! {
            "dnsDomain" => &settings.dns_domain,
            "podSubnet" => cluster.pod_ranges().to_string(),
            "serviceSubnet" => settings.service_cidr.to_string(),
        },
    };
    // A worker needs only enough for kubeadm to render its kubelet's file.
    if host.is_controller() {
        configuration.extend(control_plane::configuration(cluster, host));
        deep_merge(&mut configuration, &settings.kubeadm_extra_config);
        control_plane::add_safeguards(cluster, host, &mut configuration);
    }
    configuration
}

/// The names that kubeadm puts in this controller's API certificate, whatever the endpoint is.
pub fn own_certificate_names(host: &Host) -> BTreeSet<String> {
    let mut names = BTreeSet::from([
        "kubernetes".to_owned(),
        "kubernetes.default".to_owned(),
        "kubernetes.default.svc".to_owned(),
        format!("kubernetes.default.svc.{}", host.settings.dns_domain),
        host.name.clone(),
        host.address.to_string(),
    ]);
    // The API's own Service has the first address of the service range.
    if let Some(range) = host.settings.service_cidr.0.first()
        && let Some(address) = range.hosts().find(|address| *address != range.addr())
    {
        names.insert(address.to_string());
    }
    names
}

/// Every name that kubeadm puts in this controller's API certificate.
pub fn certificate_names(cluster: &Desired, host: &Host) -> BTreeSet<String> {
    let mut names = own_certificate_names(host);
    names.insert(cluster.endpoint().host);
    let configuration = Value::Map(cluster_configuration(cluster, host));
    for name in configuration.get("apiServer").get("certSANs").items() {
        names.insert(name.to_string().to_lowercase());
    }
    names
}

pub fn kubelet_configuration(cluster: &Desired, host: &Host) -> Map {
    let settings = &host.settings;
    let mut configuration = map! {
        "apiVersion" => "kubelet.config.k8s.io/v1beta1",
        "kind" => "KubeletConfiguration",
        "cgroupDriver" => settings.cgroup_driver.to_string(),
    };
    if !settings.disable_swap {
        configuration.insert("failSwapOn".into(), false.into());
    }
    let has_own_certificate = settings.kubelet_extra_config.contains_key("tlsCertFile")
        || host.has_kubelet_flag("tls-cert-file");
    if cluster.safeguards(host).signs_kubelets && !has_own_certificate {
        configuration.insert("serverTLSBootstrap".into(), true.into());
    }
    // cri-dockerd answers `kubectl exec` with a URL that the kubelet's WebSockets cannot use.
    if settings.container_runtime == Runtime::Docker && cluster.version_for(host).minor >= 36 {
        let gates = map! { "ExtendWebSocketsToKubelet" => false };
        configuration.insert("featureGates".into(), gates.into());
    }
    deep_merge(&mut configuration, &settings.kubelet_extra_config);
    configuration
}

/// Whether the cluster's CA signs the certificate that the host's kubelet serves.
pub fn has_signed_kubelet(cluster: &Desired, host: &Host) -> bool {
    let configuration = kubelet_configuration(cluster, host);
    configuration
        .get("serverTLSBootstrap")
        .is_some_and(Value::is_true)
}

pub fn proxy_configuration(settings: &Settings) -> Map {
    let conntrack = compact(map! {
        "maxPerCore" => settings.conntrack_max_per_core.map(u64::from),
        "min" => settings.conntrack_min.map(u64::from),
        "tcpCloseWaitTimeout" => settings.conntrack_tcp_wait_timeout.as_ref(),
        "tcpEstablishedTimeout" => settings.conntrack_tcp_stablished_timeout.as_ref(),
    });
    let metrics = settings
        .metrics_bind_address
        .map(|address| SocketAddr::new(address, 10249));
    let mut configuration = compact(map! {
        "apiVersion" => "kubeproxy.config.k8s.io/v1alpha1",
        "kind" => "KubeProxyConfiguration",
        "conntrack" => conntrack,
        "mode" => settings.proxy_mode.map(|mode| mode.to_string()),
        "metricsBindAddress" => metrics.map(|socket| socket.to_string()),
    });
    deep_merge(&mut configuration, &settings.kube_proxy_extra_config);
    configuration
}

fn local_endpoint(host: &Host) -> Map {
    map! {
        "advertiseAddress" => host.address.to_string(),
        "bindPort" => host.settings.kube_api_bind_port,
    }
}

/// Each of the host's taints, as its key, its value and its effect.
pub fn taints(host: &Host) -> Vec<(String, Option<String>, String)> {
    let mut taints = Vec::new();
    if host.is_controller() && !host.settings.schedule_on_controller {
        taints.push((CONTROL_PLANE.to_owned(), None, "NoSchedule".to_owned()));
    }
    for taint in &host.settings.node_extra_taints {
        let value = taint.value.as_ref().map(ToString::to_string);
        taints.push((taint.key.to_string(), value, taint.effect.to_string()));
    }
    taints
}

/// What the documents for founding and for joining have in common.
fn registration_and_timeouts(host: &Host) -> Map {
    let mut registration = compact(map! {
        "name" => &host.name,
        "criSocket" => host.cri_socket(),
        "ignorePreflightErrors" => host.settings.ignore_preflight_errors.iter().collect::<Value>(),
    });
    // An empty list means no taints, where no list at all would mean kubeadm's own.
    let taint =
        |(key, value, effect)| compact(map! { "key" => key, "value" => value, "effect" => effect });
    registration.insert(
        "taints".into(),
        taints(host).into_iter().map(taint).collect(),
    );
    map! { "nodeRegistration" => registration, "timeouts" => timeouts(host) }
}

pub fn timeouts(host: &Host) -> Map {
    let mut timeouts = Map::new();
    for wait in [
        "controlPlaneComponentHealthCheck",
        "kubeletHealthCheck",
        "kubernetesAPICall",
        "etcdAPICall",
        "tlsBootstrap",
        "discovery",
    ] {
        timeouts.insert(
            wait.to_owned(),
            format!("{}s", host.settings.wait_timeout).into(),
        );
    }
    timeouts
}
