//! Text on its way to a terminal.

use std::io::Write;

use anstream::ColorChoice;

use crate::terminal;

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
    format!("{color}{}\x1b[0m", harmless(text))
}

/// Hosts write much of what is printed, so control characters are shown, never obeyed.
pub fn harmless(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '\n' | '\t' => clean.push(character),
            // These reorder or break the line around them.
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => clean.extend(character.escape_default()),
            control if control.is_control() => clean.extend(control.escape_default()),
            plain => clean.push(plain),
        }
    }
    clean
}

pub fn indent(text: &str, width: usize) -> String {
    text.lines().map(|line| if line.is_empty() { "\n".into() } else { format!("{:width$}{line}\n", "") }).collect()
}

/// JSON need not escape these, but a terminal would obey them.
pub fn harmless_json(text: String) -> String {
    let escape = |text: String, code: u8| text.replace(char::from(code), &format!("\\u{code:04x}"));
    if text.contains(|c| ('\x7f'..='\u{9f}').contains(&c)) { (0x7f..=0x9f).fold(text, escape) } else { text }
}

/// A closed pipe is no error: the reader has seen enough.
pub fn out(text: &str) {
    terminal::above_status(|| drop(anstream::stdout().write_all(text.as_bytes())));
}

pub fn err(text: &str) {
    terminal::above_status(|| drop(anstream::stderr().write_all(text.as_bytes())));
}

/// Columns without rules, so that a row can be grepped.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header.to_vec());
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| harmless(cell)).collect::<Vec<_>>()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}
