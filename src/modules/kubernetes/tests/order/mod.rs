//! The bundled plans, run against scripted hosts: which calls each job makes, in what order, and
//! that a second run finishes a job which was cut short at any of them.

mod cluster;
mod hosts;
mod lab;
mod machine;
mod tasks;

use std::collections::BTreeSet;

use hosts::Fault;
use lab::Lab;

const INSTALL: &str = "kubernetes::cluster";
const ALL: &str = "targets: all";

fn running(hosts: &str) -> Lab {
    let mut lab = Lab::new(&[hosts]);
    lab.run(INSTALL, ALL);
    lab
}

/// Fails unless the plan makes exactly the calls in `expected`, one a line. Then cuts the plan
/// short before each call, after each call's first host, and after the last call. Each time, a
/// second run must leave what the whole run left. Returns the lab after the whole run.
fn assert_order(before: &Lab, plan: &str, parameters: &str, expected: &str) -> Lab {
    let mut whole = before.clone();
    let calls = whole.run(plan, parameters);
    let expected: Vec<&str> = expected.trim().lines().map(str::trim).collect();
    assert!(calls == expected, "the calls were:\n{}", calls.join("\n"));

    let mut tried = Vec::new();
    for (call, title) in calls.iter().enumerate() {
        let hosts = title.split_once(": ").unwrap().1;
        let host_count = hosts.split(' ').count();
        let mut cuts = BTreeSet::from([0]);
        if host_count > 1 {
            cuts.insert(1);
        }
        if call + 1 == calls.len() {
            cuts.insert(host_count);
        }
        for hosts_done in cuts {
            println!("cut short at '{title}', after {hosts_done} of its hosts");
            let mut lab = before.clone();
            let outcome = lab.try_run(plan, parameters, Some(Fault { call, hosts_done }));
            assert!(outcome.is_err(), "the failure was not reported");
            // A call that changes nothing leaves the hosts as the cut before it did.
            if tried == lab.world.clusters {
                continue;
            }
            tried = lab.world.clusters.clone();
            lab.run(plan, parameters);
            let cluster = &lab.world.clusters[0];
            assert_eq!(cluster.state(), whole.world.clusters[0].state());
            assert_eq!(cluster.founders, whole.world.clusters[0].founders);
        }
    }
    whole
}

#[test]
fn founding() {
    let expected = "
        repos: cp1 cp2 cp3
        packages: cp1 cp2 cp3
        config: cp1 cp2 cp3
        etcd: cp1 cp2 cp3
        kubeadm_init: cp1 cp2 cp3
        kube_addons: cp1
        apply a join token: cp1
        kubeadm_join: cp2 cp3
        delete the join token: cp1
        nodes: cp1
    ";
    assert_order(&Lab::new(&["cp1 cp2 cp3"]), INSTALL, ALL, expected);
}

#[test]
fn a_second_run_founds_nothing_and_joins_nothing() {
    let calls = running("cp1 cp2 cp3 w1").run(INSTALL, ALL);
    assert_eq!(calls, ["repos: cp1 cp2 cp3 w1", "packages: cp1 cp2 cp3 w1"]);
}

#[test]
fn nothing_is_founded_while_a_controller_cannot_be_asked() {
    let mut lab = running("cp1");
    lab.add(0, "cp2 cp3");
    lab.world.clusters[0].machine("cp1").is_down = true;
    for plan in [INSTALL, "kubernetes::controller"] {
        assert!(lab.try_run(plan, "targets: [cp2, cp3]", None).is_err());
        assert_eq!(lab.world.calls, [""; 0]);
    }
}

#[test]
fn a_blocked_port_is_found_before_any_change() {
    let mut lab = Lab::new(&["cp1 cp2 cp3 w1"]);
    lab.world.clusters[0].machine("cp3").drops_packets = true;
    let said = super::messages(&lab.try_run(INSTALL, ALL, None).unwrap_err());
    assert!(
        said.contains("cp3: cp1, cp2 cannot reach its port 2380/tcp"),
        "{said}"
    );
    assert!(
        said.contains("cp3: cp1, cp2, w1 cannot reach its port 6443/tcp"),
        "{said}"
    );
    assert_eq!(lab.world.calls, [""; 0]);
}

