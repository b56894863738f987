//! How a topic or feed that the site made differs from its data.
//!
//! The bus controller can change a feed's description. It cannot change anything else of a feed, or
//! anything of a topic.

use super::{Bus, Channel};
use crate::base::error::{Error, Result};
use crate::modules::workloads::http::Method;
use crate::modules::workloads::json::{Json, scalar, string};
use crate::modules::workloads::site::ChangeLog;

/// The members that cannot change, each with its key in the data.
const FIXED: [(&str, &str); 5] = [
    ("topicDescription", "topic_description"),
    ("tnxEnabled", "tnxEnabled"),
    ("replicationCase", "replication_case"),
    ("globalMrURL", "global_mr_url"),
    ("asprClassification", "aspr_classification"),
];

pub enum Drift {
    None,
    /// Someone has deleted the channel.
    Gone,
    /// The feed at this path, as it is now, has another description.
    Description(String, Json),
}

impl Bus<'_> {
    /// Compares the channel at `path` with its data, and refuses a difference that cannot be made
    /// good.
    pub fn drift(&self, channel: &Channel, path: &str) -> Result<Drift> {
        let answer = self
            .server
            .send(self.context, self.site, Method::Get, path, None)?;
        let live = answer.json();
        if answer.status == 404 || live["status"] == "DELETED" {
            return Ok(Drift::Gone);
        }
        if !answer.is_success() {
            return Err(self
                .server
                .refusal(&format!("read the {}", channel.title), &answer));
        }
        if channel.use_existing {
            return Ok(Drift::None);
        }
        let mut problems = Vec::new();
        for (member, key) in FIXED {
            let Some(wanted) = scalar(&channel.request[member]) else {
                continue;
            };
            let actual = scalar(&live[member]).unwrap_or_default();
            if wanted != actual {
                let problem = format!(
                    "the {} has the {key} '{actual}', and the bus controller cannot change that \
                     to '{wanted}'",
                    channel.title
                );
                let hint = "put the old value back, or give it another name, which makes a new \
                    one and deletes this one";
                problems.push(Error::new("dcae/cannot-change", problem).hint(hint));
            }
        }
        Error::all(problems)?;
        if channel.is_feed && live["feedDescription"] != channel.request["feedDescription"] {
            return Ok(Drift::Description(path.to_owned(), live));
        }
        Ok(Drift::None)
    }

    /// Gives a feed the description of its data.
    pub fn describe(
        &self,
        channel: &Channel,
        path: &str,
        live: &Json,
        log: &mut ChangeLog,
    ) -> Result<()> {
        if !self.context.noop {
            // The bus controller resets these two members if the request lacks them.
            let mut request = channel.request.clone();
            for member in ["suspended", "formatUuid"] {
                if !live[member].is_null() {
                    request[member] = live[member].clone();
                }
            }
            let doing = format!("update the {}", channel.title);
            self.ask(&doing, Method::Put, path, Some(&request))?;
        }
        let old = string(&live["feedDescription"]);
        let new = string(&channel.request["feedDescription"]);
        let diff = format!("-feed_description: {old}\n+feed_description: {new}");
        log.add("update", format!("DMaaP {}", channel.title), &diff);
        Ok(())
    }
}
