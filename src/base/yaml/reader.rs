//! Builds a tree from parser events, within limits on depth and on what aliases may expand to.

use std::collections::HashMap;
use std::path::Path;

use granit_parser::{Event, Parser, StrInput};
use indexmap::IndexMap;

use super::{Kind, Node, Style};
use crate::base::error::{Error, Result};

const MAX_DEPTH: usize = 100;
/// What a node weighs, besides the bytes of its text.
const NODE_WEIGHT: usize = 64;
/// Aliases may add this much weight to a document.
const ALIAS_BUDGET: usize = 64 << 20;
const NO_BREAK: char = '\u{a0}';
const NO_BREAK_PROBLEM: &str =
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
    let is_empty = |node: &Node| matches!(plain_text(node), Some("" | "~"));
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

/// The text of a scalar that has no quotes.
fn plain_text(node: &Node) -> Option<&str> {
    match &node.kind {
        Kind::Scalar(text, Style::Plain) => Some(text),
        _ => None,
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    origin: &'a Path,
    anchors: HashMap<usize, Node>,
    /// The weight that aliases have added so far.
    expanded: usize,
    /// An error for each key that a map has a second time.
    repeats: Vec<Error>,
    /// Where the latest document starts.
    document_line: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, origin: &'a Path) -> Reader<'a> {
        Reader {
            parser: Parser::new_from_str(text),
            text,
            origin,
            anchors: HashMap::new(),
            expanded: 0,
            repeats: Vec::new(),
            document_line: 1,
        }
    }

    fn problem(&self, line: usize, what: impl std::fmt::Display) -> Error {
        Error::in_line(self.origin, line, what)
    }

    /// Blames a no-break space on this line or the one before, if there is one. The parser's own
    /// message would not name it.
    fn syntax_error(&self, line: usize, what: impl std::fmt::Display) -> Error {
        let last_two = self.text.lines().zip(1..=line).skip(line.saturating_sub(2));
        for (text, number) in last_two {
            if text.starts_with(NO_BREAK) || text.contains(":\u{a0}") {
                return self.problem(number, NO_BREAK_PROBLEM);
            }
        }
        self.problem(line, format!("not valid YAML: {what}"))
    }

    /// The next node, or nothing at the end of a list, map or document.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        while let Some(event) = self.parser.next() {
            let (event, span) =
                event.map_err(|error| self.syntax_error(error.marker().line(), error.info()))?;
            let line = span.start.line();
            if depth > MAX_DEPTH {
                return Err(self.problem(line, format!("nested more than {MAX_DEPTH} levels deep")));
            }
            let (kind, anchor) = match event {
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    tag,
                    ..
                } => {
                    let tag = tag.as_deref().and_then(|tag| tag.core_suffix());
                    (
                        tagged_scalar(value.into_owned(), style.kind(), tag),
                        anchor_id,
                    )
                }
                Event::SequenceStart { anchor_id, .. } => (self.list(depth)?, anchor_id),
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
            // A whole file of `key: value` lines with no-break spaces is one plain scalar.
            if depth == 0 && plain_text(&node).is_some_and(|text| text.contains(":\u{a0}")) {
                return Err(self.problem(line, NO_BREAK_PROBLEM));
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
        if self.expanded > ALIAS_BUDGET || depth + height > MAX_DEPTH {
            let limit = format!(
                "aliases expand to more than {} MiB or {MAX_DEPTH} levels",
                ALIAS_BUDGET >> 20
            );
            return Err(self.problem(line, limit));
        }
        Ok(node.clone())
    }

    fn list(&mut self, depth: usize) -> Result<Kind> {
        let mut items = Vec::new();
        while let Some(item) = self.node(depth + 1)? {
            items.push(item);
        }
        Ok(Kind::List(items))
    }

    fn map(&mut self, depth: usize) -> Result<Kind> {
        let mut entries = Entries::new();
        // The lines of the keys that are written out. One that came by `<<` may be given again.
        let mut own_lines: HashMap<String, usize> = HashMap::new();
        while let Some(key) = self.node(depth + 1)? {
            let Some(value) = self.node(depth + 1)? else {
                break;
            };
            if plain_text(&key) == Some("<<")
                && let Some(sources) = merge_sources(&value)
            {
                merge(sources, &mut entries);
                continue;
            }
            self.check_key(&key)?;
            let name = key.text().to_owned();
            if let Some(first) = own_lines.insert(name.clone(), key.line) {
                let what =
                    format!("the key '{name}' is given again, which hides that of line {first}");
                let hint = "keep one; if a new item of a list starts here, put a - before it";
                self.repeats.push(self.problem(key.line, what).hint(hint));
            }
            entries.insert(name, (key, value));
        }
        Ok(Kind::Map(entries.into_values().collect()))
    }

    fn check_key(&self, key: &Node) -> Result<()> {
        if plain_text(key).is_some_and(|text| text.starts_with(NO_BREAK)) {
            return Err(self.problem(key.line, NO_BREAK_PROBLEM));
        }
        if !matches!(key.kind, Kind::Scalar(..)) {
            let what = "a key is a list or a map; quote a value that starts with { or [";
            return Err(self.problem(key.line, what));
        }
        Ok(())
    }
}

/// A map's keys and values, by the key's text.
type Entries = IndexMap<String, (Node, Node)>;

/// Applies a tag such as `!!str` by choosing the style that gives the scalar that type.
fn tagged_scalar(mut text: String, style: Style, tag: Option<&str>) -> Kind {
    if tag == Some("float") && text.parse::<i64>().is_ok() {
        text += ".0";
    }
    let style = match tag {
        Some("str") if style == Style::Plain => Style::SingleQuoted,
        Some("int" | "float" | "bool" | "null") => Style::Plain,
        _ => style,
    };
    Kind::Scalar(text, style)
}

/// The maps that the value of `<<` names, or nothing if it is neither a map nor a list of maps.
fn merge_sources(value: &Node) -> Option<&[Node]> {
    let sources = match &value.kind {
        Kind::List(items) => items.as_slice(),
        _ => std::slice::from_ref(value),
    };
    let are_maps = sources
        .iter()
        .all(|source| matches!(source.kind, Kind::Map(_)));
    are_maps.then_some(sources)
}

/// Adds the sources' entries that the map lacks. The first source wins.
fn merge(sources: &[Node], entries: &mut Entries) {
    let mut merged = IndexMap::new();
    // Ruby lays the last source down first, which fixes the order of the keys.
    for pair in sources.iter().rev().flat_map(Node::entries) {
        merged.insert(pair.0.text(), pair);
    }
    for (name, pair) in merged {
        entries
            .entry(name.to_owned())
            .or_insert_with(|| pair.clone());
    }
}

/// A node's weight and height.
fn measure(node: &Node) -> (usize, usize) {
    let children: Vec<&Node> = match &node.kind {
        Kind::Scalar(text, _) => return (NODE_WEIGHT + text.len(), 0),
        Kind::List(items) => items.iter().collect(),
        Kind::Map(entries) => entries
            .iter()
            .flat_map(|(key, value)| [key, value])
            .collect(),
    };
    let mut weight = NODE_WEIGHT;
    let mut height = 0;
    for child in children {
        let (child_weight, child_height) = measure(child);
        weight += child_weight;
        height = height.max(child_height + 1);
    }
    (weight, height)
}
