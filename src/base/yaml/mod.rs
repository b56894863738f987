//! YAML, read as Ruby reads it, because users' files were written for Bolt and Hiera.
//!
//! serde_yaml forgets whether a scalar was quoted, which decides both its type and, in a YAML plan,
//! whether it is evaluated. So reading goes through an event parser.

mod reader;
mod scalar;
pub mod writer;

use std::path::Path;

pub use granit_parser::ScalarKind as Style;
pub use scalar::typed;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Value};

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub line: usize,
}

/// Aliases and `<<` are already expanded, and of two equal keys the last is kept.
#[derive(Clone, Debug)]
pub enum Kind {
    Scalar(String, Style),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    /// The first document of `text`. `origin` names it in errors.
    pub fn parse(text: &str, origin: &Path) -> Result<Node> {
        Ok(Node::parse_noting_losses(text, origin)?.0)
    }

    /// Also returns an error for each part that is lost: a repeated key, or a second document.
    pub fn parse_noting_losses(text: &str, origin: &Path) -> Result<(Node, Vec<Error>)> {
        reader::first_document(text, origin)
    }

    /// Fails if a part of the text would be lost.
    pub fn parse_strictly(text: &str, origin: &Path) -> Result<Node> {
        let (node, losses) = Node::parse_noting_losses(text, origin)?;
        Error::all(losses)?;
        Ok(node)
    }

    pub fn entries(&self) -> &[(Node, Node)] {
        if let Kind::Map(entries) = &self.kind {
            entries
        } else {
            &[]
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()
            .iter()
            .find(|(name, _)| name.text() == key)
            .map(|(_, value)| value)
    }

    /// A scalar as it was written, whatever its type.
    pub fn text(&self) -> &str {
        if let Kind::Scalar(text, _) = &self.kind {
            text
        } else {
            ""
        }
    }

    /// Finds the line that some words are about. It descends into the item or entry that holds
    /// the most of them, and returns the line of the last word there.
    pub fn line_of(&self, words: &[&str]) -> Option<usize> {
        let parts: Vec<Vec<&Node>> = match &self.kind {
            Kind::Scalar(text, _) => return words.contains(&text.as_str()).then_some(self.line),
            Kind::List(items) => items.iter().map(|item| vec![item]).collect(),
            Kind::Map(entries) => entries
                .iter()
                .map(|(key, value)| vec![key, value])
                .collect(),
        };
        let held = |nodes: &[&Node]| -> Vec<&str> {
            let is_held = |word: &&str| nodes.iter().any(|node| node.holds(word));
            words.iter().copied().filter(is_held).collect()
        };
        let wanted = held(&[self]);
        let last = *wanted.last()?;
        let fullest = parts
            .iter()
            .rev()
            .filter(|part| held(part).contains(&last))
            .max_by_key(|part| held(part).len())?;
        let node = fullest.iter().find(|node| node.holds(last))?;
        node.line_of(&wanted)
    }

    /// Whether some key or scalar in it is this word.
    pub fn holds(&self, word: &str) -> bool {
        match &self.kind {
            Kind::Scalar(text, _) => text == word,
            Kind::List(items) => items.iter().any(|item| item.holds(word)),
            Kind::Map(entries) => entries
                .iter()
                .any(|(key, value)| key.holds(word) || value.holds(word)),
        }
    }

    /// Its value, but a number that would print differently stays the text that was typed.
    pub fn to_spelt_value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(text, _) if self.to_value().is_respelt(text) => text.into(),
            Kind::Scalar(..) => self.to_value(),
            Kind::List(items) => items.iter().map(Node::to_spelt_value).collect(),
            Kind::Map(_) => Value::Map(self.to_map_with(Node::to_spelt_value)),
        }
    }

    pub fn to_value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(text, Style::Plain) => scalar::typed(text),
            Kind::Scalar(text, _) => text.into(),
            Kind::List(items) => items.iter().map(Node::to_value).collect(),
            Kind::Map(_) => Value::Map(self.to_map_with(Node::to_value)),
        }
    }

    /// The entries of a map, with each key as it was written and each value converted.
    pub fn to_map_with(&self, convert: fn(&Node) -> Value) -> Map {
        let entries = self.entries().iter();
        entries
            .map(|(key, value)| (key.text().to_owned(), convert(value)))
            .collect()
    }
}

pub fn parse(text: &str, origin: &Path) -> Result<Value> {
    Ok(Node::parse(text, origin)?.to_value())
}

