//! What became of the jobs that a controller's timers run.

use super::sections::Sections;
use crate::base::value::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum ScheduledJob {
    Backup,
    Renewal,
    Approval,
}

impl ScheduledJob {
    pub const ALL: [ScheduledJob; 3] = [Self::Backup, Self::Renewal, Self::Approval];

    /// The name of its units, without their ending, and of its files.
    pub fn unit(self) -> &'static str {
        match self {
            ScheduledJob::Backup => "kubernetes-etcd-snapshot",
            ScheduledJob::Renewal => "kubernetes-renew",
            ScheduledJob::Approval => "kubernetes-approve",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            ScheduledJob::Backup => "backup",
            ScheduledJob::Renewal => "renewal",
            ScheduledJob::Approval => "approval",
        }
    }
}

#[derive(Default)]
pub struct Scheduled {
    /// The jobs that the host has.
    pub jobs: Vec<JobState>,
    pub newest_backup: Option<SavedBackup>,
    pub newest_upload: Option<SavedBackup>,
    /// The public key with which it encrypts its backups.
    pub public_key: Option<String>,
}

pub struct JobState {
    pub job: ScheduledJob,
    pub is_timer_active: bool,
    /// When it last ran, in seconds since 1970, and how that ended.
    pub last_run: Option<(i64, RunOutcome)>,
}

pub enum RunOutcome {
    Running,
    Succeeded,
    Postponed(String),
    Failed(String),
}

pub struct SavedBackup {
    /// In seconds since 1970.
    pub time: i64,
    /// Its path, or its address in the store.
    pub place: String,
}

fn outcome(service_state: &str, answer: &str) -> RunOutcome {
    let Ok(answer) = Value::from_json(answer) else {
        return match service_state {
            "activating" => RunOutcome::Running,
            _ => RunOutcome::Failed("it was cut short".into()),
        };
    };
    if let Some(message) = answer.get("_error").get("msg").as_str() {
        return RunOutcome::Failed(message.to_owned());
    }
    match answer.get("postponed").as_str() {
        Some(why) => RunOutcome::Postponed(why.to_owned()),
        None => RunOutcome::Succeeded,
    }
}

/// Reads the lines of `describe_job`, in `tasks/kubernetes/lib/health.sh`.
fn parse_job(job: ScheduledJob, sections: &Sections) -> Option<JobState> {
    let mut lines = sections.text(&format!("job {}", job.unit()))?.lines();
    let timer_state = lines.next()?;
    let service_state = lines.next()?;
    let time = lines.next().and_then(|line| line.parse().ok());
    let answer = lines.next().unwrap_or_default();
    Some(JobState {
        job,
        is_timer_active: timer_state == "active",
        last_run: time.map(|time| (time, outcome(service_state, answer))),
    })
}

fn parse_backup(name: &str, sections: &Sections) -> Option<SavedBackup> {
    let (time, place) = sections.text(name)?.trim().split_once(' ')?;
    Some(SavedBackup {
        time: time.parse().ok()?,
        place: place.to_owned(),
    })
}

pub(super) fn parse(sections: &Sections) -> Scheduled {
    let jobs = ScheduledJob::ALL.into_iter();
    Scheduled {
        jobs: jobs.filter_map(|job| parse_job(job, sections)).collect(),
        newest_backup: parse_backup("newest-backup", sections),
        newest_upload: parse_backup("newest-upload", sections),
        public_key: sections.text("backup-key").map(str::to_owned),
    }
}
