//! A plan's run against stubs: no host is reached, and each call is noted.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::{Map, Value, map};
use crate::engine::executor::Action;
use crate::engine::inventory::Target;
use crate::engine::task::{Output, ResultSet, TargetResult, Turns};

/// The keys that name what a stub or an expected call stands for.
pub const KINDS: [&str; 9] = [
    "task",
    "resources",
    "apply",
    "command",
    "script",
    "upload",
    "download",
    "plan",
    "function",
];

pub struct Rehearsal {
    stubs: Vec<Value>,
    /// How often each stub has answered, by its position and the target's name.
    uses: Mutex<HashMap<(usize, Option<String>), usize>>,
    calls: Mutex<Vec<Call>>,
    /// Calls that no stub answered. A plan may catch their errors, but its test still fails.
    unanswered: Mutex<Vec<String>>,
}

#[derive(Clone)]
pub struct Call {
    kind: &'static str,
    name: String,
    targets: Vec<String>,
    /// The parameters of each target, or one set for a call that has no targets.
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

/// Whether a stub or an expected call has this kind and name. In its name, `*` stands for any text.
fn is_named(pattern: &Value, kind: &str, name: &str) -> bool {
    let Some(wanted) = pattern.get(kind).as_str() else {
        return false;
    };
    if wanted == name {
        return true;
    }
    let pieces: Vec<String> = wanted.split('*').map(glob::Pattern::escape).collect();
    glob::Pattern::new(&pieces.join("*")).is_ok_and(|glob| glob.matches(name))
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

    /// The call as a test would write it.
    pub fn to_value(&self) -> Value {
        let mut shown = map! { self.kind => &self.name };
        if !self.targets.is_empty() {
            shown.insert("targets".into(), self.targets.clone().into());
        }
        if let Some(first) = self.parameters.first()
            && first.entries().next().is_some()
        {
            shown.insert("parameters".into(), first.clone());
        }
        shown.into()
    }
}

impl Rehearsal {
    pub fn new(stubs: Vec<Value>) -> Rehearsal {
        Rehearsal {
            stubs,
            uses: Mutex::default(),
            calls: Mutex::default(),
            unanswered: Mutex::default(),
        }
    }

    /// The calls that were made, and a message for each that had no stub.
    pub fn account(&self) -> (Vec<Call>, Vec<String>) {
        (
            self.calls.locked().clone(),
            self.unanswered.locked().clone(),
        )
    }

    /// The position of the first stub that fits.
    fn stub(
        &self,
        kind: &str,
        name: &str,
        target: Option<&Target>,
        given: &Value,
    ) -> Option<usize> {
        let is_for = |names: &Value| {
            names.is_null()
                || target.is_none_or(|it| names.items().contains(&it.name.as_str().into()))
        };
        self.stubs.iter().position(|it| {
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
        let Some(position) = self.stub(kind, name, target, given) else {
            let problem = format!(
                "no stub answers the {kind} '{name}'{}",
                target.map(|it| format!(" on {it}")).unwrap_or_default()
            );
            self.unanswered.locked().push(problem.clone());
            return Err(Error::new("keelbolt/no-stub", problem));
        };
        let stub = self.next_answer(position, target);
        match stub.get("error").as_str() {
            Some(message) => Err(Error::new("keelbolt/stub", message)),
            None => Ok(stub.get("result").clone()),
        }
    }

    /// The stub itself, or the next of its `answers` for this target. The last one repeats.
    fn next_answer(&self, position: usize, target: Option<&Target>) -> &Value {
        let stub = &self.stubs[position];
        let answers = stub.get("answers").items();
        let mut uses = self.uses.locked();
        let count = uses
            .entry((position, target.map(|it| it.name.clone())))
            .or_default();
        let answer = answers.get(*count).or(answers.last());
        *count += 1;
        answer.unwrap_or(stub)
    }

    /// Answers a step from the stubs, and notes the call.
    pub(super) fn step(&self, action: &Action, targets: &[Target]) -> ResultSet {
        let (kind, name) = action.label();
        if matches!(action, Action::Reach) || targets.is_empty() {
            return targets
                .iter()
                .map(|target| TargetResult::new(target, kind, name, Map::new()))
                .collect();
        }
        let parameters: Vec<Value> = targets
            .iter()
            .map(|target| parameters_of(action, target).into())
            .collect();
        let result = |(target, given)| match self.answer(kind, name, Some(target), given) {
            Ok(stubbed) if action.is_command_or_script() => {
                TargetResult::new(target, kind, name, output_of(&stubbed).command_value())
            }
            Ok(stubbed) => TargetResult::new(target, kind, name, stubbed.to_map()),
            Err(error) => TargetResult::failed(target, kind, &error),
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

    /// Answers a call of a plan. Returns `None` if the plan has no stub, and so is to run.
    pub(super) fn plan(&self, name: &str, given: &Value) -> Option<Result<Value>> {
        self.stub("plan", name, None, given)?;
        Some(self.call("plan", name, given.clone()))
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

/// What a test sees as the parameters of an action on one target.
fn parameters_of(action: &Action, target: &Target) -> Map {
    match action {
        Action::Task { input, noop, .. } => {
            let mut parameters = input(target);
            if *noop {
                parameters.insert("_noop".into(), true.into());
            }
            parameters
        }
        Action::Script { invocation, .. } => {
            map! { "arguments" => invocation.arguments.to_vec() }
        }
        Action::Upload(upload) => map! { "destination" => upload.destination },
        Action::Resources { jobs, .. } => jobs
            .get(target.name.as_str())
            .map(|(_, job)| job.describe())
            .unwrap_or_default(),
        _ => Map::new(),
    }
}

/// The output of a command or script, from the `result` of its stub.
fn output_of(stubbed: &Value) -> Output {
    let text = |key: &str| stubbed.get(key).as_str().unwrap_or_default();
    let exit_code = stubbed.get("exit_code").as_int();
    Output {
        stdout: text("stdout").into(),
        stderr: text("stderr").into(),
        turns: Turns(vec![text("stdout").len(), text("stderr").len()]),
        cut: false,
        exit_code: exit_code.and_then(|code| code.try_into().ok()).unwrap_or(0),
    }
}
