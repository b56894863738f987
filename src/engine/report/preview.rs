//! A plan's preview. It is held back until the plan ends, so that a long one can start with a
//! summary.

use indexmap::{IndexMap, IndexSet};

use super::changes::changes_in;
use super::text::{BOLD, escape_controls, paint};
use crate::base::text::{list, plural};
use crate::base::value::secret::scrub;
use crate::engine::task::TargetResult;

/// The lines and the columns of a screen.
const HEIGHT: usize = 24;
const WIDTH: usize = 100;

#[derive(Default)]
pub struct Preview {
    details: String,
    /// The resources of each action.
    actions: IndexMap<String, IndexSet<String>>,
    hosts: IndexSet<String>,
}

impl Preview {
    /// Adds a step's text, and counts the changes in its results.
    pub fn add(&mut self, text: &str, results: &[TargetResult]) {
        self.details += text;
        for result in results.iter().filter(|it| it.ok() && it.changed()) {
            self.hosts.insert(result.target.to_string());
            for change in changes_in(result) {
                let resources = self.actions.entry(change.get("action").to_string());
                let resource = scrub(&change.get("resource").to_string());
                resources.or_default().insert(resource);
            }
        }
    }

    pub fn text(self) -> String {
        if self.details.lines().count() <= HEIGHT || self.actions.is_empty() {
            return self.details;
        }
        let heading = format!("Summary: what would change on {}", list(&self.hosts));
        let mut text = paint(BOLD, &heading) + "\n";
        let most_rows = HEIGHT - 3;
        for (action, resources) in self.actions.iter().take(most_rows) {
            text += &escape_controls(&row(action, resources));
        }
        if self.actions.len() > most_rows {
            let rest = plural(self.actions.len() - most_rows, "other kind");
            text += &format!("  and {rest} of change\n");
        }
        text + "\n" + self.details.as_str()
    }
}

/// An action, with as many of its resources as fit, and at least one.
fn row(action: &str, resources: &IndexSet<String>) -> String {
    let mut row = format!("  {action}");
    for (position, resource) in resources.iter().enumerate() {
        if position > 0 && row.len() + resource.len() > WIDTH - " and 100 more, ".len() {
            return format!("{row} and {} more\n", resources.len() - position);
        }
        row += if position == 0 { " " } else { ", " };
        row += resource;
    }
    row + "\n"
}
