//! Results as text, with hosts that gave the same answer folded into one block.

use indexmap::IndexMap;

use super::changes::{self, is_change};
use super::text::{GREEN, RED, escape_controls, indent, paint};
use crate::base::error::Error;
use crate::base::text::{list, plural};
use crate::base::value::Value;
use crate::base::value::secret::{scrub, scrub_failures};
use crate::engine::inventory::Target;
use crate::engine::task::TargetResult;

/// Groups targets by what there is to say of them, in order of first appearance.
pub fn fold<'a, T: std::hash::Hash + Eq>(
    answers: impl IntoIterator<Item = (&'a Target, T)>,
) -> Vec<(Vec<&'a Target>, T)> {
    let mut groups: IndexMap<T, Vec<&Target>> = IndexMap::new();
    for (target, answer) in answers {
        groups.entry(answer).or_default().push(target);
    }
    groups
        .into_iter()
        .map(|(answer, targets)| (targets, answer))
        .collect()
}

/// Why a result failed, with the end of a command's output.
pub fn cause(result: &TargetResult) -> Option<String> {
    let error = result.error()?;
    let merged = result.member("merged_output");
    let printed = merged.as_str().or(stderr(&error));
    let lines: Vec<&str> = printed.unwrap_or_default().lines().collect();
    let output = indent(&lines[lines.len().saturating_sub(10)..].join("\n"), 2);
    Some(scrub(
        format!("{}\n{output}", error.msg.trim_end()).trim_end(),
    ))
}

/// What a failed task printed on stderr.
fn stderr(error: &Error) -> Option<&str> {
    error.details.get("stderr")?.as_str()
}

/// Everything in a result, as text. `output` is false if the output has been streamed already.
fn body(result: &TargetResult, output: bool, noop: bool) -> String {
    let Value::Map(mut rest) = scrub_failures(&result.whole_value()) else {
        return String::new();
    };
    let mut text = String::new();
    if let Some(error) = rest
        .shift_remove("_error")
        .as_ref()
        .and_then(Error::from_data)
    {
        text += &(paint(RED, error.msg.trim_end()) + "\n");
        if output && let Some(stderr) = stderr(&error) {
            text += &format!("stderr:\n{}", indent(&escape_controls(stderr), 2));
        }
        if let Some(hint) = &error.hint {
            text += &format!("help: {}\n", escape_controls(hint));
        }
    }
    if result.report().is_some() {
        rest.retain(|key, _| key == "_output");
        rest.insert("changes".into(), result.changes().to_vec().into());
    } else if result.action == "resources" {
        // The error and the changes say all that this map does.
        rest.shift_remove("resources");
    } else if result.action != "task" {
        rest.retain(|key, _| {
            !["stdout", "stderr", "exit_code", "path", "changed"].contains(&key.as_str())
        });
    }
    // These messages are ours, and are never streamed.
    let is_ours = matches!(result.action, "upload" | "download" | "resources" | "apply");
    for key in ["merged_output", "_output"] {
        let printed = rest.shift_remove(key);
        if let Some(printed) = printed
            && (output || is_ours)
        {
            text += &indent(&escape_controls(&printed.to_string()), 0);
        }
    }
    if let Some(Value::Array(all)) = rest.get("changes")
        && all.iter().all(is_change)
    {
        if !result.ok() {
            if !all.is_empty() {
                text += if noop {
                    "it would have begun to:\n"
                } else {
                    "it had begun to:\n"
                };
                text += &indent(&changes::of_one_host(result), 2);
            }
        } else if !all.is_empty() || result.changed() {
            text += &changes::of_one_host(result);
        } else {
            text += "no changes\n";
        }
        rest.retain(|key, _| !["changes", "changed", "_skipped"].contains(&key.as_str()));
    }
    if !rest.is_empty() {
        text += &(escape_controls(&Value::Map(rest).to_pretty_json()) + "\n");
    }
    text
}

/// One block of text for each distinct answer, headed by the hosts that gave it.
pub fn blocks(results: &[TargetResult], output: bool, noop: bool) -> String {
    let answers = results
        .iter()
        .map(|result| (&result.target, (result.ok(), body(result, output, noop))));
    let mode = if noop { " (no-op)" } else { "" };
    let mut text = String::new();
    for (targets, (ok, body)) in fold(answers) {
        let names: Vec<String> = targets.iter().map(ToString::to_string).collect();
        let (color, word) = if ok {
            (GREEN, "Finished")
        } else {
            (RED, "Failed")
        };
        let heading = format!("{word} on {}{mode}:", names.join(", "));
        text += &format!("{}\n{}", paint(color, &heading), indent(&body, 2));
    }
    text
}

pub fn summary(results: &[TargetResult], seconds: f64) -> String {
    let line = |word: &str, ok: bool| {
        let names: Vec<&Target> = results
            .iter()
            .filter(|result| result.ok() == ok)
            .map(|result| &result.target)
            .collect();
        if names.is_empty() {
            String::new()
        } else {
            format!(
                "{word} on {}: {}\n",
                plural(names.len(), "target"),
                escape_controls(&list(names))
            )
        }
    };
    format!(
        "{}{}Ran on {} in {seconds:.2} sec\n",
        line("Successful", true),
        line("Failed", false),
        plural(results.len(), "target")
    )
}
