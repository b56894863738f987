//! Reads a target's `dcae::` keys.

use indexmap::IndexMap;
use serde_json::json;

use super::component::Component;
use super::consul::{Consul, Keys};
use super::dmaap::{Channel, Channels};
use super::kind::Kind;
use super::settings::{self, Settings};
use crate::base::error::Result;
use crate::base::value::secret;
use crate::engine::plan::Context;
use crate::modules::workloads::deploy::Choice;
use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::http::{Server, url_problem};
use crate::modules::workloads::json::{Json, entries, string};
use crate::modules::workloads::site::{Site, read_data};

pub struct Data {
    pub components: IndexMap<String, Component>,
    /// The settings that the data or the plan gives. They override those in Consul.
    own_settings: Json,
    /// `None` for a site that has only applications, which need no Consul.
    pub consul: Option<Server>,
    pub dmaap: Json,
    /// curl's options that say whom to trust, for Consul and for the bus controller.
    pub trust: Vec<(&'static str, String)>,
}

impl Data {
    pub fn read(context: &Context, site: &Site) -> Result<Data> {
        read_data(context, &site.target, "dcae::", |fields| {
            let mut data = Data::of(site, fields);
            data.components = read_components(site, fields);
            data
        })
    }

    /// Leaves the components unread, so that they can be removed whatever has become of their data.
    pub fn read_without_components(context: &Context, site: &Site) -> Result<Data> {
        read_data(context, &site.target, "dcae::", |fields| {
            Data::of(site, fields)
        })
    }

    /// Reads every key but the components, topics and feeds.
    fn of(site: &Site, fields: &Fields) -> Data {
        let mut own_settings = json!({});
        for name in settings::NAMES {
            own_settings[name] = fields.any(name).clone();
        }
        for name in ["namespace", "max_wait"] {
            if !site.options[name].is_null() {
                own_settings[name] = site.options[name].clone();
            }
        }
        let consul_host = Settings::read(fields, true).consul_dns_name;
        let mut trust = Vec::new();
        if let Some(file) = fields.text("ca_file") {
            trust.push(("cacert", file));
        }
        let consul = read_consul(fields, &consul_host, &trust);
        // These are only checked here. `Controller::of` reads them, together with Consul's.
        fields.nested("dmaap", |dmaap| {
            dmaap.valid("url", url_problem);
            for key in ["username", "password", "owner"] {
                dmaap.text(key);
            }
        });
        fields.allow(&["topics", "feeds"]);
        Data {
            components: IndexMap::new(),
            own_settings,
            consul,
            dmaap: fields.any("dmaap").clone(),
            trust,
        }
    }

    pub fn consul<'a>(&'a self, context: &'a Context, site: &'a Site) -> Option<Consul<'a>> {
        self.consul.as_ref().map(|server| Consul {
            context,
            site,
            server,
        })
    }

    /// The chosen components, each with its key in the data.
    pub fn chosen(&self, choice: &Choice) -> Vec<(&String, &Component)> {
        let all = self.components.iter();
        all.filter(|(node, _)| choice.has(node)).collect()
    }

    /// The topics and feeds that the chosen components' streams use, by title.
    pub fn channels(&self, choice: &Choice) -> IndexMap<String, Channel> {
        let mut channels = IndexMap::new();
        for (_, component) in self.chosen(choice) {
            for stream in &component.streams {
                channels.insert(stream.channel.title.clone(), stream.channel.clone());
            }
        }
        channels
    }

    /// Gives each stream that names no location that of its component, or else the site's default
    /// one.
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

    /// The site's settings. Without `consul`, they come from the data and the defaults alone.
    pub fn settings(&self, consul: Option<&Consul>) -> Result<Settings> {
        let stored = match consul {
            Some(consul) => consul.get(settings::KEY)?,
            None => Keys::default(),
        };
        Settings::layered(stored.text(settings::KEY), &self.own_settings)
    }
}

/// Consul's server, if the data names one or has a component that needs one.
fn read_consul(fields: &Fields, host: &str, trust: &[(&'static str, String)]) -> Option<Server> {
    let mut options = trust.to_vec();
    if let Some(token) = fields.text("consul_token") {
        secret::remember(&token);
        options.push(("header", format!("X-Consul-Token: {token}")));
    }
    let url = fields.valid("consul_url", url_problem);
    let has_keys = entries(fields.any("components")).any(|(_, entry)| needs_consul(entry));
    if url.is_none() && !has_keys {
        return None;
    }
    Some(Server {
        name: "Consul",
        url: url.unwrap_or_else(|| format!("http://{host}:8500")),
        hint: "the target asks it; dcae::consul_url says where",
        options,
    })
}

/// Whether an entry of `dcae::components` is anything but an application.
fn needs_consul(entry: &Json) -> bool {
    let kind = entry.get("type").unwrap_or(&entry["kind"]);
    !entry.is_null() && Kind::named(string(kind)) != Some(Kind::Application)
}

fn read_channels(project: &str, data: &Fields) -> Channels {
    let mut channels = data.named("topics", |key, it| Channel::read(project, key, it, false));
    let feeds = data.named("feeds", |key, it| Channel::read(project, key, it, true));
    for (key, feed) in feeds {
        if channels.contains_key(&key) {
            data.problem("feeds", format!("'{key}' is in dcae::topics too"));
        }
        channels.insert(key, feed);
    }
    channels
}

fn read_components(site: &Site, data: &Fields) -> IndexMap<String, Component> {
    let channels = read_channels(&site.project, data);
    let components = data.named("components", |node, entry| {
        Component::read(&site.project, node, entry, &channels)
    });
    for (at, (node, component)) in components.iter().enumerate() {
        let mut earlier = components.iter().take(at);
        if let Some((other, _)) = earlier.find(|(_, other)| clashes(other, component)) {
            let why = format!("{other} and {node} have the same name");
            data.problem("components", why);
        }
    }
    components
}

/// Whether two components would share their objects or their key in Consul.
fn clashes(earlier: &Component, later: &Component) -> bool {
    let shares_objects = earlier.name == later.name && earlier.location == later.location;
    let shares_key = earlier.key.is_some() && earlier.key == later.key;
    !earlier.name.is_empty() && (shares_objects || shares_key)
}
