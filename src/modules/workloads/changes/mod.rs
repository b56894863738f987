//! Compares manifests with the cluster, and makes the changes.

mod apply;
mod delete;
mod preview;

use super::json::Json;
use super::object::{Id, diff};

pub use apply::apply;
pub use delete::delete;
pub use preview::preview;

/// One manifest, with the object as the cluster has it and as an apply would leave it.
pub struct Change {
    pub manifest: Json,
    /// The object as it is now, if it exists.
    pub live: Option<Json>,
    /// The object as the server's dry run returned it.
    pub outcome: Json,
    /// Whether the object's namespace has to be created first.
    lacks_namespace: bool,
    /// Whether the object is a Job that has changed. The server takes that only as a new object.
    pub recreates: bool,
    /// The keys of a Secret that the apply itself would not remove.
    stale_keys: Vec<String>,
}

impl Change {
    pub fn id(&self) -> Id {
        Id::of(&self.outcome)
    }

    /// Whether the object has to be applied.
    pub fn is_needed(&self) -> bool {
        if self.recreates {
            return true;
        }
        let Some(live) = &self.live else {
            return true;
        };
        diff::without_server_fields(live) != diff::without_server_fields(&self.outcome)
    }
}
