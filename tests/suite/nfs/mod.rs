//! What the NFS plans refuse, and what they would write. They only preview here: the scenario `nfs` runs them.

use crate::support::Project;

/// Answers a preview as a running firewalld with no rules does. The scenario `undo` has the real one.
pub const EMPTY_FIREWALLD: &str = r#"#!/bin/sh
case $* in
  *--state) ;;
  --get-zone-of-interface=*) echo public ;;
  *--list-*) echo ;;
  *) exit 1 ;;
esac"#;

const INVENTORY: &str = "config: {transport: local}
groups: [{name: masters, targets: [{name: cp1}]}, {name: workers, targets: [{name: w1}, {name: w2}]}]
targets: [{name: bystander}]";

const AT_BOOT: &str = "_netdev,nofail,x-systemd.before=kubelet.service,x-keelbolt";

fn site(data: &str) -> Project {
    let addresses = [
        ("cp1", "192.0.2.1"),
        ("w1", "192.0.2.2"),
        ("w2", "2001:db8::3"),
        ("bystander", "192.0.2.4"),
    ];
    let project = Project::empty()
        .file("inventory.yaml", INVENTORY)
        .file("hiera/common.yaml", data);
    addresses
        .into_iter()
        .fold(project, |project, (name, address)| {
            project.file(
                &format!("hiera/nodes/{name}.yaml"),
                format!("nfs::address: '{address}'"),
            )
        })
}

#[test]
fn only_the_hosts_of_the_cluster_are_clients() {
    let run = site("nfs::paths: /no/such//share/\nnfs::export_options: ro, sync")
        .run("run plan nfs::server -t cp1 --noop");
    for address in ["192.0.2.1", "192.0.2.2", "2001:db8::3"] {
        run.exits(0).says(&format!(
            "+/no/such/share {address}(ro,sync,root_squash,subtree_check)"
        ));
    }
    run.never_says("192.0.2.4");
}

#[test]
fn clients_are_targets_groups_addresses_and_ranges() {
    let run = site("").run(
        "run plan nfs::server -t cp1 --noop clients=bystander,masters,198.51.100.0/24,203.0.113.9",
    );
    run.exits(0)
        .says(" 192.0.2.4(")
        .says(" 192.0.2.1(")
        .says(" 198.51.100.0/24(")
        .says(" 203.0.113.9(")
        .never_says("192.0.2.2");
}

#[test]
fn a_server_is_the_first_controller_a_target_or_a_name() {
    let project = site("nfs::paths: [/no/such/share]");
    let rows = [
        ("", "192.0.2.1"),
        ("server=w2", "[2001:db8::3]"),
        ("server=files.example.test", "files.example.test"),
    ];
    for (given, server) in rows {
        let line = format!(
            "+{server}:/no/such/share /no/such/share nfs vers=4,hard,nosuid,nodev,{AT_BOOT} 0 0"
        );
        project
            .run(&format!("run plan nfs::mount -t w1 --noop {given}"))
            .exits(0)
            .says(&line);
    }
}

#[test]
fn a_misspelt_host_is_refused() {
    let project = site("");
    project
        .run("run plan nfs::server -t cp1 --noop clients=wokers")
        .fails_with("did you mean 'workers'");
    project
        .run("run plan nfs::server -t cp1 --noop clients=192.0.2.7/24")
        .fails_with("not the start of its range");
    project
        .run("run plan nfs::mount -t w1 --noop server=cp7")
        .fails_with("'cp7' is not in the inventory");
    project
        .run("run plan nfs::mount -t w1 --noop server=workers")
        .fails_with("must be one host");
    Project::demo()
        .run("run plan nfs::server -t n1 --noop")
        .fails_with("no client to export to");
    Project::demo()
        .run("run plan nfs::mount -t n1 --noop")
        .fails_with("no server is known");
}

#[test]
fn every_bad_setting_is_reported_at_once() {
    let data = "nfs::path: /a\nnfs::paths: ['/a *(rw)', /, relative, /a/../b]\nnfs::mode: 0770\n\
                nfs::export_options: ['rw) *(rw']\nnfs::mount_points: {/b: /c}\nnfs::wait_timeout: soon";
    let run = site(data).run("run plan nfs::mount -t workers --noop");
    let expected = [
        "did you mean 'nfs::paths'",
        "'/a *(rw)' is not an absolute path",
        "the root folder",
        "'relative' is not",
        "'/a/../b' is not",
        "nfs::mode (hiera/common.yaml",
        "is not one option",
        "'/b' is not in nfs::paths",
        "nfs::wait_timeout (",
    ];
    for text in expected {
        run.fails_with(text);
    }
}

#[test]
fn the_same_path_from_another_server_is_not_unmounted() {
    let findmnt = "#!/bin/sh\necho '/no/such/share other.example.test:/no/such/share'";
    let project = site("nfs::paths: [/no/such/share]").executable("bin/findmnt", findmnt);
    project
        .run("run plan nfs::mount -t w1 --noop")
        .fails_with("on /no/such/share already");
}

#[test]
fn a_lookup_that_finds_nothing_does_not_withdraw_the_exports() {
    site("nfs::paths: \"%{lookup('absent')}\"")
        .run("run plan nfs::server -t cp1 --noop")
        .fails_with("it is empty");
}

#[test]
fn an_export_reaches_no_further_than_its_folder() {
    let rows = [
        (
            "",
            "/dockerdata-nfs 192.0.2.2(rw,sync,root_squash,subtree_check)",
        ),
        // It is the one path that is a whole filesystem on every machine.
        (
            "nfs::paths: /proc",
            "/proc 192.0.2.2(rw,sync,root_squash,no_subtree_check,mountpoint)",
        ),
        (
            "nfs::paths: /proc/fs",
            "/proc/fs 192.0.2.2(rw,sync,root_squash,subtree_check)",
        ),
        (
            "nfs::export_options: rw,no_root_squash",
            " 192.0.2.2(rw,no_root_squash,subtree_check)",
        ),
        (
            "nfs::export_options: all_squash,no_subtree_check",
            " 192.0.2.2(all_squash,no_subtree_check)",
        ),
    ];
    for (data, line) in rows {
        site(data)
            .run("run plan nfs::server -t cp1 --noop")
            .exits(0)
            .says(line);
    }
}

#[test]
fn a_mount_point_is_locked_and_the_data_may_allow_setuid() {
    let run = site("nfs::paths: /no/such/share\nnfs::mount_options: suid")
        .run("run plan nfs::mount -t w1 --noop");
    run.exits(0)
        .says(&format!(" nfs suid,nodev,{AT_BOOT} "))
        .says("lock folder under /no/such/share");
}

#[test]
fn firewalld_admits_only_the_clients() {
    let project = site("").executable("bin/firewall-cmd", EMPTY_FIREWALLD);
    let run = project.run("run plan nfs::server -t cp1 --noop clients=w2,198.51.100.0/24");
    run.exits(0)
        .says("port 2049/tcp from 2001:db8::3")
        .says("port 2049/tcp from 198.51.100.0/24");
    run.never_says("port 2049/tcp (permanent)");
}
