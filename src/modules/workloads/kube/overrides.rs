//! Applies a file's overrides, such as `['spec']['ports'][0]['nodePort'] = 30080`.
//!
//! They look like Python, but they are only parsed, and nothing is evaluated.

use std::str::Chars;

use crate::base::error::Result;
use crate::base::value::secret::scrub;
use crate::modules::workloads::json::{Json, scalar};

const MAX_DEPTH: usize = 32;

/// Gives the value of a placeholder, which comes with its `@{` or `%{` and its `}`.
pub type Resolve<'a> = &'a dyn Fn(&str) -> Result<Json, String>;

/// Applies one override. As in Python, a missing last key is made, and a missing parent or position
/// is an error.
pub fn apply(document: &mut Json, text: &str, resolve: Resolve) -> Result<(), String> {
    let mut parser = Parser {
        rest: text,
        resolve,
    };
    let (path, value) = parser.assignment()?;
    let mut place = document;
    for (at, step) in path.iter().enumerate() {
        let is_last = at + 1 == path.len();
        let Some(member) = member_of(place, step, is_last) else {
            return Err(format!("the manifest has no {}", show_path(&path[..=at])));
        };
        place = member;
    }
    *place = value;
    Ok(())
}

/// The member of a map, or the item of a list. A negative position counts from the end.
fn member_of<'a>(parent: &'a mut Json, step: &Json, may_add: bool) -> Option<&'a mut Json> {
    match parent {
        Json::Object(map) => {
            let key = scalar(step)?;
            if may_add {
                Some(map.entry(key).or_insert(Json::Null))
            } else {
                map.get_mut(&key)
            }
        }
        Json::Array(items) => {
            let mut index = step.as_i64()?;
            if index < 0 {
                index += items.len() as i64;
            }
            items.get_mut(usize::try_from(index).ok()?)
        }
        _ => None,
    }
}

fn show_path(path: &[Json]) -> String {
    let text: String = path.iter().map(|step| format!("[{step}]")).collect();
    text.replace('"', "'")
}

struct Parser<'a> {
    rest: &'a str,
    resolve: Resolve<'a>,
}

