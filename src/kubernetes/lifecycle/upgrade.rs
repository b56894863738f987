//! Upgrades: what forbids one, and the stages of one node's.

use std::collections::BTreeSet;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::quorum::{self, Etcd};
use super::{backup, by_role, not_nodes, running, silent_controllers, targets};
use crate::error::{Error, Result};
use crate::inventory::list;
use crate::kubernetes::State;
use crate::kubernetes::cluster::Cluster;
use crate::kubernetes::host::Host;
use crate::kubernetes::kubeadm::join_documents;
use crate::kubernetes::steps::input::{self, package};
use crate::kubernetes::steps::{Runner, errand, etcd};
use crate::kubernetes::survey::together;
use crate::kubernetes::version::{OLDEST_ETCD, Version};
use crate::plan::Context;
use crate::task::TargetResult;
use crate::value::{Map, Value, map};

/// The minor from which a component refuses a flag, by the probe's section that holds its flags.
const REMOVED_FLAGS: [(u32, &str, &str); 6] = [
    (31, "kubelet-flags", "keep-terminated-pod-volumes"),
    (33, "apiserver", "cloud-provider"),
    (33, "apiserver", "cloud-config"),
    (34, "kubelet-flags", "cloud-config"),
    (34, "kubelet-flags", "register-schedulable"),
    (35, "kubelet-flags", "pod-infra-container-image"),
];
/// How many minors a kubelet may lag behind the API servers.
const KUBELET_LAG: u32 = 3;
const FORCE: &str = "mend that first, or give force=true";

fn refusal(msg: String) -> Error {
    Error::new("kubernetes/upgrade-refused", msg)
}

fn is_due(cluster: &Cluster, host: &Host) -> bool {
    let (version, node) = (Some(cluster.version_for(host)), cluster.node(&host.name));
    host.probe.has("upgrading")
        || host.probe.node_version() != version
        || node.is_some_and(|node| node.held || node.version != version)
        || (host.is_controller() && host.probe.control_plane_version() != Some(cluster.plane_version(host)))
}

/// Whether an earlier run has changed some of the control plane.
pub fn has_begun(cluster: &Cluster) -> bool {
    let is_ahead = |host: &Host| host.probe.control_plane_version() > cluster.live_version();
    cluster.controllers().any(|host| host.probe.has("upgrading") || is_ahead(host))
}

pub fn begin(context: &Context, state: &mut State, cluster: &mut Cluster, options: &Value) -> Result<Map> {
    Error::all([running(cluster), not_nodes(cluster)].concat())?;
    let mut problems = skew(cluster);
    if !cluster.is_foreign() {
        problems.extend(state.admit(cluster).err());
    }
    let cluster = &*cluster;
    let due: Vec<&Host> = cluster.chosen().filter(|host| is_due(cluster, host)).collect();
    let etcd_moves = |host: &Host| {
        let asked = etcd::asked_version(host).filter(|_| host.probe.has("etcd.env"));
        asked.is_some_and(|asked| Some(asked) != host.probe.version("etcd"))
    };
    let plane = due.iter().filter(|host| host.is_controller()).map(|host| cluster.plane_version(host)).max();
    let touches_plane = plane.is_some() || cluster.chosen().any(etcd_moves);
    if touches_plane {
        problems.extend(silent_controllers(cluster));
        problems.extend(etcd_problems(cluster));
    }
    let per_host =
        due.iter().flat_map(|host| host_problems(cluster, host).into_iter().map(|it| (host.target.clone(), it)));
    problems.extend(together(per_host.collect()));
    let mut risks = blocking_budgets(context, cluster, &due)?;
    risks.extend(plane.map(|plane| deprecated_apis(context, cluster, plane)).transpose()?.into_iter().flatten());
    if options.get("force").is_true() {
        risks.drain(..).for_each(|risk| log::warn!("{}", risk.msg));
    }
    Error::all(problems.into_iter().chain(risks))?;

    let plane_hosts = cluster.chosen().filter(|host| host.is_controller());
    let is_whole = cluster.controllers().all(|host| host.chosen || !host.probe.joined());
    // What the first attempt saved is the only way back.
    let saved = options.get("backup").as_str().filter(|file| has_begun(cluster) && backup::path(file).is_file());
    if let Some(file) = saved {
        context.say(&format!("Keeping the backup {file}, as the upgrade has already begun"));
    }
    let mut answer = by_role(due.into_iter());
    answer.extend(map! {
        "needs_backup" => touches_plane && saved.is_none(), "members" => targets(plane_hosts),
        "finishers" => targets(cluster.controllers().filter(|host| host.chosen && is_whole)),
    });
    Ok(answer)
}

