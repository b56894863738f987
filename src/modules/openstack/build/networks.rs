//! The cluster's router, networks and subnets.

use crate::base::error::Result;
use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::role::Role;
use crate::modules::openstack::api::Service;
use crate::modules::openstack::change::{Action, Change};
use crate::modules::openstack::pass::Pass;
use crate::modules::openstack::resources::Kind;
use crate::modules::openstack::site::{Dependency, Segment, Site};

/// A subnet that hosts' ports are put on.
#[derive(Clone)]
pub struct Subnet {
    pub network_id: String,
    pub id: String,
}

pub struct Subnets {
    public: Subnet,
    private: Subnet,
}

impl Subnets {
    pub fn of(&self, role: Role) -> &Subnet {
        match role {
            Role::Controller => &self.public,
            Role::Worker => &self.private,
        }
    }
}

/// Creates whatever of the site is ours and is missing.
pub fn ensure(pass: &Pass, site: &Site) -> Result<Subnets> {
    let mut router = None;
    if let Some(dependency) = &site.router {
        let gateway = map! { "network_id" => site.external.get("id") };
        let body = map! { "external_gateway_info" => gateway };
        router = Some(provide(pass, Kind::Router, dependency, body)?);
    }
    let public = ensure_segment(pass, site, &site.public, router.as_ref())?;
    let private = if site.has_one_subnet() {
        public.clone()
    } else {
        ensure_segment(pass, site, &site.private, router.as_ref())?
    };
    Ok(Subnets { public, private })
}

/// The body of a dependency. One that is ours is created from `body` if it is missing.
fn provide(pass: &Pass, kind: Kind, dependency: &Dependency, mut body: Map) -> Result<Value> {
    match dependency {
        Dependency::Borrowed(found) => Ok(found.clone()),
        Dependency::Owned { part, name } => {
            body.insert("name".into(), name.into());
            Ok(pass.ensure(kind, part, body, &[])?.body)
        }
    }
}

fn ensure_segment(
    pass: &Pass,
    site: &Site,
    segment: &Segment,
    router: Option<&Value>,
) -> Result<Subnet> {
    let network = provide(pass, Kind::Network, &segment.network, Map::new())?;
    let network_id = network.get("id").to_string();
    let nameservers = pass.settings.dns_nameservers.iter();
    let body = map! {
        "network_id" => &network_id,
        "ip_version" => 4,
        "cidr" => String::from(segment.range),
        "dns_nameservers" => nameservers.map(ToString::to_string).collect::<Value>(),
    };
    let subnet = provide(pass, Kind::Subnet, &segment.subnet, body)?;

    let owns_router = site.router.as_ref().is_some_and(Dependency::is_owned);
    let owns_an_end = segment.subnet.is_owned() || owns_router;
    if let Some(router) = router
        && owns_an_end
        && segment.routers.is_empty()
    {
        let part = format!("{}-gateway", segment.side.word());
        join_to_router(pass, &part, &network_id, &subnet, router)?;
    }
    Ok(Subnet {
        network_id,
        id: subnet.get("id").to_string(),
    })
}

/// Joins a subnet to a router through a port that we create. The link then carries our tags,
/// whoever owns its two ends.
fn join_to_router(
    pass: &Pass,
    part: &str,
    network_id: &str,
    subnet: &Value,
    router: &Value,
) -> Result<()> {
    let address = map! {
        "subnet_id" => subnet.get("id"),
        "ip_address" => subnet.get("gateway_ip"),
    };
    let body = map! {
        "name" => format!("{}-{part}", pass.settings.cluster_name),
        "network_id" => network_id,
        "fixed_ips" => vec![address],
        "security_groups" => Value::Array(Vec::new()),
    };
    let port = pass.ensure(Kind::Port, part, body, &[])?;
    if !port.is_attached() {
        let path = format!("routers/{}/add_router_interface", router.get("id"));
        let body = map! { "port_id" => port.id() };
        pass.change(Change::of(Action::Attach, &port), || {
            pass.cloud.put(Service::Network, &path, body)
        })?;
    }
    Ok(())
}
