//! Text on its way to a terminal.

use anstream::ColorChoice;

use crate::base::terminal::{self, Outlet};
use crate::base::value::secret::{scrub, scrub_names};

pub const BOLD: &str = "\x1b[1m";
pub const DIM: &str = "\x1b[2m";
pub const RED: &str = "\x1b[31m";
pub const GREEN: &str = "\x1b[32m";
pub const YELLOW: &str = "\x1b[33m";

/// Colours are stripped on the way out unless a terminal wants them.
pub fn set_color(wanted: Option<bool>) {
    if wanted == Some(false) {
        ColorChoice::Never.write_global();
    }
}

pub fn paint(color: &str, text: &str) -> String {
    format!("{color}{}\x1b[0m", escape_controls(text))
}

/// Control characters, and those that reorder or break the line around them.
fn is_obeyed(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Hosts write much of what is printed, so control characters are shown, never obeyed.
pub fn escape_controls(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '\n' | '\t' => clean.push(character),
            unsafe_one if is_obeyed(unsafe_one) => clean.extend(unsafe_one.escape_default()),
            plain => clean.push(plain),
        }
    }
    clean
}

pub fn indent(text: &str, width: usize) -> String {
    text.lines()
        .map(|line| {
            if line.is_empty() {
                "\n".into()
            } else {
                format!("{:width$}{line}\n", "")
            }
        })
        .collect()
}

/// JSON need not escape these, but a terminal would obey them.
pub fn escape_controls_in_json(text: String) -> String {
    let is_raw = |character: char| character >= '\x7f' && is_obeyed(character);
    if !text.contains(is_raw) {
        return text;
    }
    text.chars()
        .map(|it| {
            if is_raw(it) {
                format!("\\u{:04x}", u32::from(it))
            } else {
                it.to_string()
            }
        })
        .collect()
}

/// An answer, which may hold a secret that was asked for. A target's password never is one.
pub fn out(text: &str) {
    terminal::print(Outlet::Stdout, scrub_names(text));
}

/// Everything else goes this way, and holds no secret.
pub fn err(text: &str) {
    terminal::print(Outlet::Stderr, scrub(text));
}

/// Columns without rules, so that a row can be grepped.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header.to_vec());
    table.add_rows(rows.into_iter().map(|row| {
        row.iter()
            .map(|cell| escape_controls(cell))
            .collect::<Vec<_>>()
    }));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}
