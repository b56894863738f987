//! Resources: files, packages, services and the rest, as a host should have them.
//!
//! A list is read and checked here, put in order, and turned into the input of the task
//! `keelbolt::resources`, which does the looking and the changing on the host.

mod events;
mod job;
#[cfg(test)]
mod manual;
mod order;
mod prepare;
mod report;
mod resource;
mod shape;
mod sources;
mod types;
mod written;

pub use job::{Catalog, Form};
pub use prepare::file::MAX_TEXT;
pub use report::{Reported, result_of_report};
pub use resource::holds_secret;
pub use sources::Sources;
pub use written::{keep_spellings, names_a_type, subject_of};

use crate::base::error::Result;
use crate::base::value::Value;

/// The task that applies a catalog.
pub const TASK: &str = "keelbolt::resources";

/// The kind of a mistake in a list of resources.
const INVALID: &str = "keelbolt/invalid-resource";

/// The most resources that one host may have, each file of a copied folder included.
const MAX_RESOURCES: usize = 20_000;

/// Finds the mistakes in a list that is only partly known, because a plan has yet to work out some
/// of its values. Those are null.
pub fn check_known_parts(list: &Value, is_chained: bool) -> Result<()> {
    if let Some(resources) = written::read_known_parts(list)? {
        order::Graph::declared(&resources, is_chained)?.sorted(&resources)?;
    }
    Ok(())
}

pub fn has_type(name: &str) -> bool {
    types::Type::named(name).is_some()
}
