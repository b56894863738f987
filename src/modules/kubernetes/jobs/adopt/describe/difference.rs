//! What a site has changed of a program's defaults: in a configuration, and on a command line.

use crate::base::value::{Map, Value, map, secret};

/// A program's flags, in order, without their dashes.
#[derive(Default)]
pub struct Flags(pub Vec<(String, String)>);

impl Flags {
    /// Reads `--name=value`, `--name value` and `--name`. The words before the first flag are the
    /// program's.
    pub fn parse(words: impl IntoIterator<Item = impl AsRef<str>>) -> Flags {
        let mut flags: Vec<(String, String)> = Vec::new();
        let mut awaits_value = false;
        for word in words {
            let word = word.as_ref();
            if word.starts_with('-') {
                let flag = word.trim_start_matches('-');
                let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
                flags.push((name.to_owned(), value.to_owned()));
                awaits_value = !flag.contains('=');
            } else if let Some((_, value)) = flags.last_mut().filter(|_| awaits_value) {
                *value = word.to_owned();
                awaits_value = false;
            }
        }
        Flags(flags)
    }

    /// The flags of a static pod's first container.
    pub fn of_pod(pod: &Value) -> Flags {
        let container = first_container(pod);
        Flags::parse(
            [
                container.get("command").texts(),
                container.get("args").texts(),
            ]
            .concat(),
        )
    }

    /// The value that counts, which is the last.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).pop()
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        let named = self.0.iter().filter(|(own, _)| own == name);
        named.map(|(_, value)| value.as_str()).collect()
    }

    /// The flags as a setting takes them.
    pub fn to_setting(&self) -> Value {
        for (name, value) in &self.0 {
            if secret::is_secret_name(name) {
                secret::remember(value);
            }
        }
        self.0
            .iter()
            .map(|(name, value)| map! { name => value })
            .collect()
    }
}

pub fn first_container(pod: &Value) -> &Value {
    let containers = pod.dig(&["spec", "containers"]).items();
    containers.first().unwrap_or(&Value::Null)
}

/// Whether the value is what Go writes for a field that was never set.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty() || text == "0s",
        Value::Array(items) => items.is_empty(),
        Value::Map(members) => members.values().all(is_blank),
        _ => false,
    }
}

/// The members of `found` that, merged deeply into `base`, make it say what `found` says.
pub fn difference(found: &Value, base: &Value) -> Map {
    let mut changed = Map::new();
    for (key, value) in found.entries() {
        let default = base.get(key);
        if value == default || (is_blank(value) && is_blank(default)) {
            continue;
        }
        if value.as_map().is_none() {
            changed.insert(key.clone(), value.clone());
            continue;
        }
        let inner = difference(value, default);
        if !inner.is_empty() {
            changed.insert(key.clone(), inner.into());
        }
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::yaml;

    #[test]
    fn flags_are_read_in_each_spelling_and_the_last_one_counts() {
        let line =
            "/usr/bin/env kubelet --v=2 --node-ip 10.0.0.1 --profiling -v 4 --labels=a=b stray";
        let flags = Flags::parse(line.split(' '));
        assert_eq!(flags.all("v"), ["2", "4"]);
        assert_eq!(flags.get("v"), Some("4"));
        assert_eq!(flags.get("node-ip"), Some("10.0.0.1"));
        assert_eq!(flags.get("profiling"), Some("true"));
        assert_eq!(flags.get("labels"), Some("a=b"));
    }

    #[test]
    fn a_difference_has_what_was_changed_and_no_blanks() {
        let parse = |text| yaml::parse(text, "test".as_ref()).unwrap();
        let base = parse("{pods: 110, auth: {mode: Webhook, ttl: 0s}, dns: [a], on: true}");
        let found =
            parse("{pods: 77, auth: {mode: Webhook, ttl: 2m}, dns: [], on: true, x: {y: ''}}");
        let expected = parse("{pods: 77, auth: {ttl: 2m}, dns: []}");
        assert_eq!(Value::from(difference(&found, &base)), expected);
    }
}
