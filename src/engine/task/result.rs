//! What an action did on one target, and on a set of them.

use std::sync::Arc;

use crate::base::error::{Error, SKIPPED};
use crate::base::text::list;
use crate::base::value::{Map, Object, REDACTED, Value, deep_merge, map, secret};
use crate::engine::inventory::Target;

const MOST_STDERR: usize = 64 << 10;

/// Everything that a process printed, and how it ended.
#[derive(Default)]
pub struct Output {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub merged: Vec<u8>,
    /// Whether there was more than is kept.
    pub cut: bool,
    pub exit_code: i32,
}

#[derive(Clone)]
pub struct TargetResult {
    pub target: Target,
    /// Such as `command` or `task`.
    pub action: &'static str,
    /// Nothing if the action could not start.
    pub object: Option<String>,
    /// A map. The result is a failure exactly when it has `_error`.
    pub value: Arc<Value>,
}

/// What became of a target in one step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    Changed,
    Unchanged,
    Failed,
    /// Killed by a timeout or a second interrupt.
    Stopped,
    /// It may have run, or may still be running.
    Unknown,
    NotStarted,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Outcome::Changed => "changed",
            Outcome::Unchanged => "unchanged",
            Outcome::Failed => "failed",
            Outcome::Stopped => "stopped",
            Outcome::Unknown => "unknown",
            Outcome::NotStarted => "not started",
        }
    }

    pub fn is_success(self) -> bool {
        self <= Outcome::Unchanged
    }
}

impl TargetResult {
    pub fn new(target: &Target, action: &'static str, object: &str, value: Map) -> TargetResult {
        TargetResult {
            target: target.clone(),
            action,
            object: Some(object.to_owned()),
            value: Arc::new(value.into()),
        }
    }

    pub fn failed(target: &Target, action: &'static str, error: &Error) -> TargetResult {
        TargetResult {
            target: target.clone(),
            action,
            object: None,
            value: Arc::new(map! { "_error" => error.to_data() }.into()),
        }
    }

    pub fn ok(&self) -> bool {
        self.value.get("_error").is_null()
    }

    pub fn status(&self) -> &'static str {
        if self.ok() { "success" } else { "failure" }
    }

    pub fn error(&self) -> Option<Error> {
        Error::from_data(self.value.get("_error"))
    }

    pub fn changed(&self) -> bool {
        self.value.get("changed").is_true()
    }

    pub fn outcome(&self) -> Outcome {
        let error = self.value.get("_error");
        let is_noted = |outcome: &Outcome| {
            error.get("details").get("outcome").as_str() == Some(outcome.name())
        };
        match error {
            Value::Null if self.changed() => Outcome::Changed,
            Value::Null => Outcome::Unchanged,
            _ if error.get("kind").as_str() == Some(SKIPPED) => Outcome::NotStarted,
            _ => [Outcome::Stopped, Outcome::Unknown, Outcome::NotStarted]
                .into_iter()
                .find(is_noted)
                .unwrap_or(Outcome::Failed),
        }
    }
}

impl Object for TargetResult {
    fn type_name(&self) -> &'static str {
        "Result"
    }

    fn to_data(&self) -> Value {
        let (target, object, value) = (
            &self.target.safe_name,
            self.object.as_deref().map(secret::scrub),
            &*self.value,
        );
        map! { "target" => target, "action" => self.action, "object" => object, "status" => self.status(), "value" => value }.into()
    }
}

/// In the order of the targets.
#[derive(Clone, Default)]
pub struct ResultSet(pub Arc<Vec<TargetResult>>);

impl ResultSet {
    pub fn ok(&self) -> bool {
        self.iter().all(TargetResult::ok)
    }

    pub fn filter(&self, keep: impl Fn(&TargetResult) -> bool) -> ResultSet {
        self.iter().filter(|result| keep(result)).cloned().collect()
    }

    /// The set itself, or the error that stops a plan. `function` is such as `run_task`.
    pub fn or_fail(self, function: &str, object: &str) -> Result<ResultSet, Error> {
        if self.ok() {
            return Ok(self);
        }
        let failed = list(
            self.iter()
                .filter(|result| !result.ok())
                .map(|result| &result.target),
        );
        let error = Error::new(
            "bolt/run-failure",
            format!("{function} '{object}' failed on {failed}"),
        );
        Err(error
            .detail("action", function)
            .detail("object", object)
            .detail("result_set", Value::object(self)))
    }
}

