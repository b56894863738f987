//! Each way of proving who we are, against OpenSSH.

use std::io::{Read, Write};
use std::process::Command;

use serde_json::json;

use super::CONNECT;
use super::machine::{Machine, PASSWORD};
use crate::support::Project;

/// Makes a key that the servers accept, and returns its path.
fn authorize(machine: &Machine, name: &str, how: &str) -> String {
    machine.sh(&format!(
        "ssh-keygen -q -N '' {how} -f {name}; cat {name}.pub >>authorized_keys"
    ));
    machine.path(name)
}

/// Starts an agent that holds these keys, and returns its socket.
fn agent(machine: &Machine, keys: &str) -> String {
    machine.sh(&format!(
        "ssh-agent -a $PWD/agent >/dev/null 2>&1; SSH_AUTH_SOCK=$PWD/agent ssh-add -q {keys}"
    ));
    machine.path("agent")
}

fn with_askpass(project: Project, answer: &str) -> Project {
    let project = project.executable(
        "askpass",
        &format!("#!/bin/sh\necho asked >>asked\necho '{answer}'\n"),
    );
    let program = project.path("askpass").display().to_string();
    project.env("SSH_ASKPASS", program)
}

#[test]
fn keys_of_each_type_and_format() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let servers = [machine.sshd(&[]), machine.dropbear()];
    let kinds = [
        "rsa -b 2048",
        "rsa -b 2048 -m PEM",
        "ecdsa",
        "ecdsa -b 384 -m PEM",
        "ecdsa -b 521",
        "ecdsa -m PKCS8",
    ];
    for (at, kind) in kinds.iter().enumerate() {
        let key = authorize(&machine, &format!("k{at}"), &format!("-t {kind}"));
        machine.sh("cp authorized_keys /run/home/deploy/.ssh/");
        for server in &servers {
            server
                .project(json!({"private-key": key}))
                .whoami()
                .prints("deploy\n");
        }
    }
}

#[test]
fn a_key_may_be_inline_relative_usual_or_saved_on_windows() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (server, key) = (machine.sshd(&[]), machine.read("key"));
    server
        .project(json!({"private-key": {"key-data": key}}))
        .whoami()
        .prints("deploy\n");
    let saved = format!("\u{feff}\r\n{}\r\n", key.replace('\n', " \r\n"));
    server
        .project(json!({"private-key": "keys/own"}))
        .file("keys/own", saved)
        .whoami()
        .prints("deploy\n");
    server
        .project(json!({"private-key": null}))
        .file("../home/.ssh/id_ed25519", key)
        .whoami()
        .prints("deploy\n");
}

#[test]
fn a_refused_login_says_what_was_tried() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[]);
    let refusal = |changes, text: &str| {
        server
            .project(changes)
            .whoami()
            .is_refused(CONNECT, "AUTH_ERROR")
            .says(text);
    };
    refusal(
        json!({"private-key": machine.path("host_key")}),
        "host_key was not accepted",
    );
    refusal(
        json!({"private-key": machine.path("key.pub")}),
        "is not a private key",
    );
    refusal(json!({"private-key": "absent"}), "absent: No such file");
    refusal(json!({"private-key": null}), "no key, agent or password");
    refusal(json!({"user": "stranger"}), "the login of stranger");
    server
        .native_project(json!({"user": "stranger"}))
        .whoami()
        .is_refused(CONNECT, "AUTH_ERROR");
}

#[test]
fn an_encrypted_key_is_unlocked_once_through_askpass() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[]);
    for (name, how) in [
        ("new", "-t ed25519 -a 1"),
        ("pem", "-t rsa -b 2048 -m PEM"),
        ("pkcs8", "-t ecdsa -m PKCS8"),
    ] {
        let options =
            json!({"private-key": authorize(&machine, name, &format!("{how} -N 'pass phrase'"))});
        let project = with_askpass(server.fleet(2, options.clone()), "pass phrase");
        project
            .run("run command true -t all --log-level trace")
            .exits(0)
            .never_says("pass phrase");
        assert_eq!(project.read("asked"), "asked\n");
        let wrong = with_askpass(server.project(options.clone()), "mistaken");
        wrong
            .whoami()
            .is_refused(CONNECT, "AUTH_ERROR")
            .says("is wrong");
        server
            .project(options)
            .whoami()
            .is_refused(CONNECT, "AUTH_ERROR")
            .says("add it to ssh-agent");
    }
}

/// Runs on a terminal, types `answer` at `question`, and returns all that the terminal showed.
fn converse(project: &Project, flags: &str, question: &str, answer: &str) -> String {
    let line = format!("tty >tty; exec keelbolt run command 'id -un' -t host {flags}");
    let mut child = project.on_terminal(&line).spawn().unwrap();
    let (mut screen, mut shown) = (child.stdout.take().unwrap(), Vec::new());
    while !shown.ends_with(question.as_bytes()) {
        shown.push(0);
        let read = screen.read_exact(shown.last_chunk_mut::<1>().unwrap());
        assert!(
            read.is_ok(),
            "never asked: {}",
            String::from_utf8_lossy(&shown)
        );
    }
    super::wait_for("the echo to be off", || {
        let modes = Command::new("stty")
            .args(["-F", project.read("tty").trim()])
            .output()
            .unwrap()
            .stdout;
        String::from_utf8_lossy(&modes)
            .split_whitespace()
            .any(|mode| mode == "-echo")
    });
    writeln!(child.stdin.as_ref().unwrap(), "{answer}").unwrap();
    screen.read_to_end(&mut shown).unwrap();
    let shown = String::from_utf8_lossy(&shown).into_owned();
    assert!(
        child.wait().unwrap().success() && !shown.contains(answer),
        "{shown}"
    );
    shown
}

