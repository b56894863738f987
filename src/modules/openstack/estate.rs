//! What a cluster owns in a project. There is no state file: each resource says whose it is, and which part.

use std::time::{Duration, Instant};

use super::api::{Cloud, Service};
use super::in_parallel;
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::Value;

const MARK: &str = "keelbolt-";
/// The part of the security group, whose tags also hold the cluster's size, and that of the floating IP.
pub const GROUP: &str = "hosts";
pub const ENTRANCE: &str = "entrance";

/// In the order in which they can be deleted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Server,
    FloatingIp,
    Port,
    Rule,
    Group,
    Router,
    Subnet,
    Network,
}

impl Kind {
    /// Those that carry marks of their own.
    pub const MARKED: [Kind; 7] = [
        Kind::Server,
        Kind::FloatingIp,
        Kind::Port,
        Kind::Group,
        Kind::Router,
        Kind::Subnet,
        Kind::Network,
    ];

    /// What the API calls one, in a body and in a quota.
    pub fn key(self) -> &'static str {
        match self {
            Kind::Server => "server",
            Kind::FloatingIp => "floatingip",
            Kind::Port => "port",
            Kind::Rule => "security_group_rule",
            Kind::Group => "security_group",
            Kind::Router => "router",
            Kind::Subnet => "subnet",
            Kind::Network => "network",
        }
    }

    pub fn noun(self) -> String {
        self.key()
            .replace('_', " ")
            .replace("floatingip", "floating IP")
    }

    pub fn path(self) -> String {
        format!("{}s", self.key().replace('_', "-"))
    }

    pub fn service(self) -> Service {
        if self == Kind::Server {
            Service::Compute
        } else {
            Service::Network
        }
    }
}

pub fn tag(key: &str, value: impl std::fmt::Display) -> String {
    format!("{MARK}{key}={value}")
}

/// Neutron takes tags only once a resource exists. So that a crash in between loses nothing, the first two
/// are also its description, which it has from the start.
pub fn mark<'a>(body: &'a Value, key: &str) -> Option<&'a str> {
    let tags = body.get("tags").items().iter().filter_map(Value::as_str);
    let described = body
        .get("description")
        .as_str()
        .filter(|text| text.starts_with(MARK));
    let prefix = tag(key, "");
    tags.chain(described.unwrap_or_default().split(' '))
        .find_map(|word| word.strip_prefix(&prefix))
}

#[derive(Clone)]
pub struct Resource {
    pub kind: Kind,
    pub part: String,
    pub body: Value,
}

impl Resource {
    pub fn text(&self, key: &str) -> &str {
        self.body.get(key).as_str().unwrap_or_default()
    }

    pub fn id(&self) -> &str {
        self.text("id")
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.kind.path(), self.id())
    }

    /// A port's first IPv4 address.
    pub fn address(&self) -> Option<&str> {
        let addresses = self
            .body
            .get("fixed_ips")
            .items()
            .iter()
            .filter_map(|it| it.get("ip_address").as_str());
        addresses.min_by_key(|address| address.contains(':'))
    }

    /// A server whose first boot failed. It holds nothing, so another can take its place.
    pub fn is_stillborn(&self) -> bool {
        self.kind == Kind::Server
            && self.text("status") == "ERROR"
            && self.text("OS-SRV-USG:launched_at").is_empty()
    }

    pub fn is_going(&self) -> bool {
        self.text("OS-EXT-STS:task_state") == "deleting"
    }

    pub fn is_building(&self) -> bool {
        self.kind == Kind::Server && self.text("status") == "BUILD" && !self.is_going()
    }
}

impl std::fmt::Display for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let label = [self.text("name"), self.text("floating_ip_address")].concat();
        f.write_str(format!("{} {label}", self.kind.noun()).trim_end())
    }
}

/// The cluster's resources of one kind. `tagged` spares a large project's listing, and misses what a crash left.
pub fn owned(cloud: &Cloud, cluster: &str, kind: Kind, tagged: bool) -> Result<Vec<Resource>> {
    let own = tag("cluster", cluster);
    // An administrator's listing would hold every project's.
    let filters = [
        ("tags", own.as_str()),
        ("project_id", cloud.project.as_str()),
    ];
    let bodies = match kind {
        Kind::Server => cloud.list(Service::Compute, "servers/detail", &filters[..1])?,
        _ => cloud.list(
            Service::Network,
            &kind.path(),
            &filters[usize::from(!tagged)..],
        )?,
    };
    let is_gone = |body: &Value| {
        matches!(
            body.get("status").as_str(),
            Some("DELETED" | "SOFT_DELETED")
        )
    };
    let ours = bodies
        .into_iter()
        .filter(|body| mark(body, "cluster") == Some(cluster) && !is_gone(body));
    Ok(ours
        .filter_map(|body| {
            Some(Resource {
                kind,
                part: mark(&body, "part")?.to_owned(),
                body,
            })
        })
        .collect())
}

