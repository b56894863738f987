//! What a cluster is built on and from: networks, a router, an image and flavors, each found by name or id.

use super::api::{Cloud, Service};
use super::estate::{Estate, Kind, mark};
use super::rules::Range;
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Value, map};

#[derive(Clone)]
pub enum Need {
    /// Somebody else's, which is used and never changed.
    Found(Value),
    /// Ours, whether or not it exists yet.
    Own { part: String, name: String },
}

/// The controllers' side of the router, or the workers'.
#[derive(Clone)]
pub struct Side {
    pub word: &'static str,
    pub network: Need,
    pub subnet: Need,
    pub range: Range,
    /// The routers that others have joined the subnet to.
    pub routers: Vec<String>,
}

pub struct Site {
    pub external: Value,
    /// Nothing if none is named and none is to be made.
    pub router: Option<Need>,
    pub public: Side,
    pub private: Side,
}

pub struct Machines {
    pub image: Value,
    pub controller: Value,
    pub worker: Value,
}

struct Finder<'a> {
    cloud: &'a Cloud,
    settings: &'a Settings,
    estate: &'a Estate,
}

fn name_of(body: &Value) -> String {
    body.get("name").to_string()
}

/// The one of `all` that has this id or name. Names are not unique.
fn pick(
    settings: &Settings,
    key: &str,
    noun: &str,
    wanted: &str,
    all: &[Value],
) -> Result<Option<Value>> {
    let with = |field: &str| {
        all.iter()
            .filter(|it| it.get(field).as_str() == Some(wanted))
            .collect::<Vec<_>>()
    };
    match (&with("id")[..], &with("name")[..]) {
        ([only, ..], _) | (_, [only]) => Ok(Some((*only).clone())),
        (_, []) => Ok(None),
        (_, several) => {
            let ids = list(several.iter().map(|it| it.get("id")));
            let problem = settings.origins.problem(
                key,
                format!("{} {noun}s are named '{wanted}': {ids}", several.len()),
            );
            Err(problem
                .with_kind("openstack/ambiguous")
                .hint("give the id of the one that you mean"))
        }
    }
}

fn require(
    settings: &Settings,
    key: &str,
    noun: &str,
    wanted: &str,
    all: &[Value],
) -> Result<Value> {
    pick(settings, key, noun, wanted, all)?.ok_or_else(|| {
        let names = || all.iter().map(name_of);
        let problem = settings
            .origins
            .problem(key, format!("no {noun} is named '{wanted}'"))
            .with_kind("openstack/not-found");
        let there = if all.is_empty() {
            "there are none".into()
        } else {
            format!("there are {}", list(names()))
        };
        problem.hint(there).suggest(wanted, names())
    })
}

/// What an unset key stands for, if there is no choice.
fn only(settings: &Settings, key: &str, nouns: &str, all: &[Value]) -> Result<Value> {
    match all {
        [only] => Ok(only.clone()),
        [] => Err(settings
            .origins
            .problem(key, format!("it is not set, and there are no {nouns}"))),
        _ => Err(settings.origins.problem(
            key,
            format!(
                "it is not set, and the {nouns} are {}",
                list(all.iter().map(name_of))
            ),
        )),
    }
}

