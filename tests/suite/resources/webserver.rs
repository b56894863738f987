//! examples/webserver on two hosts, over SSH, with the real apt, crontab and nginx.

use serde_json::json;

use super::host::{make_writable, provided};
use crate::support::Project;
use crate::transports::machine::{Machine, reserve_port};

/// A machine whose only repository has nginx. Its packages may start no service, as the port 80 is not ours.
fn machine(packages: &str) -> Option<Machine> {
    let machine = Machine::start()?;
    make_writable(&machine);
    machine.sh(&format!(
        "printf '#!/bin/sh\nexit 101\n' | install /dev/stdin /usr/sbin/policy-rc.d
         useradd -r www-data; : >/var/lib/dpkg/statoverride
         mkdir /run/repo; cp {packages}/*.deb /run/repo; cd /run/repo; apt-ftparchive packages . >Packages
         rm -rf /etc/apt/sources.list.d /var/lib/apt/lists/*; echo 'deb [trusted=yes] file:/run/repo ./' >/etc/apt/sources.list"
    ));
    Some(machine)
}

#[test]
fn the_examples_plan_is_short_and_its_own_tests_pass() {
    let project = Project::example("webserver");
    assert!(project.read("plans/init.rhai").lines().count() <= 25);
    project.run("check --strict").exits(0);
    project.run("plan test").exits(0).says("2 passed");
}

#[test]
fn a_first_week() {
    let Some(packages) = provided("KEELBOLT_TEST_NGINX") else {
        return;
    };
    let (Some(first), Some(second)) = (machine(&packages), machine(&packages)) else {
        return;
    };
    let servers = [first.sshd(&[]), second.sshd(&[])];
    let ports = [reserve_port(), reserve_port()];
    let target = |at: usize| json!({"name": format!("web{}", at + 1), "config": {"ssh": servers[at].options(json!({"run-as": "root"}))}});
    let site = |at: usize, header: &str| {
        json!({"web::site": {"address": "127.0.0.1", "port": ports[at].1, "names": ["a", "b"], "headers": {"X-Site": header}}}).to_string()
    };
    let project = Project::example("webserver")
        .file(
            "inventory.yaml",
            json!({"groups": [{"name": "web", "targets": [target(0), target(1)]}]}).to_string(),
        )
        .file(
            "../home/.ssh/known_hosts",
            first.read("known_hosts") + second.read("known_hosts").as_str(),
        )
        .file("hiera/nodes/web1.yaml", site(0, "one"))
        .file("hiera/nodes/web2.yaml", site(1, "one"));
    let run = |project: &Project, flags: &str| {
        project.run(&format!(
            "run plan web -t web --detailed-exitcodes --timeout 200 {flags}"
        ))
    };
    let page = |at: usize| first.sh(&format!("curl -si http://127.0.0.1:{}/", ports[at].1));
    let workers = |machine: &Machine| machine.sh("pgrep -f 'nginx: worke[r]'");

    run(&project, "--noop")
        .exits(2)
        .says("install package nginx")
        .says("+    server_name a b;")
        .says("start service nginx");
    first.sh("test ! -e /etc/nginx");

    run(&project, "").exits(2).says("Passed: the site answers");
    assert!(
        page(1).contains("Server: nginx\r\n") && page(1).ends_with("Served by web2\n"),
        "{}",
        page(1)
    );
    assert!(first.sh("crontab -l").contains("15 3 * * * find"));

    let before = [workers(&first), workers(&second)];
    run(&project, "").exits(0).says("Unchanged: resources");
    run(&project, "--noop").exits(0);
    assert_eq!([workers(&first), workers(&second)], before);

    second.sh("echo '# by hand' >>/etc/nginx/sites-enabled/default");
    run(&project, "")
        .exits(2)
        .says("web2 changed")
        .says("refresh service nginx")
        .never_says("web1 changed");
    crate::transports::wait_for("the reload", || workers(&second) != before[1]);
    assert_eq!(workers(&first), before[0]);

    // The first host takes its change and then fails to answer, so the second must not get its own.
    first.sh("chmod 700 /var/www");
    let project = project
        .file("hiera/nodes/web1.yaml", site(0, "two"))
        .file("hiera/nodes/web2.yaml", site(1, "two"));
    run(&project, "--set web::patience=2")
        .fails_with("the site answers did not pass within 2 s")
        .says("403")
        .says("Not started: web2");
    assert!(page(1).contains("X-Site: one"));
}
