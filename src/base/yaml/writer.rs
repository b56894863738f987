//! Writes YAML to which every reader gives the same types. serde_yaml leaves `yes` and `on` bare,
//! which Ruby and Go take for booleans.

use crate::base::value::{REDACTED, Value};

/// Writes a whole document. Secrets are written as they are.
pub fn document(value: &Value) -> String {
    match value.reveal() {
        nested if is_block(&nested) => block(&nested, 0),
        scalar => inline(&scalar, 1) + "\n",
    }
}

fn is_block(value: &Value) -> bool {
    matches!(value, Value::Map(map) if !map.is_empty())
        || matches!(value, Value::Array(items) if !items.is_empty())
}

fn block(value: &Value, depth: usize) -> String {
    let pad = "  ".repeat(depth);
    let mut text = String::new();
    if let Value::Array(items) = value {
        for item in items {
            if is_block(item) {
                text += &format!("{pad}- {}", block(item, depth + 1).trim_start());
            } else {
                text += &format!("{pad}- {}\n", inline(item, depth + 1));
            }
        }
    }
    for (key, member) in value.entries() {
        if is_block(member) {
            text += &format!("{pad}{}:\n{}", word(key), block(member, depth + 1));
        } else {
            text += &format!("{pad}{}: {}\n", word(key), inline(member, depth + 1));
        }
    }
    text
}

fn inline(value: &Value, depth: usize) -> String {
    match value {
        Value::Float(number) => float(*number),
        Value::String(text) if fits_literal_block(text) => literal_block(text, depth),
        Value::String(text) if text == REDACTED => text.clone(),
        Value::String(text) => word(text),
        other => other.to_json(),
    }
}

/// Whether the text is whole lines of printable ASCII, none of them empty or padded.
fn fits_literal_block(text: &str) -> bool {
    let is_tidy = |line: &str| {
        !line.is_empty() && line.trim() == line && line.chars().all(|c| matches!(c, ' '..='~'))
    };
    text.strip_suffix('\n')
        .is_some_and(|lines| lines.split('\n').all(is_tidy))
}

fn literal_block(text: &str, depth: usize) -> String {
    let pad = "  ".repeat(depth);
    let mut block = "|".to_owned();
    for line in text.lines() {
        block += &format!("\n{pad}{line}");
    }
    block
}

/// Writes an exponent with a dot before it and a sign in it, or Ruby would read a string.
fn float(number: f64) -> String {
    if number.is_nan() {
        return ".nan".to_owned();
    }
    let text = format!("{number:?}").replace("inf", ".inf");
    let Some((digits, exponent)) = text.split_once('e') else {
        return text;
    };
    let fraction = if digits.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with('-') { "" } else { "+" };
    format!("{digits}{fraction}e{sign}{exponent}")
}

/// Writes a string in quotes, or bare if no reader could take it for anything else.
fn word(text: &str) -> String {
    let is_bare = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-./:".contains(&byte))
        && !text.ends_with(':')
        && text.len() > 1
        && super::typed(text).as_str().is_some();
    // YAML takes some characters that JSON leaves alone for line breaks, or refuses them.
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        plain => plain.to_string(),
    };
    if is_bare {
        text.to_owned()
    } else {
        Value::from(text).to_json().chars().map(escape).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::base::value::{Value, map};

    fn write_and_read(value: &Value) -> Value {
        crate::base::yaml::parse(&super::document(value), "t".as_ref()).unwrap()
    }

    proptest! {
        #![proptest_config(crate::testing::fuzz::seeded(1))]

        #[test]
        fn any_string_reads_back_as_itself(
            text in "yes|On|1\\.30|0644|~|(.|[-:#\n '\"a/]){0,12}|([a-z#:]{1,4}\n){1,3}"
        ) {
            let inner = Value::from(map! { "a" => &text, "b" => vec![vec![&text]] });
            let value = Value::from(map! { text.as_str() => vec![inner, 1.into()] });
            prop_assert_eq!(write_and_read(&value), value);
        }

        #[test]
        fn any_float_reads_back_as_itself(
            number in prop_oneof![any::<f64>(), Just(1e21), Just(f64::NEG_INFINITY)]
        ) {
            let value = Value::Float(number);
            prop_assert_eq!(write_and_read(&value), value);
        }
    }
}
