//! SSH, in process.

mod algorithms;
mod config;
mod endpoint;
mod keys;
mod known_hosts;
mod login;
mod pattern;
mod revoked;
mod route;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use endpoint::Endpoint;
use known_hosts::{KnownHosts, Trust};
use russh::client::Handle;
use russh::keys::PublicKeyOrCertificate;
use russh::{ChannelMsg, Disconnect, Pty};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::connect_error;
use super::options::Options;
use super::pipe::{LAST_WORDS, Pipe, Stream};
use crate::base::error::{Error, Result};

/// The issue code for a server that allows no further session on a connection.
pub const NO_SESSION: &str = "NO_SESSION";
/// A silent host is given up after four of these.
const KEEPALIVE: Duration = Duration::from_secs(15);
/// As long as sshd waits.
const LOGIN_PATIENCE: Duration = Duration::from_secs(120);

/// What all connections share.
pub struct Client {
    project: PathBuf,
    config: OnceLock<config::Config>,
    known_hosts: KnownHosts,
    keyring: keys::Keyring,
    jumps: route::Jumps,
}

pub struct Connection {
    handle: Handle<Verifier>,
    pub user: String,
}

struct Verifier(Trust);

enum Failure {
    Ssh(russh::Error),
    /// Dialling again would not help.
    Final(Error),
}

impl From<russh::Error> for Failure {
    fn from(error: russh::Error) -> Failure {
        Failure::Ssh(error)
    }
}

impl std::fmt::Debug for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Failure::Ssh(error) => write!(f, "{error}"),
            Failure::Final(error) => write!(f, "{error}"),
        }
    }
}

impl russh::client::Handler for Verifier {
    type Error = Failure;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, Failure> {
        self.0.check(key).map(|()| true).map_err(Failure::Final)
    }
}

impl Client {
    pub fn new(project: &Path) -> Client {
        let (known_hosts, keyring, jumps) = Default::default();
        Client {
            project: project.into(),
            config: OnceLock::new(),
            known_hosts,
            keyring,
            jumps,
        }
    }

    pub async fn connect(&self, host: &str, options: &Options) -> Result<Connection> {
        self.connect_through(host, options, &[]).await
    }

    /// `behind` lists the jump hosts that wait for this connection.
    async fn connect_through(
        &self,
        host: &str,
        options: &Options,
        behind: &[String],
    ) -> Result<Connection> {
        let config = options
            .load_config
            .then(|| self.config.get_or_init(config::Config::load));
        let settings = config
            .map(|config| config.settings(host, options.user.as_deref()))
            .unwrap_or_default();
        let endpoint = Endpoint::new(host, options, &settings, &self.project)?;
        let mut handle = self.handshake(&endpoint, options, behind).await?;
        let slow = || {
            connect_error(
                "AUTH_ERROR",
                format!("gave up waiting for {endpoint} to accept the login"),
            )
        };
        timeout(
            LOGIN_PATIENCE,
            login::log_in(&mut handle, &endpoint, &self.keyring),
        )
        .await
        .map_err(|_| slow())??;
        log::debug!("logged in to {endpoint} as {}", endpoint.user);
        Ok(Connection {
            handle,
            user: endpoint.user,
        })
    }

