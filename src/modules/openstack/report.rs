//! The values that the module's functions return to plans.

use super::autoscale::Verdict;
use super::change::{Action, Change};
use super::guest::CloudInitInput;
use super::provisioning::{Provisioning, lost_servers};
use super::resources::{Kind, Resources};
use super::settings::Settings;
use crate::base::text::plural;
use crate::base::value::{Map, Value, map};
use crate::modules::kubernetes::role::Role;
use crate::modules::support::input::TaskInput;

/// What `openstack::check` tells a plan about the change.
pub fn checked(provisioning: &Provisioning, noop: bool) -> Map {
    let settings = &provisioning.settings;
    let mut leaving = Vec::new();
    for host in provisioning.resources.hosts().iter().rev() {
        if provisioning.is_leaving(host.server) {
            leaving.push(host.slot.name(&settings.cluster_name));
        }
    }
    let makes_server = |it: &Change| it.is(Action::Create, Kind::Server);
    let cloud_init = CloudInitInput {
        wait_timeout: settings.wait_timeout,
    };
    map! {
        "leaving" => leaving,
        "losses" => if noop { None } else { losses(provisioning) },
        "makes_servers" => provisioning.planned.iter().any(makes_server),
        "noop" => noop,
        "settings" => settings_for_plans(settings),
        "cloud_init" => cloud_init.to_map(),
    }
}

/// The list of deletions that the user is asked about. `None` unless a server or the whole cluster
/// is to be deleted.
fn losses(provisioning: &Provisioning) -> Option<String> {
    let servers = lost_servers(&provisioning.planned, &provisioning.resources);
    if servers.is_empty() && !provisioning.deletes_cluster() {
        return None;
    }
    let mut lines = String::new();
    for server in servers {
        let remark = if server.failed_to_start() {
            ", which failed to start"
        } else if !provisioning.is_leaving(server) {
            ", a duplicate that has no port"
        } else {
            ""
        };
        lines += &format!("\n  {server} ({}{remark})", server.id());
    }
    for change in &provisioning.planned {
        if change.action == Action::Delete && change.kind != Kind::Server {
            lines += &format!("\n  {}", change.resource);
        }
    }
    if lines.is_empty() {
        return None;
    }
    Some(provisioning.heading_of_losses() + lines.as_str())
}

fn settings_for_plans(settings: &Settings) -> Map {
    let mut labels = Map::new();
    for (key, value) in &settings.labels {
        labels.insert(key.clone(), value.to_string().into());
    }
    map! {
        "wait_timeout" => u64::from(settings.wait_timeout),
        "helm_version" => settings.helm_version.clone(),
        "labels" => labels,
        "install_nfs" => settings.install_nfs,
        "install_tools" => settings.install_tools,
        "install_monitoring" => settings.install_monitoring,
    }
}

/// What `openstack::apply` returns. In a no-op run, `changes` are those that would be made.
pub fn applied(cluster: &str, resources: &Resources, changes: &[Change], noop: bool) -> Map {
    let count = plural(changes.len(), "change");
    let mut lines = Vec::new();
    let outcome = if changes.is_empty() {
        "nothing to change in OpenStack".to_owned()
    } else if noop {
        lines.extend(changes.iter().map(|change| format!("would {change}")));
        format!("{count} would be made in OpenStack")
    } else {
        format!("{count} made in OpenStack")
    };
    lines.push(format!("Cluster '{cluster}': {outcome}."));
    if !noop && let Some(address) = resources.floating_ip() {
        let size = |role: Role| plural(resources.filled_slots(role).len(), role.word());
        let controllers = size(Role::Controller);
        let workers = size(Role::Worker);
        lines.push(format!(
            "It has {controllers} and {workers}, behind {address}."
        ));
    }
    let mut report = servers(cluster, resources);
    report.extend(map! {
        "changed" => !changes.is_empty(),
        "changes" => changes.iter().map(Change::to_data).collect::<Value>(),
        "_output" => lines.join("\n"),
    });
    report
}

/// What `openstack::judge` returns.
pub fn judged(cluster: &str, resources: &Resources, mean: Option<f64>, verdict: &Verdict) -> Map {
    let mut amount = None;
    let mut verb = "staying at";
    if verdict.workers != resources.filled_slots(Role::Worker).len() {
        amount = Some(verdict.workers);
        verb = "scaling to";
    }
    let workers = plural(verdict.workers, "worker");
    let mut report = servers(cluster, resources);
    report.extend(map! {
        "changed" => false,
        "changes" => Value::Array(Vec::new()),
        "amount" => amount,
        "mean" => mean,
        "_output" => format!("Cluster '{cluster}': {}; {verb} {workers}.", verdict.reason),
    });
    report
}

/// The cluster's servers and addresses, under the names that the blueprint gives its outputs.
fn servers(cluster: &str, resources: &Resources) -> Map {
    let hosts = resources.hosts();
    let names = |role: Role| -> Value {
        let of_role = hosts.iter().filter(|host| host.slot.role == role);
        of_role.map(|host| host.slot.name(cluster)).collect()
    };
    let jump_host = hosts
        .iter()
        .find(|it| resources.is_jump_host(&it.server.part));
    map! {
        "cluster" => cluster,
        "controllers" => names(Role::Controller),
        "workers" => names(Role::Worker),
        "kubernetes_master_public_ip" => resources.floating_ip(),
        "kubernetes_cluster_master_ip" => jump_host.map(|host| host.address),
    }
}
