//! The ssh config, and the ways to a host: direct, through jump hosts, and through a command.

use serde_json::json;

use super::machine::{Machine, reserve_port};
use super::{CONNECT, wait_for};
use crate::support::Project;

/// A project that knows the machine's host keys, and nothing of `host` but this ssh config.
fn configured(machine: &Machine, config: &str) -> Project {
    // Whatever the config fails to say, no connection can leave the test's own ports.
    let config = format!(
        "{config}\nHost *\nHostName 127.0.0.1\nPort 0\nIdentityFile {}\n",
        machine.path("key")
    );
    let project = Project::with_host("ssh", json!({"host": "web1", "connect-timeout": 60}));
    project
        .file("../home/.ssh/config", config)
        .file("../home/.ssh/known_hosts", machine.read("known_hosts"))
}

#[test]
fn host_match_and_include_choose_the_settings() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let port = machine.sshd(&[]).port;
    let configs = [
        "Host db*\n User guest\nHost web? other\n User app\nHost *\n User guest",
        "Host * !web1\n User guest\nHost *\n User app",
        "\u{feff}# note\r\n\r\nhOsT = \"web1\"\r\n\tuser=app # note\r\n",
        "Host db\n Include wrong\nHost web1\n Include conf.d/* absent",
        "Host web1\n HostName 127.0.0.1\nMatch host web1\n User guest\nMatch host 127.* originalhost web1,x\n User app",
        "Match !originalhost web1\n User guest\nMatch all\n User app",
    ];
    for config in configs {
        let project = configured(&machine, &format!("{config}\nHost *\nPort {port}"));
        let project = project
            .file("../home/.ssh/conf.d/a", "User app\n")
            .file("../home/.ssh/wrong", "User guest\n");
        project.whoami().prints("app\n");
    }
    let project = configured(
        &machine,
        &format!("Port {port}\nUser app\nMatch exec true\n User guest"),
    );
    project
        .json("run command 'id -un' -t host --user deploy")
        .prints("deploy\n")
        .says("'Match exec' block is skipped");
}

#[test]
fn paths_in_the_config_take_tokens() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[]);
    let config = "IdentityFile ~/.ssh/absent\nIdentityFile \"%d/my keys/%r@%h\"\nUserKnownHostsFile ~/other ~/hosts\n";
    let project = server
        .project(json!({"private-key": null}))
        .file("../home/.ssh/config", config);
    let project = project.file("../home/my keys/deploy@127.0.0.1", machine.read("key"));
    project.whoami().is_refused(CONNECT, "HOST_KEY_ERROR");
    project
        .file("../home/hosts", machine.read("known_hosts"))
        .whoami()
        .prints("deploy\n");
}

#[test]
fn a_port_that_is_no_number_is_refused() {
    let project = Project::with_host("ssh", json!({"host": "web1"}));
    let project = project.file("../home/.ssh/config", "Port 22o2\nProxyCommand false\n");
    project
        .whoami()
        .is_refused(CONNECT, "CONNECT_ERROR")
        .says("Port '22o2'");
}

#[test]
fn a_host_that_is_down_or_silent_is_one_clear_error() {
    let (_closed, port) = reserve_port();
    let down = json!({"host": "127.0.0.1", "port": port});
    Project::with_host("ssh", down)
        .whoami()
        .is_refused(CONNECT, "CONNECT_ERROR")
        .says("Connection refused");
    let native =
        json!({"host": "127.0.0.1", "port": port, "native-ssh": true, "load-config": false});
    Project::with_host("ssh", native)
        .whoami()
        .is_refused(CONNECT, "CONNECT_ERROR")
        .says("Connection refused");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let options = json!({"host": "127.0.0.1", "port": silent.local_addr().unwrap().port(), "connect-timeout": 1});
    Project::with_host("ssh", options)
        .whoami()
        .is_refused(CONNECT, "CONNECT_ERROR")
        .says("no answer in 1 s");
}

