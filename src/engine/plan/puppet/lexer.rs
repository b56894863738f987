//! Reads tokens as the parser asks for them, since what `/`, `[` and `"` mean depends on where they
//! stand.

use std::collections::HashMap;

use super::Source;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::base::value::literal::split_at_unescaped;
use crate::base::value::pattern::Pattern;
use crate::engine::plan::INVALID;

/// A symbol is never read as the start of one of these.
const PAIRS: [&str; 10] = ["==", "=~", "=>", "!=", "!~", "<=", ">=", "<<", ">>", "->"];

pub struct Lexer<'a> {
    pub source: &'a Source,
    pub at: usize,
    /// For the end of each line that opens heredocs, where the code goes on after their texts.
    pub heredocs: HashMap<usize, usize>,
}

fn in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The name, such as `a::b`, at the start of `text`.
pub fn name_at(text: &str) -> &str {
    let mut rest = text.trim_start_matches(in_word);
    while let Some(more) = rest
        .strip_prefix("::")
        .filter(|more| more.starts_with(in_word))
    {
        rest = more.trim_start_matches(in_word);
    }
    &text[..text.len() - rest.len()]
}

/// A number as Puppet writes it, with an optional sign: decimal, `0x` hexadecimal, `0` octal or
/// floating point.
pub fn number(text: &str) -> Option<Value> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let sign = &text[..text.len() - digits.len()];
    let (body, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => (&digits[2..], 2),
        [b'0'..=b'9', ..] if digits.contains(['.', 'e', 'E']) => {
            return text
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .map(Value::Float);
        }
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    // `from_str_radix` would take a second sign.
    if !body.starts_with(in_word) {
        return None;
    }
    let whole = i64::from_str_radix(&format!("{sign}{body}"), radix).ok()?;
    Some(whole.into())
}

impl<'a> Lexer<'a> {
    pub fn rest(&self) -> &'a str {
        &self.source.text[self.at..]
    }

    /// What follows any white space and comments.
    pub fn ahead(&self) -> &'a str {
        let whole = &self.source.text;
        let mut rest = self.rest();
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
            if let Some(next_line) = rest.strip_prefix('\n') {
                let resumed = self.heredocs.get(&(whole.len() - rest.len()));
                rest = resumed.map_or(next_line, |at| &whole[*at..]);
            } else if let Some(inside) = rest.strip_prefix("/*")
                && let Some((_, after)) = inside.split_once("*/")
            {
                rest = after;
            } else if rest.starts_with('#') {
                rest = rest.trim_start_matches(|c| c != '\n');
            } else {
                return rest;
            }
        }
    }

    /// Moves to the next token, and returns its place.
    pub fn skip(&mut self) -> usize {
        self.move_to(self.ahead());
        self.at
    }

    pub fn move_to(&mut self, rest: &str) {
        self.at = self.source.text.len() - rest.len();
    }

    pub fn problem(&self, what: impl Into<String>) -> Error {
        self.source.locate(
            Error::new(INVALID, what),
            self.source.text.len() - self.ahead().len(),
        )
    }

    pub fn expected(&self, wanted: &str) -> Error {
        match self.ahead().split_whitespace().next() {
            Some(found) => self.problem(format!(
                "syntax error: expected {wanted}, found '{found:.20}'"
            )),
            None => self.problem(format!(
                "syntax error: expected {wanted}, but the code ends"
            )),
        }
    }

    /// Whether a keyword or symbol is next.
    pub fn sees(&self, token: &str) -> bool {
        let ahead = self.ahead();
        if token.starts_with(in_word) {
            return name_at(ahead) == token;
        }
        let is_other_pair = |pair: &&str| *pair != token && ahead.starts_with(pair);
        ahead.starts_with(token) && !PAIRS.iter().any(is_other_pair)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let seen = self.sees(token);
        if seen {
            self.at = self.skip() + token.len();
        }
        seen
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.expected(&format!("'{token}'")))
        }
    }

    /// Takes the `(` of a call, if it is next on this line. On a line of its own, a parenthesis
    /// starts a new statement.
    pub fn opens_arguments(&mut self) -> bool {
        self.rest().trim_start_matches([' ', '\t']).starts_with('(') && self.eat("(")
    }

    /// Takes the name that starts right here. It is empty if there is none.
    pub fn name(&mut self) -> &'a str {
        let name = name_at(self.rest());
        self.at += name.len();
        name
    }

    /// Takes a name that may hold hyphens.
    pub fn word(&mut self) -> &'a str {
        let start = self.at;
        while !self.name().is_empty()
            && self
                .rest()
                .strip_prefix('-')
                .is_some_and(|more| more.starts_with(in_word))
        {
            self.at += 1;
        }
        &self.source.text[start..self.at]
    }

    pub fn number(&mut self) -> Result<Value> {
        let text = self.rest();
        let mut end = name_at(text).len();
        let starts_with_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
        if let Some(fraction) = text[end..].strip_prefix('.')
            && starts_with_digit(fraction)
        {
            end += 1 + name_at(fraction).len();
        }
        let awaits_exponent = text[..end].ends_with(['e', 'E']) && !text.starts_with("0x");
        if awaits_exponent
            && let Some(exponent) = text[end..].strip_prefix(['-', '+'])
            && starts_with_digit(exponent)
        {
            end += 1 + name_at(exponent).len();
        }
        let value = number(&text[..end]).ok_or_else(|| {
            self.problem(format!(
                "'{:.30}' is not a number that fits 64 bits",
                &text[..end]
            ))
        })?;
        self.at += end;
        Ok(value)
    }

    /// The text between the `mark` that is next and the one that closes it, with its escapes kept.
    pub fn enclosed(&mut self, mark: char) -> Result<&'a str> {
        let (body, rest) = split_at_unescaped(&self.rest()[1..], mark)
            .ok_or_else(|| self.problem(format!("syntax error: a closing {mark} is missing")))?;
        self.move_to(rest);
        Ok(body)
    }

    pub fn single_quoted(&mut self) -> Result<Value> {
        let pieces: Vec<String> = self
            .enclosed('\'')?
            .split("\\\\")
            .map(|piece| piece.replace("\\'", "'"))
            .collect();
        Ok(pieces.join("\\").into())
    }

    pub fn regex(&mut self) -> Result<Value> {
        let source = self.enclosed('/')?.replace("\\/", "/");
        Pattern::new(&source)
            .map(Value::object)
            .map_err(|why| self.problem(why))
    }

    /// Takes the text after a backslash, and returns the character that it stands for. An unknown
    /// escape keeps its backslash.
    pub fn escape(&mut self) -> char {
        if let Some((character, after)) = unicode_escape(self.rest()) {
            self.move_to(after);
            return character;
        }
        let character = match self.rest().chars().next() {
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('s') => ' ',
            Some(itself @ ('$' | '"' | '\'' | '\\')) => itself,
            _ => return '\\',
        };
        self.at += 1;
        character
    }
}

/// The character that a leading `u{e9}` or `u00e9` stands for, and the text after that.
fn unicode_escape(text: &str) -> Option<(char, &str)> {
    let braced = text
        .strip_prefix("u{")
        .and_then(|inside| inside.split_once('}'));
    let (digits, after) = match braced {
        Some(parts) => parts,
        None => text.strip_prefix('u')?.split_at_checked(4)?,
    };
    let code = u32::from_str_radix(digits, 16).ok()?;
    Some((char::from_u32(code)?, after))
}
