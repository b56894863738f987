//! One host's connection, and the shells on it that steps borrow.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::link::Link;
use super::options::Options;
use super::quote::quote;
use super::shell::Shell;
use super::stop::{Stop, stop};
use super::{Transports, ssh, start};
use crate::base::error::Result;
use crate::base::mutex::Locked;

/// A session that has just closed still counts against MaxSessions for a moment.
const SESSION_PATIENCE: Duration = Duration::from_secs(3);
/// Spent shells are kept, because what their steps left running may need their scripts. sshd allows 10 sessions.
const MOST_SPENT: usize = 4;

pub struct Host {
    transport: String,
    options: Arc<Options>,
    link: tokio::sync::Mutex<Option<Arc<Link>>>,
    idle: Mutex<Vec<Shell>>,
    lent: AtomicUsize,
}

/// A borrowed shell. It goes back when dropped, unless a step was left unfinished in it.
pub struct Lease {
    host: Arc<Host>,
    shell: Option<Shell>,
}

impl Host {
    pub fn new(transport: &str, options: Options) -> Host {
        let (transport, options) = (transport.to_owned(), Arc::new(options));
        Host {
            transport,
            options,
            link: tokio::sync::Mutex::default(),
            idle: Mutex::default(),
            lent: AtomicUsize::new(0),
        }
    }

    async fn connect(&self, transports: &Transports) -> Result<Arc<Link>> {
        Link::open(
            &self.transport,
            &self.options,
            &transports.ssh,
            &transports.project,
        )
        .await
        .map(Arc::new)
    }

    async fn link(&self, transports: &Transports) -> Result<Arc<Link>> {
        let mut link = self.link.lock().await;
        let open = match link.take().filter(|link| !link.is_closed()) {
            Some(open) => open,
            None => self.connect(transports).await?,
        };
        Ok(link.insert(open).clone())
    }

    /// An idle shell of that user, or a new one. Where sshd allows no more sessions, it waits for one.
    pub async fn lend(
        self: &Arc<Host>,
        transports: &Transports,
        run_as: Option<&str>,
    ) -> Result<Lease> {
        let link = self.link(transports).await?;
        let user = run_as
            .or(self.options.run_as.as_deref())
            .filter(|user| !user.is_empty() && Some(*user) != link.user());
        let is_fit = |shell: &Shell| shell.user.as_deref() == user && !shell.spent;
        let mut deadline = Instant::now() + SESSION_PATIENCE;
        loop {
            let mut lease = Lease {
                host: self.clone(),
                shell: self.take_idle(is_fit),
            };
            let others = self.lent.fetch_add(1, Ordering::SeqCst);
            if lease.shell.is_some() {
                return Ok(lease);
            }
            match self.start(&link, user).await {
                Ok(shell) => {
                    lease.shell = Some(shell);
                    return Ok(lease);
                }
                Err(error) if !error.has_code(ssh::NO_SESSION) => return Err(error),
                Err(_) if others > 0 => deadline = Instant::now() + SESSION_PATIENCE,
                Err(error) if Instant::now() > deadline => return Err(error.code("EXEC_ERROR")),
                Err(_) => {}
            }
            drop(lease);
            if let Some(other) = self.take_idle(|shell| !is_fit(shell)) {
                other.close().await;
                deadline = Instant::now() + SESSION_PATIENCE;
            }
            tokio::time::sleep(Duration::from_millis(if others == 0 { 25 } else { 200 })).await;
        }
    }

    async fn start(&self, link: &Link, user: Option<&str>) -> Result<Shell> {
        Ok(Shell::new(
            start::shell(link, &self.options, user).await?,
            link,
            self.options.clone(),
            user,
        ))
    }

    fn take_idle(&self, wanted: impl Fn(&Shell) -> bool) -> Option<Shell> {
        let mut idle = self.idle.locked();
        idle.retain(|shell| !shell.pipe.output.is_closed());
        let mut shell = idle.iter().rposition(wanted).map(|at| idle.remove(at))?;
        shell.pipe.mute(false);
        Some(shell)
    }

    /// Stops a busy shell's step, through a second connection if the first allows no more sessions.
    async fn stop(&self, busy: &Shell, transports: &Transports) -> Result<Stop> {
        let (mut link, user) = (self.link(transports).await?, busy.user.as_deref());
        let mut shell = match self.start(&link, user).await {
            Err(error) if error.has_code(ssh::NO_SESSION) => {
                link = self.connect(transports).await?;
                self.start(&link, user).await?
            }
            started => started?,
        };
        let seen = stop(&mut shell, busy).await?;
        // A shell that was killed has not cleaned up.
        let folder = busy
            .folder
            .as_deref()
            .filter(|_| self.options.cleanup)
            .map(quote);
        let folders: Vec<String> = folder
            .into_iter()
            .chain(busy.relay.as_ref().map(|it| it.folder.clone()))
            .collect();
        shell
            .step(&format!("rm -rf -- {}", folders.join(" ")), &mut |_, _| {})
            .await?;
        shell.close().await;
        Ok(seen)
    }

    pub async fn close(&self) {
        let shells: Vec<Shell> = std::iter::from_fn(|| self.take_idle(|_| true)).collect();
        futures::future::join_all(shells.into_iter().map(Shell::close)).await;
        if let Some(Link::Ssh(connection)) = self.link.lock().await.take().as_deref() {
            connection.close().await;
        }
    }
}

impl Lease {
    /// Ends the step that is running, and says what was seen of that.
    pub async fn stop(mut self, transports: &Transports) -> Stop {
        // Closing a channel kills nothing, so a second shell has to do it.
        self.pipe.mute(true);
        self.spent = true;
        let patience = self.options.connect_timeout() + Duration::from_secs(20);
        let seen = tokio::time::timeout(patience, self.host.stop(&self, transports)).await;
        seen.ok().and_then(Result::ok).unwrap_or(Stop::Unsure)
    }

    /// Gives the shell back after a step that has ended.
    pub async fn release(mut self) {
        self.recover().await;
        let host = self.host.clone();
        let is_crowded = host
            .idle
            .locked()
            .iter()
            .filter(|shell| shell.spent)
            .count()
            >= MOST_SPENT;
        if let Some(earlier) = host.take_idle(|shell| is_crowded && self.spent && shell.spent) {
            earlier.close().await;
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(mut shell) = self.shell.take().filter(|shell| shell.settled) {
            shell.pipe.mute(true);
            shell.paced = false;
            self.host.idle.locked().push(shell);
        }
        self.host.lent.fetch_sub(1, Ordering::SeqCst);
    }
}

impl std::ops::Deref for Lease {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        self.shell
            .as_ref()
            .expect("a lease is handed out only with a shell")
    }
}

impl std::ops::DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Shell {
        self.shell
            .as_mut()
            .expect("a lease is handed out only with a shell")
    }
}
