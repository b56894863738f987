//! `%{...}` in paths and values.
//!
//! Inserted text is never scanned again. Hiera does scan it, which lets a host's fact fetch any
//! secret.

use super::scope::Scope;
use crate::base::error::{Error, Result};
use crate::base::value::Value;

const MAX_STRING_BYTES: usize = 16 << 20;

pub enum Part<'a> {
    Text(&'a str),
    Variable(&'a str),
    /// `lookup` or `hiera`.
    Lookup(&'a str),
    Alias(&'a str),
}

/// Cuts a string into plain text and expressions. Data may call functions, but a path may not.
pub fn parts(mut text: &str, allows_functions: bool) -> Result<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    while let Some((before, rest)) = text.split_once("%{")
        && let Some((inside, after)) = rest.split_once('}')
    {
        if !before.is_empty() {
            parts.push(Part::Text(before));
        }
        parts.push(expression(inside.trim(), allows_functions)?);
        text = after;
    }
    if !text.is_empty() {
        parts.push(Part::Text(text));
    }
    Ok(parts)
}

/// Reads what stands between `%{` and `}`.
fn expression(text: &str, allows_functions: bool) -> Result<Part<'_>> {
    if matches!(text, "" | "::" | "''" | "\"\"" | "'::'" | "\"::\"") {
        return Ok(Part::Text(""));
    }
    let Some((function, argument)) = split_call(text) else {
        return Ok(Part::Variable(text));
    };
    if !allows_functions {
        return Err(Error::call(format!(
            "hiera.yaml cannot call {function}(); only data can"
        )));
    }
    match function {
        "lookup" | "hiera" => Ok(Part::Lookup(argument)),
        "alias" => Ok(Part::Alias(argument)),
        "scope" => Ok(Part::Variable(argument)),
        "literal" => Ok(Part::Text(argument)),
        _ => {
            let error = Error::call(format!("%{{...}} has no function named '{function}'"));
            Err(error.suggest(function, ["lookup", "hiera", "alias", "scope", "literal"]))
        }
    }
}

/// Splits `name('argument')`, which may have double quotes too.
fn split_call(expression: &str) -> Option<(&str, &str)> {
    let (name, quoted) = expression.strip_suffix(')')?.split_once('(')?;
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return None;
    }
    let quote = if quoted.starts_with('"') { '"' } else { '\'' };
    let argument = quoted.strip_prefix(quote)?.strip_suffix(quote)?;
    if argument.is_empty() || argument.contains(quote) {
        return None;
    }
    Some((name, argument))
}

/// A value as it is pasted into text.
pub fn pasted(value: &Value) -> Result<String> {
    if value.is_null() {
        return Ok(String::new());
    }
    let plain = super::key::unmark(value.clone()).map_err(Error::call)?;
    Ok(plain.to_string())
}

/// Expands a string of data. `lookup` answers null for a null, and "" for a missing key.
pub fn string(
    text: &str,
    scope: &Scope,
    lookup: &mut dyn FnMut(&str) -> Result<Value>,
) -> Result<Value> {
    let parts = parts(text, true)?;
    let mut expanded = String::new();
    let mut holds_secret = false;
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
        if expanded.len() > MAX_STRING_BYTES {
            return Err(Error::call(format!(
                "interpolation makes a string of more than {} MiB",
                MAX_STRING_BYTES >> 20
            )));
        }
    }
    if holds_secret {
        // This is not `Value::sensitive`, which would keep the whole text out of logs. The secret
        // in it is known already, and the text around that may be common words.
        return Ok(Value::Sensitive(Box::new(expanded.into())));
    }
    Ok(expanded.into())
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
