//! Turns a regular expression as Ruby writes it into one for `grep -E`, which is all that a host has.

use std::iter::Peekable;
use std::str::Chars;

use crate::base::value::pattern::Pattern;

type Rest<'a> = Peekable<Chars<'a>>;

/// The result matches the same lines. What POSIX has no way to say is refused.
pub fn to_posix(pattern: &str) -> Result<String, String> {
    Pattern::new(pattern).map_err(|why| format!("is wrong: {why}"))?;
    let mut posix = String::new();
    let mut rest = pattern.chars().peekable();
    while let Some(character) = rest.next() {
        match character {
            '\\' => posix += &escape(rest.next().unwrap_or('\\'))?,
            '[' => posix += &class(&mut rest)?,
            '(' if rest.next_if_eq(&'?').is_some() => match rest.next() {
                Some(':') => posix.push('('),
                other => return Err(lacking(&format!("(?{}", other.unwrap_or(' ')))),
            },
            '{' if !rest.peek().is_some_and(char::is_ascii_digit) => posix += r"\{",
            '*' | '+' | '?' | '}' => {
                posix.push(character);
                // Whether a line matches does not depend on how greedy a repetition is.
                rest.next_if_eq(&'?');
            }
            other => posix.push(other),
        }
    }
    Ok(posix)
}

fn lacking(what: &str) -> String {
    format!("has {what}, which a host's grep does not know")
}

/// What a class such as `\d` holds, as it is written between brackets.
fn members(letter: char) -> Option<&'static str> {
    match letter {
        'd' => Some("0-9"),
        's' => Some("[:space:]"),
        'w' => Some("[:alnum:]_"),
        'h' => Some("[:xdigit:]"),
        't' => Some("\t"),
        _ => None,
    }
}

fn escape(character: char) -> Result<String, String> {
    if let Some(members) = members(character) {
        return Ok(format!("[{members}]"));
    }
    match character {
        'D' | 'S' | 'W' | 'H' => {
            let members = members(character.to_ascii_lowercase()).unwrap_or_default();
            Ok(format!("[^{members}]"))
        }
        'A' => Ok("^".into()),
        'z' | 'Z' => Ok("$".into()),
        'b' | 'B' | '.' | '[' | '(' | ')' | '*' | '+' | '?' | '{' | '|' | '^' | '$' | '\\' => {
            Ok(format!("\\{character}"))
        }
        _ if character.is_alphanumeric() => Err(lacking(&format!("\\{character}"))),
        _ => Ok(character.to_string()),
    }
}

/// Reads a class up to its closing bracket. POSIX has no escapes in one: `]` must come first, `-`
/// last, and `^` anywhere but first.
fn class(rest: &mut Rest) -> Result<String, String> {
    let negation = rest.next_if_eq(&'^').map(String::from).unwrap_or_default();
    let mut plain = String::new();
    let mut awkward = String::from_iter(rest.next_if_eq(&']'));
    let mut after_class = false;
    while let Some(character) = rest.next().filter(|it| *it != ']') {
        let is_after_class = std::mem::take(&mut after_class);
        match character {
            '\\' => match rest.next().unwrap_or('\\') {
                literal @ (']' | '[' | '^' | '-') => awkward.push(literal),
                letter if letter.is_alphanumeric() => {
                    plain += members(letter).ok_or(lacking(&format!("\\{letter} in brackets")))?;
                    after_class = true;
                }
                literal => plain.push(literal),
            },
            '[' if rest.peek() == Some(&':') => {
                plain += &format!(
                    "[{}]",
                    String::from_iter(rest.by_ref().take_while(|it| *it != ']'))
                );
                after_class = true;
            }
            '[' => return Err(lacking("brackets within brackets")),
            '-' if plain.is_empty()
                || is_after_class
                || matches!(rest.peek(), Some(']' | '\\')) =>
            {
                awkward.push('-');
            }
            '^' => awkward.push('^'),
            other if other.is_ascii() => plain.push(other),
            other => return Err(lacking(&format!("{other} in brackets"))),
        }
    }
    let only = |character: char| String::from_iter(awkward.chars().find(|it| *it == character));
    let members = [only(']'), plain, only('['), only('^'), only('-')].concat();
    Ok(match members.as_str() {
        "^" if negation.is_empty() => r"\^".into(),
        "^-" => format!("[{negation}-^]"),
        _ => format!("[{negation}{members}]"),
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn grep_finds_the_lines_that_the_pattern_matches() {
        let lines = [
            "Port 22",
            "#Port 22",
            "  port\t= 8080",
            "a.b",
            "axb",
            "a-b",
            "a]b",
            "a^b",
            "a\\b",
            "a[b",
            "path=/usr/bin",
            "x{y}",
            "aaa",
            "dd",
            "",
            "w_1",
        ];
        let patterns = [
            r"^#?Port\s+\d+$",
            r"\A\s*port\t=",
            r"a\.b",
            r"a[\]\-]b",
            r"a[\^]b",
            r"a[^\w.]b",
            r"a[\\\[]b",
            r"^(?:path|Port).*?\/",
            r"x{y}",
            r"^a{3}\z",
            r"^\S+$",
            r"^[\d]",
            r"\bport\b",
            r"^[[:upper:]]",
            r"^[\w-]+$",
            r"^$",
            r"\#",
            r"a[-^]b",
            r"\D\d$",
        ];
        for pattern in patterns {
            let mut grep = Command::new("grep");
            grep.env("LC_ALL", "C")
                .args(["-E", "--", &to_posix(pattern).unwrap()]);
            let mut grep = grep
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            writeln!(grep.stdin.take().unwrap(), "{}", lines.join("\n")).unwrap();
            let found = String::from_utf8(grep.wait_with_output().unwrap().stdout).unwrap();
            let ours = Pattern::new(pattern).unwrap();
            let expected = Vec::from_iter(lines.into_iter().filter(|line| ours.matches(line)));
            assert_eq!(Vec::from_iter(found.lines()), expected, "{pattern}");
        }
    }

    #[test]
    fn what_grep_lacks_is_refused() {
        for pattern in [r"a(?!b)", r"(?i)a", r"(a)\1", r"[\S]", r"[é]", r"(a"] {
            assert!(to_posix(pattern).is_err(), "{pattern}");
        }
    }
}
