//! The `openstack::` keys, and what servers are told.

use serde_json::{Value, json};

use super::mock::Mock;
use super::{KEY, cloud_config, keygen};
use crate::support::Project;

#[test]
fn every_bad_setting_is_reported_with_its_place_before_any_login() {
    let mock = Mock::start();
    let lines = [
        "flavour: small",
        "controllers: 2",
        "workers: many",
        "cluster_name: a/b",
        "agent_user: 'a b'",
        "ssh_cidrs: [10.0.0.0/33]",
        "security_group_rules: [{port_range_min: 80}]",
        "keystone_password: 012345",
        "connect_by: magic",
    ];
    let run = Project::with_settings(&lines).logging_in_at(&mock.url).up();
    run.fails_with("openstack::flavour (hiera/common.yaml:6) is not a setting")
        .says("did you mean 'flavor'");
    for text in [
        "an odd number",
        "expected a whole number",
        "letters, digits and hyphens",
        "not a user's name",
    ] {
        run.says(text);
    }
    run.says("'10.0.0.0/33' is not a range")
        .says("needs a protocol")
        .says("put it in quotes")
        .says("floating_ip");
    assert!(mock.requests("").is_empty());
}

#[test]
fn settings_may_be_typed_loosely_and_under_the_blueprints_names() {
    let mock = Mock::start();
    let lines = [
        "image: ''",
        "centos_core_image: blank",
        "flavor:",
        "large_image_flavor: f",
        "workers: '2'",
        "cluster_name: West",
        "ssh_cidrs: 192.0.2.1, 10.0.0.0/8",
        "availability_zones: [a, b]",
    ];
    Project::with_settings(&lines)
        .logging_in_at(&mock.url)
        .up()
        .exits(0);
    let mut servers: Vec<String> = mock
        .all("servers")
        .iter()
        .map(|it| format!("{} {}", it["name"], it["availability_zone"]))
        .collect();
    servers.sort();
    assert_eq!(
        servers,
        [
            r#""west-controller-1" "a""#,
            r#""west-worker-1" "a""#,
            r#""west-worker-2" "b""#
        ]
    );
    let sources: Value = mock
        .all("security_group_rules")
        .iter()
        .map(|it| it["remote_ip_prefix"].clone())
        .collect();
    assert_eq!(sources, json!([null, "192.0.2.1/32", "10.0.0.0/8", null]));
}

#[test]
fn each_server_gets_the_user_the_key_and_a_host_key_of_its_own() {
    let mock = Mock::start();
    let lines = [
        "agent_user: 'no'",
        "agent_key_public: keys",
        "cloud_config: {users: [default], packages: [git]}",
    ];
    let keys = format!("\u{feff}# ours\r\n{KEY} it's: \"me\"\r\n\r\n");
    Project::with_settings(&lines)
        .file("keys", keys)
        .logging_in_at(&mock.url)
        .up()
        .exits(0);
    let servers = mock.all("servers");
    for server in &servers {
        let config = cloud_config(server);
        let user = json!({
            "name": "no", "shell": "/bin/bash", "sudo": "ALL=(ALL) NOPASSWD:ALL",
            "ssh_authorized_keys": [format!("{KEY} it's: \"me\"")],
        });
        assert_eq!(
            (&config["users"], &config["packages"]),
            (&json!([user, "default"]), &json!(["git"]))
        );
        assert_eq!(config["hostname"], server["name"]);
        assert_eq!(
            config["ssh_keys"]["ed25519_public"],
            server["metadata"]["keelbolt-host-key"]
        );
    }
    assert_ne!(servers[0]["metadata"], servers[1]["metadata"]);
}

#[test]
fn keys_with_which_no_login_could_work_are_refused_by_the_checks() {
    let mock = Mock::start();
    let with = |lines: &[&str]| {
        let project = Project::with_settings(lines).logging_in_at(&mock.url);
        keygen(&project, "key");
        project.run("run plan openstack::up --noop")
    };
    with(&["agent_key_private: key"]).fails_with("not the public half");
    with(&["agent_key_private: key.pub"]).fails_with("not a private key");
    with(&["agent_key_public: key"])
        .fails_with("it is a private key")
        .never_says("BEGIN");
    with(&["agent_key_public: AAAAC3"]).fails_with("neither a public key nor a file");
    with(&["agent_key_public:"]).fails_with("agent_key_public: it is not set");
    with(&[&format!(
        "cloud_config: {{bootcmd: [{}]}}",
        "x".repeat(50_000)
    )])
    .fails_with("Nova takes 65535");

    let project = Project::with_settings(&["agent_key_public:", "agent_key_private: key"])
        .logging_in_at(&mock.url);
    let public = keygen(&project, "key");
    project.up().exits(0);
    assert_eq!(
        cloud_config(&mock.all("servers")[0])["users"][0]["ssh_authorized_keys"],
        json!([public.trim()])
    );
}

#[test]
fn servers_are_not_joined_to_another_cluster_of_the_inventory() {
    let mock = Mock::start();
    let project = Project::with_settings(&[]).logging_in_at(&mock.url);
    let project = project.file(
        "inventory.yaml",
        "groups: [{name: masters, targets: [{name: old}]}]",
    );
    project
        .run("run plan openstack::up --noop")
        .fails_with("the servers would join old");
    let project = project.file(
        "hiera/nodes/old.yaml",
        "kubernetes::kubernetes_cluster_name: other",
    );
    project
        .run("run plan openstack::up --noop")
        .exits(0)
        .says("would create server kubernetes-controller-1");
}

#[test]
fn scale_takes_an_amount_or_a_metric_with_a_threshold() {
    let scale = |words: &str| Project::empty().run(&format!("run plan openstack::scale {words}"));
    scale("").fails_with("give either an amount");
    scale("amount=1 metric=load1").fails_with("give either an amount");
    scale("amount=1 above=3").fails_with("thresholds of a metric");
    scale("metric=load1").fails_with("needs a threshold");
}

#[test]
fn secrets_are_redacted_in_the_data_that_is_shown() {
    let project = Project::with_settings(&[
        "keystone_password: hunter22",
        "application_credential_secret: hunter23",
    ]);
    project
        .run("config show -t localhost")
        .exits(0)
        .says("openstack::keystone_password")
        .never_says("hunter2");
}

#[test]
fn an_empty_key_is_unset_and_so_changes_neither_the_size_nor_the_name() {
    let mock = Mock::start();
    let with = |lines: &[&str]| {
        let project = Project::with_settings(lines).logging_in_at(&mock.url);
        project.file("openstack-owner", "ours")
    };
    with(&[]).up().exits(0);
    with(&["workers: ''"])
        .run("run plan openstack::up bootstrap=false --noop")
        .exits(0)
        .never_says("create server");
    with(&["cluster_name: ''"])
        .run("run plan openstack::down --noop --set kubernetes::kubernetes_cluster_name=west")
        .exits(0)
        .says("Cluster 'west': nothing to change");
}
