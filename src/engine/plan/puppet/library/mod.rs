//! Puppet's own functions and the commonest of its stdlib module, which only expressions can call.

mod collections;
mod convert;
mod files;
mod format;
mod hocon;
mod iteration;
mod lambdas;
mod numbers;
mod stdlib;
mod strings;

pub use iteration::hash_from_array;
pub use strings::substitute;

use crate::base::value::Value;
use crate::engine::plan::Session;
use crate::engine::plan::functions::{Args, Function};

pub const TOPICS: [(&str, &[Function]); 7] = [
    ("Lambdas", lambdas::FUNCTIONS),
    ("Arrays and hashes", collections::FUNCTIONS),
    ("Strings", strings::FUNCTIONS),
    ("Numbers and order", numbers::FUNCTIONS),
    ("Types, variables and messages", convert::FUNCTIONS),
    ("Files and templates", files::FUNCTIONS),
    ("More from stdlib", stdlib::FUNCTIONS),
];

pub fn all() -> impl Iterator<Item = &'static Function> {
    TOPICS.iter().flat_map(|(_, functions)| functions.iter())
}

pub fn has(function: &Function) -> bool {
    all().any(|own| own.signature == function.signature)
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
