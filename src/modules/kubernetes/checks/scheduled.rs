//! What `status` says of the jobs that the controllers run by themselves.

use time::OffsetDateTime;

use crate::base::text::plural;
use crate::base::user::timestamp;
use crate::base::value::{Map, Value, map};
use crate::engine::report::text::table;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::scheduled::{
    JobState, RunOutcome, SavedBackup, Scheduled, ScheduledJob,
};
use crate::modules::kubernetes::observe::survey::Survey;

/// The seconds since that time, by the host's own clock.
fn age(host: &Host, time: i64) -> i64 {
    (host.probe.clock.read - time).max(0)
}

fn span(seconds: i64) -> String {
    let (count, unit) = match seconds {
        ..120 => (seconds, "second"),
        120..7200 => (seconds / 60, "minute"),
        7200..172_800 => (seconds / 3600, "hour"),
        _ => (seconds / 86_400, "day"),
    };
    plural(count.try_into().unwrap_or(0), unit)
}

fn outcome_word(outcome: &RunOutcome) -> &'static str {
    match outcome {
        RunOutcome::Running => "started",
        RunOutcome::Succeeded => "ran",
        RunOutcome::Postponed(_) => "postponed",
        RunOutcome::Failed(_) => "failed",
    }
}

pub fn problems(host: &Host) -> Vec<String> {
    let mut problems = Vec::new();
    for state in &host.probe.scheduled.jobs {
        let unit = state.job.unit();
        if !state.is_timer_active {
            problems.push(format!(
                "{}: the unit {unit}.timer is not active\n  help: run the plan kubernetes::cluster",
                host.target
            ));
        }
        if let Some((time, RunOutcome::Failed(why))) = &state.last_run {
            problems.push(format!(
                "{}: its scheduled {} failed {} ago: {why}\n  help: mend the cause; `systemctl \
                 start {unit}` there tries again at once",
                host.target,
                state.job.title(),
                span(age(host, *time)),
            ));
        }
    }
    problems
}

fn cell(host: &Host, job: ScheduledJob) -> String {
    let state = host.probe.scheduled.jobs.iter().find(|it| it.job == job);
    match state.map(|state| &state.last_run) {
        None => "-".to_owned(),
        Some(None) => "has not run".to_owned(),
        Some(Some((time, outcome))) => {
            format!("{} {} ago", outcome_word(outcome), span(age(host, *time)))
        }
    }
}

/// The youngest of the controllers' backups of one kind.
fn newest(
    survey: &Survey,
    kind: fn(&Scheduled) -> &Option<SavedBackup>,
) -> Option<(&Host, &SavedBackup)> {
    survey
        .controllers()
        .filter_map(|host| Some((host, kind(&host.probe.scheduled).as_ref()?)))
        .min_by_key(|(host, backup)| age(host, backup.time))
}

/// A table, and the age of the newest backups. Empty if no controller has a job.
pub fn drawn(survey: &Survey) -> String {
    let mut rows = Vec::new();
    for host in survey.controllers() {
        if !host.probe.scheduled.jobs.is_empty() {
            let mut row = vec![host.target.to_string()];
            row.extend(ScheduledJob::ALL.map(|job| cell(host, job)));
            rows.push(row);
        }
    }
    if rows.is_empty() {
        return String::new();
    }
    let mut text = format!(
        "\n{}",
        table(&["HOST", "BACKUP", "RENEWAL", "APPROVAL"], rows)
    );
    if let Some((host, backup)) = newest(survey, |it| &it.newest_backup) {
        let age = span(age(host, backup.time));
        text += &format!(
            "\nThe newest backup is {age} old: {} on {}\n",
            backup.place, host.target
        );
    }
    if let Some((host, backup)) = newest(survey, |it| &it.newest_upload) {
        let age = span(age(host, backup.time));
        text += &format!(
            "The newest that was sent to the store is {age} old: {}\n",
            backup.place
        );
    }
    text
}

fn job_data(host: &Host, state: &JobState) -> Map {
    let last_run = state.last_run.as_ref();
    let time = last_run.and_then(|(time, _)| OffsetDateTime::from_unix_timestamp(*time).ok());
    let reason = match last_run {
        Some((_, RunOutcome::Failed(why) | RunOutcome::Postponed(why))) => Some(why),
        _ => None,
    };
    map! {
        "host" => host.target.to_string(),
        "job" => state.job.title(),
        "last_run" => time.map(timestamp),
        "outcome" => last_run.map(|(_, outcome)| outcome_word(outcome)),
        "reason" => reason,
    }
}

/// The members that this adds to the report.
pub fn data(survey: &Survey) -> Map {
    let mut jobs = Vec::new();
    for host in survey.controllers() {
        jobs.extend(
            host.probe
                .scheduled
                .jobs
                .iter()
                .map(|state| job_data(host, state)),
        );
    }
    let backup_data = |(host, backup): (&Host, &SavedBackup)| {
        Value::from(map! {
            "host" => host.target.to_string(),
            "file" => &backup.place,
            "age" => age(host, backup.time),
        })
    };
    map! {
        "jobs" => jobs,
        "newest_backup" => newest(survey, |it| &it.newest_backup).map(backup_data),
        "newest_upload" => newest(survey, |it| &it.newest_upload).map(backup_data),
    }
}
