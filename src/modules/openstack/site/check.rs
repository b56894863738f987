//! Checks that a site's subnets and router fit together.

use ipnet::IpNet;

use super::{Dependency, Segment, Site};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::modules::openstack::references::name_of;
use crate::modules::openstack::rules::Range;
use crate::modules::openstack::settings::Settings;

/// Fails with every problem that the site has.
pub fn check(site: &Site, settings: &Settings) -> Result<()> {
    let origins = &settings.origins;
    let mut problems = Vec::new();
    let public = range_of(&site.public);
    let private = range_of(&site.private);
    if !site.has_one_subnet() && (public.contains(&private) || private.contains(&public)) {
        let why = format!("the public subnet ({public}) and the private one ({private}) overlap");
        problems.push(origins.problem("private_subnet_cidr", why));
    }

    // The cluster's own router is joined to the subnets when it is built.
    let Some(Dependency::Borrowed(router)) = &site.router else {
        return Error::all(problems);
    };
    if let Some(name) = &settings.router_name {
        if router.get("external_gateway_info").get("network_id") != site.external.get("id") {
            let external = name_of(&site.external);
            let why = format!("the router '{name}' has no gateway on the network '{external}'");
            let problem = origins.problem("router_name", why);
            problems.push(problem.hint("`openstack router set --external-gateway` adds it"));
        }
        if let Some(subnet) = unjoined_subnet(&site.public, router) {
            let why = format!("the router '{name}' has no port on the subnet '{subnet}'");
            let hint = "the floating IP needs one; `openstack router add subnet` adds it";
            problems.push(origins.problem("router_name", why).hint(hint));
        }
    }
    Error::all(problems)?;

    if site.private.routers.is_empty()
        && let Some(subnet) = unjoined_subnet(&site.private, router)
    {
        log::warn!(
            "no router has a port on the subnet '{subnet}', so the workers may not reach the \
             controllers"
        );
    }
    Ok(())
}

/// The range that the segment's subnet has, or is to have.
fn range_of(segment: &Segment) -> IpNet {
    if let Dependency::Borrowed(subnet) = &segment.subnet
        && let Ok(range) = Range::try_from(subnet.get("cidr").to_string())
    {
        return range.0;
    }
    segment.range.0
}

/// The name of the segment's subnet, if that is borrowed and the router has no port on it.
fn unjoined_subnet(segment: &Segment, router: &Value) -> Option<String> {
    let is_joined = segment.routers.contains(&router.get("id").to_string());
    match &segment.subnet {
        Dependency::Borrowed(subnet) if !is_joined => Some(name_of(subnet)),
        _ => None,
    }
}
