//! A running program's three streams, whether it is a local process or an SSH channel.

use std::process::Stdio;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::process::Command;
use tokio::sync::mpsc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

pub type Chunk = (Stream, Vec<u8>);

/// Dropping it closes the program's input.
pub struct Pipe {
    pub input: Box<dyn AsyncWrite + Send + Unpin>,
    /// Ends when the program has closed both of its outputs, or the connection is lost.
    pub output: mpsc::Receiver<Chunk>,
}

pub fn channel() -> (mpsc::Sender<Chunk>, mpsc::Receiver<Chunk>) {
    mpsc::channel(16)
}

impl Pipe {
    pub fn spawn(command: &mut Command) -> std::io::Result<Pipe> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(input), Some(out), Some(err)) = (child.stdin.take(), child.stdout.take(), child.stderr.take()) else {
            return Err(std::io::Error::other("its streams could not be opened"));
        };
        let (sender, output) = channel();
        tokio::spawn(forward(out, Stream::Out, sender.clone()));
        tokio::spawn(forward(err, Stream::Err, sender));
        tokio::spawn(async move { child.wait().await });
        Ok(Pipe { input: Box::new(input), output })
    }
}

async fn forward(mut source: impl AsyncRead + Unpin, stream: Stream, sender: mpsc::Sender<Chunk>) {
    let mut buffer = Vec::with_capacity(32 << 10);
    while let Ok(1..) = source.read_buf(&mut buffer).await {
        if sender.send((stream, buffer.clone())).await.is_err() {
            break;
        }
        buffer.clear();
    }
}
