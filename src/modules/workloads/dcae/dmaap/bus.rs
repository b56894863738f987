//! Requests to DMaaP's bus controller.

use serde_json::json;

use super::{Channel, Stream, given};
use crate::base::error::{Error, Result};
use crate::base::random;
use crate::base::value::secret;
use crate::engine::inventory::uri::encoded;
use crate::engine::plan::Context;
use crate::modules::workloads::Json;
use crate::modules::workloads::dcae::record::{Client, Record};
use crate::modules::workloads::fields::{entries, items, scalar, string};
use crate::modules::workloads::http::Server;
use crate::modules::workloads::site::{Log, Site};

pub struct Bus<'a> {
    pub context: &'a Context,
    pub site: &'a Site,
    pub server: &'a Server,
    pub owner: &'a str,
}

impl Bus<'_> {
    pub(super) fn ask(
        &self,
        doing: &str,
        method: &str,
        path: &str,
        body: Option<&Json>,
    ) -> Result<Json> {
        let answer = self
            .server
            .send(self.context, self.site, method, path, body)?;
        match answer.status {
            404 if method == "DELETE" => Ok(Json::Null),
            409 if path == "/topics" || path == "/feeds" => Err(self
                .server
                .refusal(doing, &answer)
                .hint("useExisting: true takes it as it is")),
            _ if answer.is_success() => Ok(answer.json()),
            _ => Err(self.server.refusal(doing, &answer)),
        }
    }

    fn id(&self, reply: &Json, member: &str) -> Result<String> {
        scalar(&reply[member]).ok_or_else(|| {
            Error::new(
                "dcae/bad-reply",
                format!("{} answered without a {member}", self.server),
            )
        })
    }

    /// The members that clients need of a channel that is there already.
    pub fn find(&self, channel: &Channel) -> Result<Json> {
        let ((path, member), doing) = (channel.collection(), format!("find the {}", channel.title));
        let id = match channel.request[member].as_str() {
            Some(id) => id.to_owned(),
            None => {
                let listed = self.ask(&doing, "GET", path, None)?;
                let names = || {
                    entries(&channel.request)
                        .filter(|(key, _)| key.ends_with("Name") || key.ends_with("Version"))
                };
                let found: Vec<&Json> = items(&listed)
                    .iter()
                    .filter(|it| {
                        it["status"] != "DELETED" && names().all(|(key, name)| it[key] == *name)
                    })
                    .collect();
                let [only] = found[..] else {
                    return Err(Error::new(
                        "dcae/not-found",
                        format!(
                            "cannot {doing}: {} has {} of that name",
                            self.server,
                            found.len()
                        ),
                    ));
                };
                self.id(only, member)?
            }
        };
        self.ask(&doing, "GET", &format!("{path}/{}", encoded(&id)), None)
            .map(|reply| essentials(&reply))
    }

    /// One that may have been there before is never deleted.
    pub fn create(&self, channel: &Channel, log: &mut Log) -> Result<Record> {
        let ((path, member), mut request) = (channel.collection(), channel.request.clone());
        let mut record = Record {
            name: channel.title.clone(),
            channel: json!({member: PENDING}),
            ..Record::default()
        };
        if !self.context.noop {
            request["owner"] = self.owner.into();
            let query = if channel.use_existing {
                "?useExisting=true"
            } else {
                ""
            };
            let reply = self.ask(
                &format!("create the {}", channel.title),
                "POST",
                &format!("{path}{query}"),
                Some(&request),
            )?;
            record.made = Some(format!("{path}/{}", encoded(&self.id(&reply, member)?)))
                .filter(|_| !channel.use_existing);
            record.channel = essentials(&reply);
        }
        log.add("create", format!("DMaaP {}", channel.title), "");
        Ok(record)
    }

    pub fn delete(&self, what: &str, path: &str, log: &mut Log) -> Result<()> {
        if !self.context.noop {
            self.ask(&format!("delete the {what}"), "DELETE", path, None)?;
        }
        log.add("delete", format!("DMaaP {what}"), "");
        Ok(())
    }

    /// Makes a stream's client, and returns it with its entry for `N:dmaap`. Credentials that were made up `before` stay.
    pub fn connect(
        &self,
        stream: &Stream,
        channel: &Json,
        before: &Json,
        what: &str,
        log: &mut Log,
    ) -> Result<(Client, Json)> {
        let mut request = stream.request(channel);
        if stream.channel.is_feed {
            for (member, known, length) in [
                ("username", "username", 8),
                (
                    "userpwd",
                    "password",
                    if stream.path == "/dr_pubs" { 16 } else { 10 },
                ),
            ] {
                let made_up = || {
                    if self.context.noop {
                        PENDING.to_owned()
                    } else {
                        letters_and_digits(length)
                    }
                };
                request[member] = request[member]
                    .as_str()
                    .or(before[known].as_str())
                    .map_or_else(made_up, str::to_owned)
                    .into();
            }
        }
        let member = match stream.path {
            "/mr_clients" => "mrClientId",
            "/dr_pubs" => "pubId",
            _ => "subId",
        };
        let reply = match self.context.noop {
            true => json!({member: PENDING, "topicURL": PENDING}),
            false => self
                .ask(
                    &format!("create the {what}"),
                    "POST",
                    stream.path,
                    Some(&request),
                )
                .map_err(|mut error| {
                    error.msg = request["userpwd"]
                        .as_str()
                        .map_or(error.msg.clone(), |password| {
                            error.msg.replace(password, "[redacted]")
                        });
                    error
                })?,
        };
        log.add("create", format!("DMaaP {what}"), "");
        let (id, location) = (&reply[member], &request["dcaeLocationName"]);
        let entry = match stream.path {
            "/mr_clients" => {
                json!({"topic_url": reply["topicURL"], "client_id": id, "location": location, "client_role": request["clientRole"]})
            }
            "/dr_pubs" => json!({
                "publisher_id": id, "location": location, "publish_url": channel["publishURL"], "log_url": channel["logURL"],
                "username": request["username"], "password": request["userpwd"],
            }),
            _ => json!({
                "subscriber_id": id, "location": location, "delivery_url": request["deliveryURL"], "username": request["username"],
                "password": request["userpwd"], "decompress": request["decompress"], "privilegedSubscriber": request["privilegedSubscriber"],
            }),
        };
        let path = format!("{}/{}", stream.path, encoded(&self.id(&reply, member)?));
        Ok((
            Client {
                path,
                fingerprint: stream.fingerprint(channel),
            },
            entry,
        ))
    }
}

