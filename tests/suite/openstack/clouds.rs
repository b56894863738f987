//! Clouds as they are: their endpoints, regions, images, flavors and volumes.

use serde_json::{Value, json};

use super::cloud::HIDDEN_IMAGE;
use super::mock::Mock;
use crate::support::Project;

fn with(mock: &Mock, lines: &[&str]) -> Project {
    Project::with_settings(lines).logging_in_at(&mock.url)
}

/// A project whose only credentials are one entry of `clouds.yaml`, with these further members.
fn with_entry(members: &str) -> Project {
    let auth = "username: bo, password: '{region_name}', project_name: x";
    Project::empty().file(
        "clouds.yaml",
        format!("clouds: {{mine: {{auth: {{{auth}}}, {members}}}}}"),
    )
}

#[test]
fn a_legacy_compute_endpoint_makes_no_server_without_tags() {
    let mock = Mock::start();
    mock.change(|cloud| cloud.compute_path = "/v2");
    let project = with(&mock, &[]);
    project.up().exits(0);
    project.run("run plan openstack::down --yes").exits(0);
    assert!(mock.all("servers").is_empty());
}

#[test]
fn a_compute_service_that_ignores_microversions_is_refused_before_any_change() {
    let mock = Mock::start();
    // The mock's answers name their version only below /v2.1.
    mock.change(|cloud| cloud.compute_path = "/v2.0");
    with(&mock, &[]).up().fails_with("microversion 2.52");
    assert!(mock.requests("POST /network").is_empty());
}

#[test]
fn a_flavor_with_no_disk_needs_a_volume() {
    let mock = Mock::start();
    with(&mock, &["flavor: diskless"])
        .up()
        .fails_with("openstack::volume_size");
    let hidden = format!("image: {HIDDEN_IMAGE}");
    with(&mock, &[&hidden, "volume_size: 5"])
        .up()
        .fails_with("the image needs 10 GiB");
    with(&mock, &["volume_size: 600"])
        .up()
        .fails_with("quota of volume space, in GiB, is too small");
    mock.change(|cloud| cloud.has_volumes = false);
    with(&mock, &["volume_size: 20"])
        .up()
        .fails_with("has no block-storage service");
    assert!(mock.requests("POST /network").is_empty());

    mock.change(|cloud| cloud.has_volumes = true);
    with(&mock, &["flavor: diskless", "volume_size: 20"])
        .up()
        .exits(0);
    let server = &mock.all("servers")[0];
    let volume = json!({
        "boot_index": 0, "source_type": "image", "uuid": "i",
        "destination_type": "volume", "volume_size": 20, "delete_on_termination": true,
    });
    assert_eq!(server["block_device_mapping_v2"], json!([volume]));
    assert_eq!(server["imageRef"], Value::Null);
}

#[test]
fn an_image_may_have_a_colon_in_its_name_or_be_hidden() {
    for (image, id) in [("ubuntu:24.04", "u"), (HIDDEN_IMAGE, HIDDEN_IMAGE)] {
        let mock = Mock::start();
        with(&mock, &[&format!("image: '{image}'"), "flavor: m1.large"])
            .up()
            .exits(0);
        assert_eq!(mock.all("servers")[0]["imageRef"], id);
    }
}

#[test]
fn the_region_is_the_datas_or_else_the_variables_or_else_the_entrys_first() {
    let mock = Mock::start();
    mock.change(|cloud| cloud.regions = vec!["one", "two", "three"]);
    let region_of = |project: Project| {
        project.look().exits(0);
        let last = mock.requests("GET /compute").pop().unwrap();
        last.line.split('/').nth(1).unwrap().to_owned()
    };
    let entry = |members: &str| with_entry(&format!("auth_url: '{}', {members}", mock.url));
    assert_eq!(
        region_of(entry("region_name: one").env("OS_REGION_NAME", "two")),
        "compute-two"
    );
    assert_eq!(region_of(entry("regions: [three, one]")), "compute-three");
    assert_eq!(region_of(entry("region_name: 'two,one'")), "compute-two");
    let in_data = entry("region_name: one").file("hiera/common.yaml", "openstack::region: three");
    assert_eq!(
        region_of(in_data.env("OS_REGION_NAME", "two")),
        "compute-three"
    );

    // A region may have values of its own, and any value but a secret may name the region.
    let values = format!(
        "{{compute_endpoint_override: '{}/compute-{{region_name}}-own'}}",
        mock.url
    );
    let own = entry(&format!("regions: [one, {{name: two, values: {values}}}]"));
    assert_eq!(
        region_of(own.env("OS_REGION_NAME", "two")),
        "compute-two-own"
    );
    let login = mock.requests("POST /v3/auth/tokens").pop().unwrap().body;
    assert_eq!(
        login["auth"]["identity"]["password"]["user"]["password"],
        "{region_name}"
    );
}

