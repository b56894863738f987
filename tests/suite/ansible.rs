//! `import inventory`.

use serde_json::{Value, json};

use crate::support::Project;

const KUBESPRAY: &str = "
node[1:3] ansible_user=ubuntu
node1 ansible_host=192.0.2.1 ip=10.0.0.1  # the first
[kube-master]
node1
[etcd:children]
kube-master
[kube_node]
node[1:3]
[bastion]
bastion ansible_host=192.0.2.9 ansible_user=hop ansible_port=2200
";

fn imported(text: &str) -> Project {
    let project = Project::empty().file("hosts", text);
    project.run("import inventory hosts").exits(0);
    project
}

fn names(project: &Project, group: &str) -> String {
    let shown = project
        .json(&format!("inventory show -t {group}"))
        .exits(0)
        .document();
    let targets = shown["targets"].as_array().unwrap().iter();
    Vec::from_iter(targets.map(|it| it.as_str().unwrap())).join(" ")
}

fn detail(project: &Project, name: &str) -> Value {
    let run = project.json(&format!("inventory show --detail -t {name}"));
    run.exits(0).document()["targets"][0].clone()
}

#[test]
fn kubesprays_groups_become_roles() {
    let project = Project::empty().file("hosts", KUBESPRAY).file(
        "group_vars/k8s_cluster/main.yml",
        "ansible_port: 2222\nkube_version: 1.33.4\n",
    );
    project.run("init --cluster").exits(0);
    project
        .run("import inventory hosts --noop")
        .exits(0)
        .says("Would write");
    assert_eq!(names(&project, "masters"), "cp1 cp2 cp3");
    project
        .run("import inventory hosts")
        .exits(0)
        .says("controllers node1, set kubernetes::schedule_on_controller")
        .says("group_vars/k8s_cluster/main.yml: settings of playbooks");
    assert_eq!(names(&project, "masters"), "node1");
    assert_eq!(names(&project, "workers"), "node2 node3");
    let first = detail(&project, "node1");
    assert_eq!(first["uri"], "192.0.2.1");
    assert_eq!(first["vars"], json!({"ip": "10.0.0.1"}));
    let ssh = &first["config"]["ssh"];
    assert_eq!(
        json!([ssh["user"], ssh["port"], ssh["run-as"], ssh["proxyjump"]]),
        json!(["ubuntu", 2222, "root", "hop@192.0.2.9:2200"])
    );
    assert!(detail(&project, "bastion")["config"]["ssh"]["run-as"].is_null());
    project
        .run("import inventory hosts")
        .exits(0)
        .says("Nothing to write");
}

#[test]
fn each_host_gets_the_value_that_ansible_gives_it() {
    let ini = "[a]\nh[1:3]\n[b]\nh[2:3]\n[deep]\nh3\n[a:children]\ndeep\n[c]\nh1\nh4 v=own\n\
        [all:vars]\nv=all\nlist=['a', 1, True]\n[a:vars]\nv=a\n[b:vars]\nv=b\n[deep:vars]\nv=deep\n\
        [c:vars]\nv=c\nansible_group_priority=0\n";
    let yaml = "all:\n  vars: {v: all, list: [a, 1, true]}\n  children:\n    \
        a: {hosts: {'h[1:3]': }, vars: {v: a}, children: {deep: {hosts: h3, vars: {v: deep}}}}\n    \
        b: {hosts: {h2: , h3: }, vars: {v: b}}\n    \
        c: {hosts: {h1: , h4: {v: own}}, vars: {v: c, ansible_group_priority: 0}}\n";
    let from_windows = format!("\u{feff}{}", ini.replace('\n', "\r\n"));
    for text in [ini, yaml, &from_windows] {
        let project = imported(text);
        for (host, value) in [("h1", "a"), ("h2", "b"), ("h3", "deep"), ("h4", "own")] {
            let vars = &detail(&project, host)["vars"];
            assert_eq!(*vars, json!({"v": value, "list": ["a", 1, true]}), "{host}");
        }
    }
}

