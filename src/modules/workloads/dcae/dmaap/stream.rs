//! A component's stream on a topic or a feed, as the data gives it.

use serde_json::json;

use super::{Channel, Channels};
use crate::base::text::did_you_mean;
use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::json::{Json, without_nulls};
use crate::modules::workloads::names;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ClientKind {
    /// A publisher or a subscriber of a topic.
    Topic,
    FeedPublisher,
    FeedSubscriber,
}

impl ClientKind {
    /// The path of the bus controller's collection of such clients.
    pub(super) fn collection(self) -> &'static str {
        match self {
            ClientKind::Topic => "/mr_clients",
            ClientKind::FeedPublisher => "/dr_pubs",
            ClientKind::FeedSubscriber => "/dr_subs",
        }
    }

    /// The member of a reply that holds the client's id.
    pub(super) fn id_member(self) -> &'static str {
        match self {
            ClientKind::Topic => "mrClientId",
            ClientKind::FeedPublisher => "pubId",
            ClientKind::FeedSubscriber => "subId",
        }
    }
}

pub struct Stream {
    pub name: String,
    pub channel: Channel,
    pub(super) client_kind: ClientKind,
    /// The request that creates the client. It lacks the channel's id, and a user and password that
    /// the data leaves open.
    request: Json,
}

/// Checks that a stream's `type` agrees with its channel. Blueprints write the type with an
/// underscore or a hyphen.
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
    /// Reads the streams of a component's entry. `host` and `port` are where a feed delivers to.
    pub fn read_all(
        entry: &Fields,
        channels: &Channels,
        host: &str,
        port: Option<u16>,
    ) -> Vec<Stream> {
        let mut streams = Vec::new();
        for (key, publishes) in [("streams_publishes", true), ("streams_subscribes", false)] {
            let read = entry.each(key, |it| Stream::read(it, publishes, channels, host, port));
            streams.extend(read.into_iter().flatten());
        }
        for (at, stream) in streams.iter().enumerate() {
            let name = &stream.name;
            if streams[..at].iter().any(|earlier| earlier.name == *name) {
                let why =
                    format!("two streams are named '{name}', and <<{name}>> can mean only one");
                entry.problem("", why);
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
        let username = fields.text("username");
        let password = fields.text("password");
        let decompress = fields.flag("decompress") == Some(true);
        let privileged = fields.flag("privileged") == Some(true);
        let scheme = fields
            .choice("scheme", &["http", "https"])
            .unwrap_or("http");
        fields.allow(&["type", "client_role", "route", "delivery_url"]);
        let Some(channel) = channels.get(&name) else {
            let near = did_you_mean(&name, channels.keys());
            let why = format!("'{name}' is in neither dcae::topics nor dcae::feeds{near}");
            fields.problem("name", why);
            return None;
        };
        check_type(fields, channel);

        let client_kind = if !channel.is_feed {
            ClientKind::Topic
        } else if publishes {
            ClientKind::FeedPublisher
        } else {
            ClientKind::FeedSubscriber
        };
        // The order of the members is a part of the fingerprint that a record holds.
        let request = match client_kind {
            ClientKind::Topic => json!({
                "dcaeLocationName": location,
                "clientRole": fields.required_text("client_role"),
                "action": ["view", if publishes { "pub" } else { "sub" }],
            }),
            ClientKind::FeedPublisher => json!({
                "dcaeLocationName": location,
                "username": username,
                "userpwd": password,
            }),
            ClientKind::FeedSubscriber => {
                let Some(port) = port else {
                    let why = "a feed needs the component to have a port to deliver to";
                    fields.problem("", why);
                    return None;
                };
                let route = fields.required_text("route");
                let url = format!("{scheme}://{host}:{port}/{}", route.trim_start_matches('/'));
                json!({
                    "dcaeLocationName": location,
                    "deliveryURL": url,
                    "username": username,
                    "userpwd": password,
                    "decompress": decompress,
                    "privilegedSubscriber": privileged,
                })
            }
        };
        Some(Stream {
            name,
            channel: channel.clone(),
            client_kind,
            request: without_nulls(request),
        })
    }

    /// Gives the stream this location, unless it names one of its own.
    pub fn locate(&mut self, location: &str) {
        if self.request["dcaeLocationName"] == "" {
            self.request["dcaeLocationName"] = location.into();
        }
    }

    /// The request that creates the client. `details` is what the bus controller said of the
    /// channel.
    pub(super) fn request(&self, details: &Json) -> Json {
        let member = self.channel.id_member();
        let mut request = self.request.clone();
        request[member] = details[member].clone();
        request
    }

    /// A hash of the request. A client that has another fingerprint is replaced.
    pub fn fingerprint(&self, details: &Json) -> String {
        let request = self.request(details).to_string();
        names::fingerprint(&[self.client_kind.collection(), &request], 16)
    }
}
