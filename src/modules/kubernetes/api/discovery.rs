//! The kinds that an API server serves, and where.

use crate::base::value::Value;

pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    /// Every word that names the resource, in lower case.
    names: Vec<String>,
    pub subresources: Vec<String>,
}

/// Lists the resources in the server's aggregated discovery documents. The core group comes first,
/// and each group's preferred version comes before its others.
pub fn read(documents: &[Value]) -> Vec<Resource> {
    let mut all = Vec::new();
    for document in documents {
        for group in document.get("items").items() {
            for version in group.get("versions").items() {
                for resource in version.get("resources").items() {
                    all.push(Resource::new(group, version, resource));
                }
            }
        }
    }
    all
}

impl Resource {
    fn new(group: &Value, version: &Value, resource: &Value) -> Resource {
        let group = group.dig(&["metadata", "name"]).as_str();
        let kind = resource.dig(&["responseKind", "kind"]).to_string();
        let plural = resource.get("resource").to_string();
        let mut names = vec![kind.to_lowercase(), plural.clone()];
        names.extend(resource.get("shortNames").texts());
        let mut subresources = Vec::new();
        for entry in resource.get("subresources").items() {
            subresources.push(entry.get("subresource").to_string());
        }
        Resource {
            group: group.unwrap_or_default().to_owned(),
            version: version.get("version").to_string(),
            kind,
            plural,
            namespaced: resource.get("scope").as_str() == Some("Namespaced"),
            names,
            subresources,
        }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// The path under which the server serves this version of the group.
    pub fn base(&self) -> String {
        let root = if self.group.is_empty() {
            "/api"
        } else {
            "/apis"
        };
        format!("{root}/{}", self.api_version())
    }

    pub fn is_named(&self, word: &str) -> bool {
        self.names.contains(&word.to_lowercase())
    }
}
