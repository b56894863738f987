//! The flags, volumes and files of the control plane's pods.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::desired::Desired;
use super::encryption;
use super::input::Files;
use super::kubeadm::compact;
use crate::base::pki::x509;
use crate::base::value::{Map, Value, map};
use crate::base::yaml;
use crate::modules::kubernetes::observe::encryption::ENCRYPTION_FILE;
use crate::modules::kubernetes::observe::etcd::CLIENT_PORT;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::lineage::{LINEAGE_FILE, Lineage};
use crate::modules::kubernetes::observe::network::https;
use crate::modules::kubernetes::settings::kinds::{Flag, Name, Volume};
use crate::modules::support::input::pieces::File;

/// Where the files of `kubernetes::control_plane_files` go.
pub const CONTROL_PLANE_FILES: &str = "/etc/kubernetes/files";
pub const AUDIT_POLICY_FILE: &str = "keelbolt-audit.yaml";
const AUDIT_POLICY: &str = include_str!("audit-policy.yaml");
const AUDIT_FOLDER: &str = "/var/log/kubernetes/audit";

fn flag(name: &str, value: impl Into<String>) -> Flag {
    Flag {
        name: name.into(),
        value: value.into(),
    }
}

/// The members of the ClusterConfiguration that only controllers have, as the data gives them.
pub fn configuration(cluster: &Desired, host: &Host) -> Map {
    let settings = &host.settings;
    let etcd_urls = cluster
        .etcd_addresses()
        .into_iter()
        .map(|address| https(address, CLIENT_PORT));
    let etcd = map! {
        "endpoints" => etcd_urls.collect::<Value>(),
        "caFile" => "/etc/kubernetes/pki/etcd/ca.crt",
        "certFile" => "/etc/kubernetes/pki/etcd/client.crt",
        "keyFile" => "/etc/kubernetes/pki/etcd/client.key",
    };

    let mut api_server = component(
        cluster,
        host,
        &settings.apiserver_extra_arguments,
        &settings.apiserver_extra_volumes,
    );
    api_server.insert(
        "certSANs".into(),
        extra_certificate_names(host).into_iter().collect(),
    );

    let mut flags = settings.controllermanager_extra_arguments.clone();
    if let Some(provider) = &settings.cloud_provider {
        flags.insert(0, flag("cloud-provider", provider.to_string()));
    }
    let controller_manager = component(
        cluster,
        host,
        &flags,
        &settings.controllermanager_extra_volumes,
    );
    let scheduler = component(
        cluster,
        host,
        &settings.scheduler_extra_arguments,
        &settings.scheduler_extra_volumes,
    );

    let gates = settings
        .feature_gates
        .iter()
        .map(|(gate, is_on)| (gate.to_string(), Value::from(**is_on)));
    let disabled = |phase: &str| {
        cluster
            .skips_phase(phase)
            .then(|| map! { "disabled" => true })
    };
    compact(map! {
        "etcd" => map! { "external" => etcd },
        "apiServer" => compact(api_server),
        "controllerManager" => controller_manager,
        "scheduler" => scheduler,
        "featureGates" => gates.collect::<Map>(),
        "proxy" => disabled("addon/kube-proxy"),
        "dns" => disabled("addon/coredns"),
    })
}

fn component(
    cluster: &Desired,
    host: &Host,
    flags: &[Flag],
    given_volumes: &IndexMap<Name, Box<Volume>>,
) -> Map {
    let mut volumes = Vec::new();
    for (name, volume) in given_volumes {
        volumes.push(compact(map! {
            "name" => name,
            "hostPath" => &volume.host_path,
            "mountPath" => &volume.mount_path,
            "readOnly" => volume.read_only,
            "pathType" => volume.path_type.as_ref(),
        }));
    }
    let mut component = map! {
        "extraArgs" => flags.iter().map(argument).collect::<Value>(),
        "extraVolumes" => volumes,
    };
    mount_named_files(cluster, host, flags, &mut component);
    compact(component)
}

fn argument(flag: &Flag) -> Map {
    map! { "name" => &flag.name, "value" => &flag.value }
}

fn items(component: &Map, list: &str) -> Vec<Value> {
    component.get(list).map_or(&[][..], Value::items).to_vec()
}

/// Adds the item to one of the component's lists, unless another there has the same `key`.
fn add_once(component: &mut Map, list: &str, key: &str, item: Map) {
    let mut items = items(component, list);
    if items.iter().all(|it| Some(it.get(key)) != item.get(key)) {
        items.push(item.into());
        component.insert(list.into(), items.into());
    }
}

fn mount(component: &mut Map, name: &str, folder: &str, is_read_only: bool) {
    let volume = map! {
        "name" => name,
        "hostPath" => folder,
        "mountPath" => folder,
        "readOnly" => is_read_only,
        "pathType" => "DirectoryOrCreate",
    };
    add_once(component, "extraVolumes", "mountPath", volume);
}

