//! A cluster's servers as targets: for `_plugin: openstack`, and for the run that has just made them.

use std::path::Path;

use super::estate::{Estate, Kind, Resource, mark};
use super::guest::{HOST_KEY, private_key};
use super::layout::{Layout, Slot};
use super::settings::{ConnectBy, Settings};
use super::work::Goal;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Map, Value, map};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::kubernetes::role::Role;

/// The key of the tag that a server gets once it is in the Kubernetes cluster.
pub const BUILT: &str = "built";

pub struct Host<'a> {
    pub slot: Slot,
    pub server: &'a Resource,
    pub address: &'a str,
}

impl Host<'_> {
    pub fn is_built(&self) -> bool {
        mark(&self.server.body, BUILT).is_some()
    }
}

impl Estate {
    /// Controllers first.
    pub fn hosts(&self) -> Vec<Host<'_>> {
        let host = |slot: Slot| {
            let (server, port) = self
                .get(Kind::Server, &slot.part())
                .zip(self.get(Kind::Port, &slot.part()))?;
            Some(Host {
                slot,
                server,
                address: port.address()?,
            })
        };
        [self.filled(Role::Controller), self.filled(Role::Worker)]
            .concat()
            .into_iter()
            .filter_map(host)
            .collect()
    }

    /// The host, as an inventory would list it.
    pub fn entry(&self, host: &Host, settings: &Settings, project: &Path) -> Value {
        let key_of = |server: &Resource| server.body.get("metadata").get(HOST_KEY).clone();
        let mut ssh = map! {
            "user" => &settings.agent_user, "run-as" => "root", "private-key" => private_key(settings, project),
            "host-key-check" => true, "host-key" => key_of(host.server),
        };
        let entrance = self
            .floating_ip()
            .zip(self.gateway())
            .filter(|_| settings.connect_by == ConnectBy::FloatingIp);
        let uri = match entrance {
            Some((address, gateway)) if gateway == host.server.part => address,
            Some((address, gateway)) => {
                ssh.extend(map! {
                    "proxyjump" => format!("{}@{address}", settings.agent_user),
                    "proxyjump-host-key" => self.get(Kind::Server, gateway).map(key_of),
                });
                host.address
            }
            None => host.address,
        };
        ssh.retain(|_, value| !value.is_null());
        let vars = map! {
            "openstack_cluster" => &settings.cluster_name, "openstack_role" => host.slot.role.word(),
            "openstack_id" => host.server.id(), "openstack_fixed_ip" => host.address,
            "openstack_floating_ip" => self.floating_ip(),
        };
        let config = map! { "transport" => "ssh", "ssh" => ssh };
        map! { "name" => host.slot.name(&settings.cluster_name), "uri" => uri, "config" => config, "vars" => vars }
            .into()
    }

    /// Makes the hosts targets of this run, whether or not the inventory lists them, and sorts them for a plan.
    pub fn enlist(&self, context: &Context, settings: &Settings) -> Result<Map> {
        let (hosts, session) = (self.hosts(), &context.session);
        let group = |host: &Host| host.slot.role.groups()[0];
        let entries: Vec<_> = hosts
            .iter()
            .map(|it| (group(it), self.entry(it, settings, &session.project.root)))
            .collect();
        let targets = session.inventory.admit(&entries)?;
        session
            .inventory
            .dismiss(|target| is_server_of(target, settings) && !targets.contains(target));
        let those = |wanted: &dyn Fn(&Host) -> bool| -> Value {
            hosts
                .iter()
                .zip(&targets)
                .filter(|(host, _)| wanted(host))
                .map(|(_, target)| target)
                .collect()
        };
        Ok(map! {
            "controllers" => those(&|host| host.slot.role == Role::Controller),
            "workers" => those(&|host| host.slot.role == Role::Worker),
            "fresh" => those(&|host| !host.is_built()),
        })
    }
}

fn is_server_of(target: &Target, settings: &Settings) -> bool {
    target
        .profile()
        .data
        .vars
        .get("openstack_cluster")
        .and_then(Value::as_str)
        == Some(&settings.cluster_name)
}

/// What would stop Kubernetes from being built on these servers, or build it into something else.
pub fn obstacles(
    context: &Context,
    settings: &Settings,
    estate: &Estate,
    layout: &Layout,
    goal: &Goal,
) -> Result<Vec<Error>> {
    let mut problems = Vec::new();
    // It is the blueprint's default, and would be refused only once all else is built.
    let helm = settings
        .helm_version
        .as_deref()
        .filter(|_| settings.install_tools)
        .unwrap_or_default();
    if helm.trim_start_matches('v').starts_with("2.") {
        problems.push(settings.origins.problem(
            "helm_version",
            "Helm 2 needs Tiller, which is gone; name a later one, or none",
        ));
    }
    for host in estate
        .hosts()
        .iter()
        .filter(|host| layout.staying.contains(&host.slot))
    {
        let is_needed = matches!(goal, Goal::Declared)
            || !host.is_built()
            || estate.gateway() == Some(&host.server.part);
        let status = host.server.text("status");
        if is_needed && !["ACTIVE", "BUILD", "MIGRATING"].contains(&status) {
            let problem = Error::new(
                "openstack/server-failed",
                format!("{} is {status}", host.server),
            );
            problems.push(problem.hint("start it; or delete it, and openstack::up makes another"));
        }
    }

    // The cluster plans take every controller in the inventory that has the same cluster's name for one of its own.
    let session = &context.session;
    let name_of = |scope| {
        let name = session
            .hiera()?
            .node(scope)
            .lookup("kubernetes::kubernetes_cluster_name", None)?
            .value;
        Ok::<_, Error>(name.unwrap_or_default().to_string().to_lowercase())
    };
    let Some(first) = layout
        .staying
        .first()
        .map(|slot| slot.name(&settings.cluster_name))
    else {
        return Ok(problems);
    };
    let own = match session.inventory.defines(&first) {
        true => session
            .inventory
            .select(&first.as_str().into())?
            .pop()
            .map(|it| session.scope_without_asking(&it)),
        false => None,
    };
    let vars =
        map! { "openstack_cluster" => &settings.cluster_name, "openstack_role" => "controller" };
    let unlisted = || {
        crate::engine::hiera::Scope::node(
            &first,
            &["masters".into(), "all".into()],
            &vars,
            &Map::new(),
            None,
        )
        .settled()
    };
    let own = name_of(own.unwrap_or_else(unlisted))?;
    let is_stranger = |target: &Target| {
        Role::Controller.is_by_group(target)
            && !is_server_of(target, settings)
            && name_of(session.scope_without_asking(target)).is_ok_and(|name| name == own)
    };
    let strangers: Vec<Target> = session
        .inventory
        .select(&"all".into())?
        .into_iter()
        .filter(is_stranger)
        .collect();
    if !strangers.is_empty() {
        let why = format!(
            "the servers would join {}, which the inventory has as controllers of '{own}'",
            list(strangers)
        );
        problems.push(Error::new("openstack/other-cluster", why).hint(
            "give the servers a project of their own, or give those hosts another kubernetes::kubernetes_cluster_name",
        ));
    }
    Ok(problems)
}
