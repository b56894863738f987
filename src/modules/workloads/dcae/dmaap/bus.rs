//! Finds, creates and deletes topics and feeds on DMaaP's bus controller.

use serde_json::json;

use super::Channel;
use crate::base::error::{Error, Result};
use crate::base::value::secret;
use crate::engine::inventory::uri::encoded;
use crate::engine::plan::Context;
use crate::modules::workloads::dcae::record::Record;
use crate::modules::workloads::http::{Method, Server};
use crate::modules::workloads::json::{Json, entries, items, scalar, without_nulls};
use crate::modules::workloads::site::{ChangeLog, Site};

/// The key in Consul that holds the bus controller's settings.
pub const KEY: &str = "dmaap-plugin";

/// Stands in a no-op run for what only the bus controller can tell.
pub(super) const PENDING: &str = "(not made yet)";

/// Where the bus controller is, and how to log in to it.
pub struct Controller {
    server: Server,
    /// The owner of new channels.
    owner: String,
}

impl Controller {
    /// Reads the settings. Those of `dcae::dmaap`, in `own`, override those `stored` in Consul.
    pub fn of(
        stored: Option<Json>,
        own: &Json,
        trust: &[(&'static str, String)],
    ) -> Result<Controller> {
        let stored = stored.unwrap_or_default();
        let setting = |key: &str| scalar(&own[key]).or(scalar(&stored["dmaap"][key]));
        let mut problems = Vec::new();
        let mut required = |key: &str| {
            let value = setting(key);
            if value.is_none() {
                let message = format!("the DMaaP bus controller's {key} is not set");
                let hint = format!("set it in dcae::dmaap, or under 'dmaap' in Consul's key {KEY}");
                problems.push(Error::new("dcae/bad-settings", message).hint(hint));
            }
            value.unwrap_or_default()
        };
        let username = required("username");
        let password = required("password");
        let owner = required("owner");
        Error::all(problems)?;

        let login = format!("{username}:{password}");
        secret::remember(&login);
        let mut options = trust.to_vec();
        options.push(("user", login));
        let default_address = if stored["dmaap"]["protocol"] == "http" {
            "http://dmaap-bc:8080"
        } else {
            "https://dmaap-bc:8443"
        };
        let path = setting("path").unwrap_or("webapi".into());
        let server = Server {
            name: "the DMaaP bus controller",
            url: setting("url").unwrap_or_else(|| format!("{default_address}/{path}")),
            hint: "the target asks it; url in dcae::dmaap says where, and dcae::ca_file whom to \
                   trust",
            options,
        };
        Ok(Controller { server, owner })
    }

    pub fn bus<'a>(&'a self, context: &'a Context, site: &'a Site) -> Bus<'a> {
        Bus {
            context,
            site,
            server: &self.server,
            owner: &self.owner,
        }
    }
}

/// The bus controller, as one plan reaches it.
pub struct Bus<'a> {
    pub context: &'a Context,
    pub site: &'a Site,
    pub server: &'a Server,
    pub owner: &'a str,
}

impl Bus<'_> {
    /// Sends a request that has to succeed, and returns the reply. Deleting what is gone succeeds.
    pub(super) fn ask(
        &self,
        doing: &str,
        method: Method,
        path: &str,
        body: Option<&Json>,
    ) -> Result<Json> {
        let answer = self
            .server
            .send(self.context, self.site, method, path, body)?;
        if answer.is_success() {
            return Ok(answer.json());
        }
        if answer.status == 404 && method == Method::Delete {
            return Ok(Json::Null);
        }
        let refusal = self.server.refusal(doing, &answer);
        if answer.status == 409 && (path == "/topics" || path == "/feeds") {
            return Err(refusal.hint("useExisting: true takes it as it is"));
        }
        Err(refusal)
    }

    /// The id that a reply holds in this member.
    pub(super) fn id(&self, reply: &Json, member: &str) -> Result<String> {
        scalar(&reply[member]).ok_or_else(|| {
            let message = format!("{} answered without a {member}", self.server);
            Error::new("dcae/bad-reply", message)
        })
    }

    /// Looks up a channel that is there already, and returns the details that its clients need.
    pub fn find(&self, channel: &Channel) -> Result<Json> {
        let doing = format!("find the {}", channel.title);
        let id = match channel.request[channel.id_member()].as_str() {
            Some(id) => id.to_owned(),
            None => self.find_id(&doing, channel)?,
        };
        let path = format!("{}/{}", channel.collection(), encoded(&id));
        let reply = self.ask(&doing, Method::Get, &path, None)?;
        Ok(details(&reply))
    }

    /// The id of the one channel that has this channel's name and version.
    fn find_id(&self, doing: &str, channel: &Channel) -> Result<String> {
        let listed = self.ask(doing, Method::Get, channel.collection(), None)?;
        let mut found: Vec<&Json> = items(&listed).iter().collect();
        found.retain(|candidate| candidate["status"] != "DELETED");
        for (member, wanted) in entries(&channel.request) {
            if member.ends_with("Name") || member.ends_with("Version") {
                found.retain(|candidate| candidate[member] == *wanted);
            }
        }
        let [only] = found[..] else {
            let count = found.len();
            let message = format!("cannot {doing}: {} has {count} of that name", self.server);
            return Err(Error::new("dcae/not-found", message));
        };
        self.id(only, channel.id_member())
    }

    /// Creates a channel, and returns its record.
    pub fn create(&self, channel: &Channel, log: &mut ChangeLog) -> Result<Record> {
        let collection = channel.collection();
        let member = channel.id_member();
        let mut record = Record {
            name: channel.title.clone(),
            channel: json!({member: PENDING}),
            ..Record::default()
        };
        if !self.context.noop {
            let mut request = channel.request.clone();
            request["owner"] = self.owner.into();
            let mut path = collection.to_owned();
            if channel.use_existing {
                path.push_str("?useExisting=true");
            }
            let doing = format!("create the {}", channel.title);
            let reply = self.ask(&doing, Method::Post, &path, Some(&request))?;
            let id = self.id(&reply, member)?;
            // A channel that may have been there before does not count as made, so that it is never
            // deleted.
            if !channel.use_existing {
                record.made = Some(format!("{collection}/{}", encoded(&id)));
            }
            record.channel = details(&reply);
        }
        log.add("create", format!("DMaaP {}", channel.title), "");
        Ok(record)
    }

    /// Deletes the channel or the client at `path`.
    pub fn delete(&self, what: &str, path: &str, log: &mut ChangeLog) -> Result<()> {
        if !self.context.noop {
            self.ask(&format!("delete the {what}"), Method::Delete, path, None)?;
        }
        log.add("delete", format!("DMaaP {what}"), "");
        Ok(())
    }
}

/// The members of a channel that its clients need. The rest is dropped, because a feed's reply
/// holds its other publishers' passwords.
fn details(reply: &Json) -> Json {
    without_nulls(json!({
        "fqtn": reply["fqtn"],
        "feedId": reply["feedId"],
        "publishURL": reply["publishURL"],
        "logURL": reply["logURL"],
    }))
}
