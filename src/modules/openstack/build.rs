//! Brings a cluster's resources in line with a layout, in the order in which they depend on each other.

use super::api::{Service, status};
use super::estate::{ENTRANCE, Estate, GROUP, Kind, Resource, mark, owned, tag};
use super::guest::{Guest, HOST_KEY};
use super::layout::{Layout, Slot};
use super::pass::{Change, Pass};
use super::rules::{self, Range, Rule};
use super::site::{Machines, Need, Side, Site};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::role::Role;

pub struct Design {
    pub layout: Layout,
    pub site: Site,
    /// Nothing if the run was to make no server.
    pub makings: Option<(Machines, Guest)>,
}

/// The ids of a network and its subnet.
type Place = (String, String);

impl Design {
    pub fn build(&self, pass: &Pass, estate: &Estate) -> Result<()> {
        // First, because its tags record the size that an interrupted run was going for.
        let group = self.group(pass)?;
        let is_leaving = |it: &&Resource| self.layout.loses(it);
        pass.discard(
            estate
                .spare
                .iter()
                .chain(estate.parts.iter().filter(is_leaving))
                .collect(),
        )?;

        let gateway = map! { "external_gateway_info" => map! { "network_id" => self.site.external.get("id") } };
        let router = self
            .site
            .router
            .as_ref()
            .map(|need| provide(pass, Kind::Router, need, gateway))
            .transpose()?;
        let public = self.place(pass, &self.site.public, router.as_ref())?;
        let is_flat = self.site.private.word == self.site.public.word;
        let private = if is_flat {
            public.clone()
        } else {
            self.place(pass, &self.site.private, router.as_ref())?
        };

        let ports = pass.each(&self.layout.staying, |slot| {
            Ok((
                *slot,
                port(
                    pass,
                    *slot,
                    if slot.role == Role::Controller {
                        &public
                    } else {
                        &private
                    },
                    &group,
                )?,
            ))
        })?;
        self.entrance(pass, &ports)?;
        pass.each(&ports, |(slot, port)| {
            self.server(pass, estate, *slot, port)
        })
        .map(drop)
    }

    /// Rules that others added are left alone.
    fn group(&self, pass: &Pass) -> Result<Resource> {
        let cluster = &pass.settings.cluster_name;
        let records: Vec<String> = self
            .layout
            .records
            .iter()
            .map(|(key, count)| tag(key, count))
            .collect();
        let group = pass.ensure(
            Kind::Group,
            GROUP,
            map! { "name" => format!("{cluster}_security_group") },
            &records,
        )?;
        let rules_of = |group: &Value| -> Vec<(Rule, Value)> {
            let bodies = group.get("security_group_rules").items().iter();
            bodies
                .filter_map(|body| Some((Rule::read(body)?, body.clone())))
                .collect()
        };
        let (wanted, present) = (
            rules::wanted(pass.settings, group.id()),
            rules_of(&group.body),
        );
        let change = |action, rule: &Rule| Change {
            action,
            kind: Kind::Rule,
            resource: format!("rule {rule}"),
            flavor: Value::Null,
        };
        let path = Kind::Rule.path();
        for rule in wanted
            .iter()
            .filter(|rule| present.iter().all(|(there, _)| there != *rule))
        {
            let mut body = rule.body();
            body.extend(map! { "security_group_id" => group.id(), "description" => tag("cluster", cluster) });
            pass.change(change("create", rule), || {
                // Neutron refuses a second rule that is the same, so a repeat needs no look.
                match pass.cloud.post(
                    Service::Network,
                    &path,
                    (Kind::Rule.key(), body.into()),
                    || Ok(None),
                ) {
                    Err(error)
                        if error.details.get("type") != Some(&"SecurityGroupRuleExists".into()) =>
                    {
                        Err(error)
                    }
                    _ => Ok(()),
                }
            })?;
        }
        for (rule, body) in present
            .iter()
            .filter(|(rule, body)| !wanted.contains(rule) && mark(body, "cluster") == Some(cluster))
        {
            pass.change(change("delete", rule), || {
                pass.cloud
                    .delete(Service::Network, &format!("{path}/{}", body.get("id")))
            })?;
        }
        Ok(group)
    }

    fn place(&self, pass: &Pass, side: &Side, router: Option<&Value>) -> Result<Place> {
        let network = provide(pass, Kind::Network, &side.network, map! {})?
            .get("id")
            .to_string();
        let servers: Value = pass
            .settings
            .dns_nameservers
            .iter()
            .map(ToString::to_string)
            .collect();
        let body = map! {
            "network_id" => &network, "ip_version" => 4, "cidr" => String::from(side.range), "dns_nameservers" => servers,
        };
        let subnet = provide(pass, Kind::Subnet, &side.subnet, body)?;
        let is_ours = matches!(side.subnet, Need::Own { .. })
            || matches!(self.site.router, Some(Need::Own { .. }));
        if let Some(router) = router.filter(|_| is_ours && side.routers.is_empty()) {
            // Joined through a port that we make, the link carries our marks, whoever owns its two ends.
            let part = format!("{}-gateway", side.word);
            let address =
                map! { "subnet_id" => subnet.get("id"), "ip_address" => subnet.get("gateway_ip") };
            let body = map! {
                "name" => format!("{}-{part}", pass.settings.cluster_name), "network_id" => &network,
                "fixed_ips" => vec![address], "security_groups" => Value::Array(Vec::new()),
            };
            let link = pass.ensure(Kind::Port, &part, body, &[])?;
            if link.text("device_id").is_empty() {
                let path = format!("routers/{}/add_router_interface", router.get("id"));
                pass.change(Change::of("attach", &link), || {
                    pass.cloud
                        .put(Service::Network, &path, map! { "port_id" => link.id() })
                })?;
            }
        }
        Ok((network, subnet.get("id").to_string()))
    }

