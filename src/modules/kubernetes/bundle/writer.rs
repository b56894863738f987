//! Writes a bundle, one file at a time. The old one stays in its place until the new one is whole.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};

use super::contents::{Blob, Contents};
use super::{Bundle, DAMAGED, FORMAT, MANIFEST, MANIFEST_DIGEST, MARKER};
use crate::base::error::Result;
use crate::base::{files, pki};

pub struct Writer {
    pub path: PathBuf,
    pub contents: Contents,
    /// The bundle that was at the path.
    pub old: Option<Bundle>,
    /// For files on their way into the archive.
    pub scratch: TempDir,
    /// How many bytes did not come from the old bundle.
    pub fetched: u64,
    archive: tar::Builder<NamedTempFile>,
    written: HashSet<Blob>,
}

impl Writer {
    /// Fails if the path holds anything but a bundle.
    pub fn new(path: &Path) -> Result<Writer> {
        let old = match path.exists().then(|| Bundle::open(path)).transpose() {
            Err(error) if error.has_code(DAMAGED) => {
                log::warn!(
                    "{} is damaged, so everything is fetched again",
                    path.display()
                );
                None
            }
            old => old?,
        };
        let archive = files::stage(path, b"")?;
        let scratch = TempDir::with_prefix_in(".keelbolt-", archive.path().with_file_name(""));
        let mut writer = Writer {
            path: path.to_owned(),
            contents: Contents::default(),
            old,
            scratch: scratch.map_err(|error| files::unwritten(path, error))?,
            fetched: 0,
            archive: tar::Builder::new(archive),
            written: HashSet::new(),
        };
        writer.append_text(MARKER, &FORMAT.to_string())?;
        Ok(writer)
    }

    pub fn old_contents(&self) -> Option<&Contents> {
        self.old.as_ref().map(|old| &old.contents)
    }

    /// Makes sure that the archive has this blob, unless only a fetch could give it.
    pub fn keep(&mut self, blob: &Blob) -> Result<bool> {
        if self.written.contains(blob) {
            return Ok(true);
        }
        let Some(old) = self.old.as_ref().filter(|old| old.holds(blob)) else {
            return Ok(false);
        };
        let unread = |error| files::unwritten(&self.path, error);
        let mut file = File::open(&old.path).map_err(unread)?;
        file.seek(SeekFrom::Start(old.offsets[blob]))
            .map_err(unread)?;
        self.append_blob(blob, file)?;
        Ok(true)
    }

    /// Moves a file that was fetched into the archive.
    pub fn take(&mut self, fetched: &Path) -> Result<Blob> {
        let failed = |error| files::unwritten(fetched, error);
        let (size, sha256) = File::open(fetched).and_then(pki::measure).map_err(failed)?;
        let blob = Blob { sha256, size };
        self.fetched += size;
        if !self.written.contains(&blob) {
            self.append_blob(&blob, File::open(fetched).map_err(failed)?)?;
        }
        std::fs::remove_file(fetched).map_err(failed)?;
        Ok(blob)
    }

    /// Adds a short text that was fetched.
    pub fn take_bytes(&mut self, bytes: &[u8]) -> Result<Blob> {
        let blob = Blob {
            sha256: pki::sha256(bytes),
            size: bytes.len() as u64,
        };
        if !self.written.contains(&blob) {
            self.append_blob(&blob, bytes)?;
        }
        Ok(blob)
    }

    /// Puts the new bundle in place, unless it holds the same as the old one. Returns whether it did.
    pub fn finish(mut self) -> Result<bool> {
        if self.old_contents() == Some(&self.contents) {
            return Ok(false);
        }
        let path = self.path.clone();
        let failed = |error| files::unwritten(&path, error);
        let manifest =
            serde_json::to_string_pretty(&self.contents).map_err(|why| failed(why.into()))?;
        self.append_text(MANIFEST, &manifest)?;
        self.append_text(MANIFEST_DIGEST, &pki::sha256(manifest.as_bytes()))?;
        let archive = self.archive.into_inner().map_err(failed)?;
        // Private images and charts may be in it.
        let mode = files::mode(&path).unwrap_or(0o600);
        archive
            .as_file()
            .set_permissions(Permissions::from_mode(mode))
            .map_err(failed)?;
        archive.as_file().sync_all().map_err(failed)?;
        archive
            .persist(&path)
            .map_err(|error| failed(error.error))?;
        Ok(true)
    }

    fn append_blob(&mut self, blob: &Blob, content: impl Read) -> Result<()> {
        self.written.insert(blob.clone());
        self.append(&format!("blobs/{}", blob.sha256), blob.size, content)
    }

    fn append_text(&mut self, name: &str, text: &str) -> Result<()> {
        self.append(name, text.len() as u64, text.as_bytes())
    }

    fn append(&mut self, name: &str, size: u64, content: impl Read) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o644);
        let appended: io::Result<()> =
            self.archive
                .append_data(&mut header, name, content.take(size));
        appended.map_err(|error| files::unwritten(&self.path, error))
    }
}
