//! A running program's three streams, whether it is a local process or an SSH channel.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::process::Command;
use tokio::sync::mpsc;

/// How long output is awaited once the program has ended. Its children may hold the streams for
/// ever.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

type Chunk = (Stream, Vec<u8>);
pub type Input = Box<dyn AsyncWrite + Send + Unpin>;

/// Dropping it closes the program's input.
pub struct Pipe {
    pub input: Input,
    /// Ends with the program, or when the connection is lost.
    pub output: mpsc::Receiver<Chunk>,
    muted: Arc<AtomicBool>,
    never_ran: Arc<AtomicBool>,
}

/// The sending end of a [`Pipe`]'s output.
pub struct Feed {
    sender: mpsc::Sender<Chunk>,
    muted: Arc<AtomicBool>,
    never_ran: Arc<AtomicBool>,
}

impl Pipe {
    pub fn new(input: Input) -> (Pipe, Feed) {
        let (sender, output) = mpsc::channel(16);
        let muted = Arc::new(AtomicBool::new(false));
        let never_ran = Arc::new(AtomicBool::new(false));
        let pipe = Pipe {
            never_ran: never_ran.clone(),
            input,
            output,
            muted: muted.clone(),
        };
        (
            pipe,
            Feed {
                sender,
                muted,
                never_ran,
            },
        )
    }

    /// Whether the output ended before the program was started.
    pub fn never_ran(&self) -> bool {
        self.never_ran.load(Ordering::SeqCst)
    }

    pub fn spawn(command: &mut Command) -> std::io::Result<Pipe> {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let (Some(input), Some(out), Some(err)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(std::io::Error::other("its streams could not be opened"));
        };
        let (pipe, feed) = Pipe::new(Box::new(input));
        tokio::spawn(async move {
            let forwarded = async {
                tokio::join!(
                    feed.forward(out, Stream::Out),
                    feed.forward(err, Stream::Err)
                )
            };
            let ended = async {
                let _ = child.wait().await;
                tokio::time::sleep(DRAIN_TIMEOUT).await;
            };
            tokio::select! {
                _ = forwarded => {}
                () = ended => {}
            }
        });
        Ok(pipe)
    }

    /// Throws away what has been printed and, while muted, what is printed next. Output that nobody
    /// reads would stop the daemon that prints it, and every other channel of its connection.
    pub fn mute(&mut self, muted: bool) {
        self.muted.store(muted, Ordering::SeqCst);
        for _ in 0..self.output.len() {
            let _ = self.output.try_recv();
        }
    }
}

impl Feed {
    /// Ends the output of a program that was not started.
    pub fn end_unstarted(self) {
        self.never_ran.store(true, Ordering::SeqCst);
    }

    pub async fn put(&self, stream: Stream, bytes: &[u8]) {
        if !self.muted.load(Ordering::SeqCst) {
            let _ = self.sender.send((stream, bytes.to_vec())).await;
        }
    }

    /// Waits until the pipe is dropped.
    pub async fn closed(&self) {
        self.sender.closed().await;
    }

    async fn forward(&self, mut source: impl AsyncRead + Unpin, stream: Stream) {
        let mut buffer = Vec::with_capacity(32 << 10);
        while let Ok(1..) = source.read_buf(&mut buffer).await {
            if self.sender.is_closed() {
                return;
            }
            self.put(stream, &buffer).await;
            buffer.clear();
        }
    }
}