    /// The floating IP stays with whichever controller has it.
    fn entrance(&self, pass: &Pass, ports: &[(Slot, Resource)]) -> Result<()> {
        let mut controllers = ports
            .iter()
            .filter(|(slot, _)| slot.role == Role::Controller)
            .map(|(_, port)| port.id());
        let Some(first) = controllers.clone().next() else {
            return Ok(());
        };
        let body =
            map! { "floating_network_id" => self.site.external.get("id"), "port_id" => first };
        let address = pass.ensure(Kind::FloatingIp, ENTRANCE, body, &[])?;
        if !controllers.any(|port| port == address.text("port_id")) {
            pass.update("attach", &address, map! { "port_id" => first })?;
        }
        Ok(())
    }

    fn server(&self, pass: &Pass, estate: &Estate, slot: Slot, port: &Resource) -> Result<()> {
        let (settings, part) = (pass.settings, slot.part());
        if let Some(server) = estate.get(Kind::Server, &part) {
            let is_loose = port.text("device_id").is_empty() && server.text("status") == "ACTIVE";
            return if is_loose {
                plug_in(pass, server, port)
            } else {
                Ok(())
            };
        }
        let name = slot.name(&settings.cluster_name);
        let (machines, guest) = self.makings.as_ref().ok_or_else(|| {
            Error::new(
                "openstack/unsettled",
                format!("{name} went away during this run"),
            )
            .hint("run it again")
        })?;
        let flavor = if slot.role == Role::Controller {
            &machines.controller
        } else {
            &machines.worker
        };
        let boot = guest.first_boot(settings, &name)?;
        let mut body = map! {
            "name" => name, "imageRef" => machines.image.get("id"), "flavorRef" => flavor.get("id"), "flavor" => flavor,
            "networks" => vec![map! { "port" => port.id() }], "user_data" => boot.user_data,
            "metadata" => map! { HOST_KEY => boot.host_key },
        };
        body.extend(
            slot.zone(&settings.availability_zones)
                .map(|zone| ("availability_zone".into(), zone.into())),
        );
        pass.ensure(Kind::Server, &part, body, &[]).map(drop)
    }
}

fn provide(pass: &Pass, kind: Kind, need: &Need, mut body: Map) -> Result<Value> {
    match need {
        Need::Found(found) => Ok(found.clone()),
        Need::Own { part, name } => {
            body.insert("name".into(), name.into());
            pass.ensure(kind, part, body, &[])
                .map(|resource| resource.body)
        }
    }
}

/// Groups and address pairs that others added are left alone.
fn port(pass: &Pass, slot: Slot, (network, subnet): &Place, group: &Resource) -> Result<Resource> {
    let wanted = &pass.settings.allowed_address_pairs;
    let pair = |range: &Range| Value::from(map! { "ip_address" => String::from(*range) });
    let mut body = map! {
        "name" => slot.name(&pass.settings.cluster_name), "network_id" => network,
        "fixed_ips" => vec![map! { "subnet_id" => subnet }], "security_groups" => vec![group.id()],
    };
    body.extend((!wanted.is_empty()).then(|| {
        (
            "allowed_address_pairs".into(),
            wanted.iter().map(pair).collect(),
        )
    }));
    let port = pass.ensure(Kind::Port, &slot.part(), body, &[])?;

    let (groups, pairs) = (
        port.body.get("security_groups").items(),
        port.body.get("allowed_address_pairs").items(),
    );
    let is_allowed = |range: &Range| {
        pairs
            .iter()
            .any(|it| Range::try_from(it.get("ip_address").to_string()) == Ok(*range))
    };
    let mut members = Map::new();
    if !groups.contains(group.body.get("id")) {
        members.insert(
            "security_groups".into(),
            groups.iter().chain([group.body.get("id")]).collect(),
        );
    }
    if !wanted.iter().all(is_allowed) {
        let missing = wanted.iter().filter(|range| !is_allowed(range)).map(pair);
        members.insert(
            "allowed_address_pairs".into(),
            pairs.iter().cloned().chain(missing).collect(),
        );
    }
    if !members.is_empty() {
        pass.update("update", &port, members)?;
    }
    Ok(port)
}

/// Gives a server back its port: somebody deleted that, or Nova unplugged it when it cleared away a twin.
fn plug_in(pass: &Pass, server: &Resource, port: &Resource) -> Result<()> {
    let look = || {
        let ports = owned(pass.cloud, &pass.settings.cluster_name, Kind::Port, true)?;
        Ok(ports
            .into_iter()
            .find(|it| it.id() == port.id() && it.text("device_id") == server.id())
            .map(|it| it.body))
    };
    let (path, body) = (
        format!("{}/os-interface", server.path()),
        map! { "port_id" => port.id() }.into(),
    );
    pass.change(Change::of("attach", port), || {
        pass.cloud
            .post(Service::Compute, &path, ("interfaceAttachment", body), look)
    })
    .map(drop)
}

/// Whether an error may only mean that a request of an interrupted run arrived late, and did the same first.
pub fn is_collision(error: &Error) -> bool {
    error
        .each()
        .all(|it| matches!(status(it), Some(400 | 409)) && it.kind != super::quota::EXCEEDED)
}
