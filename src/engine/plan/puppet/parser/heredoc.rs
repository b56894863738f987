//! Heredocs: `@("END":json/tn)`, whose text starts on the next line.

use super::Parser;
use super::primary::Quoting;
use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::plan::puppet::Source;
use crate::engine::plan::puppet::ast::{Expr, Kind};
use crate::engine::plan::puppet::lexer::Lexer;

/// The escapes that a bare `/` turns on.
const ALL_ESCAPES: &str = "trnsuL$";

pub struct Heredoc<'a> {
    /// Without its margin.
    text: String,
    interpolates: bool,
    syntax: &'a str,
    escapes: Option<&'a str>,
    /// The byte of the source at which the text starts.
    start: usize,
}

impl<'a> Lexer<'a> {
    /// Takes the opening that is next. The lexer then steps over the text when it gets there.
    pub fn heredoc(&mut self) -> Result<Heredoc<'a>> {
        let opening = self
            .rest()
            .strip_prefix("@(")
            .and_then(|it| it.split_once(')'));
        let Some((opening, after)) = opening.filter(|(opening, _)| !opening.contains('\n')) else {
            return Err(self.expected("a heredoc such as @(END)"));
        };
        let (named, escapes) = match opening.split_once('/') {
            Some((named, escapes)) if escapes.trim().is_empty() => (named, Some(ALL_ESCAPES)),
            Some((named, escapes)) => (named, Some(escapes.trim())),
            None => (opening, None),
        };
        if escapes.is_some_and(|it| !it.chars().all(|letter| ALL_ESCAPES.contains(letter))) {
            return Err(self.problem(format!("a heredoc's escapes are among {ALL_ESCAPES}")));
        }
        let (tag, syntax) = named.split_once(':').unwrap_or((named, ""));
        let quoted = tag
            .trim()
            .strip_prefix('"')
            .and_then(|it| it.strip_suffix('"'));
        let tag = quoted.unwrap_or(tag).trim();
        let unended = || self.problem(format!("syntax error: no line ends the heredoc {tag}"));

        let whole = &self.source.text;
        let line_end = whole.len() - after.len() + after.find('\n').ok_or_else(unended)?;
        // An earlier heredoc of the same line comes first.
        let start = self
            .heredocs
            .get(&line_end)
            .copied()
            .unwrap_or(line_end + 1);
        let (text, length) = split_text(&whole[start..], tag).ok_or_else(unended)?;
        self.heredocs.insert(line_end, start + length);
        self.move_to(after);
        Ok(Heredoc {
            text,
            interpolates: quoted.is_some(),
            syntax: syntax.trim(),
            escapes,
            start,
        })
    }
}

/// The text above the line that has the tag, and the length of all that up to the next line.
fn split_text(lines: &str, tag: &str) -> Option<(String, usize)> {
    let mut length = 0;
    for line in lines.split_inclusive('\n') {
        let marks = line
            .trim_end()
            .strip_suffix(tag)
            .filter(|_| !tag.is_empty());
        let bare_marks = marks.map(|marks| marks.replace([' ', '\t'], ""));
        if let (Some(marks), Some("" | "|" | "-" | "|-")) = (marks, bare_marks.as_deref()) {
            let margin = marks.split_once('|').map_or("", |(margin, _)| margin);
            let above = lines[..length].split_inclusive('\n');
            let mut text: String = above
                .map(|it| it.strip_prefix(margin).unwrap_or(it))
                .collect();
            if marks.contains('-') && text.ends_with('\n') {
                text.pop();
            }
            return Some((text, length + line.len()));
        }
        length += line.len();
    }
    None
}

impl Parser<'_> {
    pub(super) fn heredoc(&mut self, at: usize) -> Result<Expr> {
        let heredoc = self.lexer.heredoc()?;
        let outer = self.lexer.source;
        let source = Source {
            file: outer.file.clone(),
            whole: outer.whole.clone(),
            line: outer.line + outer.text[..heredoc.start].matches('\n').count(),
            is_block: outer.is_block,
            text: heredoc.text,
        };
        let mut inner = Parser::new(&source);
        inner.depth = self.depth;
        inner.fixed_place = self.fixed_place.or(Some(at));
        let text = inner.text(Quoting::Heredoc {
            interpolates: heredoc.interpolates,
            escapes: heredoc.escapes,
        })?;
        if heredoc.syntax.ends_with("json")
            && let Kind::Literal(Value::String(json)) = &text.kind
            && let Err(why) = Value::from_json(json)
        {
            return Err(outer.locate(
                super::malformed(format!("the heredoc is not JSON: {why}")),
                at,
            ));
        }
        Ok(text)
    }
}
