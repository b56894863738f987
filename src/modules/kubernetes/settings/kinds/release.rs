//! A Helm release, as `kubernetes::helm_releases` lists it.

use serde::Deserialize;

use super::{Kind, Name, Url, Word};
use crate::base::value::Map;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub chart: String,
    pub repo: Option<Url>,
    pub version: Option<Word>,
    namespace: Option<Name>,
    pub values_file: Option<String>,
    pub values: Option<Map>,
    pub wait: Option<bool>,
}

impl Kind for Release {
    fn describe() -> String {
        "{chart, repo, version, namespace, values_file, values, wait}".into()
    }
}

impl Release {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }
}
