//! Parses the operands of an expression: literals, variables, strings, `if` and `case`.

use super::Parser;
use crate::base::error::Result;
use crate::base::value::Value;
use crate::base::value::types::Type;
use crate::engine::plan::puppet::ast::{Expr, Kind, Otherwise};
use crate::engine::plan::puppet::lexer::name_at;

const KEYWORDS: [&str; 7] = ["if", "unless", "case", "true", "false", "undef", "default"];

/// What kind of text a string is, which decides where it ends and what is special in it.
#[derive(Clone, Copy)]
pub enum Quoting<'a> {
    Double,
    /// It runs to the end of the code, and YAML has already dealt with its escapes.
    Yaml,
    /// `escapes` has the letters of those that are turned on.
    Heredoc {
        interpolates: bool,
        escapes: Option<&'a str>,
    },
}

impl Parser<'_> {
    pub(super) fn primary(&mut self) -> Result<Expr> {
        let at = self.lexer.skip();
        let ahead = self.lexer.rest();
        let name = name_at(ahead);
        let initial = name
            .trim_start_matches("::")
            .chars()
            .next()
            .or(ahead.chars().next());
        let after = ahead[name.len()..].trim_start();
        // In `${name}`, the variable has no `$` of its own.
        let is_variable = self.interpolation == Some(at)
            && match initial {
                Some('0'..='9') => after.starts_with('}') && name.parse::<usize>().is_ok(),
                Some('a'..='z' | '_') => !after.starts_with('(') && !KEYWORDS.contains(&name),
                _ => false,
            };
        let kind = match initial.unwrap_or_default() {
            _ if is_variable => Kind::Variable(self.lexer.name().trim_start_matches("::").into()),
            '$' => Kind::Variable(self.variable()?),
            '0'..='9' => {
                let number = self.lexer.number()?;
                if self.interpolation == Some(at) && self.lexer.sees("}") {
                    return Err(self
                        .lexer
                        .problem("a number by itself cannot stand in ${...}"));
                }
                Kind::Literal(number)
            }
            '\'' => Kind::Literal(self.lexer.single_quoted()?),
            '/' => Kind::Literal(self.lexer.regex()?),
            'A'..='Z' => self.type_name(),
            'a'..='z' | '_' => return self.word(at),
            '@' => return self.heredoc(at),
            _ if self.lexer.eat("\"") => return self.text(Quoting::Double),
            _ if self.lexer.eat("[") => Kind::Array(self.items("]")?),
            _ if self.lexer.eat("{") => Kind::Hash(self.list("}", Self::pair)?),
            _ if self.lexer.eat("(") => {
                let inner = self.expression()?;
                self.lexer.expect(")")?;
                return Ok(inner);
            }
            _ => return Err(self.lexer.expected("a value")),
        };
        self.node(kind, at)
    }

    /// A type whose brackets hold expressions is left as its name, to be indexed when the code
    /// runs.
    fn type_name(&mut self) -> Kind {
        let whole = self.lexer.rest();
        let name = self.lexer.name();
        if self.lexer.rest().starts_with('[')
            && let Ok(rest) = Type::skip(whole)
            && let text = &whole[..whole.len() - rest.len()]
            && !(text.contains('"') && text.contains('$'))
        {
            self.lexer.move_to(rest);
            return Kind::TypeName(text.into());
        }
        Kind::TypeName(name.into())
    }

    fn word(&mut self, at: usize) -> Result<Expr> {
        let kind = match self.lexer.word() {
            "true" => Kind::Literal(true.into()),
            "false" => Kind::Literal(false.into()),
            "undef" => Kind::Literal(Value::Null),
            "default" => Kind::Literal(Value::object(Otherwise)),
            "if" => self.branches(false, at)?,
            "unless" => self.branches(true, at)?,
            "case" => self.case()?,
            word @ ("else" | "elsif" | "and" | "or" | "in") => {
                self.lexer.at -= word.len();
                return Err(self.lexer.expected("a value"));
            }
            name if self.lexer.opens_arguments() => {
                return self.call(name.trim_start_matches("::"), None, true, at);
            }
            name if self.lexer.sees("||") || self.lexer.sees("| |") => {
                return self.call(name, None, false, at);
            }
            word => Kind::Literal(word.into()),
        };
        self.node(kind, at)
    }

    fn branches(&mut self, negated: bool, at: usize) -> Result<Kind> {
        let first = self.expression()?;
        let first = if negated {
            self.node(Kind::Not(first.into()), at)?
        } else {
            first
        };
        let mut branches = vec![(first, self.block()?)];
        while !negated && self.lexer.eat("elsif") {
            branches.push((self.expression()?, self.block()?));
        }
        if self.lexer.eat("else") {
            branches.push((self.node(Kind::Literal(true.into()), at)?, self.block()?));
        }
        Ok(Kind::If(branches))
    }

    fn case(&mut self) -> Result<Kind> {
        let subject = self.expression()?.into();
        let mut options = Vec::new();
        self.lexer.expect("{")?;
        while !self.lexer.eat("}") {
            options.push((self.list(":", Self::expression)?, self.block()?));
        }
        Ok(Kind::Choice {
            subject,
            options,
            is_selector: false,
        })
    }

    /// The character that follows a backslash in a heredoc. There is none for a joined line.
    fn heredoc_escape(&mut self, escapes: &str) -> Option<char> {
        match self.lexer.rest().chars().next() {
            Some('\n') if escapes.contains('L') => {
                self.lexer.at += 1;
                None
            }
            Some(letter) if letter == '\\' || escapes.contains(letter) => Some(self.lexer.escape()),
            _ => Some('\\'),
        }
    }

    /// Text with variables and expressions in it.
    pub(super) fn text(&mut self, quoting: Quoting) -> Result<Expr> {
        let quoted = matches!(quoting, Quoting::Double);
        let (interpolates, escapes) = match quoting {
            Quoting::Heredoc {
                interpolates,
                escapes,
            } => (interpolates, escapes),
            _ => (true, None),
        };
        let start = self.lexer.at;
        let mut pieces = Vec::new();
        let mut plain = String::new();
        loop {
            let at = self.lexer.at;
            let Some(character) = self.lexer.rest().chars().next() else {
                if quoted {
                    return Err(self.lexer.expected("a closing \""));
                }
                break;
            };
            self.lexer.at += character.len_utf8();
            let filling = match character {
                '"' if quoted => break,
                '$' if !interpolates => {
                    plain.push('$');
                    continue;
                }
                '$' if self.lexer.rest().starts_with('{') && self.lexer.eat("{") => {
                    self.interpolation = Some(self.lexer.skip());
                    let inner = self.expression()?;
                    self.lexer.expect("}")?;
                    inner
                }
                '$' if !name_at(self.lexer.rest()).is_empty() => {
                    let name = self.lexer.name().trim_start_matches("::");
                    self.node(Kind::Variable(name.into()), at)?
                }
                '\\' if quoted => {
                    plain.push(self.lexer.escape());
                    continue;
                }
                '\\' if escapes.is_some() => {
                    plain.extend(self.heredoc_escape(escapes.unwrap_or_default()));
                    continue;
                }
                other => {
                    plain.push(other);
                    continue;
                }
            };
            let before = Kind::Literal(std::mem::take(&mut plain).into());
            pieces.push(self.node(before, at)?);
            pieces.push(filling);
        }
        let last = self.node(Kind::Literal(plain.into()), start)?;
        if pieces.is_empty() {
            return Ok(last);
        }
        pieces.push(last);
        self.node(Kind::Text(pieces), start)
    }
}