#[test]
fn secrets_are_asked_for_at_a_terminal() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (server, key) = (
        machine.sshd(&[]),
        authorize(&machine, "locked", "-t ed25519 -a 1 -N unlock-me"),
    );
    assert!(
        converse(
            &server.project(json!({"private-key": key})),
            "",
            "locked: ",
            "unlock-me"
        )
        .contains("deploy")
    );
    let asker = server.project(json!({"private-key": null, "user": "asker", "run-as": "app"}));
    assert!(converse(&asker, "--password-prompt", "Password: ", PASSWORD).contains("  app"));
}

#[test]
fn the_agent_offers_its_keys() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[]);
    authorize(&machine, "rsa", "-t rsa -b 2048");
    let socket = agent(&machine, "host_key rsa");
    server
        .project(json!({"private-key": null}))
        .env("SSH_AUTH_SOCK", &socket)
        .whoami()
        .prints("deploy\n");
    let by_config = server.project(json!({"private-key": null}));
    by_config
        .file("../home/.ssh/config", format!("IdentityAgent {socket}"))
        .whoami()
        .prints("deploy\n");
    let deaf = server
        .project(json!({"private-key": null, "load-config": false}))
        .env("SSH_AUTH_SOCK", &socket);
    deaf.whoami().is_refused(CONNECT, "AUTH_ERROR");
    server
        .project(json!({}))
        .env("SSH_AUTH_SOCK", machine.path("gone"))
        .whoami()
        .prints("deploy\n");
}

#[test]
fn a_crowded_agent_needs_the_key_named() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&["MaxAuthTries 2"]);
    machine.sh("for name in a b c; do ssh-keygen -q -t ed25519 -N '' -f $name; done");
    let project = server
        .project(json!({"private-key": null}))
        .env("SSH_AUTH_SOCK", agent(&machine, "a b c key"));
    project
        .whoami()
        .is_refused(CONNECT, "AUTH_ERROR")
        .says("closed the connection");
    let config = format!(
        "IdentitiesOnly yes\nIdentityFile {}\n",
        machine.path("key.pub")
    );
    project
        .file("../home/.ssh/config", config)
        .whoami()
        .prints("deploy\n");
}

#[test]
fn user_certificates() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh("ssh-keygen -q -t ed25519 -N '' -f ca; ssh-keygen -q -t ed25519 -N '' -f ed; ssh-keygen -q -t rsa -b 2048 -N '' -f rsa
        ssh-keygen -q -s ca -I test -n deploy ed.pub rsa.pub");
    let server = machine.sshd(&[&format!("TrustedUserCAKeys {}", machine.path("ca.pub"))]);
    for key in ["ed", "rsa"] {
        server
            .project(json!({"private-key": machine.path(key)}))
            .whoami()
            .prints("deploy\n");
    }
    let other_user = server.project(json!({"private-key": machine.path("ed"), "user": "guest"}));
    other_user.whoami().is_refused(CONNECT, "AUTH_ERROR");
    server
        .project(json!({"private-key": null}))
        .env("SSH_AUTH_SOCK", agent(&machine, "rsa"))
        .whoami()
        .prints("deploy\n");
    machine.sh("mv ed-cert.pub elsewhere");
    let named = server.project(json!({"private-key": machine.path("ed")}));
    named
        .file(
            "../home/.ssh/config",
            format!("CertificateFile {}", machine.path("elsewhere")),
        )
        .whoami()
        .prints("deploy\n");
}

#[test]
fn a_password_is_sent_once_by_either_method() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let interactive = machine.sshd(&[
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication yes",
    ]);
    let servers = [
        (machine.sshd(&[]), "Failed password"),
        (interactive, "Authentication failure"),
        (machine.dropbear(), "Bad password"),
    ];
    for (server, failure) in servers {
        server
            .project(json!({"private-key": null, "password": PASSWORD}))
            .whoami()
            .prints("deploy\n");
        let wrong = server.project(json!({"private-key": null, "password": "mistaken"}));
        wrong
            .whoami()
            .is_refused(CONNECT, "AUTH_ERROR")
            .says("password was not accepted")
            .never_says("mistaken");
        super::wait_for("the failure to be logged", || {
            server.log().contains(failure)
        });
        assert_eq!(server.log().matches(failure).count(), 1, "{}", server.log());
    }
}

#[test]
fn a_server_may_want_two_methods_in_any_order() {
    let Some(machine) = Machine::start() else {
        return;
    };
    for methods in [
        "publickey,password",
        "password,publickey",
        "keyboard-interactive,publickey",
        "publickey,keyboard-interactive",
    ] {
        let server = machine.sshd(&[
            "KbdInteractiveAuthentication yes",
            &format!("AuthenticationMethods {methods}"),
        ]);
        server
            .project(json!({"password": PASSWORD}))
            .whoami()
            .prints("deploy\n");
        server
            .project(json!({}))
            .whoami()
            .is_refused(CONNECT, "AUTH_ERROR")
            .says("it takes ");
    }
}

#[test]
fn the_password_answers_no_other_question() {
    let Some(machine) = Machine::start() else {
        return;
    };
    // The password has expired, so PAM goes on to ask for it again, and for a new one.
    machine.sh(
        "sed '/^deploy:/s/:19000:/:0:/' /etc/shadow >shadow; cat shadow >/etc/shadow
        echo 'password required pam_unix.so' >>/etc/pam.d/other",
    );
    let server = machine.sshd(&[
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication yes",
    ]);
    let run = server
        .project(json!({"private-key": null, "password": PASSWORD}))
        .whoami();
    run.is_refused(CONNECT, "AUTH_ERROR")
        .says("password:', which the password does not answer");
}
