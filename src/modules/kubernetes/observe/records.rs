//! The ConfigMap `kube-system/keelbolt`, which records each thing as it was last applied to the
//! cluster. So a rerun downloads nothing, and what leaves the data can be removed.

use std::collections::BTreeMap;

use crate::base::value::Value;

/// In a record, this line parts the settings from the objects that they made.
const OBJECTS: &str = "objects:\n";

/// The key of the record that says whether a new cluster's pods were seen to reach each other.
pub const PROOF: &str = "proof";
pub const PROOF_IS_DUE: &str = "due";

#[derive(Default)]
pub struct Records(BTreeMap<String, String>);

/// An add-on's record.
pub struct AddonRecord<'a> {
    /// The settings that the add-on was applied with, as lines of `name: value`.
    pub settings: &'a str,
    /// Each as a `manifest::reference`.
    pub objects: Vec<&'a str>,
}

/// The end of an add-on's record, which lists these objects.
pub fn objects_text(references: &[String]) -> String {
    format!("{OBJECTS}{}\n", references.join("\n"))
}

impl Records {
    pub const NONE: &Records = &Records(BTreeMap::new());

    /// Reads a list of ConfigMaps that has that one, or none.
    pub(super) fn parse(list: &Value) -> Records {
        let mut records = BTreeMap::new();
        if let Some(config_map) = list.get("items").items().first() {
            for (key, text) in config_map.get("data").entries() {
                records.insert(key.clone(), text.as_str().unwrap_or_default().to_owned());
            }
        }
        Records(records)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Empty if there is no such record.
    pub fn text(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    /// The value in a record's line `name: value`.
    pub fn setting(&self, key: &str, name: &str) -> Option<&str> {
        self.text(key)
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn addon(&self, key: &str) -> AddonRecord<'_> {
        let text = self.text(key);
        let (settings, objects) = text.split_once(OBJECTS).unwrap_or((text, ""));
        AddonRecord {
            settings,
            objects: objects.lines().filter(|line| !line.is_empty()).collect(),
        }
    }
}
