//! The byte stream under a connection: TCP, a jump host's tunnel, or a ProxyCommand.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::endpoint::{Endpoint, Route};
use super::{Client, Connection};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::engine::inventory::uri::{Uri, without_password};
use crate::engine::transport::options::Options;
use crate::engine::transport::{connect_error, tail};

const MOST_HOPS: usize = 8;
const HEAD_START: Duration = Duration::from_millis(250);
/// The hosts behind a jump host share one failure, instead of each waiting for its own.
const FAILURE_MEMORY: Duration = Duration::from_secs(2);

type Jump = tokio::sync::Mutex<Option<(Result<Arc<Connection>>, Instant)>>;

/// One connection to each jump host, shared by everything behind it.
#[derive(Default)]
pub struct Jumps(Mutex<HashMap<String, Arc<Jump>>>);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub enum Way {
    Direct,
    Jump(Arc<Connection>),
    /// The command, and the process that runs it.
    Command(String, Box<Mutex<Option<Child>>>),
}

impl Way {
    pub async fn prepare(
        client: &Client,
        endpoint: &Endpoint,
        options: &Options,
        behind: &[String],
    ) -> Result<Way> {
        Ok(match &endpoint.route {
            Route::Direct => Way::Direct,
            Route::Command(command) => Way::Command(command.clone(), Box::default()),
            // `Host *` with a ProxyJump also matches the jump host itself, which is reached directly.
            Route::Jump(hops) if behind.last() == Some(hops) => Way::Direct,
            Route::Jump(hops) => Way::Jump(Box::pin(jump(client, hops, options, behind)).await?),
        })
    }

    pub async fn dial(&self, endpoint: &Endpoint) -> Result<Box<dyn Duplex>, String> {
        match self {
            Way::Direct => {
                let stream = connect(&endpoint.host, endpoint.port)
                    .await
                    .map_err(|error| error.to_string())?;
                // Without this, each small step waits for a delayed acknowledgement.
                stream
                    .set_nodelay(true)
                    .map_err(|error| error.to_string())?;
                Ok(Box::new(stream))
            }
            Way::Jump(jump) => {
                let opened = jump
                    .handle
                    .channel_open_direct_tcpip(&endpoint.host, endpoint.port.into(), "127.0.0.1", 0)
                    .await;
                Ok(Box::new(
                    opened
                        .map_err(|error| format!("the jump host cannot reach it: {error}"))?
                        .into_stream(),
                ))
            }
            Way::Command(line, running) => {
                let mut command = Command::new("sh");
                command
                    .args(["-c", &format!("exec {line}")])
                    .kill_on_drop(true);
                command
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::piped());
                let mut child = command
                    .process_group(0)
                    .spawn()
                    .map_err(|error| format!("ProxyCommand: {error}"))?;
                let (output, input) = child
                    .stdout
                    .take()
                    .zip(child.stdin.take())
                    .ok_or("ProxyCommand has no streams")?;
                *running.locked() = Some(child);
                Ok(Box::new(tokio::io::join(output, input)))
            }
        }
    }

    /// A command may do anything, such as ask for a one-time code, so it runs once.
    pub fn may_redial(&self) -> bool {
        !matches!(self, Way::Command(..))
    }

    pub async fn explain(&self, error: russh::Error) -> String {
        let Way::Command(_, running) = self else {
            return error.to_string();
        };
        let (stderr, mut said) = (
            running
                .locked()
                .as_mut()
                .and_then(|child| child.stderr.take()),
            String::new(),
        );
        if let Some(stderr) = stderr {
            let _ = tokio::time::timeout(
                Duration::from_secs(1),
                stderr.take(4096).read_to_string(&mut said),
            )
            .await;
        }
        format!("its ProxyCommand failed ({error}): {}", tail(&said))
    }

    /// Lets a ProxyCommand live on, where dropping the way kills it. If it chatters, it must neither
    /// block on its stderr nor die of a closed one.
    pub fn keep(&self) {
        if let Way::Command(_, running) = self
            && let Some(child) = running.locked().take()
        {
            tokio::spawn(child.wait_with_output());
        }
    }
}

/// Each further address of the name is tried a moment later, so that a dead IPv6 address does not hide IPv4.
async fn connect(host: &str, port: u16) -> std::io::Result<TcpStream> {
    let attempt = |(turn, address)| {
        Box::pin(async move {
            if turn > 0 {
                tokio::time::sleep(HEAD_START * turn).await;
            }
            TcpStream::connect(address).await
        })
    };
    let attempts: Vec<_> = (0..)
        .zip(tokio::net::lookup_host((host, port)).await?)
        .map(attempt)
        .collect();
    if attempts.is_empty() {
        return Err(std::io::Error::other("the name has no address"));
    }
    futures::future::select_ok(attempts)
        .await
        .map(|(stream, _)| stream)
}

/// A jump host gets the target's key and host key policy, but neither its user nor its password.
async fn jump(
    client: &Client,
    hops: &str,
    target: &Options,
    behind: &[String],
) -> Result<Arc<Connection>> {
    if behind.len() >= MOST_HOPS || behind.iter().any(|earlier| earlier == hops) {
        return Err(connect_error(
            "CONNECT_ERROR",
            format!("the jump hosts form a loop, or there are more than {MOST_HOPS}"),
        ));
    }
    let (earlier, last) = hops
        .rsplit_once(',')
        .map_or((None, hops), |(earlier, last)| {
            (Some(earlier.to_owned()), last)
        });
    let Uri {
        user,
        password,
        host,
        port,
        ..
    } = Uri::parse(last.trim())?;
    let options = Options {
        user,
        password,
        port,
        proxyjump: earlier,
        private_key: target.private_key.clone(),
        host_key_check: target.host_key_check,
        host_key: target.proxyjump_host_key.clone(),
        connect_timeout: target.connect_timeout,
        load_config: target.load_config,
        ..Options::default()
    };
    let key = format!(
        "{hops} {:?} {:?} {}",
        target.host_key_check, target.proxyjump_host_key, target.load_config
    );
    let shared = client.jumps.0.locked().entry(key).or_default().clone();
    let mut shared = shared.lock().await;
    match &*shared {
        Some((Ok(open), _)) if !open.is_closed() => return Ok(open.clone()),
        Some((Err(error), when)) if when.elapsed() < FAILURE_MEMORY => return Err(error.clone()),
        _ => {}
    }
    let opened = client
        .connect_through(
            &host.unwrap_or_default(),
            &options,
            &[behind, &[hops.to_owned()]].concat(),
        )
        .await;
    let opened = opened
        .map(Arc::new)
        .map_err(|error| error.within(format!("jump host {}", without_password(last))));
    shared.insert((opened, Instant::now())).0.clone()
}
