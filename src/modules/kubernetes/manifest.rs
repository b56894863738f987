//! Other projects' manifests: reading them, and fitting a pod network's to the cluster's range.

use super::settings::kinds::Ranges;
use crate::base::error::{Error, Result};
use crate::base::value::{Value, map};
use crate::base::yaml;

/// Every object in a stream of YAML documents, with lists opened.
pub fn documents(text: &str, origin: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for document in yaml::parse_all(text, origin.as_ref())? {
        match document {
            Value::Null => {}
            list if list
                .get("kind")
                .as_str()
                .is_some_and(|kind| kind.ends_with("List")) =>
            {
                objects.extend_from_slice(list.get("items").items())
            }
            object if object.get("kind").as_str().is_some() => objects.push(object),
            _ => {
                return Err(Error::file(
                    origin,
                    "it is not a Kubernetes manifest: a document in it has no 'kind'",
                ));
            }
        }
    }
    Ok(objects)
}

/// For kubectl: one JSON object a line.
pub fn stream(objects: impl IntoIterator<Item = Value>) -> String {
    objects
        .into_iter()
        .map(|object| object.to_json() + "\n")
        .collect()
}

/// `apiVersion kind namespace name`, with `-` for no namespace.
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

/// Enough of an object to delete it.
pub fn dereference(line: &str) -> Option<Value> {
    let [version, kind, namespace, name] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let mut metadata = map! { "name" => name };
    metadata.extend((namespace != "-").then(|| ("namespace".into(), namespace.into())));
    Some(map! { "apiVersion" => version, "kind" => kind, "metadata" => metadata }.into())
}

pub fn images(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(images).collect(),
        _ => value
            .entries()
            .flat_map(|(key, member)| {
                member
                    .as_str()
                    .filter(|_| key == "image")
                    .map_or_else(|| images(member), |image| vec![image.into()])
            })
            .collect(),
    }
}

fn descend<'a>(value: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, key| {
        if let Value::Map(map) = value {
            map.get_mut(*key)
        } else {
            None
        }
    })
}

fn items_mut<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut [Value] {
    if let Some(Value::Array(items)) = descend(value, path) {
        items
    } else {
        &mut []
    }
}

/// Each provider keeps the pod range in a place of its own, and ships with its own idea of it.
pub fn set_pod_range(object: &mut Value, ranges: &Ranges) {
    let range = |v4: bool| {
        ranges
            .0
            .iter()
            .find(|range| range.addr().is_ipv4() == v4)
            .map(ToString::to_string)
    };
    let (kind, name) = (
        object.get("kind").to_string(),
        object.get("metadata").get("name").to_string(),
    );
    match (kind.as_str(), name.as_str()) {
        ("ConfigMap", _) => {
            let Some(text) = descend(object, &["data", "net-conf.json"]) else {
                return;
            };
            let Ok(Value::Map(mut flannel)) = Value::from_json(text.as_str().unwrap_or_default())
            else {
                return;
            };
            flannel.extend(range(true).map_or_else(
                || map! { "EnableIPv4" => false },
                |range| map! { "Network" => range },
            ));
            flannel.extend(
                range(false)
                    .map(|range| map! { "EnableIPv6" => true, "IPv6Network" => range })
                    .unwrap_or_default(),
            );
            *text = Value::Map(flannel).to_pretty_json().into();
        }
        ("DaemonSet", "calico-node") => {
            set_variable(object, "calico-node", "CALICO_IPV4POOL_CIDR", range(true));
            set_variable(object, "calico-node", "CALICO_IPV6POOL_CIDR", range(false));
        }
        ("DaemonSet", "weave-net") => set_variable(object, "weave", "IPALLOC_RANGE", range(true)),
        ("Installation", _) => {
            for cidr in items_mut(object, &["spec", "calicoNetwork", "ipPools"])
                .iter_mut()
                .filter_map(|pool| descend(pool, &["cidr"]))
            {
                *cidr = range(!cidr.to_string().contains(':')).map_or(cidr.clone(), Value::from);
            }
        }
        _ => {}
    }
}

/// Has metrics-server accept the certificates that kubelets sign themselves.
pub fn trust_kubelets(object: &mut Value) {
    const FLAG: &str = "--kubelet-insecure-tls";
    let containers = items_mut(object, &["spec", "template", "spec", "containers"]);
    if let Some(Value::Map(server)) = containers
        .iter_mut()
        .find(|it| it.get("name").as_str() == Some("metrics-server"))
    {
        let flags = server.entry("args".into()).or_default();
        let is_given = flags
            .items()
            .iter()
            .any(|flag| flag.to_string().starts_with(FLAG));
        *flags = flags
            .items()
            .iter()
            .cloned()
            .chain((!is_given).then(|| FLAG.into()))
            .collect();
    }
}

fn set_variable(workload: &mut Value, container: &str, name: &str, value: Option<String>) {
    let containers = items_mut(workload, &["spec", "template", "spec", "containers"]);
    if let (Some(Value::Map(container)), Some(value)) = (
        containers
            .iter_mut()
            .find(|it| it.get("name").as_str() == Some(container)),
        value,
    ) {
        let variables = container.entry("env".into()).or_default();
        let others = variables
            .items()
            .iter()
            .filter(|variable| variable.get("name").as_str() != Some(name))
            .cloned();
        *variables = others
            .chain([map! { "name" => name, "value" => value }.into()])
            .collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_provider_is_given_the_pod_range() {
        let daemons = |name: &str, container: &str, env: &str| {
            format!(
                "kind: DaemonSet\nmetadata: {{name: {name}}}\nspec: {{template: {{spec: {{containers: [{{name: {container}, image: i{env}}}]}}}}}}"
            )
        };
        let rows = [
            (
                "kind: ConfigMap\ndata:\n  net-conf.json: '{\"Network\": \"10.244.0.0/16\"}'"
                    .into(),
                r#"\"Network\": \"10.50.0.0/16\""#,
            ),
            (
                daemons("calico-node", "calico-node", ", env: [{name: A}]"),
                r#"{"name":"A"},{"name":"CALICO_IPV4POOL_CIDR","value":"10.50.0.0/16"}"#,
            ),
            (
                daemons(
                    "weave-net",
                    "weave",
                    ", env: [{name: IPALLOC_RANGE, value: x}]",
                ),
                r#"[{"name":"IPALLOC_RANGE","value":"10.50.0.0/16"}]"#,
            ),
            (
                "kind: Installation\nspec: {calicoNetwork: {ipPools: [{cidr: 192.168.0.0/16}]}}"
                    .into(),
                r#"{"cidr":"10.50.0.0/16"}"#,
            ),
        ];
        for (text, expected) in rows {
            let mut object = documents(&format!("# a comment\r\n---\r\n{text}\n---\n"), "t")
                .unwrap()
                .remove(0);
            set_pod_range(&mut object, &"10.50.0.0/16".to_owned().try_into().unwrap());
            assert!(object.to_json().contains(expected), "{object}");
        }
    }

    #[test]
    fn a_web_page_is_no_manifest() {
        assert!(
            documents("<html>Not found</html>", "t")
                .unwrap_err()
                .msg
                .contains("not a Kubernetes manifest")
        );
    }
}