/// Kubernetes' rules on which versions may run together.
pub fn skew(cluster: &Cluster) -> Vec<Error> {
    if cluster.chosen().all(|host| host.asked_version().is_none()) {
        return vec![
            refusal("the data names no version to upgrade to".into()).hint("set kubernetes::kubernetes_version"),
        ];
    }
    let planes: BTreeSet<Version> =
        cluster.chosen().filter(|it| it.is_controller()).map(|it| cluster.plane_version(it)).collect();
    let mut problems = Vec::new();
    problems.extend(
        (planes.len() > 1)
            .then(|| refusal(format!("the controllers' data names different versions: {}", list(&planes)))),
    );
    let live = cluster.version();
    let oldest_after =
        cluster.controllers().filter(|it| it.probe.joined()).map(|it| cluster.plane_version(it)).min().unwrap_or(live);
    let mut per_host = Vec::new();
    for host in cluster.chosen() {
        let (wanted, running) = match host.is_controller() {
            true => (cluster.plane_version(host), host.probe.control_plane_version()),
            false => (cluster.version_for(host), host.probe.node_version()),
        };
        let packages = cluster.version_for(host);
        let has_own_packages = host.is_controller() && host.settings.kubernetes_package_version.is_some();
        // kubeadm installs no release that is later than itself.
        let can_run =
            |running: Version| packages.minor() == wanted.minor() && (packages >= wanted || wanted == running);
        let problem = match running.unwrap_or(wanted) {
            running if wanted < running => {
                refusal(format!("the data says {wanted}, but {running} is running, and there is no way back"))
            }
            _ if host.is_controller() && (wanted.0, wanted.1) > (live.0, live.1 + 1) => {
                let step = format!("{}.{}", live.0, live.1 + 1);
                refusal(format!("the data says {wanted}, but {live} is running, and an upgrade cannot skip a minor"))
                    .hint(format!("upgrade to {step} first"))
            }
            running if has_own_packages && !can_run(running) => {
                refusal(format!("the data says {wanted}, but its packages would be {packages}"))
                    .hint(format!("change {} to match, or remove it", host.raw.cite("kubernetes_package_version")))
            }
            running if !host.is_controller() && wanted != running && wanted.minor() != oldest_after.minor() => {
                refusal(format!(
                    "a worker is upgraded to the controllers' minor, {}, and not to {wanted}",
                    oldest_after.minor()
                ))
                .hint("upgrade the controllers first, or make them targets too")
            }
            _ => continue,
        };
        per_host.push((host.target.clone(), problem));
    }
    if let Some(plane) = planes.last() {
        let lags = |node: &&crate::kubernetes::probe::Node| node.version.is_some_and(|it| it.1 + KUBELET_LAG < plane.1);
        let behind = list(cluster.nodes.iter().flatten().filter(lags).map(|node| &node.name));
        let problem =
            refusal(format!("the kubelet of {behind} would be more than {KUBELET_LAG} minors older than {plane}"));
        problems.extend((!behind.is_empty()).then(|| problem.hint("upgrade those nodes first")));
    }
    problems.into_iter().chain(together(per_host)).collect()
}

