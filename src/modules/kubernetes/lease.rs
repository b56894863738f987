//! The lock that keeps two changing runs apart: a lease on each controller, which a heartbeat
//! extends.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use time::OffsetDateTime;

use super::hosts::Remote;
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::random;
use crate::base::user::{self, timestamp};
use crate::engine::inventory::Target;
use crate::engine::task::TargetResult;
use crate::modules::support::input::TaskInput;

const LIFETIME: Duration = Duration::from_secs(60);
const HEARTBEAT: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LeaseInput {
    id: String,
    who: String,
    seconds: u64,
    /// Whether this run holds the lease already, so that any other holder means that it is lost.
    held: bool,
    /// The id of a run that is known to have died, whose lease may be taken.
    dead: Option<String>,
}

impl TaskInput for LeaseInput {
    const TASK: &str = "kubernetes::lease";
}

/// This run's lease, on every controller that has granted it.
pub struct Lease {
    remote: Remote,
    id: String,
    who: String,
    controllers: Mutex<Vec<Target>>,
    /// By the wall clock, which also counts the time that this machine slept.
    last_extended: Mutex<SystemTime>,
    /// Dropping the sender ends the thread.
    heartbeat: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
}

/// Another run, as one controller knows it.
struct Holder {
    id: String,
    seconds_left: i64,
    who: String,
}

/// What some controllers said to one request.
#[derive(Default)]
struct Answers {
    granted: Vec<Target>,
    /// The run that holds the lease on any of the others.
    holder: Option<Holder>,
    /// The controllers that neither granted the lease nor named a holder, and why.
    failures: Vec<(Target, Error)>,
}

/// Names this boot and PID namespace. Two processes with the same answer can see each other.
fn process_space() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
    Some(format!("{}-{}", boot.trim(), namespace.display()))
}

impl Holder {
    /// Whether the run was killed on this very machine, so that nobody need wait for its lease.
    fn is_dead(&self) -> bool {
        let parts: Vec<&str> = self.id.split('/').collect();
        let [space, pid, _] = parts[..] else {
            return false;
        };
        let Some(pid) = pid.parse().ok().and_then(rustix::process::Pid::from_raw) else {
            return false;
        };
        process_space().as_deref() == Some(space)
            && rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)
    }

    fn refusal(self) -> Error {
        let Holder {
            who, seconds_left, ..
        } = self;
        Error::new(
            "kubernetes/locked",
            format!("the cluster's lock is held by {who}"),
        )
        .detail("holder", who)
        .detail("expires_in", seconds_left)
        .hint(format!(
            "wait for that run; if it has died, its lock expires by itself in {seconds_left} s"
        ))
    }
}

fn not_granted(result: &TargetResult) -> Error {
    let cause = match result.error() {
        Some(error) => error.msg.trim().to_owned(),
        None => "it gave no answer".to_owned(),
    };
    Error::new(
        "kubernetes/no-lock",
        format!("cannot take the cluster's lock: {cause}"),
    )
    .hint(
        "the lock is the file /run/keelbolt/lease there, which only root can write; \
         mend the cause, and run it again",
    )
}

