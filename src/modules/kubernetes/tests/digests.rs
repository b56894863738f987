//! Whatever a cluster downloads by default has its digest in keelbolt.

use super::{Site, map_of, messages};
use crate::base::value::Value;
use crate::modules::kubernetes::checks::downloads;
use crate::modules::kubernetes::networks::POD_NETWORKS;
use crate::modules::kubernetes::render::addons::{self, Source};
use crate::modules::kubernetes::render::{etcd, helm, packages};
use crate::modules::support::input::digests;

fn site(data: &str, hardware: &str) -> Site {
    Site {
        data: map_of(data),
        facts: map_of(&format!("os: {{hardware: {hardware}}}")),
        ..Site::default()
    }
}

#[test]
fn every_default_program_has_its_digest() {
    for hardware in ["x86_64", "aarch64"] {
        let mut programs: Vec<Value> = Vec::new();
        for data in ["", "container_runtime: docker"] {
            let cluster = site(data, hardware).desired().unwrap();
            programs.extend(
                packages::runtime_downloads(&cluster.hosts[0])
                    .iter()
                    .map(Value::encode),
            );
        }
        let cluster = site("", hardware).desired().unwrap();
        programs.extend_from_slice(
            Value::encode(&etcd::software(&cluster, &cluster.hosts[0]))
                .get("downloads")
                .items(),
        );
        programs.push(Value::encode(
            &helm::program(&cluster.hosts[0], None).unwrap(),
        ));

        assert_eq!(programs.len(), 5);
        for program in programs {
            let url = program.get("url").to_string();
            assert!(digests::of(&url).is_some(), "{url} has no digest");
            assert_eq!(program.get("checksum").as_str(), digests::of(&url), "{url}");
        }
    }
}

#[test]
fn every_default_add_on_has_its_digest() {
    for hardware in ["x86_64", "aarch64"] {
        // No digest of Weave's manifest has been published.
        for provider in POD_NETWORKS
            .iter()
            .map(|it| it.name)
            .filter(|name| *name != "weave")
        {
            let data = format!("{{cni_provider: {provider}, install_dashboard: true}}");
            let cluster = site(&data, hardware).desired().unwrap();
            let host = &cluster.hosts[0];
            let network = addons::network(&cluster, host).unwrap();
            for addon in [
                network,
                addons::dashboard(host),
                addons::metrics_server(&cluster, host),
            ] {
                assert!(!addon.sources.is_empty());
                for source in &addon.sources {
                    let (Source::Manifest(url) | Source::Installer { url, .. }) = source;
                    assert!(digests::of(url).is_some(), "{url} has no digest");
                }
            }
        }
    }
}

#[test]
fn a_program_that_nothing_could_check_is_refused_unless_it_is_installed() {
    let refusals = |data: &str, probe: &str| -> String {
        let site = Site {
            own_data: map_of(data),
            probe: probe.into(),
            ..Site::default()
        };
        downloads::unchecked(&site.desired().unwrap())
            .iter()
            .map(messages)
            .collect()
    };
    let rows = [
        (
            "{container_runtime: docker, cri_dockerd_version: 0.9.9}",
            "cri-dockerd",
            "cri_dockerd_checksum",
        ),
        (
            "{containerd_source: 'https://m.test/containerd-0.9.9.tgz'}",
            "containerd",
            "containerd_archive_checksum",
        ),
        (
            "{runc_source: 'https://m.test/v0.9.9/runc'}",
            "runc",
            "runc_source_checksum",
        ),
        (
            "{etcd_source: 'https://m.test/etcd-0.9.9.tgz'}",
            "etcd",
            "etcd_archive_checksum",
        ),
    ];
    for (data, program, setting) in rows {
        assert!(
            refusals(data, "").contains(&format!("set kubernetes::{setting}")),
            "{data}"
        );
        assert_eq!(
            refusals(data, &format!("\n@@ downloaded {program}\n0.9.9")),
            ""
        );
        assert_eq!(
            refusals(
                &data.replace('}', &format!(", {setting}: {}}}", "a".repeat(64))),
                ""
            ),
            ""
        );
    }
}
