//! kubeadm's configuration documents, in `v1beta4`.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use indexmap::IndexMap;

use super::desired::Desired;
use super::encryption;
use super::input::Files;
use crate::base::pki::x509;
use crate::base::value::{Map, Value, deep_merge, map};
use crate::base::yaml;
use crate::modules::kubernetes::observe::encryption::ENCRYPTION_FILE;
use crate::modules::kubernetes::observe::etcd::CLIENT_PORT;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::network::https;
use crate::modules::kubernetes::observe::node::CONTROL_PLANE;
use crate::modules::kubernetes::settings::Settings;
use crate::modules::kubernetes::settings::kinds::{Flag, Name, Runtime, Volume};
use crate::modules::support::input::pieces::File;

/// Where the files of `kubernetes::control_plane_files` go.
pub const CONTROL_PLANE_FILES: &str = "/etc/kubernetes/files";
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

/// What `/etc/kubernetes/config.yaml` holds. Only the founding has a `token`.
pub fn config_file(cluster: &Desired, host: &Host, token: Option<&str>) -> String {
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
    let mut documents = vec![
        init,
        cluster_configuration(cluster, host),
        kubelet_configuration(cluster, host),
    ];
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
        configuration.extend(control_plane(cluster, host));
        deep_merge(&mut configuration, &settings.kubeadm_extra_config);
    }
    configuration
}

/// The members of the ClusterConfiguration that only controllers have.
fn control_plane(cluster: &Desired, host: &Host) -> Map {
    let settings = &host.settings;
    let etcd_urls = cluster
        .etcd_addresses()
        .into_iter()
        .map(|address| https(address, CLIENT_PORT));
    let etcd = map! {
        "endpoints" => etcd_urls.collect::<Value>(),
        "caFile" => "/etc/kubernetes/pki/etcd/ca.crt",
        "certFile" => "/etc/kubernetes/pki/etcd/client.crt",
        "keyFile" => "/etc/kubernetes/pki/etcd/client.key",
    };

    let mut flags = settings.apiserver_extra_arguments.clone();
    if encryption::configuration(cluster).is_some() {
        let value = format!("{CONTROL_PLANE_FILES}/{ENCRYPTION_FILE}");
        flags.insert(
            0,
            Flag {
                name: "encryption-provider-config".into(),
                value,
            },
        );
    }
    let mut api_server = component(cluster, host, &flags, &settings.apiserver_extra_volumes);
    api_server.insert(
        "certSANs".into(),
        extra_certificate_names(host).into_iter().collect(),
    );

    let mut flags = settings.controllermanager_extra_arguments.clone();
    if let Some(provider) = &settings.cloud_provider {
        flags.insert(
            0,
            Flag {
                name: "cloud-provider".into(),
                value: provider.to_string(),
            },
        );
    }
    let controller_manager = component(
        cluster,
        host,
        &flags,
        &settings.controllermanager_extra_volumes,
    );
    let scheduler = component(
        cluster,
        host,
        &settings.scheduler_extra_arguments,
        &settings.scheduler_extra_volumes,
    );

    let gates = settings
        .feature_gates
        .iter()
        .map(|(gate, is_on)| (gate.to_string(), Value::from(**is_on)));
    let disabled = |phase: &str| {
        cluster
            .skips_phase(phase)
            .then(|| map! { "disabled" => true })
    };
    compact(map! {
        "etcd" => map! { "external" => etcd },
        "apiServer" => compact(api_server),
        "controllerManager" => controller_manager,
        "scheduler" => scheduler,
        "featureGates" => gates.collect::<Map>(),
        "proxy" => disabled("addon/kube-proxy"),
        "dns" => disabled("addon/coredns"),
    })
}

/// The name and the text of each file in [`CONTROL_PLANE_FILES`].
fn control_plane_texts(cluster: &Desired, host: &Host) -> Vec<(String, String)> {
    let mut texts = Vec::new();
    for (name, source) in &host.settings.control_plane_files {
        texts.push((name.to_string(), host.files[source.as_str()].clone()));
    }
    if let Some(text) = encryption::configuration(cluster) {
        texts.push((ENCRYPTION_FILE.to_owned(), text));
    }
    texts
}

