//! Decides, for each network, subnet and router, whether it is borrowed or the cluster's own.

use super::{Dependency, Segment, Side, Site};
use crate::base::error::{Error, Result};
use crate::base::value::{Value, map};
use crate::modules::openstack::api::{Cloud, Service};
use crate::modules::openstack::references::Reference;
use crate::modules::openstack::resources::{Kind, Resources};
use crate::modules::openstack::settings::Settings;
use crate::modules::openstack::tags;

const ROUTER_PART: &str = "router";

pub struct Finder<'a> {
    pub cloud: &'a Cloud,
    pub settings: &'a Settings,
    pub resources: &'a Resources,
}

impl Finder<'_> {
    pub fn site(&self) -> Result<Site> {
        let settings = self.settings;
        let networks = self.cloud.list(Service::Network, "networks", &[])?;
        let external = self.external_network(&networks);

        let public_network = self.network(Side::Public, &networks);
        let has_one_network = self.has_one_network();
        let private_network = if has_one_network {
            public_network.clone()
        } else {
            self.network(Side::Private, &networks)
        };

        let public = public_network.and_then(|network| self.segment(Side::Public, network));
        let names_second_subnet = settings.private_subnet_name.is_some()
            && settings.private_subnet_name != settings.public_subnet_name;
        let private = if has_one_network && !names_second_subnet {
            public.clone()
        } else {
            private_network.and_then(|network| self.segment(Side::Private, network))
        };

        let router = self.router(public.as_ref().ok());
        Error::among([
            external.as_ref().err(),
            public.as_ref().err(),
            private.as_ref().err(),
            router.as_ref().err(),
        ])?;
        Ok(Site {
            external: external?,
            router: router?,
            public: public?,
            private: private?,
        })
    }

    fn external_network(&self, networks: &[Value]) -> Result<Value> {
        let mut external = networks.to_vec();
        external.retain(|network| network.get("router:external").is_true());
        let reference = Reference {
            settings: self.settings,
            setting: "external_network_name",
            noun: "external network",
        };
        match &self.settings.external_network_name {
            Some(name) => reference.require(name, &external),
            None => reference.only("external networks", &external),
        }
    }

    /// Whether the workers are on the controllers' network.
    fn has_one_network(&self) -> bool {
        let settings = self.settings;
        if settings.private_network_name.is_some() {
            return settings.private_network_name == settings.public_network_name;
        }
        let own = self.resources.get(Kind::Network, Side::Private.word());
        own.is_none() && !settings.create_networks
    }

    fn network(&self, side: Side, networks: &[Value]) -> Result<Dependency> {
        let name = match side {
            Side::Public => &self.settings.public_network_name,
            Side::Private => &self.settings.private_network_name,
        };
        self.dependency(Kind::Network, side.word(), name.as_deref(), networks)
    }

    fn segment(&self, side: Side, network: Dependency) -> Result<Segment> {
        let settings = self.settings;
        let (name, range) = match side {
            Side::Public => (&settings.public_subnet_name, settings.public_subnet_cidr),
            Side::Private => (&settings.private_subnet_name, settings.private_subnet_cidr),
        };
        let mut subnets = self.list_on(&network, "subnets")?;
        subnets.retain(|subnet| subnet.get("ip_version").as_int() == Some(4));
        let subnet = self.dependency(Kind::Subnet, side.word(), name.as_deref(), &subnets)?;

        let mut routers = Vec::new();
        if let Dependency::Borrowed(subnet) = &subnet {
            for port in self.list_on(&network, "ports")? {
                let is_ours = tags::read(&port, tags::CLUSTER) == Some(&settings.cluster_name);
                if !is_ours && is_router_port_on(&port, subnet) {
                    routers.push(port.get("device_id").to_string());
                }
            }
        }
        Ok(Segment {
            side,
            network,
            subnet,
            range,
            routers,
        })
    }

    /// The subnets or the ports of a borrowed network. An owned network has none to borrow.
    fn list_on(&self, network: &Dependency, path: &str) -> Result<Vec<Value>> {
        let Dependency::Borrowed(network) = network else {
            return Ok(Vec::new());
        };
        let id = network.get("id").to_string();
        self.cloud
            .list(Service::Network, path, &[("network_id", &id)])
    }

    /// `public` is the public segment, if that was found.
    fn router(&self, public: Option<&Segment>) -> Result<Option<Dependency>> {
        let name = self.settings.router_name.as_deref();
        if name.is_none() && self.resources.get(Kind::Router, ROUTER_PART).is_none() {
            if let Some(id) = public.and_then(|segment| segment.routers.first()) {
                return Ok(Some(Dependency::Borrowed(map! { "id" => id }.into())));
            }
            // Finding none is no error: another project's router cannot be seen from this project.
            if !self.settings.create_networks {
                return Ok(None);
            }
        }
        let routers = self.cloud.list(Service::Network, "routers", &[])?;
        let router = self.dependency(Kind::Router, ROUTER_PART, name, &routers)?;
        Ok(Some(router))
    }

    /// The cluster's own resource if it has one or may create one, and otherwise the candidate that
    /// the data names.
    fn dependency(
        &self,
        kind: Kind,
        part: &str,
        name: Option<&str>,
        candidates: &[Value],
    ) -> Result<Dependency> {
        let setting = match kind {
            Kind::Router => "router_name".to_owned(),
            _ => format!("{part}_{}_name", kind.key()),
        };
        let reference = Reference {
            settings: self.settings,
            setting: &setting,
            noun: kind.key(),
        };
        let default_name = format!("{}-{part}", self.settings.cluster_name);
        let owned = Dependency::Owned {
            part: part.to_owned(),
            name: name.map_or(default_name, str::to_owned),
        };
        let may_create = self.settings.create_networks;
        match (name, self.resources.get(kind, part)) {
            (None, Some(_)) => Ok(owned),
            (Some(name), Some(own)) if own.text("name") == name || own.id() == name => Ok(owned),
            (Some(name), None) if may_create => match reference.find(name, candidates)? {
                Some(found) => Ok(Dependency::Borrowed(found)),
                None => Ok(owned),
            },
            (Some(name), _) => Ok(Dependency::Borrowed(reference.require(name, candidates)?)),
            (None, None) if kind == Kind::Subnet && !(may_create && candidates.is_empty()) => {
                let subnet = reference.only("IPv4 subnets of its network", candidates)?;
                Ok(Dependency::Borrowed(subnet))
            }
            (None, None) if may_create => Ok(owned),
            (None, None) => Err(reference
                .problem("it is not set")
                .hint("name a network, or set openstack::create_networks: true")),
        }
    }
}

fn is_router_port_on(port: &Value, subnet: &Value) -> bool {
    let is_routers = port.get("device_owner").to_string().contains("router");
    let mut addresses = port.get("fixed_ips").items().iter();
    is_routers && addresses.any(|address| address.get("subnet_id") == subnet.get("id"))
}