pub fn host_problems(cluster: &Cluster, host: &Host) -> Vec<Error> {
    let wanted = cluster.version_for(host);
    let is_in_use = |(since, section, flag): &(u32, &str, &str)| {
        wanted.1 >= *since && host.probe.flags(section).any(|it| it == *flag)
    };
    let removed = REMOVED_FLAGS.into_iter().filter(is_in_use).map(|(since, section, flag)| {
        let component = if section == "apiserver" { "the API server" } else { "the kubelet" };
        refusal(format!("{component} runs with --{flag}, which 1.{since} removed"))
            .hint("take the flag away at the running version first")
    });
    let unpackaged = host.probe.version("kubelet").is_none();
    removed.chain(unpackaged.then(|| refusal("its kubelet does not come from the package kubelet".into()))).collect()
}

fn etcd_problems(cluster: &Cluster) -> Vec<Error> {
    let etcd = Etcd::of(cluster);
    let is_chosen = |host: &Host| host.chosen && etcd.on(host).is_some();
    let own = cluster.controllers().filter(|host| is_chosen(host));
    let mut problems: Vec<Error> =
        own.filter_map(|host| etcd.may_pause(|it| it.host.as_ref() == Some(&host.target.name)).err()).take(1).collect();
    // kubeadm upgrades a stacked member itself.
    for member in etcd.members.iter().filter(|_| !cluster.controllers().any(|host| host.probe.has("stacked"))) {
        let host = cluster.chosen().find(|host| Some(&host.target.name) == member.host.as_ref());
        let version = host.and_then(etcd::asked_version).or(member.version.as_deref().and_then(Version::find));
        problems.extend(version.filter(|version| *version < OLDEST_ETCD).map(|version| {
            refusal(format!("the etcd member {} would be at {version}, and kubeadm needs {OLDEST_ETCD}", member.name))
                .hint("raise kubernetes::etcd_version, or upgrade an etcd that lives elsewhere")
        }));
    }
    problems
}

/// A label selector, as the API's query takes it.
pub fn selector(given: &Value) -> String {
    let equal = given.get("matchLabels").entries().map(|(key, value)| format!("{key}={value}"));
    let expression = |it: &Value| {
        let (key, values) =
            (it.get("key"), Vec::from_iter(it.get("values").items().iter().map(Value::to_string)).join(","));
        match it.get("operator").as_str() {
            Some("In") => format!("{key} in ({values})"),
            Some("NotIn") => format!("{key} notin ({values})"),
            Some("DoesNotExist") => format!("!{key}"),
            _ => key.to_string(),
        }
    };
    equal.chain(given.get("matchExpressions").items().iter().map(expression)).collect::<Vec<_>>().join(",")
}

fn blocking_budgets(context: &Context, cluster: &Cluster, due: &[&Host]) -> Result<Vec<Error>> {
    let Some(api) = cluster.api_host().filter(|_| !due.is_empty()) else { return Ok(Vec::new()) };
    let items = |path: String| {
        let text = errand(context, cluster, api, map! { "job" => "get", "path" => &path })?;
        let listed = Value::from_json(&text).map_err(|error| refusal(format!("cannot read {path}: {error}")))?;
        Ok::<_, Error>(listed.get("items").items().to_vec())
    };
    let mut problems = Vec::new();
    for budget in items("/apis/policy/v1/poddisruptionbudgets".into())? {
        let (metadata, chooses) = (budget.get("metadata"), budget.get("spec").get("selector"));
        if budget.get("status").get("disruptionsAllowed").as_int() != Some(0) || chooses.is_null() {
            continue;
        }
        let (space, query) =
            (metadata.get("namespace"), utf8_percent_encode(&selector(chooses), NON_ALPHANUMERIC).to_string());
        let must_go = |pod: &&Value| {
            let owners = pod.get("metadata").get("ownerReferences").items();
            due.iter().any(|host| pod.get("spec").get("nodeName").as_str() == Some(&host.name))
                && pod.get("status").get("phase").as_str() == Some("Running")
                && !owners.iter().any(|owner| matches!(owner.get("kind").as_str(), Some("DaemonSet" | "Node")))
        };
        let pods = items(format!("/api/v1/namespaces/{space}/pods?labelSelector={query}"))?;
        let names = list(pods.iter().filter(must_go).map(|pod| format!("{space}/{}", pod.get("metadata").get("name"))));
        let problem = format!(
            "the disruption budget {space}/{} allows no disruption, so a drain would wait for the pod {names}",
            metadata.get("name")
        );
        problems.extend((!names.is_empty()).then(|| refusal(problem).hint(FORCE)));
    }
    Ok(problems)
}

