//! YAML that every reader gives the same types. serde_yaml leaves `yes` and `on` bare, which Ruby and Go take for booleans.

use crate::base::value::{REDACTED, Value};

/// Secrets are written as they are.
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
    let entry = |(key, member): (&String, &Value)| match is_block(member) {
        true => format!("{pad}{}:\n{}", word(key), block(member, depth + 1)),
        false => format!("{pad}{}: {}\n", word(key), inline(member, depth + 1)),
    };
    let item = |item: &Value| match is_block(item) {
        true => format!("{pad}- {}", block(item, depth + 1).trim_start()),
        false => format!("{pad}- {}\n", inline(item, depth + 1)),
    };
    if let Value::Array(items) = value {
        items.iter().map(item).collect()
    } else {
        value.entries().map(entry).collect()
    }
}

fn inline(value: &Value, depth: usize) -> String {
    let is_tidy = |line: &str| {
        !line.is_empty()
            && line.trim() == line
            && line.bytes().all(|byte| (b' '..=b'~').contains(&byte))
    };
    if let Value::Float(number) = value {
        return float(*number);
    }
    match value.as_str() {
        Some(text)
            if text
                .strip_suffix('\n')
                .is_some_and(|lines| lines.split('\n').all(is_tidy)) =>
        {
            text.lines().fold("|".to_owned(), |block, line| {
                format!("{block}\n{}{line}", "  ".repeat(depth))
            })
        }
        Some(REDACTED) => REDACTED.to_owned(),
        Some(text) => word(text),
        None => value.to_json(),
    }
}

/// Ruby takes a number with an exponent for a string, unless it has a dot and the exponent has a sign.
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

/// Bare only if no reader could take it for anything but this string.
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

    proptest! {
        #![proptest_config(crate::testing::fuzz::seeded(1))]

        #[test]
        fn any_string_reads_back_as_itself(text in "yes|On|1\\.30|0644|~|(.|[-:#\n '\"a/]){0,12}|([a-z#:]{1,4}\n){1,3}") {
            let value = Value::from(map! { text.as_str() => vec![Value::from(map! { "a" => &text, "b" => vec![vec![&text]] }), 1.into()] });
            prop_assert_eq!(crate::base::yaml::parse(&super::document(&value), "t".as_ref()).unwrap(), value);
        }

        #[test]
        fn any_float_reads_back_as_itself(number in prop_oneof![any::<f64>(), Just(1e21), Just(f64::NEG_INFINITY)]) {
            let value = Value::Float(number);
            prop_assert_eq!(crate::base::yaml::parse(&super::document(&value), "t".as_ref()).unwrap(), value);
        }
    }
}
