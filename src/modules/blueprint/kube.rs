//! The Kubernetes plugins' node types: microservices, native resources, masters and nodes.

use std::path::{Component, Path, PathBuf};

use super::Import;
use super::hosts::{self, is_host};
use super::source::Node;
use crate::base::files;
use crate::base::value::{Map, Value, deep_merge, map};
use crate::modules::workloads::FILL_IN;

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

/// The kind of a `cloudify.kubernetes.resources.*`.
fn resource(node: &Node) -> Option<&str> {
    node.types
        .iter()
        .find_map(|name| name.strip_prefix("cloudify.kubernetes.resources."))
}

fn is_workload(node: &Node) -> bool {
    node.is("kubernetes.Microservice") || resource(node).is_some()
}

/// False for a node of another type.
pub fn import(import: &mut Import, node: &Node) -> bool {
    if is_workload(node) {
        workload(import, node);
    } else if is_host(node, "Master") || is_host(node, "Node") {
        hosts::import(import, node);
    } else {
        return false;
    }
    true
}

fn workload(import: &mut Import, node: &Node) {
    let mut entry = Map::new();
    if let Some(kind) = resource(node) {
        let (definition, file) = (
            import.shape(&node.property("definition")),
            import.shape(&node.property("file")),
        );
        if let Some(definition) = definition.as_map().filter(|it| !it.is_empty()) {
            let version =
                if ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"].contains(&kind) {
                    "apps/v1"
                } else {
                    "v1"
                };
            let mut object = map! { "apiVersion" => version, "kind" => kind };
            deep_merge(&mut object, definition);
            let options = import.shape(&node.property("options"));
            entry.extend(map! { "config" => object, "namespace" => options.get("namespace") });
        } else if !file.get("resource_path").is_null() {
            let options = import.shape(&node.property("options"));
            entry.extend(map! { "config_path" => file.get("resource_path"), "namespace" => options.get("namespace") });
        } else {
            return import.leave_out(&node.name, "it has neither a definition nor a file");
        }
        for (property, known) in [("options", "namespace"), ("file", "resource_path")] {
            for (key, _) in import
                .shape(&node.property(property))
                .entries()
                .filter(|(key, _)| *key != known)
            {
                import.leave_out(
                    format!("{}: {property}.{key}", node.name),
                    "it has no counterpart",
                );
            }
        }
        import.leave_out_properties(
            node,
            &["definition", "file", "options", "_api_mapping"],
            "it has no counterpart",
        );
    } else {
        entry.extend(
            node.properties
                .clone()
                .into_iter()
                .filter(|(name, _)| MICROSERVICE.contains(&name.as_str())),
        );
        import.leave_out_properties(node, &MICROSERVICE, "the plan's target takes its place");
    }
    entry.retain(|_, value| {
        !value.items().is_empty() && *value != "".into() && *value != Map::new().into()
    });
    if let Some(path) = entry.get_mut("config_path") {
        *path = copy(import, path);
    }
    if let Some(files) = entry.get_mut("config_files") {
        let mut listed: Vec<Value> = import
            .shape(files)
            .items()
            .iter()
            .map(|item| import.shape(item))
            .collect();
        for item in &mut listed {
            let path = if let Value::Map(members) = item {
                members.get_mut("file")
            } else {
                Some(item)
            };
            path.into_iter().for_each(|path| *path = copy(import, path));
        }
        *files = listed.into();
    }
    for key in ["config_overrides", "config_files"] {
        attributes(
            import,
            &entry.get(key).map(Value::to_json).unwrap_or_default(),
        );
    }
    let mut needs = Vec::new();
    for (word, name) in &node.relationships {
        match &import.blueprint.nodes[name] {
            target if is_workload(target) => needs.push(name.clone()),
            target if is_host(target, "Master") || word == "connected_to_master" => {}
            _ => import.leave_out(
                format!("{}: {word} {name}", node.name),
                "see to it that this is there before kube::deploy",
            ),
        }
    }
    entry.extend((!needs.is_empty()).then(|| ("depends_on".into(), needs.into())));
    import.leave_out_operations(node, &[]);
    import.add("kube::microservices", &node.name, entry);
}

/// Brings a manifest into the project, and gives its path there.
fn copy(import: &mut Import, path: &Value) -> Value {
    let path = import.shape(path).to_string();
    let source = import.blueprint.folder.join(&path);
    let inside = |file: PathBuf| {
        Some(
            file.strip_prefix(import.request.root.canonicalize().ok()?)
                .ok()?
                .to_owned(),
        )
    };
    if let Some(short) = source.canonicalize().ok().and_then(inside) {
        return short.as_path().into();
    }
    let parts = Path::new(&path)
        .components()
        .filter(|part| matches!(part, Component::Normal(_)));
    let short = Path::new("manifests")
        .join(&import.blueprint.stem)
        .join(parts.collect::<PathBuf>());
    match files::read_text(&source) {
        Ok(text) => drop(import.copies.insert(import.request.root.join(&short), text)),
        Err(error) => import.leave_out(error, &format!("put this manifest at {}", short.display())),
    }
    short.as_path().into()
}

/// Makes room in `kube::attributes` for each `@{node,key}` that only a running deployment could answer.
fn attributes(import: &mut Import, overrides: &str) {
    for inside in overrides
        .split("@{")
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('}')?.0))
    {
        let fields: Vec<&str> = inside.split(',').map(str::trim).take(32).collect();
        let is_property = |node: &Node| {
            is_workload(node)
                && fields
                    .get(1)
                    .is_some_and(|key| node.properties.contains_key(*key))
        };
        if fields.len() < 2
            || import
                .blueprint
                .nodes
                .get(fields[0])
                .is_some_and(is_property)
        {
            continue;
        }
        let key = format!("kube::attributes.{}", fields.join("."));
        let nested = fields
            .iter()
            .rev()
            .fold(Value::from(format!("{FILL_IN}{key})")), |inner, field| {
                map! { *field => inner }.into()
            });
        deep_merge(&mut import.data, &map! { "kube::attributes" => nested });
        import
            .to_fill_in
            .insert(key, format!("the value of @{{{inside}}}"));
    }
}
