# The numbers, the limits, and which controls are manual, follow the configuration cis-1.12 of Aqua Security's
# kube-bench (Apache-2.0). controls.rs says what the keys mean.
- id: "1.1.1"
  what: "The API server's manifest: mode 600 at most"
  files: {group: kube-apiserver-manifest, mode: "600"}
- id: "1.1.2"
  what: "The API server's manifest: owner root:root"
  files: {group: kube-apiserver-manifest, owner: "root:root"}
- id: "1.1.3"
  what: "The controller manager's manifest: mode 600 at most"
  files: {group: kube-controller-manager-manifest, mode: "600"}
- id: "1.1.4"
  what: "The controller manager's manifest: owner root:root"
  files: {group: kube-controller-manager-manifest, owner: "root:root"}
- id: "1.1.5"
  what: "The scheduler's manifest: mode 600 at most"
  files: {group: kube-scheduler-manifest, mode: "600"}
- id: "1.1.6"
  what: "The scheduler's manifest: owner root:root"
  files: {group: kube-scheduler-manifest, owner: "root:root"}
- id: "1.1.7"
  what: "etcd's manifest: mode 600 at most"
  files: {group: etcd-manifest, mode: "600"}
- id: "1.1.8"
  what: "etcd's manifest: owner root:root"
  files: {group: etcd-manifest, owner: "root:root"}
- id: "1.1.9"
  what: "The pod network's files: mode 600 at most"
  manual: true
  files: {group: cni, mode: "600"}
- id: "1.1.10"
  what: "The pod network's files: owner root:root"
  manual: true
  files: {group: cni, owner: "root:root"}
- id: "1.1.11"
  what: "etcd's data folder: mode 700 at most"
  files: {group: etcd-data, mode: "700"}
- id: "1.1.12"
  what: "etcd's data folder: owner etcd:etcd"
  mend: "kubernetes::etcd_own_user: true"
  files: {group: etcd-data, owner: "etcd:etcd"}
- id: "1.1.13"
  what: "The administrators' kubeconfigs: mode 600 at most"
  files: {group: admin-kubeconfig, mode: "600"}
- id: "1.1.14"
  what: "The administrators' kubeconfigs: owner root:root"
  files: {group: admin-kubeconfig, owner: "root:root"}
- id: "1.1.15"
  what: "The scheduler's kubeconfig: mode 600 at most"
  files: {group: scheduler-kubeconfig, mode: "600"}
- id: "1.1.16"
  what: "The scheduler's kubeconfig: owner root:root"
  files: {group: scheduler-kubeconfig, owner: "root:root"}
- id: "1.1.17"
  what: "The controller manager's kubeconfig: mode 600 at most"
  files: {group: controller-manager-kubeconfig, mode: "600"}
- id: "1.1.18"
  what: "The controller manager's kubeconfig: owner root:root"
  files: {group: controller-manager-kubeconfig, owner: "root:root"}
- id: "1.1.19"
  what: "The PKI folder and its files: owner root:root"
  files: {group: pki, owner: "root:root"}
- id: "1.1.20"
  what: "Certificates: mode 644 at most"
  manual: true
  files: {group: certificates, mode: "644"}
- id: "1.1.21"
  what: "Keys: mode 600 at most"
  manual: true
  files: {group: keys, mode: "600"}
- id: "1.2.1"
  what: The API refuses anonymous requests
  manual: true
  flags: {of: kube-apiserver, names: [anonymous-auth], default: "true"}
- id: "1.2.2"
  what: The API takes no tokens from a file
  flags: {of: kube-apiserver, names: [token-auth-file], unset: true}
- id: "1.2.3"
  what: Admission has DenyServiceExternalIPs
  manual: true
  flags: {of: kube-apiserver, names: [enable-admission-plugins], has: DenyServiceExternalIPs}
- id: "1.2.4"
  what: The API server logs in to kubelets
  flags: {of: kube-apiserver, names: [kubelet-client-certificate, kubelet-client-key]}
- id: "1.2.5"
  what: The API server verifies kubelets
  mend: "kubernetes::profile: cis"
  flags: {of: kube-apiserver, names: [kubelet-certificate-authority]}
- id: "1.2.6"
  what: The API does not allow everything
  flags: {of: kube-apiserver, names: [authorization-mode], default: AlwaysAllow, lacks: AlwaysAllow}
- id: "1.2.7"
  what: The API has the Node authorizer
  flags: {of: kube-apiserver, names: [authorization-mode], has: Node}
- id: "1.2.8"
  what: The API has RBAC
  flags: {of: kube-apiserver, names: [authorization-mode], has: RBAC}
