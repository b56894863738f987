//! Imports a blueprint that builds a cluster on OpenStack, as the `openstack::` keys.

mod cloud_config;
mod diamond;

use crate::base::value::{Map, Value, map};
use crate::modules::blueprint::import::Import;
use crate::modules::blueprint::keys::alias;
use crate::modules::blueprint::source::{Blueprint, Node};

/// The members of a node's `openstack_config` or `client_config`, each with its setting.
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

/// Whether the node is one of the cloud resources that `openstack::up` makes.
pub fn is_part(node: &Node) -> bool {
    TYPES.iter().any(|kind| is(node, kind))
}

/// Whether the node holds user data that a server's import reads.
pub fn is_cloud_config(import: &Import, node: &Node) -> bool {
    import.is_openstack && node.is("CloudInit.CloudConfig")
}

/// A scaling policy, with one group that it scales.
struct Scaling<'a> {
    name: &'a str,
    policy: &'a Value,
    group: String,
}

fn scalings(blueprint: &Blueprint) -> Vec<Scaling<'_>> {
    let mut scalings = Vec::new();
    for (name, policy) in blueprint.whole.get("policies").entries() {
        if policy.get("type").to_string().ends_with("policies.scaling") {
            for group in policy.get("targets").texts() {
                scalings.push(Scaling {
                    name,
                    policy,
                    group,
                });
            }
        }
    }
    scalings
}

/// Whether a group or policy of this name gives the number of workers.
pub fn is_scaling(blueprint: &Blueprint, name: &str) -> bool {
    scalings(blueprint)
        .iter()
        .any(|it| it.name == name || it.group == name)
}

/// How many instances of a server the blueprint starts.
fn instances(blueprint: &Blueprint, server: &Node) -> Value {
    for Scaling { policy, group, .. } in scalings(blueprint) {
        let members = blueprint.whole.dig(&["groups", &group, "members"]);
        if members.items().contains(&server.name.as_str().into()) {
            return policy.dig(&["properties", "default_instances"]).clone();
        }
    }
    Value::Int(1)
}

/// The first node of this kind that a node has a relationship to.
fn related<'a>(blueprint: &'a Blueprint, node: &'a Node, kind: &str) -> Option<&'a Node> {
    node.relationships
        .iter()
        .map(|(_, target)| &blueprint.nodes[target])
        .find(|target| is(target, kind))
}

fn is_worker(server: &Node) -> bool {
    let name = server.name.to_lowercase();
    !name.contains("master") && !name.contains("control")
}

/// Sets `openstack::NAME`. The first value that a setting gets counts, and another one is reported.
fn set(import: &mut Import, node: &Node, name: &str, value: &Value) {
    if value.is_null() || *value == "".into() {
        return;
    }
    let key = format!("openstack::{name}");
    let value = import.convert(value);
    if value == alias(&key) {
        // The value comes from the input that has become this very key.
        return;
    }
    let Some(known) = import.data.get(&key) else {
        import.data.insert(key, value);
        return;
    };
    if *known != value {
        let why = format!("there is one {key} for all");
        import.leave_out_of(node, format!("its own {name}"), &why);
    }
}

/// Imports the members of a map that `settings` names, each as its setting, and reports the others.
/// `place` says where in the node the map is.
fn import_map(
    import: &mut Import,
    node: &Node,
    place: &str,
    value: &Value,
    settings: &[(&str, &str)],
) {
    for (key, member) in import.resolve(value).entries() {
        if *member == "".into() {
            continue;
        }
        match settings.iter().find(|(name, _)| name == key) {
            Some((_, setting)) => set(import, node, setting, member),
            None => import.leave_out_of(node, format!("{place}.{key}"), OWN_WAY),
        }
    }
}

/// Does `import_map` for one of the node's properties.
fn import_property(import: &mut Import, node: &Node, name: &str, settings: &[(&str, &str)]) {
    import_map(import, node, name, &node.property(name), settings);
}

pub fn import(import: &mut Import) {
    if !import.is_openstack {
        return;
    }
    let blueprint = import.blueprint;
    // The workers come first, so that their flavor becomes the default one.
    let mut servers: Vec<&Node> = blueprint.nodes.values().collect();
    servers.retain(|node| is(node, "Server"));
    servers.sort_by_key(|server| !is_worker(server));
    for server in &servers {
        import_server(import, server);
    }
    import_counts(import, &servers);
    diamond::import(import, &servers);
    drop_helm_2(import);

    let networks = network_settings(blueprint, &servers);
    for node in blueprint.nodes.values() {
        if is_part(node) {
            import_node(import, node, &networks);
        } else if is_cloud_config(import, node) {
            cloud_config::report_the_rest(import, node, &servers);
        }
    }
    let what = "the public half of the agent's SSH key";
    import.ask_for("openstack::agent_key_public", what);
    let note =
        "openstack::up installs NFS, Helm and monitoring itself, in place of scripts and Diamond";
    import.note(note.to_owned());
}

/// Without the key, `openstack::up` installs the default version of Helm.
fn drop_helm_2(import: &mut Import) {
    let key = "openstack::helm_version";
    let Some(version) = import.data.get(key).map(Value::to_string) else {
        return;
    };
    if version.trim_start_matches('v').starts_with("2.") {
        import.data.shift_remove(key);
        let why = "Helm 2 needs Tiller, which is gone; openstack::up installs a current Helm";
        import.leave_out(format!("the input helm_version {version}"), why);
    }
}

