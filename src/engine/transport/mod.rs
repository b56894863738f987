//! Reaches targets. Every transport only starts a program; the shell protocol above that is the
//! same for all.

mod archive;
pub mod codes;
mod delivery;
mod download;
mod link;
mod local_copy;
mod marker;
mod message;
mod options;
mod payload;
mod pipe;
mod pool;
mod preview;
mod program;
pub mod quote;
mod relay;
mod shell;
mod small_files;
mod ssh;
mod standing;
mod start;
mod stop;
mod upload;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

pub use payload::{Attributes, Content, Kind as EntryKind, Payload};
pub use pipe::Stream;
pub use pool::BorrowedShell;
use pool::ShellPool;
pub use program::{Bundle, Invocation};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use shell::Shell;
pub use stop::Stop;

use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::base::value::Value;
use crate::engine::inventory::Target;

/// How much of each of a step's outputs is kept.
pub const MAX_OUTPUT: usize = 64 << 20;
/// The kind of an error that is raised on this side, before anything reaches the host.
pub const EXCEPTION: &str = "puppetlabs.tasks/exception-error";

/// A host takes one socket, or four descriptors for each shell that runs through a program here.
const FILES_PER_HOST: u64 = 8;
const MAX_FILES: u64 = 1 << 18;
/// Descriptors that are kept free for the runtime, logs and data files.
const SPARE_FILES: u64 = 32;

/// The connections of one run.
pub struct Transports {
    project: PathBuf,
    ssh: ssh::Client,
    /// Keyed by every option, so a target whose config changes gets a new connection.
    pools: Mutex<HashMap<String, Arc<ShellPool>>>,
    max_hosts: AtomicUsize,
    is_last_step: AtomicBool,
}

impl Transports {
    /// Relative paths in options start at `project`.
    pub fn new(project: &Path) -> Transports {
        let files = raise_open_file_limit();
        let max_hosts = (files.saturating_sub(SPARE_FILES) / FILES_PER_HOST).max(1);
        Transports {
            project: project.into(),
            ssh: ssh::Client::new(project),
            pools: Mutex::default(),
            max_hosts: AtomicUsize::new(max_hosts as usize),
            is_last_step: AtomicBool::new(false),
        }
    }

    /// How many hosts can be connected at once, within the limit on open files.
    pub fn max_hosts(&self) -> usize {
        self.max_hosts.load(Ordering::Relaxed)
    }

    /// Declares that no host has more than one step left. At most `hosts` stay connected from now
    /// on.
    pub fn expect_last_step(&self, hosts: usize) {
        self.is_last_step.store(true, Ordering::Relaxed);
        self.max_hosts.fetch_min(hosts, Ordering::Relaxed);
    }

    /// Removes a host that no step is using, if too many are connected. Its next step connects
    /// again.
    fn evict_unused_pool(&self) -> Option<Arc<ShellPool>> {
        let mut pools = self.pools.locked();
        if pools.len() <= self.max_hosts() {
            return None;
        }
        let (_, unused) = pools
            .extract_if(|_, pool| Arc::strong_count(pool) == 1)
            .next()?;
        Some(unused)
    }

    /// Borrows a shell on the target, and connects first if need be. `run_as` replaces the target's
    /// own `run-as`.
    pub async fn shell(&self, target: &Target, run_as: Option<&str>) -> Result<BorrowedShell> {
        let transport = target.profile().transport.clone();
        // Local targets differ only in their options, so they share shells.
        let options = Value::Map(if transport == "local" {
            target.profile().options.clone()
        } else {
            target.options()
        });
        let key = format!("{transport} {}", options.to_json());
        let known = self.pools.locked().get(&key).cloned();
        let pool = match known {
            Some(pool) => pool,
            None => {
                let pool = ShellPool::new(&transport, options.decode().map_err(Error::invalid)?);
                let pool = Arc::new(pool);
                let pool = self.pools.locked().entry(key).or_insert(pool).clone();
                if let Some(unused) = self.evict_unused_pool() {
                    unused.close().await;
                }
                pool
            }
        };
        let mut borrowed = pool.lend(self, run_as).await?;
        borrowed.is_last = self.is_last_step.load(Ordering::Relaxed);
        Ok(borrowed)
    }

    pub async fn close(&self) {
        let pools = std::mem::take(&mut *self.pools.locked());
        futures::future::join_all(pools.values().map(|pool| pool.close())).await;
    }
}

/// Raises this process's limit on open files as far as is allowed, and returns the new limit.
fn raise_open_file_limit() -> u64 {
    let capped = |files: Option<u64>| files.map_or(MAX_FILES, |files| files.min(MAX_FILES));
    let limit = getrlimit(Resource::Nofile);
    let wanted = capped(limit.maximum).max(limit.current.unwrap_or(0));
    let raised = Rlimit {
        current: Some(wanted),
        ..limit
    };
    let _ = setrlimit(Resource::Nofile, raised);
    capped(getrlimit(Resource::Nofile).current)
}

fn connect_error(issue_code: &str, msg: impl Into<String>) -> Error {
    Error::new("puppetlabs.tasks/connect-error", msg).code(issue_code)
}

fn file_error(issue_code: &str, msg: impl Into<String>) -> Error {
    Error::new("puppetlabs.tasks/task_file_error", msg).code(issue_code)
}

/// The first 4 KiB that a step of our own printed, kept for the message if the step fails.
#[derive(Default)]
struct OutputHead(Vec<u8>);

impl OutputHead {
    fn push(&mut self, bytes: &[u8]) {
        extend_up_to(&mut self.0, bytes, 4096);
    }
}

/// Appends as much of `bytes` as keeps `kept` within `limit`.
fn extend_up_to(kept: &mut Vec<u8>, bytes: &[u8], limit: usize) {
    let free = limit.saturating_sub(kept.len());
    kept.extend_from_slice(&bytes[..bytes.len().min(free)]);
}

impl std::fmt::Display for OutputHead {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&tail(&String::from_utf8_lossy(&self.0)))
    }
}

/// A random word, which no output holds and no file has for its name.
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
