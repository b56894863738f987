//! What an attribute takes, and the one form in which it is kept.

use crate::base::value::binary::Binary;
use crate::base::value::{REDACTED, Value};
use crate::base::yaml;
use crate::engine::transport::quote;

#[derive(Clone, Copy)]
pub enum Shape {
    Text,
    /// Text without a line break.
    Line,
    /// Text, or a binary secret.
    Content,
    /// An absolute path.
    Path,
    /// The name of a user, group, package, service or host.
    Name,
    Flag,
    Number,
    Mode,
    Pattern,
    /// One of these.
    Word(&'static [&'static str]),
    /// Shell code, or a list of words.
    Command,
    Data,
    Texts,
    Lines,
    Paths,
    Numbers,
    Commands,
    /// A list, which text may also give with commas or spaces between the items.
    Names,
    /// A list, which text may also give with spaces between the items.
    Words,
}

/// The reason for a refusal follows the attribute's name in a sentence.
type Read<T> = Result<T, String>;

impl Shape {
    /// The value as a string, or for a list as an array of strings. Data and binary content stay as
    /// they are.
    pub fn read(self, given: &Value) -> Read<Value> {
        if let Shape::Content = self
            && Binary::bytes_of(given).is_some()
        {
            return Ok(given.clone());
        }
        let revealed = given.reveal();
        let each = |shape: Shape, items: &[Value]| items.iter().map(|it| shape.read(it)).collect();
        match self {
            Shape::Data if revealed.as_map().is_some() => Ok(given.clone()),
            Shape::Data => Err(format!("should be a map, not {}", revealed.type_name())),
            Shape::Texts => each(Shape::Text, &revealed.flatten()),
            Shape::Lines => each(Shape::Line, &revealed.flatten()),
            Shape::Paths => each(Shape::Path, &revealed.flatten()),
            Shape::Numbers => each(Shape::Number, &revealed.flatten()),
            Shape::Commands => each(Shape::Command, revealed.items()),
            Shape::Names => each(Shape::Name, &split(&revealed, &[',', ' '])?),
            Shape::Words => each(Shape::Line, &split(&revealed, &[' ', '\t'])?),
            Shape::Command if matches!(revealed, Value::Array(_)) => {
                let words = Shape::Texts.read(&revealed)?.texts();
                Shape::Command.read(&quote::join(words).into())
            }
            Shape::Mode if revealed.as_number().is_some() => {
                Err("should be in quotes, as in \"0644\"".into())
            }
            _ => self.read_text(text_of(&revealed)?).map(Value::from),
        }
    }

    fn read_text(self, text: String) -> Read<String> {
        let word = text.trim();
        match self {
            Shape::Content => return Ok(text),
            _ if text.contains('\0') => return Err("holds a NUL character".into()),
            Shape::Command if word.is_empty() => return Err("is empty".into()),
            Shape::Text | Shape::Command => return Ok(text),
            _ => {}
        }
        // A block of YAML, and the output of a command, end with a line break.
        let line = text.trim_end_matches(['\r', '\n']);
        if line.contains(['\r', '\n']) {
            return Err("should be one line".into());
        }
        match self {
            Shape::Path => tidy_path(line),
            Shape::Name => name(word),
            Shape::Flag => match yaml::typed(&word.to_lowercase()) {
                Value::Bool(flag) => Ok(flag.to_string()),
                _ => Err(format!("should be true or false, not '{word}'")),
            },
            Shape::Number => match word.parse::<u32>() {
                Ok(number) => Ok(number.to_string()),
                Err(_) => Err(format!("should be a whole number, not '{word}'")),
            },
            Shape::Mode => mode(word),
            Shape::Word(words) => match words.iter().find(|it| it.eq_ignore_ascii_case(word)) {
                Some(known) => Ok((*known).to_owned()),
                None => Err(format!(
                    "should be one of {}, not '{word}'",
                    words.join(", ")
                )),
            },
            Shape::Pattern => super::prepare::pattern::to_posix(line),
            _ => Ok(line.to_owned()),
        }
    }
}

fn text_of(value: &Value) -> Read<String> {
    match value {
        Value::String(text) if text.contains(REDACTED) => Err(format!(
            "has a secret that was pasted into it as '{REDACTED}'; paste secret.unwrap"
        )),
        Value::String(_) | Value::Int(_) | Value::Bool(_) => Ok(value.to_string()),
        // 1.10 would be written as 1.1.
        Value::Float(_) => Err("should be in quotes, so that it keeps all its digits".into()),
        other => Err(format!("should be text, not {}", other.type_name())),
    }
}

/// The items of a list, each cut at the separators.
fn split(list: &Value, separators: &[char]) -> Read<Vec<Value>> {
    let mut items = Vec::new();
    for item in list.flatten() {
        let text = text_of(&item)?;
        let pieces = text.trim().split(separators).filter(|it| !it.is_empty());
        items.extend(pieces.map(Value::from));
    }
    Ok(items)
}

/// The path without empty steps, `.` or a final slash, so that equal paths compare as equal.
pub fn tidy_path(path: &str) -> Read<String> {
    if !path.starts_with('/') {
        return Err(format!("should be an absolute path, not '{path}'"));
    }
    let steps = path.split('/').filter(|step| !["", "."].contains(step));
    let steps: Vec<&str> = steps.collect();
    if steps.contains(&"..") {
        return Err(format!("should be a path without '..', not '{path}'"));
    }
    Ok(format!("/{}", steps.join("/")))
}

fn name(word: &str) -> Read<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.:@+-".contains(c);
    let starts_well = word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    if starts_well && word.chars().all(is_allowed) {
        return Ok(word.to_owned());
    }
    Err(format!(
        "should be a name of letters, digits and _.:@+-, not '{word}'"
    ))
}

/// An octal mode as `stat` prints it, or a symbolic one as it is.
fn mode(word: &str) -> Read<String> {
    if (3..=5).contains(&word.len())
        && word.bytes().all(|byte| byte.is_ascii_digit())
        && let Ok(bits @ 0..=0o7777) = u32::from_str_radix(word, 8)
    {
        return Ok(format!("{bits:o}"));
    }
    let is_clause = |clause: &str| {
        let change = clause.trim_start_matches(['u', 'g', 'o', 'a']);
        change.starts_with(['+', '-', '=']) && change.chars().all(|c| "+-=rwxXstugo".contains(c))
    };
    if word.split(',').all(is_clause) {
        return Ok(word.to_owned());
    }
    Err(format!(
        "should be such as \"0644\" or \"u=rw,go=r\", not '{word}'"
    ))
}
