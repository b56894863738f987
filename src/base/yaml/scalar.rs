//! The type of an unquoted scalar, by the rules of Ruby's YAML 1.1.
//!
//! Left as text on purpose: dates, symbols, base-60 numbers and numbers with commas. Ruby's reading
//! of those (`22:22` is 80520, `80,443` is 80443) is never what the author meant.

use crate::base::value::Value;

pub fn typed(text: &str) -> Value {
    if text.len() <= 5 {
        match text.to_ascii_lowercase().as_str() {
            "" | "~" | "null" => return Value::Null,
            "yes" | "true" | "on" => return Value::Bool(true),
            "no" | "false" | "off" => return Value::Bool(false),
            ".inf" | "+.inf" => return Value::Float(f64::INFINITY),
            "-.inf" => return Value::Float(f64::NEG_INFINITY),
            ".nan" => return Value::Float(f64::NAN),
            _ => {}
        }
    }
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    if let Some(number) = integer(unsigned) {
        return Value::Int(number * i128::from(sign));
    }
    if let Some(number) = float(unsigned) {
        return Value::Float(number * f64::from(sign));
    }
    text.into()
}

fn integer(text: &str) -> Option<i128> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x', ..] => (&text[2..], 16),
        [b'0', b'b', ..] => (&text[2..], 2),
        [b'0', ..] => (text, 8),
        [b'1'..=b'9', ..] if !text.split('_').any(str::is_empty) => (text, 10),
        _ => return None,
    };
    if !digits.chars().all(|c| c == '_' || c.is_digit(radix)) {
        return None;
    }
    i128::from_str_radix(&digits.replace('_', ""), radix).ok()
}

/// A float needs a dot, and its exponent needs a sign.
fn float(text: &str) -> Option<f64> {
    let (whole, rest) = text.split_once('.')?;
    let (fraction, exponent) = rest.split_once(['e', 'E']).unwrap_or((rest, "+0"));
    let is_well_formed = !whole.starts_with('_')
        && whole.chars().all(|c| c == '_' || c.is_ascii_digit())
        && fraction.chars().all(|c| c.is_ascii_digit())
        && exponent.starts_with(['-', '+']);
    if !is_well_formed {
        return None;
    }
    text.replace('_', "").parse().ok()
}
