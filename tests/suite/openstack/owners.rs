//! Two keelbolt projects in one OpenStack project.

use serde_json::{Value, json};

use super::mock::Mock;
use crate::support::Project;

fn owner_of(project: &Project) -> String {
    project
        .read("openstack-owner")
        .lines()
        .last()
        .unwrap()
        .to_owned()
}

fn stranger(mock: &Mock) -> Project {
    Project::with_settings(&[]).logging_in_at(&mock.url)
}

#[test]
fn a_second_project_takes_nothing_of_the_first() {
    let mock = Mock::start();
    let first = Project::built_in(&mock);
    let second = stranger(&mock).file("inventory.yaml", "targets: [{_plugin: openstack}]");
    for words in [
        "run plan openstack::up bootstrap=false --yes",
        "run plan openstack::scale amount=0 bootstrap=false --yes",
        "run plan openstack::down --yes",
        "inventory show",
    ] {
        second
            .run(words)
            .fails_with("belongs to another keelbolt project")
            .says(&owner_of(&first));
    }
    assert!(mock.requests("DELETE").is_empty());

    let west = "--set openstack::cluster_name=west";
    second
        .run(&format!("run plan openstack::up bootstrap=false {west}"))
        .exits(0);
    assert_ne!(owner_of(&second), owner_of(&first));
    second
        .look()
        .fails_with("belongs to another keelbolt project");
    second
        .run(&format!("run plan openstack::down --yes {west}"))
        .exits(0);
    assert_eq!(mock.all("servers").len(), 3);
}

#[test]
fn a_copy_of_the_file_or_the_setting_makes_a_project_the_owner() {
    let mock = Mock::start();
    let owner = owner_of(&Project::built_in(&mock));
    let saved_on_windows = format!("\u{feff}# ours\r\n\r\n {} \r\n", owner.to_uppercase());
    for (file, text) in [
        ("openstack-owner", saved_on_windows),
        ("hiera/common.yaml", format!("openstack::owner: {owner}")),
    ] {
        stranger(&mock)
            .file(file, text)
            .look()
            .exits(0)
            .says("would delete server");
    }
    stranger(&mock)
        .file("openstack-owner", "<<<<<<< HEAD\nka\n=======\nkb\n")
        .look()
        .fails_with("openstack-owner: it should hold one id");
}

#[test]
fn a_preview_writes_no_id() {
    let mock = Mock::start();
    let project = stranger(&mock);
    project
        .run("run plan openstack::up bootstrap=false --noop")
        .exits(0);
    assert!(!project.path("openstack-owner").exists());
}

#[test]
fn what_has_only_the_tags_of_the_last_release_is_found_and_then_marked() {
    let mock = Mock::start();
    Project::built_in(&mock);
    mock.change(|cloud| {
        for collection in ["servers", "ports", "floatingips", "security_groups"] {
            for resource in cloud.collection(collection) {
                let Some(tags) = resource["tags"].as_array_mut() else {
                    continue;
                };
                let is_new = |tag: &Value| {
                    ["owner", "mac", "address"].iter().any(|key| {
                        tag.as_str()
                            .unwrap()
                            .starts_with(&format!("keelbolt-{key}="))
                    })
                };
                tags.retain(|tag| !is_new(tag));
                resource["description"] = json!(format!(
                    "{} {}",
                    tags[0].as_str().unwrap(),
                    tags[1].as_str().unwrap()
                ));
            }
        }
    });
    let project = Project::with_settings(&["workers: 2"]).logging_in_at(&mock.url);
    project
        .look()
        .exits(0)
        .says("would delete server kubernetes-worker-2");
    project
        .up()
        .exits(0)
        .says("tag server kubernetes-worker-2")
        .never_says("create");
    stranger(&mock)
        .look()
        .fails_with("belongs to another keelbolt project");
    project.run("run plan openstack::down --yes").exits(0);
    assert!(mock.all("servers").is_empty());
}
