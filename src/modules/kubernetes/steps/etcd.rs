//! etcd on the controllers. Founders start together; later members join one at a time, as learners.

use std::net::IpAddr;

use super::input::{self, File, chosen_version, package, render, unit, variable};
use super::{Runner, errand};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Map, Value, With, map};
use crate::engine::inventory::Target;
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::settings::kinds::{Members, Method};
use crate::modules::kubernetes::version::{self, OLDEST_ETCD, Version};
use crate::modules::kubernetes::{CONTRADICTION, ask, https};
use crate::modules::support::input::Download;

const SNAPSHOT_TIMER: &str = "kubernetes-etcd-snapshot.timer";
const PKI: &str = "/etc/kubernetes/pki/etcd";

pub fn run(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let cluster = &*runner.cluster;
    let hosts: Vec<&Host> = runner
        .hosts()
        .into_iter()
        .filter(|host| host.is_controller() && host.settings.manage_etcd)
        .collect();
    if let Some(absent) = cluster
        .chosen()
        .find(|host| is_founder(cluster, host) && hosts.iter().all(|it| it.target != host.target))
        && !hosts.is_empty()
    {
        return Err(Error::new(
            CONTRADICTION,
            format!(
                "etcd's founders start together, so {} must be a target too",
                absent.target
            ),
        ));
    }
    // A member that is down starts at once, with the others: by itself it could never reach a quorum.
    let is_voter =
        |host: &Host| host.probe.has("etcd-data") && !is_learner(cluster, host.etcd_address());
    let (voters, joining): (Vec<&Host>, Vec<&Host>) = hosts
        .into_iter()
        .partition(|host| is_founder(cluster, host) || is_voter(host));
    let (running, starting): (Vec<&Host>, Vec<&Host>) = voters
        .into_iter()
        .partition(|host| host.probe.has("members"));
    let concurrency = runner.call.context.session.executor.concurrency();
    if starting.len() / 2 >= concurrency && !runner.noop() {
        return Err(Error::usage(format!(
            "{} etcd members must start together, which --concurrency {concurrency} does not allow",
            starting.len()
        )));
    }
    let mut results = runner.all_at_once(&starting, input);
    let all_ok = |results: &[TargetResult]| results.iter().all(TargetResult::ok);
    results.extend(if all_ok(&results) {
        runner.rolling(&running, input)
    } else {
        runner.skip(&running)
    });
    let joining: Vec<Target> = joining
        .into_iter()
        .map(|host| host.target.clone())
        .collect();
    runner.refresh(&results, true)?;
    for target in joining {
        let skipped = || runner.skip(&Vec::from_iter(runner.cluster.host(&target)));
        results.extend(if all_ok(&results) {
            admit(runner, &target)?
        } else {
            skipped()
        });
    }
    Ok(results)
}

/// A learner whose peer port is blocked can still catch up, over connections that it opens itself. With
/// a vote it would weaken the cluster, so it gets one only after a voter has reached it.
fn admit(runner: &mut Runner, target: &Target) -> Result<Vec<TargetResult>> {
    let mut results = runner.together(&Vec::from_iter(runner.cluster.host(target)), input);
    if runner.noop() || !results.iter().all(TargetResult::ok) {
        return Ok(results);
    }
    ask::refresh(runner.call.context, runner.cluster, Host::is_controller)?;
    let cluster = &*runner.cluster;
    let Some(host) = cluster.host(target) else {
        return Ok(results);
    };
    let job = map! { "job" => "reach", "url" => https(host.etcd_address(), 2380) };
    let voters = cluster
        .controllers()
        .filter(|other| other.target != *target && other.probe.members().is_some());
    let blocked = voters
        .into_iter()
        .find_map(|voter| errand(runner.call.context, cluster, voter, job.clone()).err());
    let verdict = map! { "promote" => true, "blocked" => blocked.map(|error| error.msg.clone()) };
    results.extend(runner.together(&[host], |cluster: &Cluster, host: &Host| {
        Ok(input(cluster, host)?
            .into_iter()
            .chain(verdict.clone())
            .collect())
    }));
    runner.conclude(results, true)
}

fn is_learner(cluster: &Cluster, address: IpAddr) -> bool {
    cluster
        .members()
        .iter()
        .flatten()
        .any(|member| member.address == address && member.learner)
}

/// What the data names, as a version or in the name of a file.
pub fn asked_version(host: &Host) -> Option<Version> {
    let settings = &host.settings;
    let file = settings
        .etcd_source
        .as_deref()
        .or(settings.etcd_archive.as_deref());
    settings.etcd_version.or(file
        .filter(|_| settings.etcd_install_method != Method::Package)
        .and_then(Version::in_url))
}