impl Lease {
    /// Starts the heartbeat. No controller is asked yet.
    pub fn start(remote: &Remote) -> Arc<Lease> {
        let pid = std::process::id();
        let since = timestamp(OffsetDateTime::now_utc());
        let who = format!(
            "{} on {} (process {pid}, since {since})",
            user::name(),
            user::machine()
        );
        let lease = Arc::new(Lease {
            remote: remote.clone(),
            id: format!(
                "{}/{pid}/{}",
                process_space().unwrap_or_default(),
                random::hex::<8>()
            ),
            who: who.replace(char::is_control, " "),
            controllers: Mutex::default(),
            last_extended: Mutex::new(SystemTime::now()),
            heartbeat: Mutex::default(),
        });
        let (sender, receiver) = mpsc::channel();
        let beating = lease.clone();
        let thread = std::thread::spawn(move || {
            while receiver.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                beating.extend();
            }
        });
        *lease.heartbeat.locked() = Some((sender, thread));
        lease
    }

    /// Takes the lease on these controllers too. Returns those that neither granted nor refused it.
    /// The run may go on only if those are down.
    pub fn take(&self, controllers: &[Target]) -> Result<Vec<(Target, Error)>> {
        let mut new = controllers.to_vec();
        new.retain(|controller| !self.controllers.locked().contains(controller));
        // The first controller is asked by itself, so that of two runs which start together, one
        // wins.
        let (first, rest) = new.split_at(new.len().min(1));
        let mut failures = Vec::new();
        for controllers in [first, rest] {
            let mut request = self.request(LIFETIME, false);
            let mut answers = self.ask(controllers, &request);
            if let Some(holder) = &answers.holder
                && holder.is_dead()
            {
                request.dead = Some(holder.id.clone());
                answers = self.ask(controllers, &request);
            }
            self.controllers.locked().extend(answers.granted);
            failures.extend(answers.failures);
            if let Some(holder) = answers.holder {
                return Err(holder.refusal());
            }
        }
        Ok(failures)
    }

    /// Halts the run unless the lease is still its own. It comes before each step, because a run
    /// that was suspended or cut off must not act on a lease that has expired meanwhile.
    pub fn confirm(&self) {
        let age = || self.last_extended.locked().elapsed().unwrap_or_default();
        let mut failures = Vec::new();
        // The first attempt may only find that the connections have died meanwhile.
        for _attempt in 0..2 {
            if age() > LIFETIME / 2 {
                failures = self.extend();
            }
        }
        if age() >= LIFETIME
            && let Some((controller, error)) = failures.first()
        {
            self.halt(
                format!("this run's lock has expired: {controller}: {}", error.msg),
                "it has stopped; mend the cause, and run it again",
            );
        }
    }

    pub fn release(&self) {
        if let Some((sender, thread)) = self.heartbeat.locked().take() {
            drop(sender);
            let _ = thread.join();
        }
        let controllers = self.controllers.locked().clone();
        self.ask(&controllers, &self.request(Duration::ZERO, true));
    }

    /// Extends the lease, and returns the controllers on which that failed. If none answered, the
    /// run goes on, and the next heartbeat tries again.
    fn extend(&self) -> Vec<(Target, Error)> {
        let controllers = self.controllers.locked().clone();
        let started = SystemTime::now();
        let answers = self.ask(&controllers, &self.request(LIFETIME, true));
        if let Some(holder) = answers.holder {
            self.halt(
                format!("this run lost the cluster's lock to {}", holder.who),
                "it has stopped; run it again once the other has ended",
            );
        } else if !answers.granted.is_empty() {
            *self.last_extended.locked() = started;
        }
        answers.failures
    }

    fn halt(&self, message: String, hint: &str) {
        let error = Error::new("kubernetes/lock-lost", message).hint(hint);
        self.remote.context.session.executor.halt(error);
    }

    fn request(&self, lifetime: Duration, held: bool) -> LeaseInput {
        LeaseInput {
            id: self.id.clone(),
            who: self.who.clone(),
            seconds: lifetime.as_secs(),
            held,
            dead: None,
        }
    }

    fn ask(&self, controllers: &[Target], request: &LeaseInput) -> Answers {
        let mut options = self.remote.query_options(HEARTBEAT * 2);
        options.limits.concurrency = Some(controllers.len());
        options.cleanup = true;
        options.urgent = true;
        let inputs: Vec<_> = controllers.iter().map(|it| (it, request.clone())).collect();

        let mut answers = Answers::default();
        let results = match self.remote.query(&inputs, &options) {
            Ok(results) => results,
            Err(error) => {
                answers.failures = controllers
                    .iter()
                    .map(|it| (it.clone(), error.clone()))
                    .collect();
                return answers;
            }
        };
        for result in results.iter() {
            let line = result.value.get("_output").to_string();
            let words: Vec<&str> = line.trim().splitn(4, ' ').collect();
            match words[..] {
                ["taken"] => answers.granted.push(result.target.clone()),
                ["held", id, seconds_left, who] => {
                    answers.holder = Some(Holder {
                        id: id.into(),
                        seconds_left: seconds_left.parse().unwrap_or(0),
                        who: who.into(),
                    });
                }
                _ => answers
                    .failures
                    .push((result.target.clone(), not_granted(result))),
            }
        }
        answers
    }
}
