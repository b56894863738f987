//! The lock that keeps two changing runs apart: a lease on each controller, which a heartbeat extends.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::user;
use crate::base::value::map;
use crate::engine::executor::limits::Limits;
use crate::engine::executor::{Action, Executor, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::task::Task;

const LOST: &str = "kubernetes/lock-lost";
const LIFE: Duration = Duration::from_secs(60);
const BEAT: Duration = Duration::from_secs(10);

pub struct Lease {
    shared: Arc<Shared>,
    /// Dropping it ends the heartbeat.
    alive: Sender<()>,
    heart: JoinHandle<()>,
}

/// What a step needs of the lease.
#[derive(Clone)]
pub struct Claim(Arc<Shared>);

struct Shared {
    executor: Arc<Executor>,
    task: Arc<Task>,
    run_as: Option<String>,
    id: String,
    who: String,
    hosts: Mutex<Vec<Target>>,
    /// By the wall clock, which also counts the time that this machine slept.
    beaten: Mutex<SystemTime>,
}

/// Another run, as one controller knows it.
struct Holder {
    id: String,
    seconds_left: i64,
    who: String,
}

/// Two processes with the same answer can see each other in `/proc`.
fn process_space() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!(
        "{}-{}",
        boot.trim(),
        std::fs::read_link("/proc/self/ns/pid").ok()?.display()
    ))
}

impl Holder {
    /// A run that was killed on this very machine need not be waited for.
    fn is_dead(&self) -> bool {
        let [space, pid, _] = self.id.split('/').collect::<Vec<_>>()[..] else {
            return false;
        };
        let pid = pid.parse().ok().and_then(rustix::process::Pid::from_raw);
        process_space().as_deref() == Some(space)
            && pid.is_some_and(|pid| {
                rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)
            })
    }
}

/// What some controllers said to one request.
#[derive(Default)]
struct Answers {
    granted: Vec<Target>,
    /// The run that any other named.
    holder: Option<Holder>,
    /// Those that said neither, and why.
    failures: Vec<(Target, Error)>,
}

impl Shared {
    fn ask(&self, hosts: &[Target], life: Duration, held: bool, dead: &str) -> Answers {
        let input = map! { "id" => &self.id, "who" => &self.who, "seconds" => life.as_secs(), "held" => held, "dead" => dead };
        let input_of = |_: &Target| input.clone();
        let action = Action::task(&self.task, &input_of);
        let options = StepOptions {
            run_as: self.run_as.clone(),
            limits: Limits {
                timeout: Some(BEAT * 2),
                concurrency: Some(hosts.len()),
                ..Limits::default()
            },
            quiet: true,
            read_only: true,
            cleanup: true,
            urgent: true,
            description: None,
        };
        let mut answers = Answers::default();
        for result in self.executor.run(&action, hosts, &options).iter() {
            match result
                .value
                .get("_output")
                .to_string()
                .trim()
                .splitn(4, ' ')
                .collect::<Vec<_>>()[..]
            {
                ["taken"] => answers.granted.push(result.target.clone()),
                ["held", id, left, who] => {
                    let seconds_left = left.parse().unwrap_or(0);
                    answers.holder = Some(Holder {
                        id: id.into(),
                        seconds_left,
                        who: who.into(),
                    });
                }
                _ => {
                    let cause = result.error().map_or("it gave no answer".into(), |error| {
                        error.msg.trim().to_owned()
                    });
                    let problem = Error::new(
                        "kubernetes/no-lock",
                        format!("cannot take the cluster's lock: {cause}"),
                    );
                    let hint = "the lock is the file /run/keelbolt/lease there, which only root can write; mend the cause, and run it again";
                    answers
                        .failures
                        .push((result.target.clone(), problem.hint(hint)));
                }
            }
        }
        answers
    }

