//! A control-plane component sees only the host's paths that its pod mounts.

use std::path::Path;

use crate::kubernetes::cluster::Cluster;
use crate::kubernetes::host::Host;
use crate::value::Value;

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
    ("controllerManager", "controllermanager", &[PKI, "/etc/kubernetes/controller-manager.conf"]),
    ("scheduler", "scheduler", &["/etc/kubernetes/scheduler.conf"]),
];
/// How the names of flags that take a path end. kubeadm mounts `flex-volume-plugin-dir`, wherever it is.
const ENDINGS: [&str; 7] = ["file", "path", "cert-dir", "config", "key", "certificate", "authority"];

/// What to tell the user of each flag that names a path outside its pod's mounts.
pub fn unmounted(cluster: &Cluster, host: &Host) -> Vec<String> {
    let (configuration, mut found) = (Value::from(cluster.cluster_configuration(host)), Vec::new());
    for (component, setting, usual) in COMPONENTS {
        let part = configuration.get(component);
        let given = part.get("extraVolumes").items().iter().filter_map(|volume| volume.get("mountPath").as_str());
        let authorities = AUTHORITIES.into_iter().filter(|_| usual.contains(&PKI));
        let mounts: Vec<&str> = given.chain(authorities).chain(usual.iter().copied()).chain(["/dev"]).collect();
        for flag in part.get("extraArgs").items() {
            let [name, value] = ["name", "value"].map(|member| flag.get(member).to_string());
            let is_path = value.starts_with('/') && ENDINGS.iter().any(|ending| name.ends_with(ending));
            if is_path && !mounts.iter().any(|mount| Path::new(&value).starts_with(mount)) {
                found.push(format!(
                    "--{name} names {value}, which its pod does not mount; add its folder to kubernetes::{setting}_extra_volumes, \
                     or deliver the file with kubernetes::control_plane_files"
                ));
            }
        }
    }
    found
}
