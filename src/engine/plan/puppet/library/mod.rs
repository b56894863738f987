//! Puppet's own functions and the commonest of its stdlib module, which only expressions can call.

mod collections;
mod convert;
mod format;
mod iteration;
mod lambdas;
mod numbers;
mod strings;

pub use strings::substitute;

use crate::base::value::Value;
use crate::engine::plan::Session;
use crate::engine::plan::functions::{Args, Function};

pub const TOPICS: [(&str, &[Function]); 5] = [
    ("Lambdas", lambdas::FUNCTIONS),
    ("Arrays and hashes", collections::FUNCTIONS),
    ("Strings", strings::FUNCTIONS),
    ("Numbers and order", numbers::FUNCTIONS),
    ("Types, variables and messages", convert::FUNCTIONS),
];

pub fn all() -> impl Iterator<Item = &'static Function> {
    TOPICS.iter().flat_map(|(_, functions)| functions.iter())
}

/// One of these, or of the functions that every plan has.
pub fn find(session: &Session, name: &str) -> Option<&'static Function> {
    let name = name.strip_prefix("stdlib::").unwrap_or(name);
    all()
        .chain(session.functions())
        .find(|function| function.name() == name)
}

fn remaining(args: &mut Args) -> Vec<Value> {
    (0..args.len()).map(|_| args.value()).collect()
}
