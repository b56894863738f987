//! Variables, and the jumps that leave a block early.

use std::sync::{Arc, Mutex};

use super::epp::Printed;
use super::mistake;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};

/// The variables that code can see. None changes once it is set, so a copy is cheap and can go to
/// another thread.
#[derive(Clone, Default)]
pub struct Scope {
    latest: Option<Arc<Binding>>,
    /// How many of the latest bindings are this block's own.
    own: usize,
    /// `$0`, `$1` and so on.
    pub(super) captures: Arc<Vec<Value>>,
    /// Inside a template, its text so far.
    pub(super) printed: Option<Arc<Mutex<Printed>>>,
}

struct Binding {
    name: String,
    value: Value,
    earlier: Option<Arc<Binding>>,
}

impl Scope {
    /// The scope of a block, whose variables may hide these.
    pub fn inner(&self) -> Scope {
        Scope {
            own: 0,
            ..self.clone()
        }
    }

    fn bindings(&self) -> impl Iterator<Item = &Binding> {
        std::iter::successors(self.latest.as_deref(), |binding| binding.earlier.as_deref())
    }

    pub fn set(&mut self, name: &str, value: Value) -> Result<()> {
        if self
            .bindings()
            .take(self.own)
            .any(|binding| binding.name == name)
        {
            return Err(mistake(format!(
                "${name} is set already, and a variable cannot change"
            )));
        }
        self.latest = Some(Arc::new(Binding {
            name: name.into(),
            value,
            earlier: self.latest.take(),
        }));
        self.own += 1;
        Ok(())
    }

    pub fn get(&self, name: &str) -> Result<&Value> {
        if let Ok(group) = name.parse::<usize>() {
            return Ok(self.captures.get(group).unwrap_or(&Value::Null));
        }
        if let Some(binding) = self.bindings().find(|binding| binding.name == name) {
            return Ok(&binding.value);
        }
        let unknown = mistake(format!("no variable is named ${name}"));
        if name.starts_with(char::is_uppercase) {
            let hint = "to leave it for the shell, write the string in single quotes";
            return Err(unknown.hint(hint));
        }
        Err(unknown.suggest(name, self.bindings().map(|binding| &binding.name)))
    }

    pub(super) fn to_map(&self) -> Map {
        let mut all = Map::new();
        for binding in self.bindings() {
            all.entry(binding.name.clone())
                .or_insert_with(|| binding.value.clone());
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