- id: "1.2.9"
  what: Admission has EventRateLimit
  manual: true
  flags: {of: kube-apiserver, names: [enable-admission-plugins], has: EventRateLimit}
- id: "1.2.10"
  what: Admission lacks AlwaysAdmit
  flags: {of: kube-apiserver, names: [enable-admission-plugins], lacks: AlwaysAdmit}
- id: "1.2.11"
  what: Admission has AlwaysPullImages
  manual: true
  flags: {of: kube-apiserver, names: [enable-admission-plugins], has: AlwaysPullImages}
- id: "1.2.12"
  what: Admission keeps ServiceAccount
  flags: {of: kube-apiserver, names: [disable-admission-plugins], lacks: ServiceAccount}
- id: "1.2.13"
  what: Admission keeps NamespaceLifecycle
  flags: {of: kube-apiserver, names: [disable-admission-plugins], lacks: NamespaceLifecycle}
- id: "1.2.14"
  what: Admission has NodeRestriction
  flags: {of: kube-apiserver, names: [enable-admission-plugins], has: NodeRestriction}
- id: "1.2.15"
  what: The API server's profiling is off
  mend: "kubernetes::disable_profiling: true"
  flags: {of: kube-apiserver, names: [profiling], default: "true", is: "false"}
- id: "1.2.16"
  what: There is an audit log
  mend: "kubernetes::audit_log: true"
  flags: {of: kube-apiserver, names: [audit-log-path]}
- id: "1.2.17"
  what: Audit logs are kept for 30 days or more
  mend: "kubernetes::audit_log: true"
  flags: {of: kube-apiserver, names: [audit-log-maxage], least: 30}
- id: "1.2.18"
  what: 10 or more old audit logs are kept
  mend: "kubernetes::audit_log: true"
  flags: {of: kube-apiserver, names: [audit-log-maxbackup], least: 10}
- id: "1.2.19"
  what: An audit log may reach 100 MB or more
  mend: "kubernetes::audit_log: true"
  flags: {of: kube-apiserver, names: [audit-log-maxsize], least: 100}
- id: "1.2.20"
  what: Requests have a fitting timeout
  manual: true
  flags: {of: kube-apiserver, names: [request-timeout], default: "1m"}
- id: "1.2.21"
  what: A deleted token is refused
  flags: {of: kube-apiserver, names: [service-account-lookup], default: "true", is: "true"}
- id: "1.2.22"
  what: Tokens are checked with a key of their own
  flags: {of: kube-apiserver, names: [service-account-key-file]}
- id: "1.2.23"
  what: The API server logs in to etcd
  flags: {of: kube-apiserver, names: [etcd-certfile, etcd-keyfile]}
- id: "1.2.24"
  what: The API is served with a given certificate
  flags: {of: kube-apiserver, names: [tls-cert-file, tls-private-key-file]}
- id: "1.2.25"
  what: The API verifies clients' certificates
  flags: {of: kube-apiserver, names: [client-ca-file]}
- id: "1.2.26"
  what: The API server verifies etcd
  flags: {of: kube-apiserver, names: [etcd-cafile]}
- id: "1.2.27"
  what: Data at rest is encrypted
  manual: true
  mend: "kubernetes::encrypt_secrets: true"
  flags: {of: kube-apiserver, names: [encryption-provider-config]}
- id: "1.2.28"
  what: That encryption has a strong provider
  manual: true
  mend: "kubernetes::encrypt_secrets: true"
  special: encryption-provider
- id: "1.2.29"
  what: The API offers only strong ciphers
  manual: true
  flags: {of: kube-apiserver, names: [tls-cipher-suites]}
- id: "1.2.30"
  what: Pods' tokens do not outlive their expiry
  mend: "kubernetes::profile: cis"
  flags: {of: kube-apiserver, names: [service-account-extend-token-expiration], default: "true", is: "false"}
- id: "1.3.1"
  what: Ended pods are collected in good time
  manual: true
  flags: {of: kube-controller-manager, names: [terminated-pod-gc-threshold], default: "12500"}
- id: "1.3.2"
  what: The controller manager's profiling is off
  mend: "kubernetes::disable_profiling: true"
  flags: {of: kube-controller-manager, names: [profiling], default: "true", is: "false"}
- id: "1.3.3"
  what: Each controller has an account of its own
  flags: {of: kube-controller-manager, names: [use-service-account-credentials], default: "false", is: "true"}
- id: "1.3.4"
  what: The controller manager has a key for tokens
  flags: {of: kube-controller-manager, names: [service-account-private-key-file]}
- id: "1.3.5"
  what: Pods are given the cluster's CA
  flags: {of: kube-controller-manager, names: [root-ca-file]}
