//! Every `kubernetes::` setting, declared once. Defaults that never vary are in `hiera/`.

use std::net::IpAddr;

use indexmap::IndexMap;

use super::kinds::*;
use super::{Declaration, Reach};
use crate::base::value::{Map, Value};
use crate::modules::kubernetes::join_command::JoinCommand;
use crate::modules::kubernetes::release::Release;
use crate::modules::kubernetes::version::Version;

macro_rules! settings {
    ($($topic:literal { $(#[doc = $doc:literal] $reach:ident $name:ident: $kind:ty,)* })*) => {
        #[derive(Clone, serde::Deserialize)]
        #[allow(dead_code, reason = "the roles are read before the rest, and cloud_config only to be refused")]
        pub struct Settings {
            $($(#[doc = $doc] pub $name: $kind,)*)*
        }

        pub const DECLARATIONS: &[Declaration] = &[$($(Declaration {
            name: stringify!($name),
            reach: Reach::$reach,
            describe: <$kind as Kind>::describe,
            check: |value| value.decode::<$kind>().map(drop),
            manual: ($topic, $doc),
        },)*)*];
    };
}

settings! {
    "Roles and names" {
        /// Makes the host a controller. Unset, the group `masters` or `controllers` does.
        Host controller: Option<bool>,
        /// Makes the host a worker. Unset, the group `workers` does.
        Host worker: Option<bool>,
        /// The cluster that the host belongs to. One inventory can hold several.
        Host kubernetes_cluster_name: Name,
        /// The node's name; despite its own name, not a label. Unset, the short host name.
        Host node_label: Option<Name>,
        /// Taints for the node. One that leaves the list leaves the node.
        Host node_extra_taints: Vec<Taint>,
        /// Labels for the node. One that leaves the map leaves the node.
        Host labels: Option<Labels>,
        /// Lets ordinary pods onto a controller.
        Host schedule_on_controller: bool,
    }
    "Versions and repositories" {
        /// The release, 1.31 or later. Unset, a running cluster keeps its own and a new one gets 1.36.5.
        Host kubernetes_version: Option<Version>,
        /// The version of kubelet, kubeadm and kubectl, with or without a revision; `-00` is dropped. Unset, it follows the release.
        Host kubernetes_package_version: Option<Word>,
        /// Holds those three packages back from the system's upgrades.
        Host pin_packages: bool,
        /// Writes the repository definitions. With false, the site supplies them.
        Host create_repos: bool,
        /// The base from which each minor's repository and key follow.
        Host package_mirror: Url,
        /// The apt repository, in place of the mirror's.
        Host kubernetes_apt_location: Option<Url>,
        /// Its suite; `/` is a flat repository.
        Host kubernetes_apt_release: Word,
        /// Its components. A flat repository has none.
        Host kubernetes_apt_repos: Words,
        /// The fingerprint that the repository's key must have.
        Host kubernetes_key_id: Fingerprint,
        /// Where the apt key is. Unset, `Release.key` in the repository.
        Host kubernetes_key_source: Option<Url>,
        /// The rpm repository, in place of the mirror's.
        Host kubernetes_yum_baseurl: Option<Url>,
        /// Where its key is. Unset, `repodata/repomd.xml.key` in the repository.
        Host kubernetes_yum_gpgkey: Option<Url>,
        /// The registry of the control plane's images.
        Cluster image_repository: Word,
    }
    "The host" {
        /// Turns swap off, now and at boot. With false, the kubelet is told to put up with it.
        Host disable_swap: bool,
        /// Loads `overlay` and `br_netfilter`, now and at boot.
        Host manage_kernel_modules: bool,
        /// Turns on forwarding and bridge filtering, now and at boot.
        Host manage_sysctl_settings: bool,
        /// Opens the cluster's ports in firewalld, where that is running.
        Host manage_firewall: bool,
        /// More ranges from which firewalld admits the pod network's and etcd's traffic, for nodes that keelbolt does not add.
        Host node_cidrs: Vec<Ranges>,
        /// On the RedHat family: makes SELinux permissive, or leaves it and installs the containers' policy.
        Host selinux_mode: Selinux,
        /// The file from which the kubelet's unit reads `KUBELET_EXTRA_ARGS`.
        Host kubelet_flags_file: Path,
        /// How many seconds each wait may take, kubeadm's own included. Raise it for slow hosts.
        Host wait_timeout: u32,
        /// Checks to waive: kubeadm's, and our `NumCPU`, `Mem`, `Port-<n>`, `Clock`, `Containers` and `EvenEtcdMembers`.
        Host ignore_preflight_errors: Vec<Word>,
    }
    "Proxies" {
        /// The proxy for packages and downloads over HTTP.
        Host http_proxy: Option<Url>,
        /// The same for HTTPS.
        Host https_proxy: Option<Url>,
        /// More to reach directly. Loopback, the host's subnet, the endpoint, both ranges and the cluster's domains always are.
        Host no_proxy: Option<Words>,
        /// Gives the runtime the proxy too, for pulling images.
        Host container_runtime_use_proxy: bool,
        /// Gives the kubelet the proxy too.
        Host kubelet_use_proxy: bool,
    }
    "The API endpoint" {
        /// How nodes reach the API. Unset: `virtual_ip` or `external` if that setting or `controller_address` is given, else `local_proxy`.
        Cluster api_endpoint: Option<EndpointKind>,
        /// The site's own balancer or DNS name for the API. With a virtual address, a name for it.
        Cluster controller_address: Option<Endpoint>,
        /// A spare address on the controllers' subnet, which keepalived moves between them.
        Cluster virtual_ip: Option<IpAddr>,
        /// The interface that gets it. Unset, the one with the host's own address.
        Host virtual_ip_interface: Option<FileName>,
        /// The VRRP id, which must be unique on that subnet.
        Cluster virtual_router_id: u8,
        /// HAProxy's port: on each node's loopback, or on the virtual address.
        Cluster api_proxy_port: u16,
        /// The node's address. Unset: the inventory's, if the host has it, else that of the default route.
        Host kube_api_advertise_address: Option<IpAddr>,
        /// The API server's port.
        Cluster kube_api_bind_port: u16,
        /// More names and addresses for the API server's certificate.
        Host apiserver_cert_extra_sans: Vec<San>,
        /// How many controllers the inventory must hold when the cluster is founded.
        Cluster api_server_count: Option<u32>,
    }
    "Networks and add-ons" {
        /// The addresses of Services.
        Cluster service_cidr: Ranges,
        /// The cluster's DNS domain.
        Cluster dns_domain: Name,
        /// The addresses of pods. Unset: 10.244.0.0/16, or what a running cluster has.
        Cluster cni_pod_cidr: Option<Ranges>,
        /// The pod network, by name. With neither this nor a manifest, a new cluster gets flannel.
        Cluster cni_provider: Option<Network>,
        /// Its release. Unset, a running cluster keeps its own.
        Cluster cni_provider_version: Option<Version>,
        /// The pod network's manifest: a URL, or a file in the project. It replaces the named provider's.
        Cluster cni_network_provider: Option<String>,
        /// A manifest to apply before that one, such as an operator.
        Cluster cni_network_preinstall: Option<String>,
        /// A manifest of RBAC rules to apply first of all.
        Cluster cni_rbac_binding: Option<String>,
        /// The archive of Cilium's installer, which renders its manifest.
        Cluster cilium_cli_source: Option<Url>,
        /// Applies the Kubernetes dashboard, which upstream has archived. No account is made for it.
        Cluster install_dashboard: bool,
        /// Its release. 2.7.0 is the last that has a manifest.
        Cluster dashboard_version: Version,
        /// Its manifest: a URL, or a file in the project.
        Cluster kubernetes_dashboard_url: Option<String>,
        /// kube-proxy's mode.
        Cluster proxy_mode: Option<ProxyMode>,
        /// Where kube-proxy serves its metrics.
        Cluster metrics_bind_address: Option<IpAddr>,
        /// kube-proxy's `conntrack.maxPerCore`.
        Cluster conntrack_max_per_core: Option<u32>,
        /// Its `conntrack.min`.
        Cluster conntrack_min: Option<u32>,
        /// Its `conntrack.tcpCloseWaitTimeout`.
        Cluster conntrack_tcp_wait_timeout: Option<Duration>,
        /// Its `conntrack.tcpEstablishedTimeout`. The spelling is the old module's.
        Cluster conntrack_tcp_stablished_timeout: Option<Duration>,
    }
    "The control plane and the kubelet" {
        /// Flags for the API server.
        Host apiserver_extra_arguments: Vec<Flag>,
        /// Flags for the controller manager.
        Host controllermanager_extra_arguments: Vec<Flag>,
        /// Flags for the scheduler.
        Host scheduler_extra_arguments: Vec<Flag>,
        /// Flags for the kubelet.
        Host kubelet_extra_arguments: Vec<Flag>,
        /// Host paths to mount in the API server's pod, by name.
        Host apiserver_extra_volumes: IndexMap<Name, Box<Volume>>,
        /// The same for the controller manager.
        Host controllermanager_extra_volumes: IndexMap<Name, Box<Volume>>,
        /// The same for the scheduler.
        Host scheduler_extra_volumes: IndexMap<Name, Box<Volume>>,
        /// Files that flags need, by name, each a file in the project. The control plane sees them in `/etc/kubernetes/files`.
        Host control_plane_files: IndexMap<FileName, Box<String>>,
        /// Encrypts Secrets in etcd, with a key that stays on the controllers.
        Cluster encrypt_secrets: bool,
        /// Merged deeply into kubeadm's ClusterConfiguration.
        Host kubeadm_extra_config: Map,
        /// Merged deeply into the KubeletConfiguration.
        Host kubelet_extra_config: Map,
        /// kubeadm's own gates. A component's go in its flags.
        Cluster feature_gates: IndexMap<Word, Box<bool>>,
        /// Phases of `kubeadm init` to leave out, such as `addon/kube-proxy`.
        Cluster skip_phases: Option<Words>,
        /// Phases of `kubeadm join` to leave out.
        Host skip_phases_join: Vec<Word>,
        /// Only `external`, which goes to the kubelets and the controller manager.
        Cluster cloud_provider: Option<Word>,
        /// Refused: Kubernetes no longer reads it. Give the file to the vendor's cloud controller.
        Host cloud_config: Option<String>,
    }
    "Joining" {
        /// The token to join with, in place of a random one. It exists only while a run joins nodes.
        Cluster token: Option<Token>,
        /// When that token expires, should a run be cut off before deleting it.
        Cluster ttl_duration: Duration,
        /// The pin that the cluster CA must have. With `token` and `controller_address`, workers join a cluster whose controllers are not in the inventory.
        Cluster discovery_token_hash: Option<Sha256>,
        /// A kubeconfig on the host from which a join learns the endpoint and the CA.
        Host join_discovery_file: Option<Path>,
        /// Stands for `controller_address`, `token` and `discovery_token_hash`, for workers whose controllers are not in the inventory. Unless the data gives a version, they take the cluster's.
        Host join_command: Option<JoinCommand>,
    }
    "The container runtime" {
        /// containerd, or Docker through cri-dockerd. The old module's default was `docker`.
        Host container_runtime: Runtime,
        /// For both the runtime and the kubelet.
        Host cgroup_driver: CgroupDriver,
        /// Upstream's archive, or a package. A host that already has the package needs `package`.
        Host containerd_install_method: Method,
        /// That package. `containerd.io` comes from Docker's repository.
        Host containerd_package_name: Word,
        /// Its release. Unset, a host keeps its own and a new one gets 2.3.4, or the package on offer.
        Host containerd_version: Option<Version>,
        /// The archive's name, among that release's downloads.
        Host containerd_archive: Option<FileName>,
        /// The archive's URL.
        Host containerd_source: Option<Url>,
        /// Its SHA-256. Unset, that of upstream's file; see [Downloads](downloads.md).
        Host containerd_archive_checksum: Option<Sha256>,
        /// The runc that goes with the archive. Unset, a host keeps its own and a new one gets 1.4.3.
        Host runc_version: Option<Version>,
        /// Its URL.
        Host runc_source: Option<Url>,
        /// Its SHA-256. Unset, that of upstream's file; see [Downloads](downloads.md).
        Host runc_source_checksum: Option<Sha256>,
        /// containerd's socket.
        Host containerd_socket: Path,
        /// The pause image. Unset, the one that kubeadm names.
        Host containerd_sandbox_image: Option<Word>,
        /// The runtime for pods that name none.
        Host containerd_default_runtime_name: OciRuntime,
        /// By registry: `mirrors.endpoint`; `tls` with `ca_file`, `cert_file`, `key_file`, `insecure_skip_verify`; `auth` with `username`, `password`.
        Host containerd_plugins_registry: IndexMap<Word, Box<Registry>>,
        /// A file in the project to use as `config.toml`, in place of ours.
        Host containerd_config_source: Option<String>,
    }
    "Docker" {
        /// Installs and configures Docker, where it is the runtime. cri-dockerd is installed either way.
        Host manage_docker: bool,
        /// Docker's package.
        Host docker_package_name: Word,
        /// Its version.
        Host docker_version: Option<Word>,
        /// Docker's apt repository. Unset, upstream's for this system.
        Host docker_apt_location: Option<Url>,
        /// Its suite. Unset, the system's code name.
        Host docker_apt_release: Option<Word>,
        /// Its components.
        Host docker_apt_repos: Words,
        /// The fingerprint that its key must have.
        Host docker_key_id: Fingerprint,
        /// Where the apt key is. Unset, `gpg` in the repository.
        Host docker_key_source: Option<Url>,
        /// Docker's rpm repository.
        Host docker_yum_baseurl: Option<Url>,
        /// Where its key is.
        Host docker_yum_gpgkey: Option<Url>,
        /// `storage-driver` in `daemon.json`.
        Host docker_storage_driver: Word,
        /// The size at which a container's log is rotated.
        Host docker_log_max_size: Word,
        /// How many of those files are kept.
        Host docker_log_max_file: u32,
        /// More for `daemon.json`: a map, or JSON members as text.
        Host docker_extra_daemon_config: Option<Value>,
        /// cri-dockerd's release. Unset, a host keeps its own and a new one gets 0.3.26.
        Host cri_dockerd_version: Option<Version>,
        /// Its archive's URL.
        Host cri_dockerd_source: Option<Url>,
        /// Its SHA-256. Unset, that of upstream's file; see [Downloads](downloads.md).
        Host cri_dockerd_checksum: Option<Sha256>,
    }
    "etcd" {
        /// Runs etcd on the controllers. With false it lives at `etcd_peers`.
        Cluster manage_etcd: bool,
        /// Upstream's archive (also written `wget`), or a package.
        Host etcd_install_method: Method,
        /// That package. It must hold 3.5.24 or later.
        Host etcd_package_name: Word,
        /// The release. Unset, members keep their own and a new cluster gets 3.6.14.
        Host etcd_version: Option<Version>,
        /// The archive's name, among that release's downloads.
        Host etcd_archive: Option<FileName>,
        /// The archive's URL.
        Host etcd_source: Option<Url>,
        /// Its SHA-256. Unset, that of upstream's file; see [Downloads](downloads.md).
        Host etcd_archive_checksum: Option<Sha256>,
        /// The member's name. Unset: its name in `etcd_initial_cluster`, else the node's.
        Host etcd_hostname: Option<Word>,
        /// The member's address. Unset, the node's.
        Host etcd_ip: Option<IpAddr>,
        /// The founding members. Unset, the targets. It counts only at the founding.
        Cluster etcd_initial_cluster: Option<Members>,
        /// `existing` has those members join an etcd cluster to which they were added by hand.
        Host etcd_initial_cluster_state: ClusterState,
        /// A domain whose SRV records list the founding members.
        Cluster etcd_discovery_srv: Option<Name>,
        /// The addresses of an etcd that lives elsewhere. With `manage_etcd`, it must name the founders.
        Cluster etcd_peers: Option<Vec<IpAddr>>,
        /// Where a member keeps its data.
        Host etcd_data_dir: Path,
        /// Where it serves metrics.
        Host etcd_listen_metric_urls: Option<Words>,
        /// How history is compacted.
        Host etcd_compaction_method: Compaction,
        /// How much of it is kept; 0 leaves that to the API server.
        Host etcd_compaction_retention: Word,
        /// How many write-ahead logs are kept.
        Host etcd_max_wals: u32,
        /// The largest request.
        Host etcd_max_request_bytes: u32,
        /// When each controller saves a snapshot of etcd, such as `hourly` or `*-*-* 03:00`. Unset, never.
        Host etcd_snapshot_schedule: Option<Calendar>,
        /// Where it saves them.
        Host etcd_snapshot_dir: Path,
        /// How many it keeps; at least one.
        Host etcd_snapshot_keep: u32,
    }
    "Tools" {
        /// Helm's release, 3 or later. Unset, a controller keeps its own and a new one gets 4.2.0.
        Cluster helm_version: Option<Version>,
        /// Where Helm's archives and their checksums are, under upstream's names.
        Host helm_mirror: Url,
        /// The archive's URL, in place of the mirror's.
        Host helm_source: Option<Url>,
        /// Its SHA-256. Unset, that of upstream's file, or for a mirror of yours the one beside the archive.
        Host helm_archive_checksum: Option<Sha256>,
        /// The releases that `kubernetes::tools` keeps, by name.
        Cluster helm_releases: IndexMap<Name, Box<Release>>,
        /// Has `kubernetes::tools` apply metrics-server.
        Cluster install_metrics_server: bool,
        /// Its release. Unset, a running cluster keeps its own and a new one gets 0.8.1.
        Cluster metrics_server_version: Option<Version>,
        /// Its manifest: a URL, or a file in the project.
        Cluster metrics_server_url: Option<String>,
        /// The image that `kubernetes::verify` runs: any with `busybox` on its path.
        Cluster verify_image: Word,
    }
    "Certificates" {
        /// The files are already in `/etc/kubernetes/pki`; none is made or written.
        Cluster delegated_pki: bool,
        /// The cluster's CA. Each of these comes from the data, else from a controller, else is made.
        Cluster kubernetes_ca_crt: Option<Pem>,
        /// Its key.
        Cluster kubernetes_ca_key: Option<Pem>,
        /// The front proxy's CA.
        Cluster kubernetes_front_proxy_ca_crt: Option<Pem>,
        /// Its key.
        Cluster kubernetes_front_proxy_ca_key: Option<Pem>,
        /// The public key that checks service accounts' tokens.
        Cluster sa_pub: Option<Pem>,
        /// The key that signs them.
        Cluster sa_key: Option<Pem>,
        /// etcd's CA.
        Cluster etcd_ca_crt: Option<Pem>,
        /// Its key.
        Cluster etcd_ca_key: Option<Pem>,
        /// The member's certificate for clients.
        Host etcdserver_crt: Option<Pem>,
        /// Its key.
        Host etcdserver_key: Option<Pem>,
        /// Its certificate for other members.
        Host etcdpeer_crt: Option<Pem>,
        /// Its key.
        Host etcdpeer_key: Option<Pem>,
        /// The API server's certificate for etcd.
        Host etcdclient_crt: Option<Pem>,
        /// Its key.
        Host etcdclient_key: Option<Pem>,
    }
}
