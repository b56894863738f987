//! A Cloudify blueprint for a cluster, from its import to its servers.

use serde_json::json;

use super::mock::Mock;
use super::{KEY, cloud_config};
use crate::support::Project;

const BLUEPRINT: &str = "
inputs:
  image: {default: blank}
  flavor: {default: small}
  agent_user: {default: ops}
  helm_version: {default: v2.8.2}
node_templates:
  boot:
    type: cloudify.nodes.CloudInit.CloudConfig
    properties:
      resource_config:
        users:
          - {name: {get_input: agent_user}, groups: docker, ssh-authorized-keys: [{get_secret: agent_key_public}]}
          - {name: auditor}
        write_files:
          - {path: /etc/yum.repos.d/kubernetes.repo, content: gone}
          - {path: /etc/motd, permissions: '0444', content: '100%{ ours'}
        packages: [[kubeadm, 1.8.6-0], docker-ce, [nfs-utils], git]
        runcmd: [[docker, login, -p, hunter2], systemctl enable kubelet.service, [mkdir, /dockerdata]]
  lan: {type: cloudify.openstack.nodes.Network, properties: {use_external_resource: true, resource_id: front}}
  open: {type: cloudify.openstack.nodes.SecurityGroup, properties: {rules: [{protocol: tcp}]}}
  master: &server
    type: cloudify.openstack.nodes.Server
    properties: {agent_config: {user: {get_input: agent_user}}}
    relationships: [{type: cloudify.relationships.connected_to, target: lan}]
    interfaces:
      cloudify.interfaces.lifecycle:
        create: {inputs: {args: {image: {get_input: image}, flavor: {get_input: flavor}, userdata: USERDATA}}}
      cloudify.interfaces.monitoring:
        start:
          implementation: diamond.diamond_agent.tasks.add_collectors
          inputs:
            collectors_config:
              CPUCollector: {}
              ProcessResourcesCollector:
                config: {process: {a: {name: hyperkube}, b: {name: '^sshd$'}, c: {name: 'ja.*va'}, d: {cmdline: x}}}
  node: *server
";

fn imported(mock: &Mock, userdata: &str) -> (Project, crate::support::Run) {
    let project = Project::empty()
        .file("b.yaml", BLUEPRINT.replace("USERDATA", userdata))
        .logging_in_at(&mock.url)
        .file("key.pub", KEY);
    let report = project.run("import blueprint b.yaml");
    report.exits(0);
    (project, report)
}

const UP: &str = "run plan openstack::up --set openstack::agent_key_public=key.pub";

#[test]
fn up_accepts_what_the_import_wrote_and_the_report_says_what_was_changed() {
    let mock = Mock::start();
    let (project, report) = imported(&mock, "{get_attribute: [boot, cloud_config]}");
    for text in [
        "helm_version v2.8.2: Helm 2",
        "open: the property rules",
        "NodePorts",
        "boot: the package kubeadm",
        "boot: the file /etc/yum.repos.d/kubernetes.repo",
        "boot: command 1 of runcmd, which names docker",
        "boot: the user ops",
        "hyperkube",
        "the process c",
        "the process d",
    ] {
        report.says(text);
    }
    report
        .never_says("no counterpart of this type")
        .never_says("hunter2");
    project.run(&format!("{UP} --noop")).exits(0);
    project.run(&format!("{UP} bootstrap=false")).exits(0);

    let config = cloud_config(&mock.all("servers")[0]);
    assert_eq!(config["packages"], json!(["git"]));
    assert_eq!(config["runcmd"], json!([["mkdir", "/dockerdata"]]));
    assert_eq!(
        config["write_files"],
        json!([{"path": "/etc/motd", "permissions": "0444", "content": "100%{ ours"}])
    );
    assert_eq!(
        [&config["users"][0]["name"], &config["users"][1]["name"]],
        ["ops", "auditor"]
    );
    let processes = project
        .json("lookup monitoring::processes -t localhost")
        .exits(0)
        .document();
    assert_eq!(
        processes[0]["value"]["value"],
        json!(["kubelet", "kube-proxy", "sshd"])
    );
}

#[test]
fn user_data_that_is_text_is_imported_if_it_is_a_cloud_config() {
    let mock = Mock::start();
    let (project, _) = imported(&mock, r##""#cloud-config\npackages: [git, kubelet]""##);
    project.run(&format!("{UP} bootstrap=false")).exits(0);
    assert_eq!(
        cloud_config(&mock.all("servers")[0])["packages"],
        json!(["git"])
    );

    let (_, report) = imported(&mock, r##""#!/bin/sh\nreboot""##);
    report.says("its user data").says("openstack::cloud_config");
}
