//! Compares the values of settings, and writes them so that Hiera reads them back as they were.

use crate::base::error::{Error, Result};
use crate::base::pki::pkcs7;
use crate::base::value::{Map, Value, secret};
use crate::modules::kubernetes::settings::kinds::{Endpoint, Flag};
use crate::modules::kubernetes::version::Version;

/// Whether the setting's `given` value says all that the `found` one does, in any spelling.
pub fn covers(name: &str, given: &Value, found: &Value) -> bool {
    fn same_as<T: PartialEq + serde::de::DeserializeOwned>(one: &Value, other: &Value) -> bool {
        one.decode::<T>()
            .is_ok_and(|one| other.decode::<T>().is_ok_and(|other| one == other))
    }
    match found {
        Value::Null => true,
        Value::Array(items) if name.ends_with("_arguments") => {
            let is_given = |item| given.items().iter().any(|it| same_as::<Flag>(it, item));
            items.iter().all(is_given)
        }
        Value::Array(items) => {
            let is_given = |item| given.items().iter().any(|it| covers("", it, item));
            items.iter().all(is_given)
        }
        Value::Map(members) => members
            .iter()
            .all(|(key, value)| covers("", given.get(key), value)),
        _ if name.ends_with("_version") => {
            Version::find(&given.to_string()) == Version::find(&found.to_string())
        }
        _ if name == "controller_address" => same_as::<Endpoint>(given, found),
        _ => !given.is_null() && given.to_string().trim_end() == found.to_string().trim_end(),
    }
}

/// The value that most of the hosts have; or else, of lists and of maps, the items that all have.
pub fn common_part(values: &[&Value]) -> Option<Value> {
    let is_most =
        |value: &&&Value| values.iter().filter(|it| *it == *value).count() * 2 > values.len();
    if let Some(value) = values.iter().find(is_most) {
        return Some(Value::clone(value));
    }
    match values.first()? {
        Value::Array(items) => {
            let is_common = |item: &&Value| values.iter().all(|it| it.items().contains(item));
            Some(items.iter().filter(is_common).collect())
        }
        Value::Map(members) => {
            let mut common: Map = members.clone();
            common.retain(|key, member| values.iter().all(|it| it.get(key) == member));
            Some(common.into())
        }
        _ => None,
    }
}

/// The value without its secrets.
pub fn shown(value: &Value) -> Value {
    secret::scrub_all(value)
}

/// The value as a data file must spell it. With a `public_key`, each line that holds a secret is
/// encrypted.
pub fn for_hiera(value: &Value, public_key: Option<&str>) -> Result<Value> {
    match value {
        Value::String(text) => Ok(text_for_hiera(text, public_key)?.into()),
        Value::Array(items) => items.iter().map(|it| for_hiera(it, public_key)).collect(),
        Value::Map(members) => {
            let mut spelt = Map::new();
            for (key, member) in members {
                spelt.insert(literal(key), for_hiera(member, public_key)?);
            }
            Ok(spelt.into())
        }
        other => Ok(other.clone()),
    }
}

fn literal(text: &str) -> String {
    text.replace("%{", "%{literal('%')}{")
}

fn text_for_hiera(text: &str, public_key: Option<&str>) -> Result<String> {
    let holds_secret = |text: &str| secret::scrub(text) != text;
    let Some(key) = public_key.filter(|_| holds_secret(text)) else {
        return Ok(literal(text));
    };
    let encrypt = |text: &str| pkcs7::encrypt(literal(text), key).map_err(Error::invalid);
    if secret::holds_private_key(text) {
        return encrypt(text);
    }
    let mut spelt = String::new();
    for line in text.split_inclusive('\n') {
        let content = line.trim();
        if holds_secret(content) {
            spelt += &line.replacen(content, &encrypt(content)?, 1);
        } else {
            spelt += &literal(line);
        }
    }
    Ok(spelt)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::yaml;

    fn parse(text: &str) -> Value {
        yaml::parse(text, "test".as_ref()).unwrap()
    }

    #[test]
    fn data_covers_a_finding_in_any_spelling_but_not_with_less() {
        let cases = [
            (
                "apiserver_extra_arguments",
                "['event-ttl: 2h', 'v: 2']",
                "[{event-ttl: 2h}]",
                true,
            ),
            (
                "apiserver_extra_arguments",
                "['event-ttl: 1h']",
                "[{event-ttl: 2h}]",
                false,
            ),
            ("etcd_version", "v3.5.30", "3.5.30", true),
            ("etcd_version", "3.5.3", "3.5.30", false),
            (
                "kubelet_extra_config",
                "{a: {b: 1, c: 2}}",
                "{a: {b: 1}}",
                true,
            ),
            ("kubelet_extra_config", "{a: {c: 2}}", "{a: {b: 1}}", false),
            ("cluster_name", "null", "''", false),
        ];
        for (name, given, found, expected) in cases {
            assert_eq!(
                covers(name, &parse(given), &parse(found)),
                expected,
                "{given}, {found}"
            );
        }
    }

    #[test]
    fn hosts_share_what_most_have_or_else_what_all_have() {
        let common = |text| common_part(&parse(text).items().iter().collect::<Vec<_>>());
        assert_eq!(common("[a, b, a]"), Some(parse("a")));
        assert_eq!(common("[a, b]"), None);
        assert_eq!(common("[[x, y], [z, x]]"), Some(parse("[x]")));
        assert_eq!(
            common("[{a: 1, b: 1}, {a: 1, b: 2}]"),
            Some(parse("{a: 1}"))
        );
    }

    #[test]
    fn text_that_looks_like_interpolation_stays_text() {
        let spelt = for_hiera(&parse("{'%{k}': ['%{v}']}"), None).unwrap();
        assert_eq!(
            spelt,
            parse(r#"{"%{literal('%')}{k}": ["%{literal('%')}{v}"]}"#)
        );
    }
}
