//! A blueprint that builds a cluster on OpenStack, as the `openstack::` keys.

use super::Import;
use super::source::{Blueprint, Node};
use crate::base::value::{Value, map};

/// The inputs and secrets that are settings under their own names.
pub const KEYS: [&str; 20] = [
    "image",
    "flavor",
    "agent_user",
    "helm_version",
    "labels",
    "keystone_username",
    "keystone_password",
    "keystone_tenant_name",
    "keystone_url",
    "region",
    "agent_key_private",
    "agent_key_public",
    "centos_core_image",
    "large_image_flavor",
    "router_name",
    "external_network_name",
    "public_network_name",
    "private_network_name",
    "public_subnet_name",
    "private_subnet_name",
];

const CREDENTIALS: [(&str, &str); 9] = [
    ("username", "keystone_username"),
    ("password", "keystone_password"),
    ("tenant_name", "keystone_tenant_name"),
    ("project_name", "keystone_tenant_name"),
    ("auth_url", "keystone_url"),
    ("region", "region"),
    ("region_name", "region"),
    ("user_domain_name", "keystone_user_domain_name"),
    ("project_domain_name", "keystone_project_domain_name"),
];

const TYPES: [&str; 7] = [
    "Server",
    "Port",
    "Network",
    "Subnet",
    "Router",
    "FloatingIP",
    "SecurityGroup",
];
const OWN_WAY: &str = "openstack::up has its own way";

fn is(node: &Node, kind: &str) -> bool {
    node.is(&format!("openstack.nodes.{kind}")) || node.is(&format!("nodes.openstack.{kind}"))
}

pub fn is_part(node: &Node) -> bool {
    TYPES.iter().any(|kind| is(node, kind))
}

/// Each scaling policy's name, with the policy and one group that it scales.
fn scaling(blueprint: &Blueprint) -> impl Iterator<Item = (&String, &Value, String)> {
    let policies = blueprint
        .whole
        .get("policies")
        .entries()
        .filter(|(_, it)| it.get("type").to_string().ends_with("policies.scaling"));
    policies.flat_map(|(name, policy)| {
        policy
            .get("targets")
            .items()
            .iter()
            .map(move |group| (name, policy, group.to_string()))
    })
}

/// Whether a group or policy of this name gives the number of workers.
pub fn is_scaling(blueprint: &Blueprint, name: &str) -> bool {
    scaling(blueprint).any(|(policy, _, group)| policy == name || group == name)
}

fn related<'a>(blueprint: &'a Blueprint, node: &'a Node, kind: &str) -> Option<&'a Node> {
    node.relationships
        .iter()
        .map(|(_, target)| &blueprint.nodes[target])
        .find(|target| is(target, kind))
}

/// The first value that a setting gets counts.
fn set(import: &mut Import, node: &Node, name: &str, value: &Value) {
    if value.is_null() || *value == "".into() {
        return;
    }
    let (key, value) = (format!("openstack::{name}"), import.convert(value));
    match import.data.get(&key) {
        _ if value == format!("%{{alias('{key}')}}").into() => {}
        None => drop(import.data.insert(key, value)),
        Some(known) if *known == value => {}
        Some(_) => import.leave_out(
            format!("{}: its own {name}", node.name),
            &format!("there is one {key} for all"),
        ),
    }
}

/// Sets what `settings` names of a map in a node, and reports its other members.
fn take(import: &mut Import, node: &Node, place: &str, value: &Value, settings: &[(&str, &str)]) {
    for (key, member) in import
        .shape(value)
        .entries()
        .filter(|(_, it)| **it != "".into())
    {
        match settings.iter().find(|(name, _)| name == key) {
            Some((_, setting)) => set(import, node, setting, member),
            None => import.leave_out(format!("{}: {place}.{key}", node.name), OWN_WAY),
        }
    }
}

