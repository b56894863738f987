//! A target's transport options, typed. The inventory has already checked them.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::Deserialize;

use crate::base::value::Value;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Options {
    pub tmpdir: Option<String>,
    pub script_dir: Option<String>,
    pub cleanup: bool,
    pub interpreters: HashMap<String, Value>,
    pub run_as: Option<String>,
    pub sudo_password: Option<String>,
    pub sudo_executable: Option<String>,
    pub run_as_command: Option<Vec<String>>,
    pub tty: bool,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub private_key: Value,
    pub host_key_check: Option<bool>,
    pub host_key: Option<String>,
    pub connect_timeout: Option<u64>,
    pub disconnect_timeout: Option<u64>,
    pub load_config: bool,
    pub proxyjump: Option<String>,
    pub proxyjump_host_key: Option<String>,
    pub encryption_algorithms: Option<Vec<String>>,
    pub kex_algorithms: Option<Vec<String>>,
    pub mac_algorithms: Option<Vec<String>>,
    pub host_key_algorithms: Option<Vec<String>>,
    pub native_ssh: bool,
    pub ssh_command: Value,
    pub batch_mode: bool,
    pub service_url: Option<String>,
    pub shell_command: Option<String>,
    /// How many private folders have been named on this host.
    #[serde(skip)]
    pub folders: AtomicUsize,
}

impl Options {
    /// A path for one shell's private folder. A host may have several shells at once.
    pub fn new_folder(&self) -> String {
        let tmpdir = self.tmpdir();
        match (
            &self.script_dir,
            self.folders.fetch_add(1, Ordering::Relaxed),
        ) {
            (None, _) => format!("{tmpdir}/{}", super::unguessable()),
            (Some(name), 0) => format!("{tmpdir}/{name}"),
            (Some(name), earlier) => format!("{tmpdir}/{name}-{}", earlier + 1),
        }
    }

    pub fn tmpdir(&self) -> &str {
        self.tmpdir
            .as_deref()
            .unwrap_or("/tmp")
            .trim_end_matches('/')
    }

    pub fn connect_timeout(&self) -> Duration {
        Duration::from_secs(self.connect_timeout.unwrap_or(10).min(u32::MAX.into()))
    }
}

/// A program and its arguments, from a list or from a string that is split as a shell would.
pub fn words(program: &Value) -> Vec<String> {
    match program.as_str() {
        Some(line) => shlex::split(line).unwrap_or_else(|| vec![line.to_owned()]),
        None => program.texts(),
    }
}

/// The name of the user who runs this process.
pub static LOCAL_USER: LazyLock<String> = LazyLock::new(crate::base::user::account);
