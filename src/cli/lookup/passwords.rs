//! Redacts the passwords that the bundled modules' settings hold inside a map, a URL or a flag.

use crate::base::value::{Map, Value, secret};

/// The modules whose keys are searched. A project's own keys are left as Hiera has them: only
/// `convert_to: Sensitive` or encryption makes a secret of one.
const MODULES: [&str; 6] = [
    "kubernetes",
    "kube",
    "dcae",
    "openstack",
    "nfs",
    "monitoring",
];
const REDACTED: &str = "[redacted]";

/// Returns a key's value without its passwords. The key may go on to name a part of a setting.
pub fn redact(key: &str, value: &Value) -> Value {
    match key.split_once("::") {
        Some((module, name)) if MODULES.contains(&module) => {
            redact_named(name.trim_end_matches(['"', '\'']), value)
        }
        _ => value.clone(),
    }
}

fn redact_named(name: &str, value: &Value) -> Value {
    match value {
        Value::Map(map) => {
            // A list of variables or flags has each name beside its value.
            let given_name = value.get("name").as_str().unwrap_or_default();
            let mut redacted = Map::new();
            for (key, member) in map {
                let name = if key == "value" { given_name } else { key };
                redacted.insert(key.clone(), redact_named(name, member));
            }
            Value::Map(redacted)
        }
        Value::Array(items) => items.iter().map(|item| redact_named(name, item)).collect(),
        Value::String(text) if text.contains("PRIVATE KEY-----") => {
            Value::Sensitive(value.clone().into())
        }
        Value::Null | Value::Sensitive(_) | Value::Bool(_) => value.clone(),
        _ if secret::is_secret_name(name) => Value::Sensitive(value.clone().into()),
        Value::String(text) => Value::String(text.split_inclusive('\n').map(redact_line).collect()),
        other => other.clone(),
    }
}

fn redact_line(line: &str) -> String {
    // A flag is written `name=value` or `name: value`.
    if let Some(at) = line.find(['=', ':']) {
        let (name, value) = line.split_at(at + 1);
        let is_secret = secret::is_secret_name(name.trim_end_matches(['=', ':', ' ', '"']));
        if is_secret && !value.trim().is_empty() {
            let space_before = &value[..value.len() - value.trim_start().len()];
            let space_after = &value[value.trim_end().len()..];
            return format!("{name}{space_before}{REDACTED}{space_after}");
        }
    }
    let mut parts = line.split("://");
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for rest in parts {
        shown += "://";
        shown += &redact_login(rest);
    }
    shown
}

/// Redacts the password in what follows a URL's scheme. A login without a password is a token,
/// and so is redacted whole.
fn redact_login(rest: &str) -> String {
    let authority = rest
        .split(|c: char| c == '/' || c.is_whitespace())
        .next()
        .unwrap_or_default();
    let Some(at) = authority.rfind('@') else {
        return rest.to_owned();
    };
    match authority[..at].split_once(':') {
        Some((user, _)) => format!("{user}:{REDACTED}{}", &rest[at..]),
        None => format!("{REDACTED}{}", &rest[at..]),
    }
}