impl Parser<'_> {
    /// Reads a whole override, and returns its path and its value.
    fn assignment(&mut self) -> Result<(Vec<Json>, Json), String> {
        let mut path = Vec::new();
        while self.eat("[") {
            path.push(self.literal(0)?);
            self.expect("]")?;
        }
        if path.is_empty() {
            return Err(self.expected("a path such as ['spec']['replicas']"));
        }
        self.expect("=")?;
        let value = self.literal(0)?;
        if !self.rest.trim().is_empty() {
            return Err(self.expected("the end (nothing is evaluated)"));
        }
        Ok((path, value))
    }

    /// Skips white space, and then the token if it comes next.
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(token) else {
            return false;
        };
        self.rest = rest;
        true
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.expected(&format!("'{token}'")))
        }
    }

    /// The message of a syntax error. It quotes little of the text, which may hold a secret.
    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{:.12}`", scrub(rest)),
        }
    }

    fn placeholder(&mut self) -> Result<Option<Json>, String> {
        if !self.rest.starts_with("@{") && !self.rest.starts_with("%{") {
            return Ok(None);
        }
        let Some(end) = self.rest.find('}') else {
            return Ok(None);
        };
        let (whole, rest) = self.rest.split_at(end + 1);
        self.rest = rest;
        (self.resolve)(whole).map(Some)
    }

    fn literal(&mut self, depth: usize) -> Result<Json, String> {
        self.rest = self.rest.trim_start();
        if depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
        }
        if let Some(value) = self.placeholder()? {
            // Outside quotes, the text of a number is that number.
            return Ok(value.as_str().and_then(number).unwrap_or(value));
        }
        for opening in ["'", "\"", "u'", "u\""] {
            if self.eat(opening) {
                let quote = opening.trim_start_matches('u');
                return self.string(quote).map(Json::String);
            }
        }
        if self.eat("[") {
            let list = self.sequence("]", |parser| parser.literal(depth + 1))?;
            return Ok(Json::Array(list));
        }
        if self.eat("{") {
            let pairs = self.sequence("}", |parser| parser.pair(depth + 1))?;
            return Ok(Json::from_iter(pairs));
        }
        self.word()
    }

    /// Reads one `key: value` of a map.
    fn pair(&mut self, depth: usize) -> Result<(String, Json), String> {
        let key = scalar(&self.literal(depth)?).ok_or("a map's key should be text")?;
        self.expect(":")?;
        let value = self.literal(depth)?;
        Ok((key, value))
    }

    /// Reads a number, a boolean or null.
    fn word(&mut self) -> Result<Json, String> {
        let ends_word = |c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c);
        let end = self.rest.find(ends_word).unwrap_or(self.rest.len());
        let value = match &self.rest[..end] {
            "True" | "true" => true.into(),
            "False" | "false" => false.into(),
            "None" | "null" => Json::Null,
            word => number(word).ok_or_else(|| {
                self.expected("quoted text, a number, True, False, None, a list or a map")
            })?,
        };
        self.rest = &self.rest[end..];
        Ok(value)
    }

    /// Reads items that commas separate, up to the `end` token.
    fn sequence<T>(
        &mut self,
        end: &str,
        item: impl Fn(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.eat(",") {
                self.expect(end)?;
                break;
            }
        }
        Ok(items)
    }

    /// Reads text up to its closing quote. A placeholder's value becomes a part of the text,
    /// whatever quotes it holds.
    fn string(&mut self, quote: &str) -> Result<String, String> {
        let mut text = String::new();
        loop {
            if let Some(rest) = self.rest.strip_prefix(quote) {
                self.rest = rest;
                return Ok(text);
            }
            if let Some(value) = self.placeholder()? {
                text.push_str(&scalar(&value).unwrap_or_else(|| value.to_string()));
                continue;
            }
            let mut characters = self.rest.chars();
            match characters.next() {
                None => return Err(self.expected("a closing quote")),
                Some('\\') => self.escape(&mut characters, &mut text)?,
                Some(plain) => text.push(plain),
            }
            self.rest = characters.as_str();
        }
    }

    /// Reads what follows a backslash into `text`. An unknown escape keeps its backslash.
    fn escape(&self, characters: &mut Chars, text: &mut String) -> Result<(), String> {
        match characters.next() {
            Some('n') => text.push('\n'),
            Some('t') => text.push('\t'),
            Some('r') => text.push('\r'),
            Some(itself @ ('\\' | '\'' | '"')) => text.push(itself),
            Some(letter @ ('x' | 'u')) => {
                let length = if letter == 'x' { 2 } else { 4 };
                let digits: String = characters.take(length).collect();
                let code = u32::from_str_radix(&digits, 16).ok();
                let Some(character) = code.and_then(char::from_u32) else {
                    return Err(self.expected("a character's code"));
                };
                text.push(character);
            }
            Some(other) => {
                text.push('\\');
                text.push(other);
            }
            None => text.push('\\'),
        }
        Ok(())
    }
}

fn number(word: &str) -> Option<Json> {
    // A file mode such as `0644` is octal in the Python that overrides were written for.
    if let Some(digits) = word.strip_prefix("0o").or(word.strip_prefix('0'))
        && let Ok(octal) = i64::from_str_radix(digits, 8)
    {
        return Some(octal.into());
    }
    if let Ok(whole) = word.parse::<i64>() {
        return Some(whole.into());
    }
    let float: f64 = word.parse().ok()?;
    serde_json::Number::from_f64(float).map(Json::Number)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn applied(text: &str) -> Result<Json, String> {
        let mut document = json!({"a": {"list": [1, 2]}});
        let resolve = |whole: &str| {
            Ok(if whole == "@{db,port}" {
                json!("5432")
            } else {
                json!("it's")
            })
        };
        apply(&mut document, text, &resolve).map(|()| document["a"].clone())
    }

    #[test]
    fn the_literal_sets_the_type() {
        let rows = [
            ("'80'", json!("80")),
            ("80", json!(80)),
            ("-1.5", json!(-1.5)),
            ("0644", json!(420)),
            ("True", json!(true)),
            ("None", json!(null)),
            (r#"u"a = ']'\n\x41""#, json!("a = ']'\nA")),
            ("[1, {'k': [], },]", json!([1, {"k": []}])),
            ("@{db,port}", json!(5432)),
            ("'@{db,port} %{node.id}'", json!("5432 it's")),
        ];
        for (literal, expected) in rows {
            assert_eq!(
                applied(&format!(" ['a'] [\"new\"]={literal} ")).unwrap()["new"],
                expected,
                "{literal}"
            );
        }
        assert_eq!(
            applied("['a']['list'][-1] = 9").unwrap(),
            json!({"list": [1, 9]})
        );
    }

    #[test]
    fn code_missing_parents_and_missing_positions_are_refused() {
        let rows = [
            ("['a']['b']['c'] = 1", "has no ['a']['b']"),
            ("['a']['list'][2] = 1", "has no ['a']['list'][2]"),
            ("['a']['b'] = len('x')", "expected quoted text"),
            ("['a']['b'] = 1 + 1", "nothing is evaluated"),
            ("['a']['b'] = 'open", "a closing quote"),
            ("a.b = 1", "a path such as"),
            (
                &format!("['a'] = {}", "[".repeat(9999)),
                "nested more than 32",
            ),
        ];
        for (text, why) in rows {
            assert!(applied(text).unwrap_err().contains(why), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::fuzz::seeded(1))]

        #[test]
        fn any_text_in_json_quotes_reads_back(text in "[^@%\\x08\\x0c]{0,20}") {
            let result = applied(&format!("['a']['b'] = {}", json!(text))).unwrap();
            prop_assert_eq!(&result["b"], &json!(text));
        }
    }

    #[test]
    fn fuzz() {
        const SAMPLES: &[&str] = &[
            r#"['a']["new"] = [1, -0.5e3, 0644, True, None, {'k': u"a\n\x41\u00e9", },]"#,
            "['a']['list'][-1] = '@{db,port} %{node.id}'",
            "['a']['b'] = @{db,port}",
        ];
        crate::testing::fuzz::run(SAMPLES, |text| applied(text).is_ok());
    }
}
