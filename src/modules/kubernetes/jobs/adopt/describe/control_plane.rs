//! How a controller's static pods differ from those that kubeadm renders with no settings. The pods
//! count, and not the stored configuration, because sites edit their manifests by hand.

use std::path::Path;

use super::difference::{Flags, first_container, is_blank};
use super::{Destination, Findings, Subject};
use crate::base::text::list;
use crate::base::value::{Map, Value, map, secret};
use crate::modules::kubernetes::jobs::adopt::examine::PKI;
use crate::modules::kubernetes::render::kubeadm::compact;
use crate::modules::support::settings::text::remember_password;

/// Each pod, its key in the ClusterConfiguration, and the start of its settings' names.
const COMPONENTS: [(&str, &str, &str); 3] = [
    ("kube-apiserver", "apiServer", "apiserver"),
    (
        "kube-controller-manager",
        "controllerManager",
        "controllermanager",
    ),
    ("kube-scheduler", "scheduler", "scheduler"),
];
/// The API server's flags that follow from the settings of etcd.
const ETCD_FLAGS: [&str; 4] = [
    "etcd-servers",
    "etcd-cafile",
    "etcd-certfile",
    "etcd-keyfile",
];
/// The files in [`PKI`] that kubeadm and keelbolt keep, by the starts of their names.
const KUBEADM_PKI: [&str; 5] = ["ca.", "sa.", "apiserver", "front-proxy-", "etcd/"];
/// The host's own trust store, which no data should replace.
const SYSTEM_FOLDERS: [&str; 4] = ["/etc/ssl/certs", "/etc/pki", "/etc/ca-certificates", "/usr"];

struct Mount {
    name: String,
    host_path: String,
    mount_path: String,
    is_read_only: bool,
    path_type: Option<String>,
}

fn mounts(pod: &Value) -> Vec<Mount> {
    let volumes = pod.dig(&["spec", "volumes"]).items();
    let mut mounts = Vec::new();
    for mount in first_container(pod).get("volumeMounts").items() {
        let volume = volumes
            .iter()
            .find(|it| it.get("name") == mount.get("name"));
        let source = volume.unwrap_or(&Value::Null).get("hostPath");
        let path_type = source.get("type").as_str().filter(|it| !it.is_empty());
        mounts.push(Mount {
            name: mount.get("name").to_string(),
            host_path: source.get("path").as_str().unwrap_or_default().to_owned(),
            mount_path: mount.get("mountPath").to_string(),
            is_read_only: mount.get("readOnly").is_true(),
            path_type: path_type.map(str::to_owned),
        });
    }
    mounts
}

/// Where on the host the pod finds this path.
fn on_host(path: &str, mounts: &[Mount]) -> Option<String> {
    let holding = mounts
        .iter()
        .filter(|it| Path::new(path).starts_with(&it.mount_path));
    let mount = holding.max_by_key(|it| it.mount_path.len())?;
    let rest = path.strip_prefix(mount.mount_path.trim_end_matches('/'))?;
    Some(format!("{}{rest}", mount.host_path.trim_end_matches('/')))
}

fn is_below(path: &str, folder: &str) -> bool {
    Path::new(path).starts_with(folder)
}

pub fn describe(subject: &Subject, found: &mut Findings) {
    let port = subject.host.probe.api_socket().map(|socket| socket.port());
    found.set("kube_api_bind_port", port);
    let renews_itself = subject.sections.has("enabled k8s-certs-renew.timer");
    found.set("auto_renew_certificates", renews_itself.then_some(true));
    for (name, key, prefix) in COMPONENTS {
        let pod = subject.document(&format!("manifest {name}.yaml"));
        let base = subject.document(&format!("rendered {name}.yaml"));
        if pod.is_null() {
            let why = format!("/etc/kubernetes/manifests/{name}.yaml is missing, or is no YAML");
            found.refuse(why, "a controller must run all of kubeadm's control plane");
            continue;
        }
        let flags = extra_flags(name, &pod, &base, found);
        let volumes = extra_volumes(name, &pod, &base, &flags, found);
        found.set(&format!("{prefix}_extra_arguments"), flags.to_setting());
        found.set(&format!("{prefix}_extra_volumes"), volumes);
        let variables = extra_variables(&pod, &base);
        if !variables.is_empty() {
            found.merge(
                "kubeadm_extra_config",
                map! { key => map! { "extraEnvs" => variables } },
            );
        }
        let edited = list(other_edits(&pod, &base));
        if !edited.is_empty() {
            found.leave(format!("{name} loses its own {edited}, and gets kubeadm's"));
        }
    }
}

fn extra_flags(pod_name: &str, pod: &Value, base: &Value, found: &mut Findings) -> Flags {
    let (running, usual) = (Flags::of_pod(pod), Flags::of_pod(base));
    if running.get("etcd-servers-overrides").is_some() {
        let why = "its API server keeps some objects in a second etcd";
        found.refuse(
            why,
            "remove --etcd-servers-overrides first, as no backup would hold those",
        );
    }
    let is_own = |name: &str| !ETCD_FLAGS.contains(&name) && running.all(name) != usual.all(name);
    let mut lacking = Vec::new();
    for (name, _) in &usual.0 {
        // kubeadm leaves the modes out where a file has them.
        let is_replaced =
            name == "authorization-mode" && running.get("authorization-config").is_some();
        if is_own(name) && running.get(name).is_none() && !is_replaced {
            lacking.push(format!("--{name}"));
        }
    }
    if !lacking.is_empty() {
        found.leave(format!(
            "{pod_name} runs without {}, and gets kubeadm's",
            list(lacking)
        ));
    }
    Flags(
        running
            .0
            .iter()
            .filter(|(name, _)| is_own(name))
            .cloned()
            .collect(),
    )
}