#[test]
fn a_roll_stops_at_the_first_node_that_it_breaks_and_the_mending_roll_does_not() {
    let mut lab = running("cp1 cp2 cp3 w1");
    let configured = |lab: &Lab| -> Vec<String> {
        let calls = lab.world.calls.iter();
        calls
            .filter(|call| call.starts_with("config"))
            .cloned()
            .collect()
    };
    lab.data = super::map_of("kubernetes::kubelet_extra_arguments: [crash=yes]");
    let error = lab.try_run(INSTALL, ALL, None).unwrap_err();
    assert!(
        error
            .msg
            .ends_with("failed on cp1, and was not started on cp2, cp3, w1"),
        "{error}"
    );
    assert_eq!(configured(&lab), ["config: cp1"]);

    // A second run breaks no second node, with the same flag or with another that is as bad.
    let error = lab.try_run(INSTALL, ALL, None).unwrap_err();
    let said = error.details["result_set"].to_json();
    assert!(said.contains("cp1: the pod kube-system/proxy"), "{said}");
    assert_eq!(configured(&lab), [""; 0]);
    lab.data = super::map_of("kubernetes::kubelet_extra_arguments: [crash=again]");
    assert!(lab.try_run(INSTALL, ALL, None).is_err());
    assert_eq!(configured(&lab), ["config: cp1"]);

    // With the waiver every node gets the flag. A run that has nothing to change then still fails.
    lab.data.extend(super::map_of(
        "kubernetes::ignore_preflight_errors: [Health]",
    ));
    lab.run(INSTALL, ALL);
    lab.data.shift_remove("kubernetes::ignore_preflight_errors");
    let error = lab.try_run(INSTALL, ALL, None).unwrap_err();
    assert!(
        error
            .msg
            .contains("w1: the pod kube-system/proxy cannot run"),
        "{error}"
    );

    lab.data.clear();
    lab.run(INSTALL, ALL);
    assert_eq!(configured(&lab).len(), 4);
}

#[test]
fn an_upgrade_that_has_broken_a_node_takes_no_other_when_it_is_run_again() {
    let mut lab = running("cp1 cp2 cp3");
    lab.version = "1.34.3";
    lab.data = super::map_of("kubernetes::kubelet_extra_arguments: [crash=yes]");
    for _ in 0..2 {
        let outcome = lab.try_run(
            "kubernetes::upgrade",
            "{targets: all, plaintext: true}",
            None,
        );
        let said = super::messages(&outcome.unwrap_err());
        assert!(said.contains("cp1: the pod kube-system/proxy"), "{said}");
        assert_eq!(lab.world.clusters[0].nodes["cp2"].version, "1.33.4");
    }
}

#[test]
fn a_clusters_only_node_is_not_drained() {
    let mut lab = running("cp1");
    lab.version = "1.34.3";
    let calls = lab.run("kubernetes::upgrade", "{targets: all, plaintext: true}");
    assert!(
        calls.iter().all(|call| !call.starts_with("drain")),
        "{calls:?}"
    );
}

#[test]
fn new_workers_are_prepared_while_the_control_plane_starts() {
    let mut lab = Lab::new(&["cp1 w1 w2"]);
    lab.world.overlap = Some(("packages: w1 w2", "kubeadm_init: cp1"));
    let calls = lab.run(INSTALL, ALL);
    let of_workers: Vec<&String> = calls.iter().filter(|call| call.contains("w1")).collect();
    assert_eq!(
        of_workers,
        [
            "repos: w1 w2",
            "packages: w1 w2",
            "config: w1 w2",
            "images: w1 w2",
            "kubeadm_join: w1 w2"
        ]
    );
}

#[test]
fn two_clusters_are_built_at_the_same_time() {
    let mut lab = Lab::new(&["cp1 w1", "cp2 w2"]);
    let plan = r#"fn plan(params) { parallelize(["cp1,w1", "cp2,w2"], |hosts| run_plan("kubernetes::cluster", hosts)) }"#;
    lab.write(
        "plans/both.rhai",
        &format!("//! summary: Build both.\n{plan}"),
    );
    lab.world.overlap = Some(("kubeadm_init: cp1", "kubeadm_join: w2"));
    lab.run("lab::both", "{}");
    let [first, second] = &lab.world.clusters[..] else {
        panic!()
    };
    assert!(first.nodes.keys().eq(["cp1", "w1"]) && second.nodes.keys().eq(["cp2", "w2"]));
    assert_ne!(
        first.machines["w1"].read("pki/ca.crt"),
        second.machines["w2"].read("pki/ca.crt")
    );
}