- id: "1.3.6"
  what: Kubelets' serving certificates can rotate
  flags: {of: kube-controller-manager, names: [feature-gates], lacks: RotateKubeletServerCertificate=false}
- id: "1.3.7"
  what: The controller manager listens on loopback
  flags: {of: kube-controller-manager, names: [bind-address], default: "0.0.0.0", is: "127.0.0.1"}
- id: "1.4.1"
  what: The scheduler's profiling is off
  mend: "kubernetes::disable_profiling: true"
  flags: {of: kube-scheduler, names: [profiling], default: "true", is: "false"}
- id: "1.4.2"
  what: The scheduler listens on loopback
  flags: {of: kube-scheduler, names: [bind-address], default: "0.0.0.0", is: "127.0.0.1"}
- id: "2.1"
  what: etcd serves clients over TLS
  flags: {of: etcd, names: [cert-file, key-file]}
- id: "2.2"
  what: etcd demands clients' certificates
  flags: {of: etcd, names: [client-cert-auth], default: "false", is: "true"}
- id: "2.3"
  what: etcd signs no certificate itself for clients
  flags: {of: etcd, names: [auto-tls], default: "false", is: "false"}
- id: "2.4"
  what: etcd serves peers over TLS
  flags: {of: etcd, names: [peer-cert-file, peer-key-file]}
- id: "2.5"
  what: etcd demands peers' certificates
  flags: {of: etcd, names: [peer-client-cert-auth], default: "false", is: "true"}
- id: "2.6"
  what: etcd signs no certificate itself for peers
  flags: {of: etcd, names: [peer-auto-tls], default: "false", is: "false"}
- id: "2.7"
  what: etcd has a CA of its own
  manual: true
  mend: "kubernetes::etcd_ca_crt"
  flags: {of: etcd, names: [trusted-ca-file]}
- id: "3.1.1"
  what: People do not log in with client certificates
  manual: true
- id: "3.1.2"
  what: People do not log in with service accounts' tokens
  manual: true
- id: "3.1.3"
  what: People do not log in with bootstrap tokens
  manual: true
- id: "3.2.1"
  what: There is an audit policy
  manual: true
  mend: "kubernetes::audit_log: true"
  flags: {of: kube-apiserver, names: [audit-policy-file]}
- id: "3.2.2"
  what: That policy covers what matters
  manual: true
  flags: {of: kube-apiserver, names: [audit-policy-file]}
- id: "4.1.1"
  what: "The kubelet's unit: mode 600 at most"
  mend: "kubernetes::profile: cis"
  files: {group: kubelet-unit, mode: "600"}
- id: "4.1.2"
  what: "The kubelet's unit: owner root:root"
  files: {group: kubelet-unit, owner: "root:root"}
- id: "4.1.3"
  what: "kube-proxy's kubeconfig, if a file: mode 600 at most"
  manual: true
- id: "4.1.4"
  what: "kube-proxy's kubeconfig, if a file: owner root:root"
  manual: true
- id: "4.1.5"
  what: "The kubelet's kubeconfig: mode 600 at most"
  files: {group: kubelet-kubeconfig, mode: "600"}
- id: "4.1.6"
  what: "The kubelet's kubeconfig: owner root:root"
  files: {group: kubelet-kubeconfig, owner: "root:root"}
- id: "4.1.7"
  what: "The kubelet's CA file: mode 644 at most"
  manual: true
  files: {group: kubelet-ca, mode: "644"}
- id: "4.1.8"
  what: "The kubelet's CA file: owner root:root"
  manual: true
  files: {group: kubelet-ca, owner: "root:root"}
- id: "4.1.9"
  what: "The kubelet's configuration: mode 600 at most"
  mend: "kubernetes::profile: cis"
  files: {group: kubelet-config, mode: "600"}
- id: "4.1.10"
  what: "The kubelet's configuration: owner root:root"
  files: {group: kubelet-config, owner: "root:root"}
- id: "4.2.1"
  what: The kubelet refuses anonymous requests
  flags: {of: kubelet, names: [anonymous-auth], key: authentication.anonymous.enabled, default: "true", config_default: "false", is: "false"}
- id: "4.2.2"
  what: The kubelet does not allow everything
  flags: {of: kubelet, names: [authorization-mode], key: authorization.mode, default: AlwaysAllow, config_default: Webhook, lacks: AlwaysAllow}
- id: "4.2.3"
  what: The kubelet verifies clients' certificates
  flags: {of: kubelet, names: [client-ca-file], key: authentication.x509.clientCAFile}
- id: "4.2.4"
  what: The kubelet's read-only port is closed
  manual: true
  flags: {of: kubelet, names: [read-only-port], key: readOnlyPort, default: "10255", config_default: "0"}
