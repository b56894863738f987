//! Every setting has an effect, and the real kubeadm accepts every document that results.

use std::collections::{BTreeSet, HashMap};

use super::{Site, map_of, messages};
use crate::base::pki::x509::KeyKind;
use crate::base::value::Value;
use crate::engine::project::Project;
use crate::modules::kubernetes::jobs::verify;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::node::{CONTROL_PLANE, Node};
use crate::modules::kubernetes::render::addons::{self, Source};
use crate::modules::kubernetes::render::bootstrap::{self, JoinToken};
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::slots::{LEAVES, SHARED, issue_leaf};
use crate::modules::kubernetes::render::{
    config, etcd, helm, kubeadm, needs, nodes, packages, reconfigure, repos,
};
use crate::modules::kubernetes::settings::DECLARATIONS;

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
pub fn sent_to(cluster: &Desired, host: &Host) -> String {
    let token = JoinToken::for_joining(cluster.settings());
    let mut inputs = vec![
        Value::encode(&repos::input(cluster, host)),
        Value::encode(&packages::input(cluster, host)),
        Value::encode(&config::input(cluster, host).unwrap()),
        Value::encode(&reconfigure::input(cluster, host)),
        Value::encode(&bootstrap::join_input(cluster, host, &token)),
        token.to_secret(&host.settings),
    ];
    inputs.push(Value::from_iter(
        needs::own_images(cluster, host, &Default::default()).unwrap(),
    ));
    inputs.push(Value::from_iter(host.settings.hooks.0.keys()));
    let taints = vec![format!("{CONTROL_PLANE}:NoSchedule")];
    let node = Node {
        name: host.name.clone(),
        ready: true,
        controller: true,
        taints,
        ..Node::default()
    };
    inputs.push(Value::encode(&nodes::taint_change(host, &node)));
    inputs.push(Value::encode(&nodes::label_change(host, &node)));
    if host.is_controller() {
        inputs.extend(sent_to_controller(cluster, host));
    }
    let mut text: String = inputs.iter().map(|input| flat("", input)).collect();
    if host.is_controller() {
        text += &addon_summaries(cluster, host);
    }
    text
}

fn sent_to_controller(cluster: &Desired, host: &Host) -> Vec<Value> {
    let mut inputs = vec![
        Value::encode(&bootstrap::founder_input(cluster, host)),
        Value::encode(&helm::program(host, None).unwrap()),
        verify::objects::pod(&host.settings, "verify-0", &host.name, 1).into(),
    ];
    if host.settings.manage_etcd {
        inputs.push(Value::encode(&etcd::input(cluster, host).unwrap()));
    }
    let project = Project::load(Some(tempfile::tempdir().unwrap().path()), None).unwrap();
    for (name, release) in host.settings.helm_releases.iter() {
        inputs.push(Value::encode(
            &helm::release_input(name, release, &project).unwrap(),
        ));
    }
    inputs
}

fn addon_summaries(cluster: &Desired, host: &Host) -> String {
    let mut all = addons::network_and_dashboard(cluster, host);
    all.push(addons::metrics_server(cluster, host));
    let mut text = String::new();
    for addon in all {
        let summary = if addon.sources.is_empty() {
            "none"
        } else {
            &addon.settings
        };
        text += &format!("add-on {}: {summary}", addon.kind.key());
        for source in &addon.sources {
            if let Source::Installer { url, charts, .. } = source {
                text += &format!("installer {url}, chart {charts}");
            }
        }
    }
    text
}

/// A value for each setting that holds a certificate or a key. The certificates for etcd are
/// `cp1`'s.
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
                let join = kubeadm::yaml_stream([kubeadm::join_configuration(
                    &cluster,
                    host,
                    "abcdef.0123456789abcdef",
                )]);
                documents.extend([
                    kubeadm::config_file(&cluster, host, Some("abcdef.0123456789abcdef")),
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
