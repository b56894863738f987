//! kubeadm's configuration documents, in `v1beta4`.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;

use super::cluster::Cluster;
use super::host::Host;
use super::probe::taint_word;
use super::settings::kinds::{Flag, Name, Volume};
use super::{CONTROL_PLANE, encryption, https};
use crate::base::pki::x509;
use crate::base::value::{Map, Value, deep_merge, map};
use crate::base::yaml::writer;

pub const FILES: &str = "/etc/kubernetes/files";
const API: &str = "kubeadm.k8s.io/v1beta4";

pub fn join_documents(documents: impl IntoIterator<Item = Map>) -> String {
    documents
        .into_iter()
        .map(|document| writer::document(&document.into()))
        .collect::<Vec<_>>()
        .join("---\n")
}

/// Leaves out members that are null or hold nothing.
fn compact(mut map: Map) -> Map {
    map.retain(|_, value| {
        !matches!(value, Value::Null)
            && *value != Value::Array(Vec::new())
            && *value != Value::Map(Map::new())
    });
    map
}

impl Cluster {
    /// What `/etc/kubernetes/config.yaml` holds. `token` is for the founding alone.
    pub fn kubeadm_file(&self, host: &Host, token: Option<&str>) -> String {
        let mut init = map! { "apiVersion" => API, "kind" => "InitConfiguration", "localAPIEndpoint" => local_endpoint(host) };
        init.extend(node(host));
        init.extend(token.map(|token| {
            (
                "bootstrapTokens".into(),
                vec![map! { "token" => token, "ttl" => &host.settings.ttl_duration }].into(),
            )
        }));
        let proxy = host.is_controller().then(|| self.proxy_configuration());
        join_documents(
            [
                init,
                self.cluster_configuration(host),
                self.kubelet_configuration(host),
            ]
            .into_iter()
            .chain(proxy),
        )
    }

    pub fn join_configuration(&self, host: &Host, token: &str) -> Map {
        let settings = &host.settings;
        let discovery = match (
            &settings.join_discovery_file,
            &settings.discovery_token_hash,
        ) {
            (None, Some(pin)) if self.is_remote() => {
                let pins = vec![format!("sha256:{pin}")];
                map! { "bootstrapToken" => map! { "apiServerEndpoint" => self.endpoint().to_string(), "token" => token, "caCertHashes" => pins } }
            }
            // With the CA in hand there is no need to wait until the cluster has signed for the token.
            (file, _) => {
                map! { "file" => map! { "kubeConfigPath" => file.as_deref().unwrap_or("@DISCOVERY@") }, "tlsBootstrapToken" => token }
            }
        };
        let mut join = map! {
            "apiVersion" => API, "kind" => "JoinConfiguration", "discovery" => discovery,
            "controlPlane" => host.is_controller().then(|| map! { "localAPIEndpoint" => local_endpoint(host) }),
            "skipPhases" => settings.skip_phases_join.iter().collect::<Value>(),
        };
        join.extend(node(host));
        compact(join)
    }

    /// A kubeconfig for `server`, whose user has these members.
    pub fn kubeconfig(&self, server: &str, user: &str, login: Map) -> Map {
        let name = &self.settings().kubernetes_cluster_name;
        let authority = self
            .running_authority()
            .map(|text| BASE64_STANDARD.encode(text));
        // Every API server's certificate has this name, whatever address reaches it.
        let cluster = compact(
            map! { "server" => server, "certificate-authority-data" => authority, "tls-server-name" => "kubernetes" },
        );
        let context = format!("{user}@{name}");
        map! {
            "apiVersion" => "v1", "kind" => "Config", "clusters" => vec![map! { "name" => name, "cluster" => cluster }],
            "users" => vec![map! { "name" => &context, "user" => login }], "current-context" => &context,
            "contexts" => vec![map! { "name" => &context, "context" => map! { "cluster" => name, "user" => &context } }],
        }
    }

