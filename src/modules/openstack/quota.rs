//! Whether the project has room for a list of changes, asked before any is made.

use super::api::{Cloud, Service, status};
use super::estate::Kind;
use super::pass::Change;
use crate::base::error::{Error, Result};
use crate::base::value::Value;

pub const EXCEEDED: &str = "openstack/quota";
/// Neutron gives a new group two rules of its own, which let everything out.
const BUILT_IN_RULES: i128 = 2;

pub fn check(cloud: &Cloud, changes: &[Change]) -> Result<()> {
    let growth = |kind: Kind, measure: &dyn Fn(&Change) -> i128| -> i128 {
        changes
            .iter()
            .filter(|change| change.kind == kind)
            .map(|change| change.growth() * measure(change))
            .sum()
    };
    let count = |kind: Kind| growth(kind, &|_| 1);
    let size = |field: &str| {
        growth(Kind::Server, &|change| {
            change.flavor.get(field).as_int().unwrap_or(0)
        })
    };
    let mut problems = Vec::new();
    let mut compare = |what: &str, needed: i128, limit: &Value, used: i128| {
        // A limit of -1 is none.
        if let Some(limit) = limit
            .as_int()
            .filter(|limit| *limit >= 0 && needed > 0 && used + needed > *limit)
        {
            let why = format!(
                "the quota of {what} is too small: it is {limit}, with {used} in use and {needed} more needed"
            );
            let problem = Error::new(EXCEEDED, why)
                .detail("limit", Value::Int(limit))
                .detail("needed", Value::Int(needed));
            problems.push(
                problem.hint("ask for a larger quota, free some, or make the cluster smaller"),
            );
        }
    };
    if changes.iter().all(|change| change.growth() <= 0) {
        return Ok(());
    }

    let limits = shown(cloud, Service::Compute, "limits")?;
    let limits = limits.get("limits").get("absolute");
    for (what, needed, limit, used) in [
        (
            "instances",
            count(Kind::Server),
            "maxTotalInstances",
            "totalInstancesUsed",
        ),
        ("cores", size("vcpus"), "maxTotalCores", "totalCoresUsed"),
        (
            "RAM, in MiB,",
            size("ram"),
            "maxTotalRAMSize",
            "totalRAMUsed",
        ),
    ] {
        compare(
            what,
            needed,
            limits.get(limit),
            limits.get(used).as_int().unwrap_or(0),
        );
    }

    let quotas = shown(
        cloud,
        Service::Network,
        &format!("quotas/{}/details", cloud.project),
    )?;
    for kind in Kind::MARKED
        .into_iter()
        .chain([Kind::Rule])
        .filter(|kind| *kind != Kind::Server)
    {
        let quota = quotas.get("quota").get(kind.key());
        let needed = count(kind)
            + if kind == Kind::Rule {
                count(Kind::Group) * BUILT_IN_RULES
            } else {
                0
            };
        let used = ["used", "reserved"]
            .iter()
            .filter_map(|key| quota.get(key).as_int())
            .sum();
        compare(
            &format!("{}s", kind.noun()),
            needed,
            quota.get("limit"),
            used,
        );
    }
    Error::all(problems)
}

/// A cloud may keep its quotas to itself, and then its refusal is the first that we hear of them.
fn shown(cloud: &Cloud, service: Service, path: &str) -> Result<Value> {
    cloud
        .get(service, path)
        .or_else(|error| match status(&error) {
            Some(403 | 404) => {
                log::warn!("the quotas cannot be checked in advance: {error}");
                Ok(Value::Null)
            }
            _ => Err(error),
        })
}
