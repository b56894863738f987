//! The table of pod networks. Everything that keelbolt knows of one stands in its row.

mod edits;

use indexmap::IndexSet;
use ipnet::IpNet;

use super::version::Version;
use crate::base::value::Value;

pub struct PodNetwork {
    /// Its value of `kubernetes::cni_provider`.
    pub name: &'static str,
    /// The release that a new cluster gets where the data names none.
    pub default_version: Version,
    /// The URLs of a release's manifests, in the order in which they are applied.
    manifests: fn(Version) -> Vec<String>,
    /// The URL of a program that prints the manifest, for a network that publishes none.
    pub installer: Option<fn(architecture: &str) -> String>,
    /// The pod range that its manifests ship with.
    pub upstream_pod_range: &'static str,
    /// Puts the cluster's pod ranges into an object, if that is the object which holds them.
    set_pod_ranges: fn(&mut Value, &[IpNet]),
    /// Makes it send from each node's own address, unless the object already chooses an address.
    use_node_address: fn(&mut Value),
    /// Whether keelbolt can set it up with an IPv6 range.
    pub takes_ipv6: bool,
    /// Where its pods run.
    namespace: &'static str,
    /// The ports and IP protocols that its nodes use. Most take any packet, with no login.
    pub traffic: &'static [&'static str],
    /// Those of the ports that it cannot do without, as its manifests ship.
    pub needed_ports: &'static [(u16, Protocol)],
    /// The address that it chooses if it is left to itself.
    pub source_address: SourceAddress,
    /// The starts of the names of the interfaces that it makes.
    interfaces: &'static [&'static str],
    /// The interfaces that a reset deletes, as extended regular expressions.
    leftover_interfaces: &'static [&'static str],
    /// The start of the names of its iptables chains.
    chains: &'static str,
    pub warning: Option<&'static str>,
    /// Oldest first: one of its minors, the last minor of Kubernetes with which upstream tests that, and
    /// the release to move to from there.
    outgrown: &'static [(u32, u32, Version)],
}

/// How a pod network chooses the address from which a node sends to the others.
#[derive(Clone, Copy)]
pub enum SourceAddress {
    NodeAddress,
    DefaultRoute,
    FirstInterface,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Tcp,
    Udp,
}

impl std::fmt::Display for Protocol {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Protocol::Tcp => "tcp",
            Protocol::Udp => "udp",
        })
    }
}

/// What a new cluster gets where the data names no range for its pods.
pub const DEFAULT_POD_RANGE: &str = "10.244.0.0/16";

const KUBE_SYSTEM: &str = "kube-system";

const FLANNEL: PodNetwork = PodNetwork {
    name: "flannel",
    default_version: Version::new(0, 28, 9),
    manifests: |version| {
        vec![release_file(
            "flannel-io/flannel",
            version,
            "kube-flannel.yml",
        )]
    },
    installer: None,
    upstream_pod_range: DEFAULT_POD_RANGE,
    set_pod_ranges: edits::set_flannel_ranges,
    use_node_address: edits::give_flannel_the_address,
    takes_ipv6: true,
    namespace: "kube-flannel",
    traffic: &["8472/udp"],
    needed_ports: &[(8472, Protocol::Udp)],
    source_address: SourceAddress::DefaultRoute,
    interfaces: &["flannel"],
    leftover_interfaces: &["flannel[.-][^:@]*"],
    chains: "FLANNEL-",
    outgrown: &[],
    warning: None,
};

const CALICO_VERSION: Version = Version::new(3, 32, 1);

const CALICO: PodNetwork = PodNetwork {
    name: "calico",
    default_version: CALICO_VERSION,
    manifests: |version| vec![calico_file(version, "calico")],
    installer: None,
    upstream_pod_range: "192.168.0.0/16",
    set_pod_ranges: edits::set_calico_ranges,
    use_node_address: edits::give_calico_the_address,
    takes_ipv6: false,
    namespace: KUBE_SYSTEM,
    traffic: &["179/tcp", "5473/tcp", "4789/udp", "4"],
    needed_ports: &[(179, Protocol::Tcp)],
    source_address: SourceAddress::FirstInterface,
    interfaces: &["cali", "tunl0", "vxlan.calico", "vxlan-v6.calico"],
    leftover_interfaces: &[r"vxlan\.calico"],
    chains: "cali-",
    outgrown: &[(29, 32, CALICO_VERSION), (31, 35, CALICO_VERSION)],
    warning: None,
};

