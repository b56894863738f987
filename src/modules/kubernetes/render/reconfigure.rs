//! Changed settings for a node that has joined. The host has kubeadm render its files afresh, and
//! compares them with those that it has.

use serde::Serialize;

use super::desired::Desired;
use super::input::{Files, Local};
use super::kubeadm;
use crate::base::pki::x509;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::settings::kinds::Flag;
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
    let settings = &host.settings;
    let pods = vec![
        StaticPod {
            name: "kube-apiserver",
            health: format!("{}/livez", host.api_url().unwrap_or_default()),
        },
        StaticPod {
            name: "kube-controller-manager",
            health: health_url(&settings.controllermanager_extra_arguments, 10257),
        },
        StaticPod {
            name: "kube-scheduler",
            health: health_url(&settings.scheduler_extra_arguments, 10259),
        },
    ];
    ReconfigureInput {
        local: Local::of(host),
        config: kubeadm::config_file(cluster, host, None),
        files: kubeadm::control_plane_files(cluster, host),
        pods,
        certificate_diff: certificate_diff(cluster, host),
    }
}

fn health_url(flags: &[Flag], default_port: u16) -> String {
    let flag = flags.iter().rfind(|flag| flag.name == "secure-port");
    let port = flag
        .and_then(|flag| flag.value.parse().ok())
        .unwrap_or(default_port);
    format!("https://127.0.0.1:{port}/healthz")
}

/// The names that the API server's certificate should no longer have, and those that it lacks.
fn certificate_diff(cluster: &Desired, host: &Host) -> String {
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
