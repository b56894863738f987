//! etcd as a systemd service on a controller, and how that member finds the others.

use serde::Serialize;

use super::desired::{Desired, Goal};
use super::input::{
    Fetch, Files, Local, choose_version, daemon_unit, environment_line, fill_template,
};
use super::scheduled;
use crate::base::error::Result;
use crate::base::text::list;
use crate::base::value::map;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::observe::etcd::{CLIENT_PORT, PEER_PORT};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::network::https;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::settings::kinds::{Members, Method};
use crate::modules::kubernetes::version::{self, Version};
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::{Download, File, GithubRelease, Package};

const PKI: &str = "/etc/kubernetes/pki/etcd";
/// Where an etcd that has its own user finds its copies of the files in [`PKI`].
const COPIED_PKI: &str = "/run/etcd-keys";
const ACCESS_SCRIPT: &str = "/etc/kubernetes/etcd-access.sh";

/// Where etcd's programs come from, and where they are.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct EtcdSoftware {
    pub packages: Vec<Package>,
    pub downloads: Vec<Download>,
    pub bin: &'static str,
}

/// All that a member needs on its host, whether it starts empty or from a snapshot.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct EtcdInstallation {
    #[serde(flatten)]
    fetch: Fetch,
    #[serde(flatten)]
    software: EtcdSoftware,
    files: Files,
    #[serde(skip)]
    timers: Vec<String>,
    name: String,
    peer_url: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct EtcdInput {
    #[serde(flatten)]
    local: Local,
    #[serde(flatten)]
    installation: EtcdInstallation,
    data_dir: String,
    client_url: String,
    /// Nothing in a rollback, which returns to whatever ran before.
    oldest: Option<String>,
    schedule: Option<String>,
    /// The project's public key, with which scheduled backups are encrypted.
    pub public_key: Option<String>,
    timers: Vec<String>,
    own_user: bool,
    /// For a founder, the line of its environment that names the other founders.
    founding: Option<String>,
    founding_state: String,
    /// The client URLs of the voters that can admit this member, with commas between.
    others: String,
    learner: bool,
    /// Whether a learner is to get its vote now.
    pub promote: bool,
    /// Why a learner must be taken out again: a voter could not reach it.
    pub blocked: Option<String>,
    /// Why a running member may not restart now, should its files have changed.
    pub restart_refusal: Option<String>,
}

impl TaskInput for EtcdInput {
    const TASK: &str = "kubernetes::etcd";
}

pub fn input(cluster: &Desired, host: &Host) -> Result<EtcdInput> {
    let settings = &host.settings;
    let safeguards = cluster.safeguards(host);
    let is_founder = is_founder(cluster, host);
    let has_data = host.probe.etcd.has_data;
    let mut others = other_voters(cluster, host);
    if others.is_empty() && !is_founder && !has_data {
        let unreachable = list(cluster.unreachable_controllers().map(|it| &it.target));
        return Err(contradiction(format!(
            "no etcd member can be asked to admit it; {unreachable} cannot be reached"
        )));
    }
    let etcd_is_down = cluster.etcd_members().is_none();
    if is_founder || (has_data && etcd_is_down) {
        others.clear();
    }
    let installation = installation(cluster, host)?;
    Ok(EtcdInput {
        local: Local::of(host),
        timers: installation.timers.clone(),
        installation,
        data_dir: settings.etcd_data_dir.to_string(),
        client_url: https(host.etcd_address(), CLIENT_PORT),
        oldest: (!matches!(cluster.goal, Goal::Rollback)).then(|| version::OLDEST_ETCD.to_string()),
        schedule: safeguards.backup_schedule,
        public_key: None,
        own_user: safeguards.has_etcd_user,
        founding: is_founder.then(|| founding_line(cluster)),
        founding_state: settings.etcd_initial_cluster_state.to_string(),
        others: others.join(","),
        learner: cluster.is_etcd_learner(host.etcd_address()),
        promote: false,
        blocked: None,
        restart_refusal: None,
    })
}

/// The client URLs of the other members. Learners are left out: they answer no such question.
fn other_voters(survey: &Survey, host: &Host) -> Vec<String> {
    let mut urls = Vec::new();
    for other in survey
        .controllers()
        .filter(|other| other.probe.etcd.has_data)
    {
        let address = other.etcd_address();
        if address != host.etcd_address() && !survey.is_etcd_learner(address) {
            urls.push(https(address, CLIENT_PORT));
        }
    }
    urls
}

/// The founding members, as one of them recorded them before an earlier run was cut short.
fn unfinished_founding(survey: &Survey) -> Option<&str> {
    if survey.exists() || survey.etcd_members().is_some() {
        return None;
    }
    let mut started = survey.controllers().filter(|host| host.probe.etcd.has_data);
    started.find_map(|host| host.probe.etcd.initial_cluster.as_deref())
}

