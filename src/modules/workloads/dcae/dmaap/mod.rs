//! DMaaP's topics and feeds, and components' streams on them, as the data gives them.

mod bus;
mod drift;

pub use bus::{Bus, KEY, controller};
pub use drift::Drift;
use indexmap::IndexMap;
use serde_json::json;

use crate::base::text::did_you_mean;
use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::object::merge_patch;
use crate::modules::workloads::{Json, names};

/// By their keys in `dcae::topics` and `dcae::feeds`.
pub type Channels = IndexMap<String, Channel>;

/// A topic or a feed.
#[derive(Clone)]
pub struct Channel {
    /// Such as `topic alarms`. Another title is another channel.
    pub title: String,
    is_feed: bool,
    /// What makes it, or with `existing` the members that find it.
    request: Json,
    pub existing: bool,
    use_existing: bool,
}

pub struct Stream {
    pub name: String,
    pub channel: Channel,
    /// The collection that its client is in.
    path: &'static str,
    /// Less the channel's id, and less a user and password that the data leaves open.
    request: Json,
}

/// Leaves out the members that are null.
fn given(members: Json) -> Json {
    let mut present = json!({});
    merge_patch(&mut present, &members);
    present
}

impl Channel {
    pub fn read(project: &str, key: &str, fields: &Fields, is_feed: bool) -> Channel {
        fields.require_filled();
        let (noun, id_key, id_member) = if is_feed {
            ("feed", "feed_id", "feedId")
        } else {
            ("topic", "fqtn", "fqtn")
        };
        let (name, id) = (fields.text(&format!("{noun}_name")), fields.text(id_key));
        let existing = fields.flag("existing") == Some(true) || id.is_some();
        if existing && id.is_none() {
            fields.required(&format!("{noun}_name"), name.clone());
        }
        let name = name.unwrap_or_else(|| names::fingerprint(&[project, key], 12));
        let description = fields
            .text(&format!("{noun}_description"))
            .unwrap_or("No description provided".into());
        let mut request = given(match is_feed {
            true => json!({
                "feedName": name, "feedVersion": fields.text("feed_version").or((!existing).then(|| "0.0".into())),
                "feedDescription": description,
                "asprClassification": fields.text("aspr_classification").unwrap_or("unclassified".into()),
            }),
            // Releases of the bus controller's clients differ in how they spell one member.
            false => json!({
                "topicName": name, "topicDescription": description, "txenable": fields.flag("txenable"),
                "tnxEnabled": fields.flag("tnxEnabled"), "replicationCase": fields.text("replication_case"),
                "globalMrURL": fields.text("global_mr_url"),
            }),
        });
        let version = request["feedVersion"]
            .as_str()
            .map(|version| format!(" {version}"))
            .unwrap_or_default();
        let title = format!(
            "{}{noun} {}{version}",
            if existing { "existing " } else { "" },
            id.as_ref().unwrap_or(&name)
        );
        if let Some(id) = id {
            request = json!({id_member: id});
        }
        Channel {
            title,
            is_feed,
            request,
            existing,
            use_existing: fields.flag("useExisting") == Some(true),
        }
    }

    fn collection(&self) -> (&'static str, &'static str) {
        if self.is_feed {
            ("/feeds", "feedId")
        } else {
            ("/topics", "fqtn")
        }
    }
}

/// A stream's `type` has to agree with its channel. Blueprints write it with an underscore or a hyphen.
fn check_type(stream: &Fields, channel: &Channel) {
    let Some(given) = stream.text("type") else {
        return;
    };
    let expected = if channel.is_feed {
        "data_router"
    } else {
        "message_router"
    };
    if given.trim().to_lowercase().replace(['-', ' '], "_") != expected {
        stream.problem(
            "type",
            format!(
                "should be {expected} for the {}, not '{given}'",
                channel.title
            ),
        );
    }
}

impl Stream {
    /// `host` and `port` are where a feed delivers to.
    pub fn read_all(
        entry: &Fields,
        channels: &Channels,
        host: &str,
        port: Option<u16>,
    ) -> Vec<Stream> {
        let read = |key: &str| {
            entry.each(key, |it| {
                Stream::read(it, key == "streams_publishes", channels, host, port)
            })
        };
        let streams: Vec<Stream> = ["streams_publishes", "streams_subscribes"]
            .into_iter()
            .flat_map(read)
            .flatten()
            .collect();
        for (at, stream) in streams.iter().enumerate() {
            if streams[..at]
                .iter()
                .any(|earlier| earlier.name == stream.name)
            {
                entry.problem(
                    "",
                    format!(
                        "two streams are named '{0}', and <<{0}>> can mean only one",
                        stream.name
                    ),
                );
            }
        }
        streams
    }

    fn read(
        fields: &Fields,
        publishes: bool,
        channels: &Channels,
        host: &str,
        port: Option<u16>,
    ) -> Option<Stream> {
        let name = fields.required_text("name");
        // `locate` fills in an empty location, once the site's settings are known.
        let location = fields.text("location").unwrap_or_default();
        let (username, password) = (fields.text("username"), fields.text("password"));
        let flags = ["decompress", "privileged"].map(|key| fields.flag(key) == Some(true));
        let scheme = fields
            .choice("scheme", &["http", "https"])
            .unwrap_or("http");
        ["type", "client_role", "route", "delivery_url"]
            .iter()
            .for_each(|key| _ = fields.any(key));
        let near = did_you_mean(&name, channels.keys());
        let unknown = format!("'{name}' is in neither dcae::topics nor dcae::feeds{near}");
        let channel = fields
            .check("name", channels.get(&name).ok_or(unknown))?
            .clone();
        check_type(fields, &channel);
        let (path, request) = match (channel.is_feed, publishes) {
            (false, _) => {
                let actions = ["view", if publishes { "pub" } else { "sub" }];
                (
                    "/mr_clients",
                    json!({"dcaeLocationName": location, "clientRole": fields.required_text("client_role"), "action": actions}),
                )
            }
            (true, true) => (
                "/dr_pubs",
                json!({"dcaeLocationName": location, "username": username, "userpwd": password}),
            ),
            (true, false) => {
                let port = fields.check(
                    "",
                    port.ok_or("a feed needs the component to have a port to deliver to"),
                )?;
                let url = format!(
                    "{scheme}://{host}:{port}/{}",
                    fields.required_text("route").trim_start_matches('/')
                );
                let request = json!({
                    "dcaeLocationName": location, "deliveryURL": url, "username": username, "userpwd": password,
                    "decompress": flags[0], "privilegedSubscriber": flags[1],
                });
                ("/dr_subs", request)
            }
        };
        Some(Stream {
            name,
            channel,
            path,
            request: given(request),
        })
    }

    /// Gives the stream this location, unless it names one of its own.
    pub fn locate(&mut self, location: &str) {
        if self.request["dcaeLocationName"] == "" {
            self.request["dcaeLocationName"] = location.into();
        }
    }

    fn request(&self, channel: &Json) -> Json {
        let (mut request, member) = (self.request.clone(), self.channel.collection().1);
        request[member] = channel[member].clone();
        request
    }

    pub fn fingerprint(&self, channel: &Json) -> String {
        names::fingerprint(&[self.path, &self.request(channel).to_string()], 16)
    }
}
