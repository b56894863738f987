//! Other projects' manifests: reading them, naming their objects, and editing them.

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::base::yaml;

/// Every object in a stream of YAML documents. The items of a `List` count as objects.
pub fn documents(text: &str, origin: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for document in yaml::parse_all(text, origin.as_ref())? {
        match document.get("kind").as_str() {
            Some(kind) if kind.ends_with("List") => {
                objects.extend_from_slice(document.get("items").items());
            }
            Some(_) => objects.push(document),
            None if document.is_null() => {}
            None => {
                let why = "it is not a Kubernetes manifest: a document in it has no 'kind'";
                return Err(Error::file(origin, why));
            }
        }
    }
    Ok(objects)
}

/// The objects as kubectl reads them: one JSON object a line.
pub fn stream(objects: impl IntoIterator<Item = Value>) -> String {
    objects
        .into_iter()
        .map(|object| object.to_json() + "\n")
        .collect()
}

/// Names an object as `apiVersion kind namespace name`, with `-` for no namespace.
pub fn reference(object: &Value) -> String {
    let metadata = object.get("metadata");
    format!(
        "{} {} {} {}",
        object.get("apiVersion"),
        object.get("kind"),
        metadata.get("namespace").as_str().unwrap_or("-"),
        metadata.get("name")
    )
}

/// Enough of the object that a [`reference`] names to get it or to delete it.
pub fn dereference(line: &str) -> Option<Value> {
    let words: Vec<&str> = line.split(' ').collect();
    let [version, kind, namespace, name] = words[..] else {
        return None;
    };
    let mut metadata = map! { "name" => name };
    if namespace != "-" {
        metadata.insert("namespace".into(), namespace.into());
    }
    Some(map! { "apiVersion" => version, "kind" => kind, "metadata" => metadata }.into())
}

/// Whether an API group is a custom resource's, and not one of Kubernetes' own.
pub fn is_custom_group(group: &str) -> bool {
    group.contains('.') && !group.ends_with(".k8s.io")
}

/// Every image that is named anywhere in the value.
pub fn images(value: &Value) -> Vec<String> {
    if let Value::Array(items) = value {
        return items.iter().flat_map(images).collect();
    }
    let mut found = Vec::new();
    for (key, member) in value.entries() {
        match member.as_str() {
            Some(image) if key == "image" => found.push(image.to_owned()),
            _ => found.extend(images(member)),
        }
    }
    found
}

/// Has each container that would pull its image at every start take the node's own copy.
pub fn avoid_pulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(avoid_pulls),
        Value::Map(members) => {
            let text = |key: &str| members.get(key).and_then(Value::as_str);
            let is_latest = |image: &str| {
                image.ends_with(":latest") || !image.rsplit('/').take(1).any(|it| it.contains(':'))
            };
            let always_pulls = match (text("name").and(text("image")), text("imagePullPolicy")) {
                (Some(image), None) => is_latest(image),
                (Some(_), Some(policy)) => policy == "Always",
                (None, _) => false,
            };
            if always_pulls {
                members.insert("imagePullPolicy".into(), "IfNotPresent".into());
            }
            members.values_mut().for_each(avoid_pulls);
        }
        _ => {}
    }
}

pub fn is_kind(object: &Value, kind: &str) -> bool {
    object.get("kind").as_str() == Some(kind)
}

pub fn member_mut<'a>(mut value: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    for key in path {
        let Value::Map(members) = value else {
            return None;
        };
        value = members.get_mut(*key)?;
    }
    Some(value)
}

pub fn items_mut<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut [Value] {
    match member_mut(value, path) {
        Some(Value::Array(items)) => items,
        _ => &mut [],
    }
}

/// A workload's container of this name, or null.
pub fn container<'a>(workload: &'a Value, name: &str) -> &'a Value {
    let containers = workload.dig(&["spec", "template", "spec", "containers"]);
    let mut containers = containers.items().iter();
    containers
        .find(|it| it.get("name").as_str() == Some(name))
        .unwrap_or(&Value::Null)
}

pub fn variable_names(container: &Value) -> Vec<String> {
    let variables = container.get("env").items().iter();
    variables.map(|it| it.get("name").to_string()).collect()
}

fn container_mut<'a>(workload: &'a mut Value, name: &str) -> Option<&'a mut Map> {
    let containers = items_mut(workload, &["spec", "template", "spec", "containers"]);
    match containers
        .iter_mut()
        .find(|it| it.get("name").as_str() == Some(name))
    {
        Some(Value::Map(container)) => Some(container),
        _ => None,
    }
}

/// Gives a workload's container this flag, unless the container has it with any value.
pub fn add_flag(workload: &mut Value, container: &str, flag: &str) {
    let Some(container) = container_mut(workload, container) else {
        return;
    };
    let slot = container.entry("args".into()).or_default();
    let mut flags = slot.items().to_vec();
    if !flags
        .iter()
        .any(|given| given.to_string().starts_with(flag))
    {
        flags.push(flag.into());
    }
    *slot = flags.into();
}

/// Sets an environment variable in a workload's container.
pub fn set_variable(workload: &mut Value, container: &str, name: &str, value: &str) {
    put_variable(
        workload,
        container,
        map! { "name" => name, "value" => value },
    );
}

/// Adds an entry to a container's `env`, in the place of any that has its name.
pub fn put_variable(workload: &mut Value, container: &str, variable: Map) {
    let Some(container) = container_mut(workload, container) else {
        return;
    };
    let slot = container.entry("env".into()).or_default();
    let mut variables = slot.items().to_vec();
    variables.retain(|other| Some(other.get("name")) != variable.get("name"));
    variables.push(variable.into());
    *slot = variables.into();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_web_page_is_no_manifest() {
        let error = documents("<html>Not found</html>", "t").unwrap_err();
        assert!(error.msg.contains("not a Kubernetes manifest"));
    }
}
