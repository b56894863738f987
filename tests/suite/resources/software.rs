//! Packages with the real apt and dpkg, and services.

use serde_json::json;

use super::host::{Host, row};
use crate::transports::package::with_repository;

fn host_with_repository() -> Option<Host> {
    let host = Host::start()?;
    with_repository(&host.machine);
    Some(host)
}

const VERSIONS: &str = "dpkg-query -W -f '${db:Status-Status} ${Package} ${Version}\n'";

#[test]
fn packages_converge() {
    let Some(host) = host_with_repository() else {
        return;
    };
    host.converges(&[
        row(
            "",
            json!({"package": "user", "ensure": "installed"}),
            "install package user, install package tiny",
        )
        .then(VERSIONS, "installed tiny 2.0\ninstalled user 1.0\n")
        .drifts_by("dpkg -r user"),
        row("", json!({"package": "rival", "ensure": "absent"}), ""),
    ]);
    host.converges(&[row(
        "",
        json!({"package": "tiny", "ensure": "1.0"}),
        "install package tiny",
    )
    .then(VERSIONS, "installed tiny 1.0\ninstalled user 1.0\n")]);
    host.converges(&[row(
        "",
        json!({"package": "tiny", "ensure": "latest"}),
        "upgrade package tiny",
    )
    .then(VERSIONS, "installed tiny 2.0\ninstalled user 1.0\n")]);
    host.converges(&[row(
        "",
        json!({"package": "tiny", "ensure": "purged"}),
        "uninstall package tiny, uninstall package user",
    )
    .then(VERSIONS, "")]);
}

#[test]
fn a_package_that_cannot_be_had_fails_with_the_cause_and_old_lists_are_updated() {
    let Some(host) = host_with_repository() else {
        return;
    };
    host.sh("rm -r /var/lib/apt/lists/*");
    let tiny = json!([{"package": "tiny"}]);
    host.apply(&tiny, "--noop")
        .exits(0)
        .says("apt does not know it yet");
    assert_eq!(
        host.apply(&tiny, "").exits(0).changes(),
        ["install package tiny"]
    );
    for (name, cause) in [
        ("none", "no repository offers"),
        ("rival", "remove is disabled"),
        ("faulty", "broke"),
    ] {
        host.apply(&json!([{"package": name}]), "")
            .fails_with(cause);
    }
    assert!(host.sh(VERSIONS).contains("installed tiny 2.0"));
}

#[test]
fn init_scripts_converge() {
    let Some(host) = Host::start() else { return };
    host.sh(r#"for name in up down booted; do
          printf '#!/bin/sh\n### BEGIN INIT INFO\n# Default-Start: 2 3 4 5\n# Default-Stop: 0 1 6\n### END INIT INFO\ncase $1 in start) touch /run/%s;; stop) rm /run/%s;; status) test -e /run/%s || exit 3;; esac\n' $name $name $name |
            install /dev/stdin /etc/init.d/$name
        done"#);
    host.converges(&[
        row("", json!({"service": "up", "ensure": "running"}), "start service up").then("ls /run/up", "/run/up\n").drifts_by("rm /run/up"),
        row("touch /run/down", json!({"service": "down", "ensure": "stopped"}), "stop service down").then("ls /run/down 2>/dev/null || :", ""),
        row("", json!({"service": "own", "ensure": "running", "start": "touch /run/own", "status": "test -e /run/own"}), "start service own").drifts_by("rm /run/own").only_ours(),
        row("", json!({"service": "booted", "enable": true}), "enable service booted")
            .then("ls /etc/rc3.d/*booted", "/etc/rc3.d/S01booted\n")
            .drifts_by("update-rc.d booted disable")
            .only_ours(),
        row("", json!({"service": "never-installed", "ensure": "stopped"}), "").only_ours(),
    ]);
    host.apply(&json!([{"service": "none", "ensure": "running"}]), "")
        .fails_with("no service is named none");
}

/// systemd cannot run here, so this has the stand-in for systemctl.
#[test]
fn units_converge_and_restart_only_after_a_change() {
    let Some(host) = Host::start() else { return };
    std::fs::write(
        host.machine.path("systemctl"),
        include_str!("../transports/systemctl.sh"),
    )
    .unwrap();
    host.sh("install systemctl /usr/local/sbin/; mkdir -p /run/systemd/system /etc/systemd/system
        for unit in web idle old broken; do mkdir -p /run/units/$unit; echo inactive >/run/units/$unit/active; echo disabled >/run/units/$unit/enabled; done");
    host.converges(&[
        row(
            "",
            json!({"service": "web", "ensure": "running", "enable": true}),
            "enable service web, start service web",
        )
        .then("cat /run/units/web/*", "active\nenabled\n")
        .drifts_by("systemctl stop web")
        .only_ours(),
        row(
            "systemctl start old; systemctl enable old",
            json!({"service": "old", "ensure": false, "enable": false}),
            "disable service old, stop service old",
        )
        .only_ours(),
    ]);
    let list = |text: &str| {
        json!([
            {"file": "/etc/systemd/system/web.service", "content": text, "notify": ["Service[web]", "Service[idle]"]},
            {"service": "web", "ensure": "running"},
            {"service": "idle"},
        ])
    };
    for (text, log) in [
        ("a", "daemon-reload daemon-reload\nrestart web\n"),
        ("a", ""),
    ] {
        host.sh(": >/run/units/log");
        host.apply(&list(text), "").exits(0);
        assert_eq!(host.sh("cat /run/units/log"), log);
    }
    host.apply(&json!([{"service": "broken", "ensure": "running"}]), "")
        .fails_with("Job for broken.service failed");
}
