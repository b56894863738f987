//! One host's connection, and the shells on it that steps borrow.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::link::Link;
use super::options::Options;
use super::quote::quote;
use super::shell::Shell;
use super::stop::{Stop, stop};
use super::{Transports, codes, start};
use crate::base::error::Result;
use crate::base::mutex::Locked;

/// How long a refused session is retried. One that has just closed still counts against
/// MaxSessions for a moment.
const SESSION_TIMEOUT: Duration = Duration::from_secs(3);
/// How many spent shells are kept, because what their steps left running may need their scripts.
/// sshd allows 10 sessions.
const MAX_SPENT: usize = 4;

/// How many sessions are opened for one shell. Dropbear up to 2024.86 closes a new session if the
/// program of another one ends at that moment.
const START_ATTEMPTS: usize = 5;

pub struct ShellPool {
    transport: String,
    options: Arc<Options>,
    link: tokio::sync::Mutex<Option<Arc<Link>>>,
    idle: Mutex<Vec<Shell>>,
    lent: AtomicUsize,
}

/// A borrowed shell. It goes back when dropped, unless a step was left unfinished in it.
pub struct BorrowedShell {
    pool: Arc<ShellPool>,
    /// `None` only while the shell is being started, and once it has gone back.
    shell: Option<Shell>,
}

impl ShellPool {
    pub fn new(transport: &str, options: Options) -> ShellPool {
        ShellPool {
            transport: transport.to_owned(),
            options: Arc::new(options),
            link: tokio::sync::Mutex::default(),
            idle: Mutex::default(),
            lent: AtomicUsize::new(0),
        }
    }

    async fn connect(&self, transports: &Transports) -> Result<Arc<Link>> {
        let Transports { ssh, project, .. } = transports;
        let link = Link::open(&self.transport, &self.options, ssh, project).await?;
        Ok(Arc::new(link))
    }

    /// The host's connection. It is opened if there is none, or if the last one has closed.
    async fn link(&self, transports: &Transports) -> Result<Arc<Link>> {
        let mut link = self.link.lock().await;
        let open = match link.take().filter(|link| !link.is_closed()) {
            Some(open) => open,
            None => self.connect(transports).await?,
        };
        *link = Some(open.clone());
        Ok(open)
    }

