//! Accepts a value that is written in another form than its type's, such as `"6443"` for `6443`.

use serde::de::DeserializeOwned;

use super::text::trimmed;
use crate::base::value::{Value, map};
use crate::base::yaml;

/// The value if `check` takes it, or else the first other spelling of it that `check` takes. Text
/// can stand for a list, whose items lie between the `separators`. The error is the one for the
/// value as it was given.
pub fn accept(
    given: &Value,
    separators: &[char],
    check: impl Fn(&Value) -> Result<(), String>,
) -> Result<Value, String> {
    let Err(why) = check(given) else {
        return Ok(given.clone());
    };
    for spelling in other_spellings(given, separators) {
        if !spelling.is_null() && check(&spelling).is_ok() {
            return Ok(spelling);
        }
    }
    Err(why)
}

fn other_spellings(given: &Value, separators: &[char]) -> Vec<Value> {
    let text = match trimmed(given) {
        Value::String(text) if !text.is_empty() => text,
        Value::Int(number) => return vec![number.to_string().into()],
        _ => return Vec::new(),
    };
    let lowercase = text.to_lowercase();
    let mut spellings = vec![yaml::typed(&text), lowercase.as_str().into()];
    // A leading hyphen marks a flag. It does not join two words.
    if !text.starts_with('-') {
        spellings.push(lowercase.replace('-', "_").into());
    }
    let items = text.split(separators).map(str::trim);
    spellings.push(items.filter(|item| !item.is_empty()).collect());
    spellings
}

/// Does what [`accept`] does, for one field of a struct that has `#[serde(default)]`.
pub fn accept_field<S: DeserializeOwned>(
    name: &str,
    given: &Value,
    separators: &[char],
) -> Result<Value, String> {
    let check = |value: &Value| {
        Value::from(map! { name => value }).decode::<S>()?;
        Ok(())
    };
    accept(given, separators, check).map_err(|why| for_users(name, &why))
}

/// Rewords serde's message: without the field's name in front, and without Rust's names of types.
fn for_users(field: &str, message: &str) -> String {
    let message = message.strip_prefix(field).unwrap_or(message);
    message
        .trim_start_matches([':', '.', ' '])
        .replace("usize", "a whole number")
        .replace("u32", "a whole number")
        .replace("u16", "a port")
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
