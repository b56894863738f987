//! The values of `@{node,key}` and `%{deployment.id}` in overrides.

use serde_json::json;

use crate::base::text::did_you_mean;
use crate::engine::hiera::Scope;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::workloads::fields::entries;
use crate::modules::workloads::object::{merge_patch, to_json};
use crate::modules::workloads::site::Site;
use crate::modules::workloads::{Json, names};

pub struct Placeholders<'a> {
    pub context: &'a Context,
    pub site: &'a Site,
    pub attributes: Json,
    pub microservices: &'a Json,
    pub management_ip: Option<String>,
}

impl Placeholders<'_> {
    pub fn resolve(&self, workload: &str, whole: &str) -> Result<Json, String> {
        let (inside, project) = (whole[2..whole.len() - 1].trim(), &self.site.project);
        let value = match inside {
            _ if whole.starts_with('@') => {
                self.attribute(&inside.split(',').map(str::trim).collect::<Vec<_>>())
            }
            "deployment.id" => Ok(json!(project)),
            "node.id" => Ok(json!(workload)),
            "instance.id" => Ok(json!(names::instance(project, workload))),
            "management_ip" => self.management_ip(),
            _ => Err(
                "there are only deployment.id, node.id, instance.id and management_ip".to_owned(),
            ),
        };
        value.map_err(|why| format!("{whole}: {why}"))
    }

    fn attribute(&self, fields: &[&str]) -> Result<Json, String> {
        let [node, keys @ ..] = fields else {
            return Err("it is empty".into());
        };
        if keys.is_empty() {
            return Err("name a node and a key, as in @{db,port}".into());
        }
        let dig = |from: &Json| {
            let step = |value: Json, key: &&str| {
                value
                    .get(key)
                    .or_else(|| value.get(key.parse::<usize>().ok()?))
                    .cloned()
            };
            keys.iter()
                .try_fold(from.clone(), step)
                .filter(|value| !value.is_null())
        };
        let mut service = self.microservices[node]
            .is_object()
            .then(|| json!({"name": node}));
        service
            .iter_mut()
            .for_each(|service| merge_patch(service, &self.microservices[node]));
        if let Some(value) = dig(&self.attributes[node]).or_else(|| dig(service.as_ref()?)) {
            return Ok(value);
        }
        let inventory = &self.context.session.inventory;
        let host = inventory
            .defines(node)
            .then(|| inventory.select(&(*node).into()).ok()?.into_iter().next())
            .flatten();
        if let Some(host) = &host {
            let variable = if keys == ["ip"] {
                "networking.ip".to_owned()
            } else {
                format!("\"{}\"", keys.join("\".\""))
            };
            if let Some(value) =
                Some(self.variable(host, &variable)?).filter(|value| !value.is_null())
            {
                return Ok(value);
            }
        } else if service.is_none() && self.attributes[node].is_null() {
            let known = entries(&self.attributes)
                .chain(entries(self.microservices))
                .map(|(name, _)| name);
            let near = did_you_mean(node, known);
            return Err(format!(
                "'{node}' is not in kube::attributes, and is no microservice or target{near}"
            ));
        }
        Err(format!(
            "'{node}' has no {}; set it under kube::attributes",
            keys.join(",")
        ))
    }

    fn management_ip(&self) -> Result<Json, String> {
        let own = || {
            self.variable(
                &Target::localhost().map_err(|error| error.to_string())?,
                "facts.networking.ip",
            )
        };
        let address = self
            .management_ip
            .as_deref()
            .map_or_else(own, |given| Ok(given.into()))?;
        if address.is_string() {
            Ok(address)
        } else {
            Err("this machine has no address; set kube::management_ip".into())
        }
    }

    fn variable(&self, host: &Target, name: &str) -> Result<Json, String> {
        let read = |_: &Target, scope: Scope| to_json(&scope.variable(name)?);
        self.context
            .session
            .with_scopes(std::slice::from_ref(host), read)
            .remove(0)
            .map_err(|error| error.to_string())
    }
}