- id: "4.2.5"
  what: Idle streams to the kubelet time out
  manual: true
  flags: {of: kubelet, names: [streaming-connection-idle-timeout], key: streamingConnectionIdleTimeout}
- id: "4.2.6"
  what: The kubelet keeps its iptables chains
  flags: {of: kubelet, names: [make-iptables-util-chains], key: makeIPTablesUtilChains, default: "true", is: "true"}
- id: "4.2.7"
  what: The node has its host's name
  manual: true
  flags: {of: kubelet, names: [hostname-override]}
- id: "4.2.8"
  what: The kubelet may record enough events
  manual: true
  flags: {of: kubelet, names: [event-qps], key: eventRecordQPS, default: "50"}
- id: "4.2.9"
  what: The kubelet serves a trusted certificate
  manual: true
  mend: "kubernetes::sign_kubelet_certificates: true"
  flags: {of: kubelet, names: [rotate-server-certificates], key: serverTLSBootstrap, default: "false"}
- id: "4.2.10"
  what: The kubelet rotates its client certificate
  flags: {of: kubelet, names: [rotate-certificates], key: rotateCertificates, default: "false", is: "true"}
- id: "4.2.11"
  what: The kubelet may rotate its serving certificate
  manual: true
  flags: {of: kubelet, names: [feature-gates], key: featureGates}
- id: "4.2.12"
  what: The kubelet offers only strong ciphers
  manual: true
  flags: {of: kubelet, names: [tls-cipher-suites], key: tlsCipherSuites}
- id: "4.2.13"
  what: A pod's processes are limited
  manual: true
  flags: {of: kubelet, names: [pod-max-pids], key: podPidsLimit}
- id: "4.2.14"
  what: Pods get a seccomp profile by default
  manual: true
  flags: {of: kubelet, names: [seccomp-default], key: seccompDefault, default: "false"}
- id: "4.3.1"
  what: kube-proxy serves its metrics on loopback
  mend: "kubernetes::metrics_bind_address"
  special: proxy-metrics
- id: "5.1.1"
  what: Few are bound to cluster-admin
  manual: true
- id: "5.1.2"
  what: Few may read Secrets
  manual: true
- id: "5.1.3"
  what: Few roles have wildcards
  manual: true
- id: "5.1.4"
  what: Few may create pods
  manual: true
- id: "5.1.5"
  what: Nothing runs as a default service account
  manual: true
- id: "5.1.6"
  what: Only pods that need a token mount one
  manual: true
- id: "5.1.7"
  what: "Nobody is in the group system:masters"
  manual: true
- id: "5.1.8"
  what: Few may bind, impersonate or escalate
  manual: true
- id: "5.1.9"
  what: Few may create PersistentVolumes
  manual: true
- id: "5.1.10"
  what: Few may use a node's proxy
  manual: true
- id: "5.1.11"
  what: Few may approve certificate requests
  manual: true
- id: "5.1.12"
  what: Few may change webhooks
  manual: true
- id: "5.1.13"
  what: Few may create service accounts' tokens
  manual: true
- id: "5.2.1"
  what: Some policy admits or refuses pods
  manual: true
- id: "5.2.2"
  what: Few privileged containers are admitted
  manual: true
- id: "5.2.3"
  what: Few pods share the host's process ids
  manual: true
- id: "5.2.4"
  what: Few pods share the host's IPC
  manual: true
- id: "5.2.5"
  what: Few pods share the host's network
  manual: true
- id: "5.2.6"
  what: Few containers may gain privileges
  manual: true
- id: "5.2.7"
  what: Few containers run as root
  manual: true
- id: "5.2.8"
  what: Few containers have NET_RAW
  manual: true
- id: "5.2.9"
  what: Few containers have capabilities
  manual: true
- id: "5.2.10"
  what: Few HostProcess containers are admitted
  manual: true
- id: "5.2.11"
  what: Few pods mount the host's paths
  manual: true
- id: "5.2.12"
  what: Few pods take the host's ports
  manual: true
- id: "5.3.1"
  what: The pod network enforces NetworkPolicies
  manual: true
- id: "5.3.2"
  what: Each namespace has a NetworkPolicy
  manual: true
- id: "5.4.1"
  what: Secrets reach pods as files, not variables
  manual: true
- id: "5.4.2"
  what: An outside store for secrets was weighed
  manual: true
- id: "5.5.1"
  what: A webhook checks where images come from
  manual: true
- id: "5.6.1"
  what: Namespaces keep the teams apart
  manual: true
- id: "5.6.2"
  what: Pods name a seccomp profile
  manual: true
- id: "5.6.3"
  what: Pods have a security context
  manual: true
- id: "5.6.4"
  what: Nothing runs in the namespace default
  manual: true
