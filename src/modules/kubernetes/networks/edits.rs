//! The edits that fit each pod network's manifest to a cluster.

use ipnet::IpNet;

use crate::base::value::{Value, map};
use crate::modules::kubernetes::manifest;

fn ipv4_range(ranges: &[IpNet]) -> Option<String> {
    ranges
        .iter()
        .find(|range| range.addr().is_ipv4())
        .map(IpNet::to_string)
}

fn ipv6_range(ranges: &[IpNet]) -> Option<String> {
    ranges
        .iter()
        .find(|range| range.addr().is_ipv6())
        .map(IpNet::to_string)
}

fn is_daemon_set(object: &Value, name: &str) -> bool {
    manifest::is_kind(object, "DaemonSet")
        && object.get("metadata").get("name").as_str() == Some(name)
}

pub fn set_flannel_ranges(object: &mut Value, ranges: &[IpNet]) {
    if !manifest::is_kind(object, "ConfigMap") {
        return;
    }
    let Some(text) = manifest::member_mut(object, &["data", "net-conf.json"]) else {
        return;
    };
    let Ok(Value::Map(mut config)) = Value::from_json(text.as_str().unwrap_or_default()) else {
        return;
    };
    match ipv4_range(ranges) {
        Some(range) => config.extend(map! { "Network" => range }),
        None => config.extend(map! { "EnableIPv4" => false }),
    }
    if let Some(range) = ipv6_range(ranges) {
        config.extend(map! { "EnableIPv6" => true, "IPv6Network" => range });
    }
    *text = Value::Map(config).to_pretty_json().into();
}

pub fn set_calico_ranges(object: &mut Value, ranges: &[IpNet]) {
    if !is_daemon_set(object, "calico-node") {
        return;
    }
    if let Some(range) = ipv4_range(ranges) {
        manifest::set_variable(object, "calico-node", "CALICO_IPV4POOL_CIDR", &range);
    }
    if let Some(range) = ipv6_range(ranges) {
        manifest::set_variable(object, "calico-node", "CALICO_IPV6POOL_CIDR", &range);
    }
}

pub fn set_tigera_ranges(object: &mut Value, ranges: &[IpNet]) {
    if !manifest::is_kind(object, "Installation") {
        return;
    }
    for pool in manifest::items_mut(object, &["spec", "calicoNetwork", "ipPools"]) {
        let Some(cidr) = manifest::member_mut(pool, &["cidr"]) else {
            continue;
        };
        let is_ipv6 = cidr.to_string().contains(':');
        let wanted = if is_ipv6 {
            ipv6_range(ranges)
        } else {
            ipv4_range(ranges)
        };
        if let Some(range) = wanted {
            *cidr = range.into();
        }
    }
}

pub fn set_weave_ranges(object: &mut Value, ranges: &[IpNet]) {
    if is_daemon_set(object, "weave-net")
        && let Some(range) = ipv4_range(ranges)
    {
        manifest::set_variable(object, "weave", "IPALLOC_RANGE", &range);
    }
}

/// A pod on the host's network has the node's address, and flannel takes an address for an
/// interface.
pub fn give_flannel_the_address(object: &mut Value) {
    const CONTAINER: &str = "kube-flannel";
    if !manifest::is_kind(object, "DaemonSet") {
        return;
    }
    let container = manifest::container(object, CONTAINER);
    let words = [
        container.get("command").texts(),
        container.get("args").texts(),
    ]
    .concat();
    let has_flag = |word: &String| word.trim_start_matches('-').starts_with("iface");
    let has_variable = |name: &String| name.starts_with("FLANNELD_IFACE");
    if words.iter().any(has_flag) || manifest::variable_names(container).iter().any(has_variable) {
        return;
    }
    let source = map! { "fieldRef" => map! { "fieldPath" => "status.podIP" } };
    manifest::put_variable(
        object,
        CONTAINER,
        map! { "name" => "POD_IP", "valueFrom" => source },
    );
    manifest::add_flag(object, CONTAINER, "--iface=$(POD_IP)");
}

pub fn give_calico_the_address(object: &mut Value) {
    const VARIABLE: &str = "IP_AUTODETECTION_METHOD";
    let names = manifest::variable_names(manifest::container(object, "calico-node"));
    if is_daemon_set(object, "calico-node") && !names.iter().any(|name| name == VARIABLE) {
        manifest::set_variable(object, "calico-node", VARIABLE, "kubernetes-internal-ip");
    }
}

pub fn give_tigera_the_address(object: &mut Value) {
    let pools = object.dig(&["spec", "calicoNetwork", "ipPools"]).items();
    let has_ipv4_pool = pools
        .iter()
        .any(|pool| pool.get("cidr").to_string().contains('.'));
    if manifest::is_kind(object, "Installation")
        && has_ipv4_pool
        && let Some(Value::Map(network)) = manifest::member_mut(object, &["spec", "calicoNetwork"])
    {
        let method = map! { "kubernetes" => "NodeInternalIP" };
        network
            .entry("nodeAddressAutodetectionV4".into())
            .or_insert(method.into());
    }
}