#[test]
fn a_profile_may_be_an_address_and_an_unknown_one_is_named() {
    let mock = Mock::start();
    with_entry(&format!("profile: '{}'", mock.url))
        .look()
        .exits(0);
    with_entry("profile: vexhost")
        .look()
        .fails_with("no profile is named 'vexhost'")
        .says("did you mean 'vexxhost'");
}

#[test]
fn clouds_yaml_is_found_below_xdg_config_home() {
    let mock = Mock::start();
    let text = format!(
        "clouds: {{a: {{auth_url: '{}', username: bo, password: pw12, project_name: x}}}}",
        mock.url
    );
    let project = Project::empty().file("xdg/openstack/clouds.yaml", text);
    let folder = project.path("xdg");
    project
        .env("XDG_CONFIG_HOME", folder.display())
        .look()
        .exits(0);
}

#[test]
fn a_deleted_port_comes_back_with_its_address_and_mac() {
    let mock = Mock::start();
    let project = Project::built_in(&mock);
    let delete_port = || {
        mock.change(|cloud| {
            let port = cloud.named("ports", "worker-1").clone();
            cloud.delete("ports", &port["id"]).unwrap();
            port
        })
    };
    let old = delete_port();
    project.up().exits(0);
    let new = delete_port();
    assert_ne!(new["id"], old["id"]);
    for member in ["fixed_ips", "mac_address", "device_id"] {
        assert_eq!(new[member], old[member], "{member}");
    }

    // The last release recorded neither.
    let tags = json!(["keelbolt-cluster=kubernetes", "keelbolt-part=worker-1"]);
    mock.change(|cloud| cloud.named("servers", "worker-1")["tags"] = tags);
    project
        .up()
        .fails_with("has lost its port")
        .says("delete the server");
}

#[test]
fn a_rule_for_an_address_group_does_not_count_as_one_for_everyone() {
    let mock = Mock::start();
    let project = Project::built_in(&mock);
    mock.change(|cloud| {
        let rules = cloud.collection("security_groups")[0]["security_group_rules"]
            .as_array_mut()
            .unwrap();
        let ssh = rules
            .iter_mut()
            .find(|rule| rule["port_range_min"] == 22)
            .unwrap();
        ssh["description"] = "".into();
        ssh["remote_address_group_id"] = "office".into();
    });
    project
        .up()
        .exits(0)
        .says("create rule tcp 22 from 0.0.0.0/0");
}

#[test]
fn a_host_key_that_is_being_replaced_is_trusted_beside_the_first_until_it_is_confirmed() {
    let mock = Mock::start();
    let plan = r#"fn plan(params) {
        let host = openstack::hosts().with_first_key[0];
        let keys = #{};
        keys[host.name] = params.key + " a comment";
        openstack::announce_host_keys(keys);
        let announced = openstack::hosts().controllers[0].config.ssh["host-key"];
        openstack::confirm_host_keys(keys);
        let hosts = openstack::hosts();
        [announced, hosts.workers[0].config.ssh["proxyjump-host-key"], hosts.with_first_key.len()]
    }"#;
    let project = Project::built_in(&mock).file(
        "plans/swap.rhai",
        format!("//! parameters: {{key: {{type: String}}}}\n{plan}"),
    );
    let first = mock.change(|cloud| {
        cloud.named("servers", "controller-1")["metadata"]["keelbolt-host-key"].clone()
    });
    let key = super::KEY;
    project
        .json(&format!("run plan swap 'key={key}'"))
        .gives(json!([
            format!("{}\n{key}", first.as_str().unwrap()),
            key,
            2
        ]));
}
