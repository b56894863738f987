//! `%{...}` in paths and values.
//!
//! Inserted text is never scanned again. Hiera does scan it, which lets a host's fact fetch any secret.

use super::scope::Scope;
use crate::base::error::{Error, Result};
use crate::base::value::Value;

const LONGEST: usize = 16 << 20;

pub enum Part<'a> {
    Text(&'a str),
    Variable(&'a str),
    /// `lookup` or `hiera`.
    Lookup(&'a str),
    Alias(&'a str),
}

/// Cuts a string into plain text and expressions. A path may call no functions.
pub fn parts(mut text: &str, functions: bool) -> Result<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    while let Some((before, (inside, after))) = text
        .split_once("%{")
        .and_then(|(a, b)| Some((a, b.split_once('}')?)))
    {
        parts.extend((!before.is_empty()).then_some(Part::Text(before)));
        parts.push(match (inside.trim(), call(inside.trim())) {
            ("" | "::" | "''" | "\"\"" | "'::'" | "\"::\"", _) => Part::Text(""),
            (name, None) => Part::Variable(name),
            (_, Some((name, _))) if !functions => {
                return Err(Error::call(format!(
                    "hiera.yaml cannot call {name}(); only data can"
                )));
            }
            (_, Some(("lookup" | "hiera", key))) => Part::Lookup(key),
            (_, Some(("alias", key))) => Part::Alias(key),
            (_, Some(("scope", name))) => Part::Variable(name),
            (_, Some(("literal", text))) => Part::Text(text),
            (_, Some((name, _))) => {
                let known = ["lookup", "hiera", "alias", "scope", "literal"];
                return Err(
                    Error::call(format!("%{{...}} has no function named '{name}'"))
                        .suggest(name, known),
                );
            }
        });
        text = after;
    }
    parts.extend((!text.is_empty()).then_some(Part::Text(text)));
    Ok(parts)
}

fn call(expression: &str) -> Option<(&str, &str)> {
    let (name, quoted) = expression.strip_suffix(')')?.split_once('(')?;
    let unquote = |quote: char| {
        quoted
            .strip_prefix(quote)?
            .strip_suffix(quote)
            .filter(|it| !it.is_empty() && !it.contains(quote))
    };
    let argument = unquote('\'').or_else(|| unquote('"'))?;
    (!name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_'))
        .then_some((name, argument))
}

/// A value as it is pasted into text.
pub fn pasted(value: &Value) -> Result<String> {
    Ok(if value.is_null() {
        String::new()
    } else {
        super::key::unmark(value.clone())
            .map_err(Error::call)?
            .to_string()
    })
}

/// Expands a string of data. `lookup` answers null for a null, and "" for a missing key.
pub fn string(
    text: &str,
    scope: &Scope,
    lookup: &mut dyn FnMut(&str) -> Result<Value>,
) -> Result<Value> {
    let parts = parts(text, true)?;
    let (mut expanded, mut holds_secret) = (String::new(), false);
    let mut paste = |value: Value| {
        let plain = value.reveal();
        holds_secret |= plain != value;
        pasted(&plain)
    };
    for part in &parts {
        match part {
            Part::Alias(key) if parts.len() == 1 => return lookup(key),
            Part::Alias(_) => {
                return Err(Error::call("alias() must be the whole string")
                    .hint("use lookup() inside text"));
            }
            Part::Text(text) => expanded += text,
            Part::Variable(name) => expanded += &paste(scope.variable(name)?)?,
            Part::Lookup(key) => expanded += &paste(lookup(key)?)?,
        }
        if expanded.len() > LONGEST {
            return Err(Error::call(format!(
                "interpolation makes a string of more than {} MiB",
                LONGEST >> 20
            )));
        }
    }
    // Only the secret in it is kept out of logs: the text around that may be common words.
    Ok(if holds_secret {
        Value::Sensitive(Box::new(expanded.into()))
    } else {
        expanded.into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        const SAMPLES: &[&str] = &[
            r#"nodes/%{::trusted.certname}-%{ facts.disks.0 }%{}%{facts."a.b".'c'}"#,
            r#"%{lookup('a::b.0')} %{hiera("c")} %{scope('disks')} %{literal('%')}{x}"#,
            "%{alias('a.\"b\"')}",
        ];
        let facts = Value::from_json(r#"{"disks": ["sda"], "a.b": {"c": 1}}"#)
            .unwrap()
            .as_map()
            .cloned()
            .unwrap();
        let scope = Scope::node(
            "n1",
            &[],
            &crate::base::value::Map::new(),
            &facts,
            Some(&facts),
        );
        crate::testing::fuzz::run(SAMPLES, |text| {
            let mut lookup = |key: &str| {
                super::super::key::split(key)
                    .map(|(root, _)| root.into())
                    .map_err(Error::call)
            };
            let expanded = string(text, &scope, &mut lookup);
            assert!(
                text.contains("%{") || expanded.as_ref().is_ok_and(|it| it.as_str() == Some(text))
            );
            expanded.is_ok()
        });
    }
}
