//! The text that `tasks/kubernetes/probe.sh` prints: sections that each start with `@@ NAME`.

use std::collections::BTreeMap;

use crate::base::value::Value;
use crate::modules::kubernetes::version::Version;

pub struct Sections<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Sections<'a> {
    /// Of two sections with one name, the later counts.
    pub fn split(output: &'a str) -> Sections<'a> {
        let sections = output.split("\n@@ ").skip(1);
        Sections(
            sections
                .map(|text| text.split_once('\n').unwrap_or((text, "")))
                .collect(),
        )
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Nothing if the section is absent or blank.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.0
            .get(name)
            .copied()
            .filter(|text| !text.trim().is_empty())
    }

    pub fn lines(&self, name: &str) -> std::str::Lines<'a> {
        self.text(name).unwrap_or_default().lines()
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.text(name)?.trim().parse().ok()
    }

    pub fn version(&self, name: &str) -> Option<Version> {
        Version::find(self.text(name)?)
    }

    pub fn json(&self, name: &str) -> Option<Value> {
        Value::from_json(self.text(name)?).ok()
    }

    /// The sections whose names start with `prefix`, each as the rest of its name and its text.
    pub fn each(&self, prefix: &str) -> Vec<(&'a str, &'a str)> {
        let mut found = Vec::new();
        for (name, text) in &self.0 {
            if let Some(rest) = name.strip_prefix(prefix) {
                found.push((rest, *text));
            }
        }
        found
    }
}
