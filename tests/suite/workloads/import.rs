use serde_json::{Value, json};

use super::{objects, render};
use crate::support::Project;

fn imported(blueprint: &str) -> Project {
    let project = Project::demo().file("b.yaml", blueprint);
    project.run("import blueprint b.yaml").exits(0);
    project
}

#[track_caller]
fn lookup(project: &Project, key: &str) -> Value {
    project
        .json(&format!("lookup {key} --node n1 --reveal"))
        .exits(0)
        .document()
}

const FUNCTIONS: &str = r#"
inputs:
  port: {type: integer, default: 8080, description: Where it listens}
  tls: {default: yes}
  db.host: {default: db}
  url: {default: {concat: ["http://", {get_input: db.host}, ":", {get_input: port}]}}
  limits: {default: {sizes: [1Gi, 2Gi]}}
dsl_definitions:
  common: &common {image: "app:1"}
node_templates:
  app:
    type: dcae.nodes.ContainerizedPlatformComponent
    properties:
      <<: *common
      name: app
      container_port: {get_input: port}
      resource_config: {limits: {get_input: limits}}
      application_config:
        a.port: {get_input: port}
        url: {get_input: url}
        flag: {concat: [tls=, {get_input: tls}, " 50%", "{x}"]}
        kept: ["%{facts.os}", <<stream>>, "{{type}}", 80:0, "on"]
        own: {get_property: [SELF, application_config, kept, 1]}
        size: {get_property: [app, resource_config, limits, sizes, 1]}
        two: {get_input: port, other: 1}
"#;

#[test]
fn functions_become_lookups_that_give_the_same_values() {
    let project = imported(FUNCTIONS);
    let expected = json!({
        "a.port": 8080, "url": "http://db:8080", "flag": "tls=True 50%{x}", "kept": ["%{facts.os}", "<<stream>>", "{{type}}", "80:0", "on"],
        "own": "<<stream>>", "size": "2Gi", "two": {"get_input": "port", "other": 1},
    });
    assert_eq!(
        lookup(&project, "dcae::components.app.application_config"),
        expected
    );
    assert!(
        project
            .read("hiera/common.yaml")
            .contains("# Where it listens\nport: 8080\n")
    );
    let project = project.file("hiera/nodes/n1.yaml", "port: 9");
    assert_eq!(
        lookup(&project, "dcae::components.app.application_config.url"),
        "http://db:9"
    );
}

#[test]
fn an_inputs_file_beats_the_defaults_and_may_hold_only_inputs() {
    let project = Project::demo()
        .file("b.yaml", FUNCTIONS)
        .file("good.yaml", "\u{feff}port: 1\r\n")
        .file("bad.yaml", "prot: 1");
    project
        .run("import blueprint b.yaml --inputs bad.yaml")
        .fails_with("did you mean 'port'");
    project
        .run("import blueprint b.yaml --inputs good.yaml --noop")
        .exits(0)
        .says("Would write");
    assert!(!project.path("hiera").exists());
    project
        .run("import blueprint b.yaml --inputs good.yaml --out new")
        .exits(0);
    project
        .json("lookup dcae::components.app.container_port --node x --project new")
        .gives(json!(1));
}

#[test]
fn what_only_the_user_knows_stops_a_deploy_until_it_is_filled_in() {
    let project = Project::demo().file(
        "b.yaml",
        "
inputs: {tag: {type: string}}
node_templates:
  pg: {type: dcae.nodes.pgaas.database}
  app:
    type: dcae.nodes.ContainerizedApplication
    properties: {name: app, image: {concat: ['app:', {get_input: tag}]}}
    interfaces: {cloudify.interfaces.lifecycle: {start: {inputs: {envs: {A: {get_secret: key}, B: {get_attribute: [pg, admin, host]}}}}}}
    relationships: [{type: cloudify.relationships.depends_on, target: pg}]
",
    );
    project
        .json("import blueprint b.yaml")
        .includes(json!({"to_fill_in": ["tag", "key", "pg_admin_host"]}))
        .says("pg (dcae.nodes.pgaas.database)")
        .says("app: depends_on pg");
    render(&project, "dcae")
        .fails_with("it needs 'tag'")
        .says("it needs 'key'")
        .says("it needs 'pg_admin_host'");
    let project = project.file("hiera/nodes/n1.yaml", "{tag: 2, key: k, pg_admin_host: h}");
    assert_eq!(
        objects(&project, "dcae")[0]["spec"]["template"]["spec"]["containers"][0]["image"],
        "app:2"
    );
}

