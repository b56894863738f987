//! The certificates of a moving cluster. Each is valid for the old addresses and for the new, because
//! clients use both meanwhile, and etcd also checks the address from which a peer connects.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::pki::x509;
use crate::base::value::{Value, deep_merge, map};
use crate::engine::plan::Context;
use crate::modules::kubernetes::checks::hosts::per_host;
use crate::modules::kubernetes::jobs::data_edits::DataEdits;
use crate::modules::kubernetes::jobs::leaves::Leaves;
use crate::modules::kubernetes::jobs::memory::Memory;
use crate::modules::kubernetes::jobs::renew::signing_authority;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::move_mark::MoveMark;
use crate::modules::kubernetes::render::credentials::Credentials;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::kubeadm;
use crate::modules::kubernetes::render::slots::{LEAVES, leaves_of};

fn lacks_etcd_address(host: &Host) -> bool {
    leaves_of(host).any(|slot| {
        let contents = slot.on_host(host).map(|it| x509::inspect(&it.certificate));
        let names = contents.and_then(Result::ok).map(|it| it.names);
        let needed = slot.names_for(host);
        names.is_some_and(|names| needed.iter().any(|name| !names.contains(name)))
    })
}

fn api_names(host: &Host) -> BTreeSet<String> {
    let contents = host.probe.pki.file("pki/apiserver.crt").map(x509::inspect);
    contents
        .and_then(Result::ok)
        .map(|contents| contents.names)
        .unwrap_or_default()
}

pub fn lacking_api_names(cluster: &Desired, host: &Host) -> Vec<String> {
    let wanted = kubeadm::certificate_names(cluster, host);
    wanted.difference(&api_names(host)).cloned().collect()
}

/// kubeadm's configuration for an API certificate that also keeps its present names.
pub fn configuration_with_both_names(cluster: &Desired, host: &Host) -> Result<String> {
    let mut names = api_names(host);
    names.extend(kubeadm::certificate_names(cluster, host));
    let mut extra = host.settings.kubeadm_extra_config.clone();
    let api_server = map! { "certSANs" => Value::from_iter(names) };
    deep_merge(&mut extra, &map! { "apiServer" => api_server });
    let host = host.with_settings(|raw| raw.set("kubeadm_extra_config", extra.into(), None))?;
    Ok(kubeadm::config_file(cluster, &host, None))
}

fn undelivered_names(cluster: &Desired, host: &Host) -> Vec<Error> {
    let mut lacking = lacking_api_names(cluster, host);
    lacking.retain(|name| *name == host.address.to_string() || *name == cluster.endpoint().host);
    let problem = |name| {
        let why = format!("/etc/kubernetes/pki/apiserver.crt is not valid for {name}");
        let hint = "deliver one that has the new names beside the old";
        host.raw.problem("delegated_pki", why).hint(hint)
    };
    lacking.iter().map(problem).collect()
}

/// Makes an install's checks, and gives the cluster its credentials. Returns etcd's new leaves.
pub fn prepare(
    context: &Context,
    cluster: &mut Desired,
    memory: &Memory,
    marks: &HashMap<String, MoveMark>,
) -> Result<Leaves> {
    if cluster.settings().delegated_pki {
        Error::all(per_host(cluster.controllers(), |host| {
            undelivered_names(cluster, host)
        }))?;
        cluster.credentials = memory.check_setup(cluster)?;
        return Ok(Leaves::default());
    }
    let leaves = new_leaves(context, cluster, marks)?;
    for host in &mut cluster.survey.hosts {
        if leaves.of(host).next().is_some() {
            *host = without_leaves_in_data(host)?;
        }
    }
    let checked = memory.check_setup(cluster)?.unwrap_or_default();
    let mut credentials = Credentials::clone(&checked);
    for host in cluster.controllers() {
        let pairs = leaves
            .of(host)
            .map(|(slot, pair)| (slot.file, pair.clone()));
        let pairs: Vec<_> = pairs.collect();
        if !pairs.is_empty() {
            credentials.leaves.insert(host.target.name.clone(), pairs);
        }
    }
    cluster.credentials = Some(Arc::new(credentials));
    Ok(leaves)
}

fn new_leaves(
    context: &Context,
    cluster: &Desired,
    marks: &HashMap<String, MoveMark>,
) -> Result<Leaves> {
    let mut due: Vec<&Host> = cluster.controllers().collect();
    due.retain(|host| lacks_etcd_address(host));
    if due.is_empty() {
        return Ok(Leaves::default());
    }
    // One certificate may serve several members, and then it needs the new address of each.
    let add_names = |host: &Host, names: &mut BTreeSet<String>| {
        for member in cluster.controllers() {
            let mut former = marks[&member.target.name].former_etcd_addresses.iter();
            if member.target == host.target || former.any(|it| names.contains(&it.to_string())) {
                names.insert(member.etcd_address().to_string());
            }
        }
    };
    let authority = signing_authority(cluster, "etcd/ca")?;
    let mut edits = DataEdits::new(context);
    let leaves = Leaves::reissue_with(&authority, &due, &edits, add_names)?;
    leaves.put_in_data(cluster, &mut edits)?;
    edits.check()?;
    Ok(leaves)
}

/// The checks would refuse the data's leaves, which the move is about to replace.
fn without_leaves_in_data(host: &Host) -> Result<Host> {
    host.with_settings(|raw| {
        for setting in LEAVES.iter().flat_map(|slot| slot.settings) {
            raw.set(setting, Value::Null, None);
        }
    })
}