/// In a no-op run, for what only the bus controller can tell.
const PENDING: &str = "(not made yet)";

/// A feed's reply holds its other publishers' passwords too.
fn essentials(reply: &Json) -> Json {
    given(
        ["fqtn", "feedId", "publishURL", "logURL"]
            .into_iter()
            .map(|member| (member, reply[member].clone()))
            .collect(),
    )
}

fn letters_and_digits(length: usize) -> String {
    std::iter::repeat_with(random::bytes::<32>)
        .flatten()
        .filter(u8::is_ascii_alphanumeric)
        .take(length)
        .map(char::from)
        .collect()
}

/// The bus controller and the owner of new channels: from Consul's key `dmaap-plugin`, under `dcae::dmaap`.
pub fn controller(
    stored: Option<Json>,
    own: &Json,
    options: &[(&'static str, String)],
) -> Result<(Server, String)> {
    let stored = stored.unwrap_or_default();
    let setting = |key: &str| scalar(&own[key]).or(scalar(&stored["dmaap"][key]));
    let [username, password, owner] = ["username", "password", "owner"].map(|key| {
        let problem = Error::new(
            "dcae/bad-settings",
            format!("the DMaaP bus controller's {key} is not set"),
        );
        setting(key).ok_or(problem.hint(format!(
            "set it in dcae::dmaap, or under 'dmaap' in Consul's key {KEY}"
        )))
    });
    Error::among([&username, &password, &owner].map(|it| it.as_ref().err()))?;
    let (login, path) = (
        format!("{}:{}", username?, password?),
        setting("path").unwrap_or("webapi".into()),
    );
    secret::remember(&login);
    let usual = if string(&stored["dmaap"]["protocol"]) == "http" {
        "http://dmaap-bc:8080"
    } else {
        "https://dmaap-bc:8443"
    };
    let server = Server {
        name: "the DMaaP bus controller",
        url: setting("url").unwrap_or_else(|| format!("{usual}/{path}")),
        hint: "the target asks it; url in dcae::dmaap says where, and dcae::ca_file whom to trust",
        options: [options, &[("user", login)]].concat(),
    };
    Ok((server, owner?))
}

pub const KEY: &str = "dmaap-plugin";
