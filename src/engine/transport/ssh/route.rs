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
use crate::engine::transport::{codes, connect_error, tail};

const MAX_HOPS: usize = 8;
/// How long each address of a name is tried before the next one is tried as well.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long a failure to reach a jump host is remembered. The hosts behind it share that failure,
/// instead of each waiting for its own.
const FAILURE_MEMORY: Duration = Duration::from_secs(2);

/// The outcome of the last attempt to connect to a jump host, and when it ended.
type Jump = tokio::sync::Mutex<Option<(Result<Arc<Connection>>, Instant)>>;

/// One connection to each jump host, shared by everything behind it.
#[derive(Default)]
pub struct Jumps(Mutex<HashMap<String, Arc<Jump>>>);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// A [`Route`] that is ready to be dialled.
pub enum Dialer {
    Direct,
    Jump(Arc<Connection>),
    /// The command, and the process that runs it.
    Command(String, Box<Mutex<Option<Child>>>),
}

impl Dialer {
    pub async fn prepare(
        client: &Client,
        endpoint: &Endpoint,
        options: &Options,
        behind: &[String],
    ) -> Result<Dialer> {
        Ok(match &endpoint.route {
            Route::Direct => Dialer::Direct,
            Route::Command(command) => Dialer::Command(command.clone(), Box::default()),
            // `Host *` with a ProxyJump also matches the jump host itself, which is reached
            // directly.
            Route::Jump(hops) if behind.last() == Some(hops) => Dialer::Direct,
            Route::Jump(hops) => Dialer::Jump(Box::pin(jump(client, hops, options, behind)).await?),
        })
    }

    pub async fn dial(&self, endpoint: &Endpoint) -> Result<Box<dyn Duplex>, String> {
        match self {
            Dialer::Direct => {
                let stream = connect(&endpoint.host, endpoint.port)
                    .await
                    .map_err(|error| error.to_string())?;
                // Without this, each small step waits for a delayed acknowledgement.
                stream
                    .set_nodelay(true)
                    .map_err(|error| error.to_string())?;
                Ok(Box::new(stream))
            }
            Dialer::Jump(jump) => {
                let channel = jump
                    .handle
                    .channel_open_direct_tcpip(&endpoint.host, endpoint.port.into(), "127.0.0.1", 0)
                    .await
                    .map_err(|error| format!("the jump host cannot reach it: {error}"))?;
                Ok(Box::new(channel.into_stream()))
            }
            Dialer::Command(line, running) => {
                let mut child = Command::new("sh")
                    .args(["-c", &format!("exec {line}")])
                    .kill_on_drop(true)
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::piped())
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

    /// A ProxyCommand runs only once, because it may do anything, such as ask for a one-time code.
    pub fn may_redial(&self) -> bool {
        !matches!(self, Dialer::Command(..))
    }

    /// Describes a failed handshake, with what a ProxyCommand printed on its stderr.
    pub async fn explain(&self, error: russh::Error) -> String {
        let Dialer::Command(_, running) = self else {
            return error.to_string();
        };
        let stderr = running
            .locked()
            .as_mut()
            .and_then(|child| child.stderr.take());
        let mut output = String::new();
        if let Some(stderr) = stderr {
            let mut start = stderr.take(4096);
            let _ = tokio::time::timeout(Duration::from_secs(1), start.read_to_string(&mut output))
                .await;
        }
        format!("its ProxyCommand failed ({error}): {}", tail(&output))
    }

    /// Lets a ProxyCommand live on after the dialer is dropped. Its stderr is read from now on, so
    /// that it neither blocks on a full one nor dies of a closed one.
    pub fn keep(&self) {
        if let Dialer::Command(_, running) = self
            && let Some(child) = running.locked().take()
        {
            tokio::spawn(child.wait_with_output());
        }
    }
}

/// Connects to the first address of the name that answers. Each further address is tried a moment
/// later, so that a dead IPv6 address does not hide IPv4.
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

/// Connects to the last of `hops`, or reuses the connection to it. A jump host gets the target's
/// key and host key policy, but neither its user nor its password.
async fn jump(
    client: &Client,
    hops: &str,
    target: &Options,
    behind: &[String],
) -> Result<Arc<Connection>> {
    if behind.len() >= MAX_HOPS || behind.iter().any(|earlier| earlier == hops) {
        return Err(connect_error(
            codes::CONNECT_ERROR,
            format!("the jump hosts form a loop, or there are more than {MAX_HOPS}"),
        ));
    }
    let (earlier, last) = match hops.rsplit_once(',') {
        Some((earlier, last)) => (Some(earlier.to_owned()), last),
        None => (None, hops),
    };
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
    let host = host.unwrap_or_default();
    let behind = [behind, &[hops.to_owned()]].concat();
    let opened = match client.connect_through(&host, &options, &behind).await {
        Ok(connection) => Ok(Arc::new(connection)),
        Err(error) => Err(error.within(format!("jump host {}", without_password(last)))),
    };
    *shared = Some((opened.clone(), Instant::now()));
    opened
}