    pub fn cluster_configuration(&self, host: &Host) -> Map {
        let settings = &host.settings;
        let networking = map! {
            "dnsDomain" => &settings.dns_domain, "podSubnet" => self.pod_ranges().to_string(), "serviceSubnet" => settings.service_cidr.to_string(),
        };
        let mut configuration = map! {
            "apiVersion" => API, "kind" => "ClusterConfiguration", "clusterName" => &settings.kubernetes_cluster_name,
            "kubernetesVersion" => format!("v{}", if host.is_controller() { self.plane_version(host) } else { self.version_for(host) }),
            "controlPlaneEndpoint" => self.endpoint().to_string(), "imageRepository" => &settings.image_repository,
            "certificatesDir" => "/etc/kubernetes/pki", "networking" => networking,
        };
        // A worker needs only enough for kubeadm to render its kubelet's file.
        if !host.is_controller() {
            return configuration;
        }
        let etcd = map! {
            "endpoints" => self.etcd_addresses().into_iter().map(|address| https(address, 2379)).collect::<Value>(),
            "caFile" => "/etc/kubernetes/pki/etcd/ca.crt", "certFile" => "/etc/kubernetes/pki/etcd/client.crt",
            "keyFile" => "/etc/kubernetes/pki/etcd/client.key",
        };
        let flag = |name: &str, value: String| Flag {
            name: name.into(),
            value,
        };
        let encrypted = self.encryption_file().map(|_| {
            flag(
                "encryption-provider-config",
                format!("{FILES}/{}", encryption::FILE),
            )
        });
        let cloud = settings
            .cloud_provider
            .as_ref()
            .map(|provider| flag("cloud-provider", provider.to_string()));
        let mut api_server = self.component(
            host,
            &settings.apiserver_extra_arguments,
            encrypted,
            &settings.apiserver_extra_volumes,
        );
        api_server.insert(
            "certSANs".into(),
            self.extra_names(host).into_iter().collect(),
        );
        let disabled = |phase: &str| self.skips_phase(phase).then(|| map! { "disabled" => true });
        configuration.extend(compact(map! {
            "etcd" => map! { "external" => etcd }, "apiServer" => compact(api_server),
            "controllerManager" => self.component(host, &settings.controllermanager_extra_arguments, cloud, &settings.controllermanager_extra_volumes),
            "scheduler" => self.component(host, &settings.scheduler_extra_arguments, None, &settings.scheduler_extra_volumes),
            "featureGates" => settings.feature_gates.iter().map(|(gate, on)| (gate.to_string(), Value::from(**on))).collect::<Map>(),
            "proxy" => disabled("addon/kube-proxy"), "dns" => disabled("addon/coredns"),
        }));
        deep_merge(&mut configuration, &settings.kubeadm_extra_config);
        configuration
    }

    /// The files in [`FILES`], by name.
    pub fn control_plane_files(&self, host: &Host) -> Vec<(String, String)> {
        let named = host
            .settings
            .control_plane_files
            .iter()
            .map(|(name, source)| (name.to_string(), host.files[source.as_str()].clone()));
        named
            .chain(
                self.encryption_file()
                    .map(|text| (encryption::FILE.to_owned(), text)),
            )
            .collect()
    }

    fn component(
        &self,
        host: &Host,
        given: &[Flag],
        own: Option<Flag>,
        volumes: &IndexMap<Name, Box<Volume>>,
    ) -> Map {
        let flags: Vec<&Flag> = own.iter().chain(given).collect();
        let volume = |(name, it): (&Name, &Volume)| {
            let (from, to, kind) = (&it.host_path, &it.mount_path, it.path_type.as_ref());
            compact(
                map! { "name" => name, "hostPath" => from, "mountPath" => to, "readOnly" => it.read_only, "pathType" => kind },
            )
        };
        let mut volumes: Vec<Map> = volumes
            .iter()
            .map(|(name, it)| volume((name, it)))
            .collect();
        let mut environment = Vec::new();
        if flags.iter().any(|flag| flag.value.contains(FILES)) {
            volumes.push(map! { "name" => "keelbolt-files", "hostPath" => FILES, "mountPath" => FILES, "readOnly" => true, "pathType" => "DirectoryOrCreate" });
            // A component reads most of these only as it starts. With their digest in its pod, a change restarts it.
            let digest = x509::pin(format!("{:?}", self.control_plane_files(host)).as_bytes());
            environment.push(map! { "name" => "KEELBOLT_FILES", "value" => digest });
        }
        let flags: Value = flags
            .iter()
            .map(|flag| map! { "name" => &flag.name, "value" => &flag.value })
            .collect();
        compact(
            map! { "extraArgs" => flags, "extraVolumes" => volumes, "extraEnvs" => environment },
        )
    }

    fn extra_names(&self, host: &Host) -> BTreeSet<String> {
        let settings = &host.settings;
        let outside = settings
            .virtual_ip
            .map(|address| address.to_string())
            .into_iter()
            .chain(settings.controller_address.iter().map(|it| it.host.clone()));
        settings
            .apiserver_cert_extra_sans
            .iter()
            .map(ToString::to_string)
            .chain(outside)
            .collect()
    }

