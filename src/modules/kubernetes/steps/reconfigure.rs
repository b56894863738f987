//! Changed settings on nodes that have joined. The host has kubeadm render its files afresh, and compares.

use super::bootstrap::control_plane_files;
use super::{Runner, input};
use crate::base::error::Result;
use crate::base::pki::x509;
use crate::base::value::{Map, Value, With, map};
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::cluster::{Cluster, Purpose};
use crate::modules::kubernetes::encryption::Stage;
use crate::modules::kubernetes::host::Host;

pub fn run(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let stage = runner.cluster.encryption_stage();
    let mut results = pass(runner)?;
    // Once every API server can read encrypted Secrets, a second pass has them write those.
    if runner.cluster.encryption_stage() != stage {
        results.extend(pass(runner)?);
    }
    if runner.cluster.settings().encrypt_secrets
        && runner.cluster.encryption_stage() != Stage::Writing
        && !runner.noop()
    {
        log::warn!("Secrets are not encrypted yet: that needs a run that reaches every controller");
    }
    Ok(results)
}

fn pass(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    // In the preview of an upgrade, the kubeadm that could render the next version's files is not there yet.
    let can_render = |host: &Host| {
        let version = runner.cluster.version_for(host);
        !runner.noop()
            || runner.cluster.purpose != Purpose::Upgrade
            || host.probe.version("kubeadm") == Some(version)
    };
    let hosts: Vec<&Host> = runner
        .hosts()
        .into_iter()
        .filter(|host| host.probe.joined() && can_render(host))
        .collect();
    let results = runner.rolling(&hosts, input);
    runner.conclude(results, false)
}

pub fn input(cluster: &Cluster, host: &Host) -> Result<Map> {
    let local = |name: &str, port: u16| map! { "name" => name, "health" => format!("https://127.0.0.1:{}/healthz", secure_port(host, name).unwrap_or(port)) };
    let api = map! { "name" => "kube-apiserver", "health" => format!("{}/livez", host.server().unwrap_or_default()) };
    Ok(input::base(host).with(map! {
        "config" => cluster.kubeadm_file(host, None), "files" => control_plane_files(cluster, host),
        "pods" => vec![api, local("kube-controller-manager", 10257), local("kube-scheduler", 10259)],
        "certificate_diff" => certificate_diff(cluster, host),
    }))
}

fn secure_port(host: &Host, component: &str) -> Option<u16> {
    let settings = &host.settings;
    let flags = if component == "kube-scheduler" {
        &settings.scheduler_extra_arguments
    } else {
        &settings.controllermanager_extra_arguments
    };
    flags
        .iter()
        .rfind(|flag| flag.name == "secure-port")?
        .value
        .parse()
        .ok()
}

/// The names that the API certificate lacks, and those that it should no longer have.
fn certificate_diff(cluster: &Cluster, host: &Host) -> Value {
    let present = host
        .probe
        .text("pki/apiserver.crt")
        .filter(|_| !host.settings.delegated_pki)
        .and_then(|text| x509::inspect(text).ok());
    let Some(present) = present.map(|contents| contents.names) else {
        return Value::Null;
    };
    let wanted = cluster.certificate_names(host);
    let lines = present
        .difference(&wanted)
        .map(|name| format!("-{name}\n"))
        .chain(wanted.difference(&present).map(|name| format!("+{name}\n")));
    lines.collect::<String>().into()
}
