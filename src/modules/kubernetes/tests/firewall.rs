//! Who gets through a node's firewall, and what a pod range must keep clear of.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Site, map_of, messages, parsed};
use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::node::Node;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::{addons, config, firewall, peers};

const CP1: usize = 0;
const W1: usize = 3;

fn cluster(data: &str) -> Desired {
    Site {
        data: map_of(data),
        ..Site::default()
    }
    .desired()
    .unwrap()
}

/// `more` holds further sections of its probe.
fn place(cluster: &mut Desired, at: usize, link: &str, more: &str) {
    cluster.hosts[at].address = link.split('/').next().unwrap().parse().unwrap();
    cluster.hosts[at].probe = parsed(&format!("\n@@ addresses\n2: eth0 inet {link}{more}"));
}

fn node(name: &str, address: &str) -> Node {
    Node {
        name: name.into(),
        addresses: vec![address.parse().unwrap()],
        ..Node::default()
    }
}

fn rules(cluster: &Desired, host: &Host) -> Map {
    Value::encode(&firewall::rules(cluster, host)).to_map()
}

fn values(input: &Map, list: &str) -> Vec<String> {
    input[list]
        .items()
        .iter()
        .map(|rule| rule.get("value").to_string())
        .collect()
}

fn rule(input: &Map, traffic: &str) -> Value {
    let rules = input["firewall_limited"].items();
    rules
        .iter()
        .find(|rule| rule.get("value").as_str() == Some(traffic))
        .cloned()
        .unwrap_or_default()
}

fn sources(cluster: &Desired, at: usize, traffic: &str) -> String {
    rule(&rules(cluster, &cluster.hosts[at]), traffic)
        .get("sources")
        .to_string()
}

#[test]
fn only_public_ports_and_the_pod_range_are_open_to_everyone() {
    let cluster = cluster("{cni_provider: calico, virtual_ip: 10.0.0.100}");
    let input = rules(&cluster, &cluster.hosts[CP1]);
    let public =
        "10250/tcp 10256/tcp 30000-32767/tcp 30000-32767/udp 6443/tcp 7443/tcp 10.244.0.0/16";
    assert_eq!(values(&input, "firewall").join(" "), public);
    assert_eq!(
        values(&input, "firewall_limited").join(" "),
        "2379-2380/tcp vrrp 179/tcp 5473/tcp 4789/udp 4"
    );
    assert_eq!(sources(&cluster, CP1, "2379-2380/tcp"), "10.0.0.0/24");
    assert_eq!(
        sources(&cluster, CP1, "4"),
        "10.0.0.0/24",
        "Calico is told the node's address"
    );
}

#[test]
fn nodes_in_other_subnets_are_admitted_by_address() {
    let mut cluster = cluster("node_cidrs: [198.51.100.0/24]");
    place(&mut cluster, 2, "10.3.0.3/24", "");
    place(&mut cluster, W1, "10.4.0.4/32", "");
    let two_links = Node {
        announced: vec!["192.0.2.5".parse().unwrap()],
        ..node("w2", "10.0.0.5")
    };
    cluster.nodes = Some(Arc::new([two_links, node("w3", "198.51.100.6")]));
    assert_eq!(
        sources(&cluster, CP1, "8472/udp"),
        "10.0.0.0/24 10.3.0.3 10.4.0.4 192.0.2.5 198.51.100.0/24"
    );
    assert_eq!(
        sources(&cluster, CP1, "2379-2380/tcp"),
        "10.0.0.0/24 10.3.0.3 198.51.100.0/24"
    );
    assert_eq!(
        sources(&cluster, W1, "8472/udp"),
        "10.0.0.1 10.0.0.2 10.0.0.5 10.3.0.3 192.0.2.5 198.51.100.0/24"
    );
}

#[test]
fn a_sites_own_network_is_admitted_on_the_interface_of_the_default_route() {
    let cluster = Site {
        data: map_of("cni_provider: none"),
        facts: map_of("networking: {ip: 10.0.1.1}"),
        ..Site::default()
    }
    .desired()
    .unwrap();
    assert_eq!(
        sources(&cluster, CP1, "8472/udp"),
        "10.0.0.0/24 10.0.1.0/24"
    );
}

#[test]
fn a_wide_rule_is_given_up_only_once_every_node_is_known() {
    let mut cluster = cluster("cni_provider: flannel");
    place(&mut cluster, CP1, "10.0.0.1/24", "\n@@ kubelet.conf\n");
    let in_use =
        |cluster: &Desired| rules(cluster, &cluster.hosts[CP1])["firewall_in_use"].to_string();
    assert!(
        in_use(&cluster).contains("8472/udp"),
        "the API server does not answer"
    );
    cluster.nodes = Some(Arc::new([node("cp1", "10.0.0.1")]));
    for closed in ["8472/udp", "2379-2380/tcp", "10.96.0.0/12"] {
        assert!(!in_use(&cluster).contains(closed), "{closed}");
    }
}

#[test]
fn the_ports_of_an_unknown_pod_network_are_narrowed_but_not_opened() {
    let cluster = cluster("cni_provider: none");
    let input = rules(&cluster, &cluster.hosts[W1]);
    assert!(rule(&input, "179/tcp").get("only_if_ours").is_true());
}

