//! Imports the Kubernetes plugins' microservices and native resources.

use std::path::{Component, Path, PathBuf};

use super::{add_entry, hosts};
use crate::base::files;
use crate::base::value::{Map, Value, deep_merge, map};
use crate::modules::blueprint::import::{Import, NO_COUNTERPART};
use crate::modules::blueprint::source::Node;
use crate::modules::workloads::FILL_IN;

/// The properties of a microservice that become keys of its entry.
const MICROSERVICE: [&str; 12] = [
    "name",
    "image",
    "port",
    "target_port",
    "protocol",
    "replicas",
    "run_overrides",
    "expose_overrides",
    "config",
    "config_path",
    "config_overrides",
    "config_files",
];

/// The kinds of resource whose `apiVersion` is `apps/v1`.
const APPS_KINDS: [&str; 4] = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"];

/// The kind of a node whose type is `cloudify.kubernetes.resources.KIND`.
fn resource_kind(node: &Node) -> Option<&str> {
    node.types
        .iter()
        .find_map(|name| name.strip_prefix("cloudify.kubernetes.resources."))
}

pub fn is_workload(node: &Node) -> bool {
    node.is("kubernetes.Microservice") || resource_kind(node).is_some()
}

pub fn import(import: &mut Import, node: &Node) {
    let entry = match resource_kind(node) {
        Some(kind) => resource_entry(import, node, kind),
        None => Some(microservice_entry(import, node)),
    };
    let Some(mut entry) = entry else {
        import.leave_out(&node.name, "it has neither a definition nor a file");
        return;
    };
    entry.retain(|_, value| !is_blank(value));
    if let Some(path) = entry.get_mut("config_path") {
        *path = copy_manifest(import, path);
    }
    if let Some(files) = entry.get_mut("config_files") {
        *files = copy_manifests(import, files);
    }
    for key in ["config_overrides", "config_files"] {
        if let Some(overrides) = entry.get(key) {
            ask_for_attributes(import, &overrides.to_json());
        }
    }
    let needs = needs(import, node);
    if !needs.is_empty() {
        entry.insert("depends_on".into(), needs.into());
    }
    import.leave_out_operations(node, &[]);
    add_entry(import, "kube::microservices", node, entry);
}

/// Whether the value is null, or an empty list, text or map.
fn is_blank(value: &Value) -> bool {
    value.items().is_empty() || *value == "".into() || *value == Map::new().into()
}

fn microservice_entry(import: &mut Import, node: &Node) -> Map {
    let mut entry = node.properties.clone();
    entry.retain(|name, _| MICROSERVICE.contains(&name.as_str()));
    import.leave_out_properties(node, &MICROSERVICE, "the plan's target takes its place");
    entry
}

/// The entry of a native resource, if the node has a `definition` or a `file`.
fn resource_entry(import: &mut Import, node: &Node, kind: &str) -> Option<Map> {
    let definition = import.resolve(&node.property("definition")).to_map();
    let file = import.resolve(&node.property("file"));
    let mut entry = Map::new();
    if !definition.is_empty() {
        let version = if APPS_KINDS.contains(&kind) {
            "apps/v1"
        } else {
            "v1"
        };
        let mut object = map! { "apiVersion" => version, "kind" => kind };
        deep_merge(&mut object, &definition);
        entry.insert("config".into(), object.into());
    } else if !file.get("resource_path").is_null() {
        entry.insert("config_path".into(), file.get("resource_path").clone());
    } else {
        return None;
    }
    let options = import.resolve(&node.property("options"));
    entry.insert("namespace".into(), options.get("namespace").clone());

    for (property, known) in [("options", "namespace"), ("file", "resource_path")] {
        let members = import.resolve(&node.property(property));
        for (key, _) in members.entries() {
            if key != known {
                import.leave_out_of(node, format!("{property}.{key}"), NO_COUNTERPART);
            }
        }
    }
    let known = ["definition", "file", "options", "_api_mapping"];
    import.leave_out_properties(node, &known, NO_COUNTERPART);
    Some(entry)
}

/// The workloads that the node has a relationship to. Its other relationships are reported, except
/// those to its master.
fn needs(import: &mut Import, node: &Node) -> Vec<String> {
    let mut needs = Vec::new();
    for (word, name) in &node.relationships {
        let target = &import.blueprint.nodes[name];
        if is_workload(target) {
            needs.push(name.clone());
        } else if !hosts::is_master(target) && word != "connected_to_master" {
            let advice = "see to it that this is there before kube::deploy";
            import.leave_out_of(node, format!("{word} {name}"), advice);
        }
    }
    needs
}

/// Copies the manifests of `config_files`, and returns that list with their new paths.
fn copy_manifests(import: &mut Import, files: &Value) -> Value {
    let mut listed = Vec::new();
    for item in import.resolve(files).items() {
        listed.push(import.resolve(item));
    }
    for item in &mut listed {
        let path = match item {
            Value::Map(members) => members.get_mut("file"),
            path => Some(path),
        };
        if let Some(path) = path {
            *path = copy_manifest(import, path);
        }
    }
    listed.into()
}

/// Brings a manifest into the project, unless it is there already, and returns its path there.
fn copy_manifest(import: &mut Import, path: &Value) -> Value {
    let path = import.resolve(path).to_string();
    let source = import.blueprint.folder.join(&path);
    let root = import.request.root;
    if let Some(inside) = path_within(root, &source) {
        return inside.as_path().into();
    }
    // The copy stays under the blueprint's own folder, even if the path has `..` or is absolute.
    let parts = Path::new(&path).components();
    let plain: PathBuf = parts
        .filter(|part| matches!(part, Component::Normal(_)))
        .collect();
    let copy = Path::new("manifests")
        .join(&import.blueprint.stem)
        .join(plain);
    match files::read_text(&source) {
        Ok(text) => {
            import.copies.insert(root.join(&copy), text);
        }
        Err(error) => import.leave_out(error, &format!("put this manifest at {}", copy.display())),
    }
    copy.as_path().into()
}

/// A file's path from a folder, if the file exists and lies in that folder.
fn path_within(folder: &Path, file: &Path) -> Option<PathBuf> {
    let file = file.canonicalize().ok()?;
    let folder = folder.canonicalize().ok()?;
    Some(file.strip_prefix(folder).ok()?.to_owned())
}

/// Adds a value to fill in under `kube::attributes` for each `@{node,key}` that only a running
/// deployment could answer.
fn ask_for_attributes(import: &mut Import, overrides: &str) {
    for rest in overrides.split("@{").skip(1) {
        let Some((inside, _)) = rest.split_once('}') else {
            continue;
        };
        let fields: Vec<&str> = inside.split(',').map(str::trim).take(32).collect();
        let [node_name, first_key, ..] = fields[..] else {
            continue;
        };
        // A deploy finds a workload's own property in the data.
        if let Some(node) = import.blueprint.nodes.get(node_name)
            && is_workload(node)
            && node.properties.contains_key(first_key)
        {
            continue;
        }
        let key = format!("kube::attributes.{}", fields.join("."));
        let mut nested = Value::from(format!("{FILL_IN}{key})"));
        for field in fields.into_iter().rev() {
            nested = map! { field => nested }.into();
        }
        deep_merge(&mut import.data, &map! { "kube::attributes" => nested });
        let what = format!("the value of @{{{inside}}}");
        import.to_fill_in.insert(key, what);
    }
}