pub fn import(import: &mut Import) {
    let blueprint = import.blueprint;
    let policy_of = |server: &Node| {
        let holds = |group: &str| {
            blueprint
                .whole
                .get("groups")
                .get(group)
                .get("members")
                .items()
                .contains(&server.name.as_str().into())
        };
        scaling(blueprint)
            .find(|(.., group)| holds(group))
            .map(|(_, policy, _)| policy)
    };
    let is_worker = |server: &Node| {
        !["master", "control"]
            .iter()
            .any(|word| server.name.to_lowercase().contains(word))
    };
    let mut servers: Vec<&Node> = blueprint
        .nodes
        .values()
        .filter(|node| is(node, "Server"))
        .collect();
    servers.sort_by_key(|server| !is_worker(server));
    let (mut placed, mut counts) = (Vec::new(), [Vec::new(), Vec::new()]);
    for server in &servers {
        let worker = is_worker(server);
        let instances =
            policy_of(server).map(|it| it.get("properties").get("default_instances").clone());
        counts[usize::from(worker)].push(instances.unwrap_or(1.into()));
        let port = related(blueprint, server, "Port").unwrap_or(server);
        for kind in ["Network", "Subnet"] {
            let setting = format!(
                "{}_{}_name",
                if worker { "private" } else { "public" },
                kind.to_lowercase()
            );
            placed.extend(related(blueprint, port, kind).map(|node| (node, setting)));
        }
        read_server(import, server, worker);
    }
    for (setting, counts) in ["controllers", "workers"].into_iter().zip(counts) {
        let total = match &counts[..] {
            [] => continue,
            [only] => only.clone(),
            several => Value::Int(
                several
                    .iter()
                    .filter_map(|count| import.shape(count).as_int())
                    .fold(0, i128::saturating_add),
            ),
        };
        set(import, servers[0], setting, &total);
    }
    for router in blueprint.nodes.values().filter(|node| is(node, "Router")) {
        placed.push((router, "router_name".into()));
        placed.extend(
            related(blueprint, router, "Network")
                .map(|node| (node, "external_network_name".into())),
        );
    }
    for node in blueprint.nodes.values().filter(|node| is_part(node)) {
        take(
            import,
            node,
            "openstack_config",
            &node.property("openstack_config"),
            &CREDENTIALS,
        );
        take(
            import,
            node,
            "client_config",
            &node.property("client_config"),
            &CREDENTIALS,
        );
        take(
            import,
            node,
            "floatingip",
            &node.property("floatingip"),
            &[("floating_network_name", "external_network_name")],
        );
        let mut known = vec!["openstack_config", "client_config", "floatingip"];
        for (_, setting) in placed.iter().filter(|(it, _)| it.name == node.name) {
            known.extend(["resource_id", "use_external_resource", "subnet"]);
            set(import, node, setting, &node.property("resource_id"));
            take(
                import,
                node,
                "subnet",
                &node.property("subnet"),
                &[("cidr", &setting.replace("_name", "_cidr"))],
            );
            if !import
                .shape(&node.property("use_external_resource"))
                .is_true()
            {
                set(import, node, "create_networks", &true.into());
            }
        }
        if is(node, "Server") {
            known.extend(["agent_config", "server", "image", "flavor"]);
        }
        let why = if is(node, "SecurityGroup") {
            "keelbolt's group opens only what a cluster needs; openstack::security_group_rules adds to it"
        } else {
            OWN_WAY
        };
        import.leave_out_properties(node, &known, why);
        import.leave_out_operations(node, if is(node, "Server") { &["create"] } else { &[] });
    }
    if import.is_openstack {
        import.ask_for(
            "openstack::agent_key_public",
            "the public half of the agent's SSH key",
        );
        import
            .notes
            .insert("openstack::up installs NFS, Helm and monitoring itself, in place of scripts and Diamond".into());
    }
}

fn read_server(import: &mut Import, server: &Node, is_worker: bool) {
    let mut arguments =
        map! { "image" => server.property("image"), "flavor" => server.property("flavor") };
    let given = [
        server.property("server"),
        server
            .inputs("create")
            .get("args")
            .cloned()
            .unwrap_or_default(),
    ];
    for value in given {
        arguments.extend(
            import
                .shape(&value)
                .entries()
                .filter(|(_, it)| **it != "".into())
                .map(|(key, it)| (key.clone(), it.clone())),
        );
    }
    // The workers come first, so a flavor that differs from theirs is the controllers' own.
    let usual = import.data.get("openstack::flavor").cloned();
    let own = import.convert(&arguments["flavor"]);
    let is_usual = is_worker
        || usual.is_none_or(|usual| usual == own)
        || own == "%{alias('openstack::flavor')}".into();
    let settings = [
        ("image", "image"),
        (
            "flavor",
            if is_usual {
                "flavor"
            } else {
                "controller_flavor"
            },
        ),
    ];
    take(import, server, "server", &arguments.into(), &settings);
    take(
        import,
        server,
        "agent_config",
        &server.property("agent_config"),
        &[("user", "agent_user"), ("key", "agent_key_private")],
    );
    for key in server.inputs("create").keys().filter(|key| *key != "args") {
        import.leave_out(
            format!("{}: the input {key} of create", server.name),
            OWN_WAY,
        );
    }
}
