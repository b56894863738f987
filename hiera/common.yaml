# The defaults of the kubernetes module. docs/settings.md says what each setting does.
lookup_options:
  '^kubernetes::(token|join_command|sa_key|.*_ca_key|etcd(server|peer|client)_key|backup_store_.*_key)$': { convert_to: Sensitive }
  '^openstack::(keystone_password|application_credential_secret|agent_key_private)$': { convert_to: Sensitive }

# The options above reach only modules that have a key here. This one's other defaults are in src/modules/openstack/settings.rs.
openstack::create_networks: false

kubernetes::kubernetes_cluster_name: kubernetes
kubernetes::node_extra_taints: []
kubernetes::schedule_on_controller: false

kubernetes::pin_packages: true
kubernetes::create_repos: true
kubernetes::package_mirror: https://pkgs.k8s.io
kubernetes::kubernetes_apt_release: /
kubernetes::kubernetes_apt_repos: ''
kubernetes::kubernetes_key_id: DE15B14486CD377B9E876E1A234654DA9A296436
kubernetes::image_repository: registry.k8s.io

kubernetes::disable_swap: true
kubernetes::manage_kernel_modules: true
kubernetes::manage_sysctl_settings: true
kubernetes::manage_firewall: true
kubernetes::node_cidrs: []
kubernetes::selinux_mode: permissive
kubernetes::kubelet_flags_file: /etc/default/kubelet
kubernetes::node_files: {}
kubernetes::controller_files: {}
kubernetes::wait_timeout: 600
kubernetes::ignore_preflight_errors: []

kubernetes::container_runtime_use_proxy: false
kubernetes::kubelet_use_proxy: false

kubernetes::virtual_router_id: 51
kubernetes::api_proxy_port: 7443
kubernetes::kube_api_bind_port: 6443
kubernetes::apiserver_cert_extra_sans: []

kubernetes::service_cidr: 10.96.0.0/12
kubernetes::dns_domain: cluster.local
kubernetes::install_dashboard: false
kubernetes::dashboard_version: 2.7.0

kubernetes::apiserver_extra_arguments: []
kubernetes::controllermanager_extra_arguments: []
kubernetes::scheduler_extra_arguments: []
kubernetes::kubelet_extra_arguments: []
kubernetes::apiserver_extra_volumes: {}
kubernetes::controllermanager_extra_volumes: {}
kubernetes::scheduler_extra_volumes: {}
kubernetes::control_plane_files: {}
kubernetes::kubeadm_extra_config: {}
kubernetes::kubelet_extra_config: {}
kubernetes::kube_proxy_extra_config: {}
kubernetes::feature_gates: {}
kubernetes::skip_phases_join: []
kubernetes::ttl_duration: 1h

kubernetes::container_runtime: cri_containerd
kubernetes::cgroup_driver: systemd
kubernetes::containerd_install_method: archive
kubernetes::containerd_package_name: containerd.io
kubernetes::containerd_socket: /run/containerd/containerd.sock
kubernetes::containerd_default_runtime_name: runc
kubernetes::containerd_plugins_registry: {}
kubernetes::containerd_extra_config: {}

kubernetes::manage_docker: true
kubernetes::docker_package_name: docker-ce
kubernetes::docker_apt_repos: stable
kubernetes::docker_key_id: 9DC858229FC7DD38854AE2D88D81803C0EBFCD88
kubernetes::docker_storage_driver: overlay2
kubernetes::docker_log_max_size: 100m
kubernetes::docker_log_max_file: 1

kubernetes::manage_etcd: true
kubernetes::etcd_install_method: wget
kubernetes::etcd_package_name: etcd
kubernetes::etcd_initial_cluster_state: new
kubernetes::etcd_data_dir: /var/lib/etcd
kubernetes::etcd_compaction_method: periodic
kubernetes::etcd_compaction_retention: '0'
kubernetes::etcd_max_wals: 5
kubernetes::etcd_max_request_bytes: 1572864
kubernetes::etcd_extra_variables: {}
kubernetes::etcd_snapshot_dir: /var/backups/etcd
kubernetes::etcd_snapshot_keep: 14
kubernetes::backup_store_region: us-east-1

kubernetes::delegated_pki: false

kubernetes::hooks: {}
kubernetes::bundle_images: []
kubernetes::helm_mirror: https://get.helm.sh
kubernetes::helm_releases: {}
kubernetes::install_metrics_server: true
kubernetes::verify_image: registry.k8s.io/e2e-test-images/busybox:1.36.1-1
kubernetes::verify_founding: true
