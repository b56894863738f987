//! Recognises a lambda such as `|$memo, $item| { $memo + { $item => 1 } }`.
//!
//! No value ever changes, so each call of it would copy all that `reduce` has gathered. But such a
//! lambda gives the same additions if `$memo` is empty, and `reduce` can add those itself.

use super::ast::{Expr, Kind, Lambda};
use super::eval::INTROSPECTIVE;

/// Whether the lambda's value is always its first parameter with more at its end, and it uses that
/// parameter for nothing else.
pub fn only_appends(lambda: &Lambda) -> bool {
    let [memo, _] = lambda.parameters.as_slice() else {
        return false;
    };
    let takes_any_size = matches!(memo.kind.as_deref(), None | Some("Hash" | "Array"));
    takes_any_size
        && !memo.takes_rest
        && lambda.returns.is_none()
        && appends(&lambda.body, &memo.name)
}

fn appends(expr: &Expr, memo: &str) -> bool {
    let is_blind = |expr: &Expr| !may_see(expr, memo);
    match &expr.kind {
        Kind::Variable(name) => name == memo,
        Kind::Binary("+" | "<<", left, right) => appends(left, memo) && is_blind(right),
        Kind::Call {
            name, arguments, ..
        } if name == "merge" => arguments.split_first().is_some_and(|(first, more)| {
            let is_lambda = |it: &Expr| matches!(it.kind, Kind::Lambda(_));
            appends(first, memo) && more.iter().all(|it| is_blind(it) && !is_lambda(it))
        }),
        Kind::Block(statements) => statements
            .split_last()
            .is_some_and(|(last, earlier)| appends(last, memo) && earlier.iter().all(is_blind)),
        Kind::If(branches) => {
            let is_else = |it: &Expr| matches!(&it.kind, Kind::Literal(value) if value.is_true());
            branches
                .last()
                .is_some_and(|(condition, _)| is_else(condition))
                && branches
                    .iter()
                    .all(|(condition, block)| is_blind(condition) && appends(block, memo))
        }
        _ => false,
    }
}

/// Whether the code may read the variable, or end the lambda with a value of its own.
fn may_see(expr: &Expr, memo: &str) -> bool {
    match &expr.kind {
        Kind::Variable(name) => name == memo,
        Kind::Apply { .. } => true,
        Kind::Call { name, .. } if name == "next" || INTROSPECTIVE.contains(&name.as_str()) => true,
        other => other.children().into_iter().any(|it| may_see(it, memo)),
    }
}