/// From the API servers' metrics: each API that a client has asked for, and the release that removes it.
pub fn requested(metrics: &str) -> BTreeSet<(String, Option<Version>)> {
    let api = |line: &str| {
        let label = |name: &str| {
            line.split(['{', ',']).find_map(|it| it.strip_prefix(name)?.strip_prefix("=\"")?.split('"').next())
        };
        let removed = label("removed_release").and_then(|minor| Version::find(&format!("{minor}.0")));
        let group = label("group").filter(|group| !group.is_empty()).map_or(String::new(), |group| format!("{group}/"));
        Some((format!("{} in {group}{}", label("resource")?, label("version")?), removed))
    };
    metrics.lines().filter_map(api).collect()
}

fn deprecated_apis(context: &Context, cluster: &Cluster, plane: Version) -> Result<Vec<Error>> {
    let mut metrics = String::new();
    for host in cluster.controllers().filter(|host| host.probe.text("nodes").is_some()) {
        metrics += &(errand(context, cluster, host, map! { "job" => "deprecated" })? + "\n");
    }
    let mut problems = Vec::new();
    for (api, removed) in requested(&metrics).into_iter().filter_map(|(api, removed)| Some((api, removed?))) {
        let problem = format!("a client still asks for {api}, which {} removes", removed.minor());
        if removed <= plane { problems.push(refusal(problem).hint(FORCE)) } else { log::warn!("{problem}") }
    }
    Ok(problems)
}

/// The stages are `fetch`, `kubeadm`, `kubelet` and `restart`.
pub fn run(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let stage = runner.stage();
    if stage == "kubeadm" {
        quorum::guard(runner, &Vec::from_iter(runner.call.targets.iter().map(|target| target.name.clone())))?;
    }
    let results = runner.together(&runner.hosts(), |cluster: &Cluster, host: &Host| Ok(input(cluster, host, &stage)));
    runner.refresh(&results, stage == "kubeadm").map(|()| results)
}

fn input(cluster: &Cluster, host: &Host, stage: &str) -> Map {
    let version = cluster.version_for(host).to_string();
    let exact =
        host.settings.kubernetes_package_version.as_deref().map_or(version.as_str(), |it| it.trim_start_matches('v'));
    let names: &[&str] = match stage {
        "fetch" => &["kubeadm"],
        // On our own nodes, the task `packages` installs them.
        "kubelet" if host.is_foreign() => &["kubelet", "kubectl"],
        _ => &[],
    };
    let (plane, mut stored) = (
        format!("v{}", cluster.plane_version(host)),
        cluster.live_configuration().as_map().cloned().unwrap_or_default(),
    );
    // The first controller upgrades the cluster's stored configuration, and the others follow it.
    let leads = host.is_controller()
        && stored.insert("kubernetesVersion".into(), plane.as_str().into()) != Some(plane.as_str().into());
    let from = if host.is_controller() { host.probe.control_plane_version() } else { host.probe.node_version() };
    let mut input = input::online(cluster, host);
    input.extend(map! {
        "stage" => stage, "packages" => names.iter().map(|name| package(name, Some(exact), "")).collect::<Value>(),
        "what" => format!("node {} to {version}{}", host.name, from.map_or(String::new(), |from| format!(" (was {from})"))),
        "apply" => leads.then_some(plane), "waived" => Vec::from_iter(host.settings.ignore_preflight_errors.iter().map(ToString::to_string)).join(","),
        "config" => if cluster.is_foreign() { join_documents([stored]) } else { cluster.kubeadm_file(host, None) },
    });
    input
}
