//! The kinds that an API server serves, and where.

use crate::base::value::Value;

pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    /// Every word that names it, in lower case.
    names: Vec<String>,
    pub subresources: Vec<String>,
}

/// Reads aggregated discovery. Core comes first, and each group's preferred version before its others.
pub fn read(documents: &[Value]) -> Vec<Resource> {
    let mut all = Vec::new();
    for group in documents
        .iter()
        .flat_map(|document| document.get("items").items())
    {
        for version in group.get("versions").items() {
            all.extend(version.get("resources").items().iter().map(|it| {
                let (kind, plural) = (
                    it.get("responseKind").get("kind").to_string(),
                    it.get("resource").to_string(),
                );
                let short = it.get("shortNames").texts();
                Resource {
                    group: group
                        .get("metadata")
                        .get("name")
                        .as_str()
                        .unwrap_or_default()
                        .to_owned(),
                    version: version.get("version").to_string(),
                    namespaced: it.get("scope").as_str() == Some("Namespaced"),
                    names: [kind.to_lowercase(), plural.clone()]
                        .into_iter()
                        .chain(short)
                        .collect(),
                    subresources: it
                        .get("subresources")
                        .items()
                        .iter()
                        .map(|sub| sub.get("subresource").to_string())
                        .collect(),
                    kind,
                    plural,
                }
            }));
        }
    }
    all
}

impl Resource {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    pub fn base(&self) -> String {
        format!(
            "{}/{}",
            if self.group.is_empty() {
                "/api"
            } else {
                "/apis"
            },
            self.api_version()
        )
    }

    pub fn is_named(&self, word: &str) -> bool {
        self.names.contains(&word.to_lowercase())
    }
}
