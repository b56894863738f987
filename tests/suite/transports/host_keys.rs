//! Which hosts are trusted.

use serde_json::json;

use super::CONNECT;
use super::machine::{Machine, Server};
use crate::support::Run;

const KNOWN_HOSTS: &str = "../home/.ssh/known_hosts";

/// In `lines`, `<name>` is the server, `<key>` its key, and `<other>` another key.
fn knowing(machine: &Machine, server: &Server, lines: &str) -> Run {
    let lines = lines.replace("<name>", &format!("[127.0.0.1]:{}", server.port));
    let lines = lines
        .replace("<key>", machine.read("host_key.pub").trim())
        .replace("<other>", machine.read("key.pub").trim());
    server.project(json!({})).file(KNOWN_HOSTS, lines).whoami()
}

#[test]
fn every_form_of_entry_is_matched() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[]);
    let hashed =
        machine.sh("cp known_hosts hashed; ssh-keygen -Hf hashed >/dev/null 2>&1; cat hashed");
    assert!(hashed.starts_with("|1|"));
    let trusted = [
        &hashed,
        "web,<name> <key> a comment",
        "[127.0.0.?]:* <key>",
        "127.0.0.1 <key>",
        "*,!web <key>",
        "<name> <other>\n<name> <key>",
        "\u{feff}# saved on Windows\r\n\r\nbroken line\r\n<name> ssh-rsa !!\r\n  <name>\t<key>\r\n",
    ];
    for lines in trusted {
        knowing(&machine, &server, lines).prints("deploy\n");
    }
}

#[test]
fn an_unknown_changed_or_revoked_key_is_refused_before_any_login() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[]);
    let refused = [
        ("", "is not in known_hosts"),
        (
            "# <name> <key>\n[127.0.0.1]:1 <key>",
            "is not in known_hosts",
        ),
        ("*,!*127.0.0.1* <key>", "is not in known_hosts"),
        ("\n<name> <other>", "known_hosts:2"),
        ("<name> <key>\n@revoked * <key>", "is revoked"),
        ("<name> <key>\n@revoked 127.0.0.1 <key>", "is revoked"),
        ("@cert-authority * <key>", "is not in known_hosts"),
    ];
    for (lines, why) in refused {
        knowing(&machine, &server, lines)
            .is_refused(CONNECT, "HOST_KEY_ERROR")
            .says(why)
            .says("SHA256:");
    }
    machine.sh(&format!(
        "echo \"[127.0.0.1]:{} $(cat key.pub)\" >known_hosts",
        server.port
    ));
    server
        .native_project(json!({}))
        .whoami()
        .is_refused(CONNECT, "HOST_KEY_ERROR");
    assert_eq!(server.logins(), 0);
    server
        .project(json!({"host-key-check": false}))
        .whoami()
        .prints("deploy\n");
    server
        .native_project(json!({"host-key-check": false}))
        .whoami()
        .prints("deploy\n");
}

#[test]
fn a_key_that_the_target_names_is_the_only_one_trusted_and_so_is_its_jump_hosts() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (server, gateway) = (
        machine.sshd(&[]),
        machine.sshd(&[&format!("HostKey {}", machine.path("key"))]),
    );
    let (own, other) = (machine.read("host_key.pub"), machine.read("key.pub"));
    let with = |options, lines: String| server.project(options).file(KNOWN_HOSTS, lines).whoami();
    with(json!({"host-key": own}), format!("* {other}")).prints("deploy\n");
    let both = format!("{}\r\n\n{own}", other.trim());
    with(json!({"host-key": both}), String::new()).prints("deploy\n");
    with(json!({"host-key": other}), format!("* {own}"))
        .is_refused(CONNECT, "HOST_KEY_ERROR")
        .says("match its host-key");
    with(json!({"host-key": own}), format!("@revoked * {own}"))
        .is_refused(CONNECT, "HOST_KEY_ERROR");
    with(
        json!({"host-key": other, "host-key-check": false}),
        String::new(),
    )
    .is_refused(CONNECT, "HOST_KEY_ERROR");
    with(json!({"host-key": "AAAA"}), format!("* {own}")).fails_with("is not a public key");
    server
        .native_project(json!({"host-key": own}))
        .whoami()
        .fails_with("native-ssh takes host keys from known_hosts");

    let jump = format!("deploy@127.0.0.1:{}", gateway.port);
    let through = |key: &str| {
        with(
            json!({"host-key": own, "proxyjump": jump, "proxyjump-host-key": key}),
            String::new(),
        )
    };
    through(&other).prints("deploy\n");
    through(&own)
        .is_refused(CONNECT, "HOST_KEY_ERROR")
        .says("jump host");
}