impl Site {
    pub fn find(cloud: &Cloud, settings: &Settings, estate: &Estate) -> Result<Site> {
        let (finder, networks) = (
            Finder {
                cloud,
                settings,
                estate,
            },
            cloud.list(Service::Network, "networks", &[])?,
        );
        let outer: Vec<Value> = networks
            .iter()
            .filter(|it| it.get("router:external").is_true())
            .cloned()
            .collect();
        let external = match &settings.external_network_name {
            Some(name) => require(
                settings,
                "external_network_name",
                "external network",
                name,
                &outer,
            ),
            None => only(
                settings,
                "external_network_name",
                "external networks",
                &outer,
            ),
        };
        let (public, private) = (
            &settings.public_network_name,
            &settings.private_network_name,
        );
        let is_flat = match private {
            Some(_) => private == public,
            None => !settings.create_networks && estate.get(Kind::Network, "private").is_none(),
        };
        let front = finder.need(Kind::Network, "public", public, &networks);
        let back = if is_flat {
            front.clone()
        } else {
            finder.need(Kind::Network, "private", private, &networks)
        };
        let (near, far) = (&settings.public_subnet_name, &settings.private_subnet_name);
        let public = front
            .and_then(|network| finder.side("public", network, near, settings.public_subnet_cidr));
        let private = match back {
            _ if is_flat && (far.is_none() || far == near) => public.clone(),
            back => back.and_then(|network| {
                finder.side("private", network, far, settings.private_subnet_cidr)
            }),
        };
        let router = finder.router(public.as_ref().ok());
        Error::among([
            external.as_ref().err(),
            public.as_ref().err(),
            private.as_ref().err(),
            router.as_ref().err(),
        ])?;
        let site = Site {
            external: external?,
            router: router?,
            public: public?,
            private: private?,
        };
        site.check(settings).map(|()| site)
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        let mut problems = Vec::new();
        let range = |side: &Side| match &side.subnet {
            Need::Found(subnet) => {
                Range::try_from(subnet.get("cidr").to_string())
                    .unwrap_or(side.range)
                    .0
            }
            Need::Own { .. } => side.range.0,
        };
        let (near, far) = (range(&self.public), range(&self.private));
        if self.public.word != self.private.word && (near.contains(&far) || far.contains(&near)) {
            let why = format!("the public subnet ({near}) and the private one ({far}) overlap");
            problems.push(settings.origins.problem("private_subnet_cidr", why));
        }
        let Some(Need::Found(router)) = &self.router else {
            return Error::all(problems);
        };
        let is_apart = |side: &Side| match &side.subnet {
            Need::Found(subnet) if !side.routers.contains(&router.get("id").to_string()) => {
                Some(name_of(subnet))
            }
            _ => None,
        };
        if let Some(name) = &settings.router_name {
            if router.get("external_gateway_info").get("network_id") != self.external.get("id") {
                let why = format!(
                    "the router '{name}' has no gateway on the network '{}'",
                    name_of(&self.external)
                );
                problems.push(
                    settings
                        .origins
                        .problem("router_name", why)
                        .hint("`openstack router set --external-gateway` adds it"),
                );
            }
            problems.extend(is_apart(&self.public).map(|subnet| {
                let why = format!("the router '{name}' has no port on the subnet '{subnet}'");
                settings
                    .origins
                    .problem("router_name", why)
                    .hint("the floating IP needs one; `openstack router add subnet` adds it")
            }));
        }
        if let Some(subnet) = is_apart(&self.private)
            .filter(|_| self.private.routers.is_empty() && problems.is_empty())
        {
            log::warn!(
                "no router has a port on the subnet '{subnet}', so the workers may not reach the controllers"
            );
        }
        Error::all(problems)
    }
}

impl Finder<'_> {
    /// Ours if we have made it or may, and else the one of `all` that the data names.
    fn need(&self, kind: Kind, part: &str, name: &Option<String>, all: &[Value]) -> Result<Need> {
        let Finder {
            settings, estate, ..
        } = self;
        let key = if kind == Kind::Router {
            "router_name".into()
        } else {
            format!("{part}_{}_name", kind.key())
        };
        let usual = || format!("{}-{part}", settings.cluster_name);
        let own = Need::Own {
            part: part.into(),
            name: name.clone().unwrap_or_else(usual),
        };
        match (name, estate.get(kind, part)) {
            (None, Some(_)) => Ok(own),
            (Some(name), Some(made)) if made.text("name") == name || made.id() == name => Ok(own),
            (Some(name), None) if settings.create_networks => {
                Ok(pick(settings, &key, kind.key(), name, all)?.map_or(own, Need::Found))
            }
            (Some(name), _) => require(settings, &key, kind.key(), name, all).map(Need::Found),
            (None, None)
                if kind == Kind::Subnet && (!all.is_empty() || !settings.create_networks) =>
            {
                only(settings, &key, "IPv4 subnets of its network", all).map(Need::Found)
            }
            (None, None) if settings.create_networks => Ok(own),
            (None, None) => Err(settings
                .origins
                .problem(&key, "it is not set")
                .hint("name a network, or set openstack::create_networks: true")),
        }
    }

    fn side(
        &self,
        word: &'static str,
        network: Need,
        subnet: &Option<String>,
        range: Range,
    ) -> Result<Side> {
        let on_it = |path: &str| match &network {
            Need::Found(found) => self.cloud.list(
                Service::Network,
                path,
                &[("network_id", &found.get("id").to_string())],
            ),
            Need::Own { .. } => Ok(Vec::new()),
        };
        let mut subnets = on_it("subnets")?;
        subnets.retain(|subnet| subnet.get("ip_version").as_int() == Some(4));
        let subnet = self.need(Kind::Subnet, word, subnet, &subnets)?;
        let mut routers = Vec::new();
        if let Need::Found(found) = &subnet {
            let is_interface = |port: &&Value| {
                port.get("device_owner").to_string().contains("router")
                    && port
                        .get("fixed_ips")
                        .items()
                        .iter()
                        .any(|it| it.get("subnet_id") == found.get("id"))
                    && mark(port, "cluster") != Some(&self.settings.cluster_name)
            };
            routers.extend(
                on_it("ports")?
                    .iter()
                    .filter(is_interface)
                    .map(|port| port.get("device_id").to_string()),
            );
        }
        Ok(Side {
            word,
            network,
            subnet,
            range,
            routers,
        })
    }

    fn router(&self, public: Option<&Side>) -> Result<Option<Need>> {
        let name = &self.settings.router_name;
        let is_made = self.estate.get(Kind::Router, "router").is_some();
        match public.and_then(|side| side.routers.first()) {
            Some(id) if name.is_none() && !is_made => {
                Ok(Some(Need::Found(map! { "id" => id }.into())))
            }
            // Another project's router cannot be seen from this one.
            None if name.is_none() && !is_made && !self.settings.create_networks => Ok(None),
            _ => self
                .need(
                    Kind::Router,
                    "router",
                    name,
                    &self.cloud.list(Service::Network, "routers", &[])?,
                )
                .map(Some),
        }
    }
}