/// The first is the default.
pub static POD_NETWORKS: &[PodNetwork] = &[
    FLANNEL,
    CALICO,
    PodNetwork {
        name: "calico-tigera",
        manifests: tigera_manifests,
        set_pod_ranges: edits::set_tigera_ranges,
        use_node_address: edits::give_tigera_the_address,
        needed_ports: &[(179, Protocol::Tcp), (5473, Protocol::Tcp)],
        namespace: "calico-system",
        ..CALICO
    },
    PodNetwork {
        name: "cilium",
        // It moves one minor at a time.
        outgrown: &[
            (17, 32, Version::new(1, 18, 14)),
            (18, 33, Version::new(1, 19, 9)),
        ],
        default_version: Version::new(1, 20, 1),
        manifests: |_| Vec::new(),
        installer: Some(|architecture| {
            let file = format!("cilium-linux-{architecture}.tar.gz");
            release_file("cilium/cilium-cli", Version::new(0, 19, 7), &file)
        }),
        upstream_pod_range: DEFAULT_POD_RANGE,
        // It takes each node's range from the Node.
        set_pod_ranges: |_, _| {},
        use_node_address: |_| {},
        takes_ipv6: false,
        needed_ports: &[(8472, Protocol::Udp)],
        namespace: KUBE_SYSTEM,
        traffic: &["8472/udp", "4240/tcp"],
        source_address: SourceAddress::NodeAddress,
        interfaces: &["cilium_"],
        leftover_interfaces: &["cilium_host", "cilium_vxlan"],
        chains: "CILIUM_",
        warning: None,
    },
    PodNetwork {
        name: "weave",
        outgrown: &[],
        default_version: Version::new(2, 9, 0),
        manifests: |version| {
            vec![release_file(
                "rajch/weave",
                version,
                "weave-daemonset-k8s-1.11.yaml",
            )]
        },
        installer: None,
        upstream_pod_range: "10.32.0.0/12",
        set_pod_ranges: edits::set_weave_ranges,
        use_node_address: |_| {},
        takes_ipv6: false,
        needed_ports: &[(6783, Protocol::Tcp)],
        namespace: KUBE_SYSTEM,
        traffic: &["6783/tcp", "6783-6784/udp"],
        source_address: SourceAddress::NodeAddress,
        interfaces: &["weave"],
        leftover_interfaces: &["weave"],
        chains: "WEAVE",
        warning: Some(
            "Weave Net's makers have closed; this is a fork that was last changed in 2024",
        ),
    },
];

/// The interfaces and chains of the bridge plugin and of kube-proxy, which go with any network.
const COMMON_INTERFACES: [&str; 2] = ["cni0", "kube-ipvs0"];
const COMMON_CHAINS: [&str; 2] = ["KUBE-", "CNI-"];

impl PodNetwork {
    /// The release to move to, if this version of Kubernetes has outgrown that release.
    pub fn successor(&self, release: Version, kubernetes: Version) -> Option<Version> {
        let (minor, last_kubernetes, successor) = self
            .outgrown
            .iter()
            .find(|(minor, ..)| release.minor <= *minor)?;
        let is_in_reach = self.installer.is_none() || release.minor == *minor;
        (kubernetes.minor > *last_kubernetes && is_in_reach).then_some(*successor)
    }

    pub fn default_row() -> &'static PodNetwork {
        &POD_NETWORKS[0]
    }

    pub fn named(name: &str) -> Option<&'static PodNetwork> {
        POD_NETWORKS.iter().find(|network| network.name == name)
    }

    pub fn manifest_urls(&self, version: Version) -> Vec<String> {
        (self.manifests)(version)
    }
}

/// Fits an object to the cluster's pod ranges. A site's own manifest may be of any network, so
/// every row looks at the object.
pub fn set_pod_ranges(object: &mut Value, ranges: &[IpNet]) {
    for network in POD_NETWORKS {
        (network.set_pod_ranges)(object, ranges);
    }
}

/// Makes a network send from each node's own address, if this is the object which decides that.
pub fn use_node_address(object: &mut Value) {
    for network in POD_NETWORKS {
        (network.use_node_address)(object);
    }
}

/// The namespaces of kubeadm's add-ons and of every pod network, with spaces between.
pub fn system_namespaces() -> String {
    let mut names = IndexSet::from([KUBE_SYSTEM]);
    names.extend(POD_NETWORKS.iter().map(|network| network.namespace));
    Vec::from_iter(names).join(" ")
}

/// The starts of the names of the interfaces that any pod network makes.
pub fn pod_interfaces() -> IndexSet<&'static str> {
    let own = POD_NETWORKS.iter().flat_map(|network| network.interfaces);
    own.chain(&COMMON_INTERFACES).copied().collect()
}

pub fn is_pod_interface(name: &str) -> bool {
    pod_interfaces().iter().any(|start| name.starts_with(start))
}

/// An extended regular expression for the interfaces that a reset deletes.
pub fn leftover_interfaces() -> String {
    let mut names = IndexSet::from(COMMON_INTERFACES);
    for network in POD_NETWORKS {
        names.extend(network.leftover_interfaces);
    }
    Vec::from_iter(names).join("|")
}

/// An extended regular expression for the iptables rules that a reset deletes.
pub fn leftover_chains() -> String {
    let mut starts = IndexSet::from(COMMON_CHAINS);
    starts.extend(POD_NETWORKS.iter().map(|network| network.chains));
    Vec::from_iter(starts).join("|")
}