#[test]
fn operation_inputs_merge_by_each_types_rules() {
    let node = |name: &str, kind: &str, own: &str, start: &str| {
        format!(
            "  {name}:\n    type: dcae.nodes.Containerized{kind}Component\n    properties: {{{own}, image: a, docker_config: {{ports: ['1:0']}}}}
    interfaces: {{cloudify.interfaces.lifecycle: {{create: {{inputs: {{ports: ['2:0'], envs: {{A: a, B: a}}}}}}, start: {{inputs: {{{start}}}}}}}}}\n"
        )
    };
    let own = "service_component_type: t";
    let nodes = [
        node("adds", "Service", own, "envs: {B: b}"),
        node("replaces", "Service", own, "ports: ['3:0']"),
        node("plain", "Platform", "name: p", "ports: ['3:0']"),
    ];
    let project = Project::demo().file("b.yaml", format!("node_templates:\n{}", nodes.concat()));
    project
        .run("import blueprint b.yaml")
        .says("replaces: the ports of docker_config")
        .says("plain: the input envs of create");
    let found = objects(&project, "dcae");
    let ports = |at: usize| {
        found[at]["spec"]["ports"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["port"].clone())
            .collect::<Value>()
    };
    assert_eq!(
        [ports(1), ports(3), ports(5)],
        [json!([1, 2]), json!([3]), json!([3])]
    );
    assert_eq!(
        lookup(&project, "dcae::components.adds.envs"),
        json!({"A": "a", "B": "b"})
    );
}

#[test]
fn relationships_give_the_order_the_streams_and_the_policies() {
    let project = Project::demo().file("types/own.yaml", "node_types: {my.Mapper: {derived_from: dcae.nodes.ContainerizedServiceComponentUsingDmaap, properties: {image: {default: 'm:1'}}}}");
    let project = project.file(
        "b.yaml",
        "
imports: [types/own.yaml, absent.yaml]
node_templates:
  db: {type: dcae.nodes.ContainerizedApplication, properties: {name: db, image: db, colour: red}, instances: {deploy: 2}}
  events: {type: dcaegen2.nodes.ExistingTopic, properties: {fqtn: a.b}}
  rule: {type: dcae.nodes.policy, properties: {policy_id: P1}}
  rules: {type: dcae.nodes.policies, properties: {policy_filter: {policyName: x}}}
  mapper:
    type: my.Mapper
    properties:
      service_component_type: m
      streams_publishes: [{name: events, location: l, client_role: r}, {name: loose, location: l}]
    interfaces: {cloudify.interfaces.lifecycle: {stop: scripts/stop.sh}}
    relationships:
      - {type: dcaegen2.relationships.publish_events, target: events}
      - {type: dcae.relationships.component_connected_to, target: db}
      - {type: cloudify.relationships.depends_on, target: rule}
      - {type: cloudify.relationships.depends_on, target: rules}
outputs: {address: {value: 1}}
",
    );
    let run = project.run("import blueprint b.yaml");
    for name in [
        "absent.yaml",
        "colour",
        "db: instances",
        "streams_publishes.loose",
        "the operation stop",
        "outputs: address",
        "rule: its policies",
    ] {
        run.exits(0).says(name);
    }
    let expected = json!({
        "type": "ContainerizedServiceComponentUsingDmaap", "image": "m:1", "service_component_type": "m", "depends_on": ["db"],
        "streams_publishes": [{"name": "events", "location": "l", "client_role": "r"}], "policies": [{"policy_id": "P1"}],
        "policy_filters": {"rules": {"policyName": "x"}},
    });
    assert_eq!(lookup(&project, "dcae::components.mapper"), expected);
    assert_eq!(
        lookup(&project, "dcae::topics"),
        json!({"events": {"fqtn": "a.b", "existing": true}})
    );
    assert_eq!(objects(&project, "dcae").as_array().unwrap().len(), 2);
}

