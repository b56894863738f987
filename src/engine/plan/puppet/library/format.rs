//! `sprintf`.

use super::numbers::{as_number, to_whole};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::plan::puppet::{mistake, text};

const WIDEST: usize = 10_000;

/// What stands between `%` and the letter.
struct Layout<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
}

pub fn sprintf(format: &str, values: Vec<Value>) -> Result<String> {
    let (mut result, mut rest, mut values) = (String::new(), format, values.into_iter());
    let unreadable = || {
        mistake(format!(
            "the format '{format:.60}' cannot be read, or is wider than {WIDEST}"
        ))
    };
    while let Some((plain, directive)) = rest.split_once('%') {
        result += plain;
        let sizes = directive.trim_start_matches(['-', '+', ' ', '0', '#']);
        let mut tail = sizes
            .trim_start_matches(|c: char| c.is_ascii_digit() || c == '.')
            .chars();
        let flags = &directive[..directive.len() - sizes.len()];
        let mut sizes = sizes[..sizes.len() - tail.as_str().len()]
            .splitn(2, '.')
            .map(|digits| {
                format!("0{digits}")
                    .parse()
                    .ok()
                    .filter(|size| *size <= WIDEST)
                    .ok_or_else(unreadable)
            });
        let layout = Layout {
            flags,
            width: sizes.next().unwrap_or(Ok(0))?,
            precision: sizes.next().transpose()?,
        };
        result += &match tail.next().ok_or_else(unreadable)? {
            '%' => "%".into(),
            letter => layout.fill(
                letter,
                &values
                    .next()
                    .ok_or_else(|| mistake("the format needs more values"))?,
            )?,
        };
        rest = tail.as_str();
    }
    Ok(result + rest)
}

impl Layout<'_> {
    fn fill(&self, letter: char, value: &Value) -> Result<String> {
        if let 's' | 'p' = letter {
            let whole = if letter == 's' {
                text::interpolated(value)
            } else {
                text::quoted(value)
            };
            return Ok(self.pad(
                whole
                    .chars()
                    .take(self.precision.unwrap_or(usize::MAX))
                    .collect(),
            ));
        }
        let number = as_number(value).ok_or_else(|| {
            mistake(format!(
                "%{letter} needs a number, not {}",
                value.type_name()
            ))
        })?;
        let (real, places) = (
            number.as_number().unwrap_or_default(),
            self.precision.unwrap_or(6),
        );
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
                (
                    "",
                    format!(
                        "{mantissa}e{:+03}",
                        exponent.parse::<i32>().unwrap_or_default()
                    ),
                )
            }
            _ => return Err(mistake(format!("%{letter} is not a supported format"))),
        };
        let sign = if real < 0.0 {
            Some("-")
        } else {
            ["+", " "]
                .into_iter()
                .find(|flag| self.flags.contains(flag))
        };
        let lead = [
            sign.unwrap_or_default(),
            if self.flags.contains('#') { base } else { "" },
        ]
        .concat();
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
