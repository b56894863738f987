//! Finds the mistakes in a list of resources that a script writes out, and their lines.

use rhai::{AST, ASTNode, Expr, FnPtr, Module, Position, Stmt};

use super::convert::to_value;
use crate::base::error::{Error, Place};
use crate::base::value::Value;
use crate::engine::resources::{check_known_parts, subject_of};

/// The mistakes in the second argument of a call of `resources`, as far as it is written out.
pub fn problems(ast: &AST, argument: &Expr) -> Vec<Error> {
    let list = match closure_name(argument) {
        Some(name) => known_value_of(ast, &name),
        None => known_parts(argument),
    };
    match list {
        Value::Array(_) | Value::Map(_) => {
            let mistakes = check_known_parts(&list, false).err();
            mistakes.into_iter().flat_map(Error::into_each).collect()
        }
        _ => Vec::new(),
    }
}

/// The name that Rhai has given to the closure, if the expression is one.
fn closure_name(expression: &Expr) -> Option<String> {
    if !matches!(expression, Expr::Stmt(_) | Expr::DynamicConstant(..)) {
        return None;
    }
    let mut name = None;
    expression.walk(&mut Vec::new(), &mut |path| {
        if let Some(ASTNode::Expr(Expr::DynamicConstant(constant, _))) = path.last() {
            name = constant
                .read_lock::<FnPtr>()
                .map(|it| it.fn_name().to_owned());
        }
        name.is_none()
    });
    name
}

/// What is known of the value of a function that ends with an expression.
fn known_value_of(ast: &AST, function: &str) -> Value {
    let mut value = Value::Null;
    // Rhai gives no way into a function's body but a walk over a whole script.
    let mut alone = Module::new();
    for definition in ast.iter_fn_def().filter(|it| it.name == function) {
        alone.set_script_fn(definition.clone());
    }
    AST::new([], alone).walk(&mut |path| {
        let is_block = |node: &ASTNode| matches!(node, ASTNode::Stmt(Stmt::Block(_)));
        if let [outer @ .., ASTNode::Stmt(statement)] = path
            && outer.iter().all(is_block)
        {
            value = match statement {
                Stmt::Expr(expression) => known_parts(expression),
                _ => Value::Null,
            };
        }
        true
    });
    value
}

/// The expression's value, with null for each part that only a run can work out.
fn known_parts(expression: &Expr) -> Value {
    match expression {
        Expr::Array(items, _) => items.iter().map(known_parts).collect(),
        Expr::Map(entries, _) => {
            let members = entries
                .0
                .iter()
                .map(|(key, it)| (key.name.to_string(), known_parts(it)));
            Value::Map(members.collect())
        }
        Expr::StringConstant(..)
        | Expr::IntegerConstant(..)
        | Expr::FloatConstant(..)
        | Expr::BoolConstant(..) => {
            let constant = expression.get_literal_value(None).unwrap_or_default();
            to_value(&constant, None).unwrap_or_default()
        }
        _ => Value::Null,
    }
}

/// The place in the script of a mistake in the resources that the call at `position` was given.
/// There is none if the script's text does not show the resource.
pub fn place_of(mistake: &Error, file: &str, text: &str, position: Position) -> Option<Place> {
    let subject = subject_of(mistake);
    let lines: Vec<String> = text
        .lines()
        .map(|line| line.replace([' ', '"'], ""))
        .collect();
    let find = |from: usize, wanted: &str| {
        let mut indexes = (from..lines.len()).chain(0..from);
        indexes.find(|index| lines[*index].contains(wanted))
    };
    let call = position.line()?.saturating_sub(1).min(lines.len());
    let (kind, rest) = subject.split_first()?;
    let title = rest
        .first()
        .map(|title| title.replace([' ', '"'], ""))
        .unwrap_or_default();
    let declared = find(call, &format!("{kind}:{title}"));
    let index = match rest.get(1) {
        Some(attribute) if attribute != kind => {
            let key = format!("{attribute}:");
            let is_unique = lines.iter().filter(|line| line.contains(&key)).count() == 1;
            let later = find(declared.unwrap_or(call), &key)
                .filter(|it| is_unique || Some(*it) >= declared && declared.is_some());
            later.or(declared)?
        }
        _ => declared?,
    };
    Some(Place::new(file, text, index + 1, 1).at_word(subject.last().map(String::as_str)))
}