#[test]
fn addresses_and_connections_are_carried_over() {
    let project = imported(
        "w[08:12:2]-[a:b]:2222\n[2001:db8::1]:23\n2001:db8::2\nlocalhost\nme ansible_connection=local\n\
         win ansible_connection=winrm\n\
         far ansible_ssh_common_args='-o ProxyCommand=\"ssh -W %h:%p -q me@gate\"'\n\
         odd ansible_ssh_extra_args='-o GSSAPIAuthentication=yes'\n[far]\nfar\r[far:vars]\ransible_user=ops  # a comment\n",
    );
    assert_eq!(names(&project, "w*"), "w08-a w08-b w10-a w10-b w12-a w12-b");
    assert_eq!(names(&project, "far_group"), "far");
    let option = |host: &str, name: &str| detail(&project, host)["config"]["ssh"][name].clone();
    assert_eq!(option("w10-b", "port"), 2222);
    assert_eq!(option("2001:db8::1", "port"), 23);
    assert_eq!(
        detail(&project, "2001:db8::2")["uri"],
        "ssh://[2001:db8::2]"
    );
    assert_eq!(detail(&project, "localhost")["config"]["transport"], "ssh");
    assert_eq!(option("far", "proxyjump"), "me@gate");
    assert_eq!(option("far", "user"), "ops");
    assert_eq!(
        option("odd", "ssh-command"),
        json!(["ssh", "-o", "GSSAPIAuthentication=yes"])
    );
    project.run("run command true -t me").exits(0);
}

#[test]
fn no_secret_is_copied_or_shown_and_no_value_becomes_a_plugin() {
    let project = Project::empty().file(
        "hosts",
        "h1 ansible_become_pass=hunter2 db_password=hunter2 url='{{ x }}' odd=\"{'_plugin': 'task'}\"\n",
    );
    project
        .run("import inventory hosts")
        .exits(0)
        .says("db_password: secret")
        .says("url, odd: only Ansible")
        .never_says("hunter2");
    let written = project.read("inventory.yaml");
    assert!(
        written.contains(": prompt") && !written.contains("hunter2") && !written.contains("task")
    );
}

#[test]
fn a_bad_inventory_is_refused_with_its_cause() {
    let rows = [
        ("", "it has no hosts"),
        (
            "a\nb ansible_password=two hunter2",
            "line 2: a variable must be written as NAME=VALUE",
        ),
        (
            "[web]\nansible_password=hunter2",
            "line 2: a variable stands in place of a host",
        ),
        ("a x='open", "line 1: a quote is not closed"),
        (
            "[web]\na\n[wbe:vars]\nx=1",
            "line 3: no section defines the group 'wbe'",
        ),
        ("h\n[a:children]\nb\n[b:children]\na", "contains itself"),
        ("w[3:1]", "[3:1] is not a range"),
        ("w[0:999][0:999]", "the limit of 100000"),
        ("w[0:4000000000]", "the limit of 100000"),
        ("a ansible_host='{{ ip }}'", "a: ansible_host: only Ansible"),
        ("a ansible_host=me@b", "its address is not a host name"),
        ("a ansible_port=ssh", "ansible_port is not a number"),
        ("all:\n  hosts:\n    - a\n", "line 3: hosts must hold a map"),
        ("plugin: amazon.aws.aws_ec2\n", "dynamic inventory"),
        ("$ANSIBLE_VAULT;1.1;AES256\n6162", "not plain INI or YAML"),
    ];
    for (text, cause) in rows {
        let project = Project::empty().file("hosts", text);
        project
            .run("import inventory hosts")
            .fails_with(cause)
            .never_says("hunter2");
        assert!(!project.path("inventory.yaml").exists());
    }
    let project = Project::empty()
        .file("hosts", "a")
        .file("inventory.yaml", "targets: [mine]\n");
    project
        .run("import inventory hosts")
        .fails_with("it exists, with other content");
    project.run("import inventory hosts --out other").exits(0);
    assert_eq!(project.read("inventory.yaml"), "targets: [mine]\n");
}
