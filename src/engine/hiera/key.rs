//! Dotted keys such as `sysctl."net.ipv4.ip_forward"` and `disks.0`.

use crate::base::value::Value;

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
    let bad = || format!("'{key}' is not a valid key: it has an empty part or a stray quote");
    let (mut segments, mut rest) = (Vec::new(), key);
    loop {
        let start = rest.trim_start();
        let (segment, after) = match start.chars().next() {
            Some(quote @ ('"' | '\'')) => {
                let (name, after) = start[1..]
                    .split_once(quote)
                    .filter(|(name, _)| !name.is_empty())
                    .ok_or_else(bad)?;
                (Segment::Name(name.to_owned()), after.trim_start())
            }
            None | Some('.') => return Err(bad()),
            Some(_) => {
                let (word, after) =
                    start.split_at(start.find(['.', '"', '\'']).unwrap_or(start.len()));
                (
                    word.trim()
                        .parse()
                        .map_or_else(|_| Segment::Name(word.trim().to_owned()), Segment::Index),
                    after,
                )
            }
        };
        segments.push(segment);
        if after.is_empty() {
            return Ok((segments.remove(0).text(), segments));
        }
        rest = after.strip_prefix('.').ok_or_else(bad)?;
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
            let entry = |(key, member): (String, Value)| match key.strip_prefix(ILLEGAL_MARK) {
                Some(word) => Err(format!(
                    "YAML reads the key `{word}` as a boolean or null; put it in quotes"
                )),
                None => Ok((
                    key.trim_start_matches(INTEGER_MARK).to_owned(),
                    unmark(member)?,
                )),
            };
            Value::Map(map.into_iter().map(entry).collect::<Result<_, _>>()?)
        }
        scalar => scalar,
    })
}
