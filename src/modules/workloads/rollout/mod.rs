//! Brings a workload's pods in line with its template, its size or its images.

mod images;
mod replace;
mod scale;

use std::collections::HashSet;
use std::sync::Mutex;

use super::changes::Change;
use super::kubectl::Cluster;
use super::site::ChangeLog;
use super::{changes, wait};
use crate::base::error::Result;
use crate::base::text::plural;

pub use images::{roll_back, set_images};
pub use scale::{resize, scale};

/// Applies the changes. With a timeout, it then waits until their pods run the new templates and
/// are ready.
pub fn roll_out(
    cluster: &Cluster,
    changes: &[&Change],
    new_namespaces: &Mutex<HashSet<String>>,
    timeout: Option<u64>,
    log: &mut ChangeLog,
) -> Result<()> {
    // The pods are listed before the apply, as those that start after it are up to date.
    let mut outdated = Vec::new();
    for change in changes {
        match &change.live {
            Some(live) => outdated.push(replace::outdated_pods(cluster, live, &change.outcome)?),
            None => outdated.push(Vec::new()),
        }
    }
    changes::apply(cluster, changes, new_namespaces, log)?;

    let Some(seconds) = timeout else {
        for (change, pods) in changes.iter().zip(&outdated) {
            if !pods.is_empty() {
                let id = change.id();
                let count = plural(pods.len(), "pod");
                let note = format!("{id} has {count} of an earlier template, as wait is false.");
                cluster.site.note(note);
            }
        }
        return Ok(());
    };
    let mut outcomes = Vec::new();
    for (change, pods) in changes.iter().zip(&outdated) {
        replace::replace_pods(cluster, &change.outcome, pods, seconds, log)?;
        replace::replace_stuck_pods(cluster, &change.outcome, seconds, log)?;
        outcomes.push(change.outcome.clone());
    }
    wait::until_ready(cluster, &outcomes, seconds)
}