/// The arguments with which Nova is asked for a server.
fn arguments_of(import: &mut Import, server: &Node) -> Map {
    let create = Value::from(server.inputs("create"));
    let mut arguments = map! {
        "image" => server.property("image"),
        "flavor" => server.property("flavor"),
    };
    for given in [&server.property("server"), create.get("args")] {
        for (key, value) in import.resolve(given).entries() {
            if *value != "".into() {
                arguments.insert(key.replace("user_data", "userdata"), value.clone());
            }
        }
    }
    arguments
}

fn import_server(import: &mut Import, server: &Node) {
    let mut arguments = arguments_of(import, server);
    let user_data = arguments.shift_remove("userdata");

    // A flavor that differs from the workers' is the controllers' own.
    let default_flavor = import.data.get("openstack::flavor").cloned();
    let flavor = import.convert(&arguments["flavor"]);
    let has_default_flavor = is_worker(server)
        || default_flavor.is_none_or(|default| default == flavor)
        || flavor == alias("openstack::flavor");
    let flavor_setting = if has_default_flavor {
        "flavor"
    } else {
        "controller_flavor"
    };
    let settings = [("image", "image"), ("flavor", flavor_setting)];
    import_map(import, server, "server", &arguments.into(), &settings);

    let agent_settings = [("user", "agent_user"), ("key", "agent_key_private")];
    import_property(import, server, "agent_config", &agent_settings);
    if let Some(user_data) = user_data {
        cloud_config::import(import, server, &user_data);
    }
    for key in server.inputs("create").keys() {
        if key != "args" {
            import.leave_out_of(server, format!("the input {key} of create"), OWN_WAY);
        }
    }
}

/// Sets the numbers of controllers and of workers.
fn import_counts(import: &mut Import, servers: &[&Node]) {
    let mut controllers = Vec::new();
    let mut workers = Vec::new();
    for server in servers {
        let count = instances(import.blueprint, server);
        if is_worker(server) {
            workers.push(count);
        } else {
            controllers.push(count);
        }
    }
    for (setting, counts) in [("controllers", controllers), ("workers", workers)] {
        let total = match &counts[..] {
            [] => continue,
            // A single count may go on following its input.
            [only] => only.clone(),
            several => sum(import, several),
        };
        set(import, servers[0], setting, &total);
    }
}

fn sum(import: &mut Import, counts: &[Value]) -> Value {
    let mut total: i128 = 0;
    for count in counts {
        total = total.saturating_add(import.resolve(count).as_int().unwrap_or(0));
    }
    Value::Int(total)
}

/// The networks, subnets and routers that the cluster uses, each with the setting that names it.
fn network_settings<'a>(blueprint: &'a Blueprint, servers: &[&'a Node]) -> Vec<(&'a Node, String)> {
    let mut settings = Vec::new();
    for server in servers {
        let side = if is_worker(server) {
            "private"
        } else {
            "public"
        };
        let port = related(blueprint, server, "Port").unwrap_or(server);
        if let Some(network) = related(blueprint, port, "Network") {
            settings.push((network, format!("{side}_network_name")));
        }
        if let Some(subnet) = related(blueprint, port, "Subnet") {
            settings.push((subnet, format!("{side}_subnet_name")));
        }
    }
    for router in blueprint.nodes.values().filter(|node| is(node, "Router")) {
        settings.push((router, "router_name".into()));
        if let Some(network) = related(blueprint, router, "Network") {
            settings.push((network, "external_network_name".into()));
        }
    }
    settings
}

/// Imports a node's credentials and the names of its networks, and reports the rest of the node.
fn import_node(import: &mut Import, node: &Node, networks: &[(&Node, String)]) {
    import_property(import, node, "openstack_config", &CREDENTIALS);
    import_property(import, node, "client_config", &CREDENTIALS);
    let floating_settings = [("floating_network_name", "external_network_name")];
    import_property(import, node, "floatingip", &floating_settings);
    let mut known_properties = vec!["openstack_config", "client_config", "floatingip"];
    let mut known_operations = Vec::new();

    for (network, setting) in networks {
        if network.name != node.name {
            continue;
        }
        known_properties.extend(["resource_id", "use_external_resource", "subnet"]);
        set(import, node, setting, &node.property("resource_id"));
        let cidr_setting = setting.replace("_name", "_cidr");
        import_property(import, node, "subnet", &[("cidr", &cidr_setting)]);
        let is_external = import.resolve(&node.property("use_external_resource"));
        if !is_external.is_true() {
            set(import, node, "create_networks", &true.into());
        }
    }
    if is(node, "Server") {
        known_properties.extend(["agent_config", "server", "image", "flavor"]);
        known_operations.push("create");
    }
    let why = if is(node, "SecurityGroup") {
        "from outside, keelbolt's group opens only SSH and the Kubernetes API, so NodePorts and \
         host ports stay closed until openstack::security_group_rules opens them"
    } else {
        OWN_WAY
    };
    import.leave_out_properties(node, &known_properties, why);
    import.leave_out_operations(node, &known_operations);
}
