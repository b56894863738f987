//! Only what is known to be ours and gone is deleted, and every server is asked about.

use serde_json::{Value, json};

use super::mock::{Fault, Mock};
use crate::support::Project;

const DOWN: &str = "run plan openstack::down --yes";
const UP: &str = "run plan openstack::up bootstrap=false --yes";

/// Adds a copy of a server, with its tags and these further members, but not its port.
fn add_twin(mock: &Mock, name: &str, members: Value) {
    mock.change(|cloud| {
        let mut twin = cloud.named("servers", name).clone();
        twin["id"] = "a-twin".into();
        for (key, value) in members.as_object().unwrap() {
            twin[key] = value.clone();
        }
        cloud.collection("servers").push(twin);
    });
}

#[test]
fn the_ports_of_servers_in_a_cell_that_is_down_are_not_deleted() {
    let mock = Mock::start();
    let project = Project::built_in(&mock);
    mock.change(|cloud| cloud.in_down_cell = vec!["kubernetes-worker-1", "kubernetes-worker-2"]);
    project
        .run("run plan openstack::scale amount=+1 bootstrap=false")
        .fails_with("cannot tell whether the server")
        .says("port kubernetes-worker-1");
    assert!(mock.requests("DELETE").is_empty());
}

#[test]
fn a_server_whose_tags_were_cleared_stops_every_plan() {
    let mock = Mock::start();
    let project = Project::built_in(&mock);
    mock.change(|cloud| cloud.named("servers", "worker-2")["tags"] = json!([]));
    for plan in [
        DOWN,
        UP,
        "run plan openstack::scale amount=1 bootstrap=false --yes",
    ] {
        project
            .run(plan)
            .fails_with("which lacks the cluster's tags")
            .says("keelbolt-part=worker-2");
    }
    assert!(mock.requests("DELETE").is_empty());
}

#[test]
fn a_port_stays_until_its_server_is_known_to_be_gone() {
    // Nova accepts each deletion and does nothing, and from then on its lists are empty.
    let has_begun = std::sync::atomic::AtomicBool::new(false);
    let mock = Mock::failing(move |request, _| {
        let ordering = std::sync::atomic::Ordering::Relaxed;
        if request.line.starts_with("DELETE /compute") {
            has_begun.store(true, ordering);
            return Some(Fault::Answer(204, String::new(), Value::Null));
        }
        let is_partial = has_begun.load(ordering) && request.line.ends_with("servers/detail");
        is_partial.then(|| Fault::Answer(200, String::new(), json!({"servers": []})))
    });
    Project::built_in(&mock)
        .run(&format!("{DOWN} --set openstack::wait_timeout=1"))
        .fails_with("to be deleted");
    assert!(mock.requests("DELETE /network").is_empty());
}

#[test]
fn a_twin_that_was_built_or_has_a_port_is_never_deleted() {
    let tags = json!([
        "keelbolt-cluster=kubernetes",
        "keelbolt-part=worker-1",
        "keelbolt-built=true"
    ]);
    let addresses = json!({"front": [{"addr": "10.1.0.99"}]});
    for members in [json!({"tags": tags}), json!({"addresses": addresses})] {
        let mock = Mock::start();
        let project = Project::built_in(&mock);
        add_twin(&mock, "worker-1", members);
        project
            .run(UP)
            .fails_with("more than one is marked as server kubernetes-worker-1");
        assert!(mock.requests("DELETE").is_empty());
    }
}

#[test]
fn an_unused_twin_and_a_failed_server_are_listed_and_asked_about() {
    let failed = json!({"status": "ERROR", "OS-SRV-USG:launched_at": null});
    for members in [json!({}), failed] {
        let mock = Mock::start();
        let project = Project::built_in(&mock);
        add_twin(&mock, "worker-1", members);
        project
            .up()
            .fails_with("give --yes")
            .says("server kubernetes-worker-1 (a-twin");
        assert!(mock.requests("DELETE").is_empty());
        project.run(UP).exits(0);
        assert_eq!(
            mock.requests("DELETE")[0].line,
            "DELETE /compute/v2.1/servers/a-twin"
        );
    }
}

#[test]
fn a_server_that_appears_after_the_question_is_not_deleted() {
    let tags = ["keelbolt-cluster=kubernetes", "keelbolt-part=worker-9"];
    let late = json!({"servers": [{"id": "late", "name": "kubernetes-worker-9", "status": "ACTIVE", "tags": tags}]});
    let has_ended = std::sync::atomic::AtomicBool::new(false);
    let mock = Mock::failing(move |request, _| {
        let ordering = std::sync::atomic::Ordering::Relaxed;
        has_ended.fetch_or(request.line.starts_with("DELETE /network"), ordering);
        let is_late = has_ended.load(ordering) && request.line.ends_with("servers/detail");
        is_late.then(|| Fault::Answer(200, String::new(), late.clone()))
    });
    Project::built_in(&mock)
        .run(&format!("{DOWN} --set openstack::wait_timeout=1"))
        .fails_with("was not among the deletions");
    assert!(
        mock.requests("DELETE /compute/v2.1/servers/late")
            .is_empty()
    );
}

#[test]
fn a_broken_server_is_not_taken_never_to_have_run_because_the_cloud_hides_its_launch() {
    let mock = Mock::start();
    let project = Project::built_in(&mock);
    mock.change(|cloud| {
        let server = cloud.named("servers", "worker-1");
        server["status"] = "ERROR".into();
        server
            .as_object_mut()
            .unwrap()
            .remove("OS-SRV-USG:launched_at");
    });
    project.run(UP).exits(0);
    assert!(mock.requests("DELETE").is_empty());
}

#[test]
fn the_question_names_the_cloud_the_project_and_the_region() {
    let mock = Mock::start();
    Project::built_in(&mock)
        .run("run plan openstack::down")
        .fails_with("give --yes")
        .says(&format!(
            "the project 'lab' at {}/v3 (region one)",
            mock.url
        ));
}

#[test]
fn a_soft_deleted_server_keeps_its_place_until_it_is_restored_or_deleted_for_good() {
    let mock = Mock::start();
    let project = Project::built_in(&mock);
    mock.change(|cloud| cloud.named("servers", "worker-1")["status"] = "SOFT_DELETED".into());
    project
        .run("run plan openstack::up bootstrap=false --noop")
        .fails_with("openstack server delete --force");
    project.run(DOWN).exits(0);
}

#[test]
fn scaling_in_spares_the_nfs_server() {
    let mock = Mock::start();
    let project = Project::built_in(&mock);
    let port = mock.change(|cloud| cloud.named("ports", "worker-2").clone());
    for server in [
        "kubernetes-worker-2",
        port["fixed_ips"][0]["ip_address"].as_str().unwrap(),
    ] {
        project
            .run(&format!("run plan openstack::scale amount=-1 bootstrap=false --noop --set nfs::server={server}"))
            .exits(0)
            .says("would delete server kubernetes-worker-1");
    }
}
