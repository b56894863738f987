//! Builds the tree by recursive descent: statements, operators and calls.

mod definition;
mod heredoc;
mod manifest;
mod primary;

use std::sync::Arc;

pub use definition::{definition, template_code};
use primary::Quoting;

use super::Source;
use super::ast::{Expr, Kind};
use super::lexer::{Lexer, name_at};
use crate::base::error::{Error, Result};
use crate::engine::plan::INVALID;

/// How deep the tree may be, as it is walked by recursion. Each operator of a chain is a level too.
const MAX_DEPTH: usize = 200;

/// The binary operators by precedence, the loosest first.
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
const COMMANDS: [&str; 14] = [
    "debug", "info", "notice", "warning", "err", "fail", "return", "next", "break", "require",
    "realize", "include", "contain", "tag",
];

pub fn statements(source: &Source) -> Result<Expr> {
    Parser::new(source).all_statements()
}

pub fn template(source: &Source) -> Result<Expr> {
    Parser::new(source).text(Quoting::Yaml)
}

fn malformed(why: impl Into<String>) -> Error {
    Error::new(INVALID, why)
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    depth: usize,
    /// Where the latest `${` has its first token, which may be a variable without its `$`.
    interpolation: Option<usize>,
    /// Inside a heredoc's text, the place of that heredoc in the outer code.
    fixed_place: Option<usize>,
}

