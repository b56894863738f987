//! Founding the cluster, and joining it.

use super::input::{self, File};
use super::{Runner, addons, errand};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Map, Value, With, map, secret};
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::kubeadm::{FILES, join_documents};
use crate::modules::kubernetes::probe::Node;
use crate::modules::kubernetes::settings::bad_setting;
use crate::modules::kubernetes::{CONTRADICTION, timestamp};
use crate::modules::support::settings::text::seconds_in;

/// What kubeadm's checks find after a join that was cut short.
const LEFTOVERS: &str = "DirAvailable--etc-kubernetes-manifests,FileAvailable--etc-kubernetes-manifests-kube-apiserver.yaml,\
    FileAvailable--etc-kubernetes-manifests-kube-controller-manager.yaml,FileAvailable--etc-kubernetes-manifests-kube-scheduler.yaml,\
    Port-10257,Port-10259";

pub fn random_token() -> String {
    let token = format!(
        "{}.{}",
        crate::base::random::hex::<3>(),
        crate::base::random::hex::<8>()
    );
    secret::remember(&token[7..]);
    token
}

/// The token that this run's joins use.
pub fn token(cluster: &Cluster) -> String {
    cluster
        .settings()
        .token
        .as_ref()
        .map_or_else(random_token, ToString::to_string)
}

pub fn control_plane_files(cluster: &Cluster, host: &Host) -> Vec<File> {
    let files = cluster
        .control_plane_files(host)
        .into_iter()
        .filter(|_| host.is_controller());
    // Any of them may hold a secret, such as a webhook's token.
    files
        .map(|(name, text)| File::new(format!("{FILES}/{name}"), text).secret())
        .collect()
}

/// Runs on one controller, and only if every controller has said that there is no cluster.
pub fn init(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let (cluster, hosts) = (&*runner.cluster, runner.hosts());
    let Some(first) = hosts
        .iter()
        .find(|host| host.is_controller())
        .filter(|_| !cluster.exists())
    else {
        return Ok(Vec::new());
    };
    if let Some(silent) = cluster.silent_controllers().next() {
        return Err(silent.may_hold_the_cluster());
    }
    let founder = cluster
        .controllers()
        .find(|host| host.probe.has("founding"))
        .unwrap_or(first);
    if hosts.iter().all(|host| host.target != founder.target) {
        return Err(Error::new(
            CONTRADICTION,
            format!(
                "{} began to found the cluster, so it must be a target to finish",
                founder.target
            ),
        ));
    }
    // The other controllers would otherwise begin to fetch their images only once the founder has finished.
    let others = hosts
        .iter()
        .copied()
        .filter(|host| host.is_controller() && host.target != founder.target);
    let input = |cluster: &Cluster, host: &Host| match host.target == founder.target {
        true => init_input(cluster, host),
        false => Ok(input::base(host)),
    };
    let results = runner.together(&Vec::from_iter([founder].into_iter().chain(others)), input);
    runner.refresh(&results[..1], false).map(|()| results)
}

pub fn init_input(cluster: &Cluster, host: &Host) -> Result<Map> {
    let token = random_token();
    let records: Value = addons::founding_records(cluster, host)
        .into_iter()
        .map(|(key, text)| map! { "key" => key, "text" => text })
        .collect();
    Ok(input::base(host).with(map! {
        "cluster" => &host.settings.kubernetes_cluster_name, "config" => cluster.kubeadm_file(host, Some(&token)), "token_id" => &token[..6],
        "skip_phases" => cluster.skipped_phases().join(","), "records" => records, "files" => control_plane_files(cluster, host),
    }))
}

/// Why a host that has not joined may not take the place of the Node with its name. A Node that is not Ready may only
/// be rebooting, so its address alone says whose it is.
pub fn name_conflict(host: &Host, node: &Node) -> Option<Error> {
    let mut own = vec![host.address];
    for flag in host
        .settings
        .kubelet_extra_arguments
        .iter()
        .filter(|flag| flag.name == "node-ip")
    {
        own.extend(
            flag.value
                .split(',')
                .filter_map(|address| address.parse::<std::net::IpAddr>().ok()),
        );
    }
    // A join that was cut short may have registered the Node before its kubelet told an address.
    let is_half_made = node.addresses.is_empty() && host.probe.has("joining");
    if is_half_made || node.addresses.iter().any(|address| own.contains(address)) {
        return None;
    }
    let name = &node.name;
    let place = if node.addresses.is_empty() {
        "an unknown address".to_owned()
    } else {
        list(&node.addresses)
    };
    let hint = format!(
        "set kubernetes::node_label; or, if that machine is gone for good, run `kubectl delete node {name}`"
    );
    Some(
        bad_setting(format!(
            "the cluster already has a node named {name}, at {place}"
        ))
        .hint(hint),
    )
}

