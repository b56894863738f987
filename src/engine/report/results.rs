//! Results as text, with hosts that gave the same answer folded into one block.

use indexmap::IndexMap;

use super::text::{DIM, GREEN, RED, YELLOW, escape_controls, indent, paint};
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
    answers
        .into_iter()
        .for_each(|(target, answer)| groups.entry(answer).or_default().push(target));
    groups
        .into_iter()
        .map(|(answer, targets)| (targets, answer))
        .collect()
}

/// Why a result failed, with the end of a command's output.
pub fn cause(result: &TargetResult) -> Option<String> {
    let error = result.error()?;
    let printed = result
        .value
        .get("merged_output")
        .as_str()
        .or(stderr(&error));
    let lines: Vec<&str> = printed.unwrap_or_default().lines().collect();
    let output = indent(&lines[lines.len().saturating_sub(10)..].join("\n"), 2);
    Some(scrub(
        format!("{}\n{output}", error.msg.trim_end()).trim_end(),
    ))
}

/// What a failed task printed there.
fn stderr(error: &Error) -> Option<&str> {
    error.details.get("stderr")?.as_str()
}

/// What a converging task changed, one line a resource.
pub fn changes(result: &TargetResult, diffs: bool) -> String {
    let mut text = String::new();
    for change in result
        .value
        .get("changes")
        .items()
        .iter()
        .filter(|change| is_change(change))
    {
        text += &escape_controls(&scrub(&format!(
            "{} {}\n",
            change.get("action"),
            change.get("resource")
        )));
        for line in scrub(
            change
                .get("diff")
                .as_str()
                .filter(|_| diffs)
                .unwrap_or_default(),
        )
        .lines()
        {
            let color = [('+', GREEN), ('-', RED)]
                .into_iter()
                .find(|(sign, _)| line.starts_with(*sign));
            text += &format!(
                "    {}\n",
                paint(color.map_or(DIM, |(_, color)| color), line)
            );
        }
    }
    text
}

fn is_change(change: &Value) -> bool {
    change.get("resource").as_str().is_some() && change.get("action").as_str().is_some()
}

/// Everything in a result. `output` is false where it has been streamed already.
fn body(result: &TargetResult, output: bool) -> String {
    let Value::Map(mut rest) = scrub_failures(&result.value) else {
        return String::new();
    };
    let mut text = String::new();
    if let Some(error) = rest
        .shift_remove("_error")
        .as_ref()
        .and_then(Error::from_data)
    {
        text += &(paint(RED, error.msg.trim_end()) + "\n");
        text.extend(
            stderr(&error)
                .filter(|_| output)
                .map(|it| format!("stderr:\n{}", indent(&escape_controls(it), 2))),
        );
        text.extend(
            error
                .hint
                .iter()
                .map(|hint| format!("help: {}\n", escape_controls(hint))),
        );
    }
    if result.action != "task" {
        rest.retain(|key, _| {
            !["stdout", "stderr", "exit_code", "path", "changed"].contains(&key.as_str())
        });
    }
    for key in ["merged_output", "_output"] {
        let printed = rest
            .shift_remove(key)
            .filter(|_| output || result.action.ends_with("load"));
        text += &indent(
            &escape_controls(
                &printed
                    .map(|printed| printed.to_string())
                    .unwrap_or_default(),
            ),
            0,
        );
    }
    if rest
        .get("changes")
        .is_some_and(|changes| matches!(changes, Value::Array(all) if all.iter().all(is_change)))
    {
        text += &if result.changed() || !result.ok() {
            changes(result, true)
        } else {
            "no changes\n".into()
        };
        rest.retain(|key, _| !["changes", "changed", "_skipped"].contains(&key.as_str()));
    }
    if !rest.is_empty() {
        text += &(escape_controls(&Value::Map(rest).to_pretty_json()) + "\n");
    }
    text
}

pub fn blocks(results: &[TargetResult], output: bool, noop: bool) -> String {
    let block = |(targets, (ok, body)): (Vec<&Target>, (bool, String))| {
        let names: Vec<String> = targets.iter().map(ToString::to_string).collect();
        let (color, word) = if ok {
            (GREEN, "Finished")
        } else {
            (RED, "Failed")
        };
        let mode = if noop { " (no-op)" } else { "" };
        format!(
            "{}\n{}",
            paint(color, &format!("{word} on {}{mode}:", names.join(", "))),
            indent(&body, 2)
        )
    };
    fold(
        results
            .iter()
            .map(|result| (&result.target, (result.ok(), body(result, output)))),
    )
    .into_iter()
    .map(block)
    .collect()
}

/// The changes of one step of a plan.
pub fn change_blocks(results: &[TargetResult], noop: bool) -> String {
    let changed = results
        .iter()
        .filter(|result| result.changed())
        .map(|result| (&result.target, changes(result, noop)));
    let verb = if noop { "would change" } else { "changed" };
    let block = |(targets, changes): (Vec<&Target>, String)| {
        format!(
            "  {}\n{}",
            paint(YELLOW, &format!("{} {verb}", list(targets))),
            indent(&changes, 4)
        )
    };
    fold(changed).into_iter().map(block).collect()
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