    /// A busy sshd drops connections before the login (MaxStartups), so those are dialled again.
    async fn handshake(
        &self,
        endpoint: &Endpoint,
        options: &Options,
        behind: &[String],
    ) -> Result<Handle<Verifier>> {
        let trust = self.known_hosts.trust(endpoint)?;
        let config = Arc::new(russh::client::Config {
            preferred: algorithms::preferred(options, &trust)?,
            keepalive_interval: Some(KEEPALIVE),
            // The only limit on a write that blocks. Answers to keepalives reset it.
            inactivity_timeout: Some(KEEPALIVE * 5),
            ..Default::default()
        });
        let unreachable = |why: String| {
            connect_error(
                "CONNECT_ERROR",
                format!("cannot connect to {endpoint}: {why}"),
            )
        };
        let way = route::Way::prepare(self, endpoint, options, behind).await?;
        let deadline = Instant::now() + options.connect_timeout();
        let mut pause = Duration::from_millis(20);
        loop {
            let attempt = async {
                let stream = way
                    .dial(endpoint)
                    .await
                    .map_err(|why| Failure::Final(unreachable(why)))?;
                russh::client::connect_stream(config.clone(), stream, Verifier(trust.clone())).await
            };
            match timeout_at(deadline, attempt).await {
                Ok(Ok(handle)) => {
                    way.keep();
                    return Ok(handle);
                }
                Ok(Err(Failure::Final(error))) => return Err(error),
                Ok(Err(Failure::Ssh(error)))
                    if is_drop(&error)
                        && way.may_redial()
                        && Instant::now() + pause * 2 < deadline => {}
                Ok(Err(Failure::Ssh(russh::Error::NoCommonAlgo { kind, theirs, .. }))) => {
                    let option = algorithms::option(kind);
                    let problem = unreachable(format!(
                        "no algorithm in common: it offers only {}",
                        theirs.join(", ")
                    ));
                    return Err(
                        problem.hint(format!("add one of them to {option}, or set native-ssh"))
                    );
                }
                Ok(Err(Failure::Ssh(error))) => return Err(unreachable(way.explain(error).await)),
                Err(_) => {
                    let problem = unreachable(format!(
                        "no answer in {} s",
                        options.connect_timeout().as_secs()
                    ));
                    return Err(problem
                        .hint("check that the host is up; for a slow one, raise connect-timeout"));
                }
            }
            tokio::time::sleep(
                pause.mul_f32(1.0 + f32::from(crate::base::random::bytes::<1>()[0]) / 256.0),
            )
            .await;
            pause = (pause * 2).min(Duration::from_millis(500));
        }
    }
}

fn is_drop(error: &russh::Error) -> bool {
    matches!(
        error,
        russh::Error::IO(_) | russh::Error::Disconnect | russh::Error::HUP | russh::Error::Version
    )
}

impl Connection {
    pub fn is_closed(&self) -> bool {
        self.handle.is_closed()
    }

    pub async fn spawn(&self, command: &str, terminal: bool) -> Result<Pipe> {
        let failed = |error: russh::Error| match error {
            russh::Error::ChannelOpenFailure(_) => {
                connect_error(NO_SESSION, "sshd refuses to open a session")
                    .hint("look at its MaxSessions")
            }
            other => connect_error("CONNECT_ERROR", format!("the connection was lost: {other}")),
        };
        let (mut incoming, outgoing) = self
            .handle
            .channel_open_session()
            .await
            .map_err(failed)?
            .split();
        if terminal {
            outgoing
                .request_pty(true, "dumb", 200, 50, 0, 0, &[(Pty::ECHO, 0)])
                .await
                .map_err(failed)?;
        }
        outgoing.exec(true, command).await.map_err(failed)?;
        let (pipe, feed) = Pipe::new(Box::new(outgoing.make_writer()));
        tokio::spawn(async move {
            let mut deadline = None;
            loop {
                let message = tokio::select! {
                    message = incoming.wait() => message,
                    () = feed.closed() => None,
                    () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => None,
                };
                match message {
                    Some(ChannelMsg::Data { data }) => feed.put(Stream::Out, &data).await,
                    Some(ChannelMsg::ExtendedData { data, .. }) => {
                        feed.put(Stream::Err, &data).await
                    }
                    Some(ChannelMsg::ExitStatus { .. } | ChannelMsg::ExitSignal { .. }) => {
                        deadline = Some(Instant::now() + LAST_WORDS)
                    }
                    Some(ChannelMsg::Failure | ChannelMsg::Close) | None => break,
                    Some(_) => {}
                }
            }
            // Dropping a channel does not close it, and one that nobody reads stalls the whole connection.
            drop((incoming, feed));
            let _ = outgoing.eof().await;
            let _ = outgoing.close().await;
        });
        Ok(pipe)
    }

    pub async fn close(&self) {
        let _ = timeout(
            Duration::from_secs(1),
            self.handle.disconnect(Disconnect::ByApplication, "", ""),
        )
        .await;
    }
}
