//! Imports DCAE's components, and the topics, feeds and policies that they relate to.

use super::add_entry;
use crate::base::value::{Map, Value, map};
use crate::modules::blueprint::functions::is_call;
use crate::modules::blueprint::import::{Import, NO_COUNTERPART};
use crate::modules::blueprint::source::Node;
use crate::modules::workloads::Kind;

/// The properties of a topic that are imported.
const TOPIC: [&str; 8] = [
    "topic_name",
    "topic_description",
    "txenable",
    "tnxEnabled",
    "replication_case",
    "global_mr_url",
    "useExisting",
    "fqtn",
];

/// The properties of a feed that are imported.
const FEED: [&str; 6] = [
    "feed_name",
    "feed_version",
    "feed_description",
    "aspr_classification",
    "useExisting",
    "feed_id",
];

/// The members of a stream that are imported.
const STREAM: [&str; 11] = [
    "name",
    "type",
    "location",
    "client_role",
    "username",
    "password",
    "route",
    "scheme",
    "decompress",
    "privileged",
    "delivery_url",
];

/// What the properties that are not free-form may hold.
const MEMBERS: [(&str, &[&str]); 4] = [
    ("log_info", &["log_directory", "alternate_fb_path"]),
    ("tls_info", &["use_tls", "cert_directory"]),
    (
        "msb_registration",
        &["port", "version", "url_path", "uses_ssl"],
    ),
    ("resource_config", &["limits", "requests"]),
];

/// The keys that only an operation's inputs can give.
const OF_OPERATIONS: [&str; 5] = ["envs", "ports", "volumes", "max_wait", "labels"];

const PUBLISHES: &str = "streams_publishes";
const SUBSCRIBES: &str = "streams_subscribes";

#[derive(Clone, Copy)]
pub enum NodeType {
    Component(Kind),
    Topic,
    Feed,
    /// One policy, or a filter of policies.
    Policy,
}

/// The node's type, if it is one of DCAE's.
pub fn type_of(node: &Node) -> Option<NodeType> {
    if let Some(kind) = component_kind(node) {
        Some(NodeType::Component(kind))
    } else if is_topic(node) {
        Some(NodeType::Topic)
    } else if is_feed(node) {
        Some(NodeType::Feed)
    } else if node.is("nodes.policy") || node.is("nodes.policies") {
        Some(NodeType::Policy)
    } else {
        None
    }
}

fn component_kind(node: &Node) -> Option<Kind> {
    node.types
        .iter()
        .filter(|name| name.contains(".Containerized"))
        .find_map(|name| Kind::named(name))
}

fn is_topic(node: &Node) -> bool {
    node.is("nodes.Topic") || node.is("nodes.ExistingTopic")
}

fn is_feed(node: &Node) -> bool {
    node.is("nodes.Feed") || node.is("nodes.ExistingFeed")
}

pub fn import(import: &mut Import, node: &Node, node_type: NodeType) {
    match node_type {
        NodeType::Component(kind) => import_component(import, node, kind),
        NodeType::Topic => import_channel(import, node, "dcae::topics", &TOPIC),
        NodeType::Feed => import_channel(import, node, "dcae::feeds", &FEED),
        NodeType::Policy => leave_out_policy(import, node),
    }
}

fn import_channel(import: &mut Import, node: &Node, collection: &str, known: &[&str]) {
    let mut entry = node.properties.clone();
    entry.retain(|name, _| known.contains(&name.as_str()));
    if node.is("ExistingTopic") || node.is("ExistingFeed") {
        entry.insert("existing".into(), true.into());
    }
    add_entry(import, collection, node, entry);
    import.leave_out_properties(node, known, "the bus controller is not given it");
    import.leave_out_operations(node, &[]);
    leave_out_relationships(import, node);

    let name = &node.name;
    let relates_to_it = |other: &Node| other.relationships.iter().any(|(_, to)| to == name);
    if !import.blueprint.nodes.values().any(relates_to_it) {
        let note = format!("{name} is made only once a component has a stream of that name");
        import.note(note);
    }
}

/// A policy has no entry of its own. Its id or its filter goes to the components that relate to it.
fn leave_out_policy(import: &mut Import, node: &Node) {
    import.leave_out_properties(node, &["policy_id", "policy_filter"], NO_COUNTERPART);
    import.leave_out_operations(node, &[]);
    leave_out_relationships(import, node);
    let advice = "give them in the data, or by dcae::policy_update";
    import.leave_out_of(node, "its policies' bodies", advice);
}

fn leave_out_relationships(import: &mut Import, node: &Node) {
    for (word, target) in &node.relationships {
        import.leave_out_of(node, format!("{word} {target}"), NO_COUNTERPART);
    }
}

fn import_component(import: &mut Import, node: &Node, kind: Kind) {
    let is_service = kind.takes("service_id");
    let create = used_inputs(import, node, kind, "create", |_| is_service);
    let start = used_inputs(import, node, kind, "start", |key| {
        kind != Kind::Platform || OF_OPERATIONS.contains(&key)
    });
    let mut entry = map! { "type" => kind.name() };
    entry.extend(node.properties.clone());
    merge(import, &mut entry, &create, 0);
    merge(import, &mut entry, &start, 0);

    // A list of the start inputs replaces all others. Only a service component reads any others.
    let why = if is_service {
        "the start inputs replace them"
    } else {
        "only start inputs count"
    };
    for list in ["ports", "volumes"] {
        if is_service && !start.contains_key(list) {
            continue;
        }
        let mut docker = match entry.get("docker_config") {
            Some(docker) if is_service => import.resolve(docker).to_map(),
            Some(docker) => docker.to_map(),
            None => Map::new(),
        };
        let listed = docker.shift_remove(list).unwrap_or_default();
        if !listed.items().is_empty() {
            entry.insert("docker_config".into(), docker.into());
            import.leave_out_of(node, format!("the {list} of docker_config"), why);
        }
        if create.contains_key(list) {
            import.leave_out_of(node, format!("the {list} of the create inputs"), why);
        }
    }

    import_relationships(import, node, kind, &mut entry);
    for (key, known) in MEMBERS {
        if let Some(value) = entry.get_mut(key) {
            prune(import, node, key, value, known);
        }
    }
    let mut kept = Map::new();
    for (key, value) in entry {
        if key != "type" && !kind.takes(&key) {
            let why = format!("a {} has none", kind.name());
            import.leave_out_of(node, format!("the property or input {key}"), &why);
        } else if !value.is_null() {
            kept.insert(key, value);
        }
    }
    import.leave_out_operations(node, &["create", "start"]);
    add_entry(import, "dcae::components", node, kept);
}

