//! One resource that a cluster owns, as the cloud describes it.

use std::fmt;

use crate::base::value::Value;
use crate::modules::openstack::api::Service;
use crate::modules::openstack::settings::Settings;
use crate::modules::openstack::tags;

/// The kinds of resource, in the order in which they can be deleted.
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
    /// The kinds that carry tags of their own. A rule belongs to its group.
    pub const TAGGED: [Kind; 7] = [
        Kind::Server,
        Kind::FloatingIp,
        Kind::Port,
        Kind::Group,
        Kind::Router,
        Kind::Subnet,
        Kind::Network,
    ];

    /// What the API calls the kind, in a body and in a quota.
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

    /// What messages call the kind.
    pub fn noun(self) -> String {
        match self {
            Kind::FloatingIp => "floating IP".to_owned(),
            other => other.key().replace('_', " "),
        }
    }

    /// The path of the kind's collection.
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

#[derive(Clone)]
pub struct Resource {
    pub kind: Kind,
    /// Which part of the cluster the resource is, such as `worker-2` or `public`.
    pub part: String,
    pub body: Value,
}

impl Resource {
    /// The resource, if its tags say that it is a part of a cluster with this name.
    pub fn marked(kind: Kind, body: Value, cluster: &str) -> Option<Resource> {
        if tags::read(&body, tags::CLUSTER) != Some(cluster) {
            return None;
        }
        let part = tags::read(&body, tags::PART)?.to_owned();
        Some(Resource { kind, part, body })
    }

    pub fn owner(&self) -> Option<&str> {
        tags::read(&self.body, tags::OWNER)
    }

    pub fn has_other_owner(&self, settings: &Settings) -> bool {
        self.owner().is_some() && self.owner() != settings.owner.as_deref()
    }

    /// A member of the body. Empty if the member is absent or is not text.
    pub fn text(&self, key: &str) -> &str {
        self.body.get(key).as_str().unwrap_or_default()
    }

    /// Sets a member of the body. The cloud is not told.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        if let Value::Map(body) = &mut self.body {
            body.insert(key.to_owned(), value.into());
        }
    }

    pub fn id(&self) -> &str {
        self.text("id")
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.kind.path(), self.id())
    }

    /// A port's first IPv4 address, or else its first address.
    pub fn address(&self) -> Option<&str> {
        let mut addresses = Vec::new();
        for fixed_ip in self.body.get("fixed_ips").items() {
            addresses.extend(fixed_ip.get("ip_address").as_str());
        }
        let ipv4 = addresses.iter().find(|address| !address.contains(':'));
        ipv4.or(addresses.first()).copied()
    }

    /// Whether a port is attached to a server or a router.
    pub fn is_attached(&self) -> bool {
        !self.text("device_id").is_empty()
    }

    /// Whether this is a port or a subnet that refers to the resource with that id.
    pub fn refers_to(&self, id: &str) -> bool {
        if !matches!(self.kind, Kind::Port | Kind::Subnet) {
            return false;
        }
        let mut ids = vec![self.body.get("device_id"), self.body.get("network_id")];
        ids.extend(self.body.get("security_groups").items());
        for fixed_ip in self.body.get("fixed_ips").items() {
            ids.push(fixed_ip.get("subnet_id"));
        }
        ids.iter().any(|it| it.as_str() == Some(id))
    }

    /// Whether Kubernetes has been built on a server.
    pub fn is_built(&self) -> bool {
        tags::read(&self.body, tags::BUILT).is_some()
    }

    /// Whether a server has a port, ours or not.
    pub fn has_addresses(&self) -> bool {
        self.body.get("addresses").entries().next().is_some()
    }

    /// Whether this is a server whose first boot failed. Such a server holds no data, so another
    /// can take its place. If the cloud hides the time of the launch, the server may have run.
    pub fn failed_to_start(&self) -> bool {
        let body = self.body.as_map();
        let launch = body.and_then(|body| body.get("OS-SRV-USG:launched_at"));
        self.kind == Kind::Server
            && self.text("status") == "ERROR"
            && launch.is_some_and(Value::is_null)
            && !self.is_built()
    }

    pub fn is_deleted(&self) -> bool {
        matches!(self.text("status"), "DELETED" | "SOFT_DELETED")
    }

    pub fn is_being_deleted(&self) -> bool {
        self.text("OS-EXT-STS:task_state") == "deleting"
    }

    pub fn is_building(&self) -> bool {
        self.kind == Kind::Server && self.text("status") == "BUILD" && !self.is_being_deleted()
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let label = [self.text("name"), self.text("floating_ip_address")].concat();
        f.write_str(format!("{} {label}", self.kind.noun()).trim_end())
    }
}
