//! Dotted keys such as `sysctl."net.ipv4.ip_forward"` and `disks.0`.

use crate::base::value::{Map, Value};

/// Hiera tells the key `80` from `"80"`. While data is inside this module, a key that is not a
/// string starts with one of these marks.
pub const INTEGER_MARK: char = '\u{0}';
pub const ILLEGAL_MARK: char = '\u{1}';

#[derive(Debug, PartialEq)]
pub enum Segment {
    Name(String),
    Index(i128),
}

impl Segment {
    pub fn text(&self) -> String {
        match self {
            Segment::Name(name) => name.clone(),
            Segment::Index(index) => index.to_string(),
        }
    }
}

/// The root of a key, and the path below it.
pub fn split(key: &str) -> Result<(String, Vec<Segment>), String> {
    if !key.contains(['.', '"', '\'']) {
        return Ok((key.to_owned(), Vec::new()));
    }
    let invalid = || format!("'{key}' is not a valid key: it has an empty part or a stray quote");
    let (root, mut rest) = first_segment(key).ok_or_else(invalid)?;
    let mut path = Vec::new();
    while !rest.is_empty() {
        let after_dot = rest.strip_prefix('.').ok_or_else(invalid)?;
        let (segment, after) = first_segment(after_dot).ok_or_else(invalid)?;
        path.push(segment);
        rest = after;
    }
    Ok((root.text(), path))
}

/// Reads a quoted name, a bare name or a number, and returns the text after it too.
fn first_segment(text: &str) -> Option<(Segment, &str)> {
    let text = text.trim_start();
    match text.chars().next()? {
        '.' => None,
        quote @ ('"' | '\'') => {
            let (name, after) = text[1..].split_once(quote)?;
            if name.is_empty() {
                return None;
            }
            Some((Segment::Name(name.to_owned()), after.trim_start()))
        }
        _ => {
            let end = text.find(['.', '"', '\'']).unwrap_or(text.len());
            let word = text[..end].trim();
            let segment = match word.parse() {
                Ok(index) => Segment::Index(index),
                Err(_) => Segment::Name(word.to_owned()),
            };
            Some((segment, &text[end..]))
        }
    }
}

/// The member at `path`, or nothing if it is absent.
pub fn dig<'a>(mut value: &'a Value, path: &[Segment]) -> Result<Option<&'a Value>, String> {
    for segment in path {
        let member = match (value, segment) {
            (Value::Null, _) => None,
            (Value::Map(map), Segment::Name(name)) => map.get(name),
            (Value::Map(map), Segment::Index(index)) => map.get(&format!("{INTEGER_MARK}{index}")),
            (Value::Array(items), Segment::Index(index)) => {
                usize::try_from(*index).ok().and_then(|at| items.get(at))
            }
            (other, _) => {
                return Err(format!(
                    "cannot look for '{}' inside a value of type {}",
                    segment.text(),
                    other.type_name()
                ));
            }
        };
        let Some(member) = member else {
            return Ok(None);
        };
        value = member;
    }
    Ok(Some(value))
}

/// Makes every key a plain string, on the way out of this module.
pub fn unmark(value: Value) -> Result<Value, String> {
    Ok(match value {
        Value::Array(items) => items.into_iter().map(unmark).collect::<Result<_, _>>()?,
        Value::Sensitive(inner) => Value::Sensitive(Box::new(unmark(*inner)?)),
        Value::Map(map) => {
            let mut plain = Map::new();
            for (key, member) in map {
                if let Some(word) = key.strip_prefix(ILLEGAL_MARK) {
                    return Err(format!(
                        "YAML reads the key `{word}` as a boolean or null; put it in quotes"
                    ));
                }
                let name = key.trim_start_matches(INTEGER_MARK);
                plain.insert(name.to_owned(), unmark(member)?);
            }
            Value::Map(plain)
        }
        scalar => scalar,
    })
}
