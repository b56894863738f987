//! Builds a tree from parser events, within limits on depth and on what aliases may expand to.

use std::collections::HashMap;
use std::path::Path;

use granit_parser::{Event, Parser, StrInput};
use indexmap::IndexMap;

use super::{Kind, Node, Style};
use crate::base::error::{Error, Result};

const DEEPEST: usize = 100;
/// Aliases may add this much to a document. A node weighs 64, plus the bytes of its text.
const ALIAS_BUDGET: usize = 64 << 20;
const NO_BREAK: char = '\u{a0}';
const PASTED: &str =
    "a no-break space, as in text from a web page, stands where YAML needs a plain one";

/// The first document, and an error for each part of the text that is not in it.
pub fn first_document(text: &str, origin: &Path) -> Result<(Node, Vec<Error>)> {
    let mut reader = Reader::new(text, origin);
    let empty = Node {
        kind: Kind::Scalar(String::new(), Style::Plain),
        line: 1,
    };
    let node = reader.node(0)?.unwrap_or(empty);
    // The end of the document, where stray text after a complete value is found.
    reader.node(0)?;
    let mut lost = std::mem::take(&mut reader.repeats);
    let is_empty = |node: &Node| matches!(&node.kind, Kind::Scalar(text, Style::Plain) if text.is_empty() || text == "~");
    loop {
        match reader.node(0) {
            Ok(None) => break,
            Ok(Some(further)) if is_empty(&further) && reader.node(0).is_ok() => {}
            _ => {
                let second = reader.problem(
                    reader.document_line,
                    "a second document starts here, and would not be read",
                );
                lost.push(second.hint("remove the ---"));
                break;
            }
        }
    }
    Ok((node, lost))
}

