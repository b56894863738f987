//! Reads the name of one of the old module's tasks, such as `read_apps_v1_namespaced_deployment`.

use super::discovery::Resource;
use crate::base::error::{Error, Result};

/// The parts of a name. The words of each part are joined without their underscores.
pub struct Operation<'a> {
    name: &'a str,
    verb: &'a str,
    group: String,
    /// Empty if the name has no version.
    version: &'a str,
    /// What follows the version, such as `namespaceddeployment`.
    tail: String,
}

impl<'a> Operation<'a> {
    pub fn parse(name: &'a str) -> Operation<'a> {
        let (verb, rest) = name.split_once('_').unwrap_or((name, ""));
        let mut operation = Operation {
            name,
            verb,
            group: String::new(),
            version: "",
            tail: String::new(),
        };
        for word in rest.split('_') {
            if !operation.version.is_empty() {
                operation.tail += word;
            } else if is_version(word) {
                operation.version = word;
            } else {
                operation.group += word;
            }
        }
        operation
    }

    /// Whether the operation asks what the server serves. One that gets an object is a `read`.
    pub fn is_discovery(&self) -> bool {
        self.verb == "get"
    }

    pub fn is_for_all_namespaces(&self) -> bool {
        self.tail.ends_with("forallnamespaces")
    }

    /// The verb of `kubernetes::api` that does the same.
    pub fn api_verb(&self) -> &str {
        match self.verb {
            "read" => "get",
            "delete" if self.tail.starts_with("collection") => "delete_collection",
            other => other,
        }
    }

    /// The path that a discovery operation asks for.
    pub fn discovery_path(&self, resources: &[Resource]) -> Result<String> {
        match self.group.as_str() {
            "apiversions" => Ok("/apis".into()),
            "coreapiversions" => Ok("/api".into()),
            "codeversion" => Ok("/version".into()),
            other => match other.strip_suffix("apigroup") {
                Some(group) => Ok(format!("/apis/{}", self.first_in(group, resources)?.group)),
                None => Ok(self.first_in(other, resources)?.base()),
            },
        }
    }

    /// Finds a resource of this group, in the operation's version if it names one.
    fn first_in<'r>(&self, group: &str, resources: &'r [Resource]) -> Result<&'r Resource> {
        for resource in resources {
            let has_version = self.version.is_empty() || resource.version == self.version;
            if group_word(resource) == group && has_version {
                return Ok(resource);
            }
        }
        Err(self.not_served())
    }

    /// Finds the resource that the operation acts on, and its subresource if it names one.
    ///
    /// Most of the old names are of beta APIs that have since moved, and `extensions` went to
    /// several groups. So the named group and version are only preferred, and a move is warned of.
    pub fn resource<'r>(&self, resources: &'r [Resource]) -> Result<(&'r Resource, Option<&str>)> {
        let mut candidates = Vec::new();
        for resource in resources {
            if group_word(resource) != self.group && self.group != "extensions" {
                continue;
            }
            let Some(rest) = self.noun().strip_prefix(&resource.kind.to_lowercase()) else {
                continue;
            };
            if rest.is_empty() {
                candidates.push((resource, None));
            } else if resource.subresources.iter().any(|it| it == rest) {
                candidates.push((resource, Some(rest)));
            }
        }

        let differences =
            |it: &Resource| (group_word(it) != self.group, it.version != self.version);
        let nearest = candidates.into_iter().min_by_key(|(it, _)| differences(it));
        let Some((resource, subresource)) = nearest else {
            return Err(self.not_served());
        };
        if differences(resource) != (false, false) {
            log::warn!(
                "{}/{} no longer serves {}, so {} is used",
                self.group,
                self.version,
                resource.kind,
                resource.api_version()
            );
        }
        Ok((resource, subresource))
    }

    /// The kind and the subresource, such as `deploymentscale`.
    fn noun(&self) -> &str {
        let noun = self.tail.trim_start_matches("collection");
        let noun = noun.trim_end_matches("forallnamespaces");
        noun.strip_prefix("namespaced").unwrap_or(noun)
    }

    fn not_served(&self) -> Error {
        let name = self.name;
        let problem = format!("this cluster serves nothing that swagger_k8s_{name} names");
        Error::call(problem).hint("kubernetes::api takes any verb and kind")
    }
}

/// Whether a word is a version, such as `v1` or `v1beta2`.
fn is_version(word: &str) -> bool {
    word.strip_prefix('v')
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// Spells a resource's group as the old names do, such as `core` or `rbacauthorization`.
fn group_word(resource: &Resource) -> String {
    if resource.group.is_empty() {
        return "core".into();
    }
    resource.group.trim_end_matches(".k8s.io").replace('.', "")
}