#[test]
fn microservices_bring_their_manifests_and_keep_their_placeholders() {
    let project = Project::demo().file("../home/pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: p}}").file(
        "../home/My App.yaml",
        r#"
inputs: {join_command: {default: kubeadm join}, labels: {default: {app: shop}}}
node_templates:
  master: {type: cloudify.kubernetes.Master, properties: {install: false}}
  worker: {type: cloudify.nodes.Kubernetes.Node}
  space: {type: cloudify.kubernetes.resources.Namespace, properties: {definition: {metadata: {name: shop}}}}
  web:
    type: cloudify.kubernetes.Microservice
    properties:
      ssh_username: ubuntu
      config_files: [{file: pod.yaml, overrides: ["['metadata']['labels'] = {'a': '%{node.id}', 'b': '@{master,ip}'}"]}]
    relationships:
      - {type: cloudify.kubernetes.relationships.connected_to_master, target: master}
      - {type: cloudify.relationships.depends_on, target: space}
"#,
    );
    project
        .run("import blueprint '../home/My App.yaml'")
        .exits(0)
        .says("web: the property ssh_username")
        .says("master (cloudify.kubernetes.Master)");
    assert!(project.path("manifests/my_app/pod.yaml").exists());
    assert_eq!(
        lookup(&project, "kubernetes::labels"),
        json!({"app": "shop"})
    );
    render(&project, "kube").fails_with("kube::attributes.master.ip");
    let found = objects(
        &project.file(
            "hiera/nodes/n1.yaml",
            "kube::attributes: {master: {ip: here}}",
        ),
        "kube",
    );
    assert_eq!(
        (
            &found[0]["kind"],
            &found[1]["metadata"]["labels"]["a"],
            &found[1]["metadata"]["labels"]["b"]
        ),
        (&json!("Namespace"), &json!("web"), &json!("here"))
    );
}

#[test]
fn a_second_blueprint_joins_the_first_and_the_users_text_stays() {
    let blueprint = |name: &str| {
        format!(
            "inputs: {{tag: {{default: '{name}:1'}}}}\nnode_templates: {{{name}: {{type: dcae.nodes.ContainerizedApplication, properties: {{name: {name}, image: {{get_input: tag}}}}}}}}"
        )
    };
    let own = "# Ours\r\ndcae::components:\r\n    # Old\r\n    old: {type: application, name: old, image: old}\r\n";
    let project = Project::demo()
        .file("hiera/common.yaml", own)
        .file("a.yaml", blueprint("a"))
        .file("b.yaml", blueprint("b"));
    for (file, status) in [("a", 2), ("b", 2), ("a", 0), ("b", 0)] {
        project
            .run(&format!(
                "import blueprint {file}.yaml --detailed-exitcodes"
            ))
            .exits(status);
    }
    assert_eq!(
        [
            lookup(&project, "dcae::components.a.image"),
            lookup(&project, "dcae::components.b.image")
        ],
        ["a:1", "b:1"]
    );
    assert!(
        project
            .read("hiera/common.yaml")
            .contains("\r\n    # Old\r\n    old: {type")
    );
    project
        .file("c.yaml", blueprint("old"))
        .run("import blueprint c.yaml")
        .fails_with("has another 'old' already");
}

