//! containerd: where it came from, and how its settings differ from those that keelbolt writes.

use super::difference::{difference, is_blank};
use super::{Destination, Findings, Subject, kubelet};
use crate::base::value::{Map, Value, deep_merge, secret};
use crate::modules::kubernetes::manifest::member_mut;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::runtime::Program;
use crate::modules::kubernetes::render::{containerd, runtime};
use crate::modules::kubernetes::settings::kinds::Runtime;
use crate::modules::kubernetes::version::Version;

/// The plugin that has the settings of images: up to format 2, and from format 3 on.
const IMAGE_PLUGINS: [&str; 2] = ["io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images"];
/// The keys whose values name a file that containerd reads.
const FILE_KEYS: [&str; 5] = [
    "base_runtime_spec",
    "conf_template",
    "ca_file",
    "cert_file",
    "key_file",
];

fn parse(text: Option<&str>) -> Option<Value> {
    toml::from_str(text?).ok()
}

pub fn describe(subject: &Subject, found: &mut Findings) {
    let Subject { host, sections, .. } = subject;
    let socket = kubelet::runtime_socket(subject);
    let is_containerd = host.settings.container_runtime == Runtime::Containerd;
    if !socket.contains("containerd") || !is_containerd {
        let why = format!("its runtime is at {socket}, and only containerd can be adopted");
        return found.refuse(
            why,
            "move the node to containerd first, and leave container_runtime unset",
        );
    }
    found.set("containerd_socket", socket);
    origin(subject, found);
    if host.settings.containerd_config_source.is_some() {
        return found
            .leave("containerd's configuration gives way to kubernetes::containerd_config_source");
    }
    let running = parse(sections.text("containerd-config"));
    let defaults = parse(sections.text("containerd-defaults"));
    let (Some(running), Some(defaults)) = (running, defaults) else {
        let why = "its containerd does not show its configuration";
        return found.refuse(why, "`containerd config dump` there says why");
    };
    configuration(subject, running, &defaults, found);
}

fn origin(subject: &Subject, found: &mut Findings) {
    let installed = &subject.host.probe.runtime;
    if let Some(package) = &installed.containerd_package
        && installed.downloaded(Program::Containerd).is_none()
    {
        found.set("containerd_install_method", "package");
        found.set("containerd_package_name", package);
        return;
    }
    let text = |version: Option<Version>| version.map(|it| it.to_string());
    found.set("containerd_install_method", "archive");
    found.set("containerd_version", text(installed.containerd_version));
    found.set("runc_version", text(subject.sections.version("runc")));
}

/// The host with the settings that have been found so far, and with none of its own for the file.
fn bare_host(subject: &Subject, found: &Findings) -> Option<Host> {
    let host = subject.host.with_settings(|raw| {
        for (name, value) in &found.settings {
            if name.starts_with("containerd_") || name == "cgroup_driver" || name == "selinux_mode"
            {
                raw.set(name, value.clone(), None);
            }
        }
        raw.set("containerd_extra_config", Map::new().into(), None);
        raw.set("containerd_sandbox_image", Value::Null, None);
    });
    host.ok()
}

fn configuration(subject: &Subject, mut running: Value, defaults: &Value, found: &mut Findings) {
    let Some(host) = bare_host(subject, found) else {
        return;
    };
    let plugins = running.get("plugins");
    let [old_plugin, new_plugin] = IMAGE_PLUGINS.map(|name| plugins.get(name));
    let pinned = new_plugin.dig(&["pinned_images", "sandbox"]).as_str();
    let sandbox = pinned.or(old_plugin.get("sandbox_image").as_str());
    let usual = runtime::sandbox_image(subject.cluster, &host);
    let sandbox = sandbox.unwrap_or(&usual).to_owned();
    found.set(
        "containerd_sandbox_image",
        (sandbox != usual).then_some(&sandbox),
    );
    let root = running
        .get("root")
        .as_str()
        .map(|it| it.trim_end_matches('/'));
    found.set(
        "containerd_data_root",
        root.filter(|it| *it != containerd::DEFAULT_ROOT),
    );

    for plugin in IMAGE_PLUGINS {
        if let Some(Value::Map(registry)) =
            member_mut(&mut running, &["plugins", plugin, "registry"])
        {
            registry_folders(registry, found);
        }
    }
    let mut base = defaults.to_map();
    let ours = containerd::config(&host, &sandbox).ok();
    deep_merge(
        &mut base,
        &parse(ours.as_deref()).unwrap_or_default().to_map(),
    );
    let mut extra = difference(&running, &base.into());
    // What the imported files say is in the running configuration already.
    for key in ["version", "imports", "root"] {
        extra.shift_remove(key);
    }
    let runs_our_runc = found.settings.contains_key("runc_version");
    inspect(&mut extra, runs_our_runc, found);
    found.set("containerd_extra_config", extra);
}

/// Takes in the registries' own files. containerd refuses a folder for those beside the older tables,
/// so only a host with such tables stays without one.
fn registry_folders(registry: &mut Map, found: &mut Findings) {
    let folders = registry
        .get("config_path")
        .map(Value::to_string)
        .unwrap_or_default();
    for folder in folders.split(':').filter(|it| !it.is_empty()) {
        found
            .wanted_files
            .insert(folder.to_owned(), Destination::Nodes);
    }
    let has_table = |name: &&str| registry.get(*name).is_some_and(|it| !is_blank(it));
    if folders.is_empty() && !["mirrors", "configs", "auths"].iter().any(has_table) {
        registry.shift_remove("config_path");
    }
}

/// Notes the secrets and the files among the settings. A path to runc goes, where keelbolt brings
/// that program to a place of its own.
fn inspect(settings: &mut Map, runs_our_runc: bool, found: &mut Findings) {
    for (key, value) in settings.iter_mut() {
        match value {
            Value::Map(inner) => inspect(inner, runs_our_runc, found),
            _ if secret::is_secret_name(key) || key == "auth" => secret::remember_all(value),
            Value::String(path) if FILE_KEYS.contains(&key.as_str()) => {
                found.wanted_files.insert(path.clone(), Destination::Nodes);
            }
            _ => {}
        }
    }
    settings.retain(|key, value| match value {
        Value::String(path) => !(runs_our_runc && key == "BinaryName" && path.ends_with("/runc")),
        Value::Map(inner) => !inner.is_empty(),
        _ => true,
    });
}
