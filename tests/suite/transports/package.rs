//! The bundled `package` task, with the real apt and dpkg on an empty database and a repository of a few files.

use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::json;

use super::machine::Machine;
use super::wait_for;
use crate::support::{Project, Run};

pub fn with_repository(machine: &Machine) -> Project {
    machine.sh(r#"for folder in /etc/apt /etc/dpkg /var/lib/dpkg /var/lib/apt /var/cache /var/log; do
          mount -t tmpfs -o mode=755 none $folder
        done
        mkdir -p /etc/apt/apt.conf.d /etc/apt/preferences.d /var/lib/dpkg/info /var/lib/dpkg/updates /var/cache/apt/archives/partial
        mkdir -p /var/log/apt /run/repo /run/deb/DEBIAN; touch /var/lib/dpkg/status; cd /run/repo
        build() {
          printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: nobody\n%bDescription: none\n' $1 $2 "${3-}" >/run/deb/DEBIAN/control
          dpkg-deb -Znone -b /run/deb $1_$2.deb
        }
        build tiny 1.0; build tiny 2.0; build user 1.0 'Depends: tiny\n'; build rival 1.0 'Conflicts: tiny\n'
        printf '#!/bin/sh\necho "it \"broke\""; exit 1\n' | install /dev/stdin /run/deb/DEBIAN/preinst; build faulty 1.0
        apt-ftparchive packages . >Packages
        echo 'deb [trusted=yes] file:/run/repo ./' >/etc/apt/sources.list; apt-get update"#);
    machine.sshd(&[]).project(json!({"run-as": "root"}))
}

fn package(project: &Project, words: &str) -> Run {
    project.json(&format!("run task package -t host {words}"))
}

/// `one` and `two` are how the host spells the versions 1.0 and 2.0.
fn converges(
    project: &Project,
    provider: &str,
    [one, two]: [&str; 2],
    installed: impl Fn() -> String,
) {
    let steps = [
        (
            "action=status",
            None,
            json!({"status": "uninstalled", "version": ""}),
        ),
        (
            "action=upgrade",
            None,
            json!({"status": "uninstalled", "version": ""}),
        ),
        (
            "action=install version=1.0",
            Some("install"),
            json!({"status": "installed", "version": one, "latest": two}),
        ),
        ("action=install", None, json!({"version": one})),
        (
            "action=upgrade",
            Some("upgrade"),
            json!({"old_version": one, "version": two}),
        ),
        (
            "action=upgrade",
            None,
            json!({"old_version": two, "version": two}),
        ),
        (
            "action=install version=1.0",
            Some("install"),
            json!({"old_version": two, "version": one}),
        ),
        ("action=install version=1.0", None, json!({"version": one})),
        (
            "action=uninstall",
            Some("uninstall"),
            json!({"status": "uninstalled", "version": ""}),
        ),
        (
            "action=uninstall",
            None,
            json!({"status": "uninstalled", "version": ""}),
        ),
    ];
    for (words, action, answer) in steps {
        let changes: Vec<_> = action
            .iter()
            .map(|action| json!({"resource": "package tiny", "action": action}))
            .collect();
        let (report, before) = (
            json!({"changed": action.is_some(), "changes": changes}),
            installed(),
        );
        package(
            project,
            &format!("name=tiny provider={provider} {words} --noop"),
        )
        .exits(0)
        .answers(report.clone());
        assert_eq!(installed(), before);
        package(project, &format!("name=tiny provider={provider} {words}"))
            .exits(0)
            .answers(report)
            .answers(answer.clone());
        assert_eq!(installed(), answer["version"]);
    }
}

#[test]
fn apt_packages_converge() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let installed = || machine.sh("dpkg-query -W -f '${Version}' tiny 2>/dev/null || :");
    converges(&with_repository(&machine), "apt", ["1.0", "2.0"], installed);
}

#[test]
fn rpm_packages_converge_with_a_stand_in() {
    for provider in ["dnf", "yum"] {
        let project = Project::with_host("local", json!({})).file("installed", "");
        let add = |project: Project, name| {
            project.executable(&format!("bin/{name}"), include_str!("rpm.sh"))
        };
        let project = ["rpm", provider].into_iter().fold(project, add);
        converges(&project, provider, ["1.0-1", "2.0-1"], || {
            project.read("installed").trim().into()
        });
        package(
            &project,
            &format!("name=absent action=install provider={provider} --noop"),
        )
        .fails_with("Unable to find");
    }
}

#[test]
fn what_cannot_be_installed_is_an_error() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let project = with_repository(&machine);
    for mode in ["", "--noop"] {
        // apt itself would take the last two as a pattern and as "remove".
        for name in ["absent", "tin.", "tiny-"] {
            package(&project, &format!("action=install name={name} {mode}"))
                .fails_with("no repository offers");
        }
        package(
            &project,
            &format!("action=install name=tiny version=3.0 {mode}"),
        )
        .fails_with("'3.0'");
    }
    package(&project, "action=install name=faulty").fails_with(r#"it \"broke\""#);
    package(&project, "action=install name=--purge").fails_with("parameter 'name'");
}

#[test]
fn the_dpkg_lock_is_waited_for() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let project = with_repository(&machine);
    let lock = std::fs::File::create(machine.inner_path("/var/lib/dpkg/lock-frontend")).unwrap();
    fcntl_lock(&lock, FlockOperation::LockExclusive).unwrap();
    let mut child = project
        .command("run task package -t host name=tiny action=install")
        .spawn()
        .unwrap();
    // Between its attempts, apt sleeps.
    let is_waiting = "for p in /proc/[0-9]*; do grep -qsx apt-get $p/comm && cat $p/wchan; done; :";
    wait_for("apt to wait", || {
        machine.sh(is_waiting).contains("nanosleep") || child.try_wait().unwrap().is_some()
    });
    drop(lock);
    Run::from(child.wait_with_output().unwrap())
        .exits(0)
        .says("install package tiny");
}

#[test]
fn every_package_of_a_change_is_named_and_an_install_removes_none() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let project = with_repository(&machine);
    let change =
        |name: &str, action: &str| json!({"resource": format!("package {name}"), "action": action});
    for mode in ["--noop", ""] {
        let run = package(&project, &format!("name=user action=install {mode}"));
        run.exits(0)
            .answers(json!({"changes": [change("user", "install"), change("tiny", "install")]}));
    }
    for mode in ["--noop", ""] {
        package(&project, &format!("name=rival action=install {mode}"))
            .fails_with("remove is disabled");
        let run = package(&project, &format!("name=tiny action=uninstall {mode}"));
        run.exits(0).answers(
            json!({"changes": [change("tiny", "uninstall"), change("user", "uninstall")]}),
        );
    }
}