#[test]
fn hosts_share_one_connection_to_their_jump_host() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (jump, server) = (machine.sshd(&["MaxSessions 0"]), machine.sshd(&[]));
    let project = server.fleet(
        6,
        json!({"proxyjump": format!("guest@127.0.0.1:{}", jump.port)}),
    );
    let steps = r#"run_command("true", t); run_command("seq 100000", t).results.map(|it| it.value.stdout.len())"#;
    project
        .with_steps(steps)
        .run_steps()
        .gives(json!(vec![588_895; 6]));
    assert_eq!((jump.logins(), server.logins()), (1, 6));
    assert!(jump.log().contains("for guest"));
}

#[test]
fn jump_hosts_form_chains() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (server, second) = (machine.sshd(&[]), machine.dropbear());
    let first = machine.sshd(&[&format!("PermitOpen 127.0.0.1:{}", second.port)]);
    let hosts = format!(
        "User app\nHost one\nPort {}\nHost two\nPort {}\nHost web1\nPort {}",
        first.port, second.port, server.port
    );
    for jumps in [
        "ProxyJump one,two",
        "ProxyJump two\nHost two\nProxyJump ssh://one",
    ] {
        configured(&machine, &format!("{hosts}\n{jumps}"))
            .whoami()
            .prints("app\n");
    }
    assert_eq!(
        (first.logins(), second.logins(), server.logins()),
        (2, 2, 2)
    );
    let refusal = |jumps: &str| configured(&machine, &format!("{hosts}\n{jumps}")).whoami();
    refusal("ProxyJump one")
        .is_refused(CONNECT, "CONNECT_ERROR")
        .says("the jump host cannot reach it");
    refusal("ProxyJump stranger@one")
        .is_refused(CONNECT, "AUTH_ERROR")
        .says("jump host stranger@one");
    refusal("ProxyJump one\nHost one\nProxyJump two\nHost two\nProxyJump one").says("form a loop");
}

#[test]
fn a_proxy_command_carries_the_connection() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let config = format!("User app\nPort {}\nProxyCommand", machine.sshd(&[]).port);
    configured(&machine, &format!("{config} busybox nc %h %p"))
        .whoami()
        .prints("app\n");
    let failing = configured(
        &machine,
        &format!("{config} sh -c 'echo no ticket for %n >&2'"),
    );
    failing
        .whoami()
        .is_refused(CONNECT, "CONNECT_ERROR")
        .says("no ticket for web1");
}

#[test]
fn a_proxy_command_that_hangs_is_ended() {
    let project = Project::with_host("ssh", json!({"host": "web1", "connect-timeout": 2}));
    let project = project.file(
        "../home/.ssh/config",
        "ProxyCommand sh -c 'echo $$ >pid; exec sleep 45'\n",
    );
    project
        .whoami()
        .is_refused(CONNECT, "CONNECT_ERROR")
        .says("no answer");
    let stat = format!("/proc/{}/stat", project.read("pid").trim());
    wait_for("the command to end", || !super::is_running(&stat));
}

#[test]
fn algorithms_can_be_chosen() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[
        "LogLevel DEBUG1",
        "KexAlgorithms ecdh-sha2-nistp256,curve25519-sha256",
    ]);
    let chosen = json!({
        "encryption-algorithms": ["unheard-of", "aes128-ctr", "defaults"], "mac-algorithms": ["hmac-sha2-512"],
        "kex-algorithms": ["ecdh-sha2-nistp256"], "host-key-algorithms": ["ssh-ed25519"],
    });
    server.project(chosen).whoami().prints("deploy\n");
    for line in [
        "algorithm: ecdh-sha2-nistp256",
        "cipher: aes128-ctr MAC: hmac-sha2-512 ",
    ] {
        assert!(server.log().contains(line), "{}", server.log());
    }
    let unknown = server.project(json!({"mac-algorithms": ["unheard-of"]}));
    unknown
        .whoami()
        .is_refused(CONNECT, "CONNECT_ERROR")
        .says("none of its mac-algorithms");
    let unshared = server.project(json!({"host-key-algorithms": ["rsa-sha2-512"]}));
    unshared
        .whoami()
        .is_refused(CONNECT, "CONNECT_ERROR")
        .says("it offers only ssh-ed25519")
        .says("host-key-algorithms");
}