/// A timer, and the script that it runs.
fn snapshots(host: &Host, programs: &Value) -> Result<Vec<File>> {
    let settings = &host.settings;
    let Some(schedule) = &settings.etcd_snapshot_schedule else {
        return Ok(Vec::new());
    };
    let data = map! {
        "programs" => programs, "folder" => &settings.etcd_snapshot_dir, "keep" => u64::from(settings.etcd_snapshot_keep.max(1)),
        "schedule" => schedule,
    };
    let file = |folder: &str, name: &str, template: &str| {
        Ok::<_, Error>(File::new(
            format!("{folder}/{name}"),
            render(template, data.clone())?,
        ))
    };
    Ok(vec![
        file("/etc/kubernetes", "etcd-snapshot.sh", "etcd-snapshot")?,
        file(
            "/etc/systemd/system",
            "kubernetes-etcd-snapshot.service",
            "etcd-snapshot.service",
        )?,
        file("/etc/systemd/system", SNAPSHOT_TIMER, "etcd-snapshot.timer")?.of(SNAPSHOT_TIMER),
    ])
}

/// The founding members, as a founder recorded them before an earlier run was cut short.
fn unfinished_founding(cluster: &Cluster) -> Option<&str> {
    let started = cluster
        .controllers()
        .filter(|host| host.probe.has("etcd-data") && !cluster.exists());
    let has_quorum = cluster.members().is_some();
    started.filter(|_| !has_quorum).find_map(|host| {
        host.probe
            .etcd_variable("etcd-initial.env", "ETCD_INITIAL_CLUSTER")
    })
}

fn is_founder(cluster: &Cluster, host: &Host) -> bool {
    let is_listed =
        |founders: &str| founders.contains(&format!("={}", https(host.etcd_address(), 2380)));
    host.is_controller()
        && !host.probe.has("etcd-data")
        && (!cluster.has_etcd_data() || unfinished_founding(cluster).is_some_and(is_listed))
}

/// How a founder learns of the others.
fn founding(cluster: &Cluster) -> String {
    let settings = cluster.settings();
    let targets = || {
        Members(
            cluster
                .controllers()
                .filter(|host| host.chosen)
                .map(|host| (host.etcd_name(), host.etcd_address()))
                .collect(),
        )
    };
    match (unfinished_founding(cluster), &settings.etcd_discovery_srv) {
        (None, Some(domain)) => format!("ETCD_DISCOVERY_SRV={domain}"),
        (Some(recorded), _) => format!("ETCD_INITIAL_CLUSTER={recorded}"),
        (None, None) => {
            format!(
                "ETCD_INITIAL_CLUSTER={}",
                settings
                    .etcd_initial_cluster
                    .clone()
                    .unwrap_or_else(targets)
            )
        }
    }
}

/// The packages or the download that etcd comes from, and the folder of its programs.
pub fn software(cluster: &Cluster, host: &Host) -> Map {
    let settings = &host.settings;
    if settings.etcd_install_method == Method::Package {
        let version = settings.etcd_version.map(|version| version.to_string());
        let names = [
            Some(&*settings.etcd_package_name),
            host.is_debian().then_some("etcd-client"),
        ];
        let packages: Vec<Map> = names
            .into_iter()
            .flatten()
            .map(|name| package(name, version.as_deref(), "etcd"))
            .collect();
        return map! { "packages" => packages, "bin" => "/usr/bin" };
    }
    let running = host
        .probe
        .version("etcd")
        .filter(|_| host.probe.has("etcd-data"));
    let peers = || {
        cluster
            .controllers()
            .filter(|peer| peer.probe.has("etcd-data"))
            .find_map(|peer| peer.probe.version("etcd"))
    };
    let file = settings
        .etcd_source
        .as_deref()
        .or(settings.etcd_archive.as_deref());
    let version = chosen_version(
        settings.etcd_version,
        file,
        running.or_else(peers),
        version::ETCD,
    );
    let download = Download {
        path: "/usr/local/bin/etcd",
        repository: "etcd-io/etcd",
        names: (
            format!(
                "etcd-v{version}-linux-{}.tar.gz",
                host.architecture().unwrap_or_default()
            ),
            Some("SHA256SUMS".into()),
        ),
        version,
        archive: settings.etcd_archive.as_deref(),
        source: settings.etcd_source.as_deref(),
        checksum: settings.etcd_archive_checksum.as_deref(),
        service: "etcd",
    };
    map! { "downloads" => vec![download.input()], "bin" => "/usr/local/bin" }
}