impl Parser<'_> {
    fn new(source: &Source) -> Parser<'_> {
        Parser {
            lexer: Lexer {
                source,
                at: 0,
                heredocs: Default::default(),
            },
            depth: 0,
            interpolation: None,
            fixed_place: None,
        }
    }

    fn too_deep(&self) -> Error {
        self.lexer.problem(format!(
            "an expression is nested or chained more than {MAX_DEPTH} deep"
        ))
    }

    fn node(&self, kind: Kind, at: usize) -> Result<Expr> {
        let tallest_child = kind.children().iter().map(|child| child.height).max();
        let height = 1 + tallest_child.unwrap_or(0);
        if height > MAX_DEPTH {
            Err(self.too_deep())
        } else {
            Ok(Expr {
                kind,
                at: self.fixed_place.unwrap_or(at),
                height,
            })
        }
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        self.depth += 1;
        let parsed = if self.depth > MAX_DEPTH {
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

    /// The statements up to the end of the code.
    fn all_statements(&mut self) -> Result<Expr> {
        let block = self.statements()?;
        if self.lexer.ahead().is_empty() {
            Ok(block)
        } else {
            Err(self.lexer.expected("a value"))
        }
    }

    fn statements(&mut self) -> Result<Expr> {
        let at = self.lexer.skip();
        let mut all = Vec::new();
        while !self.lexer.ahead().is_empty() && !self.lexer.sees("}") {
            if !self.lexer.eat(";") {
                all.push(self.statement()?);
            }
        }
        self.node(Kind::Block(all), at)
    }

    fn statement(&mut self) -> Result<Expr> {
        let at = self.lexer.skip();
        let name = name_at(self.lexer.ahead());
        if name.is_empty() {
            return self.expression();
        }
        self.lexer.name();
        let is_call = self.lexer.rest().starts_with(['(', '-']);
        let after = self.lexer.ahead();
        let opens_block = after.starts_with('{');
        let has_bare_argument = !is_call && !after.is_empty() && !after.starts_with(['}', ';']);
        // Puppet reads such a hash as a resource's attributes, whose names are bare words.
        let has_bare_keys = opens_block
            && after[1..]
                .trim_start()
                .starts_with(|c: char| c.is_ascii_lowercase() || c == '}');
        if opens_block && !has_bare_keys && COMMANDS.contains(&name) {
            let error = self.lexer.problem(format!(
                "syntax error: a hash after {name} needs parentheses"
            ));
            return Err(error.hint(format!("write {name}({{ ... }})")));
        }
        if opens_block && !COMMANDS.contains(&name) && !["if", "unless", "case"].contains(&name) {
            self.lexer.at = at;
            let error = self
                .lexer
                .problem(format!("syntax error: expected a value, found '{name} {{'"));
            return Err(error.hint("a resource belongs in an apply block"));
        }
        if !COMMANDS.contains(&name) || !has_bare_argument || self.is_argument_list() {
            self.lexer.at = at;
            return self.expression();
        }
        let mut arguments = vec![self.expression()?];
        while self.lexer.eat(",") {
            arguments.push(self.expression()?);
        }
        let call = Kind::Call {
            name: name.into(),
            arguments,
            is_method: false,
        };
        self.node(call, at)
    }

    fn is_argument_list(&self) -> bool {
        self.lexer
            .rest()
            .trim_start_matches([' ', '\t'])
            .starts_with('(')
    }

    fn block(&mut self) -> Result<Expr> {
        self.lexer.expect("{")?;
        let block = self.nested(Self::statements)?;
        self.lexer.expect("}")?;
        Ok(block)
    }

    fn expression(&mut self) -> Result<Expr> {
        self.nested(Self::assignment)
    }

    /// An expression of operators, which may be the left side of an assignment.
    fn assignment(&mut self) -> Result<Expr> {
        let left = self.binary(0)?;
        if !self.lexer.sees("=") {
            return Ok(left);
        }
        if !is_assignable(&left) {
            let why = "only a variable, or an array of variables, can be assigned to";
            return Err(self.lexer.problem(why));
        }
        self.lexer.eat("=");
        let at = left.at;
        let value = self.expression()?;
        self.node(Kind::Assign(left.into(), value.into()), at)
    }

    /// An expression whose operators are at level `loosest` of [`OPERATORS`], or bind more tightly.
    fn binary(&mut self, loosest: usize) -> Result<Expr> {
        let mut left = self.unary()?;
        while let Some((level, operator)) = self.next_operator(loosest) {
            let at = self.lexer.skip();
            self.lexer.eat(operator);
            let kind = if operator == "?" {
                self.selector(left)?
            } else {
                let right = self.binary(level + 1)?;
                Kind::Binary(operator, left.into(), right.into())
            };
            left = self.node(kind, at)?;
        }
        Ok(left)
    }

    /// The operator that comes next and its level, unless that is looser than `loosest`.
    fn next_operator(&self, loosest: usize) -> Option<(usize, &'static str)> {
        for (level, operators) in OPERATORS.iter().enumerate().skip(loosest) {
            if let Some(operator) = operators.iter().find(|it| self.lexer.sees(it)) {
                return Some((level, operator));
            }
        }
        None
    }

    /// The options in braces that follow `subject ?`.
    fn selector(&mut self, subject: Expr) -> Result<Kind> {
        self.lexer.expect("{")?;
        let pairs = self.list("}", Self::pair)?;
        let options = pairs.into_iter().map(|(key, value)| (vec![key], value));
        Ok(Kind::Choice {
            subject: subject.into(),
            options: options.collect(),
            is_selector: true,
        })
    }

    /// The expression after `token`, if that token is next.
    fn expression_after(&mut self, token: &str) -> Result<Option<Expr>> {
        if !self.lexer.eat(token) {
            return Ok(None);
        }
        self.expression().map(Some)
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
                let at = self.lexer.skip();
                let name = self.lexer.name();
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
        let is_method = receiver.is_some();
        let mut arguments = Vec::from_iter(receiver);
        if has_list {
            arguments.extend(self.items(")")?);
        }
        if name == "apply" && self.lexer.sees("{") {
            let manifest = self.manifest()?;
            return self.node(
                Kind::Apply {
                    arguments,
                    manifest,
                },
                at,
            );
        }
        if self.lexer.eat("|") {
            let parameters = self.list("|", Self::parameter)?;
            let lambda = self.lambda(parameters)?;
            arguments.push(self.node(Kind::Lambda(Arc::new(lambda)), at)?);
        }
        let call = Kind::Call {
            name: name.into(),
            arguments,
            is_method,
        };
        self.node(call, at)
    }

    /// The arguments or the items up to `close`. Pairs in a row, such as `'a' => 1, 'b' => 2`, are
    /// one hash without its braces.
    fn items(&mut self, close: &str) -> Result<Vec<Expr>> {
        let argument = |parser: &mut Self| {
            let first = parser.expression()?;
            let value = parser.expression_after("=>")?;
            Ok((first, value))
        };
        let mut given = self.list(close, argument)?.into_iter().peekable();
        let mut arguments = Vec::new();
        while let Some((first, value)) = given.next() {
            let Some(value) = value else {
                arguments.push(first);
                continue;
            };
            let at = first.at;
            let mut pairs = vec![(first, value)];
            while let Some((key, Some(value))) = given.next_if(|(_, value)| value.is_some()) {
                pairs.push((key, value));
            }
            arguments.push(self.node(Kind::Hash(pairs), at)?);
        }
        Ok(arguments)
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
}

/// Whether this is a variable or an array of variables. A capture such as `$1` is neither.
fn is_assignable(expr: &Expr) -> bool {
    let is_variable = |expr: &Expr| match &expr.kind {
        Kind::Variable(name) => !name.starts_with(|c: char| c.is_ascii_digit()),
        _ => false,
    };
    match &expr.kind {
        Kind::Array(items) => items.iter().all(is_assignable),
        _ => is_variable(expr),
    }
}

fn is_type(expr: &Expr) -> bool {
    match &expr.kind {
        Kind::Index(subject, _) => matches!(subject.kind, Kind::TypeName(_)),
        other => matches!(other, Kind::TypeName(_)),
    }
}
