//! Builds the tree by recursive descent.

use std::sync::Arc;

use super::Source;
use super::ast::{Expr, Kind, Lambda, Otherwise, Parameter};
use super::lexer::{Lexer, name_at};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::base::value::types::Type;
use crate::engine::plan::unsupported;

/// Each operator of a chain is a level too, because the tree is walked by recursion.
const DEEPEST: usize = 200;

/// The loosest first.
const OPERATORS: [&[&str]; 10] = [
    &["or"],
    &["and"],
    &["?"],
    &["<", "<=", ">", ">="],
    &["==", "!="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
    &["=~", "!~"],
    &["in"],
];

/// Functions that a statement may call without parentheses.
const COMMANDS: [&str; 7] = [
    "debug", "info", "notice", "warning", "err", "fail", "return",
];
const KEYWORDS: [&str; 7] = ["if", "unless", "case", "true", "false", "undef", "default"];

pub fn statements(source: &Source) -> Result<Expr> {
    let mut parser = Parser::new(source);
    let block = parser.statements()?;
    if parser.lexer.ahead().is_empty() {
        Ok(block)
    } else {
        Err(parser.lexer.expected("a value"))
    }
}

pub fn template(source: &Source) -> Result<Expr> {
    Parser::new(source).text(false)
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    depth: usize,
    /// Where the latest `${` has its first token, which may be a variable without its `$`.
    interpolation: Option<usize>,
}

impl Parser<'_> {
    fn new(source: &Source) -> Parser<'_> {
        Parser {
            lexer: Lexer { source, at: 0 },
            depth: 0,
            interpolation: None,
        }
    }

    fn too_deep(&self) -> Error {
        self.lexer.problem(format!(
            "an expression is nested or chained more than {DEEPEST} deep"
        ))
    }

    fn node(&self, kind: Kind, at: usize) -> Result<Expr> {
        let height = 1 + kind
            .children()
            .iter()
            .map(|child| child.height)
            .max()
            .unwrap_or(0);
        if height > DEEPEST {
            Err(self.too_deep())
        } else {
            Ok(Expr { kind, at, height })
        }
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        self.depth += 1;
        let parsed = if self.depth > DEEPEST {
            Err(self.too_deep())
        } else {
            parse(self)
        };
        self.depth -= 1;
        parsed
    }

    /// Items between commas, up to and including `close`.
    fn list<T>(&mut self, close: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.lexer.eat(close) {
            items.push(item(self)?);
            if !self.lexer.eat(",") && !self.lexer.sees(close) {
                return Err(self.lexer.expected(&format!("',' or '{close}'")));
            }
        }
        Ok(items)
    }

    fn statements(&mut self) -> Result<Expr> {
        let (at, mut all) = (self.lexer.skip(), Vec::new());
        while !self.lexer.ahead().is_empty() && !self.lexer.sees("}") {
            let (at, name) = (self.lexer.skip(), name_at(self.lexer.ahead()));
            let after = self.lexer.rest()[name.len()..].trim_start();
            if COMMANDS.contains(&name) && !after.is_empty() && !after.starts_with(['(', '}', '-'])
            {
                self.lexer.name();
                let arguments = vec![self.expression()?];
                all.push(self.node(
                    Kind::Call {
                        name: name.into(),
                        arguments,
                        is_method: false,
                    },
                    at,
                )?);
            } else {
                all.push(self.expression()?);
            }
            self.lexer.eat(";");
        }
        self.node(Kind::Block(all), at)
    }

    fn block(&mut self) -> Result<Expr> {
        self.lexer.expect("{")?;
        let block = self.nested(Self::statements)?;
        self.lexer.expect("}").map(|()| block)
    }

    fn expression(&mut self) -> Result<Expr> {
        self.nested(|parser| {
            let left = parser.binary(0)?;
            let is_variable =
                |it: &Expr| matches!(&it.kind, Kind::Variable(name) if !name.starts_with(|c: char| c.is_ascii_digit()));
            if !parser.lexer.sees("=") {
                return Ok(left);
            } else if !is_variable(&left) && !matches!(&left.kind, Kind::Array(all) if all.iter().all(is_variable)) {
                return Err(parser.lexer.problem("only a variable, or an array of variables, can be assigned to"));
            }
            parser.lexer.eat("=");
            let (at, value) = (left.at, parser.expression()?);
            parser.node(Kind::Assign(left.into(), value.into()), at)
        })
    }

    fn binary(&mut self, loosest: usize) -> Result<Expr> {
        let mut left = self.unary()?;
        loop {
            let mut known = OPERATORS.iter().enumerate().skip(loosest);
            let next = known.find_map(|(level, all)| {
                Some((level, *all.iter().find(|it| self.lexer.sees(it))?))
            });
            let Some((level, operator)) = next else {
                return Ok(left);
            };
            let at = self.lexer.skip();
            self.lexer.eat(operator);
            left = if operator == "?" {
                self.lexer.expect("{")?;
                let options = self
                    .list("}", Self::pair)?
                    .into_iter()
                    .map(|(key, it)| (vec![key], it))
                    .collect();
                self.node(
                    Kind::Choice {
                        subject: left.into(),
                        options,
                        is_selector: true,
                    },
                    at,
                )?
            } else {
                let right = self.binary(level + 1)?;
                self.node(Kind::Binary(operator, left.into(), right.into()), at)?
            };
        }
    }

    fn pair(&mut self) -> Result<(Expr, Expr)> {
        let key = self.expression()?;
        self.lexer.expect("=>")?;
        Ok((key, self.expression()?))
    }

    fn unary(&mut self) -> Result<Expr> {
        let at = self.lexer.skip();
        let Some(operator) = ["!", "-", "*"].into_iter().find(|it| self.lexer.eat(it)) else {
            return self.postfix();
        };
        let operand = self.nested(Self::unary)?.into();
        let kind = match operator {
            "!" => Kind::Not(operand),
            "*" => Kind::Splat(operand),
            _ => Kind::Binary("-", self.node(Kind::Literal(0.into()), at)?.into(), operand),
        };
        self.node(kind, at)
    }

    fn postfix(&mut self) -> Result<Expr> {
        let mut subject = self.primary()?;
        loop {
            let at = self.lexer.at;
            // After white space, a bracket starts an array.
            subject = if self.lexer.rest().starts_with('[') && self.lexer.eat("[") {
                let keys = self.list("]", Self::expression)?;
                self.node(Kind::Index(subject.into(), keys), at)?
            } else if self.lexer.eat(".") {
                let (at, name) = (self.lexer.skip(), self.lexer.name());
                if name.is_empty() {
                    return Err(self.lexer.expected("a function's name"));
                }
                let has_list = self.lexer.opens_arguments();
                self.call(name, Some(subject), has_list, at)?
            } else if is_type(&subject) && self.lexer.opens_arguments() {
                self.call("new", Some(subject), true, at)?
            } else {
                return Ok(subject);
            };
        }
    }

    fn call(
        &mut self,
        name: &str,
        receiver: Option<Expr>,
        has_list: bool,
        at: usize,
    ) -> Result<Expr> {
        // Refused here, because what follows `apply` is not an expression.
        if let Some(refusal) = unsupported::function(name) {
            return Err(self.lexer.source.blame(refusal, at));
        }
        let (is_method, mut arguments) = (receiver.is_some(), Vec::from_iter(receiver));
        if has_list {
            arguments.extend(self.arguments()?);
        }
        if self.lexer.eat("|") {
            let lambda = Lambda {
                parameters: self.list("|", Self::parameter)?,
                body: self.block()?,
            };
            arguments.push(self.node(Kind::Lambda(Arc::new(lambda)), at)?);
        }
        self.node(
            Kind::Call {
                name: name.into(),
                arguments,
                is_method,
            },
            at,
        )
    }

    /// Pairs in a row, such as `'a' => 1, 'b' => 2`, are one hash without its braces.
    fn arguments(&mut self) -> Result<Vec<Expr>> {
        let argument = |parser: &mut Self| {
            let first = parser.expression()?;
            Ok((
                first,
                parser
                    .lexer
                    .eat("=>")
                    .then(|| parser.expression())
                    .transpose()?,
            ))
        };
        let (mut given, mut arguments) =
            (self.list(")", argument)?.into_iter().peekable(), Vec::new());
        while let Some((first, value)) = given.next() {
            let Some(value) = value else {
                arguments.push(first);
                continue;
            };
            let (at, mut pairs) = (first.at, vec![(first, value)]);
            while let Some((key, Some(value))) = given.next_if(|(_, value)| value.is_some()) {
                pairs.push((key, value));
            }
            arguments.push(self.node(Kind::Hash(pairs), at)?);
        }
        Ok(arguments)
    }

    fn parameter(&mut self) -> Result<Parameter> {
        let mut kind = None;
        if self.lexer.ahead().starts_with(char::is_uppercase) {
            let (parsed, rest) =
                Type::parse_prefix(self.lexer.ahead()).map_err(|why| self.lexer.problem(why))?;
            self.lexer.move_to(rest);
            kind = Some(parsed);
        }
        let name = self.variable()?;
        let default = self.lexer.eat("=").then(|| self.expression()).transpose()?;
        Ok(Parameter {
            name,
            kind,
            default,
        })
    }

    fn variable(&mut self) -> Result<String> {
        self.lexer.expect("$")?;
        match self.lexer.name().trim_start_matches("::") {
            "" => Err(self
                .lexer
                .expected("a variable's name")
                .hint("put text that starts with $ in single quotes")),
            name => Ok(name.into()),
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        let (at, ahead) = (self.lexer.skip(), self.lexer.rest());
        let name = name_at(ahead);
        let after = ahead[name.len()..].trim_start();
        let is_variable = self.interpolation == Some(at)
            && match name.chars().next() {
                Some('0'..='9') => after.starts_with('}') && name.parse::<usize>().is_ok(),
                Some('a'..='z' | '_') => !after.starts_with('(') && !KEYWORDS.contains(&name),
                _ => false,
            };
        let kind = match ahead.chars().next().unwrap_or_default() {
            _ if is_variable => Kind::Variable(self.lexer.name().into()),
            '$' => Kind::Variable(self.variable()?),
            '0'..='9' => Kind::Literal(self.lexer.number()?),
            '\'' => Kind::Literal(self.lexer.single_quoted()?),
            '/' => Kind::Literal(self.lexer.regex()?),
            'A'..='Z' => self.type_name(),
            'a'..='z' | '_' => return self.word(at),
            '@' => {
                return Err(self
                    .lexer
                    .problem("heredocs are not supported")
                    .hint("write a quoted string"));
            }
            _ if self.lexer.eat("\"") => return self.text(true),
            _ if self.lexer.eat("[") => Kind::Array(self.list("]", Self::expression)?),
            _ if self.lexer.eat("{") => Kind::Hash(self.list("}", Self::pair)?),
            _ if self.lexer.eat("(") => {
                return self
                    .expression()
                    .and_then(|it| self.lexer.expect(")").map(|()| it));
            }
            _ => return Err(self.lexer.expected("a value")),
        };
        self.node(kind, at)
    }

    /// A type whose brackets hold expressions is left as its name, to be indexed when the code runs.
    fn type_name(&mut self) -> Kind {
        let (whole, name) = (self.lexer.rest(), self.lexer.name());
        match self
            .lexer
            .rest()
            .starts_with('[')
            .then(|| Type::parse_prefix(whole))
        {
            Some(Ok((kind, rest))) => {
                self.lexer.move_to(rest);
                Kind::Literal(Value::object(kind))
            }
            _ => Kind::TypeName(name.into()),
        }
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
            name if self.lexer.opens_arguments() => return self.call(name, None, true, at),
            name if self.lexer.sees("||") => return self.call(name, None, false, at),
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
        let (subject, mut options) = (self.expression()?.into(), Vec::new());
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

    /// Without `quoted` the text runs to the end, and YAML has dealt with its escapes.
    fn text(&mut self, quoted: bool) -> Result<Expr> {
        let (start, mut pieces, mut plain) = (self.lexer.at, Vec::new(), String::new());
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
                '$' if self.lexer.rest().starts_with('{') && self.lexer.eat("{") => {
                    self.interpolation = Some(self.lexer.skip());
                    self.expression()
                        .and_then(|inner| self.lexer.expect("}").map(|()| inner))?
                }
                '$' if !name_at(self.lexer.rest()).is_empty() => {
                    let name = self.lexer.name().trim_start_matches("::");
                    self.node(Kind::Variable(name.into()), at)?
                }
                other => {
                    plain.push(if quoted && other == '\\' {
                        self.lexer.escape()
                    } else {
                        other
                    });
                    continue;
                }
            };
            pieces.extend([
                self.node(Kind::Literal(std::mem::take(&mut plain).into()), at)?,
                filling,
            ]);
        }
        let last = self.node(Kind::Literal(plain.into()), start)?;
        if pieces.is_empty() {
            return Ok(last);
        }
        pieces.push(last);
        self.node(Kind::Text(pieces), start)
    }
}

fn is_type(expr: &Expr) -> bool {
    match &expr.kind {
        Kind::Literal(value) => value.downcast::<Type>().is_some(),
        other => matches!(other, Kind::TypeName(_)),
    }
}