#[test]
fn joining() {
    let mut lab = running("cp1 cp2 cp3");
    lab.add(0, "w1 w2");
    let expected = "
        repos: w1 w2
        packages: w1 w2
        config: w1 w2
        apply a join token: cp1
        kubeadm_join: w1 w2
        delete the join token: cp1
        nodes: cp1
    ";
    assert_order(&lab, "kubernetes::worker", "targets: [w1, w2]", expected);
}

#[test]
fn growing() {
    let mut lab = running("cp1");
    lab.add(0, "cp2 cp3");
    let expected = "
        repos: cp1 cp2 cp3
        packages: cp1 cp2 cp3
        config: cp2 cp3
        config: cp1
        etcd: cp2
        reach: cp1
        etcd promote: cp2
        etcd: cp3
        reach: cp1
        reach: cp2
        etcd promote: cp3
        kube_addons: cp1
        apply a join token: cp1
        kubeadm_join: cp2 cp3
        delete the join token: cp1
        nodes: cp1
    ";
    assert_order(&lab, INSTALL, ALL, expected);
}

#[test]
fn removing() {
    let mut lab = running("cp1 cp2 cp3 cp4 cp5 w1");
    lab.world.clusters[0].machine("cp5").is_down = true;
    let expected = "
        expel member cp5: cp2
        expel node cp5: cp2
        drain cp1: cp2
        expel member cp1: cp2
        reset_node: cp1
        expel node cp1: cp2
        config: cp2
        config: cp3
        config: cp4
        config: w1
        kube_addons: cp2
    ";
    assert_order(&lab, "kubernetes::remove", "targets: [cp1, cp5]", expected);
}

#[test]
fn restoring() {
    let mut lab = running("cp1 cp2 cp3 w1");
    let file = lab.path("saved.tar");
    lab.run(
        "kubernetes::backup",
        &format!("{{targets: all, file: '{file}', plaintext: true}}"),
    );
    let expected = "
        restore_node prepare: cp1 cp2 cp3
        restore_node stop: cp1 cp2 cp3
        restore_node swap: cp1 cp2 cp3
        etcd: cp1 cp2 cp3
        restore_node start: cp1 cp2 cp3
        restore_node finish: cp1 cp2 cp3 w1
        repos: cp1 cp2 cp3 w1
        packages: cp1 cp2 cp3 w1
    ";
    assert_order(
        &lab,
        "kubernetes::restore",
        &format!("{{targets: all, file: '{file}'}}"),
        expected,
    );
}

#[test]
fn rotating() {
    let lab = running("cp1 cp2 cp3 w1");
    let expected = "
        rotate_node trust: cp1
        rotate_node trust: cp2
        rotate_node trust: cp3
        rotate_node trust: w1
        rotate_node workloads: cp1
        rotate_node switch: cp1
        rotate_node switch: cp2
        rotate_node switch: cp3
        rotate_node switch: w1
        rotate_node publish: cp1
        rotate_node finish: w1
        rotate_node finish: cp1
        rotate_node finish: cp2
        rotate_node finish: cp3
    ";
    let after = assert_order(&lab, "kubernetes::rotate_ca", ALL, expected);
    let authority = |lab: &Lab| {
        lab.world.clusters[0].machines["w1"]
            .read("pki/ca.crt")
            .unwrap()
            .clone()
    };
    assert!(!authority(&after).contains(&authority(&lab)));
}

