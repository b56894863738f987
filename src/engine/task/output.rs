//! Turns what a process printed into the value of a result.

use crate::base::error::Error;
use crate::base::value::{Map, Object, REDACTED, Value, deep_merge, map};
use crate::engine::transport::Stream;

/// How much of the end of stderr a task's error carries.
const MAX_STDERR_BYTES: usize = 64 << 10;

/// The order in which a process wrote to its streams: how many bytes went to stdout, then to stderr,
/// then to stdout, and so on.
///
/// A result holds this as its `merged_output`, which would otherwise double its size. The text is
/// made when somebody asks for it.
#[derive(Default)]
pub struct Turns(pub Vec<usize>);

impl Turns {
    pub fn add(&mut self, stream: Stream, length: usize) {
        while length > 0 && (self.0.is_empty() || self.0.len() % 2 == stream as usize) {
            self.0.push(0);
        }
        if let Some(last) = self.0.last_mut() {
            *last += length;
        }
    }

    pub fn merge(&self, stdout: &[u8], stderr: &[u8]) -> String {
        let mut streams = [stdout, stderr];
        let mut merged = Vec::with_capacity(stdout.len() + stderr.len());
        for (turn, length) in self.0.iter().enumerate() {
            merged.extend_from_slice(streams[turn % 2].split_off(..*length).unwrap_or_default());
        }
        into_text(merged)
    }
}

impl Object for Turns {
    fn type_name(&self) -> &'static str {
        "String"
    }

    fn to_data(&self) -> Value {
        Value::Null
    }
}

fn into_text(mut bytes: Vec<u8>) -> String {
    bytes.shrink_to_fit();
    String::from_utf8(bytes)
        .unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into_owned())
}

/// Everything that a process printed, and how it ended.
#[derive(Default)]
pub struct Output {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub turns: Turns,
    /// Whether the process printed more than is kept.
    pub cut: bool,
    pub exit_code: i32,
}

impl Output {
    /// The value of a command's or a script's result.
    pub fn command_value(self) -> Map {
        let is_text = |bytes: &[u8]| str::from_utf8(bytes).is_ok();
        // Replacement characters would shift the turns.
        let merged = if is_text(&self.stdout) && is_text(&self.stderr) {
            Value::object(self.turns)
        } else {
            self.turns.merge(&self.stdout, &self.stderr).into()
        };
        let mut value = map! {
            "stdout" => into_text(self.stdout),
            "stderr" => into_text(self.stderr),
            "merged_output" => merged,
            "exit_code" => self.exit_code,
        };
        if self.cut {
            value.insert("_truncated".into(), true.into());
        }
        if self.exit_code != 0 {
            let msg = format!("The command failed with exit code {}", self.exit_code);
            let error = Error::new("puppetlabs.tasks/command-error", msg)
                .code("COMMAND_ERROR")
                .detail("exit_code", self.exit_code);
            value.insert("_error".into(), error.to_data());
        }
        value
    }

    /// Adds the end of stderr to a task's error as `details.stderr`, unless the message has it.
    pub fn with_stderr(&self, error: Value) -> Value {
        let start = self.stderr.len().saturating_sub(MAX_STDERR_BYTES);
        let stderr = String::from_utf8_lossy(&self.stderr[start..]);
        if error.get("msg").to_string().contains(stderr.trim()) {
            return error;
        }
        let mut error = error.to_map();
        let details = map! { "stderr" => stderr.as_ref() };
        deep_merge(&mut error, &map! { "details" => details });
        error.into()
    }

    /// The value of a task's result.
    pub fn task_value(&self) -> Map {
        let unreadable =
            |why: &str| map! { "_error" => self.with_stderr(task_error(why).to_data()) };
        if self.cut {
            return unreadable("The task printed more than is kept: at most 64 MiB");
        }
        let Ok(stdout) = str::from_utf8(&self.stdout) else {
            return unreadable("The task's output is not valid UTF-8");
        };
        let mut value = parse_stdout(stdout);
        let error = match value.get("_error") {
            None | Some(Value::Null) if self.exit_code != 0 => Some(self.exit_error().to_data()),
            Some(reported) => Some(complete_error(reported)),
            None => None,
        };
        if let Some(error) = error {
            value.insert("_error".into(), self.with_stderr(error));
        }
        if let Some(secret) = value.get_mut("_sensitive") {
            *secret = Value::sensitive(std::mem::take(secret));
        }
        value
    }

    /// The error for a task that failed and reported none of its own.
    fn exit_error(&self) -> Error {
        let mut msg = format!("The task failed with exit code {}", self.exit_code);
        if self.stdout.is_empty() {
            let stderr = String::from_utf8_lossy(&self.stderr);
            if stderr.trim().is_empty() {
                msg += " and no output";
            } else {
                msg += &format!(" and no stdout, but stderr contained:\n{stderr}");
            }
        }
        task_error(&msg).detail("exit_code", self.exit_code)
    }
}

fn task_error(msg: &str) -> Error {
    Error::new("puppetlabs.tasks/task-error", msg).code("TASK_ERROR")
}

/// A JSON object is the task's value, and any other text is its `_output`.
fn parse_stdout(stdout: &str) -> Map {
    if let Ok(Value::Map(value)) = Value::from_json(stdout) {
        return value;
    }
    // Stray text around an answer must not give its secret away.
    match stdout.split_once("\"_sensitive\"") {
        Some((before, _)) => map! { "_output" => format!("{before}\"_sensitive\": {REDACTED}\n") },
        None => map! { "_output" => stdout },
    }
}

/// Gives a task's own `_error` a kind and details. One without a message becomes an error that
/// says so.
fn complete_error(reported: &Value) -> Value {
    if reported.get("msg").as_str().is_none() {
        let msg = "The task's _error is not an object with a 'msg'";
        let error = Error::new("bolt/invalid-task-error", msg);
        return error.detail("original_error", reported).to_data();
    }
    let mut error = reported.to_map();
    for (key, default) in map! { "kind" => "bolt/error", "details" => Map::new() } {
        if reported.get(&key).is_null() {
            error.insert(key, default);
        }
    }
    error.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_output_has_both_streams_in_the_order_of_their_writes() {
        let mut turns = Turns::default();
        let writes = [
            (Stream::Err, 1),
            (Stream::Out, 0),
            (Stream::Err, 1),
            (Stream::Out, 1),
            (Stream::Out, 2),
            (Stream::Err, 1),
        ];
        for (stream, length) in writes {
            turns.add(stream, length);
        }
        assert_eq!(turns.merge("aé".as_bytes(), b"123"), "12aé3");
    }
}