pub fn parse_strictly(text: &str, origin: &Path) -> Result<Value> {
    Ok(Node::parse_strictly(text, origin)?.to_value())
}

/// Every document of a stream. An empty one is null.
pub fn parse_all(text: &str, origin: &Path) -> Result<Vec<Value>> {
    let documents = reader::all_documents(text.trim_start_matches('\u{feff}'), origin)?;
    Ok(documents.iter().map(Node::to_value).collect())
}

/// Reads a file that was written for another program. Of two equal keys the last is kept.
pub fn read(path: &Path) -> Result<Value> {
    parse(&files::read_text(path)?, path)
}

pub fn read_strictly(path: &Path) -> Result<Value> {
    parse_strictly(&files::read_text(path)?, path)
}

/// Writes YAML for people to read. Secrets are redacted.
pub fn write(value: &Value) -> String {
    writer::document(&value.redact())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> String {
        parse(text, Path::new("t.yaml")).unwrap().to_json()
    }

    fn refusal(text: &str) -> String {
        parse(text, Path::new("t.yaml")).unwrap_err().to_string()
    }

    #[test]
    fn plain_scalars_are_typed_as_in_ruby() {
        let rows = [
            ("yes oN tRuE", "true"),
            ("No off FALSE", "false"),
            ("~ null NuLL", "null"),
            ("0644", "420"),
            ("-0644", "-420"),
            ("00", "0"),
            ("0x1F 0b11111 +31 3_1", "31"),
            ("1_0.5", "10.5"),
            ("1.10", "1.1"),
            ("1. 1.0", "1.0"),
            (".5", "0.5"),
            ("1.0e+3", "1000.0"),
            ("18446744073709551616", "18446744073709551616"),
        ];
        for (texts, expected) in rows {
            for text in texts.split(' ') {
                assert_eq!(json(text), expected, "{text}");
            }
        }
        let strings = "y n 089 1.2.3 8080:80 00:11:22:33:44:55 0o644 1e3 1.0e3 . 1__0 _1 \
                       2024-01-15 1,000 22:22";
        for text in strings.split(' ') {
            assert_eq!(json(text), format!("\"{text}\""));
        }
        assert_eq!(json("['yes', \"1\", !!str 2]"), r#"["yes","1","2"]"#);
    }

    #[test]
    fn a_no_break_space_is_named_where_it_breaks_the_structure() {
        for text in [
            "a:\n~~b: 1\n",
            "a: 1\nb:~2\nc: 3\n",
            "- x\n- a:~1\n  b: 2\n",
        ] {
            assert!(
                refusal(&text.replace('~', "\u{a0}")).contains("line 2: a no-break space"),
                "{text}"
            );
        }
        assert_eq!(json("a: 1\u{a0}kg"), "{\"a\":\"1\u{a0}kg\"}");
    }

    #[test]
    fn merge_keys_chain_and_the_first_source_wins() {
        let text = "a: &a {x: 1, y: 1}\nb: &b {<<: *a, y: 2}\nc: {<<: [*b, {x: 9, z: 3}], w: 4}";
        assert_eq!(
            parse(text, Path::new("t")).unwrap().get("c"),
            &Value::from_json(r#"{"x":1,"y":2,"z":3,"w":4}"#).unwrap()
        );
    }

    #[test]
    fn the_last_key_and_the_first_document_count() {
        assert_eq!(
            json("a: 1\r\nb: 2\r\na: 3\r\n---\r\nc: ["),
            r#"{"a":3,"b":2}"#
        );
        assert_eq!(json("# nothing"), "null");
    }

    #[test]
    fn a_stream_gives_every_document() {
        let documents = parse_all(
            "---\r\na: 1\r\n---\n# nothing\n---\n[b]\n...\n",
            Path::new("t"),
        )
        .unwrap();
        assert_eq!(Value::from(documents).to_json(), r#"[{"a":1},null,["b"]]"#);
    }

    #[test]
    fn bombs_cycles_and_bad_syntax_are_refused_with_a_line() {
        let bomb: String = (1..30)
            .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
            .collect();
        assert!(refusal(&format!("a0: &a0 x\n{bomb}")).contains("aliases"));
        assert!(refusal("a: &a [*a]").contains("itself"));
        assert!(refusal(&"[".repeat(200)).contains("t.yaml"));
        assert!(refusal("a:\n\tb: 1").contains("line 2"));
    }
}
