//! A host's own containerd, runc or Docker is left alone, and one that keelbolt set up is kept as
//! it is.

use super::probed::probe;
use super::{Site, map_of, messages};
use crate::base::pki::sha256;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::observe::probe::Probe;
use crate::modules::kubernetes::observe::runtime::Program;
use crate::modules::kubernetes::render::{config, packages};
use crate::testing::real::{self, Files};

const CONFIG: &str = "/etc/containerd/config.toml";
const PACKAGED: &str = "\n@@ containerd\ncontainerd 1.6.20~ds1\n@@ packaged containerd\ncontainerd \
         1.6.20~ds1\n@@ containerd-package\ncontainerd\n@@ packaged runc\nrunc version 1.1.5+ds1";
const NODE: &str =
    "\n@@ kubelet.conf\n\n@@ config\n\n@@ containers\n9\n@@ ours /etc/containerd/config.toml\n";
const OUR_UNIT: &str = "\n@@ ours /etc/systemd/system/containerd.service\n";
const FROM_PACKAGE: &str = "containerd_install_method: package";

fn site(data: &str, probe: &str) -> Site {
    Site {
        data: map_of(&format!("{{{data}}}")),
        probe: probe.into(),
        ..Site::default()
    }
}

fn refusals(data: &str, probe: &str) -> String {
    checks::runtime::refusals(&site(data, probe).desired().unwrap())
        .iter()
        .map(messages)
        .collect()
}

fn versions(data: &str, probe: &str) -> Vec<String> {
    let downloads = packages::runtime_downloads(&site(data, probe).desired().unwrap().hosts[0]);
    downloads
        .iter()
        .map(|download| download.version.clone())
        .collect()
}

#[test]
fn a_packages_version_is_never_downloaded_from_upstream() {
    assert_eq!(versions("", PACKAGED), ["2.3.4", "1.4.3"]);
    let downloaded = "\n@@ downloaded containerd\nv2.1.4\n@@ downloaded runc\nrunc version 1.2.6";
    assert_eq!(
        versions("", &format!("{PACKAGED}{downloaded}")),
        ["2.1.4", "1.2.6"]
    );
}

#[test]
fn an_unpatched_runc_that_hides_a_packages_is_replaced() {
    let downloaded = "\n@@ downloaded containerd\nv1.6.20\n@@ downloaded runc\nrunc version 1.1.5";
    assert_eq!(
        versions("", &format!("{PACKAGED}{downloaded}")),
        ["1.6.20", "1.4.3"]
    );
    assert_eq!(
        versions("runc_version: 1.1.5", &format!("{PACKAGED}{downloaded}")),
        ["1.6.20", "1.1.5"]
    );
    assert_eq!(versions("", downloaded), ["1.6.20", "1.1.5"]);
}

#[test]
fn the_archive_does_not_displace_a_packaged_containerd() {
    let error = site("", PACKAGED).admitted().err().unwrap();
    assert!(
        messages(&error).contains("cp1: it already has containerd 1.6.20"),
        "{error}"
    );
    assert!(messages(&error).contains("kubernetes::containerd_package_name to containerd;"));
    assert_eq!(refusals(FROM_PACKAGE, PACKAGED), "");

    // A node that runs the package moves to the archive only if the data says so.
    let node = format!("{PACKAGED}{NODE}");
    assert!(refusals("", &node).contains("it already has containerd"));
    assert_eq!(refusals("containerd_install_method: archive", &node), "");
}

#[test]
fn a_node_of_ours_and_a_host_that_was_reset_are_accepted() {
    assert_eq!(refusals("", &format!("{NODE}{OUR_UNIT}")), "");
    assert_eq!(refusals("", &format!("{PACKAGED}{NODE}{OUR_UNIT}")), "");
    assert_eq!(refusals(FROM_PACKAGE, &format!("{PACKAGED}{NODE}")), "");
    assert_eq!(
        refusals("", "\n@@ downloaded containerd\nv2.3.4\n@@ containers\n0"),
        ""
    );
}

#[test]
fn a_sites_own_files_are_not_replaced() {
    let own = |path: &str, text: &str| format!("\n@@ site {path}\n{}\n", sha256(text.as_bytes()));
    let rows = [
        ("", CONFIG),
        (FROM_PACKAGE, CONFIG),
        ("containerd_config_source: site.txt", CONFIG),
        ("", "/etc/systemd/system/containerd.service"),
        ("container_runtime: docker", "/etc/docker/daemon.json"),
        (
            "container_runtime: docker",
            "/etc/systemd/system/cri-docker.service",
        ),
    ];
    for (data, path) in rows {
        assert!(
            refusals(data, &own(path, "mine")).contains(&format!("it has its own {path}")),
            "{data}: {path}"
        );
    }
    assert_eq!(
        refusals(
            "containerd_config_source: site.txt",
            &own(CONFIG, "kind: FromTheProject\n")
        ),
        ""
    );
    assert_eq!(
        refusals(
            "container_runtime: docker, manage_docker: false",
            &own("/etc/docker/daemon.json", "{}")
        ),
        ""
    );

    // A node that something else built keeps its runtime in any case.
    assert_eq!(
        refusals(
            "",
            &format!(
                "{PACKAGED}\n@@ kubelet.conf\n\n@@ unmanaged\n{}",
                own(CONFIG, "mine")
            )
        ),
        ""
    );
}

#[test]
fn nothing_restarts_under_a_hosts_own_containers() {
    let busy = format!("{PACKAGED}\n@@ containers\n2");
    assert!(refusals(FROM_PACKAGE, &busy).contains("it runs containers, and containerd would"));
    assert!(
        refusals("container_runtime: docker", &busy)
            .contains("it runs containers, and Docker would")
    );
    assert_eq!(
        refusals("container_runtime: docker, manage_docker: false", &busy),
        ""
    );
    assert_eq!(
        refusals(
            &format!("{FROM_PACKAGE}, ignore_preflight_errors: [Containers]"),
            &busy
        ),
        ""
    );
}

#[test]
fn the_probe_tells_whose_programs_and_files_they_are() {
    if !real::is_provided("the probe of a runtime") {
        return;
    }
    let sites = "root = \"/data/containerd\"\n";
    let answer = probe(&Files::from([(CONFIG.into(), sites.into())]), "", false);
    let found = Probe::parse(&answer).runtime;
    assert_eq!(
        found.digest_of_site_file(CONFIG),
        Some(sha256(sites.as_bytes()).as_str())
    );
    assert_eq!(found.packaged(Program::Containerd).unwrap().major, 1);
    assert_eq!(found.downloaded(Program::Containerd).unwrap().major, 2);
    assert!(found.packaged(Program::Runc).is_some() && found.downloaded(Program::Runc).is_none());
    assert_eq!(found.running_containers, 0);

    // The file must suit the package's containerd 1, though containerd 2 is first on the path.
    let cluster = site(FROM_PACKAGE, &answer).desired().unwrap();
    assert!(
        real::files(&config::input(&cluster, &cluster.hosts[0]).unwrap())[CONFIG]
            .contains("\nversion = 2\n")
    );

    let cluster = site("", "").desired().unwrap();
    let ours = real::files(&config::input(&cluster, &cluster.hosts[0]).unwrap());
    let answer = probe(&ours, "", false);
    assert!(Probe::parse(&answer).runtime.is_our_file(CONFIG));
    assert_eq!(refusals("", &answer), "");
}
