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

/// Whether a terminal would act on a character: a control character, or one that reorders or breaks
/// the line around it.
fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes control characters, so that a terminal shows them and does not act on them. Hosts write
/// much of what is printed.
pub fn escape_controls(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '\n' | '\t' => clean.push(character),
            control if needs_escape(control) => clean.extend(control.escape_default()),
            plain => clean.push(plain),
        }
    }
    clean
}

pub fn indent(text: &str, width: usize) -> String {
    let mut indented = String::new();
    for line in text.lines() {
        if !line.is_empty() {
            indented += &format!("{:width$}{line}", "");
        }
        indented.push('\n');
    }
    indented
}

/// Escapes the characters that JSON allows unescaped, but that a terminal would act on.
pub fn escape_controls_in_json(text: String) -> String {
    let is_raw = |character: char| character >= '\x7f' && needs_escape(character);
    if !text.contains(is_raw) {
        return text;
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_raw(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Prints an answer on stdout. It may hold a secret that was asked for, but never a target's
/// password.
pub fn out(text: &str) {
    terminal::print(Outlet::Stdout, scrub_names(text));
}

/// Prints on stderr, with every known secret redacted.
pub fn err(text: &str) {
    terminal::print(Outlet::Stderr, scrub(text));
}

/// Columns without rules, so that a row can be grepped.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header.to_vec());
    for row in rows {
        table.add_row(row.iter().map(|cell| escape_controls(cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}