    /// Lends an idle shell of that user, or starts a new one. Where sshd allows no more sessions,
    /// it waits for one.
    pub async fn lend(
        self: &Arc<ShellPool>,
        transports: &Transports,
        run_as: Option<&str>,
    ) -> Result<BorrowedShell> {
        let link = self.link(transports).await?;
        let user = run_as
            .or(self.options.run_as.as_deref())
            .filter(|user| !user.is_empty() && Some(*user) != link.user());
        let is_fit = |shell: &Shell| shell.user.as_deref() == user && !shell.spent;
        let mut deadline = Instant::now() + SESSION_TIMEOUT;
        loop {
            let mut borrowed = BorrowedShell {
                pool: self.clone(),
                shell: self.take_idle(is_fit),
            };
            let others_lent = self.lent.fetch_add(1, Ordering::SeqCst);
            if borrowed.shell.is_some() {
                return Ok(borrowed);
            }
            match self.start(transports, user).await {
                Ok(shell) => {
                    borrowed.shell = Some(shell);
                    return Ok(borrowed);
                }
                Err(error) if !error.has_code(codes::NO_SESSION) => return Err(error),
                // Another step will give its shell back, however long that takes.
                Err(_) if others_lent > 0 => deadline = Instant::now() + SESSION_TIMEOUT,
                Err(error) if Instant::now() > deadline => {
                    return Err(error.code(codes::EXEC_ERROR));
                }
                Err(_) => {}
            }
            drop(borrowed);
            // Free a session by closing an idle shell that this step cannot use.
            if let Some(other) = self.take_idle(|shell| !is_fit(shell)) {
                other.close().await;
                deadline = Instant::now() + SESSION_TIMEOUT;
            }
            let pause = if others_lent == 0 { 25 } else { 200 };
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }

    /// Starts a shell on the host's connection, which a dropped session may have closed.
    async fn start(&self, transports: &Transports, user: Option<&str>) -> Result<Shell> {
        let mut attempts = 1;
        loop {
            let link = self.link(transports).await?;
            match self.start_on(&link, user).await {
                Err(error) if !error.has_code(codes::SESSION_DROPPED) => return Err(error),
                Err(error) if attempts == START_ATTEMPTS => {
                    return Err(error.code(codes::EXEC_ERROR));
                }
                Err(_) => attempts += 1,
                Ok(shell) => return Ok(shell),
            }
        }
    }

    async fn start_on(&self, link: &Link, user: Option<&str>) -> Result<Shell> {
        let started = start::shell(link, &self.options, user).await?;
        Ok(Shell::new(started, link, self.options.clone(), user))
    }

    fn take_idle(&self, wanted: impl Fn(&Shell) -> bool) -> Option<Shell> {
        let mut idle = self.idle.locked();
        idle.retain(|shell| !shell.pipe.output.is_closed());
        let index = idle.iter().rposition(wanted)?;
        let mut shell = idle.remove(index);
        shell.pipe.mute(false);
        Some(shell)
    }

    /// Stops a busy shell's step, through a second connection if the first allows no more sessions.
    async fn stop(&self, busy: &Shell, transports: &Transports) -> Result<Stop> {
        let user = busy.user.as_deref();
        let second_link;
        let mut shell = match self.start(transports, user).await {
            Err(error) if error.has_code(codes::NO_SESSION) => {
                second_link = self.connect(transports).await?;
                self.start_on(&second_link, user).await?
            }
            started => started?,
        };
        let outcome = stop(&mut shell, busy).await?;
        // Remove the busy shell's folders, because a shell that was killed has not cleaned up.
        let mut folders = Vec::new();
        if let Some(folder) = &busy.folder
            && self.options.cleanup
        {
            folders.push(quote(folder));
        }
        if let Some(relay) = &busy.relay {
            folders.push(relay.folder.clone());
        }
        let remove = format!("rm -rf -- {}", folders.join(" "));
        shell.step(&remove, &mut |_, _| {}).await?;
        shell.close().await;
        Ok(outcome)
    }

    pub async fn close(&self) {
        let mut closing = Vec::new();
        while let Some(shell) = self.take_idle(|_| true) {
            closing.push(shell.close());
        }
        futures::future::join_all(closing).await;
        if let Some(Link::Ssh(connection)) = self.link.lock().await.take().as_deref() {
            connection.close().await;
        }
    }
}

impl BorrowedShell {
    /// Stops the running step, and returns whether its processes were seen to end.
    pub async fn stop(mut self, transports: &Transports) -> Stop {
        // Closing a channel kills nothing, so a second shell has to do it.
        self.pipe.mute(true);
        self.spent = true;
        let timeout = self.options.connect_timeout() + Duration::from_secs(20);
        match tokio::time::timeout(timeout, self.pool.stop(&self, transports)).await {
            Ok(Ok(outcome)) => outcome,
            _ => Stop::Unsure,
        }
    }

    /// Gives the shell back after its step has ended. If the shell is spent and the pool has
    /// enough spent shells already, one of those is closed.
    pub async fn release(mut self) {
        self.recover().await;
        if !self.spent {
            return;
        }
        let is_spent = |shell: &Shell| shell.spent;
        let spent = self
            .pool
            .idle
            .locked()
            .iter()
            .filter(|it| is_spent(it))
            .count();
        if spent >= MAX_SPENT
            && let Some(earlier) = self.pool.take_idle(is_spent)
        {
            earlier.close().await;
        }
    }
}

impl Drop for BorrowedShell {
    fn drop(&mut self) {
        if let Some(mut shell) = self.shell.take().filter(|shell| shell.is_between_steps) {
            shell.pipe.mute(true);
            shell.paced = false;
            self.pool.idle.locked().push(shell);
        }
        self.pool.lent.fetch_sub(1, Ordering::SeqCst);
    }
}

impl std::ops::Deref for BorrowedShell {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        self.shell
            .as_ref()
            .expect("the shell is set before it is lent")
    }
}

impl std::ops::DerefMut for BorrowedShell {
    fn deref_mut(&mut self) -> &mut Shell {
        self.shell
            .as_mut()
            .expect("the shell is set before it is lent")
    }
}