/// Whether the host is one of the members with which a new etcd starts.
pub fn is_founder(survey: &Survey, host: &Host) -> bool {
    if !host.is_controller() || host.probe.etcd.has_data {
        return false;
    }
    let entry = format!("={}", https(host.etcd_address(), PEER_PORT));
    !survey.has_etcd_data()
        || unfinished_founding(survey).is_some_and(|founders| founders.contains(&entry))
}

fn founding_line(survey: &Survey) -> String {
    let settings = survey.settings();
    if let Some(recorded) = unfinished_founding(survey) {
        return format!("ETCD_INITIAL_CLUSTER={recorded}");
    }
    if let Some(domain) = &settings.etcd_discovery_srv {
        return format!("ETCD_DISCOVERY_SRV={domain}");
    }
    let founders = settings
        .etcd_initial_cluster
        .clone()
        .unwrap_or_else(|| members_on(survey.target_controllers()));
    format!("ETCD_INITIAL_CLUSTER={founders}")
}

pub fn members_on<'a>(hosts: impl Iterator<Item = &'a Host>) -> Members {
    Members(
        hosts
            .map(|host| (host.etcd_name(), host.etcd_address()))
            .collect(),
    )
}

pub fn software(survey: &Survey, host: &Host) -> EtcdSoftware {
    let settings = &host.settings;
    if settings.etcd_install_method == Method::Package {
        let version = settings.etcd_version.map(|version| version.to_string());
        let package = |name: &str| Package::new(name, version.as_deref()).restarts("etcd");
        let mut packages = vec![package(&settings.etcd_package_name)];
        if host.is_debian() {
            packages.push(package("etcd-client"));
        }
        return EtcdSoftware {
            packages,
            downloads: Vec::new(),
            bin: "/usr/bin",
        };
    }
    // A member keeps its version, and a new one takes that of the others.
    let of_others = survey
        .controllers()
        .find_map(|other| other.probe.etcd.member_version());
    let running = host.probe.etcd.member_version().or(of_others);
    let file = settings
        .etcd_source
        .as_deref()
        .or(settings.etcd_archive.as_deref());
    let version = choose_version(settings.etcd_version, file, running, version::ETCD);
    let architecture = host.architecture().unwrap_or_default();
    let release = GithubRelease {
        path: "/usr/local/bin/etcd",
        repository: "etcd-io/etcd",
        version,
        default_file: format!("etcd-v{version}-linux-{architecture}.tar.gz"),
        sums_file: Some("SHA256SUMS"),
        archive: settings.etcd_archive.as_deref(),
        source: settings.etcd_source.as_deref(),
        checksum: settings.etcd_archive_checksum.as_deref(),
        service: "etcd",
    };
    EtcdSoftware {
        packages: Vec::new(),
        downloads: vec![release.download()],
        bin: "/usr/local/bin",
    }
}

pub fn installation(cluster: &Desired, host: &Host) -> Result<EtcdInstallation> {
    let software = software(cluster, host);
    let start = format!("ExecStart={}/etcd", software.bin);
    let mut lines = vec![
        "Type=notify",
        "EnvironmentFile=/etc/kubernetes/etcd.env",
        "EnvironmentFile=-/etc/kubernetes/etcd-initial.env",
        &start,
        // etcd reports in only once there is a quorum, however long the others take.
        "TimeoutStartSec=0",
        "LimitNOFILE=65536",
        "OOMScoreAdjust=-999",
    ];
    let mut files = Vec::new();
    let mut pki = PKI;
    // The plus sign runs the script as root.
    let grant_access = format!("ExecStartPre=+/bin/sh {ACCESS_SCRIPT}");
    if cluster.safeguards(host).has_etcd_user {
        pki = COPIED_PKI;
        lines.extend([
            "User=etcd",
            "Group=etcd",
            "NoNewPrivileges=true",
            &grant_access,
        ]);
        let data = map! { "keys" => COPIED_PKI, "data_dir" => &host.settings.etcd_data_dir };
        files.push(File::new(
            ACCESS_SCRIPT,
            fill_template("etcd-access.sh", data)?,
        ));
    }
    let environment = environment(host, &software, pki);
    files.push(File::new("/etc/kubernetes/etcd.env", environment).restarts("etcd"));
    files.push(daemon_unit("etcd", "etcd", &[], &lines)?);
    let backups = scheduled::backups(cluster, host, software.bin)?;
    files.extend(backups.files);
    Ok(EtcdInstallation {
        fetch: Fetch::of(cluster, host),
        software,
        files: files.into(),
        timers: backups.timers,
        name: host.etcd_name(),
        peer_url: https(host.etcd_address(), PEER_PORT),
    })
}