/// The inputs of an operation that this kind of component uses. The others are reported.
fn used_inputs(
    import: &mut Import,
    node: &Node,
    kind: Kind,
    operation: &str,
    is_used: impl Fn(&str) -> bool,
) -> Map {
    let mut used = Map::new();
    for (key, value) in node.inputs(operation) {
        if is_used(&key) {
            used.insert(key, value);
        } else {
            let why = format!("a {} ignores it", kind.name());
            import.leave_out_of(node, format!("the input {key} of {operation}"), &why);
        }
    }
    used
}

fn is_plain_map(value: &Value) -> bool {
    value.as_map().is_some() && !is_call(value)
}

/// Merges `upper` into `lower`: maps merge, and anything else is replaced. A call of a function is
/// looked into only where two maps may meet.
fn merge(import: &mut Import, lower: &mut Map, upper: &Map, depth: usize) {
    for (key, above) in upper {
        let mut merged = above.clone();
        if let Some(below) = lower.get(key)
            && (is_plain_map(below) || is_plain_map(above))
            && depth < 100
        {
            let below = import.resolve(below);
            let above = import.resolve(above);
            if let Value::Map(mut below) = below
                && let Value::Map(above) = above
            {
                merge(import, &mut below, &above, depth + 1);
                merged = below.into();
            }
        }
        lower.insert(key.clone(), merged);
    }
}

/// Takes out, and reports, the members of a map that a deploy would refuse. `place` says where in
/// the node the map is.
fn prune(import: &mut Import, node: &Node, place: &str, value: &mut Value, known: &[&str]) {
    if is_call(value) {
        return;
    }
    let Value::Map(members) = value else {
        return;
    };
    for key in members.keys() {
        if !known.contains(&key.as_str()) {
            import.leave_out_of(node, format!("{place}.{key}"), NO_COUNTERPART);
        }
    }
    members.retain(|key, _| known.contains(&key.as_str()));
}

/// Turns a component's relationships into its streams, its policies and its `depends_on`.
fn import_relationships(import: &mut Import, node: &Node, kind: Kind, entry: &mut Map) {
    let mut links = Vec::new();
    let mut needs = Vec::new();
    let mut policies = Vec::new();
    let mut filters = Map::new();
    for (word, name) in &node.relationships {
        let target = &import.blueprint.nodes[name];
        let is_channel = is_topic(target) || is_feed(target);
        let verb = word.split('_').next();
        if is_channel && verb == Some("publish") {
            links.push((PUBLISHES, name.clone()));
        } else if is_channel && verb == Some("subscribe") {
            links.push((SUBSCRIBES, name.clone()));
        } else if component_kind(target).is_some() {
            needs.push(name.clone());
        } else if target.is("nodes.policy") && kind.takes("policies") {
            policies.push(map! { "policy_id" => target.property("policy_id") });
        } else if target.is("nodes.policies") && kind.takes("policies") {
            let filter = target.properties.get("policy_filter").cloned();
            filters.insert(name.clone(), filter.unwrap_or(Map::new().into()));
        } else {
            let advice = "see to it that this is there before dcae::deploy";
            import.leave_out_of(node, format!("{word} {name}"), advice);
        }
    }
    keep_linked_streams(import, node, kind, entry, links);

    needs.dedup();
    if !needs.is_empty() {
        entry.insert("depends_on".into(), needs.into());
    }
    if !policies.is_empty() {
        entry.insert("policies".into(), policies.into());
    }
    if !filters.is_empty() {
        entry.insert("policy_filters".into(), filters.into());
    }
}

/// Keeps the streams that have a relationship to their topic or feed, and reports the other streams
/// and the other relationships. Each link is a list's key, and a channel's name.
fn keep_linked_streams(
    import: &mut Import,
    node: &Node,
    kind: Kind,
    entry: &mut Map,
    mut links: Vec<(&str, String)>,
) {
    for key in [PUBLISHES, SUBSCRIBES] {
        if !kind.takes(key) {
            continue;
        }
        let streams = import.resolve(entry.get(key).unwrap_or(&Value::Null));
        let mut kept = Vec::new();
        for stream in streams.items() {
            let mut stream = import.resolve(stream);
            let name = import.resolve(stream.get("name")).to_string();
            let place = format!("{key}.{name}");
            let link = (key, name);
            if let Some(at) = links.iter().position(|other| *other == link) {
                links.remove(at);
                prune(import, node, &place, &mut stream, &STREAM);
                kept.push(stream);
            } else {
                let why = "no relationship to a topic or feed provisions it";
                import.leave_out_of(node, place, why);
            }
        }
        let streams = if kept.is_empty() {
            Value::Null
        } else {
            kept.into()
        };
        entry.insert(key.into(), streams);
    }
    for (key, name) in links {
        let why = format!("{key} has no stream of that name");
        import.leave_out_of(node, format!("its relationship to {name}"), &why);
    }
}
