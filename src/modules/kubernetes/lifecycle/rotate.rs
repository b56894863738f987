//! Replacing the cluster's CA. Every node trusts both before any uses the new one, and uses the new one
//! before any stops trusting the old. The controllers keep both meanwhile, so a rerun carries on.

use super::data::Edits;
use super::drain::on_controller;
use super::renew::{authority, kubelet_identity};
use super::{silent_controllers, unfit};
use crate::base::error::{Error, Result};
use crate::base::pki::x509::{self, KeyKind, Pair};
use crate::base::text::list;
use crate::base::value::{Map, With, map, secret};
use crate::engine::plan::Context;
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::steps::{Runner, input};
use crate::modules::kubernetes::{CONTRADICTION, foreign};

const STAGES: [&str; 3] = ["trust", "switch", "finish"];

#[derive(Clone)]
pub struct Rotation {
    /// The old authority's certificate.
    old: String,
    new: Pair,
}

impl Rotation {
    fn pin(&self) -> String {
        x509::pins(&self.new.certificate).concat()
    }

    /// How many stages a host has behind it.
    fn progress(&self, host: &Host) -> usize {
        match host.probe.text("rotation") {
            Some(done) => STAGES
                .iter()
                .position(|stage| *stage == done.trim())
                .map_or(0, |at| at + 1),
            None if x509::pins(host.probe.text("pki/ca.crt").unwrap_or_default())
                == [self.pin()] =>
            {
                STAGES.len()
            }
            None => 0,
        }
    }

    fn edits<'a>(&self, context: &'a Context, cluster: &Cluster) -> Result<Edits<'a>> {
        let (mut edits, pin) = (Edits::new(context), self.pin());
        let values = [
            ("kubernetes_ca_crt", &self.new.certificate),
            ("kubernetes_ca_key", &self.new.key),
            ("discovery_token_hash", &pin),
        ];
        for host in &cluster.hosts {
            values
                .iter()
                .try_for_each(|(name, text)| edits.replace(host, name, text))?;
        }
        Ok(edits)
    }
}

pub fn begin(context: &Context, cluster: &mut Cluster) -> Result<Map> {
    cluster
        .hosts
        .iter_mut()
        .for_each(|host| host.chosen = host.probe.joined());
    let kept = cluster.controllers().find_map(|host| {
        let [old, certificate, key] = ["old.crt", "new.crt", "new.key"]
            .map(|name| host.probe.text(&format!("pki/rotation/{name}")));
        Some(Rotation {
            old: old?.into(),
            new: Pair {
                certificate: certificate?.into(),
                key: key?.into(),
            },
        })
    });
    let mut problems = [unfit(cluster), silent_controllers(cluster)].concat();
    problems.extend(foreign::refusal(cluster, "replace the CA"));
    // An API server may be down because an earlier run was cut short, which is what this one mends.
    problems.extend((cluster.api_host().is_none() && kept.is_none()).then(|| cluster.no_api()));
    if cluster.nodes.is_none() {
        // Nothing says which hosts are nodes, so any that is silent may be one that would be locked out.
        for silent in cluster
            .unreachable
            .iter()
            .filter(|silent| !silent.chosen && !silent.controller)
        {
            let problem = silent.error.clone().within(format!(
                "{} may be a node, but cannot be asked",
                silent.target
            ));
            problems.push(problem.hint("bring it back, or take it out of the inventory"));
        }
    }
    let missed = list(
        cluster
            .nodes
            .iter()
            .flatten()
            .map(|node| &node.name)
            .filter(|name| cluster.chosen().all(|host| host.name != **name)),
    );
    let locked_out = Error::new(
        CONTRADICTION,
        format!("the node {missed} would be locked out: no host of the inventory answers as it"),
    );
    problems.extend(
        (!missed.is_empty())
            .then(|| locked_out.hint("bring it back, or run the plan kubernetes::remove on it")),
    );
    Error::all(problems)?;
    let fresh = || {
        let old = x509::split(&authority(cluster, "ca")?.certificate).concat();
        // With one name for both, some clients would try only the first that they find.
        let name = format!(
            "kubernetes-{}",
            time::OffsetDateTime::now_utc().unix_timestamp()
        );
        Ok::<_, Error>(Rotation {
            old,
            new: Pair::authority(&name, KeyKind::P256).map_err(Error::invalid)?,
        })
    };
    let rotation = kept.map_or_else(fresh, Ok)?;
    secret::remember(&rotation.new.key);
    rotation.edits(context, cluster)?.check()?;
    cluster.rotation = Some(rotation);
    Ok(Map::new())
}

/// The stages are those of [`STAGES`], and `workloads` and `publish` for the cluster as a whole.
pub fn run(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let (stage, cluster) = (runner.stage(), &*runner.cluster);
    let rotation = cluster
        .rotation
        .as_ref()
        .ok_or_else(|| Error::call("no rotation has begun"))?;
    let (old, new) = (&rotation.old, &rotation.new.certificate);
    let Some(at) = STAGES.iter().position(|name| *name == stage) else {
        let is_past =
            stage == "workloads" && cluster.chosen().any(|host| rotation.progress(host) > 1);
        let own = map! { "stage" => stage, "new_certificate" => new, "pin" => rotation.pin() };
        return if is_past {
            Ok(Vec::new())
        } else {
            on_controller(runner, &own)
        };
    };
    if stage == "switch" {
        rotation.edits(runner.call.context, cluster)?.commit()?;
    }
    let input = |_: &Cluster, host: &Host| {
        Ok(input::base(host).with(map! {
            // The first of a bundle is the one that signs.
            "stage" => &stage, "trusted" => [format!("{old}{new}"), format!("{new}{old}"), new.clone()][at].as_str(),
            "old_certificate" => old, "new_certificate" => new, "new_key" => host.is_controller().then_some(&rotation.new.key),
            "kubelet_identity" => (stage == "switch").then(|| kubelet_identity(&rotation.new, host)).transpose()?,
        }))
    };
    let due: Vec<&Host> = runner
        .hosts()
        .into_iter()
        .filter(|host| rotation.progress(host) <= at)
        .collect();
    let results = runner.by_role(&due, input);
    runner.conclude(results, true)
}
