//! Modules in git, by way of this machine's `git` and its credentials.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{problem, without_login};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::base::{files, pki};

const TIMEOUT: Duration = Duration::from_secs(600);

pub struct Git {
    /// Where the clones go.
    scratch: PathBuf,
    proxy: Option<String>,
    stopping: CancellationToken,
}

impl Git {
    /// `settings` is the project's `module-install`.
    pub fn new(settings: &Value, scratch: &Path, stopping: CancellationToken) -> Git {
        Git {
            scratch: scratch.to_owned(),
            proxy: settings.get("proxy").as_str().map(str::to_owned),
            stopping,
        }
    }

    pub fn commit_of(&self, url: &str, reference: &str) -> Result<String> {
        let mut command = self.in_clone(url)?;
        command.args([
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{reference}^{{commit}}"),
        ]);
        let unknown = || {
            problem(format!(
                "{} has no branch, tag or commit '{reference}'",
                without_login(url)
            ))
        };
        self.run(command)?.map_err(|_| unknown())
    }

    /// A commit's `metadata.json`, or null if it has none.
    pub fn metadata(&self, url: &str, commit: &str) -> Result<Value> {
        let mut command = self.in_clone(url)?;
        command.args(["show", &format!("{commit}:metadata.json")]);
        let Ok(text) = self.run(command)? else {
            return Ok(Value::Null);
        };
        Value::from_json(&text).map_err(|why| {
            problem(format!(
                "the metadata.json of {} is not JSON: {why}",
                without_login(url)
            ))
        })
    }

    /// Writes the files of a branch, tag or commit into the folder.
    pub fn export(&self, url: &str, reference: &str, folder: &Path) -> Result<()> {
        let commit = self.commit_of(url, reference)?;
        std::fs::create_dir_all(folder).map_err(|error| files::unwritten(folder, error))?;
        let mut command = self.in_clone(url)?;
        command.current_dir(folder).args([
            "--work-tree=.",
            "checkout",
            "--quiet",
            &commit,
            "--",
            ".",
        ]);
        let checked_out = self.run(command)?;
        checked_out.map(drop).map_err(|why| {
            problem(format!(
                "{} cannot be checked out: {why}",
                without_login(url)
            ))
        })
    }

    /// A command for the clone of this repository, which is made if need be.
    fn in_clone(&self, url: &str) -> Result<Command> {
        let clone = self
            .scratch
            .join(format!("{:.16}.git", pki::sha256(url.as_bytes())));
        if !clone.exists() {
            let shown = without_login(url);
            let mut command = Command::new("git");
            // A login in the address goes through the environment, where other users cannot see it.
            if shown != url {
                command
                    .env("GIT_CONFIG_COUNT", "1")
                    .env("GIT_CONFIG_KEY_0", format!("url.{url}.insteadOf"))
                    .env("GIT_CONFIG_VALUE_0", &shown);
            }
            for name in ["http_proxy", "https_proxy"] {
                command.envs(self.proxy.as_ref().map(|proxy| (name, proxy)));
            }
            command.current_dir(self.scratch.with_file_name(""));
            command
                .args(["clone", "--bare", "--quiet", "--", &shown])
                .arg(&clone);
            self.run(command)?.map_err(|why| {
                problem(format!(
                    "{shown} cannot be cloned: {}",
                    why.replace(url, &shown)
                ))
            })?;
        }
        let mut command = Command::new("git");
        command.arg("--git-dir").arg(clone);
        Ok(command)
    }

    /// Returns what git has printed: as `Ok` if it succeeded, and else its complaint.
    fn run(&self, mut command: Command) -> Result<Result<String, String>> {
        let failed = |error: std::io::Error| problem(format!("git cannot be run: {error}"));
        let mut stdout = tempfile::tempfile().map_err(failed)?;
        let mut stderr = tempfile::tempfile().map_err(failed)?;
        command.env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null());
        command
            .stdout(stdout.try_clone().map_err(failed)?)
            .stderr(stderr.try_clone().map_err(failed)?);
        let mut child = command.spawn().map_err(failed)?;
        let deadline = Instant::now() + TIMEOUT;
        let status = loop {
            if let Some(status) = child.try_wait().map_err(failed)? {
                break status;
            }
            if self.stopping.is_cancelled() || Instant::now() > deadline {
                child.kill().and_then(|()| child.wait()).map_err(failed)?;
                let too_slow =
                    problem(format!("git did not finish within {} s", TIMEOUT.as_secs()));
                return Err(if self.stopping.is_cancelled() {
                    Error::interrupted()
                } else {
                    too_slow
                });
            }
            std::thread::sleep(Duration::from_millis(10));
        };
        let printed = if status.success() {
            &mut stdout
        } else {
            &mut stderr
        };
        let mut bytes = Vec::new();
        printed
            .rewind()
            .and_then(|()| printed.read_to_end(&mut bytes))
            .map_err(failed)?;
        let text = String::from_utf8_lossy(&bytes).trim().to_owned();
        Ok(if status.success() {
            Ok(text)
        } else {
            Err(text)
        })
    }
}