#[test]
fn a_newcomer_is_admitted_on_the_nodes_outside_its_subnet() {
    let mut cluster = cluster("{}");
    for controller in &mut cluster.hosts[..W1] {
        controller.is_target = false;
    }
    cluster.nodes = Some(Arc::new([node("cp1", "10.0.0.1"), node("w2", "10.4.0.5")]));
    let apart = |cluster: &Desired| -> Vec<String> {
        peers::nodes_that_shut_out(cluster, &[&cluster.hosts[W1]])
            .iter()
            .map(|node| node.name.clone())
            .collect()
    };
    assert_eq!(apart(&cluster), ["w2"]);
    place(&mut cluster, W1, "10.4.0.4/24", "");
    assert_eq!(apart(&cluster), ["cp1"]);
    let input = Value::encode(&config::admission_input(&cluster, &cluster.hosts[CP1])).to_map();
    assert_eq!(
        rule(&input, "8472/udp").get("sources").to_string(),
        "10.0.0.0/24 10.4.0.4 10.4.0.5"
    );
}

#[test]
fn a_worker_with_firewalld_and_no_controller_needs_the_ranges_in_its_data() {
    let problems = |data: &str, probe: &str| {
        let mut cluster = cluster(data);
        place(&mut cluster, W1, "10.0.0.4/24", probe);
        cluster.hosts.drain(..W1);
        checks::networks::firewall_without_controller(&cluster)
            .iter()
            .map(messages)
            .collect::<String>()
    };
    let said = problems("{}", "\n@@ firewalld\n");
    assert!(
        said.contains("node_cidrs") && said.contains("cni_pod_cidr"),
        "{said}"
    );
    assert_eq!(problems("{}", ""), "");
    assert_eq!(
        problems(
            "{node_cidrs: [10.0.0.0/16], cni_pod_cidr: 10.244.0.0/16}",
            "\n@@ firewalld\n"
        ),
        ""
    );
}

#[test]
fn a_new_pod_range_keeps_clear_of_subnets_routes_and_name_servers() {
    let refusal = |data: &str, probe: &str| {
        let site = Site {
            data: map_of(data),
            probe: probe.into(),
            ..Site::default()
        };
        site.admitted()
            .err()
            .map(|error| messages(&error))
            .unwrap_or_default()
    };
    let route = "\n@@ routes\ndefault via 10.0.0.254 dev eth0\n10.244.8.0/22 via 10.0.0.9 dev eth0";
    let rows = [
        (
            "\n4: tun0 inet 10.244.7.2/24",
            "overlaps the subnet 10.244.7.0/24 of tun0",
        ),
        (route, "overlaps the route to 10.244.8.0/22"),
        (
            "\n@@ routes\n10.0.0.0/8 via 10.0.0.9 dev eth0",
            "overlaps the route to 10.0.0.0/8",
        ),
        (
            "\n@@ nameservers\n127.0.0.53\n10.244.0.53",
            "overlaps the name server 10.244.0.53",
        ),
    ];
    for (probe, expected) in rows {
        let said = refusal("{}", probe);
        assert!(said.contains(expected), "{expected}: {said}");
    }
    assert_eq!(
        refusal("ignore_preflight_errors: [PodRangeOverlap]", route),
        ""
    );
    let unrelated = "\n4: tunl0@NONE inet 10.244.7.1/32\n@@ routes\n0.0.0.0/1 via 10.8.0.1 dev \
             tun0\nblackhole 10.244.7.0/26 proto bird\n10.244.1.0/24 via 10.244.1.0 dev \
             flannel.1 onlink\n10.244.2.0/24 via 10.0.0.4 dev eth0\n10.244.3.0/26 via 10.0.0.77 \
             dev eth0 proto bird";
    assert_eq!(refusal("{}", unrelated), "");
    assert!(
        !refusal("{}", &format!("{route}\n@@ kubelet.conf\n")).contains("overlaps"),
        "the cluster exists"
    );
}

#[test]
fn a_cluster_that_exists_keeps_calicos_own_range() {
    let config = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nnetworking: \
             {podSubnet: 192.168.0.0/16}";
    let mut cluster = cluster("cni_provider: calico");
    place(
        &mut cluster,
        CP1,
        "10.0.0.1/24",
        &format!("\n@@ kubelet.conf\n\n@@ config\n{config}"),
    );
    let input = rules(&cluster, &cluster.hosts[W1]);
    assert_eq!(values(&input, "firewall").last().unwrap(), "192.168.0.0/16");
}

#[test]
fn a_running_network_is_moved_to_the_nodes_addresses_only_if_it_chose_others() {
    let mut cluster = cluster("cni_provider: flannel");
    let wanted = addons::network(&cluster, cluster.first()).unwrap().settings;
    let released = wanted.replace("preferred address: the node's\n", "");
    assert_ne!(wanted, released);
    let records =
        Value::Map(map! { "items" => vec![map! { "data" => map! { "network" => &released } }] });
    let probe = format!("\n@@ kubelet.conf\n\n@@ config\n\n@@ nodes\n{{}}\n@@ records\n{records}");
    place(&mut cluster, CP1, "10.0.0.1/24", &probe);
    for (announced, expected) in [("10.0.0.5", &released), ("10.0.2.15", &wanted)] {
        let node = Node {
            announced: vec![announced.parse().unwrap()],
            ..node("w2", "10.0.0.5")
        };
        cluster.nodes = Some(Arc::new([node]));
        assert_eq!(
            &addons::network(&cluster, cluster.first()).unwrap().settings,
            expected
        );
    }
}

#[test]
fn a_pod_networks_port_is_tried_only_where_the_network_does_not_run_yet() {
    let mut cluster = cluster("cni_provider: calico");
    place(
        &mut cluster,
        CP1,
        "10.0.0.1/24",
        "\n@@ kubelet.conf\n\n@@ config\n",
    );
    let tried_on = |name: &str| {
        let connections = checks::ports::needed(&cluster, |_, to| to.name == name);
        BTreeSet::from_iter(connections.iter().map(|it| it.port.number))
    };
    assert_eq!(tried_on("cp1"), [2379, 2380, 6443, 10250].into());
    assert_eq!(tried_on("w1"), [179, 10250].into());
}
