//! What is written to a shell's input: a script, or the raw bytes of a file.

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};

use super::payload::Content;
use super::pipe::Input;
use super::{codes, connect_error, file_error};
use crate::base::error::{Error, Result};

/// How many bytes are gathered for one write.
const GATHERED: usize = 256 << 10;

pub trait Message {
    /// Writes the message. `preamble` is shell code that goes out in front of a script.
    async fn write(self, preamble: String, input: &mut Input) -> Result<()>;
}

impl Message for &[u8] {
    async fn write(self, preamble: String, input: &mut Input) -> Result<()> {
        let script = [preamble.as_bytes(), self].concat();
        input
            .write_all(&script)
            .await
            .map_err(|_| connection_lost())
    }
}

/// Raw bytes, of which the shell expects exactly `size`.
pub struct Exactly<R> {
    pub reader: R,
    pub size: u64,
}

impl<R: AsyncRead + Unpin> Message for Exactly<R> {
    async fn write(self, _: String, input: &mut Input) -> Result<()> {
        let mut source = BufReader::with_capacity(GATHERED, self.reader.take(self.size));
        match tokio::io::copy_buf(&mut source, input).await {
            Ok(sent) if sent == self.size => Ok(()),
            Ok(_) => Err(file_error(
                codes::COPY_ERROR,
                "the file shrank while it was being sent",
            )),
            Err(error) => Err(file_error(
                codes::COPY_ERROR,
                format!("the transfer broke off: {error}"),
            )),
        }
    }
}

impl Message for &[Content] {
    async fn write(self, _: String, input: &mut Input) -> Result<()> {
        // Small parts share packets.
        let mut gathered = Vec::new();
        for part in self {
            let size = part.size();
            let is_small = size <= GATHERED as u64;
            if is_small {
                gathered.extend_from_slice(&part.read()?);
            }
            if !is_small || gathered.len() >= GATHERED {
                gathered.as_slice().write(String::new(), input).await?;
                gathered.clear();
            }
            if !is_small {
                let reader = part.open().await?;
                Exactly { reader, size }.write(String::new(), input).await?;
            }
        }
        gathered.as_slice().write(String::new(), input).await
    }
}

pub fn connection_lost() -> Error {
    let problem = connect_error(
        codes::CONNECTION_LOST,
        "the connection was lost during the step, so its outcome is unknown",
    );
    problem
        .detail("outcome", "unknown")
        .hint("the step may have run, or may still be running; look before you repeat it")
}