    /// Extends the lease, and returns the controllers that failed to.
    fn beat(&self) -> Vec<(Target, Error)> {
        let (hosts, started) = (self.hosts.locked().clone(), SystemTime::now());
        let answers = self.ask(&hosts, LIFE, true, "");
        if let Some(holder) = answers.holder {
            let lost = Error::new(
                LOST,
                format!("this run lost the cluster's lock to {}", holder.who),
            );
            self.executor
                .halt(lost.hint("it has stopped; run it again once the other has ended"));
        } else if !answers.granted.is_empty() {
            *self.beaten.locked() = started;
        }
        answers.failures
    }
}

impl Lease {
    pub fn start(context: &Context) -> Result<Lease> {
        let (user, machine, pid) = (user::name(), user::machine(), std::process::id());
        let since = super::timestamp(time::OffsetDateTime::now_utc());
        let shared = Arc::new(Shared {
            executor: context.session.executor.clone(),
            task: context.session.bundled_task("kubernetes::lease")?,
            run_as: context.run_as.clone(),
            id: format!(
                "{}/{pid}/{}",
                process_space().unwrap_or_default(),
                crate::base::random::hex::<8>()
            ),
            who: format!("{user} on {machine} (process {pid}, since {since})")
                .replace(char::is_control, " "),
            hosts: Mutex::default(),
            beaten: Mutex::new(SystemTime::now()),
        });
        let ((alive, ended), beating) = (mpsc::channel(), shared.clone());
        let heart = std::thread::spawn(move || {
            while ended.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                beating.beat();
            }
        });
        Ok(Lease {
            shared,
            alive,
            heart,
        })
    }

    /// The first controller is asked by itself, so that of two runs which start together, one wins.
    /// Returns those that neither granted nor refused it. The run may go on only if they are down.
    pub fn take(&self, controllers: &[Target]) -> Result<Vec<(Target, Error)>> {
        let shared = &self.shared;
        let new: Vec<Target> = controllers
            .iter()
            .filter(|it| !shared.hosts.locked().contains(it))
            .cloned()
            .collect();
        let (first, rest) = new.split_at(new.len().min(1));
        let mut failures = Vec::new();
        for hosts in [first, rest] {
            let mut answers = shared.ask(hosts, LIFE, false, "");
            if let Some(dead) = answers.holder.take_if(|holder| holder.is_dead()) {
                answers = shared.ask(hosts, LIFE, false, &dead.id);
            }
            shared.hosts.locked().extend(answers.granted);
            failures.extend(answers.failures);
            if let Some(Holder {
                who, seconds_left, ..
            }) = answers.holder
            {
                let held = Error::new(
                    "kubernetes/locked",
                    format!("the cluster's lock is held by {who}"),
                );
                let hint = format!(
                    "wait for that run; if it has died, its lock expires by itself in {seconds_left} s"
                );
                return Err(held
                    .detail("holder", who)
                    .detail("expires_in", seconds_left)
                    .hint(hint));
            }
        }
        Ok(failures)
    }

    pub fn claim(&self) -> Claim {
        Claim(self.shared.clone())
    }

    pub fn release(self) {
        drop(self.alive);
        drop(self.heart.join());
        let hosts = self.shared.hosts.locked().clone();
        self.shared.ask(&hosts, Duration::ZERO, true, "");
    }
}

impl Claim {
    /// Before a step. A run that was suspended or cut off must not act before it knows that the lock is still its own.
    pub fn confirm(&self) {
        let shared = &self.0;
        let silence = || shared.beaten.locked().elapsed().unwrap_or_default();
        let mut failures = Vec::new();
        // The first attempt may only find that the connections have died meanwhile.
        for _ in 0..2 {
            if silence() > LIFE / 2 {
                failures = shared.beat();
            }
        }
        if let Some((controller, error)) = failures.first().filter(|_| silence() >= LIFE) {
            let lost = Error::new(
                LOST,
                format!("this run's lock has expired: {controller}: {}", error.msg),
            );
            shared
                .executor
                .halt(lost.hint("it has stopped; mend the cause, and run it again"));
        }
    }
}
