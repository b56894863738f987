//! What every module's reader of data keys shares: where a value was set, and the other ways to write it.

pub mod reader;
pub mod size;
pub mod text;

use std::fmt::Display;

use indexmap::IndexMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::{Error, Result};
use crate::base::value::{Value, map};
use crate::engine::hiera::View;

/// Where each of a module's settings got its value. One that has its default is not here.
#[derive(Clone)]
pub struct Origins {
    module: &'static str,
    /// By the setting's name: the key that held the value, and its place.
    found: IndexMap<String, (String, String)>,
}

impl Origins {
    pub fn of(module: &'static str) -> Origins {
        Origins {
            module,
            found: IndexMap::new(),
        }
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}::{name}", self.module)
    }

    /// `key` is the setting's own, or another module's that stands in for it.
    pub fn note(&mut self, name: &str, key: String, place: String) {
        self.found.insert(name.to_owned(), (key, place));
    }

    pub fn has(&self, name: &str) -> bool {
        self.found.contains_key(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.found.keys()
    }

    pub fn place(&self, name: &str) -> Option<String> {
        self.found.get(name).map(|(_, place)| place.clone())
    }

    /// The key, and where it was set.
    pub fn cite(&self, name: &str) -> String {
        self.found
            .get(name)
            .map_or_else(|| self.key(name), |(key, place)| format!("{key} ({place})"))
    }

    pub fn problem(&self, name: &str, why: impl Display) -> Error {
        bad_setting(self.module, format!("{}: {why}", self.cite(name)))
            .detail("setting", self.key(name))
    }
}

pub fn bad_setting(module: &str, msg: impl Into<String>) -> Error {
    Error::new(&format!("{module}/bad-setting"), msg)
}

/// The fields of a struct of settings.
pub fn names<S: Default + Serialize>() -> Vec<String> {
    let defaults = serde_json::to_value(S::default()).unwrap_or_default();
    defaults
        .as_object()
        .into_iter()
        .flat_map(|map| map.keys().cloned())
        .collect()
}

/// The keys of a module whose page of the manual describes them, as `Extension::settings` gives them.
pub fn described(module: &str, names: &[String]) -> Vec<(String, String)> {
    names
        .iter()
        .map(|name| {
            (
                format!("{module}::{name}"),
                format!("See docs/{module}.md."),
            )
        })
        .collect()
}

/// For a key that is none of those which that `page` of the manual lists.
pub fn unknown(key: &str, place: &str, page: &str) -> Error {
    let module = key.split("::").next().unwrap_or_default();
    bad_setting(module, format!("{key} ({place}) is not a setting"))
        .hint(format!("docs/{page}.md lists them all"))
}

/// That error for each such key of the module that the data sets.
pub fn unknown_keys(
    view: &mut View,
    module: &str,
    known: &[String],
    page: &str,
) -> Result<Vec<Error>> {
    let prefix = format!("{module}::");
    let keys = view
        .own_keys()?
        .into_iter()
        .filter(|key| key.starts_with(&prefix) && !known.contains(key));
    keys.map(|key| {
        Ok(
            unknown(&key, &view.lookup_whole(&key)?.sources().join(", "), page)
                .suggest(&key, known),
        )
    })
    .collect()
}

/// The value, or the same one in a form that `check` takes: `"6443"` and `6443` mean the same. Text stands for a
/// list of what lies between its `separators`. The error is that of the value as it was given.
pub fn accept(
    given: &Value,
    separators: &[char],
    check: impl Fn(&Value) -> Result<(), String>,
) -> Result<Value, String> {
    let Err(why) = check(given) else {
        return Ok(given.clone());
    };
    let forms = match text::trimmed(given) {
        Value::String(text) if !text.is_empty() => {
            let items = text
                .split(separators)
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .collect();
            let mut forms = vec![crate::base::yaml::typed(&text), text.to_lowercase().into()];
            // A hyphen in front is no separator.
            forms.extend(
                (!text.starts_with('-')).then(|| text.to_lowercase().replace('-', "_").into()),
            );
            [forms, vec![items]].concat()
        }
        Value::Int(number) => vec![number.to_string().into()],
        _ => Vec::new(),
    };
    forms
        .into_iter()
        .find(|form| !form.is_null() && check(form).is_ok())
        .ok_or(why)
}

/// The same for a field of a struct that has `#[serde(default)]`.
pub fn accept_field<S: DeserializeOwned>(
    name: &str,
    given: &Value,
    separators: &[char],
) -> Result<Value, String> {
    accept(given, separators, |value| {
        Value::from(map! { name => value }).decode::<S>().map(drop)
    })
    .map_err(|why| {
        let why = why
            .strip_prefix(name)
            .unwrap_or(&why)
            .trim_start_matches([':', '.', ' ']);
        why.replace("usize", "a whole number")
            .replace("u32", "a whole number")
            .replace("u16", "a port")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<T: serde::de::DeserializeOwned>(
        given: impl Into<Value>,
        separators: &[char],
    ) -> Option<String> {
        accept(&given.into(), separators, |value| {
            value.decode::<T>().map(drop)
        })
        .ok()
        .map(|value| value.to_json())
    }

    #[test]
    fn a_value_is_taken_in_the_form_that_its_setting_has() {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum Endpoint {
            LocalProxy,
        }
        assert_eq!(read::<u16>("\u{feff} 6443\r\n", &[]).unwrap(), "6443");
        assert_eq!(read::<bool>("Yes", &[]).unwrap(), "true");
        assert_eq!(read::<String>(7, &[]).unwrap(), r#""7""#);
        assert_eq!(read::<String>(" As-Is ", &[]).unwrap(), r#"" As-Is ""#);
        assert_eq!(
            read::<Endpoint>("Local-Proxy", &[]).unwrap(),
            r#""local_proxy""#
        );
        assert_eq!(read::<Vec<String>>("a b, c", &[]).unwrap(), r#"["a b, c"]"#);
        assert_eq!(
            read::<Vec<String>>("a b, c", &[',']).unwrap(),
            r#"["a b","c"]"#
        );
        assert_eq!(
            read::<Vec<String>>("a b, c", &[',', ' ']).unwrap(),
            r#"["a","b","c"]"#
        );
    }

    #[test]
    fn a_value_never_becomes_another() {
        assert_eq!(read::<Vec<String>>(" ", &[',']), None);
        assert_eq!(read::<Option<u16>>("null", &[]), None);
        assert_eq!(read::<String>(1.10, &[]), None);
        let no_flag = |value: &Value| {
            if value.to_string().contains("-x") {
                Err(String::new())
            } else {
                Ok(())
            }
        };
        assert!(accept(&"-x".into(), &[], no_flag).is_err());
    }
}
