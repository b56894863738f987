//! Checks that the project has room for a list of changes, before any of them is made.

use super::api::{Cloud, Service, status};
use super::change::{Action, Change};
use super::errors;
use super::resources::Kind;
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::base::value::Value;

/// Neutron gives a new group two rules of its own, which let all traffic out.
const BUILT_IN_RULES: i128 = 2;

const NETWORK_KINDS: [Kind; 7] = [
    Kind::FloatingIp,
    Kind::Port,
    Kind::Group,
    Kind::Router,
    Kind::Subnet,
    Kind::Network,
    Kind::Rule,
];

/// One of the project's quotas, and what the changes ask of it.
struct Demand {
    /// What the quota counts, for a message.
    what: String,
    /// `None` if the cloud does not show it, and -1 if there is no limit.
    limit: Option<i128>,
    used: i128,
    needed: i128,
}

/// Fails with each quota that the changes would exceed.
pub fn check(cloud: &Cloud, settings: &Settings, changes: &[Change]) -> Result<()> {
    if changes.iter().all(|change| change.growth() <= 0) {
        return Ok(());
    }
    let mut demands = compute_demands(cloud, changes)?;
    demands.extend(network_demands(cloud, changes)?);
    if let Some(size) = settings.boot_volume() {
        demands.extend(volume_demands(cloud, changes, size)?);
    }
    Error::all(demands.iter().filter_map(Demand::problem))
}

impl Demand {
    fn problem(&self) -> Option<Error> {
        let limit = self.limit?;
        if limit < 0 || self.needed <= 0 || self.used + self.needed <= limit {
            return None;
        }
        let why = format!(
            "the quota of {} is too small: it is {limit}, with {} in use and {} more needed",
            self.what, self.used, self.needed
        );
        let problem = Error::new(errors::QUOTA_EXCEEDED, why)
            .detail("limit", Value::Int(limit))
            .detail("needed", Value::Int(self.needed))
            .hint("ask for a larger quota, free some, or make the cluster smaller");
        Some(problem)
    }
}

/// A demand on one of Nova's or Cinder's limits. `keys` name the limit, and how much of it is used.
fn demand_on(answer: &Value, what: &str, keys: [&str; 2], needed: i128) -> Demand {
    let limits = answer.get("limits").get("absolute");
    let [limit, used] = keys.map(|key| limits.get(key).as_int());
    Demand {
        what: what.to_owned(),
        limit,
        used: used.unwrap_or(0),
        needed,
    }
}

fn compute_demands(cloud: &Cloud, changes: &[Change]) -> Result<Vec<Demand>> {
    let answer = &get_if_shown(cloud, Service::Compute, "limits")?;
    let servers = growth(changes, Kind::Server);
    let cores = flavor_growth(changes, "vcpus");
    let memory = flavor_growth(changes, "ram");
    Ok(vec![
        demand_on(
            answer,
            "instances",
            ["maxTotalInstances", "totalInstancesUsed"],
            servers,
        ),
        demand_on(answer, "cores", ["maxTotalCores", "totalCoresUsed"], cores),
        demand_on(
            answer,
            "RAM, in MiB,",
            ["maxTotalRAMSize", "totalRAMUsed"],
            memory,
        ),
    ])
}

/// Only new servers count. A deleted server's volume stays in the quota for a while.
fn volume_demands(cloud: &Cloud, changes: &[Change], size: u32) -> Result<Vec<Demand>> {
    let new_servers = changes
        .iter()
        .filter(|it| it.is(Action::Create, Kind::Server));
    let volumes = new_servers.count() as i128;
    if volumes == 0 {
        return Ok(Vec::new());
    }
    let answer = &get_if_shown(cloud, Service::Volume, "limits")?;
    let space = volumes * i128::from(size);
    Ok(vec![
        demand_on(
            answer,
            "volumes",
            ["maxTotalVolumes", "totalVolumesUsed"],
            volumes,
        ),
        demand_on(
            answer,
            "volume space, in GiB,",
            ["maxTotalVolumeGigabytes", "totalGigabytesUsed"],
            space,
        ),
    ])
}

fn network_demands(cloud: &Cloud, changes: &[Change]) -> Result<Vec<Demand>> {
    let path = format!("quotas/{}/details", cloud.project);
    let answer = get_if_shown(cloud, Service::Network, &path)?;
    let mut demands = Vec::new();
    for kind in NETWORK_KINDS {
        let quota = answer.get("quota").get(kind.key());
        let number = |key: &str| quota.get(key).as_int().unwrap_or(0);
        let mut needed = growth(changes, kind);
        if kind == Kind::Rule {
            needed += growth(changes, Kind::Group) * BUILT_IN_RULES;
        }
        demands.push(Demand {
            what: format!("{}s", kind.noun()),
            limit: quota.get("limit").as_int(),
            used: number("used") + number("reserved"),
            needed,
        });
    }
    Ok(demands)
}

/// What the changes add to the number of resources of one kind.
fn growth(changes: &[Change], kind: Kind) -> i128 {
    let of_kind = changes.iter().filter(|change| change.kind == kind);
    of_kind.map(Change::growth).sum()
}

/// What the changes add to the sum of one field of the servers' flavors.
fn flavor_growth(changes: &[Change], field: &str) -> i128 {
    let mut total = 0;
    for change in changes.iter().filter(|change| change.kind == Kind::Server) {
        total += change.growth() * change.flavor.get(field).as_int().unwrap_or(0);
    }
    total
}

/// The answer, or null if the cloud keeps its quotas to itself. Its refusal of a change is then the
/// first that we hear of them.
fn get_if_shown(cloud: &Cloud, service: Service, path: &str) -> Result<Value> {
    match cloud.get(service, path) {
        Err(error) if matches!(status(&error), Some(403 | 404)) => {
            log::warn!("the quotas cannot be checked in advance: {error}");
            Ok(Value::Null)
        }
        outcome => outcome,
    }
}