pub fn all_documents(text: &str, origin: &Path) -> Result<Vec<Node>> {
    let mut reader = Reader::new(text, origin);
    let mut documents = Vec::new();
    while let Some(node) = reader.node(0)? {
        documents.push(node);
        reader.node(0)?;
    }
    Ok(documents)
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    origin: &'a Path,
    anchors: HashMap<usize, Node>,
    expanded: usize,
    /// An error for each key that a map has a second time.
    repeats: Vec<Error>,
    /// Where the latest document starts.
    document_line: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, origin: &'a Path) -> Reader<'a> {
        let (anchors, expanded, repeats) = Default::default();
        Reader {
            parser: Parser::new_from_str(text),
            text,
            origin,
            anchors,
            expanded,
            repeats,
            document_line: 1,
        }
    }

    fn problem(&self, line: usize, what: impl std::fmt::Display) -> Error {
        Error::file(self.origin, format!("line {line}: {what}")).detail("line", line)
    }

    /// The next node, or nothing at the end of a list, map or document.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        while let Some(event) = self.parser.next() {
            let (event, span) = event.map_err(|error| {
                let line = error.marker().line();
                let mut lines = self.text.lines().zip(1..=line).skip(line.saturating_sub(2));
                match lines.find(|(text, _)| text.starts_with(NO_BREAK) || text.contains(":\u{a0}"))
                {
                    Some((_, line)) => self.problem(line, PASTED),
                    None => self.problem(line, format!("not valid YAML: {}", error.info())),
                }
            })?;
            let line = span.start.line();
            if depth > DEEPEST {
                return Err(self.problem(line, format!("nested more than {DEEPEST} levels deep")));
            }
            let (kind, anchor) = match event {
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    tag,
                    ..
                } => {
                    let named = tag.as_deref().and_then(|tag| tag.core_suffix());
                    let is_whole = named == Some("float") && value.parse::<i64>().is_ok();
                    let style = match named {
                        Some("str") if style.kind() == Style::Plain => Style::SingleQuoted,
                        Some("int" | "float" | "bool" | "null") => Style::Plain,
                        _ => style.kind(),
                    };
                    (
                        Kind::Scalar(value.into_owned() + if is_whole { ".0" } else { "" }, style),
                        anchor_id,
                    )
                }
                Event::SequenceStart { anchor_id, .. } => {
                    let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                    (Kind::List(items.collect::<Result<_>>()?), anchor_id)
                }
                Event::MappingStart { anchor_id, .. } => (self.map(depth)?, anchor_id),
                Event::Alias { anchor_id, .. } => {
                    return self.alias(anchor_id, line, depth).map(Some);
                }
                Event::SequenceEnd { .. }
                | Event::MappingEnd { .. }
                | Event::DocumentEnd { .. } => break,
                Event::DocumentStart { .. } => {
                    self.document_line = line;
                    continue;
                }
                _ => continue,
            };
            let node = Node { kind, line };
            // A whole file of `key: value` lines with such spaces is one plain scalar.
            if depth == 0
                && matches!(&node.kind, Kind::Scalar(text, Style::Plain) if text.contains(":\u{a0}"))
            {
                return Err(self.problem(line, PASTED));
            }
            if anchor != 0 {
                self.anchors.insert(anchor, node.clone());
            }
            return Ok(Some(node));
        }
        Ok(None)
    }

    fn alias(&mut self, anchor: usize, line: usize, depth: usize) -> Result<Node> {
        let node = self
            .anchors
            .get(&anchor)
            .ok_or_else(|| self.problem(line, "an alias refers to a value that holds itself"))?;
        let (weight, height) = measure(node);
        self.expanded += weight;
        if self.expanded > ALIAS_BUDGET || depth + height > DEEPEST {
            let limit = format!(
                "aliases expand to more than {} MiB or {DEEPEST} levels",
                ALIAS_BUDGET >> 20
            );
            return Err(self.problem(line, limit));
        }
        Ok(node.clone())
    }

    fn map(&mut self, depth: usize) -> Result<Kind> {
        let mut entries: IndexMap<String, (Node, Node)> = IndexMap::new();
        // A key that came by `<<` may be given again.
        let mut own_lines: HashMap<String, usize> = HashMap::new();
        while let (Some(key), Some(value)) = self.pair(depth + 1)? {
            let sources = match &value.kind {
                Kind::List(items) => items.as_slice(),
                _ => std::slice::from_ref(&value),
            };
            let is_merge = matches!(&key.kind, Kind::Scalar(text, Style::Plain) if text == "<<");
            if is_merge
                && sources
                    .iter()
                    .all(|source| matches!(source.kind, Kind::Map(_)))
            {
                // Ruby lays the last source down first, which fixes the order of the keys.
                let merged = sources.iter().rev().flat_map(Node::entries);
                let merged: IndexMap<&str, &(Node, Node)> =
                    merged.map(|pair| (pair.0.text(), pair)).collect();
                for (name, pair) in merged {
                    entries
                        .entry(name.to_owned())
                        .or_insert_with(|| pair.clone());
                }
            } else if matches!(&key.kind, Kind::Scalar(text, Style::Plain) if text.starts_with(NO_BREAK))
            {
                return Err(self.problem(key.line, PASTED));
            } else if matches!(key.kind, Kind::Scalar(..)) {
                if let Some(first) = own_lines.insert(key.text().to_owned(), key.line) {
                    let what = format!(
                        "the key '{}' is given again, which hides that of line {first}",
                        key.text()
                    );
                    let hint = "keep one; if a new item of a list starts here, put a - before it";
                    self.repeats.push(self.problem(key.line, what).hint(hint));
                }
                entries.insert(key.text().to_owned(), (key, value));
            } else {
                return Err(self.problem(
                    key.line,
                    "a key is a list or a map; quote a value that starts with { or [",
                ));
            }
        }
        Ok(Kind::Map(entries.into_values().collect()))
    }

    fn pair(&mut self, depth: usize) -> Result<(Option<Node>, Option<Node>)> {
        match self.node(depth)? {
            None => Ok((None, None)),
            key => Ok((key, self.node(depth)?)),
        }
    }
}

/// A node's weight and height.
fn measure(node: &Node) -> (usize, usize) {
    let add = |(weight, height): (usize, usize), child: (usize, usize)| {
        (weight + child.0, height.max(child.1 + 1))
    };
    match &node.kind {
        Kind::Scalar(text, _) => (64 + text.len(), 0),
        Kind::List(items) => items.iter().map(measure).fold((64, 0), add),
        Kind::Map(entries) => entries
            .iter()
            .flat_map(|(key, value)| [key, value])
            .map(measure)
            .fold((64, 0), add),
    }
}
