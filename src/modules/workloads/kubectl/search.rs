//! Searches a cluster for the objects of one owner.

use std::collections::HashSet;

use super::{Call, Cluster, Reply, get, messages};
use crate::base::error::Result;
use crate::base::text::list;
use crate::modules::workloads::json::Json;
use crate::modules::workloads::object;
use crate::modules::workloads::object::Owner;

impl Cluster<'_> {
    /// Every kind that can be listed and deleted. One broken extension of the API does not hide the
    /// other kinds.
    pub fn kinds(&self) -> Result<String> {
        let call = Call::new(["api-resources", "--verbs=list,delete", "--output=name"]);
        let reply = self.call(call)?;
        let kinds = reply.kinds();
        if kinds.is_empty() {
            return Err(self.failure("reach the API server", &reply.error_text()));
        }
        if !reply.ok {
            self.site.note(format!(
                "Some kinds were not searched for objects to delete: {}",
                reply.error_text()
            ));
        }
        Ok(kinds)
    }

    /// The owner's objects of these kinds. For a user who may not search the whole cluster, only
    /// `namespaces` are searched.
    pub fn owned(&self, owner: &Owner, kinds: &str, namespaces: &[String]) -> Result<Vec<Json>> {
        let search = |place: String| get().with([kinds.to_owned(), owner.selector(), place]);
        let everywhere = self.call(search("--all-namespaces".into()))?;
        let is_partial = !everywhere.ok;
        let mut replies = vec![everywhere];
        if is_partial {
            let mut calls = Vec::new();
            for namespace in namespaces {
                calls.push(search(format!("--namespace={namespace}")));
            }
            replies.extend(self.calls(&calls)?);
        }
        for reply in &replies {
            if !reply.ok && !messages::is_only_forbidden(&reply.err) {
                return Err(self.failure("list this project's objects", &reply.error_text()));
            }
        }
        if is_partial {
            self.site.note(format!(
                "This user may not list everything. Only the kinds that it may list in {} were \
                 searched for objects to delete.",
                list(namespaces)
            ));
        }

        let mut found = Vec::new();
        let mut seen_uids = HashSet::new();
        for object in replies.iter().flat_map(Reply::objects) {
            let uid = object["metadata"]["uid"].to_string();
            if object::workload(&object).is_some() && !seen_uids.contains(&uid) {
                seen_uids.insert(uid);
                found.push(object);
            }
        }
        Ok(found)
    }
}
