//! A target's `dcae::` keys, and the site that they and Consul describe together.

use indexmap::IndexMap;

use super::component::{Component, Kind};
use super::consul::Consul;
use super::dmaap::{Channel, Channels};
use super::settings::{self, Settings};
use crate::error::{Error, Result};
use crate::plan::Context;
use crate::value::secret;
use crate::workloads::Json;
use crate::workloads::fields::{Fields, entries, string};
use crate::workloads::http::{Server, url_problem};
use crate::workloads::kubectl::Cluster;
use crate::workloads::site::{Site, read_data};

pub struct Data {
    pub components: IndexMap<String, Component>,
    /// The settings that the data or the plan gives.
    own: Json,
    /// Nothing for a site of applications alone, which needs none.
    pub consul: Option<Server>,
    pub dmaap: Json,
    /// curl's options for both servers.
    pub trust: Vec<(&'static str, String)>,
}

impl Data {
    /// Without `whole` the components are left unread, so that they can be removed whatever has become of their data.
    pub fn read(context: &Context, site: &Site, whole: bool) -> Result<Data> {
        let mut data = read_data(context, &site.target, "dcae::", |data| {
            let own = settings::NAMES.iter().map(|name| (*name, data.any(name).clone())).collect();
            let host = Settings::read(data, true).consul_dns_name;
            let trust: Vec<_> = data.text("ca_file").map(|file| ("cacert", file)).into_iter().collect();
            let token = data.text("consul_token").inspect(|token| secret::remember(token));
            let token = token.map(|token| ("header", format!("X-Consul-Token: {token}")));
            let url = data.valid("consul_url", url_problem);
            let kinds = entries(data.any("components"))
                .filter(|(_, it)| !it.is_null())
                .map(|(_, it)| it.get("type").unwrap_or(&it["kind"]));
            let needs_consul =
                url.is_some() || kinds.map(|it| Kind::named(string(it))).any(|kind| kind != Some(Kind::Application));
            let consul = needs_consul.then(|| Server {
                name: "Consul",
                url: url.unwrap_or_else(|| format!("http://{host}:8500")),
                hint: "the target asks it; dcae::consul_url says where",
                options: trust.iter().cloned().chain(token).collect(),
            });
            data.nested("dmaap", |it| {
                (it.valid("url", url_problem), ["username", "password", "owner"].map(|key| it.text(key)))
            });
            _ = ["topics", "feeds"].map(|key| data.any(key));
            let components = if whole { read_components(site, data) } else { IndexMap::new() };
            Data { components, own, consul, dmaap: data.any("dmaap").clone(), trust }
        })?;
        for key in ["namespace", "max_wait"].into_iter().filter(|key| !site.options[key].is_null()) {
            data.own[key] = site.options[key].clone();
        }
        Ok(data)
    }

    pub fn consul<'a>(&'a self, context: &'a Context, site: &'a Site) -> Option<Consul<'a>> {
        self.consul.as_ref().map(|server| Consul { context, site, server })
    }

    pub fn settings(&self, consul: Option<&Consul>) -> Result<Settings> {
        let stored = consul.map(|consul| consul.read(settings::KEY)).transpose()?;
        Settings::layered(stored.as_ref().and_then(|keys| keys.text(settings::KEY)), &self.own)
    }
}

fn read_components(site: &Site, data: &Fields) -> IndexMap<String, Component> {
    let read = |key: &str| data.named(key, |name, it| Channel::read(&site.project, name, it, key == "feeds"));
    let (mut channels, feeds): (Channels, Channels) = (read("topics"), read("feeds"));
    for (name, feed) in feeds {
        if channels.insert(name.clone(), feed).is_some() {
            data.problem("feeds", format!("'{name}' is in dcae::topics too"));
        }
    }
    let components = data.named("components", |node, entry| Component::read(&site.project, node, entry, &channels));
    for (at, (node, component)) in components.iter().enumerate() {
        let shares = |it: &Component| {
            (it.name == component.name && it.location == component.location)
                || (it.key.is_some() && it.key == component.key)
        };
        if let Some((twin, _)) = components.iter().take(at).find(|(_, it)| shares(it) && !it.name.is_empty()) {
            data.problem("components", format!("{twin} and {node} have the same name"));
        }
    }
    components
}

/// The kubeconfig's contexts, which locations name.
pub struct Locations {
    contexts: Vec<String>,
    /// The context that the plan works in.
    own: String,
    default: String,
}

impl Locations {
    pub fn read(cluster: &Cluster, settings: &Settings) -> Result<Locations> {
        let (contexts, own, _) = cluster.contexts()?;
        Ok(Locations { contexts, own, default: settings.default_k8s_location.clone() })
    }

    /// The context for a `location_id`. It is empty for the plan's own, which a default location that the
    /// kubeconfig lacks stands for, as does any location if there is no kubeconfig.
    pub fn context(&self, site: &Site, location: Option<&str>) -> Result<String> {
        let wanted = location.unwrap_or(&self.default);
        let is_known = self.contexts.iter().any(|name| name == wanted);
        if wanted == self.own || (location.is_none() && site.login.context.is_some()) {
            Ok(String::new())
        } else if is_known {
            Ok(wanted.to_owned())
        } else if wanted == self.default || self.contexts.is_empty() {
            Ok(String::new())
        } else {
            let problem = Error::new(
                "dcae/unknown-location",
                format!("the location_id '{wanted}' is no context of the kubeconfig"),
            );
            Err(problem.hint(format!("it has {}", self.contexts.join(", "))).suggest(wanted, &self.contexts))
        }
    }

    /// A context as a record keeps it: by name, so that it still means the same when the current one changes.
    pub fn name(&self, context: &str) -> String {
        if context.is_empty() { self.own.clone() } else { context.to_owned() }
    }

    /// The other way. Nothing if this kubeconfig does not have it.
    pub fn recorded(&self, name: &str) -> Option<String> {
        if name == self.own { Some(String::new()) } else { self.contexts.iter().find(|it| *it == name).cloned() }
    }
}

pub fn cluster<'a>(context: &'a Context, site: &'a Site, location: &str) -> Cluster<'a> {
    let mut cluster = site.cluster(context);
    if !location.is_empty() {
        cluster.login.context = Some(location.to_owned());
    }
    cluster
}
