//! A file's overrides, such as `['spec']['ports'][0]['nodePort'] = 30080`. They look like Python, and are only parsed.

use crate::modules::workloads::Json;
use crate::modules::workloads::fields::scalar;

const DEEPEST: usize = 32;

/// Gives the value of a placeholder, which comes with its `@{` or `%{` and its `}`.
pub type Resolve<'a> = &'a dyn Fn(&str) -> Result<Json, String>;

/// As in Python, a missing last key is made, and a missing parent or position is an error.
pub fn apply(document: &mut Json, text: &str, resolve: Resolve) -> Result<(), String> {
    let mut parser = Parser {
        rest: text,
        resolve,
    };
    let mut path = Vec::new();
    while parser.eat("[") {
        path.push(parser.literal(0)?);
        parser.expect("]")?;
    }
    if path.is_empty() {
        return Err(parser.wanted("a path such as ['spec']['replicas']"));
    }
    parser.expect("=")?;
    let value = parser.literal(0)?;
    if !parser.rest.trim().is_empty() {
        return Err(parser.wanted("the end (nothing is evaluated)"));
    }
    let mut place = document;
    for (at, step) in path.iter().enumerate() {
        let member = match (place, step) {
            (Json::Object(map), key) => match scalar(key) {
                Some(key) if at + 1 == path.len() => Some(map.entry(key).or_insert(Json::Null)),
                key => key.and_then(|key| map.get_mut(&key)),
            },
            (Json::Array(items), index) => {
                let index = index.as_i64().map(|index| {
                    if index < 0 {
                        index + items.len() as i64
                    } else {
                        index
                    }
                });
                index.and_then(|index| items.get_mut(usize::try_from(index).ok()?))
            }
            _ => None,
        };
        let so_far = || {
            path[..=at]
                .iter()
                .map(|step| format!("[{step}]").replace('"', "'"))
                .collect::<String>()
        };
        place = member.ok_or_else(|| format!("the manifest has no {}", so_far()))?;
    }
    *place = value;
    Ok(())
}

struct Parser<'a> {
    rest: &'a str,
    resolve: Resolve<'a>,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.wanted(&format!("'{token}'")))
        }
    }

    /// It quotes little of the text, which may hold a secret.
    fn wanted(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!(
                "expected {what} at `{:.12}`",
                crate::base::value::secret::scrub(rest)
            ),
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
        if depth > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} levels deep"));
        } else if let Some(value) = self.placeholder()? {
            // Outside quotes, the text of a number is that number.
            return Ok(value.as_str().and_then(number).unwrap_or(value));
        } else if let Some(opening) = ["'", "\"", "u'", "u\""]
            .into_iter()
            .find(|opening| self.eat(opening))
        {
            return self
                .string(opening.trim_start_matches('u'))
                .map(Json::String);
        } else if self.eat("[") {
            return self
                .sequence("]", |parser| parser.literal(depth + 1))
                .map(Json::Array);
        } else if self.eat("{") {
            let pair = |parser: &mut Self| {
                let key =
                    scalar(&parser.literal(depth + 1)?).ok_or("a map's key should be text")?;
                parser.expect(":")?;
                Ok((key, parser.literal(depth + 1)?))
            };
            return self.sequence("}", pair).map(Json::from_iter);
        }
        let end = self
            .rest
            .find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c))
            .unwrap_or(self.rest.len());
        let value = match &self.rest[..end] {
            "True" | "true" => true.into(),
            "False" | "false" => false.into(),
            "None" | "null" => Json::Null,
            word => number(word).ok_or_else(|| {
                self.wanted("quoted text, a number, True, False, None, a list or a map")
            })?,
        };
        self.rest = &self.rest[end..];
        Ok(value)
    }

    fn sequence<T>(
        &mut self,
        end: &str,
        item: impl Fn(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.expect(end).map(|()| items);
            }
        }
        Ok(items)
    }

    /// A placeholder's value is text in it, whatever quotes it holds.
    fn string(&mut self, quote: &str) -> Result<String, String> {
        let mut text = String::new();
        loop {
            if let Some(rest) = self.rest.strip_prefix(quote) {
                self.rest = rest;
                return Ok(text);
            } else if let Some(value) = self.placeholder()? {
                text += scalar(&value).unwrap_or_else(|| value.to_string()).as_str();
                continue;
            }
            let mut characters = self.rest.chars();
            match characters
                .next()
                .ok_or_else(|| self.wanted("a closing quote"))?
            {
                '\\' => match characters.next() {
                    Some('n') => text.push('\n'),
                    Some('t') => text.push('\t'),
                    Some('r') => text.push('\r'),
                    Some(own @ ('\\' | '\'' | '"')) => text.push(own),
                    Some(letter @ ('x' | 'u')) => {
                        let digits: String = characters
                            .by_ref()
                            .take(if letter == 'x' { 2 } else { 4 })
                            .collect();
                        let code = u32::from_str_radix(&digits, 16)
                            .ok()
                            .and_then(char::from_u32);
                        text.push(code.ok_or_else(|| self.wanted("a character's code"))?);
                    }
                    other => text.extend(['\\'].into_iter().chain(other)),
                },
                plain => text.push(plain),
            }
            self.rest = characters.as_str();
        }
    }
}

fn number(word: &str) -> Option<Json> {
    // File modes: `0644` is octal in the Python that these were written for.
    let octal = word
        .strip_prefix("0o")
        .or(word.strip_prefix('0'))
        .and_then(|digits| i64::from_str_radix(digits, 8).ok());
    let float = || {
        word.parse()
            .ok()
            .and_then(serde_json::Number::from_f64)
            .map(Json::Number)
    };
    octal.or(word.parse().ok()).map(Json::from).or_else(float)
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
        rows.iter()
            .for_each(|(text, why)| assert!(applied(text).unwrap_err().contains(why), "{text}"));
    }

    proptest! {
        #![proptest_config(crate::testing::fuzz::seeded(1))]

        #[test]
        fn any_text_in_json_quotes_reads_back(text in "[^@%\\x08\\x0c]{0,20}") {
            prop_assert_eq!(&applied(&format!("['a']['b'] = {}", json!(text))).unwrap()["b"], &json!(text));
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
