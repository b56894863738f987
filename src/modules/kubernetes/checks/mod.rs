//! Everything that can be known to be wrong before the first change.

mod hosts;
pub mod mounts;
mod whole;

use std::collections::HashMap;

use super::cluster::{Cluster, Purpose};
use super::host::Host;
use super::settings::bad_setting;
use super::version::Version;
use super::{CONTRADICTION, UNFIT};
use crate::base::error::Error;
use crate::base::pki::x509;
use crate::base::text::list;
use crate::modules::support::platform;
use crate::modules::support::problems::together;

/// Collects problems.
#[derive(Default)]
struct Found(Vec<Error>);

impl Found {
    fn when(&mut self, condition: bool, problem: impl FnOnce() -> Error) {
        self.0.extend(condition.then(problem));
    }
}

fn per_host(cluster: &Cluster, check: impl Fn(&Host, &mut Found)) -> Vec<Error> {
    let is_spared = |host: &Host| {
        cluster.purpose == Purpose::Install && host.is_foreign() && cluster.is_foreign()
    };
    let problems = cluster
        .chosen()
        .filter(|host| !is_spared(host))
        .flat_map(|host| {
            let mut found = Found::default();
            check(host, &mut found);
            found
                .0
                .into_iter()
                .map(|error| (host.target.clone(), error))
        });
    together(problems.collect())
}

fn unfit(msg: impl Into<String>) -> Error {
    Error::new(UNFIT, msg)
}

/// What any task needs of a host.
pub fn basics(cluster: &Cluster) -> Vec<Error> {
    per_host(cluster, |host, found| {
        found
            .0
            .extend(platform::family_flaw(&host.facts).map(unfit));
        found.when(host.architecture().is_none(), || {
            unfit(platform::OTHER_PROCESSOR)
        });
        found.when(host.probe.number("uid") != Some(0), || {
            unfit("the tasks must run as root")
                .hint("set run-as: root in the inventory, or give --run-as root")
        });
        found.when(!host.probe.has("systemd"), || {
            unfit("it does not run systemd")
        });
        let settings = &host.settings;
        found.when(
            settings.kubernetes_apt_release.ends_with('/') != settings.kubernetes_apt_repos.is_empty()
                && host.is_debian(),
            || {
                host.raw.problem(
                    "kubernetes_apt_repos",
                    "a flat repository, whose release is /, has no components, and any other needs one",
                )
            },
        );
        found.when(settings.wait_timeout == 0, || {
            host.raw.problem("wait_timeout", "it must be at least 1")
        });
    })
}

/// What `packages` needs too: it must never upgrade a node by accident.
pub fn versions(cluster: &Cluster) -> Vec<Error> {
    per_host(cluster, |host, found| {
        let (wanted, settings) = (cluster.version_for(host), &host.settings);
        let name = host.version_setting();
        let installed = host
            .probe
            .node_version()
            .filter(|_| host.probe.joined() && cluster.purpose != Purpose::Upgrade);
        if let Some(installed) = installed.filter(|installed| *installed != wanted) {
            found.0.push(no_upgrade(host, name, wanted, installed));
        }
        let package = settings.kubernetes_package_version.as_deref();
        found.when(
            package.is_some_and(|version| Version::find(version).is_none()),
            || {
                host.raw
                    .problem(name, "it needs a full version such as 1.34.3")
            },
        );
    })
}

fn no_upgrade(host: &Host, name: &str, wanted: Version, running: Version) -> Error {
    let problem = host
        .raw
        .problem(name, format!("it says {wanted}, but {running} is running"))
        .with_kind(CONTRADICTION);
    problem
        .hint("the install plans never upgrade a cluster; run the plan kubernetes::upgrade, or set the running version")
}

/// Work that was cut short is finished by its own plan, before any other.
pub fn unfinished(cluster: &Cluster) -> Vec<Error> {
    let marks = [
        ("upgrading", "upgrade", Purpose::Upgrade),
        ("rotation", "rotate_ca", Purpose::RotateCa),
        ("restoring", "restore", Purpose::Restore),
    ];
    let problem = |(mark, plan, purpose): (&str, &str, Purpose)| {
        let counts =
            |host: &Host| host.chosen || host.is_controller() || cluster.purpose == Purpose::Report;
        let is_marked = |host: &&Host| host.probe.has(mark) && counts(host);
        let hosts = list(
            cluster
                .hosts
                .iter()
                .filter(is_marked)
                .map(|host| &host.target),
        );
        // A restore is the way out of an upgrade that cannot be finished.
        let may_go_on = cluster.purpose == purpose
            || (cluster.purpose, purpose) == (Purpose::Restore, Purpose::Upgrade);
        let problem = Error::new(
            "kubernetes/unfinished",
            format!("the plan kubernetes::{plan} has not finished on {hosts}"),
        );
        (!hosts.is_empty() && !may_go_on).then(|| problem.hint("run it again first"))
    };
    marks.into_iter().filter_map(problem).collect()
}

/// Targets that are nodes of another cluster.
pub fn strangers(cluster: &Cluster) -> Vec<Error> {
    let settings = cluster.settings();
    let pins = cluster.authority().map(x509::pins);
    let Some(pins) =
        pins.or_else(|| Some(vec![settings.discovery_token_hash.as_ref()?.to_string()]))
    else {
        return Vec::new();
    };
    let is_stranger = |host: &&Host| {
        let own = x509::pins(host.probe.text("pki/ca.crt").unwrap_or_default());
        host.probe.joined() && !own.iter().any(|pin| pins.contains(pin))
    };
    let problem = |host: &Host| {
        Error::new(
            CONTRADICTION,
            format!(
                "{} is a node of another cluster: its CA differs",
                host.target
            ),
        )
        .hint("run the plan kubernetes::reset on it first")
    };
    cluster.chosen().filter(is_stranger).map(problem).collect()
}

pub fn all(cluster: &Cluster) -> Vec<Error> {
    let mut found = Found(
        [
            basics(cluster),
            versions(cluster),
            cluster.conflicts.clone(),
        ]
        .concat(),
    );
    whole::standing(cluster, &mut found);
    found.0.extend(unfinished(cluster));
    found.0.extend(strangers(cluster));
    whole::against_live_cluster(cluster, &mut found);
    if cluster.is_foreign() {
        found.0.extend(super::foreign::install_problems(cluster));
    } else {
        whole::networks(cluster, &mut found);
        whole::etcd(cluster, &mut found);
    }
    let mut taken: HashMap<String, &Host> = HashMap::new();
    for host in &cluster.hosts {
        let mut claims = vec![
            format!("node name {}", host.name),
            format!("address {}", host.address),
        ];
        if host.is_controller() && host.settings.manage_etcd {
            claims.extend([
                format!("etcd name {}", host.etcd_name()),
                format!("etcd address {}", host.etcd_address()),
            ]);
        }
        let clash = claims
            .into_iter()
            .filter_map(|claim| Some((taken.insert(claim.clone(), host)?, claim)))
            .collect::<Vec<_>>();
        found.0.extend(clash.first().map(|(other, claim)| {
            bad_setting(format!(
                "{} and {} have the same {claim}",
                other.target, host.target
            ))
        }));
    }
    for check in [
        hosts::machine,
        hosts::skew,
        hosts::identity,
        hosts::components,
    ] {
        found
            .0
            .extend(per_host(cluster, |host, found| check(cluster, host, found)));
    }
    found.0
}