#[test]
fn upgrading() {
    let mut lab = running("cp1 cp2 cp3 w1");
    lab.version = "1.34.3";
    let expected = "
        snapshot: cp1
        upgrade_node remember: cp1 cp2 cp3 w1
        repos: cp1 cp2 cp3 w1
        upgrade_node fetch: cp1 cp2 cp3 w1
        images: w1
        drain cp1: cp1
        upgrade_node kubeadm apply: cp1
        upgrade_node kubelet: cp1
        packages: cp1
        config: cp1
        upgrade_node restart: cp1
        uncordon cp1: cp1
        drain cp2: cp1
        upgrade_node kubeadm: cp2
        upgrade_node kubelet: cp2
        packages: cp2
        config: cp2
        upgrade_node restart: cp2
        uncordon cp2: cp1
        drain cp3: cp1
        upgrade_node kubeadm: cp3
        upgrade_node kubelet: cp3
        packages: cp3
        config: cp3
        upgrade_node restart: cp3
        uncordon cp3: cp1
        drain w1: cp1
        upgrade_node kubeadm: w1
        upgrade_node kubelet: w1
        packages: w1
        config: w1
        upgrade_node restart: w1
        uncordon w1: cp1
        kube_addons: cp1
    ";
    let after = assert_order(
        &lab,
        "kubernetes::upgrade",
        "{targets: all, plaintext: true}",
        expected,
    );
    assert!(
        after.world.clusters[0]
            .nodes
            .values()
            .all(|node| node.version == "1.34.3")
    );
}

#[test]
fn upgrading_by_two_minors() {
    let mut lab = Lab::new(&["cp1 w1"]);
    lab.version = "1.32.3";
    lab.run(INSTALL, ALL);
    lab.version = "1.34.3";
    let one_minor = "
        snapshot: cp1
        upgrade_node remember: cp1 w1
        repos: cp1 w1
        upgrade_node fetch: cp1 w1
        images: w1
        drain cp1: cp1
        upgrade_node kubeadm apply: cp1
        upgrade_node kubelet: cp1
        packages: cp1
        config: cp1
        upgrade_node restart: cp1
        uncordon cp1: cp1
        drain w1: cp1
        upgrade_node kubeadm: w1
        upgrade_node kubelet: w1
        packages: w1
        config: w1
        upgrade_node restart: w1
        uncordon w1: cp1
        kube_addons: cp1";
    let parameters = "{targets: all, plaintext: true}";
    let after = assert_order(
        &lab,
        "kubernetes::upgrade",
        parameters,
        &one_minor.repeat(2),
    );
    assert_eq!(after.world.clusters[0].nodes["w1"].version, "1.34.3");
}

#[test]
fn a_worker_that_its_data_holds_back_does_not_hold_up_the_next_minor() {
    let mut lab = Lab::new(&["cp1 w1"]);
    lab.version = "1.32.3";
    lab.run(INSTALL, ALL);
    lab.version = "1.34.3";
    lab.held.push(("w1", "1.32.3"));
    lab.run("kubernetes::upgrade", "{targets: all, plaintext: true}");
    let nodes = &lab.world.clusters[0].nodes;
    assert_eq!(
        [&nodes["cp1"].version, &nodes["w1"].version],
        ["1.34.3", "1.32.3"]
    );
}

#[test]
fn an_upgrade_moves_what_the_new_minor_has_outgrown() {
    let network = "kubernetes::cni_network_provider: null\nkubernetes::cni_provider: calico";
    let mut lab = Lab::new(&["cp1 w1"]);
    lab.version = "1.37.1";
    lab.data = super::map_of(&format!(
        "{network}\nkubernetes::cni_provider_version: 3.31.2\nkubernetes::containerd_version: 1.7.30"
    ));
    lab.run(INSTALL, ALL);
    let programs = &mut lab.world.clusters[0].machine("cp1").programs;
    programs.insert("etcd".into(), "3.5.16".into());

    lab.version = "1.38.0";
    lab.data = super::map_of(network);
    lab.run(
        "kubernetes::upgrade",
        "{targets: all, plaintext: true, force: true}",
    );
    let cluster = &lab.world.clusters[0];
    assert_eq!(cluster.machines["cp1"].programs["etcd"], "3.5.33");
    assert_eq!(cluster.machines["w1"].programs["containerd"], "2.3.4");
    assert!(
        cluster.records["network"]
            .to_string()
            .contains("version: 3.32.1")
    );
    assert_eq!(lab.run(INSTALL, ALL), ["repos: cp1 w1", "packages: cp1 w1"]);
}
