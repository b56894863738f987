//! What became of each host over a whole run.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::text::{BOLD, escape_controls, paint, table};
use crate::base::text::{list, plural};
use crate::engine::inventory::Target;
use crate::engine::task::Outcome;

/// How many rows a report has, however many hosts and steps there were.
const MAX_ROWS: usize = 12;
/// The width of the cell that names a row's hosts.
const NAMES_WIDTH: usize = 48;

/// How many steps ended in each way on one host.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Counts {
    changed: usize,
    unchanged: usize,
    failed: usize,
    /// Failures that the plan caught.
    caught: usize,
}

#[derive(Default)]
pub struct Tally {
    hosts: BTreeMap<String, Counts>,
    /// The hosts whose latest step failed.
    failing: BTreeSet<String>,
    /// Each step's last outcome on each host. The latest step is last.
    steps: IndexMap<String, IndexMap<String, Outcome>>,
}

impl Tally {
    pub fn add(&mut self, title: &str, target: &Target, outcome: Outcome) {
        let counts = self.hosts.entry(target.to_string()).or_default();
        match outcome {
            Outcome::Changed => counts.changed += 1,
            Outcome::Unchanged => counts.unchanged += 1,
            Outcome::NotStarted => {}
            Outcome::Failed | Outcome::Stopped | Outcome::Unknown => counts.failed += 1,
        }
        if outcome.is_success() {
            self.failing.remove(&target.safe_name);
        } else {
            self.failing.insert(target.to_string());
        }
        let mut hosts = self.steps.shift_remove(title).unwrap_or_default();
        hosts.insert(target.to_string(), outcome);
        self.steps.insert(title.to_owned(), hosts);
    }

    /// Counts every failure as caught, except those that the plan ended with. `uncaught` has a
    /// host's name once for each of those. Call it once, at the plan's end.
    pub fn settle<'a>(&mut self, uncaught: impl IntoIterator<Item = &'a str>) {
        for counts in self.hosts.values_mut() {
            std::mem::swap(&mut counts.failed, &mut counts.caught);
        }
        for name in uncaught {
            if let Some(counts) = self.hosts.get_mut(name)
                && counts.caught > 0
            {
                counts.caught -= 1;
                counts.failed += 1;
            }
        }
    }

    pub fn failing(&self) -> Vec<String> {
        self.failing.iter().cloned().collect()
    }

    pub fn host_count(&self) -> usize {
        self.hosts.len()
    }

    pub fn has_failures(&self) -> bool {
        self.steps
            .values()
            .flat_map(IndexMap::values)
            .any(|outcome| !outcome.is_success())
    }

    /// The table at the end of a run. Hosts with the same counts share a row, and those with
    /// failures come first.
    pub fn table(&self, noop: bool) -> String {
        let mut rows: IndexMap<Counts, Vec<&str>> = IndexMap::new();
        for (name, counts) in &self.hosts {
            rows.entry(*counts).or_default().push(name);
        }
        rows.sort_by_key(|counts, _| counts.failed == 0);
        let has_caught = rows.keys().any(|counts| counts.caught > 0);
        let columns = if has_caught { 4 } else { 3 };
        let row = |(counts, names): (&Counts, &Vec<&str>)| {
            let figures = [
                counts.changed,
                counts.unchanged,
                counts.failed,
                counts.caught,
            ];
            let mut cells = vec![fitted(names)];
            cells.extend(figures[..columns].iter().map(usize::to_string));
            cells
        };
        let header = [
            "HOSTS",
            if noop { "WOULD CHANGE" } else { "CHANGED" },
            "UNCHANGED",
            "FAILED",
            "CAUGHT",
        ];
        let mut text = table(&header[..=columns], rows.iter().take(MAX_ROWS).map(row));
        let left_out: usize = rows.values().skip(MAX_ROWS).map(Vec::len).sum();
        if left_out > 0 {
            text += &format!("and {}\n", plural(left_out, "other host"));
        }
        text
    }

    /// How far each step got, for a run that was interrupted.
    pub fn ledger(&self) -> String {
        if self.steps.is_empty() {
            return paint(BOLD, "Interrupted before any step.") + "\n";
        }
        let mut text = paint(BOLD, "Interrupted. No step after these was started:") + "\n";
        let earlier = self.steps.len().saturating_sub(MAX_ROWS);
        if earlier > 0 {
            text += &format!("  ({} before these)\n", plural(earlier, "step"));
        }
        for (title, hosts) in self.steps.iter().skip(earlier) {
            let mut groups: BTreeMap<Outcome, Vec<&String>> = BTreeMap::new();
            for (name, outcome) in hosts {
                // Changed and unchanged hosts are listed together, as finished.
                let group = Outcome::Unchanged.max(*outcome);
                groups.entry(group).or_default().push(name);
            }
            text += &escape_controls(&format!("  {title}\n"));
            for (outcome, names) in groups {
                let word = match outcome {
                    Outcome::Unchanged => "finished",
                    Outcome::Unknown => "outcome unknown",
                    other => other.name(),
                };
                text += &escape_controls(&format!("    {word}: {}\n", list(names)));
            }
        }
        text
    }
}

/// As many names as fit, and the number of the rest.
fn fitted(names: &[&str]) -> String {
    let with = |shown: usize| match names.len() - shown {
        0 => names.join(", "),
        rest => format!("{} and {rest} more", names[..shown].join(", ")),
    };
    (2..=names.len().min(NAMES_WIDTH))
        .rev()
        .map(with)
        .find(|text| text.len() <= NAMES_WIDTH)
        .unwrap_or_else(|| with(1))
}