fn release_file(repository: &str, version: Version, file: &str) -> String {
    format!("https://github.com/{repository}/releases/download/v{version}/{file}")
}

fn calico_file(version: Version, name: &str) -> String {
    let source = "https://raw.githubusercontent.com/projectcalico/calico";
    format!("{source}/v{version}/manifests/{name}.yaml")
}

fn tigera_manifests(version: Version) -> Vec<String> {
    let mut names = match version.minor {
        ..=29 => Vec::new(),
        30 | 31 => vec!["operator-crds"],
        _ => vec!["v1_crd_projectcalico_org"],
    };
    names.extend(["tigera-operator", "custom-resources"]);
    names
        .iter()
        .map(|name| calico_file(version, name))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::modules::kubernetes::manifest;

    fn daemon_set(name: &str, container: &str, variables: &str) -> String {
        let pod = format!("{{containers: [{{name: {container}, env: [{variables}]}}]}}");
        format!("kind: DaemonSet\nmetadata: {{name: {name}}}\nspec: {{template: {{spec: {pod}}}}}")
    }

    /// The object that holds a network's pod range, and a part of what that object must become.
    fn example(network: &str) -> (String, &'static str) {
        match network {
            "flannel" => (
                r#"{kind: ConfigMap, data: {net-conf.json: '{"Network": "10.244.0.0/16"}'}}"#
                    .into(),
                r#"\"Network\": \"10.50.0.0/16\""#,
            ),
            "calico" => (
                daemon_set("calico-node", "calico-node", "{name: A}"),
                r#"{"name":"A"},{"name":"CALICO_IPV4POOL_CIDR","value":"10.50.0.0/16"}"#,
            ),
            "calico-tigera" => (
                "{kind: Installation, spec: {calicoNetwork: {ipPools: [{cidr: 1.0.0.0/8}]}}}"
                    .into(),
                r#"{"cidr":"10.50.0.0/16"}"#,
            ),
            "cilium" => (daemon_set("cilium", "cilium-agent", ""), r#""env":[]"#),
            "weave" => (
                daemon_set("weave-net", "weave", "{name: IPALLOC_RANGE, value: x}"),
                r#"[{"name":"IPALLOC_RANGE","value":"10.50.0.0/16"}]"#,
            ),
            other => panic!("the pod network {other} needs an example here"),
        }
    }

    #[test]
    fn a_network_is_given_the_nodes_address_unless_its_manifest_chooses_one() {
        let flannel = |variables| daemon_set("any", "kube-flannel", variables);
        let calico = |variables| daemon_set("calico-node", "calico-node", variables);
        let tigera = |more: &str| {
            format!(
                "{{kind: Installation, spec: {{calicoNetwork: {{ipPools: [{{cidr: 1.0.0.0/8}}], {more}}}}}}}"
            )
        };
        let rows = [
            (
                flannel(""),
                flannel("{name: FLANNELD_IFACE}"),
                "--iface=$(POD_IP)",
            ),
            (
                flannel(""),
                flannel("").replace("env: []", "args: [--iface-regex=e]"),
                "status.podIP",
            ),
            (
                calico(""),
                calico("{name: IP_AUTODETECTION_METHOD}"),
                "kubernetes-internal-ip",
            ),
            (
                tigera(""),
                tigera("nodeAddressAutodetectionV4: {interface: e}"),
                "NodeInternalIP",
            ),
        ];
        for (open, chosen, expected) in rows {
            let edited = |text: &str| {
                let mut object = manifest::documents(text, "t").unwrap().remove(0);
                use_node_address(&mut object);
                object.to_json()
            };
            assert!(edited(&open).contains(expected), "{open}");
            assert!(!edited(&chosen).contains(expected), "{chosen}");
        }
    }

    #[test]
    fn each_pod_network_is_given_the_pod_range() {
        for network in POD_NETWORKS {
            let (text, expected) = example(network.name);
            let text = format!("# a comment\r\n---\r\n{text}\n---\n");
            let mut object = manifest::documents(&text, "t").unwrap().remove(0);
            set_pod_ranges(&mut object, &["10.50.0.0/16".parse().unwrap()]);
            assert!(object.to_json().contains(expected), "{object}");
        }
    }

    #[test]
    fn an_outgrown_release_has_a_successor_that_it_can_reach() {
        let calico = PodNetwork::named("calico").unwrap();
        let cilium = PodNetwork::named("cilium").unwrap();
        let version = |text: &str| Version::find(text).unwrap();
        let rows = [
            (calico, "3.28.1", "1.33.4", Some("3.32.1")),
            (calico, "3.30.2", "1.35.1", None),
            (calico, "3.32.1", "1.37.0", None),
            (cilium, "1.18.2", "1.34.3", Some("1.19.9")),
            (cilium, "1.16.0", "1.34.3", None),
        ];
        for (network, release, kubernetes, expected) in rows {
            assert_eq!(
                network.successor(version(release), version(kubernetes)),
                expected.map(version)
            );
        }
    }
}
