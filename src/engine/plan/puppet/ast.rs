//! The tree that the parser builds.

use std::sync::Arc;

use crate::base::value::{Object, Value};
use crate::engine::plan::Manifest;

pub struct Expr {
    pub kind: Kind,
    /// The byte of the source at which the expression starts, or at which its operator does.
    pub at: usize,
    pub(super) height: usize,
}

pub enum Kind {
    Literal(Value),
    /// The pieces of a double-quoted string.
    Text(Vec<Expr>),
    Variable(String),
    /// A type as it is written. Its aliases are looked up when the code runs.
    TypeName(String),
    Array(Vec<Expr>),
    Hash(Vec<(Expr, Expr)>),
    Not(Box<Expr>),
    /// `*array`, among arguments, items or options.
    Splat(Box<Expr>),
    Binary(&'static str, Box<Expr>, Box<Expr>),
    /// An assignment to a variable, or to an array of them.
    Assign(Box<Expr>, Box<Expr>),
    Index(Box<Expr>, Vec<Expr>),
    /// A method's receiver is the first argument, and a lambda the last.
    Call {
        name: String,
        arguments: Vec<Expr>,
        is_method: bool,
    },
    Lambda(Arc<Lambda>),
    /// Conditions and their blocks. `else` is a condition that always holds.
    If(Vec<(Expr, Expr)>),
    /// A `case`, or a selector, in which some option must match.
    Choice {
        subject: Box<Expr>,
        options: Vec<(Vec<Expr>, Expr)>,
        is_selector: bool,
    },
    Block(Vec<Expr>),
    Apply {
        arguments: Vec<Expr>,
        manifest: Manifest,
    },
}

/// A plan or a function.
pub struct Definition {
    pub name: String,
    pub at: usize,
    pub lambda: Lambda,
}

pub struct Lambda {
    pub parameters: Vec<Parameter>,
    /// The text of its value's type.
    pub returns: Option<String>,
    pub body: Expr,
}

pub struct Parameter {
    pub name: String,
    /// The text of its type.
    pub kind: Option<String>,
    /// Whether it is `*$name`, an array of all further arguments.
    pub takes_rest: bool,
    /// The default, and its text.
    pub default: Option<(Expr, String)>,
}

impl Kind {
    /// The subexpressions, in the order in which they are written.
    pub fn children(&self) -> Vec<&Expr> {
        match self {
            Kind::Literal(_) | Kind::Variable(_) | Kind::TypeName(_) => Vec::new(),
            Kind::Text(all)
            | Kind::Array(all)
            | Kind::Block(all)
            | Kind::Apply { arguments: all, .. }
            | Kind::Call { arguments: all, .. } => all.iter().collect(),
            Kind::Hash(pairs) | Kind::If(pairs) => pairs.iter().flat_map(|(a, b)| [a, b]).collect(),
            Kind::Not(only) | Kind::Splat(only) => vec![only],
            Kind::Binary(_, left, right) | Kind::Assign(left, right) => vec![left, right],
            Kind::Index(subject, keys) => std::iter::once(&**subject).chain(keys).collect(),
            Kind::Lambda(lambda) => lambda
                .parameters
                .iter()
                .filter_map(|it| it.default.as_ref().map(|(value, _)| value))
                .chain([&lambda.body])
                .collect(),
            Kind::Choice {
                subject, options, ..
            } => {
                let rest = options
                    .iter()
                    .flat_map(|(patterns, result)| patterns.iter().chain([result]));
                std::iter::once(&**subject).chain(rest).collect()
            }
        }
    }
}

/// The value of the word `default`.
pub struct Otherwise;

impl Object for Otherwise {
    fn type_name(&self) -> &'static str {
        "Default"
    }

    fn to_data(&self) -> Value {
        "default".into()
    }
}