/// The Node that a host must replace to join: kubeadm refuses a name that is taken, even by the same host before a wipe.
fn old_node<'a>(cluster: &'a Cluster, host: &Host) -> Option<&'a Node> {
    cluster.node(&host.name).filter(|_| !host.probe.joined())
}

/// Since kubeadm manages no etcd member, controllers and workers all join at once.
pub fn join(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let (cluster, context) = (&*runner.cluster, runner.call.context);
    let is_unregistered =
        |host: &Host| cluster.nodes.is_some() && cluster.node(&host.name).is_none();
    let mut hosts = runner.hosts();
    hosts.retain(|host| !host.probe.joined() || is_unregistered(host));
    if runner.noop() && !cluster.exists() {
        // The first of them would have founded the cluster.
        hosts.drain(..usize::from(hosts.first().is_some_and(|host| host.is_controller())));
    }
    // The nodes may have been read again since the run's checks.
    let conflict =
        |host: &&Host| Some(name_conflict(host, old_node(cluster, host)?)?.within(&host.target));
    Error::all(hosts.iter().filter_map(conflict))?;
    let token = token(cluster);
    let input = |cluster: &Cluster, host: &Host| join_input(cluster, host, &token);
    if hosts.iter().all(|host| host.probe.joined()) || runner.noop() || cluster.is_remote() {
        let results = runner.together(&hosts, input);
        return runner.conclude(results, true);
    }

    let ask = |job: Map| errand(context, cluster, runner.api_host()?, job);
    for node in hosts.iter().filter_map(|host| old_node(cluster, host)) {
        let what = format!("the old node {}", node.name);
        ask(
            map! { "job" => "delete", "what" => &what, "object" => format!("node/{}", node.name) },
        )?;
        // The join lists this among its changes, but the run may fail before the join starts.
        context.say(&format!(
            "Deleted {what}, which its host is about to replace"
        ));
    }
    ask(
        map! { "job" => "apply", "what" => "a join token", "manifest" => token_secret(cluster, &token).to_json() },
    )?;
    let results = runner.together(&hosts, input);
    if let Err(error) = ask(
        map! { "job" => "delete", "what" => "the join token", "object" => format!("secret/bootstrap-token-{}", &token[..6]) },
    ) {
        log::warn!("{error}\nit expires in {}", cluster.settings().ttl_duration);
    }
    runner.conclude(results, true)
}

pub fn token_secret(cluster: &Cluster, token: &str) -> Value {
    let mut data = map! {
        "token-id" => &token[..6], "token-secret" => &token[7..], "description" => "Made by keelbolt for one run.",
        "usage-bootstrap-authentication" => "true", "usage-bootstrap-signing" => "true",
        "auth-extra-groups" => "system:bootstrappers:kubeadm:default-node-token",
    };
    if let Some(seconds) =
        seconds_in(&cluster.settings().ttl_duration).filter(|seconds| *seconds > 0)
    {
        let end = time::OffsetDateTime::now_utc() + time::Duration::seconds(seconds.into());
        data.insert("expiration".into(), timestamp(end).into());
    }
    let metadata =
        map! { "name" => format!("bootstrap-token-{}", &token[..6]), "namespace" => "kube-system" };
    map! { "apiVersion" => "v1", "kind" => "Secret", "type" => "bootstrap.kubernetes.io/token", "metadata" => metadata, "stringData" => data }.into()
}

pub fn join_input(cluster: &Cluster, host: &Host, token: &str) -> Result<Map> {
    let discovery = cluster.kubeconfig(
        &format!("https://{}", cluster.endpoint()),
        "join",
        map! { "token" => token },
    );
    Ok(input::base(host).with(map! {
        "name" => &host.name, "joined" => host.probe.joined(), "files" => control_plane_files(cluster, host),
        "replaces_node" => old_node(cluster, host).is_some(),
        "config" => join_documents([cluster.join_configuration(host, token)]), "discovery" => join_documents([discovery]),
        "leftovers" => if host.waives("all") { "all".into() } else { format!("{LEFTOVERS},Port-{}", host.settings.kube_api_bind_port) },
    }))
}
