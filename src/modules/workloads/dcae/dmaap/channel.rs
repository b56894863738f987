//! A topic or a feed, as the data gives it.

use indexmap::IndexMap;
use serde_json::json;

use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::json::{Json, without_nulls};
use crate::modules::workloads::names;

/// The channels, by their keys in `dcae::topics` and `dcae::feeds`.
pub type Channels = IndexMap<String, Channel>;

#[derive(Clone)]
pub struct Channel {
    /// A title such as `topic alarms`. Another title is another channel.
    pub title: String,
    pub(super) is_feed: bool,
    /// The request that creates the channel. For an `existing` one, it holds the members that find
    /// it.
    pub(super) request: Json,
    /// Whether somebody else has made the channel, so that keelbolt only looks it up.
    pub existing: bool,
    /// Whether a request to create the channel may take one that is there already.
    pub(super) use_existing: bool,
}

impl Channel {
    pub fn read(project: &str, key: &str, fields: &Fields, is_feed: bool) -> Channel {
        fields.require_filled();
        let noun = if is_feed { "feed" } else { "topic" };
        let name_key = format!("{noun}_name");
        let name = fields.text(&name_key);
        let id = fields.text(if is_feed { "feed_id" } else { "fqtn" });
        let existing = fields.flag("existing") == Some(true) || id.is_some();
        if existing && id.is_none() {
            fields.required(&name_key, name.clone());
        }
        let name = name.unwrap_or_else(|| names::fingerprint(&[project, key], 12));
        let description = fields.text(&format!("{noun}_description"));
        let description = description.as_deref().unwrap_or("No description provided");
        let request = if is_feed {
            feed_request(fields, &name, description, existing)
        } else {
            topic_request(fields, &name, description)
        };

        let mut title = format!("{noun} {}", id.as_ref().unwrap_or(&name));
        if existing {
            title = format!("existing {title}");
        }
        if let Some(version) = request["feedVersion"].as_str() {
            title = format!("{title} {version}");
        }
        let mut channel = Channel {
            title,
            is_feed,
            request,
            existing,
            use_existing: fields.flag("useExisting") == Some(true),
        };
        if let Some(id) = id {
            let member = channel.id_member();
            channel.request = json!({member: id});
        }
        channel
    }

    /// The path of the bus controller's collection that the channel is in.
    pub(super) fn collection(&self) -> &'static str {
        if self.is_feed { "/feeds" } else { "/topics" }
    }

    /// The member of a request or a reply that holds the channel's id.
    pub(super) fn id_member(&self) -> &'static str {
        if self.is_feed { "feedId" } else { "fqtn" }
    }
}

fn feed_request(fields: &Fields, name: &str, description: &str, existing: bool) -> Json {
    let mut version = fields.text("feed_version");
    if version.is_none() && !existing {
        version = Some("0.0".to_owned());
    }
    let classification = fields.text("aspr_classification");
    without_nulls(json!({
        "feedName": name,
        "feedVersion": version,
        "feedDescription": description,
        "asprClassification": classification.as_deref().unwrap_or("unclassified"),
    }))
}

fn topic_request(fields: &Fields, name: &str, description: &str) -> Json {
    // `txenable` and `tnxEnabled` are one member, which releases of the bus controller's clients
    // spell differently.
    without_nulls(json!({
        "topicName": name,
        "topicDescription": description,
        "txenable": fields.flag("txenable"),
        "tnxEnabled": fields.flag("tnxEnabled"),
        "replicationCase": fields.text("replication_case"),
        "globalMrURL": fields.text("global_mr_url"),
    }))
}
