//! What a step changed, with each change said once however many hosts have it.

use super::results::fold;
use super::text::{DIM, GREEN, RED, YELLOW, escape_controls, indent, paint};
use crate::base::text::list;
use crate::base::value::Value;
use crate::base::value::secret::scrub;
use crate::engine::inventory::Target;
use crate::engine::task::TargetResult;

pub fn is_change(change: &Value) -> bool {
    change.get("resource").as_str().is_some() && change.get("action").as_str().is_some()
}

pub fn changes_in(result: &TargetResult) -> impl Iterator<Item = &Value> {
    result.changes().iter().filter(|change| is_change(change))
}

fn heading(change: &Value) -> String {
    let text = format!("{} {}", change.get("action"), change.get("resource"));
    escape_controls(&scrub(&text))
}

fn diff_lines(change: &Value) -> Vec<String> {
    let diff = scrub(change.get("diff").as_str().unwrap_or_default());
    diff.lines().map(str::to_owned).collect()
}

fn painted(line: &str) -> String {
    let color = match line.chars().next() {
        Some('+') => GREEN,
        Some('-') => RED,
        _ => DIM,
    };
    paint(color, line)
}

/// One host's changes, each with its diff.
pub fn of_one_host(result: &TargetResult) -> String {
    let mut text = String::new();
    for change in changes_in(result) {
        text += &(heading(change) + "\n");
        for line in diff_lines(change) {
            text += &format!("    {}\n", painted(&line));
        }
    }
    text
}

/// A line, with what each sequence that has it attached to it.
type Merged<T> = Vec<(String, Vec<T>)>;

/// Adds a sequence of lines to those merged so far. Each sequence keeps its order, and a line that
/// is in its place already is not repeated.
fn merge<T>(merged: &mut Merged<T>, sequence: impl IntoIterator<Item = (String, T)>) {
    let mut next = 0;
    let mut unplaced = Vec::new();
    for (line, attached) in sequence {
        let Some(distance) = merged[next..].iter().position(|(known, _)| *known == line) else {
            unplaced.push((line, vec![attached]));
            continue;
        };
        let found = next + distance;
        merged[found].1.push(attached);
        next = found + unplaced.len() + 1;
        merged.splice(found..found, unplaced.drain(..));
    }
    merged.append(&mut unplaced);
}

/// The diffs of one change on several hosts, as one. A line that only some have names them.
fn merged_diff(hosts: &[(&Target, &Value)]) -> String {
    let variants = fold(
        hosts
            .iter()
            .map(|(target, change)| (*target, diff_lines(change))),
    );
    let mut merged = Merged::new();
    for (targets, lines) in &variants {
        merge(
            &mut merged,
            lines.iter().map(|line| (line.clone(), targets)),
        );
    }
    let mut text = String::new();
    for (line, groups) in merged {
        text += &painted(&line);
        if groups.len() < variants.len() {
            text += &paint(
                DIM,
                &format!("    ({})", list(groups.into_iter().flatten())),
            );
        }
        text.push('\n');
    }
    text
}

/// The changes of one step of a plan. Only a preview has their diffs.
pub fn of_step(results: &[TargetResult], noop: bool) -> String {
    let verb = if noop { "would change" } else { "changed" };
    let made = results.iter().filter(|it| it.changed() && it.ok());
    let mut text = blocks(made, verb, noop);
    // A task records a change before it makes it, so a failed one may not have made them all.
    if !noop {
        let begun = results.iter().filter(|it| it.changed() && !it.ok());
        text += &blocks(begun, "failed, having begun to", false);
    }
    text
}

fn blocks<'a>(results: impl Iterator<Item = &'a TargetResult>, verb: &str, diffs: bool) -> String {
    let title = |targets: &[&Target]| {
        format!(
            "  {}\n",
            paint(YELLOW, &format!("{} {verb}", list(targets)))
        )
    };
    let mut merged = Merged::new();
    let mut without_details = Vec::new();
    for result in results {
        if changes_in(result).next().is_none() {
            without_details.push(&result.target);
        }
        let line = |change| (heading(change), (&result.target, change));
        merge(&mut merged, changes_in(result).map(line));
    }

    let mut text = String::new();
    if !without_details.is_empty() {
        text += &title(&without_details);
    }
    let mut earlier_targets = Vec::new();
    for (heading, hosts) in merged {
        let targets: Vec<&Target> = hosts.iter().map(|(target, _)| *target).collect();
        if targets != earlier_targets {
            text += &title(&targets);
            earlier_targets = targets;
        }
        text += &indent(&heading, 4);
        if diffs {
            text += &indent(&merged_diff(&hosts), 8);
        }
    }
    text
}
