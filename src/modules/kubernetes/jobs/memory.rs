//! What one run of keelbolt remembers of a cluster from one job to the next.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::hooks::Events;
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::render::credentials::Credentials;
use crate::modules::kubernetes::render::desired::Desired;

#[derive(Default)]
pub struct Memory {
    /// Held through a job's checks and through each step that changes the running cluster, so that
    /// parallel blocks cannot found it twice, or stop two of etcd's members.
    pub turn: Mutex<()>,
    /// The credentials that this run has made, so that every host gets the same.
    pub made: Mutex<Credentials>,
    /// The titles of the add-ons' objects that the user has agreed to lose. A plan asks before its
    /// first change, and not again.
    pub agreed_deletions: Mutex<BTreeSet<String>>,
    pub events: Events,
}

impl Memory {
    /// Runs every check that comes before a node is set up, and works out the cluster's
    /// credentials. A foreign cluster gets none.
    pub fn check_setup(&self, cluster: &Desired) -> Result<Option<Arc<Credentials>>> {
        let mut problems = checks::all(cluster);
        problems.extend(checks::software(cluster));
        if cluster.is_foreign() {
            Error::all(problems)?;
            return Ok(None);
        }
        let mut made = self.made.locked();
        let credentials = Credentials::gather(cluster, &made);
        if let Err(error) = &credentials {
            problems.push(error.clone());
        }
        Error::all(problems)?;
        let credentials = credentials?;
        *made = credentials.without_withheld(cluster);
        Ok(Some(Arc::new(credentials)))
    }
}
