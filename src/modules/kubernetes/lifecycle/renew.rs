//! New certificates from the same authorities. It needs no API, as expired ones will have stopped that.

use std::collections::HashMap;
use std::path::PathBuf;

use super::data::Edits;
use super::{certificates, not_nodes, unfit};
use crate::base::error::{Error, Result};
use crate::base::pki::x509::{self, KeyKind, Pair, Request};
use crate::base::value::{Map, Value, With, map, secret};
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::CONTRADICTION;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::credentials::{LEAF_LIFE, LEAVES, pair_among};
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::steps::Runner;
use crate::modules::kubernetes::steps::input::{self, File};

const KUBELET_LIFE: time::Duration = time::Duration::days(365);

/// `file` is below `/etc/kubernetes/pki`, without its ending.
pub fn authority(cluster: &Cluster, file: &str) -> Result<Pair> {
    let pair = |host: &Host| {
        pair_among(file, |name| host.probe.text(name)).filter(|pair| !pair.key.is_empty())
    };
    let refusal = |why: String| {
        Error::new(
            CONTRADICTION,
            format!("/etc/kubernetes/pki/{file}.crt cannot sign: {why}"),
        )
    };
    let missing = || {
        refusal("no controller has its key".into())
            .hint("whoever holds that key issues this cluster's certificates")
    };
    cluster.controllers().find_map(pair).ok_or_else(missing)
}

/// A kubelet's certificate and key, in one text.
pub fn kubelet_identity(authority: &Pair, host: &Host) -> Result<String> {
    let request = Request {
        common_name: &format!("system:node:{}", host.name),
        names: &[],
        server: false,
        life: KUBELET_LIFE,
    };
    let pair = authority
        .issue_to(Some("system:nodes"), &request, KeyKind::P256)
        .map_err(Error::invalid)?;
    secret::remember(&pair.key);
    Ok(pair.certificate + pair.key.as_str())
}

pub fn begin(cluster: &Cluster) -> Result<Map> {
    let mut problems = [unfit(cluster), not_nodes(cluster)].concat();
    let flaw = |pair: Pair| {
        pair.flaw(None, &[]).map(|why| {
            Error::new(
                CONTRADICTION,
                format!("the cluster's CA cannot sign: {why}"),
            )
        })
    };
    problems.extend(authority(cluster, "ca").map_or_else(Some, flaw));
    Error::all(problems).map(|()| Map::new())
}

/// etcd's certificates, which kubeadm leaves alone where it does not run etcd, by target. Hosts that get
/// one from the same file of the data get the same new one.
fn etcd_leaves(
    cluster: &Cluster,
    hosts: &[&Host],
    edits: &mut Edits,
) -> Result<HashMap<String, Vec<Value>>> {
    let mut files: HashMap<String, Vec<Value>> = HashMap::new();
    let mut shared: HashMap<(PathBuf, &str), Pair> = HashMap::new();
    let own: Vec<&&Host> = hosts
        .iter()
        .filter(|host| host.is_controller() && !host.probe.has("stacked"))
        .collect();
    let authority = match authority(cluster, "etcd/ca") {
        Ok(authority) => authority,
        Err(error) => {
            own.first().into_iter().for_each(|_| {
                log::warn!("etcd's certificates are left as they are: {}", error.msg)
            });
            return Ok(files);
        }
    };
    for (host, slot) in own
        .into_iter()
        .flat_map(|host| LEAVES.iter().map(move |slot| (host, slot)))
    {
        let Some(Ok(old)) = host
            .probe
            .text(&format!("pki/{}.crt", slot.file))
            .map(x509::inspect)
        else {
            continue;
        };
        let names = Vec::from_iter(old.names);
        let request = Request {
            common_name: &old.common_name,
            names: &names,
            server: slot.file != "etcd/client",
            life: LEAF_LIFE,
        };
        let mut pair = authority
            .issue(&request, KeyKind::P256)
            .map_err(Error::invalid)?;
        if let Some((path, _)) = edits.source(host, slot.settings[0])? {
            pair = shared.entry((path, slot.file)).or_insert(pair).clone();
        }
        secret::remember(&pair.key);
        edits.replace(host, slot.settings[0], &pair.certificate)?;
        edits.replace(host, slot.settings[1], &pair.key)?;
        let path = |end: &str| format!("/etc/kubernetes/pki/{}.{end}", slot.file);
        let both = [
            File::new(path("key"), pair.key).secret(),
            File::new(path("crt"), pair.certificate).without_diff(),
        ];
        files
            .entry(host.target.name.clone())
            .or_default()
            .extend(both.map(Value::from));
    }
    Ok(files)
}

pub fn run(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let (cluster, hosts, mut edits) = (
        &*runner.cluster,
        runner.hosts(),
        Edits::new(runner.call.context),
    );
    let (authority, leaves) = (
        authority(cluster, "ca")?,
        etcd_leaves(cluster, &hosts, &mut edits)?,
    );
    // The data goes first: if the run ends here, an install delivers the same certificates.
    edits.commit()?;
    let input = |_: &Cluster, host: &Host| {
        let serving = certificates::on(host)
            .into_iter()
            .find(|it| it.place == "/var/lib/kubelet/pki/kubelet.crt");
        Ok(input::base(host).with(map! {
            "files" => leaves.get(&host.target.name).cloned().unwrap_or_default(), "own_config" => !host.is_foreign(),
            "kubelet_identity" => certificates::kubelet_needs_one(host).then(|| kubelet_identity(&authority, host)).transpose()?,
            // The kubelet names its throwaway authority so.
            "self_signed" => serving.is_some_and(|it| it.contents.issuer.contains("-ca@")),
        }))
    };
    if cluster.api_host().is_some() {
        return Ok(runner.by_role(&hosts, input));
    }
    // Members whose certificates have expired regain their quorum only together.
    let (controllers, workers): (Vec<&Host>, Vec<&Host>) =
        hosts.into_iter().partition(|host| host.is_controller());
    let results = runner.all_at_once(&controllers, input);
    let rest = if results.iter().all(TargetResult::ok) {
        runner.together(&workers, input)
    } else {
        runner.skip(&workers)
    };
    Ok([results, rest].concat())
}
