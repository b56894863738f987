//! SSH, in process.

mod algorithms;
mod config;
mod endpoint;
mod keys;
mod known_hosts;
mod known_hosts_file;
mod login;
mod pattern;
mod revoked;
mod route;
mod tokens;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use endpoint::Endpoint;
use known_hosts::{KnownHosts, Trust};
use russh::client::Handle;
use russh::keys::PublicKeyOrCertificate;
use russh::{ChannelMsg, ChannelReadHalf, Disconnect, Pty};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::options::Options;
use super::pipe::{DRAIN_TIMEOUT, Feed, Pipe, Stream};
use super::{codes, connect_error};
use crate::base::error::{Error, Result};

/// The time between keepalives. A silent host is given up after four.
const KEEPALIVE: Duration = Duration::from_secs(15);
/// As long as sshd waits for a login.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(120);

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
        Client {
            project: project.into(),
            config: OnceLock::new(),
            known_hosts: KnownHosts::default(),
            keyring: keys::Keyring::default(),
            jumps: route::Jumps::default(),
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
        let settings = if options.load_config {
            let config = self.config.get_or_init(config::Config::load);
            config.settings(host, options.user.as_deref())
        } else {
            config::Settings::default()
        };
        let endpoint = Endpoint::new(host, options, &settings, &self.project)?;
        let mut handle = self.handshake(&endpoint, options, behind).await?;
        let login = login::log_in(&mut handle, &endpoint, &self.keyring);
        let Ok(logged_in) = timeout(LOGIN_TIMEOUT, login).await else {
            let why = format!("gave up waiting for {endpoint} to accept the login");
            return Err(connect_error(codes::AUTH_ERROR, why));
        };
        logged_in?;
        log::debug!("logged in to {endpoint} as {}", endpoint.user);
        Ok(Connection {
            handle,
            user: endpoint.user,
        })
    }

    /// Dials the host and checks its key. A connection that is dropped is dialled again, because a
    /// busy sshd drops some before the login (MaxStartups).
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
            // A host sends at most this much in a round trip. It waits in the network, not here.
            window_size: 16 << 20,
            ..Default::default()
        });
        let unreachable = |why: String| {
            connect_error(
                codes::CONNECT_ERROR,
                format!("cannot connect to {endpoint}: {why}"),
            )
        };
        let dialer = route::Dialer::prepare(self, endpoint, options, behind).await?;
        let deadline = Instant::now() + options.connect_timeout();
        let mut pause = Duration::from_millis(20);
        loop {
            let attempt = async {
                let stream = dialer
                    .dial(endpoint)
                    .await
                    .map_err(|why| Failure::Final(unreachable(why)))?;
                russh::client::connect_stream(config.clone(), stream, Verifier(trust.clone())).await
            };
            match timeout_at(deadline, attempt).await {
                Ok(Ok(handle)) => {
                    dialer.keep();
                    return Ok(handle);
                }
                Ok(Err(Failure::Final(error))) => return Err(error),
                Ok(Err(Failure::Ssh(error)))
                    if is_drop(&error)
                        && dialer.may_redial()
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
                Ok(Err(Failure::Ssh(error))) => {
                    return Err(unreachable(dialer.explain(error).await));
                }
                Err(_) => {
                    let problem = unreachable(format!(
                        "no answer in {} s",
                        options.connect_timeout().as_secs()
                    ));
                    return Err(problem
                        .hint("check that the host is up; for a slow one, raise connect-timeout"));
                }
            }
            let jitter = f32::from(crate::base::random::bytes::<1>()[0]) / 256.0;
            tokio::time::sleep(pause.mul_f32(1.0 + jitter)).await;
            pause = (pause * 2).min(Duration::from_millis(500));
        }
    }
}

/// Passes a channel's output to `feed`, until the channel or the pipe closes, or shortly after
/// the program has ended. `open_requests` counts the requests that the server has yet to answer.
async fn forward_output(mut incoming: ChannelReadHalf, feed: Feed, mut open_requests: u8) {
    let mut deadline = None;
    loop {
        let expiry = deadline.unwrap_or_else(Instant::now);
        let message = tokio::select! {
            message = incoming.wait() => message,
            () = feed.closed() => None,
            () = sleep_until(expiry), if deadline.is_some() => None,
        };
        match message {
            Some(ChannelMsg::Data { data }) => feed.put(Stream::Out, &data).await,
            Some(ChannelMsg::ExtendedData { data, .. }) => feed.put(Stream::Err, &data).await,
            Some(ChannelMsg::ExitStatus { .. } | ChannelMsg::ExitSignal { .. }) => {
                deadline = Some(Instant::now() + DRAIN_TIMEOUT)
            }
            Some(ChannelMsg::Success) => open_requests = open_requests.saturating_sub(1),
            Some(ChannelMsg::Close) | None if open_requests > 0 => return feed.end_unstarted(),
            Some(ChannelMsg::Failure | ChannelMsg::Close) | None => break,
            Some(_) => {}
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
                connect_error(codes::NO_SESSION, "sshd refuses to open a session")
                    .hint("look at its MaxSessions")
            }
            other => connect_error(
                codes::CONNECT_ERROR,
                format!("the connection was lost: {other}"),
            ),
        };
        let channel = self.handle.channel_open_session().await.map_err(failed)?;
        let (incoming, outgoing) = channel.split();
        if terminal {
            outgoing
                .request_pty(true, "dumb", 200, 50, 0, 0, &[(Pty::ECHO, 0)])
                .await
                .map_err(failed)?;
        }
        outgoing.exec(true, command).await.map_err(failed)?;
        let (pipe, feed) = Pipe::new(Box::new(outgoing.make_writer()));
        tokio::spawn(async move {
            forward_output(incoming, feed, if terminal { 2 } else { 1 }).await;
            // Dropping a channel does not close it, and one that nobody reads stalls the whole
            // connection.
            let _ = outgoing.eof().await;
            let _ = outgoing.close().await;
        });
        Ok(pipe)
    }

    pub async fn close(&self) {
        let disconnect = self.handle.disconnect(Disconnect::ByApplication, "", "");
        let _ = timeout(Duration::from_secs(1), disconnect).await;
    }
}