#[test]
fn a_broken_blueprint_writes_nothing() {
    let with = |inputs: &str, image: &str| {
        format!(
            "inputs: {{{inputs}}}\nnode_templates: {{a: {{type: dcae.nodes.ContainerizedApplication, properties: {{image: {image}}}}}}}"
        )
    };
    let doubling: String = (1..30)
        .map(|n| {
            format!(
                "i{n}: {{default: {{concat: [{{get_input: i{0}}}, {{get_input: i{0}}}]}}}}, ",
                n - 1
            )
        })
        .collect();
    let rows = [
        ("just text".to_owned(), "it is not a blueprint"),
        (with("tag: {}", "{get_input: tga}"), "did you mean 'tag'"),
        (
            with("", "{get_property: [b, image]}"),
            "no node has that name",
        ),
        (
            with("", "{get_property: [SELF, image]}"),
            "refer to themselves",
        ),
        (
            with("a: {default: {get_input: a}}", "x"),
            "refer to themselves",
        ),
        (
            with(&format!("i0: {{default: x}}, {doubling}"), "x"),
            "more than 500000 values",
        ),
        (
            "node_templates: {a: {type: x, relationships: [{type: y, target: b}]}}".to_owned(),
            "'b', which is no node",
        ),
    ];
    for (blueprint, why) in rows {
        let project = Project::demo().file("b.yaml", blueprint);
        project.run("import blueprint b.yaml").fails_with(why);
        assert!(!project.path("hiera").exists());
    }
}

