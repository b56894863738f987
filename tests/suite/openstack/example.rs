//! `examples/openstack`, as far as servers that run nothing allow.

use serde_json::{Value, json};

use super::mock::Mock;
use super::{cloud_config, keygen};
use crate::support::Project;

/// The project, and the public half of the key that its data names.
fn example(mock: &Mock) -> (Project, String) {
    let project = Project::example("openstack")
        .file("../home/.ssh/config", "")
        .logging_in_at(&mock.url);
    let key = keygen(&project, "../home/.ssh/id_ed25519");
    (project, key)
}

fn everything(mock: &Mock) -> [Vec<Value>; 8] {
    [
        "servers",
        "floatingips",
        "ports",
        "security_group_rules",
        "security_groups",
        "routers",
        "subnets",
        "networks",
    ]
    .map(|collection| mock.all(collection))
}

fn named(mock: &Mock, collection: &str, name: &str) -> Value {
    let found = mock
        .all(collection)
        .into_iter()
        .find(|it| it["name"] == format!("kubernetes-{name}"));
    found.unwrap_or_else(|| panic!("{collection} lack {name}"))
}

fn workers(project: &Project) -> Value {
    project
        .json("inventory show -t workers")
        .exits(0)
        .document()["inventory"]["targets"]
        .take()
}

#[test]
fn it_makes_its_own_networks_and_three_servers_on_them() {
    let mock = Mock::start();
    let ((project, key), before) = (example(&mock), everything(&mock));
    let preview = project.run("run plan openstack::up --noop --detailed-exitcodes");
    preview
        .exits(2)
        .says("would create router kubernetes-router")
        .says("would create server kubernetes-worker-2");
    assert_eq!(everything(&mock), before);

    project.up().exits(0);
    let router = named(&mock, "routers", "router");
    for (side, gateway) in [("public", "10.10.0.1"), ("private", "10.10.1.1")] {
        let link = named(&mock, "ports", &format!("{side}-gateway"));
        assert_eq!(
            (&link["device_id"], &link["fixed_ips"][0]["ip_address"]),
            (&router["id"], &json!(gateway))
        );
    }
    assert_eq!(mock.all("servers").len(), 3);
    for (name, side) in [
        ("controller-1", "public"),
        ("worker-1", "private"),
        ("worker-2", "private"),
    ] {
        let (server, port) = (named(&mock, "servers", name), named(&mock, "ports", name));
        assert_eq!(
            (&port["device_id"], &port["network_id"]),
            (&server["id"], &named(&mock, "networks", side)["id"])
        );
        assert_eq!(
            (&server["imageRef"], &server["flavorRef"]),
            (&json!("d"), &json!("4"))
        );
        let user = &cloud_config(&server)["users"][0];
        assert_eq!(
            (&user["name"], &user["ssh_authorized_keys"]),
            (&json!("ops"), &json!([key.trim()]))
        );
    }
    assert_eq!(
        mock.all("floatingips")[0]["port_id"],
        named(&mock, "ports", "controller-1")["id"]
    );

    let made = everything(&mock);
    project
        .run("run plan openstack::up bootstrap=false --detailed-exitcodes")
        .exits(0);
    assert_eq!(everything(&mock), made);
    let project = project.file("facts.yaml", "os: {family: Debian}");
    project
        .run("config show -t masters --facts facts.yaml")
        .exits(0)
        .says("kubernetes-controller-1")
        .says("flannel");
}

#[test]
fn it_scales_and_down_leaves_what_was_there_before() {
    let mock = Mock::start();
    let ((project, _), before) = (example(&mock), everything(&mock));
    let first = |count: usize| {
        (1..=count)
            .map(|number| format!("kubernetes-worker-{number}"))
            .collect::<Value>()
    };
    project.up().exits(0);
    assert_eq!(workers(&project), first(2));

    project
        .run("run plan openstack::scale amount=+2 bootstrap=false")
        .exits(0);
    assert_eq!(workers(&project), first(4));
    project
        .run("run plan openstack::scale amount=-1 bootstrap=false")
        .fails_with("give --yes");
    project
        .run("run plan openstack::scale amount=-1 bootstrap=false --yes")
        .exits(0);
    project.up().exits(0);
    assert_eq!(workers(&project), first(3));

    project
        .run("run plan openstack::down")
        .fails_with("give --yes");
    assert_eq!(mock.all("servers").len(), 4);
    project.run("run plan openstack::down --yes").exits(0);
    assert_eq!(everything(&mock), before);
}
