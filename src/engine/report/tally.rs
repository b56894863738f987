//! What became of each host over a whole run.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::text::{BOLD, escape_controls, paint, table};
use crate::base::text::{list, plural};
use crate::engine::inventory::Target;
use crate::engine::task::Outcome;

/// How many rows a report has, however many hosts and steps there were.
const MOST_ROWS: usize = 12;
/// The columns for a row's hosts.
const NAMES: usize = 48;

#[derive(Default)]
pub struct Tally {
    /// For each host, how many steps changed it, left it unchanged, failed, and failed but were caught.
    hosts: BTreeMap<String, [usize; 4]>,
    /// The hosts whose latest step failed.
    failing: BTreeSet<String>,
    /// Each step's last outcome on each host. The latest step is last.
    steps: IndexMap<String, IndexMap<String, Outcome>>,
}

impl Tally {
    pub fn add(&mut self, title: &str, target: &Target, outcome: Outcome) {
        let counts = self.hosts.entry(target.to_string()).or_default();
        match outcome {
            Outcome::Changed => counts[0] += 1,
            Outcome::Unchanged => counts[1] += 1,
            Outcome::NotStarted => {}
            Outcome::Failed | Outcome::Stopped | Outcome::Unknown => counts[2] += 1,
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

    /// At a plan's end: `uncaught` has a host once for each failure that the plan ended with. The rest were caught.
    pub fn settle<'a>(&mut self, uncaught: impl IntoIterator<Item = &'a str>) {
        for counts in self.hosts.values_mut() {
            counts.swap(2, 3);
        }
        for name in uncaught {
            if let Some(counts) = self.hosts.get_mut(name).filter(|counts| counts[3] > 0) {
                counts[3] -= 1;
                counts[2] += 1;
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

    /// Hosts with the same counts share a row, and those with failures come first.
    pub fn table(&self, noop: bool) -> String {
        let mut rows: IndexMap<[usize; 4], Vec<&str>> = IndexMap::new();
        self.hosts
            .iter()
            .for_each(|(name, counts)| rows.entry(*counts).or_default().push(name));
        rows.sort_by(|one, _, other, _| other[2].min(1).cmp(&one[2].min(1)));
        let columns = if rows.keys().any(|counts| counts[3] > 0) {
            4
        } else {
            3
        };
        let row = |(counts, names): (&[usize; 4], &Vec<&str>)| {
            [fitted(names)]
                .into_iter()
                .chain(counts[..columns].iter().map(usize::to_string))
                .collect()
        };
        let header = [
            "HOSTS",
            if noop { "WOULD CHANGE" } else { "CHANGED" },
            "UNCHANGED",
            "FAILED",
            "CAUGHT",
        ];
        let left_out: usize = rows.values().skip(MOST_ROWS).map(Vec::len).sum();
        let more = if left_out > 0 {
            format!("and {}\n", plural(left_out, "other host"))
        } else {
            String::new()
        };
        format!(
            "{}{more}",
            table(&header[..=columns], rows.iter().take(MOST_ROWS).map(row))
        )
    }

    /// For a run that was interrupted: how far each step got.
    pub fn ledger(&self) -> String {
        let mut text = paint(BOLD, "Interrupted. No step after these was started:") + "\n";
        let earlier = self.steps.len().saturating_sub(MOST_ROWS);
        text.extend(
            (earlier > 0).then(|| format!("  ({} before these)\n", plural(earlier, "step"))),
        );
        for (title, hosts) in self.steps.iter().skip(earlier) {
            let mut groups: BTreeMap<Outcome, Vec<&String>> = BTreeMap::new();
            hosts.iter().for_each(|(name, outcome)| {
                groups
                    .entry(Outcome::Unchanged.max(*outcome))
                    .or_default()
                    .push(name)
            });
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
        if self.steps.is_empty() {
            paint(BOLD, "Interrupted before any step.") + "\n"
        } else {
            text
        }
    }
}

/// As many names as fit, and the number of the rest.
fn fitted(names: &[&str]) -> String {
    let with = |shown: usize| match names.len() - shown {
        0 => names.join(", "),
        rest => format!("{} and {rest} more", names[..shown].join(", ")),
    };
    (2..=names.len().min(NAMES))
        .rev()
        .map(with)
        .find(|text| text.len() <= NAMES)
        .unwrap_or_else(|| with(1))
}
