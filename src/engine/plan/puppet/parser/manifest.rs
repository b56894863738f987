//! Finds the end of an `apply` block. Puppet itself reads the manifest in it, so this only steps over
//! the tokens in which a brace does not count.

use super::{MAX_DEPTH, Parser};
use crate::base::error::Result;
use crate::engine::plan::Manifest;

/// The words after which a slash opens a pattern. After any other word it divides.
const BEFORE_PATTERN: [&str; 8] = ["node", "if", "elsif", "unless", "case", "in", "and", "or"];

impl Parser<'_> {
    /// Takes the block that is next, with its braces.
    pub(super) fn manifest(&mut self) -> Result<Manifest> {
        let opening = self.lexer.skip();
        self.lexer.expect("{")?;
        let start = self.lexer.at;
        if !self.skip_to_closing_brace(0)? {
            self.lexer.at = opening;
            return Err(self
                .lexer
                .problem("syntax error: this apply block has no closing }"));
        }
        let source = self.lexer.source;
        let lines_before =
            source.line.saturating_sub(1) + source.text[..start].matches('\n').count();
        Ok(Manifest {
            // The blank lines make Puppet's line numbers those of the file.
            text: "\n".repeat(lines_before) + &source.text[start..self.lexer.at - 1],
            file: source.file.clone(),
        })
    }

    /// Moves past the brace that closes the current one. Returns false if the code ends first.
    fn skip_to_closing_brace(&mut self, depth: usize) -> Result<bool> {
        if depth > MAX_DEPTH {
            return Err(self.too_deep());
        }
        let mut follows_value = false;
        loop {
            self.lexer.skip();
            let Some(character) = self.lexer.rest().chars().next() else {
                return Ok(false);
            };
            let is_pattern = character == '/' && !follows_value;
            follows_value = true;
            match character {
                '\'' => drop(self.lexer.enclosed('\'')?),
                '/' if is_pattern => drop(self.lexer.enclosed('/')?),
                '@' if self.lexer.rest().starts_with("@(") => drop(self.lexer.heredoc()?),
                'a'..='z' | 'A'..='Z' | '0'..='9' | '_' => {
                    follows_value = !BEFORE_PATTERN.contains(&self.lexer.name());
                }
                _ => {
                    self.lexer.at += character.len_utf8();
                    follows_value = matches!(character, ')' | ']' | '"');
                    let is_closed = match character {
                        '}' => return Ok(true),
                        '{' => self.skip_to_closing_brace(depth + 1)?,
                        '"' => self.skip_to_closing_quote(depth + 1)?,
                        _ => true,
                    };
                    if !is_closed {
                        return Ok(false);
                    }
                }
            }
        }
    }

    fn skip_to_closing_quote(&mut self, depth: usize) -> Result<bool> {
        loop {
            let mut characters = self.lexer.rest().chars();
            let (first, second) = (characters.next(), characters.clone().next());
            if matches!((first, second), (Some('\\'), _) | (Some('$'), Some('{'))) {
                characters.next();
            }
            self.lexer.move_to(characters.as_str());
            match (first, second) {
                (None, _) => return Ok(false),
                (Some('"'), _) => return Ok(true),
                (Some('$'), Some('{')) if !self.skip_to_closing_brace(depth)? => return Ok(false),
                _ => {}
            }
        }
    }
}
