//! A target's `dcae::` keys, and the site that they and Consul describe together.

use indexmap::IndexMap;

use super::component::{Component, Kind};
use super::consul::Consul;
use super::dmaap::{Channel, Channels};
use super::settings::{self, Settings};
use crate::base::error::Result;
use crate::base::value::secret;
use crate::engine::plan::Context;
use crate::modules::workloads::Json;
use crate::modules::workloads::fields::{Fields, entries, string};
use crate::modules::workloads::http::{Server, url_problem};
use crate::modules::workloads::site::{Site, read_data};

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
            let own = settings::NAMES
                .iter()
                .map(|name| (*name, data.any(name).clone()))
                .collect();
            let host = Settings::read(data, true).consul_dns_name;
            let trust: Vec<_> = data
                .text("ca_file")
                .map(|file| ("cacert", file))
                .into_iter()
                .collect();
            let token = data
                .text("consul_token")
                .inspect(|token| secret::remember(token));
            let token = token.map(|token| ("header", format!("X-Consul-Token: {token}")));
            let url = data.valid("consul_url", url_problem);
            let kinds = entries(data.any("components"))
                .filter(|(_, it)| !it.is_null())
                .map(|(_, it)| it.get("type").unwrap_or(&it["kind"]));
            let needs_consul = url.is_some()
                || kinds
                    .map(|it| Kind::named(string(it)))
                    .any(|kind| kind != Some(Kind::Application));
            let consul = needs_consul.then(|| Server {
                name: "Consul",
                url: url.unwrap_or_else(|| format!("http://{host}:8500")),
                hint: "the target asks it; dcae::consul_url says where",
                options: trust.iter().cloned().chain(token).collect(),
            });
            data.nested("dmaap", |it| {
                (
                    it.valid("url", url_problem),
                    ["username", "password", "owner"].map(|key| it.text(key)),
                )
            });
            _ = ["topics", "feeds"].map(|key| data.any(key));
            let components = if whole {
                read_components(site, data)
            } else {
                IndexMap::new()
            };
            Data {
                components,
                own,
                consul,
                dmaap: data.any("dmaap").clone(),
                trust,
            }
        })?;
        for key in ["namespace", "max_wait"]
            .into_iter()
            .filter(|key| !site.options[key].is_null())
        {
            data.own[key] = site.options[key].clone();
        }
        Ok(data)
    }

    pub fn consul<'a>(&'a self, context: &'a Context, site: &'a Site) -> Option<Consul<'a>> {
        self.consul.as_ref().map(|server| Consul {
            context,
            site,
            server,
        })
    }

    /// A stream that names no location is at its component's, or else at the site's default one.
    pub fn locate_streams(&mut self, settings: &Settings) {
        for component in self.components.values_mut() {
            let location = component
                .location
                .as_ref()
                .unwrap_or(&settings.default_k8s_location);
            for stream in &mut component.streams {
                stream.locate(location);
            }
        }
    }

    pub fn settings(&self, consul: Option<&Consul>) -> Result<Settings> {
        let stored = consul.map(|consul| consul.get(settings::KEY)).transpose()?;
        Settings::layered(
            stored.as_ref().and_then(|keys| keys.text(settings::KEY)),
            &self.own,
        )
    }
}

fn read_components(site: &Site, data: &Fields) -> IndexMap<String, Component> {
    let read = |key: &str| {
        data.named(key, |name, it| {
            Channel::read(&site.project, name, it, key == "feeds")
        })
    };
    let (mut channels, feeds): (Channels, Channels) = (read("topics"), read("feeds"));
    for (name, feed) in feeds {
        if channels.insert(name.clone(), feed).is_some() {
            data.problem("feeds", format!("'{name}' is in dcae::topics too"));
        }
    }
    let components = data.named("components", |node, entry| {
        Component::read(&site.project, node, entry, &channels)
    });
    for (at, (node, component)) in components.iter().enumerate() {
        let shares = |it: &Component| {
            (it.name == component.name && it.location == component.location)
                || (it.key.is_some() && it.key == component.key)
        };
        if let Some((twin, _)) = components
            .iter()
            .take(at)
            .find(|(_, it)| shares(it) && !it.name.is_empty())
        {
            data.problem(
                "components",
                format!("{twin} and {node} have the same name"),
            );
        }
    }
    components
}
