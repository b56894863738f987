//! Reaches targets. Every transport only starts a program; the shell protocol above that is the same for all.

mod download;
mod host;
mod link;
mod marker;
mod options;
mod payload;
mod pipe;
mod preview;
mod program;
pub mod quote;
mod relay;
mod shell;
mod ssh;
mod start;
mod stop;
mod upload;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use host::Host;
pub use host::Lease;
pub use payload::{Attributes, Payload};
pub use pipe::Stream;
pub use preview::Preview;
pub use program::{Bundle, Invocation};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use shell::Shell;
pub use stop::Stop;

use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::Value;
use crate::engine::inventory::Target;

/// How much of each of a step's outputs is kept.
pub const MOST_OUTPUT: usize = 64 << 20;
pub const EXCEPTION: &str = "puppetlabs.tasks/exception-error";

/// A host takes one socket, or four descriptors for each shell that runs through a program here.
const FILES_A_HOST: u64 = 8;
const MOST_FILES: u64 = 1 << 18;
/// For the runtime, logs and data files.
const SPARE_FILES: u64 = 32;

/// The connections of one run.
pub struct Transports {
    project: PathBuf,
    ssh: ssh::Client,
    /// Keyed by every option, so a target whose config changes gets a new connection.
    hosts: Mutex<HashMap<String, Arc<Host>>>,
    room: AtomicUsize,
    is_last_step: AtomicBool,
}

impl Transports {
    /// Relative paths in options start at `project`.
    pub fn new(project: &Path) -> Transports {
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit
            .maximum
            .map_or(MOST_FILES, |most| most.min(MOST_FILES))
            .max(limit.current.unwrap_or(0));
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(wanted),
                ..limit
            },
        );
        let files = getrlimit(Resource::Nofile)
            .current
            .map_or(MOST_FILES, |files| files.min(MOST_FILES));
        let room =
            AtomicUsize::new((files.saturating_sub(SPARE_FILES) / FILES_A_HOST).max(1) as usize);
        let (hosts, is_last_step) = Default::default();
        Transports {
            project: project.into(),
            ssh: ssh::Client::new(project),
            hosts,
            room,
            is_last_step,
        }
    }

    /// How many hosts can be connected at once, within the limit on open files.
    pub fn room(&self) -> usize {
        self.room.load(Ordering::Relaxed)
    }

    /// Says that no host has more than one step ahead, and how many hosts work on that at once.
    pub fn expect_last_step(&self, hosts: usize) {
        self.is_last_step.store(true, Ordering::Relaxed);
        self.room.fetch_min(hosts, Ordering::Relaxed);
    }

    /// Disconnects a host that no step is using, if one more would not fit. Its next step connects again.
    async fn make_room(&self) {
        let idle = {
            let mut hosts = self.hosts.locked();
            let is_full = hosts.len() > self.room();
            is_full
                .then(|| {
                    hosts
                        .extract_if(|_, host| Arc::strong_count(host) == 1)
                        .next()
                })
                .flatten()
        };
        if let Some((_, host)) = idle {
            host.close().await;
        }
    }

    /// `run_as` replaces the target's own `run-as`.
    pub async fn shell(&self, target: &Target, run_as: Option<&str>) -> Result<Lease> {
        let transport = target.profile().transport.clone();
        // Local targets differ only in their options, so they share shells.
        let options = Value::Map(if transport == "local" {
            target.profile().options.clone()
        } else {
            target.options()
        });
        let key = format!("{transport} {}", options.to_json());
        let known = self.hosts.locked().get(&key).cloned();
        let host = match known {
            Some(host) => host,
            None => {
                let host = Host::new(&transport, options.decode().map_err(Error::invalid)?);
                let host = self
                    .hosts
                    .locked()
                    .entry(key)
                    .or_insert(Arc::new(host))
                    .clone();
                self.make_room().await;
                host
            }
        };
        let mut lease = host.lend(self, run_as).await?;
        lease.is_last = self.is_last_step.load(Ordering::Relaxed);
        Ok(lease)
    }

    pub async fn close(&self) {
        let hosts = std::mem::take(&mut *self.hosts.locked());
        futures::future::join_all(hosts.values().map(|host| host.close())).await;
    }
}

fn connect_error(issue_code: &str, msg: impl Into<String>) -> Error {
    Error::new("puppetlabs.tasks/connect-error", msg).code(issue_code)
}

fn file_error(issue_code: &str, msg: impl Into<String>) -> Error {
    Error::new("puppetlabs.tasks/task_file_error", msg).code(issue_code)
}

/// The start of what a step of our own printed, in case it fails.
#[derive(Default)]
struct Complaint(Vec<u8>);

impl Complaint {
    fn hear(&mut self, bytes: &[u8]) {
        self.0
            .extend(bytes.iter().take(4096usize.saturating_sub(self.0.len())));
    }
}

impl std::fmt::Display for Complaint {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&tail(&String::from_utf8_lossy(&self.0)))
    }
}

/// A word that no output holds, and no file has for its name.
fn unguessable() -> String {
    format!("keelbolt-{}", crate::base::random::hex::<12>())
}

/// The last few lines that a program printed, as one line of a message.
fn tail(text: &str) -> String {
    let lines: Vec<String> = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .map(|line| format!("{line:.300}"))
        .collect();
    if lines.is_empty() {
        "it gave no reason".into()
    } else {
        lines[lines.len().saturating_sub(3)..].join("; ")
    }
}