#[test]
fn the_host_is_asked_for_the_type_of_key_that_is_on_file() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh("ssh-keygen -q -t rsa -b 2048 -N '' -f rsa; ssh-keygen -q -t ecdsa -N '' -f ecdsa");
    let server = machine.sshd(&[&format!(
        "HostKey {}\nHostKey {}",
        machine.path("rsa"),
        machine.path("ecdsa")
    )]);
    for key in ["rsa.pub", "ecdsa.pub"] {
        knowing(&machine, &server, &format!("<name> {}", machine.read(key))).prints("deploy\n");
    }
}

#[test]
fn host_certificates() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let serve = |name: &str, how: &str| {
        machine.sh(&format!(
            "ssh-keygen -q -s key -I test -h {how} host_key.pub; mv host_key-cert.pub {name}"
        ));
        machine.sshd(&[&format!("HostCertificate {}", machine.path(name))])
    };
    let good = serve("good", "-n 127.0.0.1");
    knowing(&machine, &good, "@cert-authority * <other>").prints("deploy\n");
    knowing(&machine, &good, "<name> <key>").prints("deploy\n");
    let refused = [
        (
            &good,
            "@cert-authority * <other>\n@revoked * <other>",
            "is revoked",
        ),
        (
            &good,
            "@cert-authority * <key>",
            "not signed by a trusted authority",
        ),
        (
            &good,
            "@cert-authority *.example <other>",
            "is not in known_hosts",
        ),
        (
            &serve("other", "-n web"),
            "@cert-authority * <other>",
            "names other hosts",
        ),
        (
            &serve("nameless", ""),
            "@cert-authority * <other>",
            "names no host",
        ),
        (
            &serve("old", "-n 127.0.0.1 -V 20200101:20200102"),
            "@cert-authority * <other>",
            "has expired",
        ),
    ];
    for (server, lines, why) in refused {
        knowing(&machine, server, lines)
            .is_refused(CONNECT, "HOST_KEY_ERROR")
            .says(why);
    }
}

#[test]
fn accept_new_records_a_key_once_and_still_refuses_a_changed_one() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (server, config) = (
        machine.sshd(&[]),
        "StrictHostKeyChecking accept-new\nHostKeyAlias shared\n",
    );
    let project = server
        .fleet(3, json!({}))
        .file("../home/.ssh/config", config)
        .file(KNOWN_HOSTS, "# no newline");
    project.run("run command true -t all").exits(0);
    assert_eq!(
        project.read(KNOWN_HOSTS),
        format!(
            "# no newline\nshared {}\n",
            machine.read("host_key.pub").trim()
        )
    );

    // Within one run too: the alias makes two servers with different keys one host.
    let impostor = machine.sshd(&[&format!("HostKey {}", machine.path("key"))]);
    let both = format!(
        "run command true -c 1 -t 127.0.0.1:{},127.0.0.1:{}",
        server.port, impostor.port
    );
    let statuses = json!({"items": [{"status": "success"}, {"value": {"_error": {"issue_code": "HOST_KEY_ERROR"}}}]});
    project.file(KNOWN_HOSTS, "").json(&both).includes(statuses);

    let strict = server
        .project(json!({"host-key-check": true}))
        .file("../home/.ssh/config", config);
    strict.whoami().is_refused(CONNECT, "HOST_KEY_ERROR");
}

#[test]
fn an_alias_is_found_whatever_its_case() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (server, config) = (
        machine.sshd(&[]),
        "StrictHostKeyChecking accept-new\nHostKeyAlias Shared\n",
    );
    let another = format!("Shared {}", machine.read("key.pub"));
    let project = server
        .project(json!({}))
        .file("../home/.ssh/config", config)
        .file(KNOWN_HOSTS, another);
    project.whoami().is_refused(CONNECT, "HOST_KEY_ERROR");
}

#[test]
fn revoked_host_keys_are_refused_from_a_list_or_a_krl() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine.sh(
        "ssh-keygen -qkf own.krl host_key.pub; ssh-keygen -qkf other.krl key.pub; echo junk >junk",
    );
    let server = machine.sshd(&[]);
    let with = |file: &str| {
        server
            .project(json!({}))
            .file(
                "../home/.ssh/config",
                format!("RevokedHostKeys {}", machine.path(file)),
            )
            .whoami()
    };
    let refused = [
        ("host_key.pub", "revoked"),
        ("own.krl", "revoked"),
        ("absent", "No such file"),
        ("junk", "line 1"),
    ];
    for (file, why) in refused {
        with(file).is_refused(CONNECT, "HOST_KEY_ERROR").says(why);
    }
    assert_eq!(server.logins(), 0);
    with("key.pub").prints("deploy\n");
    with("other.krl").prints("deploy\n");
}

#[test]
fn a_latin_1_comment_spoils_neither_known_hosts_nor_the_config() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (server, comment) = (machine.sshd(&[]), &b"# caf\xe9\n"[..]);
    let project = server
        .project(json!({"user": null}))
        .file("../home/.ssh/config", [comment, b"User app"].concat());
    project
        .file(
            KNOWN_HOSTS,
            [comment, machine.read("known_hosts").as_bytes()].concat(),
        )
        .whoami()
        .prints("app\n");
}
