//! Waits for workloads to become ready.

mod explain;

use std::time::{Duration, Instant};

use super::error_kind::ErrorKind;
use super::json::Json;
use super::kubectl::{Cluster, get, pods_of};
use super::object;
use super::object::status::has_condition;
use super::object::{Id, status};
use crate::base::error::{Error, Result};
use crate::engine::plan::Context;
use explain::explain;

/// How long a pod may fail to pull its image. A registry may be away for a moment, but an image
/// that fails for this long will not come.
const PULL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a Deployment may still show the last rollout's missed deadline after a new rollout has
/// begun.
const STALE_CONDITION: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(400);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Repeats `is_done` until it is true, and returns false if the seconds are up first. 0 seconds is
/// no limit.
pub fn until(
    context: &Context,
    seconds: u64,
    mut is_done: impl FnMut() -> Result<bool>,
) -> Result<bool> {
    let started = Instant::now();
    while !is_done()? {
        if seconds != 0 && started.elapsed().as_secs() >= seconds {
            return Ok(false);
        }
        let pause = (started.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        context.session.executor.sleep(pause)?;
    }
    Ok(true)
}

/// Waits until every one of these objects of the server's is ready. The seconds are for all of them
/// together.
pub fn until_ready(cluster: &Cluster, objects: &[Json], seconds: u64) -> Result<()> {
    if cluster.context.noop {
        return Ok(());
    }
    let started = Instant::now();
    for object in objects {
        let id = Id::of(object);
        if !status::has_readiness(&id) {
            continue;
        }
        let seconds_left = if seconds == 0 {
            0
        } else {
            seconds.saturating_sub(started.elapsed().as_secs()).max(1)
        };
        let mut watch = Watch {
            live: object.clone(),
            ..Watch::default()
        };
        until(cluster.context, seconds_left, || watch.poll(cluster, &id))?;

        if let Some(why) = &watch.why_not_ready {
            let cause = match watch.fatal {
                Some(cause) => cause.to_owned(),
                None => format!("gave up waiting (max_wait is {seconds} s)"),
            };
            let details = explain(cluster, &watch.live, &watch.pods);
            let message = format!("{id} is not ready: {cause}: {why}{details}");
            return Err(Error::new(ErrorKind::RolloutFailed.name(), message));
        }
        if let Some(note) = status::why_held_back(&watch.live) {
            cluster.site.note(note);
        }
    }
    Ok(())
}

/// What the polls have shown of one object so far.
#[derive(Default)]
struct Watch {
    live: Json,
    /// The object's pods, except those that are terminating.
    pods: Vec<Json>,
    why_not_ready: Option<String>,
    /// Why it is of no use to wait any longer.
    fatal: Option<&'static str>,
    pull_failing_since: Option<Instant>,
    overdue_since: Option<Instant>,
}

impl Watch {
    /// Reads the object and its pods. Returns whether the wait is over.
    fn poll(&mut self, cluster: &Cluster, id: &Id) -> Result<bool> {
        let replies = cluster.calls(&[get().with(id.words()), pods_of(&self.live)])?;
        let Some(live) = replies[0].objects().pop() else {
            if replies[0].ok {
                self.why_not_ready = Some("it has been deleted".to_owned());
                self.fatal = Some("it cannot become ready");
                return Ok(true);
            }
            // The API server may be restarting, so a failed call does not end the wait.
            self.why_not_ready = Some(replies[0].error_text());
            return Ok(false);
        };
        let mut pods = replies[1].objects();
        pods.retain(|pod| pod["kind"] == "Pod" && !object::is_terminating(pod));

        self.why_not_ready =
            status::why_not_ready(&live).or_else(|| status::unready_pods(&live, &pods));
        track(&mut self.overdue_since, status::has_missed_deadline(&live));
        let is_pull_failing = pods.iter().any(|pod| status::lacks_image(pod, &live));
        track(&mut self.pull_failing_since, is_pull_failing);

        if has_condition(&live, "Failed") || live["status"]["phase"] == "Failed" {
            self.fatal = Some("it failed");
        } else if has_lasted(self.pull_failing_since, PULL_TIMEOUT) {
            self.fatal = Some("an image cannot be pulled");
        } else if has_lasted(self.overdue_since, STALE_CONDITION) {
            self.fatal = Some("it made no progress within its progressDeadlineSeconds");
        }
        self.live = live;
        self.pods = pods;
        Ok(self.why_not_ready.is_none() || self.fatal.is_some())
    }
}

/// Keeps `since` at the time from which a condition has held without a break.
fn track(since: &mut Option<Instant>, holds: bool) {
    if !holds {
        *since = None;
    } else if since.is_none() {
        *since = Some(Instant::now());
    }
}

fn has_lasted(since: Option<Instant>, limit: Duration) -> bool {
    since.is_some_and(|since| since.elapsed() > limit)
}