/// Waits until no server is one that `is_pending`.
pub fn await_servers(
    cloud: &Cloud,
    settings: &Settings,
    what: &str,
    is_pending: impl Fn(&Resource) -> bool,
) -> Result<()> {
    let started = Instant::now();
    loop {
        let mut pending = owned(cloud, &settings.cluster_name, Kind::Server, true)?;
        pending.retain(&is_pending);
        if pending.is_empty() {
            return Ok(());
        } else if started.elapsed().as_secs() >= settings.wait_timeout.into() {
            let (names, patience) = (
                list(pending.iter().map(|server| server.text("name"))),
                settings.wait_timeout,
            );
            let problem = format!("gave up after {patience} s waiting for {names} {what}");
            return Err(Error::new("openstack/timeout", problem)
                .hint("run the same command to wait on, or raise openstack::wait_timeout"));
        }
        cloud.pause(
            (started.elapsed() / 8).clamp(Duration::from_millis(500), Duration::from_secs(5)),
        )?;
    }
}

#[derive(Clone, Default)]
pub struct Estate {
    /// One for each part.
    pub parts: Vec<Resource>,
    /// What serves nothing: a server that failed or is being deleted, or the twin that a late request made.
    pub spare: Vec<Resource>,
    /// Twins that are in use too.
    pub rivals: Vec<Resource>,
}

impl Estate {
    pub fn survey(cloud: &Cloud, cluster: &str) -> Result<Estate> {
        Ok(Estate::sort(
            in_parallel(&Kind::MARKED, |kind| owned(cloud, cluster, *kind, false))?.concat(),
        ))
    }

    /// Only what it takes to reach the hosts.
    pub fn glance(cloud: &Cloud, cluster: &str) -> Result<Estate> {
        let kinds = [Kind::Server, Kind::FloatingIp, Kind::Port];
        Ok(Estate::sort(
            in_parallel(&kinds, |kind| owned(cloud, cluster, *kind, true))?.concat(),
        ))
    }

    pub fn sort(all: Vec<Resource>) -> Estate {
        let is_used = |resource: &Resource| match resource.kind {
            Kind::Port => !resource.text("device_id").is_empty(),
            Kind::FloatingIp => !resource.text("port_id").is_empty(),
            _ => all
                .iter()
                .filter(|user| matches!(user.kind, Kind::Port | Kind::Subnet))
                .any(|user| {
                    let subnets = user
                        .body
                        .get("fixed_ips")
                        .items()
                        .iter()
                        .map(|it| it.get("subnet_id"));
                    let mut used = subnets
                        .chain(user.body.get("security_groups").items())
                        .chain([user.body.get("device_id"), user.body.get("network_id")]);
                    used.any(|id| id.as_str() == Some(resource.id()))
                }),
        };
        let mut ranked: Vec<(bool, &Resource)> = all
            .iter()
            .map(|resource| (is_used(resource), resource))
            .collect();
        ranked.sort_by_key(|(used, resource)| (!used, resource.id()));
        let mut estate = Estate::default();
        for (used, resource) in ranked {
            let heap = match estate.get(resource.kind, &resource.part) {
                _ if resource.is_going() || resource.is_stillborn() => &mut estate.spare,
                None => &mut estate.parts,
                Some(_) if used => &mut estate.rivals,
                Some(_) => &mut estate.spare,
            };
            heap.push(resource.clone());
        }
        estate
    }

    pub fn get(&self, kind: Kind, part: &str) -> Option<&Resource> {
        self.parts
            .iter()
            .find(|resource| resource.kind == kind && resource.part == part)
    }

    pub fn all(&self) -> impl Iterator<Item = &Resource> {
        self.parts.iter().chain(&self.spare).chain(&self.rivals)
    }

    /// A number in the security group's tags.
    pub fn record(&self, key: &str) -> Option<usize> {
        mark(&self.get(Kind::Group, GROUP)?.body, key)?.parse().ok()
    }

    pub fn floating_ip(&self) -> Option<&str> {
        Some(
            self.get(Kind::FloatingIp, ENTRANCE)?
                .text("floating_ip_address"),
        )
    }

    /// The part whose port has the floating IP.
    pub fn gateway(&self) -> Option<&str> {
        let port = self.get(Kind::FloatingIp, ENTRANCE)?.text("port_id");
        self.parts
            .iter()
            .find(|it| it.kind == Kind::Port && it.id() == port)
            .map(|port| port.part.as_str())
    }
}
