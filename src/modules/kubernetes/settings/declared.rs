//! Every `kubernetes::` setting, declared once. Defaults that never vary are in `hiera/`.

use std::net::IpAddr;

use indexmap::IndexMap;

use super::kinds::*;
use super::{Declaration, Reach};
use crate::base::value::{Map, Value};
use crate::modules::kubernetes::version::Version;

macro_rules! settings {
    ($($topic:literal { $($(#[doc = $doc:literal])+ $reach:ident $name:ident: $kind:ty,)* })*) => {
        #[derive(Clone, serde::Deserialize)]
        #[allow(dead_code, reason = "the roles are read before the rest, and cloud_config only to be refused")]
        pub struct Settings {
            $($($(#[doc = $doc])+ pub $name: $kind,)*)*
        }

        pub const DECLARATIONS: &[Declaration] = &[$($(Declaration {
            name: stringify!($name),
            reach: Reach::$reach,
            describe: <$kind as Kind>::describe,
            names_itself: <$kind as Kind>::NAMES_ITSELF,
            check: |value| value.decode::<$kind>().map(drop),
            manual: ($topic, concat!($($doc),+)),
        },)*)*];
    };
}

settings! {
    "Roles and names" {
        /// Makes the host a controller. If it is unset, a host in the group `masters` or
        /// `controllers` is one.
        Host controller: Option<bool>,
        /// Makes the host a worker. If it is unset, a host in the group `workers` is one.
        Host worker: Option<bool>,
        /// The cluster that the host belongs to. One inventory can hold several.
        Host kubernetes_cluster_name: Name,
        /// The node's name. Despite what the setting is called, it is not a label. The default is
        /// the short host name.
        Host node_label: Option<Name>,
        /// Taints for the node. A taint that you remove from the list is removed from the node.
        Host node_extra_taints: Vec<Taint>,
        /// Labels for the node. A label that you remove from the map is removed from the node.
        Host labels: Option<Labels>,
        /// Lets ordinary pods onto a controller.
        Host schedule_on_controller: bool,
    }
    "Versions and repositories" {
        /// The Kubernetes release, 1.31 or later. If it is unset, a running cluster keeps its
        /// release, and a new one gets 1.36.6.
        Host kubernetes_version: Option<Version>,
        /// The version of the packages kubelet, kubeadm and kubectl, with or without a revision.
        /// The revision `-00` is dropped. By default it follows `kubernetes_version`.
        Host kubernetes_package_version: Option<Word>,
        /// Holds kubelet, kubeadm and kubectl back from the system's upgrades.
        Host pin_packages: bool,
        /// Writes the definitions of the package repositories. With false, you must supply them.
        Host create_repos: bool,
        /// The base URL below which each minor release has its repository and its key.
        Host package_mirror: Url,
        /// The apt repository, in place of the mirror's.
        Host kubernetes_apt_location: Option<Url>,
        /// The apt repository's suite. `/` means a flat repository.
        Host kubernetes_apt_release: Word,
        /// The apt repository's components. A flat repository has none.
        Host kubernetes_apt_repos: Words,
        /// The fingerprint that the repository's key must have.
        Host kubernetes_key_id: Fingerprint,
        /// The URL of the apt key. The default is `Release.key` in the repository.
        Host kubernetes_key_source: Option<Url>,
        /// The rpm repository, in place of the mirror's.
        Host kubernetes_yum_baseurl: Option<Url>,
        /// The URL of the rpm key. The default is `repodata/repomd.xml.key` in the repository.
        Host kubernetes_yum_gpgkey: Option<Url>,
        /// The registry of the control plane's images.
        Cluster image_repository: Word,
    }
    "Air gaps" {
        /// A file that the plan `kubernetes::bundle` made, from the project's folder. Hosts then get
        /// all their software from it, and fetch nothing; see [Air gaps](air-gaps.md).
        Cluster bundle: Option<String>,
        /// More images for the bundle. Each node gets those in its own data.
        Host bundle_images: Vec<Word>,
    }
    "The host" {
        /// Turns swap off, now and at boot. With false, the kubelet is told to run with swap on.
        Host disable_swap: bool,
        /// Loads `overlay`, `br_netfilter` and `nf_conntrack`, now and at boot.
        Host manage_kernel_modules: bool,
        /// Turns on forwarding and bridge filtering, and raises the limit of inotify instances, now
        /// and at boot.
        Host manage_sysctl_settings: bool,
        /// Opens the cluster's ports in firewalld or ufw, where one is active.
        Host manage_firewall: bool,
        /// More ranges from which the firewall admits the pod network's and etcd's traffic, for nodes
        /// that keelbolt does not add.
        Host node_cidrs: Vec<Ranges>,
        /// For the RedHat family. `permissive` sets that mode. `enforcing` leaves SELinux as it is,
        /// and installs the policy for containers; a new host is refused with it, unless `SELinux`
        /// is in `ignore_preflight_errors`.
        Host selinux_mode: Selinux,
        /// The file from which the kubelet's unit reads `KUBELET_EXTRA_ARGS`.
        Host kubelet_flags_file: Path,
        /// Files for every node, each as its path and its text. Only root can read them. A changed
        /// drop-in of the kubelet's or containerd's unit restarts that service.
        Host node_files: IndexMap<FilePath, Box<String>>,
        /// The same for controllers alone. A change restarts no pod; `control_plane_files` does.
        Host controller_files: IndexMap<FilePath, Box<String>>,
        /// How many seconds each wait may take, kubeadm's own included. Raise it for slow hosts.
        Host wait_timeout: u32,
        /// Your own commands, tasks and plans, to run before and after things happen to the host; see
        /// [Hooks](hooks.md).
        Host hooks: Hooks,
        /// Checks to waive. These may be kubeadm's, or keelbolt's own `NumCPU`, `Mem`, `Port-<n>`,
        /// `Clock`, `Containers`, `Disk`, `EvenEtcdMembers`, `Fapolicyd`, `Health`, `Kernel`,
        /// `MachineId`, `NameServer`, `PodRangeOverlap`, `Reachability` and `SELinux`.
        Host ignore_preflight_errors: Vec<Word>,
    }
    "Proxies" {
        /// The proxy for packages and downloads over HTTP.
        Host http_proxy: Option<Url>,
        /// The proxy for packages and downloads over HTTPS.
        Host https_proxy: Option<Url>,
        /// More hosts and ranges to reach without the proxy. Loopback, the host's subnet, the API
        /// endpoint, the pod and service ranges and the cluster's domains never use it.
        Host no_proxy: Option<Words>,
        /// Gives the runtime the proxy too, for pulling images.
        Host container_runtime_use_proxy: bool,
        /// Gives the kubelet the proxy too.
        Host kubelet_use_proxy: bool,
    }
    "The API endpoint" {
        /// How nodes reach the API. The default is `virtual_ip` if that setting is given,
        /// `external` if `controller_address` is given, and otherwise `local_proxy`.
        Cluster api_endpoint: Option<EndpointKind>,
        /// Your own load balancer or DNS name for the API. Together with `virtual_ip`, it is a name
        /// for that address.
        Cluster controller_address: Option<Endpoint>,
        /// A spare address on the controllers' subnet, which keepalived moves between them.
        Cluster virtual_ip: Option<IpAddr>,
        /// The interface that gets the virtual address. The default is the one with the host's own
        /// address.
        Host virtual_ip_interface: Option<PlainName>,
        /// The VRRP id, which must be unique on that subnet.
        Cluster virtual_router_id: u8,
        /// HAProxy's port: on each node's loopback, or on the virtual address.
        Cluster api_proxy_port: u16,
        /// The node's address. The default is the inventory's address if the host has it, and
        /// otherwise the address on its default route.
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
        /// The addresses of pods. If it is unset, a running cluster keeps its range, and a new one
        /// gets 10.244.0.0/16.
        Cluster cni_pod_cidr: Option<Ranges>,
        /// The pod network, by name. With neither this nor a manifest, a new cluster gets flannel.
        Cluster cni_provider: Option<Network>,
        /// The pod network's release. If it is unset, a running cluster keeps its release.
        Cluster cni_provider_version: Option<Version>,
        /// The pod network's manifest: a URL, or a file in the project. It replaces the named
        /// provider's.
        Cluster cni_network_provider: Option<String>,
        /// A manifest to apply before the pod network's, such as an operator.
        Cluster cni_network_preinstall: Option<String>,
        /// A manifest of RBAC rules to apply first of all.
        Cluster cni_rbac_binding: Option<String>,
        /// The archive of Cilium's installer, which renders its manifest.
        Cluster cilium_cli_source: Option<Url>,
        /// The Helm repository from which that installer takes Cilium's chart, in place of
        /// `https://helm.cilium.io`.
        Cluster cilium_chart_repository: Option<Url>,
        /// Applies the Kubernetes dashboard, which upstream has archived. No account is made for
        /// it.
        Cluster install_dashboard: bool,
        /// The dashboard's release. 2.7.0 is the last that has a manifest.
        Cluster dashboard_version: Version,
        /// The dashboard's manifest: a URL, or a file in the project.
        Cluster kubernetes_dashboard_url: Option<String>,
        /// kube-proxy's mode.
        Cluster proxy_mode: Option<ProxyMode>,
        /// Where kube-proxy serves its metrics.
        Cluster metrics_bind_address: Option<IpAddr>,
        /// kube-proxy's `conntrack.maxPerCore`.
        Cluster conntrack_max_per_core: Option<u32>,
        /// kube-proxy's `conntrack.min`.
        Cluster conntrack_min: Option<u32>,
        /// kube-proxy's `conntrack.tcpCloseWaitTimeout`.
        Cluster conntrack_tcp_wait_timeout: Option<Duration>,
        /// kube-proxy's `conntrack.tcpEstablishedTimeout`. The name is spelt as in
        /// puppetlabs-kubernetes.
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
        /// Host paths to mount in the controller manager's pod, by name.
        Host controllermanager_extra_volumes: IndexMap<Name, Box<Volume>>,
        /// Host paths to mount in the scheduler's pod, by name.
        Host scheduler_extra_volumes: IndexMap<Name, Box<Volume>>,
        /// Files that flags need, by name, each a file in the project. The control plane sees them
        /// in `/etc/kubernetes/files`.
        Host control_plane_files: IndexMap<FileName, Box<String>>,
        /// Merged deeply into kubeadm's ClusterConfiguration.
        Host kubeadm_extra_config: Map,
        /// Merged deeply into the KubeletConfiguration.
        Host kubelet_extra_config: Map,
        /// Merged deeply into the KubeProxyConfiguration.
        Cluster kube_proxy_extra_config: Map,
        /// kubeadm's own feature gates. Give a component's gates in that component's flags.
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
    "Safeguards" {
        /// Decides each [safeguard](safeguards.md) that is unset. `plain` turns them off and `safe`
        /// on, and `cis` adds the CIS benchmark's automated controls. If it is unset, a new cluster
        /// is `safe`, and one that an earlier release founded stays `plain`.
        Cluster profile: Option<Profile>,
        /// Encrypts Secrets in etcd, with a key that stays on the controllers.
        Cluster encrypt_secrets: Option<bool>,
        /// Has each API server keep a rotated audit log in `/var/log/kubernetes/audit`.
        Cluster audit_log: Option<bool>,
        /// Turns off the profiling endpoints of the control plane.
        Cluster disable_profiling: Option<bool>,
        /// Runs etcd as the user `etcd`, and not as root.
        Host etcd_own_user: Option<bool>,
        /// Has the cluster's CA sign the certificates that the kubelets serve.
        Cluster sign_kubelet_certificates: Option<bool>,
        /// Has each controller renew its own certificates before they expire.
        Cluster auto_renew_certificates: Option<bool>,
    }
    "Scheduled backups" {
        /// When each controller saves a [backup](backups.md#scheduled-backups), such as `hourly`,
        /// `*-*-* 03:00` or `never`. If it is unset, that is `daily`, or `never` with the profile
        /// `plain`.
        Host etcd_snapshot_schedule: Option<Calendar>,
        /// Where a controller saves those backups.
        Host etcd_snapshot_dir: Path,
        /// How many backups a controller keeps. It keeps at least one.
        Host etcd_snapshot_keep: u32,
        /// The bucket and folder of an S3-compatible store, to which each controller also sends its
        /// backups.
        Cluster backup_store: Option<StorePath>,
        /// The store's address. The default is Amazon's for the region.
        Cluster backup_store_endpoint: Option<Origin>,
        /// The bucket's region.
        Cluster backup_store_region: PlainName,
        /// The id of the key with which the store is used.
        Cluster backup_store_access_key: Option<Word>,
        /// The secret of that key.
        Cluster backup_store_secret_key: Option<String>,
        /// The CA of the store's certificate, in place of the system's CAs.
        Cluster backup_store_ca: Option<Pem>,
        /// How many of its backups a controller keeps in the store, at least one. The default is
        /// `etcd_snapshot_keep`.
        Cluster backup_store_keep: Option<u32>,
    }
    "Joining" {
        /// The token to join with, in place of a random one. It exists only while a run joins
        /// nodes.
        Cluster token: Option<Token>,
        /// How long the join token lasts, if a run is cut off before it deletes the token.
        Cluster ttl_duration: Duration,
        /// The pin that the cluster CA must have. With `token` and `controller_address`, workers
        /// join a cluster whose controllers are not in the inventory.
        Cluster discovery_token_hash: Option<Sha256>,
        /// A kubeconfig on the host from which a join learns the endpoint and the CA.
        Host join_discovery_file: Option<Path>,
        /// Stands for `controller_address`, `token` and `discovery_token_hash`, for workers whose
        /// controllers are not in the inventory. Unless the data gives a version, they take the
        /// cluster's.
        Host join_command: Option<JoinCommand>,
    }
    "The container runtime" {
        /// containerd, or Docker through cri-dockerd. In puppetlabs-kubernetes the default was
        /// `docker`.
        Host container_runtime: Runtime,
        /// The cgroup driver of both the runtime and the kubelet.
        Host cgroup_driver: CgroupDriver,
        /// Upstream's archive, or a package. A host that already has the package needs `package`.
        Host containerd_install_method: Method,
        /// The name of containerd's package. `containerd.io` comes from Docker's repository.
        Host containerd_package_name: Word,
        /// containerd's release. If it is unset, a host keeps its release, and a new host gets
        /// 2.3.4, or the package that is on offer.
        Host containerd_version: Option<Version>,
        /// The name of containerd's archive, among that release's downloads.
        Host containerd_archive: Option<FileName>,
        /// The URL of containerd's archive.
        Host containerd_source: Option<Url>,
        /// The SHA-256 of containerd's archive. The default is that of upstream's file; see
        /// [Downloads](downloads.md).
        Host containerd_archive_checksum: Option<Sha256>,
        /// The release of runc that is installed with containerd's archive. If it is unset, a host
        /// keeps its release, and a new host gets 1.4.3.
        Host runc_version: Option<Version>,
        /// The URL of runc.
        Host runc_source: Option<Url>,
        /// The SHA-256 of runc. The default is that of upstream's file; see
        /// [Downloads](downloads.md).
        Host runc_source_checksum: Option<Sha256>,
        /// containerd's socket.
        Host containerd_socket: Path,
        /// The pause image. The default is the one that kubeadm names.
        Host containerd_sandbox_image: Option<Word>,
        /// The runtime for pods that name none.
        Host containerd_default_runtime_name: OciRuntime,
        /// By registry: `mirrors.endpoint`; `tls` with `ca_file`, `cert_file`, `key_file`,
        /// `insecure_skip_verify`; `auth` with `username`, `password`.
        Host containerd_plugins_registry: IndexMap<Word, Box<Registry>>,
        /// Where containerd keeps images and containers, in place of `/var/lib/containerd`. It
        /// cannot change once the host is a node.
        Host containerd_data_root: Option<Path>,
        /// Merged into containerd's `config.toml`; see [The container runtime](runtime.md#configuring-containerd).
        Host containerd_extra_config: Map,
        /// A file in the project to use as `config.toml`, in place of the one that keelbolt writes.
        Host containerd_config_source: Option<String>,
    }
    "Docker" {
        /// Installs and configures Docker, where it is the runtime. cri-dockerd is installed either
        /// way.
        Host manage_docker: bool,
        /// Docker's package.
        Host docker_package_name: Word,
        /// The version of Docker's package.
        Host docker_version: Option<Word>,
        /// Docker's apt repository. The default is upstream's for the host's system.
        Host docker_apt_location: Option<Url>,
        /// The suite in Docker's apt repository. The default is the system's code name.
        Host docker_apt_release: Option<Word>,
        /// The components of Docker's apt repository.
        Host docker_apt_repos: Words,
        /// The fingerprint that Docker's key must have.
        Host docker_key_id: Fingerprint,
        /// The URL of Docker's apt key. The default is `gpg` in the repository.
        Host docker_key_source: Option<Url>,
        /// Docker's rpm repository.
        Host docker_yum_baseurl: Option<Url>,
        /// The URL of Docker's rpm key.
        Host docker_yum_gpgkey: Option<Url>,
        /// `storage-driver` in `daemon.json`.
        Host docker_storage_driver: Word,
        /// The size at which a container's log is rotated.
        Host docker_log_max_size: Word,
        /// How many log files are kept for each container.
        Host docker_log_max_file: u32,
        /// More settings for `daemon.json`: a map, or JSON members as text.
        Host docker_extra_daemon_config: Option<Value>,
        /// cri-dockerd's release. If it is unset, a host keeps its release, and a new host gets
        /// 0.3.26.
        Host cri_dockerd_version: Option<Version>,
        /// The URL of cri-dockerd's archive.
        Host cri_dockerd_source: Option<Url>,
        /// The SHA-256 of cri-dockerd's archive. The default is that of upstream's file; see
        /// [Downloads](downloads.md).
        Host cri_dockerd_checksum: Option<Sha256>,
    }
    "etcd" {
        /// Runs etcd on the controllers. With false, the API servers use the etcd at `etcd_peers`.
        Cluster manage_etcd: bool,
        /// Upstream's archive (also written `wget`), or a package.
        Host etcd_install_method: Method,
        /// The name of etcd's package. It must hold 3.5.24 or later.
        Host etcd_package_name: Word,
        /// etcd's release. If it is unset, members keep their release, and a new cluster gets
        /// 3.6.14.
        Host etcd_version: Option<Version>,
        /// The name of etcd's archive, among that release's downloads.
        Host etcd_archive: Option<FileName>,
        /// The URL of etcd's archive.
        Host etcd_source: Option<Url>,
        /// The SHA-256 of etcd's archive. The default is that of upstream's file; see
        /// [Downloads](downloads.md).
        Host etcd_archive_checksum: Option<Sha256>,
        /// The member's name. The default is its name in `etcd_initial_cluster`, or else the node's
        /// name.
        Host etcd_hostname: Option<Word>,
        /// The member's address. The default is the node's address.
        Host etcd_ip: Option<IpAddr>,
        /// The founding members. The default is the controllers among the targets. It counts only
        /// when etcd is founded.
        Cluster etcd_initial_cluster: Option<Members>,
        /// With `existing`, the founding members join an etcd cluster to which you have added them
        /// by hand.
        Host etcd_initial_cluster_state: ClusterState,
        /// A domain whose SRV records list the founding members.
        Cluster etcd_discovery_srv: Option<Name>,
        /// The addresses of an etcd that lives elsewhere. With `manage_etcd`, it must name the
        /// founders.
        Cluster etcd_peers: Option<Vec<IpAddr>>,
        /// Where a member keeps its data.
        Host etcd_data_dir: Path,
        /// Where a member serves its metrics.
        Host etcd_listen_metric_urls: Option<Words>,
        /// How history is compacted.
        Host etcd_compaction_method: Compaction,
        /// How much history is kept. 0 leaves that to the API server.
        Host etcd_compaction_retention: Word,
        /// How many write-ahead logs are kept.
        Host etcd_max_wals: u32,
        /// The largest request.
        Host etcd_max_request_bytes: u32,
        /// The size, in MiB, at which etcd's database takes no more writes. If it is unset, that is
        /// etcd's own 2048.
        Cluster etcd_quota_megabytes: Option<u32>,
        /// More of etcd's environment variables, such as `ETCD_ELECTION_TIMEOUT: 5000`. One that
        /// keelbolt sets itself is refused.
        Host etcd_extra_variables: EtcdVariables,
    }
    "Tools" {
        /// Helm's release, 3 or later. If it is unset, a controller keeps its release, and a new
        /// one gets 4.2.4.
        Cluster helm_version: Option<Version>,
        /// Where Helm's archives and their checksums are, under upstream's names.
        Host helm_mirror: Url,
        /// The URL of Helm's archive, in place of the mirror's.
        Host helm_source: Option<Url>,
        /// The SHA-256 of Helm's archive. The default is that of upstream's file. For a mirror of
        /// yours, it is read from the file beside the archive.
        Host helm_archive_checksum: Option<Sha256>,
        /// The releases that `kubernetes::tools` keeps, by name.
        Cluster helm_releases: IndexMap<Name, Box<Release>>,
        /// Has `kubernetes::tools` apply metrics-server.
        Cluster install_metrics_server: bool,
        /// The release of metrics-server. If it is unset, a running cluster keeps its release, and
        /// a new one gets 0.8.1.
        Cluster metrics_server_version: Option<Version>,
        /// The manifest of metrics-server: a URL, or a file in the project.
        Cluster metrics_server_url: Option<String>,
        /// The image that `kubernetes::verify` runs: any with `busybox` on its path.
        Cluster verify_image: Word,
        /// Ends the founding of a cluster with the proof that `kubernetes::verify` makes.
        Cluster verify_founding: bool,
    }
    "Certificates" {
        /// Says that the certificates and keys are already in `/etc/kubernetes/pki`. keelbolt then
        /// makes and writes none.
        Cluster delegated_pki: bool,
        /// The certificate of the cluster's CA. This pair and those below come from the data, or
        /// else from a controller, or else keelbolt makes them.
        Cluster kubernetes_ca_crt: Option<Pem>,
        /// The key of the cluster's CA.
        Cluster kubernetes_ca_key: Option<Pem>,
        /// The front proxy's CA.
        Cluster kubernetes_front_proxy_ca_crt: Option<Pem>,
        /// The key of the front proxy's CA.
        Cluster kubernetes_front_proxy_ca_key: Option<Pem>,
        /// The public key that checks service accounts' tokens.
        Cluster sa_pub: Option<Pem>,
        /// The key that signs service accounts' tokens.
        Cluster sa_key: Option<Pem>,
        /// etcd's CA.
        Cluster etcd_ca_crt: Option<Pem>,
        /// The key of etcd's CA.
        Cluster etcd_ca_key: Option<Pem>,
        /// The certificate that an etcd member shows to clients.
        Host etcdserver_crt: Option<Pem>,
        /// The key of `etcdserver_crt`.
        Host etcdserver_key: Option<Pem>,
        /// The certificate that an etcd member shows to other members.
        Host etcdpeer_crt: Option<Pem>,
        /// The key of `etcdpeer_crt`.
        Host etcdpeer_key: Option<Pem>,
        /// The API server's certificate for etcd.
        Host etcdclient_crt: Option<Pem>,
        /// The key of `etcdclient_crt`.
        Host etcdclient_key: Option<Pem>,
    }
}
