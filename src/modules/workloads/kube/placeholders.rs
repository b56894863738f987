//! Resolves the placeholders of overrides, such as `@{node,key}` and `%{deployment.id}`.

use serde_json::json;

use crate::base::error::Result;
use crate::base::text::did_you_mean;
use crate::engine::hiera::Scope;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::workloads::json::{Json, entries, merge_patch, to_json};
use crate::modules::workloads::names;
use crate::modules::workloads::site::Site;

pub struct Placeholders<'a> {
    pub context: &'a Context,
    pub site: &'a Site,
    pub attributes: Json,
    pub microservices: &'a Json,
    pub management_ip: Option<String>,
}

impl Placeholders<'_> {
    /// The value of a placeholder, which comes with its `@{` or `%{` and its `}`.
    pub fn resolve(&self, workload: &str, placeholder: &str) -> Result<Json, String> {
        let inside = placeholder[2..placeholder.len() - 1].trim();
        let value = if placeholder.starts_with('@') {
            let fields: Vec<&str> = inside.split(',').map(str::trim).collect();
            self.attribute(&fields)
        } else {
            self.built_in(workload, inside)
        };
        value.map_err(|why| format!("{placeholder}: {why}"))
    }

    /// The value of `%{name}`.
    fn built_in(&self, workload: &str, name: &str) -> Result<Json, String> {
        let project = &self.site.project;
        match name {
            "deployment.id" => Ok(json!(project)),
            "node.id" => Ok(json!(workload)),
            "instance.id" => Ok(json!(names::instance(project, workload))),
            "management_ip" => self.management_ip(),
            _ => Err("there are only deployment.id, node.id, instance.id and management_ip".into()),
        }
    }

    /// The value of `@{node,key...}`. It comes from `kube::attributes`, else from the microservice
    /// of that name, else from the target of that name.
    fn attribute(&self, fields: &[&str]) -> Result<Json, String> {
        let [node, keys @ ..] = fields else {
            return Err("it is empty".into());
        };
        if keys.is_empty() {
            return Err("name a node and a key, as in @{db,port}".into());
        }
        if let Some(value) = dig(&self.attributes[node], keys) {
            return Ok(value);
        }

        let is_microservice = self.microservices[node].is_object();
        if is_microservice {
            let mut microservice = json!({"name": node});
            merge_patch(&mut microservice, &self.microservices[node]);
            if let Some(value) = dig(&microservice, keys) {
                return Ok(value);
            }
        }

        if let Some(host) = self.target_named(node) {
            let variable = if keys == ["ip"] {
                "networking.ip".to_owned()
            } else {
                format!("\"{}\"", keys.join("\".\""))
            };
            let value = self.variable(&host, &variable)?;
            if !value.is_null() {
                return Ok(value);
            }
        } else if !is_microservice && self.attributes[node].is_null() {
            let known = entries(&self.attributes).chain(entries(self.microservices));
            let near = did_you_mean(node, known.map(|(name, _)| name));
            return Err(format!(
                "'{node}' is not in kube::attributes, and is no microservice or target{near}"
            ));
        }
        Err(format!(
            "'{node}' has no {}; set it under kube::attributes",
            keys.join(",")
        ))
    }

    /// The first target that the inventory has under this name.
    fn target_named(&self, name: &str) -> Option<Target> {
        let inventory = &self.context.session.inventory;
        if !inventory.defines(name) {
            return None;
        }
        inventory.select(&name.into()).ok()?.into_iter().next()
    }

    fn management_ip(&self) -> Result<Json, String> {
        if let Some(given) = &self.management_ip {
            return Ok(json!(given));
        }
        let localhost = Target::localhost().map_err(|error| error.to_string())?;
        let address = self.variable(&localhost, "facts.networking.ip")?;
        if !address.is_string() {
            return Err("this machine has no address; set kube::management_ip".into());
        }
        Ok(address)
    }

    /// One of a target's facts or variables.
    fn variable(&self, host: &Target, name: &str) -> Result<Json, String> {
        let read = |_: &Target, scope: Scope| to_json(&scope.variable(name)?);
        let session = &self.context.session;
        let mut values = session.with_scopes(std::slice::from_ref(host), read);
        values.remove(0).map_err(|error| error.to_string())
    }
}

/// The value at the end of a path of keys and positions, unless it is null.
fn dig(from: &Json, keys: &[&str]) -> Option<Json> {
    let mut value = from;
    for key in keys {
        value = match value {
            Json::Array(list) => list.get(key.parse::<usize>().ok()?)?,
            other => other.get(key)?,
        };
    }
    if value.is_null() {
        None
    } else {
        Some(value.clone())
    }
}