/// Mounts [`CONTROL_PLANE_FILES`], if one of the flags names a file there.
fn mount_named_files(cluster: &Desired, host: &Host, flags: &[Flag], component: &mut Map) {
    if flags
        .iter()
        .any(|it| it.value.contains(CONTROL_PLANE_FILES))
    {
        mount(component, "keelbolt-files", CONTROL_PLANE_FILES, true);
        let digest = digest(cluster, host, encryption::configuration(cluster));
        let variable = map! { "name" => "KEELBOLT_FILES", "value" => digest };
        add_once(component, "extraEnvs", "name", variable);
    }
}

/// A component reads most of its files only as it starts. With their digest in its pod, a change
/// restarts it.
pub fn digest(cluster: &Desired, host: &Host, encryption: Option<String>) -> String {
    x509::pin(format!("{:?}", texts(cluster, host, encryption)).as_bytes())
}

fn api_server_safeguards(cluster: &Desired, host: &Host) -> Vec<Flag> {
    let safeguards = cluster.safeguards(host);
    let mut flags = Vec::new();
    if encryption::configuration(cluster).is_some() {
        let path = format!("{CONTROL_PLANE_FILES}/{ENCRYPTION_FILE}");
        flags.push(flag("encryption-provider-config", path));
    }
    if safeguards.keeps_audit_log {
        flags.extend([
            flag(
                "audit-policy-file",
                format!("{CONTROL_PLANE_FILES}/{AUDIT_POLICY_FILE}"),
            ),
            flag("audit-log-path", format!("{AUDIT_FOLDER}/audit.log")),
            flag("audit-log-maxage", "30"),
            flag("audit-log-maxbackup", "10"),
            flag("audit-log-maxsize", "100"),
        ]);
    }
    if safeguards.follows_cis {
        flags.push(flag("service-account-extend-token-expiration", "false"));
    }
    if safeguards.follows_cis && safeguards.signs_kubelets {
        flags.push(flag(
            "kubelet-certificate-authority",
            "/etc/kubernetes/pki/ca.crt",
        ));
    }
    flags
}

/// Adds the safeguards' flags to a ClusterConfiguration, but none that the data gives itself. It
/// comes after `kubeadm_extra_config`, whose lists replace those below them.
pub fn add_safeguards(cluster: &Desired, host: &Host, configuration: &mut Map) {
    let components = [
        ("apiServer", api_server_safeguards(cluster, host)),
        ("controllerManager", Vec::new()),
        ("scheduler", Vec::new()),
    ];
    for (key, mut flags) in components {
        if cluster.safeguards(host).disables_profiling {
            flags.push(flag("profiling", "false"));
        }
        let mut component = configuration
            .get(key)
            .map(Value::to_map)
            .unwrap_or_default();
        let given = items(&component, "extraArgs");
        flags.retain(|flag| {
            given
                .iter()
                .all(|it| it.get("name").as_str() != Some(&flag.name))
        });
        if flags.is_empty() {
            continue;
        }
        let arguments = flags.iter().map(argument).map(Value::from).chain(given);
        component.insert("extraArgs".into(), arguments.collect());
        mount_named_files(cluster, host, &flags, &mut component);
        if flags
            .iter()
            .any(|flag| flag.value.starts_with(AUDIT_FOLDER))
        {
            mount(&mut component, "keelbolt-audit", AUDIT_FOLDER, false);
        }
        configuration.insert(key.into(), component.into());
    }
}

/// The name and the text of each file in [`CONTROL_PLANE_FILES`].
fn texts(cluster: &Desired, host: &Host, encryption: Option<String>) -> Vec<(String, String)> {
    let mut texts = Vec::new();
    for (name, source) in &host.settings.control_plane_files {
        texts.push((name.to_string(), host.files[source.as_str()].clone()));
    }
    if let Some(text) = encryption {
        texts.push((ENCRYPTION_FILE.to_owned(), text));
    }
    if cluster.safeguards(host).keeps_audit_log {
        texts.push((AUDIT_POLICY_FILE.to_owned(), AUDIT_POLICY.to_owned()));
    }
    texts
}

pub fn lineage_file(lineage: &Lineage) -> Option<File> {
    Some(File::new(format!("/etc/kubernetes/{LINEAGE_FILE}"), lineage.text()?).kept())
}

/// Those files, and the lineage, for a controller. Any but an audit policy may hold a secret, such
/// as a webhook's token.
pub fn files(cluster: &Desired, host: &Host) -> Files {
    let mut files = Vec::new();
    if host.is_controller() {
        files.extend(lineage_file(&cluster.lineage()));
        for (name, text) in texts(cluster, host, encryption::configuration(cluster)) {
            let document = yaml::parse(&text, name.as_ref()).unwrap_or_default();
            let is_policy = document.get("apiVersion").as_str() == Some("audit.k8s.io/v1");
            let file = File::new(format!("{CONTROL_PLANE_FILES}/{name}"), text);
            files.push(if is_policy {
                file.private()
            } else {
                file.secret()
            });
        }
    }
    files.into()
}

fn extra_certificate_names(host: &Host) -> BTreeSet<String> {
    let settings = &host.settings;
    let mut names: BTreeSet<String> = settings
        .apiserver_cert_extra_sans
        .iter()
        .map(ToString::to_string)
        .collect();
    if let Some(address) = settings.virtual_ip {
        names.insert(address.to_string());
    }
    if let Some(endpoint) = &settings.controller_address {
        names.insert(endpoint.host.clone());
    }
    names
}