/// Those lines of the member's environment that hold its address.
pub fn address_lines(host: &Host) -> String {
    let variables = own_variables(host, PKI).into_iter();
    variables
        .filter(|(name, value)| name.ends_with("_URLS") && !value.is_empty())
        .map(|(name, value)| environment_line(&format!("ETCD_{name}"), &value))
        .collect()
}

/// Whether keelbolt decides this variable, here or in the file of the founding.
pub fn sets_variable(host: &Host, name: &str) -> bool {
    let name = name.trim_start_matches("ETCD_");
    // A configuration file would take the place of every variable.
    let others = [
        "INITIAL_CLUSTER",
        "INITIAL_CLUSTER_STATE",
        "DISCOVERY_SRV",
        "CONFIG_FILE",
    ];
    others.contains(&name) || own_variables(host, PKI).iter().any(|(own, _)| *own == name)
}

fn environment(host: &Host, software: &EtcdSoftware, pki: &str) -> String {
    let mut text = String::new();
    for (name, value) in own_variables(host, pki) {
        if !value.is_empty() {
            text += &environment_line(&format!("ETCD_{name}"), &value);
        }
    }
    for (name, value) in default_variables(host, software) {
        text += &environment_line(name, value);
    }
    for (name, value) in &host.settings.etcd_extra_variables.0 {
        text += &environment_line(name, value);
    }
    text
}

/// Progress notices keep the API servers' caches current, and the check stops a member whose data
/// differs from the others'. The data's own variable for either, in any spelling, replaces ours.
fn default_variables(host: &Host, software: &EtcdSoftware) -> Vec<(&'static str, &'static str)> {
    let version = match software.downloads.first() {
        Some(download) => Version::find(&download.version),
        None => host.settings.etcd_version,
    };
    // 3.6 still takes the old names, so they also suit a package of unknown version.
    let (progress, check) = if version >= Some(Version::new(3, 6, 0)) {
        (
            "ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL",
            ("ETCD_FEATURE_GATES", "InitialCorruptCheck=true"),
        )
    } else {
        (
            "ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL",
            ("ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK", "true"),
        )
    };
    let is_given = |ending: &str| {
        let mut given = host.settings.etcd_extra_variables.0.iter();
        given.any(|(name, _)| name.ends_with(ending))
    };
    let mut variables = Vec::new();
    if !is_given("WATCH_PROGRESS_NOTIFY_INTERVAL") {
        variables.push((progress, "5s"));
    }
    if !is_given("INITIAL_CORRUPT_CHECK") && !is_given("FEATURE_GATES") {
        variables.push(check);
    }
    variables
}

/// Each name is without `ETCD_`. An empty value leaves the variable unset.
fn own_variables(host: &Host, pki: &str) -> Vec<(&'static str, String)> {
    let settings = &host.settings;
    let quota = settings
        .etcd_quota_megabytes
        .map(|size| (u64::from(size) << 20).to_string());
    let client_url = https(host.etcd_address(), CLIENT_PORT);
    let peer_url = https(host.etcd_address(), PEER_PORT);
    let metrics_urls = settings
        .etcd_listen_metric_urls
        .as_deref()
        .unwrap_or_default();
    vec![
        ("NAME", host.etcd_name()),
        ("DATA_DIR", settings.etcd_data_dir.to_string()),
        (
            "LISTEN_CLIENT_URLS",
            format!("{client_url},https://127.0.0.1:{CLIENT_PORT}"),
        ),
        ("ADVERTISE_CLIENT_URLS", client_url),
        ("LISTEN_PEER_URLS", peer_url.clone()),
        ("INITIAL_ADVERTISE_PEER_URLS", peer_url),
        (
            "INITIAL_CLUSTER_TOKEN",
            settings.kubernetes_cluster_name.to_string(),
        ),
        ("CERT_FILE", format!("{pki}/server.crt")),
        ("KEY_FILE", format!("{pki}/server.key")),
        ("TRUSTED_CA_FILE", format!("{pki}/ca.crt")),
        ("CLIENT_CERT_AUTH", "true".into()),
        ("PEER_CERT_FILE", format!("{pki}/peer.crt")),
        ("PEER_KEY_FILE", format!("{pki}/peer.key")),
        ("PEER_TRUSTED_CA_FILE", format!("{pki}/ca.crt")),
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
        ("LISTEN_METRICS_URLS", metrics_urls.replace(' ', "")),
        ("QUOTA_BACKEND_BYTES", quota.unwrap_or_default()),
    ]
}
