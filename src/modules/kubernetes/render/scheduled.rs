//! The jobs that a controller runs by itself. Each is one of the module's tasks, installed with its
//! libraries and its input, and started by a systemd timer.

use serde::Serialize;

use super::desired::Desired;
use super::input::{Local, fill_template, no_proxy};
use super::kubeadm;
use super::slots::LEAF_LIFE;
use crate::base::error::Result;
use crate::base::value::{Value, map};
use crate::engine::project::Location;
use crate::engine::task::InputMethod;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::scheduled::ScheduledJob;
use crate::modules::kubernetes::settings::Settings;
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::File;
use crate::modules::support::settings::text::seconds_in;

const FOLDER: &str = "/etc/kubernetes/scheduled";
/// How long before its end a certificate is renewed. `status` complains only later.
pub const RENEWAL_NOTICE: time::Duration = time::Duration::days(60);
/// The start of each line with which a script reads a library.
const LIBRARY_LINE: &str = ". \"${0%/*}/../";

/// What one task installs for its share of the jobs.
#[derive(Default)]
pub struct Schedule {
    pub files: Vec<File>,
    pub timers: Vec<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BackupInput {
    cluster: String,
    bin: &'static str,
    folder: String,
    keep: u32,
    store: Option<StoreInput>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct StoreInput {
    endpoint: String,
    bucket: String,
    /// This controller's own folder in the bucket.
    folder: String,
    region: String,
    access_key: Option<String>,
    secret_key: Option<String>,
    ca: Option<String>,
    keep: u32,
    proxy: Option<String>,
    no_proxy: Option<String>,
}

impl TaskInput for BackupInput {
    const TASK: &str = "kubernetes::scheduled_backup";
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RenewalInput {
    #[serde(flatten)]
    local: Local,
    name: String,
    /// The seconds before their end at which kubeadm's certificates are renewed, and etcd's.
    notice: i64,
    etcd_notice: i64,
    /// The life of a new certificate for etcd. Nothing if etcd lives elsewhere.
    etcd_days: Option<i64>,
    /// The seconds after which systemd ends the job.
    time_limit: u64,
}

impl TaskInput for RenewalInput {
    const TASK: &str = "kubernetes::scheduled_renewal";
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ApprovalInput {
    #[serde(flatten)]
    local: Local,
}

impl TaskInput for ApprovalInput {
    const TASK: &str = "kubernetes::scheduled_approval";
}

struct Timing<'a> {
    /// The units' description.
    purpose: &'a str,
    calendar: &'a str,
    /// The most seconds by which a start is put off, so that the controllers do not start together.
    spread: Option<u64>,
    time_limit: u64,
}

/// The bundled script at this path, with each library in place of the line that reads it.
fn with_libraries(path: &str) -> Result<String> {
    let source = Location::Bundled(format!("tasks/{path}").into()).text()?;
    let mut script = String::new();
    for line in source.lines() {
        let Some(library) = line.strip_prefix(LIBRARY_LINE) else {
            script += &format!("{line}\n");
            continue;
        };
        let library = library.trim_end_matches('"');
        script += &match library.strip_prefix("../") {
            Some(of_other_module) => with_libraries(of_other_module)?,
            None => with_libraries(&format!("kubernetes/{library}"))?,
        };
    }
    Ok(script)
}

/// The task's script as one file, which reads its input from another and answers into a third.
fn standalone_script(task: &str, unit: &str) -> Result<String> {
    let start = fill_template("scheduled.sh", map! { "unit" => unit })?;
    let script = with_libraries(&format!("{}.sh", task.replace("::", "/")))?;
    Ok(format!("{start}{script}"))
}

impl Schedule {
    fn add<T: TaskInput>(&mut self, job: ScheduledJob, input: &T, timing: Timing) -> Result<()> {
        let unit = job.unit();
        let timer = format!("{unit}.timer");
        let mut parameters = input.to_map();
        parameters.insert("_task".into(), T::TASK.into());
        let input = InputMethod::Shell
            .encode(parameters)
            .stdin
            .unwrap_or_default();
        let data = map! {
            "unit" => unit,
            "purpose" => timing.purpose,
            "calendar" => timing.calendar,
            "spread" => timing.spread,
            "time_limit" => timing.time_limit,
        };
        self.files.extend([
            File::new(format!("{FOLDER}/{unit}.input"), input).private(),
            File::new(
                format!("{FOLDER}/{unit}.sh"),
                standalone_script(T::TASK, unit)?,
            )
            .without_diff(),
            File::new(
                format!("/etc/systemd/system/{unit}.service"),
                fill_template("scheduled.service", data.clone())?,
            ),
            File::new(
                format!("/etc/systemd/system/{timer}"),
                fill_template("scheduled.timer", data)?,
            )
            .restarts(&timer),
        ]);
        self.timers.push(timer);
        Ok(())
    }
}

pub fn store_endpoint(settings: &Settings) -> String {
    match &settings.backup_store_endpoint {
        Some(given) => given.to_string(),
        None => format!("https://s3.{}.amazonaws.com", settings.backup_store_region),
    }
}

/// Splits `s3://BUCKET/PATH` into the bucket and the path, which may be empty.
pub fn bucket_and_path(address: &str) -> (&str, &str) {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    rest.split_once('/').unwrap_or((rest, ""))
}

fn store_input(cluster: &Desired, host: &Host) -> Option<StoreInput> {
    let settings = &host.settings;
    let (bucket, prefix) = bucket_and_path(settings.backup_store.as_ref()?);
    let folder = format!("{prefix}/{}/{}", cluster.name(), host.name);
    let endpoint = store_endpoint(settings);
    let proxy = if endpoint.starts_with("https:") {
        &settings.https_proxy
    } else {
        &settings.http_proxy
    };
    let keep = settings
        .backup_store_keep
        .unwrap_or(settings.etcd_snapshot_keep);
    Some(StoreInput {
        endpoint,
        bucket: bucket.to_owned(),
        folder: folder.trim_start_matches('/').to_owned(),
        region: settings.backup_store_region.to_string(),
        access_key: settings
            .backup_store_access_key
            .as_deref()
            .map(str::to_owned),
        secret_key: settings
            .backup_store_secret_key
            .as_deref()
            .map(|key| key.trim().to_owned()),
        ca: settings.backup_store_ca.as_deref().map(str::to_owned),
        keep: keep.max(1),
        proxy: proxy.as_deref().map(str::to_owned),
        no_proxy: no_proxy(cluster, host),
    })
}

/// The job of the task `etcd`, whose programs are in `bin`.
pub fn backups(cluster: &Desired, host: &Host, bin: &'static str) -> Result<Schedule> {
    let mut schedule = Schedule::default();
    if let Some(calendar) = &cluster.safeguards(host).backup_schedule {
        let input = BackupInput {
            cluster: cluster.name().to_owned(),
            bin,
            folder: host.settings.etcd_snapshot_dir.to_string(),
            keep: host.settings.etcd_snapshot_keep.max(1),
            store: store_input(cluster, host),
        };
        let timing = Timing {
            purpose: "Snapshots of etcd",
            calendar,
            spread: None,
            time_limit: 3600,
        };
        schedule.add(ScheduledJob::Backup, &input, timing)?;
    }
    Ok(schedule)
}

/// A certificate whose whole life is short must not be due as soon as it is issued.
fn kubeadm_notice(cluster: &Desired, host: &Host) -> i64 {
    let configuration = Value::from(kubeadm::cluster_configuration(cluster, host));
    let life = configuration
        .get("certificateValidityPeriod")
        .as_str()
        .and_then(seconds_in);
    let third = life.map_or(i64::MAX, |seconds| i64::from(seconds / 3));
    third.min(RENEWAL_NOTICE.whole_seconds())
}

/// The jobs of the task `config`.
pub fn certificate_upkeep(cluster: &Desired, host: &Host) -> Result<Schedule> {
    let mut schedule = Schedule::default();
    let safeguards = cluster.safeguards(host);
    if host.is_controller() && safeguards.renews_certificates {
        let time_limit = u64::from(host.settings.wait_timeout).max(120) * 5;
        let input = RenewalInput {
            local: Local::of(host),
            name: host.name.clone(),
            notice: kubeadm_notice(cluster, host),
            etcd_notice: RENEWAL_NOTICE.whole_seconds(),
            etcd_days: host.settings.manage_etcd.then_some(LEAF_LIFE.whole_days()),
            time_limit,
        };
        let timing = Timing {
            purpose: "Renewal of the control plane's certificates",
            calendar: "hourly",
            spread: Some(1800),
            time_limit,
        };
        schedule.add(ScheduledJob::Renewal, &input, timing)?;
    }
    if host.is_controller() && safeguards.signs_kubelets {
        let input = ApprovalInput {
            local: Local::of(host),
        };
        let timing = Timing {
            purpose: "Approval of the kubelets' serving certificates",
            calendar: "minutely",
            spread: Some(50),
            time_limit: 600,
        };
        schedule.add(ScheduledJob::Approval, &input, timing)?;
    }
    Ok(schedule)
}
