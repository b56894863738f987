//! `sprintf`.

use super::numbers::{as_number, to_whole};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::plan::puppet::{mistake, text};

const MAX_WIDTH: usize = 10_000;

/// What stands between `%` and the letter.
struct Layout<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
}

pub fn sprintf(format: &str, values: Vec<Value>) -> Result<String> {
    let mut result = String::new();
    let mut rest = format;
    let mut values = values.into_iter();
    let unreadable = || {
        mistake(format!(
            "the format '{format:.60}' cannot be read, or is wider than {MAX_WIDTH}"
        ))
    };
    while let Some((plain, directive)) = rest.split_once('%') {
        result += plain;
        let (layout, letter, after) = parse_directive(directive).ok_or_else(unreadable)?;
        if letter == '%' {
            result.push('%');
        } else {
            let value = values
                .next()
                .ok_or_else(|| mistake("the format needs more values"))?;
            result += &layout.fill(letter, &value)?;
        }
        rest = after;
    }
    Ok(result + rest)
}

/// Reads what follows a `%`. Returns the layout, the letter, and the text after the letter.
fn parse_directive(text: &str) -> Option<(Layout<'_>, char, &str)> {
    let after_flags = text.trim_start_matches(['-', '+', ' ', '0', '#']);
    let after_sizes = after_flags.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let flags = &text[..text.len() - after_flags.len()];
    let sizes = &after_flags[..after_flags.len() - after_sizes.len()];
    let (width, precision) = match sizes.split_once('.') {
        Some((width, precision)) => (parse_size(width)?, Some(parse_size(precision)?)),
        None => (parse_size(sizes)?, None),
    };
    let mut characters = after_sizes.chars();
    let letter = characters.next()?;
    let layout = Layout {
        flags,
        width,
        precision,
    };
    Some((layout, letter, characters.as_str()))
}

/// A width or precision. No digits mean zero.
fn parse_size(digits: &str) -> Option<usize> {
    if digits.is_empty() {
        return Some(0);
    }
    digits.parse().ok().filter(|size| *size <= MAX_WIDTH)
}

impl Layout<'_> {
    fn fill(&self, letter: char, value: &Value) -> Result<String> {
        if let 's' | 'p' = letter {
            let whole = if letter == 's' {
                text::interpolated(value)
            } else {
                text::quoted(value)
            };
            let limit = self.precision.unwrap_or(usize::MAX);
            return Ok(self.pad(whole.chars().take(limit).collect()));
        }
        let number = as_number(value).ok_or_else(|| {
            mistake(format!(
                "%{letter} needs a number, not {}",
                value.type_name()
            ))
        })?;
        let real = number.as_number().unwrap_or_default();
        let places = self.precision.unwrap_or(6);
        let whole = || {
            to_whole(number.clone(), f64::trunc)
                .map(|it| it.as_int().unwrap_or_default().unsigned_abs())
        };
        let least = self.precision.unwrap_or(0);
        let (base, digits) = match letter {
            'd' | 'i' => ("", format!("{:0least$}", whole()?)),
            'x' => ("0x", format!("{:0least$x}", whole()?)),
            'X' => ("0X", format!("{:0least$X}", whole()?)),
            'o' => ("0", format!("{:0least$o}", whole()?)),
            'b' => ("0b", format!("{:0least$b}", whole()?)),
            'f' => ("", format!("{:.places$}", real.abs())),
            'e' => {
                let short = format!("{:.places$e}", real.abs());
                let (mantissa, exponent) = short.split_once('e').unwrap_or((&short, ""));
                let exponent: i32 = exponent.parse().unwrap_or_default();
                ("", format!("{mantissa}e{exponent:+03}"))
            }
            _ => return Err(mistake(format!("%{letter} is not a supported format"))),
        };
        let sign = if real < 0.0 {
            "-"
        } else if self.flags.contains('+') {
            "+"
        } else if self.flags.contains(' ') {
            " "
        } else {
            ""
        };
        let prefix = if self.flags.contains('#') { base } else { "" };
        let lead = [sign, prefix].concat();
        let zeros = self.flags.contains('0') && !self.flags.contains('-');
        let room = if zeros {
            self.width.saturating_sub(lead.len())
        } else {
            0
        };
        Ok(self.pad(format!("{lead}{digits:0>room$}")))
    }

    fn pad(&self, text: String) -> String {
        let width = self.width;
        if self.flags.contains('-') {
            format!("{text:<width$}")
        } else {
            format!("{text:>width$}")
        }
    }
}
