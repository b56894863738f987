//! Every setting has an effect, and the real kubeadm accepts every document that results.

use std::collections::{BTreeSet, HashMap};

use super::{Site, map_of, messages};
use crate::base::pki::x509::KeyKind;
use crate::base::value::Value;
use crate::engine::project::Project;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::credentials::{LEAVES, SHARED, issue_leaf};
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::probe::Node;
use crate::modules::kubernetes::settings::DECLARATIONS;
use crate::modules::kubernetes::steps::addons::{self, Source};
use crate::modules::kubernetes::steps::{
    bootstrap, config, etcd, network, nodes, packages, reconfigure, repos, tools,
};
use crate::modules::kubernetes::{CONTROL_PLANE, kubeadm, verify};

/// Each leaf as `name=text`.
fn flat(name: &str, value: &Value) -> String {
    match value {
        Value::Map(map) => map
            .iter()
            .map(|(name, member)| flat(name, member))
            .collect(),
        Value::Array(items) if items.iter().any(|item| item.as_map().is_some()) => {
            items.iter().map(|item| flat(name, item)).collect()
        }
        leaf => format!("{name}={leaf}\n"),
    }
}

/// Everything that the steps would send to a host.
pub fn sent_to(cluster: &Cluster, host: &Host) -> String {
    let mut inputs = [
        repos::input,
        packages::input,
        config::input,
        reconfigure::input,
    ]
    .map(|input| input(cluster, host))
    .to_vec();
    inputs.push(bootstrap::join_input(
        cluster,
        host,
        &bootstrap::token(cluster),
    ));
    let taints = vec![format!("{CONTROL_PLANE}:NoSchedule")];
    let node = Node {
        name: host.name.clone(),
        ready: true,
        controller: true,
        taints,
        ..Node::default()
    };
    inputs.extend(nodes::taint_change(host, &node).map(Ok));
    inputs.extend(nodes::label_change(host, &node).map(Ok));
    let mut text = String::new();
    if host.is_controller() {
        inputs.push(bootstrap::init_input(cluster, host));
        inputs.extend(
            host.settings
                .manage_etcd
                .then(|| etcd::input(cluster, host)),
        );
        inputs.push(tools::helm_input(cluster, host, None));
        let project = Project::load(Some(tempfile::tempdir().unwrap().path()), None).unwrap();
        inputs.extend(
            host.settings
                .helm_releases
                .iter()
                .map(|(name, release)| release.input(name, &project)),
        );
        inputs.push(Ok(verify::objects::pod(cluster, "verify-0", &host.name, 1)));
        let others = [
            addons::dashboard(host),
            tools::metrics_server(cluster, host),
        ];
        for addon in network::wanted(cluster, host).into_iter().chain(others) {
            text += &format!(
                "add-on {}: {}",
                addon.key,
                if addon.sources.is_empty() {
                    "none"
                } else {
                    &addon.summary
                }
            );
            text.extend(addon.sources.iter().filter_map(|it| {
                if let Source::Cilium { installer, .. } = it {
                    Some(format!("installer {installer}"))
                } else {
                    None
                }
            }));
        }
    }
    text.extend(
        inputs
            .into_iter()
            .map(|input| flat("", &input.unwrap().into())),
    );
    text
}

/// A value for each setting that holds a certificate or a key. The certificates for etcd are `cp1`'s.
fn pems() -> HashMap<&'static str, String> {
    let mut pairs: Vec<_> = SHARED
        .iter()
        .map(|slot| (slot, slot.make(KeyKind::P256, 2048).unwrap()))
        .collect();
    let authority = pairs[2].1.clone();
    pairs.extend(LEAVES.iter().map(|slot| {
        (
            slot,
            issue_leaf(
                &authority,
                slot.file,
                "cp1",
                &["10.0.0.1".parse().unwrap()],
                KeyKind::P256,
            )
            .unwrap(),
        )
    }));
    pairs
        .into_iter()
        .flat_map(|(slot, pair)| slot.settings.into_iter().zip([pair.certificate, pair.key]))
        .collect()
}

pub struct Row {
    text: &'static str,
    name: &'static str,
    expected: String,
    pub site: Site,
}

pub fn rows() -> Vec<Row> {
    let pems = pems();
    let read = |row: &'static str| {
        let cells: Vec<&str> = row.split(" | ").collect();
        let (name, expected) = (
            cells[0],
            if cells[2] == "PEM" {
                &pems[cells[0]]
            } else {
                cells[2]
            },
        );
        let mut needs = map_of(&format!(
            "{{kubernetes_version: 1.34.3, {}}}",
            cells.get(3).unwrap_or(&"")
        ));
        needs.extend(map_of(&format!("{name}: {}", cells[1])));
        let [is_own, is_redhat] = ["own", "redhat"].map(|flag| needs.shift_remove(flag).is_some());
        let mut site = Site {
            facts: map_of(if is_redhat {
                "os: {name: Rocky, family: RedHat}"
            } else {
                ""
            }),
            ..Site::default()
        };
        for (key, value) in needs {
            let is_leaf = LEAVES
                .iter()
                .any(|slot| slot.settings.contains(&key.as_str()));
            let value = if value.as_str() == Some("PEM") {
                pems[key.as_str()].as_str().into()
            } else {
                value
            };
            if is_leaf || (is_own && key == name) {
                &mut site.own_data
            } else {
                &mut site.data
            }
            .insert(key, value);
        }
        Row {
            text: row,
            name,
            expected: expected.to_owned(),
            site,
        }
    };
    include_str!("effects.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(read)
        .collect()
}

#[test]
fn every_setting_has_an_effect_that_kubeadm_accepts() {
    let (mut covered, mut documents, mut failures) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    let mut outcome = |site: &Site| match site.admitted() {
        Err(error) => messages(&error),
        Ok(cluster) => {
            for host in [&cluster.hosts[0], &cluster.hosts[3]] {
                let join = kubeadm::join_documents([
                    cluster.join_configuration(host, "abcdef.0123456789abcdef")
                ]);
                documents.extend([
                    cluster.kubeadm_file(host, Some("abcdef.0123456789abcdef")),
                    join.replace("@DISCOVERY@", "/etc/passwd"),
                ]);
            }
            cluster
                .hosts
                .iter()
                .map(|host| sent_to(&cluster, host))
                .collect()
        }
    };
    for Row {
        text: row,
        name,
        expected,
        mut site,
    } in rows()
    {
        let with = outcome(&site);
        site.data
            .shift_remove(name)
            .or(site.own_data.shift_remove(name));
        if !with.contains(&expected) || outcome(&site).contains(&expected) {
            failures.push(format!(
                "{row}\n  {:.200}",
                if with.contains(&expected) {
                    "it is there without the setting too"
                } else {
                    &with
                }
            ));
        }
        covered.insert(name);
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert_eq!(
        covered,
        DECLARATIONS
            .iter()
            .map(|declaration| declaration.name)
            .collect(),
        "each setting needs a row in effects.txt"
    );

    let Some(kubeadm) =
        crate::testing::real::provided("KEELBOLT_TEST_KUBEADM", "kubeadm config validate")
    else {
        return;
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    // kubeadm refuses a release that is newer than itself.
    for document in documents
        .iter()
        .filter(|document| !document.contains("kubernetesVersion: v1.36"))
    {
        std::fs::write(&file, document).unwrap();
        let verdict = std::process::Command::new(&kubeadm)
            .args(["config", "validate", "--config"])
            .arg(file.path())
            .output()
            .unwrap();
        assert!(
            verdict.status.success(),
            "{}\n{document}",
            String::from_utf8_lossy(&verdict.stderr)
        );
    }
}
