//! A plan's run against stubs: no host is reached, and each call is noted.

use std::sync::Mutex;

use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value, map};
use crate::engine::executor::Action;
use crate::engine::inventory::Target;
use crate::engine::task::{Output, ResultSet, TargetResult};

/// The keys that say what a stub or an expected call is of.
pub const KINDS: [&str; 7] = [
    "task", "command", "script", "upload", "download", "plan", "function",
];

pub struct Rehearsal {
    stubs: Vec<Value>,
    calls: Mutex<Vec<Call>>,
    /// Calls that no stub answered. A plan may catch their errors, but its test still fails.
    unanswered: Mutex<Vec<String>>,
}

#[derive(Clone)]
pub struct Call {
    kind: &'static str,
    name: String,
    targets: Vec<String>,
    /// Those of each target; or one set, for a call that has no targets.
    parameters: Vec<Value>,
}

/// Whether `actual` has all that `expected` does. A map may have more keys.
pub fn covers(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Map(wanted), Value::Map(_)) => {
            wanted.iter().all(|(key, it)| covers(it, actual.get(key)))
        }
        (Value::Array(wanted), Value::Array(got)) => {
            wanted.len() == got.len() && wanted.iter().zip(got).all(|(a, b)| covers(a, b))
        }
        _ => expected == actual,
    }
}

/// In a name, `*` stands for any text.
fn is_named(pattern: &Value, kind: &str, name: &str) -> bool {
    let glob = |text: &str| {
        glob::Pattern::new(
            &text
                .split('*')
                .map(glob::Pattern::escape)
                .collect::<Vec<_>>()
                .join("*"),
        )
    };
    pattern
        .get(kind)
        .as_str()
        .is_some_and(|text| text == name || glob(text).is_ok_and(|glob| glob.matches(name)))
}

fn has_parameters(pattern: &Value, given: &Value) -> bool {
    pattern.get("parameters").is_null() || covers(pattern.get("parameters"), &given.reveal())
}

impl Call {
    pub fn matches(&self, expected: &Value) -> bool {
        let targets = expected.get("targets").texts();
        is_named(expected, self.kind, &self.name)
            && (expected.get("targets").is_null() || targets == self.targets)
            && self
                .parameters
                .iter()
                .all(|given| has_parameters(expected, given))
    }

    /// As a test would write it.
    pub fn to_value(&self) -> Value {
        let first = self
            .parameters
            .first()
            .filter(|it| it.entries().next().is_some());
        let mut shown = map! { self.kind => &self.name };
        shown.extend(
            (!self.targets.is_empty()).then(|| ("targets".into(), self.targets.clone().into())),
        );
        shown.extend(first.map(|first| ("parameters".into(), first.clone())));
        shown.into()
    }
}

impl Rehearsal {
    pub fn new(stubs: Vec<Value>) -> Rehearsal {
        Rehearsal {
            stubs,
            calls: Mutex::default(),
            unanswered: Mutex::default(),
        }
    }

    /// What was called, and what of it had no stub.
    pub fn account(&self) -> (Vec<Call>, Vec<String>) {
        (
            self.calls.locked().clone(),
            self.unanswered.locked().clone(),
        )
    }

    fn stub(
        &self,
        kind: &str,
        name: &str,
        target: Option<&Target>,
        given: &Value,
    ) -> Option<&Value> {
        let is_for = |names: &Value| {
            names.is_null()
                || target.is_none_or(|it| names.items().contains(&it.name.as_str().into()))
        };
        self.stubs.iter().find(|it| {
            is_named(it, kind, name) && is_for(it.get("targets")) && has_parameters(it, given)
        })
    }

    fn answer(
        &self,
        kind: &str,
        name: &str,
        target: Option<&Target>,
        given: &Value,
    ) -> Result<Value> {
        let Some(stub) = self.stub(kind, name, target, given) else {
            let problem = format!(
                "no stub answers the {kind} '{name}'{}",
                target.map(|it| format!(" on {it}")).unwrap_or_default()
            );
            self.unanswered.locked().push(problem.clone());
            return Err(Error::new("keelbolt/no-stub", problem));
        };
        stub.get("error").as_str().map_or_else(
            || Ok(stub.get("result").clone()),
            |msg| Err(Error::new("keelbolt/stub", msg)),
        )
    }

    pub(super) fn step(&self, action: &Action, targets: &[Target]) -> ResultSet {
        let (kind, name) = action.label();
        if matches!(action, Action::Reach) || targets.is_empty() {
            return targets
                .iter()
                .map(|target| TargetResult::new(target, kind, name, Map::new()))
                .collect();
        }
        let given = |target: &Target| -> Value {
            match action {
                Action::Task { input, noop, .. } => input(target)
                    .into_iter()
                    .chain(noop.then(|| ("_noop".into(), true.into())))
                    .collect(),
                Action::Script { invocation, .. } => {
                    map! { "arguments" => invocation.arguments.to_vec() }
                }
                Action::Upload { destination, .. } => map! { "destination" => *destination },
                _ => Map::new(),
            }
            .into()
        };
        let parameters: Vec<Value> = targets.iter().map(given).collect();
        let result = |(target, given): (&Target, &Value)| {
            let stubbed = match self.answer(kind, name, Some(target), given) {
                Ok(stubbed) => stubbed,
                Err(error) => return TargetResult::failed(target, kind, &error),
            };
            let bytes = |key: &str| {
                stubbed
                    .get(key)
                    .as_str()
                    .unwrap_or_default()
                    .as_bytes()
                    .to_vec()
            };
            let exit_code = stubbed
                .get("exit_code")
                .as_int()
                .and_then(|code| code.try_into().ok())
                .unwrap_or(0);
            let output = Output {
                stdout: bytes("stdout"),
                stderr: bytes("stderr"),
                merged: [bytes("stdout"), bytes("stderr")].concat(),
                cut: false,
                exit_code,
            };
            let value = if matches!(kind, "command" | "script") {
                output.command_value()
            } else {
                stubbed.to_map()
            };
            TargetResult::new(target, kind, name, value)
        };
        let results = targets.iter().zip(&parameters).map(result).collect();
        self.calls.locked().push(Call {
            kind,
            name: name.into(),
            targets: targets.iter().map(|it| it.name.clone()).collect(),
            parameters,
        });
        results
    }

    /// Nothing for a plan that has no stub, and so runs.
    pub(super) fn plan(&self, name: &str, given: &Value) -> Option<Result<Value>> {
        self.stub("plan", name, None, given)
            .map(|_| self.call("plan", name, given.clone()))
    }

    pub(super) fn call(&self, kind: &'static str, name: &str, given: Value) -> Result<Value> {
        let answer = self.answer(kind, name, None, &given);
        self.calls.locked().push(Call {
            kind,
            name: name.into(),
            targets: Vec::new(),
            parameters: vec![given],
        });
        answer
    }
}