impl std::ops::Deref for ResultSet {
    type Target = [TargetResult];

    fn deref(&self) -> &[TargetResult] {
        &self.0
    }
}

impl FromIterator<TargetResult> for ResultSet {
    fn from_iter<I: IntoIterator<Item = TargetResult>>(results: I) -> ResultSet {
        ResultSet(Arc::new(results.into_iter().collect()))
    }
}

impl Object for ResultSet {
    fn type_name(&self) -> &'static str {
        "ResultSet"
    }

    fn to_data(&self) -> Value {
        self.iter().map(TargetResult::to_data).collect()
    }
}

impl Output {
    /// The value of a command's or a script's result.
    pub fn command_value(&self) -> Map {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut value = map! {
            "stdout" => text(&self.stdout), "stderr" => text(&self.stderr), "merged_output" => text(&self.merged),
            "exit_code" => self.exit_code,
        };
        if self.cut {
            value.insert("_truncated".into(), true.into());
        }
        if self.exit_code != 0 {
            let error = Error::new(
                "puppetlabs.tasks/command-error",
                format!("The command failed with exit code {}", self.exit_code),
            );
            value.insert(
                "_error".into(),
                error
                    .code("COMMAND_ERROR")
                    .detail("exit_code", self.exit_code)
                    .to_data(),
            );
        }
        value
    }

    /// A task's error, with the end of its stderr as `details.stderr` unless the message has that.
    pub fn with_stderr(&self, error: Value) -> Value {
        let stderr =
            String::from_utf8_lossy(&self.stderr[self.stderr.len().saturating_sub(MOST_STDERR)..]);
        if error.get("msg").to_string().contains(stderr.trim()) {
            return error;
        }
        let mut error = error.to_map();
        deep_merge(
            &mut error,
            &map! { "details" => map! { "stderr" => stderr.as_ref() } },
        );
        error.into()
    }

    pub fn task_value(&self) -> Map {
        let failure =
            |msg: String| Error::new("puppetlabs.tasks/task-error", msg).code("TASK_ERROR");
        let stdout = match str::from_utf8(&self.stdout) {
            Ok(stdout) if !self.cut => stdout,
            Err(_) if !self.cut => {
                let error = failure("The task's output is not valid UTF-8".into());
                return map! { "_error" => self.with_stderr(error.to_data()) };
            }
            _ => {
                let error = failure("The task printed more than is kept: at most 64 MiB".into());
                return map! { "_error" => self.with_stderr(error.to_data()) };
            }
        };
        let mut value = match Value::from_json(stdout) {
            Ok(Value::Map(value)) => value,
            // Stray text around an answer must not give its secret away.
            _ => match stdout.split_once("\"_sensitive\"") {
                Some((before, _)) => {
                    map! { "_output" => format!("{before}\"_sensitive\": {REDACTED}\n") }
                }
                None => map! { "_output" => stdout },
            },
        };
        let error = match value
            .get("_error")
            .filter(|error| !error.is_null() || self.exit_code == 0)
        {
            Some(Value::Map(own)) if own.get("msg").is_some_and(|msg| msg.as_str().is_some()) => {
                let mut own = own.clone();
                for (key, default) in map! { "kind" => "bolt/error", "details" => Map::new() } {
                    let given = own.entry(key).or_default();
                    *given = if given.is_null() {
                        default
                    } else {
                        given.clone()
                    };
                }
                Some(own.into())
            }
            Some(malformed) => {
                let error = Error::new(
                    "bolt/invalid-task-error",
                    "The task's _error is not an object with a 'msg'",
                );
                Some(error.detail("original_error", malformed).to_data())
            }
            None if self.exit_code != 0 => {
                let stderr = String::from_utf8_lossy(&self.stderr);
                let more = match (stdout.is_empty(), stderr.trim().is_empty()) {
                    (true, true) => " and no output".into(),
                    (true, false) => format!(" and no stdout, but stderr contained:\n{stderr}"),
                    (false, _) => String::new(),
                };
                let error = failure(format!(
                    "The task failed with exit code {}{more}",
                    self.exit_code
                ));
                Some(error.detail("exit_code", self.exit_code).to_data())
            }
            None => None,
        };
        value.extend(error.map(|error| ("_error".to_owned(), self.with_stderr(error))));
        if let Some(secret) = value.get_mut("_sensitive") {
            *secret = Value::sensitive(std::mem::take(secret));
        }
        value
    }
}
