//! One host's connection, and the shells on it that steps borrow.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::link::Link;
use super::options::Options;
use super::quote::quote;
use super::shell::Shell;
use super::{Transports, ssh, start};
use crate::error::Result;
use crate::lock::Locked;

/// A session that has just closed still counts against MaxSessions for a moment.
const SESSION_PATIENCE: Duration = Duration::from_secs(3);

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
        Link::open(&self.transport, &self.options, &transports.ssh, &transports.project).await.map(Arc::new)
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
    pub async fn lend(self: &Arc<Host>, transports: &Transports, run_as: Option<&str>) -> Result<Lease> {
        let link = self.link(transports).await?;
        let user =
            run_as.or(self.options.run_as.as_deref()).filter(|user| !user.is_empty() && Some(*user) != link.user());
        let mut deadline = Instant::now() + SESSION_PATIENCE;
        loop {
            let mut lease = Lease { host: self.clone(), shell: self.take_idle(|shell| shell.user.as_deref() == user) };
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
            if let Some(other) = self.take_idle(|shell| shell.user.as_deref() != user) {
                other.close().await;
                deadline = Instant::now() + SESSION_PATIENCE;
            }
            tokio::time::sleep(Duration::from_millis(if others == 0 { 25 } else { 200 })).await;
        }
    }

    async fn start(&self, link: &Link, user: Option<&str>) -> Result<Shell> {
        Ok(Shell::new(start::shell(link, &self.options, user).await?, link, self.options.clone(), user))
    }

    fn take_idle(&self, wanted: impl Fn(&Shell) -> bool) -> Option<Shell> {
        let mut idle = self.idle.locked();
        idle.retain(|shell| !shell.pipe.output.is_closed());
        let mut shell = idle.iter().rposition(wanted).map(|at| idle.remove(at))?;
        shell.pipe.mute(false);
        Some(shell)
    }

    /// Runs code beside a busy shell, through a second connection if the first allows no more sessions.
    async fn beside(&self, busy: &Shell, code: &str, transports: &Transports) -> Result<i32> {
        let (mut link, user) = (self.link(transports).await?, busy.user.as_deref());
        let mut shell = match self.start(&link, user).await {
            Err(error) if error.has_code(ssh::NO_SESSION) => {
                link = self.connect(transports).await?;
                self.start(&link, user).await?
            }
            started => started?,
        };
        let status = shell.step(code, &mut |_, _| {}).await;
        shell.close().await;
        status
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
    /// Ends the step that is running, with every process in its group. Tells whether that is certain.
    pub async fn kill(mut self, transports: &Transports) -> bool {
        let cleanup = self
            .folder
            .as_deref()
            .filter(|_| self.options.cleanup)
            .map(|folder| format!("rm -rf -- {}", quote(folder)));
        let code = format!(
            "kb_group={pid} kb_own=; {{ read -r _ _ _ _ kb_group _ </proc/{pid}/stat; read -r _ _ _ _ kb_own _ </proc/$$/stat; }} 2>/dev/null
            [ \"$kb_group\" -gt 1 ] && [ \"$kb_group\" != \"$kb_own\" ] && kill -HUP {pid} && {{
              kill -TERM \"-$kb_group\"
              for _ in 1 2 3 4 5 6 7 8 9 10; do kill -0 \"-$kb_group\" || break; sleep 0.2; done
              kill -KILL \"-$kb_group\"; {}; :
            }}",
            cleanup.as_deref().unwrap_or(":"),
            pid = self.pid,
        );
        // Closing a channel kills nothing, so a second shell has to do it.
        self.pipe.mute(true);
        let patience = self.options.connect_timeout() + Duration::from_secs(5);
        matches!(tokio::time::timeout(patience, self.host.beside(&self, &code, transports)).await, Ok(Ok(0)))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(mut shell) = self.shell.take().filter(|shell| shell.settled) {
            shell.pipe.mute(true);
            self.host.idle.locked().push(shell);
        }
        self.host.lent.fetch_sub(1, Ordering::SeqCst);
    }
}

impl std::ops::Deref for Lease {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        self.shell.as_ref().expect("a lease is handed out only with a shell")
    }
}

impl std::ops::DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Shell {
        self.shell.as_mut().expect("a lease is handed out only with a shell")
    }
}
