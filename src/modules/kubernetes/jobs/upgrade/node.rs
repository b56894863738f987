//! The stages of one node's upgrade.

use serde::{Deserialize, Serialize};

use super::checkpoint;
use crate::base::error::Result;
use crate::base::value::{Value, With, map};
use crate::modules::kubernetes::jobs::step::{Results, Step};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::input::{Fetch, Local};
use crate::modules::kubernetes::render::kubeadm::{self, yaml_stream};
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::Package;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Stage {
    /// Keeps what a rollback needs.
    Remember,
    /// Installs the next kubeadm, pulls its images and makes its checks, while the node is still in service.
    Fetch,
    Kubeadm,
    /// Installs the next kubelet on a foreign node. On the others, the task `packages` does.
    Kubelet,
    Restart,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct UpgradeInput {
    #[serde(flatten)]
    local: Local,
    #[serde(flatten)]
    fetch: Fetch,
    stage: Stage,
    packages: Vec<Package>,
    /// What the change calls this upgrade.
    what: String,
    /// On the controller that goes first, the version for `kubeadm upgrade apply`.
    apply: Option<String>,
    /// kubeadm's ClusterConfiguration, and its UpgradeConfiguration.
    config: String,
    upgrade_config: String,
    /// The checkpoint for a rollback, and whether it is the host's first of this upgrade.
    checkpoint: Option<String>,
    is_new_checkpoint: bool,
}

impl TaskInput for UpgradeInput {
    const TASK: &str = "kubernetes::upgrade_node";
}

/// Without this, kubeadm would wait for as long as its own defaults say.
fn upgrade_configuration(host: &Host, version: Option<&String>) -> String {
    let waived = map! { "ignorePreflightErrors" => Value::from_iter(&host.settings.ignore_preflight_errors) };
    let mut timeouts = kubeadm::timeouts(host);
    timeouts.insert(
        "upgradeManifests".into(),
        format!("{}s", host.settings.wait_timeout).into(),
    );
    yaml_stream([map! {
        "apiVersion" => kubeadm::API_VERSION,
        "kind" => "UpgradeConfiguration",
        "apply" => kubeadm::compact(waived.clone().with(map! { "kubernetesVersion" => version.cloned() })),
        "node" => waived,
        "timeouts" => timeouts,
    }])
}

pub fn run(step: &Step) -> Result<Results> {
    let stage = step.parameter("stage")?;
    if stage == Stage::Kubeadm {
        step.guard_quorum(&step.targets)?;
    }
    let cluster = &step.cluster();
    let backup: Option<String> = step.parameter("backup")?;
    let hosts = step.hosts(cluster);
    let results = step.together(&hosts, |host| {
        let mut input = input(cluster, host, stage);
        if stage == Stage::Remember {
            let checkpoint = checkpoint::of(cluster, host, backup.clone());
            input.is_new_checkpoint = host.checkpoint_of(&checkpoint).is_none();
            input.checkpoint = Some(Value::encode(&checkpoint).to_json());
        }
        // One controller checks the cluster for all.
        if host.target != hosts[0].target {
            input.apply = None;
        }
        Ok(input)
    });
    if stage == Stage::Kubeadm {
        step.refresh_changed_and_controllers(&results)?;
    } else {
        step.refresh_changed(&results)?;
    }
    Ok(results)
}

fn input(cluster: &Desired, host: &Host, stage: Stage) -> UpgradeInput {
    let names: &[&str] = match stage {
        Stage::Fetch => &["kubeadm"],
        Stage::Kubelet if host.is_foreign() => &["kubelet", "kubectl"],
        Stage::Remember | Stage::Kubeadm | Stage::Kubelet | Stage::Restart => &[],
    };
    let package_version = cluster.package_version_for(host);

    let mut stored = cluster.existing_configuration().to_map();
    let mut apply = None;
    let mut running = host.probe.node_version();
    if host.is_controller() {
        let wanted = format!("v{}", cluster.control_plane_version_for(host));
        // The first controller upgrades the cluster's stored configuration. The others follow that.
        if stored.get("kubernetesVersion").and_then(Value::as_str) != Some(&wanted) {
            apply = Some(wanted.clone());
        }
        stored.insert("kubernetesVersion".into(), wanted.into());
        running = host.probe.control_plane_version();
    }
    let mut what = format!("node {} to {}", host.name, cluster.version_for(host));
    if let Some(running) = running {
        what += &format!(" (was {running})");
    }
    UpgradeInput {
        local: Local::of(host),
        fetch: Fetch::of(cluster, host),
        stage,
        packages: names
            .iter()
            .map(|name| Package::new(name, Some(&package_version)))
            .collect(),
        what,
        upgrade_config: upgrade_configuration(host, apply.as_ref()),
        apply,
        checkpoint: None,
        is_new_checkpoint: false,
        config: if cluster.is_foreign() {
            yaml_stream([stored])
        } else {
            kubeadm::config_file(cluster, host, None)
        },
    }
}