pub fn input(cluster: &Cluster, host: &Host) -> Result<Map> {
    let (settings, address) = (&host.settings, host.etcd_address());
    let (client, peer) = (https(address, 2379), https(address, 2380));
    let variables = [
        ("NAME", host.etcd_name()),
        ("DATA_DIR", settings.etcd_data_dir.to_string()),
        (
            "LISTEN_CLIENT_URLS",
            format!("{client},https://127.0.0.1:2379"),
        ),
        ("ADVERTISE_CLIENT_URLS", client.clone()),
        ("LISTEN_PEER_URLS", peer.clone()),
        ("INITIAL_ADVERTISE_PEER_URLS", peer.clone()),
        (
            "INITIAL_CLUSTER_TOKEN",
            settings.kubernetes_cluster_name.to_string(),
        ),
        ("CERT_FILE", format!("{PKI}/server.crt")),
        ("KEY_FILE", format!("{PKI}/server.key")),
        ("TRUSTED_CA_FILE", format!("{PKI}/ca.crt")),
        ("CLIENT_CERT_AUTH", "true".into()),
        ("PEER_CERT_FILE", format!("{PKI}/peer.crt")),
        ("PEER_KEY_FILE", format!("{PKI}/peer.key")),
        ("PEER_TRUSTED_CA_FILE", format!("{PKI}/ca.crt")),
        ("PEER_CLIENT_CERT_AUTH", "true".into()),
        (
            "AUTO_COMPACTION_MODE",
            settings.etcd_compaction_method.to_string(),
        ),
        (
            "AUTO_COMPACTION_RETENTION",
            settings.etcd_compaction_retention.to_string(),
        ),
        ("MAX_WALS", settings.etcd_max_wals.to_string()),
        (
            "MAX_REQUEST_BYTES",
            settings.etcd_max_request_bytes.to_string(),
        ),
        (
            "LISTEN_METRICS_URLS",
            settings
                .etcd_listen_metric_urls
                .as_deref()
                .unwrap_or_default()
                .replace(' ', ""),
        ),
    ];
    let environment: String = variables
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| variable(&format!("ETCD_{name}"), value))
        .collect();

    let software = software(cluster, host);
    let start = format!("ExecStart={}/etcd", software["bin"]);
    let lines = [
        "Type=notify",
        "EnvironmentFile=/etc/kubernetes/etcd.env",
        "EnvironmentFile=-/etc/kubernetes/etcd-initial.env",
        &start,
        // It reports in only once there is a quorum, however long the others take.
        "TimeoutStartSec=0",
        "LimitNOFILE=65536",
        "OOMScoreAdjust=-999",
    ];
    let mut files = vec![
        File::new("/etc/kubernetes/etcd.env", environment).of("etcd"),
        unit("etcd", "etcd", &[], &lines)?,
    ];
    files.extend(snapshots(host, &software["bin"])?);

    // A learner answers no question about the members, so those go to the voters.
    let is_learner = |address| is_learner(cluster, address);
    let voters = cluster
        .controllers()
        .filter(|other| other.probe.has("etcd-data"))
        .map(Host::etcd_address);
    let others: Vec<String> = voters
        .filter(|other| *other != address && !is_learner(*other))
        .map(|other| https(other, 2379))
        .collect();
    let is_founder = is_founder(cluster, host);
    if !is_founder && !host.probe.has("etcd-data") && others.is_empty() {
        let silent = list(cluster.silent_controllers().map(|silent| &silent.target));
        return Err(Error::new(
            CONTRADICTION,
            format!("no etcd member can be asked to admit it; {silent} cannot be reached"),
        ));
    }
    Ok(input::online(cluster, host).with(software).with(map! {
        "files" => files, "schedule" => settings.etcd_snapshot_schedule.as_ref(), "timer" => SNAPSHOT_TIMER,
        "name" => host.etcd_name(), "client_url" => client, "peer_url" => peer, "data_dir" => &settings.etcd_data_dir,
        "founding" => is_founder.then(|| founding(cluster)), "founding_state" => settings.etcd_initial_cluster_state.to_string(),
        "others" => if is_founder || cluster.members().is_none() && host.probe.has("etcd-data") { String::new() } else { others.join(",") },
        "learner" => is_learner(address), "oldest" => OLDEST_ETCD.to_string(),
    }))
}