/// Those files, for a controller. Any but an audit policy may hold a secret, such as a webhook's
/// token.
pub fn control_plane_files(cluster: &Desired, host: &Host) -> Files {
    let mut files = Vec::new();
    if host.is_controller() {
        for (name, text) in control_plane_texts(cluster, host) {
            let document = yaml::parse(&text, name.as_ref()).unwrap_or_default();
            let is_policy = document.get("apiVersion").as_str() == Some("audit.k8s.io/v1");
            let file = File::new(format!("{CONTROL_PLANE_FILES}/{name}"), text);
            files.push(if is_policy {
                file.private()
            } else {
                file.secret()
            });
        }
    }
    files.into()
}

fn component(
    cluster: &Desired,
    host: &Host,
    flags: &[Flag],
    given_volumes: &IndexMap<Name, Box<Volume>>,
) -> Map {
    let mut volumes = Vec::new();
    for (name, volume) in given_volumes {
        volumes.push(compact(map! {
            "name" => name,
            "hostPath" => &volume.host_path,
            "mountPath" => &volume.mount_path,
            "readOnly" => volume.read_only,
            "pathType" => volume.path_type.as_ref(),
        }));
    }
    let mut environment = Vec::new();
    if flags
        .iter()
        .any(|flag| flag.value.contains(CONTROL_PLANE_FILES))
    {
        volumes.push(map! {
            "name" => "keelbolt-files",
            "hostPath" => CONTROL_PLANE_FILES,
            "mountPath" => CONTROL_PLANE_FILES,
            "readOnly" => true,
            "pathType" => "DirectoryOrCreate",
        });
        // A component reads most of these files only as it starts. With their digest in its pod, a
        // change restarts it.
        let digest = x509::pin(format!("{:?}", control_plane_texts(cluster, host)).as_bytes());
        environment.push(map! { "name" => "KEELBOLT_FILES", "value" => digest });
    }
    let arguments = flags
        .iter()
        .map(|flag| map! { "name" => &flag.name, "value" => &flag.value });
    compact(map! {
        "extraArgs" => arguments.collect::<Value>(),
        "extraVolumes" => volumes,
        "extraEnvs" => environment,
    })
}

fn extra_certificate_names(host: &Host) -> BTreeSet<String> {
    let settings = &host.settings;
    let mut names: BTreeSet<String> = settings
        .apiserver_cert_extra_sans
        .iter()
        .map(ToString::to_string)
        .collect();
    if let Some(address) = settings.virtual_ip {
        names.insert(address.to_string());
    }
    if let Some(endpoint) = &settings.controller_address {
        names.insert(endpoint.host.clone());
    }
    names
}

/// Every name that kubeadm puts in this controller's API certificate.
pub fn certificate_names(cluster: &Desired, host: &Host) -> BTreeSet<String> {
    let mut names = BTreeSet::from([
        "kubernetes".to_owned(),
        "kubernetes.default".to_owned(),
        "kubernetes.default.svc".to_owned(),
        format!("kubernetes.default.svc.{}", host.settings.dns_domain),
        host.name.clone(),
        host.address.to_string(),
        cluster.endpoint().host,
    ]);
    // The API's own Service has the first address of the service range.
    if let Some(range) = host.settings.service_cidr.0.first()
        && let Some(address) = range.hosts().find(|address| *address != range.addr())
    {
        names.insert(address.to_string());
    }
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
    // cri-dockerd answers `kubectl exec` with a URL that the kubelet's WebSockets cannot use.
    if settings.container_runtime == Runtime::Docker && cluster.version_for(host).minor >= 36 {
        let gates = map! { "ExtendWebSocketsToKubelet" => false };
        configuration.insert("featureGates".into(), gates.into());
    }
    deep_merge(&mut configuration, &settings.kubelet_extra_config);
    configuration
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
