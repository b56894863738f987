//! A file's one plan or function, a template, and the parameters that these and lambdas have.

use super::{Parser, malformed};
use crate::base::error::Result;
use crate::base::value::types::Type;
use crate::engine::plan::puppet::Source;
use crate::engine::plan::puppet::ast::{Definition, Expr, Kind, Lambda, Parameter};
use crate::engine::plan::puppet::lexer::name_at;

/// `keyword` is `plan` or `function`.
pub fn definition(source: &Source, keyword: &str) -> Result<Definition> {
    let mut parser = Parser::new(source);
    let at = parser.lexer.skip();
    parser.lexer.expect(keyword)?;
    parser.lexer.skip();
    let name = parser.lexer.name().trim_start_matches("::").to_owned();
    let mut parameters = Vec::new();
    if parser.lexer.eat("(") {
        parameters = parser.list(")", Parser::parameter)?;
    }
    let lambda = parser.lambda(parameters)?;
    if !parser.lexer.ahead().is_empty() {
        return Err(parser
            .lexer
            .expected(&format!("nothing after the {keyword}")));
    }
    refuse_idle_values(source, &lambda.body)?;
    Ok(Definition { name, at, lambda })
}

/// The code that a template has been turned into. It has no parameters unless it declares them.
pub fn template_code(source: &Source) -> Result<(Option<Vec<Parameter>>, Expr)> {
    let mut parser = Parser::new(source);
    let mut parameters = None;
    if parser.lexer.eat("|") {
        parameters = Some(parser.list("|", Parser::parameter)?);
    }
    Ok((parameters, parser.all_statements()?))
}

impl Parser<'_> {
    /// What follows the parameters: perhaps a type for the value, and the block.
    pub(super) fn lambda(&mut self, parameters: Vec<Parameter>) -> Result<Lambda> {
        let mut returns = None;
        if self.lexer.eat(">>") {
            returns = Some(self.type_text()?);
        }
        Ok(Lambda {
            parameters,
            returns,
            body: self.block()?,
        })
    }

    pub(super) fn parameter(&mut self) -> Result<Parameter> {
        let mut kind = None;
        if name_at(self.lexer.ahead())
            .trim_start_matches("::")
            .starts_with(char::is_uppercase)
        {
            kind = Some(self.type_text()?);
        }
        let takes_rest = self.lexer.eat("*");
        let name = self.variable()?;
        let mut default = None;
        if self.lexer.eat("=") {
            let start = self.lexer.skip();
            let value = self.expression()?;
            default = Some((
                value,
                self.lexer.source.text[start..self.lexer.at]
                    .trim_end()
                    .to_owned(),
            ));
        }
        Ok(Parameter {
            name,
            kind,
            takes_rest,
            default,
        })
    }

    /// Takes a type. Its aliases are looked up only when the code runs.
    fn type_text(&mut self) -> Result<String> {
        let ahead = self.lexer.ahead();
        let rest = Type::skip(ahead).map_err(|why| self.lexer.problem(why))?;
        self.lexer.move_to(rest);
        Ok(ahead[..ahead.len() - rest.len()].to_owned())
    }
}

/// Refuses a statement that does nothing and is not its block's value, as Puppet does. It is usually
/// a slip, such as `==` for `=`, or a call without its parentheses.
fn refuse_idle_values(source: &Source, expr: &Expr) -> Result<()> {
    if let Kind::Block(statements) = &expr.kind
        && let Some((_, earlier)) = statements.split_last()
        && let Some(idle) = earlier.iter().find(|it| is_idle(it))
    {
        let error = malformed("this value has no effect")
            .hint("a call needs parentheses, and a resource belongs in an apply block");
        return Err(source.locate(error, idle.at));
    }
    let mut children = expr.kind.children().into_iter();
    children.try_for_each(|child| refuse_idle_values(source, child))
}

fn is_idle(expr: &Expr) -> bool {
    match &expr.kind {
        // A match sets `$1`.
        Kind::Assign(..)
        | Kind::Call { .. }
        | Kind::Apply { .. }
        | Kind::Binary("=~" | "!~", ..) => false,
        // Puppet lets a condition with empty branches pass, and one that only its value could use.
        Kind::If(_) | Kind::Choice { .. } => false,
        other => other.children().into_iter().all(is_idle),
    }
}
