//! Changed settings for a node that has joined. The host has kubeadm render its files afresh, and
//! compares them with those that it has.

use serde::Serialize;

use super::control_plane;
use super::desired::{Desired, Goal};
use super::input::{Files, Local};
use super::kubeadm;
use crate::base::pki::x509;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::support::input::TaskInput;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ReconfigureInput {
    #[serde(flatten)]
    local: Local,
    config: String,
    files: Files,
    pods: Vec<StaticPod>,
    /// Empty if the API server's certificate has the right names.
    certificate_diff: String,
    /// Whether only root may read the kubelet's configuration.
    private_kubelet: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct StaticPod {
    name: &'static str,
    /// The URL at which it says whether it is healthy.
    health: String,
}

impl TaskInput for ReconfigureInput {
    const TASK: &str = "kubernetes::reconfigure";
}

pub fn input(cluster: &Desired, host: &Host) -> ReconfigureInput {
    let pods = vec![
        StaticPod {
            name: "kube-apiserver",
            health: format!("{}/livez", host.api_url().unwrap_or_default()),
        },
        StaticPod {
            name: "kube-controller-manager",
            health: "https://127.0.0.1:10257/healthz".into(),
        },
        StaticPod {
            name: "kube-scheduler",
            health: "https://127.0.0.1:10259/healthz".into(),
        },
    ];
    ReconfigureInput {
        local: Local::of(host),
        config: kubeadm::config_file(cluster, host, None),
        files: control_plane::files(cluster, host),
        pods,
        // A move keeps the certificate's old names until no client needs them.
        certificate_diff: match cluster.goal {
            Goal::Move => String::new(),
            _ => certificate_diff(cluster, host),
        },
        private_kubelet: cluster.safeguards(host).follows_cis,
    }
}

/// The names that the API server's certificate should no longer have, and those that it lacks.
pub fn certificate_diff(cluster: &Desired, host: &Host) -> String {
    let mut diff = String::new();
    if host.settings.delegated_pki {
        return diff;
    }
    let Some(Ok(present)) = host.probe.pki.file("pki/apiserver.crt").map(x509::inspect) else {
        return diff;
    };
    let wanted = kubeadm::certificate_names(cluster, host);
    for name in present.names.difference(&wanted) {
        diff += &format!("-{name}\n");
    }
    for name in wanted.difference(&present.names) {
        diff += &format!("+{name}\n");
    }
    diff
}