impl Machines {
    pub fn find(cloud: &Cloud, settings: &Settings) -> Result<Machines> {
        let either = |keys: &[(&'static str, &Option<String>)]| {
            let first = keys
                .iter()
                .find_map(|(key, value)| Some((*key, (*value).clone()?)));
            first.ok_or_else(|| settings.origins.problem(keys[0].0, "it is not set"))
        };
        let image = either(&[
            ("image", &settings.image),
            ("centos_core_image", &settings.centos_core_image),
        ]);
        let image = image.and_then(|(key, name)| find_image(cloud, settings, key, &name));
        let flavors = cloud.list(Service::Compute, "flavors/detail", &[])?;
        let flavor = |(key, name): (&str, String)| {
            let flavor = require(settings, key, "flavor", &name, &flavors)?;
            let number = |body: &Value, field: &str| body.get(field).as_int().unwrap_or(0);
            let needs = image
                .as_ref()
                .map(|image| (number(image, "min_ram"), number(image, "min_disk")));
            match needs {
                // With a disk of 0, the image's own size counts.
                Ok((memory, disk))
                    if number(&flavor, "ram") < memory
                        || (1..disk).contains(&number(&flavor, "disk")) =>
                {
                    Err(settings.origins.problem(
                        key,
                        format!(
                            "the image needs more: {memory} MiB of memory and {disk} GiB of disk"
                        ),
                    ))
                }
                _ => Ok(flavor),
            }
        };
        let worker = either(&[
            ("flavor", &settings.flavor),
            ("large_image_flavor", &settings.large_image_flavor),
        ]);
        let worker = worker.and_then(flavor);
        let controller = settings
            .controller_flavor
            .clone()
            .map_or(worker.clone(), |name| flavor(("controller_flavor", name)));
        Error::among([
            image.as_ref().err(),
            worker.as_ref().err(),
            controller.as_ref().err(),
        ])?;
        Ok(Machines {
            image: image?,
            controller: controller?,
            worker: worker?,
        })
    }
}

/// A cloud may have thousands of images, so all are listed only to suggest one.
fn find_image(cloud: &Cloud, settings: &Settings, key: &str, name: &str) -> Result<Value> {
    let is_id = name.len() == 36
        && name
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let filters = [
        (if is_id { "id" } else { "name" }, name),
        ("visibility", "all"),
    ];
    // Community images are listed only on request, and one of them must not make a name ambiguous.
    let mut images = cloud.list(Service::Image, "images", &filters[..1])?;
    if images.is_empty() {
        images = cloud.list(Service::Image, "images", if is_id { &filters } else { &[] })?;
    }
    let is_active = |image: &Value| image.get("status").as_str() == Some("active");
    if images
        .iter()
        .any(|image| is_active(image) && name_of(image) == name)
    {
        images.retain(is_active);
    }
    match require(settings, key, "image", name, &images)? {
        image if is_active(&image) => Ok(image),
        image => Err(settings.origins.problem(
            key,
            format!("the image '{name}' is {}, not active", image.get("status")),
        )),
    }
}
