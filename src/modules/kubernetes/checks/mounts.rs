//! A control-plane component sees only those of the host's paths that its pod mounts.

use std::fmt;
use std::path::Path;

use crate::base::value::Value;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::kubeadm;

const PKI: &str = "/etc/kubernetes/pki";
/// kubeadm mounts those of these that the host has, for each component that gets [`PKI`].
const AUTHORITIES: [&str; 6] = [
    "/etc/ssl/certs",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/ca-certificates",
    "/usr/share/ca-certificates",
    "/usr/local/share/ca-certificates",
];
/// Each component, the start of its settings' names, and what kubeadm mounts for it.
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
/// The endings of the names of flags that take a path. `flex-volume-plugin-dir` is not among them,
/// because kubeadm mounts that folder wherever it is.
const PATH_ENDINGS: [&str; 7] = [
    "file",
    "path",
    "cert-dir",
    "config",
    "key",
    "certificate",
    "authority",
];

/// A flag that names a path outside its pod's mounts.
pub enum Unmounted {
    /// The API server runs well with its audit log inside its container, and loses that log at
    /// each restart.
    AuditLog { path: String },
    /// A component that cannot read a file does not start, and its change is then undone.
    File {
        flag: String,
        path: String,
        setting_prefix: &'static str,
    },
}

impl fmt::Display for Unmounted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Unmounted::AuditLog { path } => write!(
                f,
                "--audit-log-path names {path}, which its pod does not mount, so each restart \
                 would lose the log"
            ),
            Unmounted::File {
                flag,
                path,
                setting_prefix,
            } => write!(
                f,
                "--{flag} names {path}, which its pod does not mount; add its folder to \
                 kubernetes::{setting_prefix}_extra_volumes, or deliver the file with \
                 kubernetes::control_plane_files"
            ),
        }
    }
}

pub fn unmounted(cluster: &Desired, host: &Host) -> Vec<Unmounted> {
    let configuration = Value::from(kubeadm::cluster_configuration(cluster, host));
    let mut found = Vec::new();
    for (name, setting_prefix, kubeadms_mounts) in COMPONENTS {
        let component = configuration.get(name);
        let mut mounts = vec!["/dev"];
        mounts.extend(kubeadms_mounts);
        if kubeadms_mounts.contains(&PKI) {
            mounts.extend(AUTHORITIES);
        }
        for volume in component.get("extraVolumes").items() {
            mounts.extend(volume.get("mountPath").as_str());
        }
        for argument in component.get("extraArgs").items() {
            let flag = argument.get("name").to_string();
            let path = argument.get("value").to_string();
            if mounts
                .iter()
                .any(|mount| Path::new(&path).starts_with(mount))
            {
                continue;
            }
            if flag == "audit-log-path" && !["", "-"].contains(&path.as_str()) {
                found.push(Unmounted::AuditLog { path });
            } else if path.starts_with('/')
                && PATH_ENDINGS.iter().any(|ending| flag.ends_with(ending))
            {
                found.push(Unmounted::File {
                    flag,
                    path,
                    setting_prefix,
                });
            }
        }
    }
    found
}