#[test]
fn a_server_with_only_nist_key_exchange_is_reached() {
    let Some(machine) = Machine::start() else {
        return;
    };
    machine
        .sshd(&["KexAlgorithms ecdh-sha2-nistp384"])
        .project(json!({}))
        .whoami()
        .prints("deploy\n");
}

#[test]
fn match_final_is_read_as_ssh_reads_it() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let port = machine.sshd(&[]).port;
    let configs = [
        "Match final all\n User guest\nHost *\n User app",
        "Host web1\n HostName 127.0.0.1\nHost 127.0.0.1\n User app\nMatch final all",
        "Host web1\n HostName 127.0.0.1\nHost 127.0.0.1\n User guest\nMatch !final\n User app",
        "Match final host 127.*\n User app\n HostName 127.0.0.9",
        "Match canonical\n User app\nMatch final\n User guest",
    ];
    for config in configs {
        let project = configured(
            &machine,
            &format!("{config}\nHost *\nPort {port}\nHostName 127.0.0.1"),
        );
        let project = project.file("for-ssh", format!("{config}\nHost *\nHostName 127.0.0.1"));
        crate::support::beside(&project, "ssh", &["-G", "-F", "for-ssh", "web1"])
            .says("\nuser app\n");
        project.whoami().prints("app\n");
    }
}

#[test]
fn a_block_that_only_ssh_can_decide_must_not_change_the_route_or_the_key() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[]);
    let with = |config: &str| {
        server
            .project(json!({}))
            .file("../home/.ssh/config", config)
            .whoami()
    };
    for line in [
        "ProxyJump gate",
        "ProxyCommand false",
        "HostName 127.0.0.9",
        "HostKeyAlias other",
    ] {
        with(&format!("Match exec true\n {line}"))
            .is_refused(CONNECT, "CONNECT_ERROR")
            .says("'Match exec' block");
    }
    assert_eq!(server.logins(), 0);
    with("Match exec true host other\n ProxyJump gate").prints("deploy\n");
    with("ProxyJump none\nMatch localnetwork 127.0.0.0/8\n ProxyJump gate").prints("deploy\n");
}

#[test]
fn the_other_tokens_and_variables_are_filled_in_as_by_ssh() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[]);
    let project = server.project(json!({})).env("PLACE", machine.path(""));
    let project = project.file(
        "../home/.ssh/config",
        "UserKnownHostsFile ${PLACE}%C-%i-%k-%l-%L",
    );
    let port = server.port.to_string();
    let read = crate::support::beside(
        &project,
        "ssh",
        &[
            "-GF",
            "../home/.ssh/config",
            "-p",
            &port,
            "deploy@127.0.0.1",
        ],
    );
    let file = read
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix("userknownhostsfile "))
        .unwrap();
    std::fs::write(file, machine.read("known_hosts")).unwrap();
    project.whoami().prints("deploy\n");
}

#[test]
fn a_silent_address_does_not_hide_the_names_next_one() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let server = machine.sshd(&[]);
    let address = std::net::SocketAddr::from((std::net::Ipv6Addr::LOCALHOST, server.port));
    let Ok(silent) = std::net::TcpListener::bind(address) else {
        return super::announce_skip("it needs ::1");
    };
    // Once its queue is full, a listener answers nobody.
    let patience = std::time::Duration::from_millis(300);
    let queued: Vec<_> =
        std::iter::from_fn(|| std::net::TcpStream::connect_timeout(&address, patience).ok())
            .collect();
    machine.sh("printf '::1 twice\\n127.0.0.1 twice\\n' >hosts; mount --bind hosts /etc/hosts");
    let project = server.project(
        json!({"host": "twice", "host-key": machine.read("host_key.pub"), "connect-timeout": 20}),
    );
    machine
        .json(
            &project.env("RESOLV_MULTI", "on"),
            "run command 'id -un' -t host",
        )
        .prints("deploy\n");
    drop((silent, queued));
}