/// The files that the flags name go into the data, and so do the mounted folders of the site's own
/// in `/etc/kubernetes`, whose files may name each other.
fn extra_volumes(
    pod_name: &str,
    pod: &Value,
    base: &Value,
    flags: &Flags,
    found: &mut Findings,
) -> Map {
    let all = mounts(pod);
    let mut files = Vec::new();
    let mut written = Vec::new();
    for (name, value) in &flags.0 {
        let Some(path) = on_host(value, &all) else {
            continue;
        };
        let in_pki = path.strip_prefix(&format!("{PKI}/")).unwrap_or_default();
        let is_kubeadms = KUBEADM_PKI.iter().any(|start| in_pki.starts_with(start))
            || [
                "/etc/kubernetes/scheduler.conf",
                "/etc/kubernetes/controller-manager.conf",
            ]
            .contains(&&*path);
        if name.ends_with("log-path") || name.ends_with("-dir") {
            written.push(path);
        } else if SYSTEM_FOLDERS.iter().any(|folder| is_below(&path, folder)) {
            found.leave(format!(
                "{pod_name} reads {path}, which a new controller must have too"
            ));
        } else if !is_kubeadms {
            files.push(path);
        }
    }

    let usual = mounts(base);
    let mut volumes = Map::new();
    for mount in &all {
        let is_same =
            |it: &Mount| it.host_path == mount.host_path && it.mount_path == mount.mount_path;
        let follows_flags = mount.name.starts_with("etcd-certs") || mount.name == "flexvolume-dir";
        if follows_flags || usual.iter().any(is_same) {
            continue;
        }
        let path = &mount.host_path;
        if path.is_empty() {
            found.leave(format!(
                "{pod_name} loses the volume {}, which is no hostPath",
                mount.name
            ));
            continue;
        }
        let holds_any = |paths: &[String]| paths.iter().any(|it| is_below(it, path));
        let is_sites_own = path.starts_with("/etc/kubernetes/") && !is_below(path, PKI);
        if is_sites_own && !holds_any(&written) {
            files.push(path.clone());
        } else if !holds_any(&written) && !holds_any(&files) {
            found.leave(format!(
                "{pod_name} mounts {path}, which a new controller must have too"
            ));
        }
        let volume = compact(map! {
            "hostPath" => path,
            "mountPath" => &mount.mount_path,
            "readOnly" => mount.is_read_only,
            "pathType" => mount.path_type.clone(),
        });
        volumes.insert(mount.name.clone(), volume.into());
    }
    for path in files {
        found.wanted_files.insert(path, Destination::Controllers);
    }
    volumes
}

fn extra_variables(pod: &Value, base: &Value) -> Vec<Value> {
    let usual = first_container(base).get("env").items();
    let mut variables = first_container(pod).get("env").items().to_vec();
    variables.retain(|variable| !usual.contains(variable));
    for variable in &variables {
        let value = variable.get("value").as_str().unwrap_or_default();
        remember_password(value);
        let name = variable.get("name").to_string();
        if secret::is_secret_name(&name) || name.ends_with("_KEY") {
            secret::remember(value);
        }
    }
    variables
}

/// The names of the fields that no setting reaches, and that differ from kubeadm's.
fn other_edits(pod: &Value, base: &Value) -> Vec<String> {
    let parts: [(&Value, &Value, &[&str]); 3] = [
        (pod.get("metadata"), base.get("metadata"), &[]),
        (
            pod.get("spec"),
            base.get("spec"),
            &["containers", "volumes"],
        ),
        (
            first_container(pod),
            first_container(base),
            &["command", "args", "env", "volumeMounts"],
        ),
    ];
    let mut edited = Vec::new();
    for (own, usual, described) in parts {
        for (key, value) in own.entries() {
            let is_edited = essence(key, value) != essence(key, usual.get(key));
            if is_edited && !is_blank(value) && !described.contains(&key.as_str()) {
                edited.push(key.clone());
            }
        }
    }
    for container in pod.dig(&["spec", "containers"]).items().iter().skip(1) {
        edited.push(format!("container {}", container.get("name")));
    }
    edited
}

/// A field without what kubeadm derives from the flags and from its time limits, and without
/// keelbolt's mark of a restart.
fn essence(key: &str, value: &Value) -> Value {
    let Value::Map(members) = value else {
        return value.clone();
    };
    let mut members = members.clone();
    members.shift_remove("keelbolt/restarted");
    if let Some(Value::Map(request)) = members.get_mut("httpGet") {
        request.shift_remove("host");
    }
    if key == "startupProbe" {
        members.shift_remove("failureThreshold");
    }
    members.into()
}
