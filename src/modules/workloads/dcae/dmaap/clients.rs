//! Creates a stream's client on the bus controller.

use serde_json::json;

use super::bus::PENDING;
use super::stream::ClientKind;
use super::{Bus, Stream};
use crate::base::error::Result;
use crate::base::random;
use crate::engine::inventory::uri::encoded;
use crate::modules::workloads::dcae::record::Client;
use crate::modules::workloads::http::Method;
use crate::modules::workloads::json::Json;
use crate::modules::workloads::site::ChangeLog;

impl Bus<'_> {
    /// Creates a stream's client, and returns it with its entry for the key `N:dmaap`.
    ///
    /// `details` is what the bus controller said of the channel. `before` is the stream's old
    /// entry, whose generated credentials stay.
    pub fn connect(
        &self,
        stream: &Stream,
        details: &Json,
        before: &Json,
        what: &str,
        log: &mut ChangeLog,
    ) -> Result<(Client, Json)> {
        let kind = stream.client_kind;
        let mut request = stream.request(details);
        if kind != ClientKind::Topic {
            let password_length = if kind == ClientKind::FeedPublisher {
                16
            } else {
                10
            };
            request["username"] = self.credential(&request["username"], &before["username"], 8);
            request["userpwd"] =
                self.credential(&request["userpwd"], &before["password"], password_length);
        }
        let reply = self.create_client(kind, &request, what)?;
        log.add("create", format!("DMaaP {what}"), "");
        let id = self.id(&reply, kind.id_member())?;
        let client = Client {
            path: format!("{}/{}", kind.collection(), encoded(&id)),
            fingerprint: stream.fingerprint(details),
        };
        Ok((client, consul_entry(kind, &request, &reply, details)))
    }

    /// A user name or a password: the data's, else the one from before, else a new one.
    fn credential(&self, given: &Json, before: &Json, length: usize) -> Json {
        if given.is_string() {
            given.clone()
        } else if before.is_string() {
            before.clone()
        } else if self.context.noop {
            PENDING.into()
        } else {
            letters_and_digits(length).into()
        }
    }

    fn create_client(&self, kind: ClientKind, request: &Json, what: &str) -> Result<Json> {
        if self.context.noop {
            let member = kind.id_member();
            return Ok(json!({member: PENDING, "topicURL": PENDING}));
        }
        let doing = format!("create the {what}");
        let mut reply = self.ask(&doing, Method::Post, kind.collection(), Some(request));
        // A refusal may quote the request.
        if let Err(error) = &mut reply
            && let Some(password) = request["userpwd"].as_str()
        {
            error.msg = error.msg.replace(password, "[redacted]");
        }
        reply
    }
}

/// What a component reads of one stream under its key `N:dmaap`.
fn consul_entry(kind: ClientKind, request: &Json, reply: &Json, details: &Json) -> Json {
    let id = &reply[kind.id_member()];
    let location = &request["dcaeLocationName"];
    match kind {
        ClientKind::Topic => json!({
            "topic_url": reply["topicURL"],
            "client_id": id,
            "location": location,
            "client_role": request["clientRole"],
        }),
        ClientKind::FeedPublisher => json!({
            "publisher_id": id,
            "location": location,
            "publish_url": details["publishURL"],
            "log_url": details["logURL"],
            "username": request["username"],
            "password": request["userpwd"],
        }),
        ClientKind::FeedSubscriber => json!({
            "subscriber_id": id,
            "location": location,
            "delivery_url": request["deliveryURL"],
            "username": request["username"],
            "password": request["userpwd"],
            "decompress": request["decompress"],
            "privilegedSubscriber": request["privilegedSubscriber"],
        }),
    }
}

fn letters_and_digits(length: usize) -> String {
    std::iter::repeat_with(random::bytes::<32>)
        .flatten()
        .filter(u8::is_ascii_alphanumeric)
        .take(length)
        .map(char::from)
        .collect()
}
