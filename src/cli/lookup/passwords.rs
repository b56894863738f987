//! The passwords that the bundled modules' settings hold in plain text, inside a map, a URL or a flag.

use crate::base::value::{Value, secret};

/// A project's own keys are as Hiera has them: only `convert_to: Sensitive` or encryption makes a secret of one.
const MODULES: [&str; 6] = [
    "kubernetes",
    "kube",
    "dcae",
    "openstack",
    "nfs",
    "monitoring",
];
const REDACTED: &str = "[redacted]";

/// The value of this key, which may go on to name a part of a setting, without its passwords.
pub fn hidden(key: &str, value: &Value) -> Value {
    match key.split_once("::") {
        Some((module, name)) if MODULES.contains(&module) => {
            hide(name.trim_end_matches(['"', '\'']), value)
        }
        _ => value.clone(),
    }
}

fn hide(name: &str, value: &Value) -> Value {
    match value {
        Value::Map(map) => {
            // A list of variables or flags has each name beside its value.
            let given_name = value.get("name").as_str().unwrap_or_default();
            let member = |(key, member): (&String, &Value)| {
                (
                    key.clone(),
                    hide(if key == "value" { given_name } else { key }, member),
                )
            };
            Value::Map(map.iter().map(member).collect())
        }
        Value::Array(items) => items.iter().map(|item| hide(name, item)).collect(),
        Value::String(text) if text.contains("PRIVATE KEY-----") => {
            Value::Sensitive(value.clone().into())
        }
        Value::Null | Value::Sensitive(_) => value.clone(),
        _ if secret::is_secret_name(name) && value.as_bool().is_none() => {
            Value::Sensitive(value.clone().into())
        }
        Value::String(text) => text
            .split_inclusive('\n')
            .map(hide_in_line)
            .collect::<String>()
            .into(),
        other => other.clone(),
    }
}

fn hide_in_line(line: &str) -> String {
    // A flag is written `name=value` or `name: value`.
    if let Some(at) = line.find(['=', ':']) {
        let (name, value) = line.split_at(at + 1);
        if secret::is_secret_name(name.trim_end_matches(['=', ':', ' ', '"']))
            && !value.trim().is_empty()
        {
            let (indent, end) = (
                value.len() - value.trim_start().len(),
                value.trim_end().len(),
            );
            return format!("{name}{}{REDACTED}{}", &value[..indent], &value[end..]);
        }
    }
    let mut parts = line.split("://");
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for rest in parts {
        shown += "://";
        shown += &hide_login(rest);
    }
    shown
}

/// Takes what follows a URL's scheme. A login without a password is a token, and so is hidden whole.
fn hide_login(rest: &str) -> String {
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