#[test]
fn a_cluster_on_openstack_becomes_the_settings_of_openstack_up() {
    let project = Project::demo().file(
        "b.yaml",
        "
inputs:
  image: {default: {get_secret: centos_core_image}}
  size: {default: m1.large}
  agent_user: {default: debian}
dsl_definitions: {cloud: &cloud {password: {get_secret: keystone_password}, region: north}}
node_templates:
  tools: {type: cloudify.nodes.SoftwareComponent}
  master_host:
    type: cloudify.openstack.nodes.Server
    properties: {openstack_config: *cloud, flavor: m1.small, agent_config: {user: {get_input: agent_user}}}
  node_host:
    type: cloudify.openstack.nodes.Server
    interfaces: {cloudify.interfaces.lifecycle: {create: {inputs: {args: {image: {get_input: image}, flavor: {get_input: size}}}}}}
    relationships: [{type: cloudify.openstack.server_connected_to_port, target: node_port}]
  node_port: {type: cloudify.openstack.nodes.Port, relationships: [{type: cloudify.relationships.connected_to, target: inner}]}
  inner: {type: cloudify.openstack.nodes.Network, properties: {use_external_resource: true, resource_id: lan}}
  group: {type: cloudify.openstack.nodes.SecurityGroup, properties: {rules: [{port: 1}]}}
groups: {nodes: {members: [node_host, node_port]}}
policies: {scale: {type: cloudify.policies.scaling, properties: {default_instances: 4}, targets: [nodes]}}
",
    );
    let run = project.run("import blueprint b.yaml");
    run.exits(0)
        .says("openstack::keystone_password: one of")
        .says("tools (cloudify")
        .says("group: the property rules");
    let project = project.file(
        "hiera/nodes/n1.yaml",
        "openstack::centos_core_image: debian-12",
    );
    let expected = json!({
        "image": "debian-12", "flavor": "m1.large", "controller_flavor": "m1.small", "agent_user": "debian", "workers": 4,
        "controllers": 1, "region": "north", "private_network_name": "lan", "keystone_password": null,
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| {
            assert_eq!(
                lookup(&project, &format!("openstack::{key}")),
                *value,
                "{key}"
            )
        });
}

#[test]
fn blueprints_that_share_a_topic_or_a_file_name_do_not_share_inputs() {
    let blueprint = |name: &str| {
        format!(
            "inputs: {{tag: {{default: '{name}:1'}}}}\nnode_templates:\n  t: {{type: dcae.nodes.ExistingTopic, properties: {{fqtn: x}}}}
  {name}: {{type: dcae.nodes.ContainerizedApplication, properties: {{name: {name}, image: {{get_input: tag}}}}}}"
        )
    };
    let mut project = Project::demo();
    for (name, file) in [
        ("a", "a/blueprint.yaml"),
        ("b", "b/blueprint.yaml"),
        ("c", "dcae.yaml"),
    ] {
        project = project.file(file, blueprint(name));
        project.run(&format!("import blueprint {file}")).exits(0);
        assert_eq!(
            lookup(&project, &format!("dcae::components.{name}.image")),
            format!("{name}:1")
        );
    }
    render(&project, "dcae").exits(0);
    project
        .file("d/blueprint.yaml", blueprint("d"))
        .run("import blueprint d/blueprint.yaml")
        .fails_with("blueprint::tag is another blueprint's");
}

#[test]
fn a_files_namespace_is_kept_and_a_policys_operations_are_reported() {
    let project = Project::demo().file("pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: p}}").file(
        "b.yaml",
        "
node_templates:
  p: {type: cloudify.kubernetes.resources.Pod, properties: {file: {resource_path: pod.yaml}, options: {namespace: shop}}}
  rule:
    type: dcae.nodes.policy
    interfaces: {cloudify.interfaces.lifecycle: {create: x.sh}}
    relationships: [{type: cloudify.relationships.depends_on, target: p}]
",
    );
    project
        .run("import blueprint b.yaml")
        .exits(0)
        .says("rule: the operation create")
        .says("rule: depends_on p");
    assert_eq!(
        objects(&project, "kube")[0]["metadata"]["namespace"],
        "shop"
    );
}

#[test]
fn a_text_input_that_reads_as_a_fraction_is_pointed_out() {
    Project::demo()
        .file(
            "b.yaml",
            "inputs: {tag: {type: string, default: 1.10}}\nnode_templates: {a: {type: x}}",
        )
        .run("import blueprint b.yaml")
        .exits(0)
        .says("the input tag reads as the number 1.1");
}

#[test]
fn a_masters_install_keys_decide_the_advice_and_the_runtime() {
    let with_master = |properties: &str| {
        let node = format!("{{type: cloudify.kubernetes.Master, properties: {{{properties}}}}}");
        Project::demo().file("b.yaml", format!("node_templates: {{master: {node}}}"))
    };
    let existing = with_master("install: false, install_docker: true, master_port: 8080");
    existing
        .run("import blueprint b.yaml")
        .exits(0)
        .says("its cluster exists")
        .says("master_port: Kubernetes no longer has that plain HTTP port")
        .never_says("kubernetes::cluster")
        .never_says("kubernetes::container_runtime");
    let new = with_master("install_docker: true, install_agent: true");
    new.run("import blueprint b.yaml")
        .exits(0)
        .says("kubernetes::cluster builds it")
        .says("needs no agent");
    assert_eq!(lookup(&new, "kubernetes::container_runtime"), "docker");
}

#[test]
fn the_user_fills_in_only_what_is_read() {
    let project = Project::demo().file(
        "b.yaml",
        "
inputs:
  join_command: {type: string}
  app_name: {type: string}
  labels: {default: {app: {get_input: app_name}}}
  agent_user: {type: string}
  kubernetes_master_ip: {type: string}
  kubernetes_master_agent_user: {default: {get_input: agent_user}}
node_templates:
  worker: {type: cloudify.nodes.Kubernetes.Node}
",
    );
    project
        .json("import blueprint b.yaml")
        .includes(json!({"to_fill_in": ["join_command", "app_name"]}))
        .says("the input kubernetes_master_ip: a worker joins and labels itself");
    let data = project.read("hiera/common.yaml");
    assert!(
        !data.contains("kubernetes_master") && !data.contains("agent_user"),
        "{data}"
    );
}
