//! A control-plane component sees only the host's paths that its pod mounts.

use std::path::Path;

use crate::base::value::Value;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;

const PKI: &str = "/etc/kubernetes/pki";
/// kubeadm mounts those of these that the host has.
const AUTHORITIES: [&str; 6] = [
    "/etc/ssl/certs",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/ca-certificates",
    "/usr/share/ca-certificates",
    "/usr/local/share/ca-certificates",
];
/// Each component, the start of its settings' names, and what else kubeadm mounts for it.
const COMPONENTS: [(&str, &str, &[&str]); 3] = [
    ("apiServer", "apiserver", &[PKI]),
    (
        "controllerManager",
        "controllermanager",
        &[PKI, "/etc/kubernetes/controller-manager.conf"],
    ),
    (
        "scheduler",
        "scheduler",
        &["/etc/kubernetes/scheduler.conf"],
    ),
];
/// How the names of flags that take a path end. kubeadm mounts `flex-volume-plugin-dir`, wherever it is.
const ENDINGS: [&str; 7] = [
    "file",
    "path",
    "cert-dir",
    "config",
    "key",
    "certificate",
    "authority",
];

const AUDIT_LOG: &str = "audit-log-path";

/// A component that cannot read a file does not start, and its change is undone. But the API server runs well with
/// its audit log inside its container, and then loses the log at each restart.
pub fn loses_data(problem: &str) -> bool {
    problem.starts_with(&format!("--{AUDIT_LOG} "))
}

/// What to tell the user of each flag that names a path outside its pod's mounts.
pub fn unmounted(cluster: &Cluster, host: &Host) -> Vec<String> {
    let (configuration, mut found) = (Value::from(cluster.cluster_configuration(host)), Vec::new());
    for (component, setting, usual) in COMPONENTS {
        let part = configuration.get(component);
        let given = part
            .get("extraVolumes")
            .items()
            .iter()
            .filter_map(|volume| volume.get("mountPath").as_str());
        let authorities = AUTHORITIES.into_iter().filter(|_| usual.contains(&PKI));
        let mounts: Vec<&str> = given
            .chain(authorities)
            .chain(usual.iter().copied())
            .chain(["/dev"])
            .collect();
        for flag in part.get("extraArgs").items() {
            let [name, value] = ["name", "value"].map(|member| flag.get(member).to_string());
            let is_path =
                value.starts_with('/') && ENDINGS.iter().any(|ending| name.ends_with(ending));
            let is_log = name == AUDIT_LOG && !["", "-"].contains(&value.as_str());
            if mounts
                .iter()
                .any(|mount| Path::new(&value).starts_with(mount))
            {
                continue;
            }
            if is_log {
                found.push(format!(
                    "--{name} names {value}, which its pod does not mount, so each restart would lose the log"
                ));
            } else if is_path {
                found.push(format!(
                    "--{name} names {value}, which its pod does not mount; add its folder to kubernetes::{setting}_extra_volumes, \
                     or deliver the file with kubernetes::control_plane_files"
                ));
            }
        }
    }
    found
}
