//! Downloads many small files as one stream.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::local_copy::{set_mode, write_error};
use super::pipe::Stream;
use super::quote;
use super::shell::Shell;
use super::standing::NAMES_PER_COMMAND;
use crate::base::error::Result;
use crate::base::pki;

/// A file whose size and digest are known, so that it can be cut out of a stream of many.
pub struct SmallFile<'a> {
    pub name: &'a Path,
    pub copy: PathBuf,
    pub mode: u32,
    pub size: usize,
    pub digest: &'a str,
}

impl SmallFile<'_> {
    fn write(&self, content: &[u8]) -> std::io::Result<()> {
        let folder = self.copy.parent().unwrap_or(&self.copy);
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        set_mode(file.path(), self.mode)?;
        file.persist(&self.copy)?;
        Ok(())
    }
}

impl Shell {
    /// Copies the files in one round trip. Returns those that arrived with another digest, as a file
    /// does that has changed since it was listed.
    pub(super) async fn fetch_together<'a>(
        &mut self,
        from: &str,
        files: &'a [SmallFile<'a>],
    ) -> Result<Vec<&'a SmallFile<'a>>> {
        // Each batch is cut or filled to its size, so a file that grew spoils only its own batch.
        let mut code = format!("(cd {from} >/dev/null || exit\n");
        for batch in files.chunks(NAMES_PER_COMMAND) {
            let names = quote::join(batch.iter().map(|file| file.name.to_string_lossy()));
            let size: usize = batch.iter().map(|file| file.size).sum();
            code += &format!("{{ cat {names}; head -c {size} /dev/zero; }} | head -c {size}\n");
        }
        code += ") 2>/dev/null";

        let mut awaited = files.iter().peekable();
        let mut differing = Vec::new();
        let mut held = Vec::new();
        let mut written = Ok(());
        let mut receive = |stream, bytes: &[u8]| {
            if stream == Stream::Err || awaited.peek().is_none() {
                return;
            }
            held.extend_from_slice(bytes);
            let mut rest = held.as_slice();
            while let Some(file) = awaited.next_if(|file| file.size <= rest.len()) {
                let content;
                (content, rest) = rest.split_at(file.size);
                if pki::sha256(content) != file.digest {
                    differing.push(file);
                } else if written.is_ok() {
                    written = file
                        .write(content)
                        .map_err(|error| write_error(&file.copy, error));
                }
            }
            held.drain(..held.len() - rest.len());
        };
        self.step(&code, &mut receive).await?;
        // Empty files may be all there is, and they bring no output.
        receive(Stream::Out, b"");
        written?;
        differing.extend(awaited);
        Ok(differing)
    }
}
