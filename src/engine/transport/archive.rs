//! A tar archive for the host to unpack. It names its files' contents, which are read only as it is
//! sent.

use std::path::Path;

use tar::{Builder, EntryType, Header};

use super::payload::Content;
use crate::base::error::{Error, Result};

const BLOCK: u64 = 512;

/// Unpacks its input here, with the archive's modes, as this user's, and with the time of now.
pub const UNPACK: &str = "TAR_OPTIONS= tar -xpomf -";

#[derive(Default)]
pub struct Archive {
    parts: Vec<Content>,
    /// What is owed to fill the last content's last block.
    padding: usize,
}

impl Archive {
    pub fn add_folder(&mut self, path: &Path, mode: u32) -> Result<()> {
        self.add_header(path, EntryType::Directory, mode, 0)
    }

    pub fn add_file(&mut self, path: &Path, mode: u32, content: &Content) -> Result<()> {
        let size = content.size();
        self.add_header(path, EntryType::Regular, mode, size)?;
        self.parts.push(content.clone());
        self.padding = (size.next_multiple_of(BLOCK) - size) as usize;
        Ok(())
    }

    fn add_header(&mut self, path: &Path, kind: EntryType, mode: u32, size: u64) -> Result<()> {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_uid(0);
        header.set_gid(0);
        let mut builder = Builder::new(vec![0; std::mem::take(&mut self.padding)]);
        let added = builder.append_data(&mut header, path, std::io::empty());
        added.map_err(|error| Error::file(path, error))?;
        self.parts
            .push(Content::Bytes(builder.get_ref()[..].into()));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn finish(mut self) -> Vec<Content> {
        let end = vec![0; self.padding + 2 * BLOCK as usize];
        self.parts.push(Content::Bytes(end.into()));
        self.parts
    }
}
