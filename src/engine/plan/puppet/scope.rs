//! Variables, and the jumps that leave a block early.

use std::sync::{Arc, Mutex};

use indexmap::IndexMap;

use super::epp::Printed;
use super::mistake;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};

/// The variables that code can see. None changes once it is set, so a copy is cheap and can go to
/// another thread.
#[derive(Clone, Default)]
pub struct Scope {
    own: Arc<Variables>,
    /// The variables of the blocks around this one, the outermost first.
    outer: Vec<Arc<Variables>>,
    /// `$0`, `$1` and so on.
    pub(super) captures: Arc<Vec<Value>>,
    /// Inside a template, its text so far.
    pub(super) printed: Option<Arc<Mutex<Printed>>>,
}

type Variables = IndexMap<String, Arc<Value>>;

impl Scope {
    /// The scope of a block, whose variables may hide these.
    pub fn inner(&self) -> Scope {
        let mut inner = self.clone();
        inner.outer.push(std::mem::take(&mut inner.own));
        inner
    }

    /// The innermost first.
    fn blocks(&self) -> impl Iterator<Item = &Arc<Variables>> {
        std::iter::once(&self.own).chain(self.outer.iter().rev())
    }

    pub fn set(&mut self, name: &str, value: Value) -> Result<()> {
        if self.own.contains_key(name) {
            return Err(mistake(format!(
                "${name} is set already, and a variable cannot change"
            )));
        }
        Arc::make_mut(&mut self.own).insert(name.into(), Arc::new(value));
        Ok(())
    }

    pub fn get(&self, name: &str) -> Result<&Value> {
        if let Ok(group) = name.parse::<usize>() {
            return Ok(self.captures.get(group).unwrap_or(&Value::Null));
        }
        if let Some(value) = self.blocks().find_map(|block| block.get(name)) {
            return Ok(value);
        }
        let unknown = mistake(format!("no variable is named ${name}"));
        if name.starts_with(char::is_uppercase) {
            let hint = "to leave it for the shell, write the string in single quotes";
            return Err(unknown.hint(hint));
        }
        Err(unknown.suggest(name, self.blocks().flat_map(|block| block.keys().rev())))
    }

    pub(super) fn to_map(&self) -> Map {
        let mut all = Map::new();
        for (name, value) in self.blocks().flat_map(|block| block.iter().rev()) {
            all.entry(name.clone())
                .or_insert_with(|| Value::clone(value));
        }
        all
    }
}

/// A call of `next`, `break` or `return`. It travels as an error of a kind that `catch_errors` lets
/// through. A jump that nothing catches is a real error.
#[derive(Clone, Copy)]
pub enum Jump {
    Next,
    Break,
    Return,
}

impl Jump {
    fn code(self) -> &'static str {
        match self {
            Jump::Next => "JUMP_NEXT",
            Jump::Break => "JUMP_BREAK",
            Jump::Return => "JUMP_RETURN",
        }
    }

    pub(super) fn is_jump(error: &Error) -> bool {
        [Jump::Next, Jump::Break, Jump::Return]
            .iter()
            .any(|jump| error.has_code(jump.code()))
    }

    pub(super) fn throw(self, value: Value) -> Result<Value> {
        Err(
            mistake("next() and break() belong inside a lambda that iterates")
                .code(self.code())
                .detail("value", value),
        )
    }

    /// Catches a `return` at the end of a plan. Any other jump becomes a plain error, so that it
    /// cannot end a loop of the calling plan.
    pub fn leave_plan(error: Error) -> Result<Value> {
        match Jump::Return.catch(error) {
            Err(error) if Jump::is_jump(&error) => Err(Error::new(&error.kind, &error.msg)),
            outcome => outcome,
        }
    }

    /// Returns the jump's value if the error is this jump, and else the error.
    pub(super) fn catch(self, mut error: Error) -> Result<Value> {
        if error.has_code(self.code()) {
            Ok(error.details.swap_remove("value").into())
        } else {
            Err(error)
        }
    }
}