    /// Every name that kubeadm puts in this controller's API certificate.
    pub fn certificate_names(&self, host: &Host) -> BTreeSet<String> {
        let configuration = Value::Map(self.cluster_configuration(host));
        let service = host
            .settings
            .service_cidr
            .0
            .first()
            .and_then(|range| range.hosts().find(|address| *address != range.addr()));
        let builtin = [
            "kubernetes",
            "kubernetes.default",
            "kubernetes.default.svc",
            &format!("kubernetes.default.svc.{}", host.settings.dns_domain),
        ]
        .map(str::to_owned);
        let own = [
            host.name.clone(),
            host.address.to_string(),
            self.endpoint().host,
        ];
        let extra = configuration
            .get("apiServer")
            .get("certSANs")
            .items()
            .iter()
            .map(|name| name.to_string().to_lowercase());
        builtin
            .into_iter()
            .chain(own)
            .chain(service.map(|address| address.to_string()))
            .chain(extra)
            .collect()
    }

    pub fn kubelet_configuration(&self, host: &Host) -> Map {
        let settings = &host.settings;
        let mut configuration = compact(map! {
            "apiVersion" => "kubelet.config.k8s.io/v1beta1", "kind" => "KubeletConfiguration",
            "cgroupDriver" => settings.cgroup_driver.to_string(), "failSwapOn" => (!settings.disable_swap).then_some(false),
        });
        deep_merge(&mut configuration, &settings.kubelet_extra_config);
        configuration
    }

    pub fn proxy_configuration(&self) -> Map {
        let settings = self.settings();
        let conntrack = compact(map! {
            "maxPerCore" => settings.conntrack_max_per_core.map(u64::from), "min" => settings.conntrack_min.map(u64::from),
            "tcpCloseWaitTimeout" => settings.conntrack_tcp_wait_timeout.as_ref(),
            "tcpEstablishedTimeout" => settings.conntrack_tcp_stablished_timeout.as_ref(),
        });
        compact(map! {
            "apiVersion" => "kubeproxy.config.k8s.io/v1alpha1", "kind" => "KubeProxyConfiguration", "conntrack" => conntrack,
            "mode" => settings.proxy_mode.map(|mode| mode.to_string()),
            "metricsBindAddress" => settings.metrics_bind_address.map(|address| std::net::SocketAddr::new(address, 10249).to_string()),
        })
    }
}

fn local_endpoint(host: &Host) -> Map {
    map! { "advertiseAddress" => host.address.to_string(), "bindPort" => host.settings.kube_api_bind_port }
}

/// Each as its key, its value and its effect.
fn taints(host: &Host) -> Vec<(String, Option<String>, String)> {
    let own = (host.is_controller() && !host.settings.schedule_on_controller)
        .then(|| (CONTROL_PLANE.to_owned(), None, "NoSchedule".to_owned()));
    let extra = host.settings.node_extra_taints.iter();
    own.into_iter()
        .chain(extra.map(|it| {
            (
                it.key.to_string(),
                it.value.as_ref().map(ToString::to_string),
                it.effect.to_string(),
            )
        }))
        .collect()
}

pub fn taint_words(host: &Host) -> Vec<String> {
    taints(host)
        .iter()
        .map(|(key, value, effect)| taint_word(key, value.as_deref(), effect))
        .collect()
}

/// What founding and joining have in common.
fn node(host: &Host) -> Map {
    let taints: Value = taints(host)
        .into_iter()
        .map(|(key, value, effect)| {
            compact(map! { "key" => key, "value" => value, "effect" => effect })
        })
        .collect();
    let waived: Value = host.settings.ignore_preflight_errors.iter().collect();
    let mut registration = compact(
        map! { "name" => &host.name, "criSocket" => host.cri_socket(), "ignorePreflightErrors" => waived },
    );
    // An empty list means no taints, where none at all would mean kubeadm's own.
    registration.insert("taints".into(), taints);
    let waits = [
        "controlPlaneComponentHealthCheck",
        "kubeletHealthCheck",
        "kubernetesAPICall",
        "etcdAPICall",
        "tlsBootstrap",
        "discovery",
    ];
    let timeouts: Map = waits
        .into_iter()
        .map(|wait| {
            (
                wait.to_owned(),
                format!("{}s", host.settings.wait_timeout).into(),
            )
        })
        .collect();
    map! { "nodeRegistration" => registration, "timeouts" => timeouts }
}
