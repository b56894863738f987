use serde_json::json;

use crate::support::Project;

/// `file:line` of each problem.
fn places(project: &Project) -> Vec<String> {
    let document = project.json("check").exits(1).document();
    document["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{}:{}", it["file"].as_str().unwrap(), it["line"]))
        .collect()
}

#[test]
fn every_kind_of_file_has_its_problems_named_by_line() {
    let inventory = "targets:\n  - name: a\n    config: {ssh: {port: 22}}\n  \
        - name: b\n    config:\n      ssh:\n        port: high\n";
    let project = Project::demo()
        .file("inventory.yaml", inventory)
        .file(
            "hiera/common.yaml",
            "own::key: 1\nkubernetes::cni_provder: calico\nkubernetes::kubernetes_version: 1.30\n",
        )
        .file(
            "hiera/os/RedHat.yaml",
            "\u{feff}\r\nnfs::paths: {a: 1}\r\n\
             openstack::workers: many\r\n",
        )
        .file("hiera/nodes/unused.yaml", "a:\n\tb: 1\n")
        .file("tasks/comma.sh", "")
        .file("tasks/comma.json", "{\n\"description\": \"a\",\n}")
        .file("tasks/typed.sh", "")
        .file(
            "tasks/typed.json",
            "{\"parameters\": {\n\"fine\": {\"type\": \"String\"},\n\
             \"size\": {\"type\": \"Integr\"}}}",
        )
        .file(
            "plans/one.rhai",
            "fn plan(params) {\n  run_task(\"servce\", \"a\");\n  \
             run_comand(\"id\", \"a\")\n}",
        )
        .file(
            "plans/two.yaml",
            "steps:\n  - command: id\n    targets: a\n  \
             - task: nothing\n    targets: a\n",
        );
    let expected = "hiera/common.yaml:2 hiera/common.yaml:3 hiera/nodes/unused.yaml:2 \
        hiera/os/RedHat.yaml:2 hiera/os/RedHat.yaml:3 inventory.yaml:7 plans/one.rhai:2 \
        plans/one.rhai:3 plans/two.yaml:4 tasks/comma.json:3 tasks/typed.json:3";
    assert_eq!(
        places(&project).join(" "),
        expected,
        "{}",
        project.run("check").stdout
    );
    project.run("check").says(
        "hiera/common.yaml:2: kubernetes::cni_provder is not a setting\n  \
         help: did you mean 'kubernetes::cni_provider'?",
    );
}

#[test]
fn data_is_also_checked_as_each_target_sees_it() {
    let project = Project::demo().file("hiera/nodes/n2.yaml", "a: 1\nb: \"%{lookup('b')}\"\n");
    assert_eq!(places(&project), ["hiera/nodes/n2.yaml:2"]);
    let project = Project::demo().file(
        "hiera/common.yaml",
        "\nkube::microservices: {web: {image: web, prot: 80}}\n",
    );
    assert_eq!(places(&project), ["hiera/common.yaml:2"]);
}

#[test]
fn it_asks_no_host_plugin_or_key() {
    let inventory = "targets: [{_plugin: task, task: demo::hosts}, {_plugin: openstack}, \
        nowhere.invalid]\n\
        config: {ssh: {password: {_plugin: prompt, message: Password}, \
        user: {_plugin: env_var, var: UNSET}}}";
    let data = "kubernetes::etcd_ip: '%{::ipaddress_eth1}'\nkubernetes::token: ENC[PKCS7,AAAA]\n";
    let project = Project::demo()
        .file("inventory.yaml", inventory)
        .file("tasks/hosts.sh", "touch ran")
        .file("hiera/common.yaml", data);
    project
        .json("check")
        .gives(json!({"problems": []}))
        .says("not checked");
    project.run("check --strict").exits(1);
    assert!(!project.path("ran").exists());
}
