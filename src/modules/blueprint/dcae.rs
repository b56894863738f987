//! DCAE's node types: components, and the topics, feeds and policies that they relate to.

use super::Import;
use super::functions::function;
use super::source::Node;
use crate::base::value::{Map, Value, map};
use crate::modules::workloads::Kind;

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
const FEED: [&str; 6] = [
    "feed_name",
    "feed_version",
    "feed_description",
    "aspr_classification",
    "useExisting",
    "feed_id",
];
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
/// What only an operation's inputs can give.
const OF_OPERATIONS: [&str; 5] = ["envs", "ports", "volumes", "max_wait", "labels"];

fn kind(node: &Node) -> Option<Kind> {
    node.types
        .iter()
        .filter(|name| name.contains(".Containerized"))
        .find_map(|name| Kind::named(name))
}

/// Its collection, and its properties.
fn channel(node: &Node) -> Option<(&'static str, &'static [&'static str])> {
    let is =
        |noun: &str| node.is(&format!("nodes.{noun}")) || node.is(&format!("nodes.Existing{noun}"));
    if is("Topic") {
        Some(("dcae::topics", &TOPIC))
    } else {
        is("Feed").then_some(("dcae::feeds", &FEED))
    }
}

/// False for a node of another type.
pub fn import(import: &mut Import, node: &Node) -> bool {
    if let Some(kind) = kind(node) {
        component(import, node, kind);
    } else if let Some((collection, known)) = channel(node) {
        let mut entry: Map = node
            .properties
            .clone()
            .into_iter()
            .filter(|(name, _)| known.contains(&name.as_str()))
            .collect();
        entry.extend(
            (node.is("ExistingTopic") || node.is("ExistingFeed"))
                .then(|| ("existing".into(), true.into())),
        );
        import.add(collection, &node.name, entry);
        import.leave_out_properties(node, known, "the bus controller is not given it");
        import.leave_out_operations(node, &[]);
        leave_out_relationships(import, node);
        if !import.blueprint.nodes.values().any(|it| {
            it.relationships
                .iter()
                .any(|(_, target)| *target == node.name)
        }) {
            import.notes.insert(format!(
                "{} is made only once a component has a stream of that name",
                node.name
            ));
        }
    } else if node.is("nodes.policy") || node.is("nodes.policies") {
        import.leave_out_properties(
            node,
            &["policy_id", "policy_filter"],
            "it has no counterpart",
        );
        import.leave_out_operations(node, &[]);
        leave_out_relationships(import, node);
        import.leave_out(
            format!("{}: its policies' bodies", node.name),
            "give them in the data, or by dcae::policy_update",
        );
    } else {
        return false;
    }
    true
}

/// Maps merge, and anything else is replaced. A function is looked into only where two maps may meet.
fn merge(import: &mut Import, lower: &mut Map, upper: &Map, depth: usize) {
    for (key, above) in upper {
        let is_plain_map = |value: &Value| value.as_map().is_some() && function(value).is_none();
        let merged = match lower.get(key) {
            Some(below) if (is_plain_map(below) || is_plain_map(above)) && depth < 100 => {
                match (import.shape(below), import.shape(above)) {
                    (Value::Map(mut below), Value::Map(above)) => {
                        merge(import, &mut below, &above, depth + 1);
                        below.into()
                    }
                    _ => above.clone(),
                }
            }
            _ => above.clone(),
        };
        lower.insert(key.clone(), merged);
    }
}

fn component(import: &mut Import, node: &Node, kind: Kind) {
    let (create, start, is_service) = (
        node.inputs("create"),
        node.inputs("start"),
        kind.takes("service_id"),
    );
    let mut entry = map! { "type" => kind.name() };
    entry.extend(node.properties.clone());
    let mut only = |inputs: &Map, operation: &str, counts: &dyn Fn(&str) -> bool| -> Map {
        let (kept, ignored): (Map, Map) =
            inputs.clone().into_iter().partition(|(key, _)| counts(key));
        for key in ignored.keys() {
            import.leave_out(
                format!("{}: the input {key} of {operation}", node.name),
                &format!("a {} ignores it", kind.name()),
            );
        }
        kept
    };
    let create = only(&create, "create", &|_| is_service);
    let start = only(&start, "start", &|key| {
        kind != Kind::Platform || OF_OPERATIONS.contains(&key)
    });
    merge(import, &mut entry, &create, 0);
    merge(import, &mut entry, &start, 0);
    // The lists of the start inputs replace all others, and a platform component reads no others.
    for list in ["ports", "volumes"]
        .into_iter()
        .filter(|list| start.contains_key(*list) || !is_service)
    {
        let docker = entry.get("docker_config").map(|docker| {
            if is_service {
                import.shape(docker)
            } else {
                docker.clone()
            }
        });
        let mut docker = docker.unwrap_or_default().to_map();
        let (listed, why) = (
            docker.shift_remove(list),
            if is_service {
                "the start inputs replace them"
            } else {
                "only start inputs count"
            },
        );
        if listed.is_some_and(|it| !it.items().is_empty()) {
            entry.insert("docker_config".into(), docker.into());
            import.leave_out(format!("{}: the {list} of docker_config", node.name), why);
        }
        if create.contains_key(list) {
            import.leave_out(
                format!("{}: the {list} of the create inputs", node.name),
                why,
            );
        }
    }
    relationships(import, node, kind, &mut entry);
    for (key, known) in MEMBERS {
        entry
            .get_mut(key)
            .into_iter()
            .for_each(|value| prune(import, value, known, &format!("{}: {key}", node.name)));
    }
    entry.retain(|key, value| {
        let is_known = key == "type" || kind.takes(key);
        if !is_known {
            import.leave_out(
                format!("{}: the property or input {key}", node.name),
                &format!("a {} has none", kind.name()),
            );
        }
        is_known && !value.is_null()
    });
    import.leave_out_operations(node, &["create", "start"]);
    import.add("dcae::components", &node.name, entry);
}

/// Takes out, and reports, the members of a map that a deploy would refuse.
fn prune(import: &mut Import, value: &mut Value, known: &[&str], place: &str) {
    if let (None, Value::Map(mut members)) = (function(value), value.clone()) {
        for key in members.keys().filter(|key| !known.contains(&key.as_str())) {
            import.leave_out(format!("{place}.{key}"), "it has no counterpart");
        }
        members.retain(|key, _| known.contains(&key.as_str()));
        *value = members.into();
    }
}

fn leave_out_relationships(import: &mut Import, node: &Node) {
    for (word, target) in &node.relationships {
        import.leave_out(
            format!("{}: {word} {target}", node.name),
            "it has no counterpart",
        );
    }
}

fn relationships(import: &mut Import, node: &Node, kind: Kind, entry: &mut Map) {
    let (mut needs, mut policies, mut filters, mut linked) =
        (Vec::new(), Vec::new(), Map::new(), Vec::new());
    for (word, name) in &node.relationships {
        let target = &import.blueprint.nodes[name];
        match word.split('_').next() {
            Some("publish") if channel(target).is_some() => {
                linked.push(("streams_publishes", name))
            }
            Some("subscribe") if channel(target).is_some() => {
                linked.push(("streams_subscribes", name))
            }
            _ if self::kind(target).is_some() => needs.push(name.clone()),
            _ if target.is("nodes.policy") && kind.takes("policies") => {
                policies.push(map! { "policy_id" => target.property("policy_id") })
            }
            _ if target.is("nodes.policies") && kind.takes("policies") => {
                filters.insert(
                    name.clone(),
                    target
                        .properties
                        .get("policy_filter")
                        .cloned()
                        .unwrap_or(Map::new().into()),
                );
            }
            _ => import.leave_out(
                format!("{}: {word} {name}", node.name),
                "see to it that this is there before dcae::deploy",
            ),
        }
    }
    for key in ["streams_publishes", "streams_subscribes"]
        .into_iter()
        .filter(|key| kind.takes(key))
    {
        let mut kept = Vec::new();
        for stream in import
            .shape(&entry.get(key).cloned().unwrap_or_default())
            .items()
        {
            let mut stream = import.shape(stream);
            let name = import.shape(stream.get("name")).to_string();
            let place = format!("{}: {key}.{name}", node.name);
            if let Some(at) = linked.iter().position(|link| *link == (key, &name)) {
                linked.remove(at);
                prune(import, &mut stream, &STREAM, &place);
                kept.push(stream);
            } else {
                import.leave_out(place, "no relationship to a topic or feed provisions it");
            }
        }
        entry.insert(key.into(), (!kept.is_empty()).then_some(kept).into());
    }
    for (key, name) in linked {
        import.leave_out(
            format!("{}: its relationship to {name}", node.name),
            &format!("{key} has no stream of that name"),
        );
    }
    needs.dedup();
    let found = map! { "depends_on" => needs, "policies" => policies, "policy_filters" => filters };
    entry.extend(
        found
            .into_iter()
            .filter(|(_, it)| !it.items().is_empty() && *it != Map::new().into()),
    );
}
