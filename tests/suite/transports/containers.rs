//! No container engine runs in these tests: `engine.sh` stands in for its command line.

use serde_json::{Value, json};

use super::machine::Machine;
use super::{CONNECT, ESCALATE, announce_skip};
use crate::support::Project;

fn with_engine(engine: &str, options: Value) -> Project {
    Project::with_host(engine, options)
        .executable(&format!("bin/{engine}"), include_str!("engine.sh"))
}

pub fn container(machine: &Machine, engine: &str, mut options: Value) -> Project {
    machine.sh("mkdir -p /run/busybox; busybox --install -s /run/busybox");
    options["host"] = "box".into();
    with_engine(engine, options).env("ENTRANCE", machine.entrance().join(" "))
}

#[test]
fn a_container_that_cannot_be_entered_is_one_clear_error() {
    for engine in ["docker", "podman"] {
        for name in ["missing", "stopped", "--privileged"] {
            with_engine(engine, json!({"host": name}))
                .whoami()
                .is_refused(CONNECT, "CONNECT_ERROR")
                .says("container");
        }
        with_engine(engine, json!({"host": "bare"}))
            .whoami()
            .is_refused(CONNECT, "EXEC_ERROR")
            .says("not found");
    }
    let without_client =
        Project::with_host("podman", json!({"host": "box"})).env("PATH", "/nowhere");
    without_client
        .whoami()
        .is_refused(CONNECT, "EXEC_ERROR")
        .says("cannot start podman");
}

#[test]
fn tty_is_refused() {
    let project = with_engine("docker", json!({"host": "missing", "tty": true}));
    project
        .whoami()
        .fails_with("'tty' is not supported")
        .says("keelbolt/unsupported");
    assert!(!project.path("../home/engine.log").exists());
}

#[test]
fn service_url_and_shell_command_are_used() {
    let Some(machine) = Machine::start() else {
        return;
    };
    for (engine, logged) in [
        ("docker", "docker unix:///own|\n"),
        ("podman", "podman |unix:///own\n"),
    ] {
        let options =
            json!({"service-url": "unix:///own", "shell-command": "env WRAPPED=yes sh -c"});
        let project = container(&machine, engine, options);
        project
            .json("run command 'echo $WRAPPED' -t host")
            .prints("yes\n");
        assert_eq!(project.read("../home/engine.log"), logged);
    }
}

#[test]
fn a_refused_escalation_is_not_blamed_on_the_engine() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let options = json!({"run-as": "stranger", "run-as-command": ["runuser", "-u"]});
    container(&machine, "docker", options)
        .whoami()
        .is_refused(ESCALATE, "SUDO_DENIED");
}

/// It parses its arguments before it looks for its engine.
#[test]
fn the_real_docker_client_takes_our_arguments() {
    if std::process::Command::new("docker")
        .arg("--version")
        .output()
        .is_err()
    {
        return announce_skip("the docker client is not installed");
    }
    let folder = tempfile::tempdir().unwrap();
    let socket = format!("unix://{}/absent.sock", folder.path().display());
    let project = Project::with_host(
        "docker",
        json!({"host": "box", "service-url": socket, "run-as": "app"}),
    );
    project
        .env("DOCKER_HOST", &socket)
        .whoami()
        .is_refused(CONNECT, "CONNECT_ERROR")
        .says("absent.sock");
}
