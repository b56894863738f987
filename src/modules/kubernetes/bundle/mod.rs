//! A bundle: one archive with all that a cluster's hosts would otherwise fetch.
//!
//! It is a plain tar archive. Its members are, in this order: `keelbolt-bundle`, which holds the
//! number of the format; `blobs/DIGEST` for each file; `manifest.json`; and `manifest.sha256`.

pub mod contents;
pub mod index;
pub mod registry;
pub mod writer;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::base::error::{Error, Result};
use crate::base::pki;
use crate::engine::transport::Content;
use contents::{Blob, Contents};

const FORMAT: u32 = 1;
const MARKER: &str = "keelbolt-bundle";
const MANIFEST: &str = "manifest.json";
const MANIFEST_DIGEST: &str = "manifest.sha256";
const LARGEST_MANIFEST: u64 = 64 << 20;

/// The issue code of a file that is a bundle of ours, but not a whole one.
pub const DAMAGED: &str = "DAMAGED";

pub struct Bundle {
    pub path: PathBuf,
    pub contents: Contents,
    /// Where each blob starts in the archive.
    offsets: HashMap<Blob, u64>,
}

/// The bundle that the data names. It is read only if a job needs it, and then once.
pub struct Named {
    path: PathBuf,
    opened: OnceLock<Result<Bundle>>,
}

/// An archive's members, as far as they could be read.
#[derive(Default)]
struct Members {
    format: Option<String>,
    offsets: HashMap<Blob, u64>,
    manifest: String,
    manifest_digest: String,
}

pub fn problem(why: impl Into<String>) -> Error {
    Error::new("kubernetes/bad-bundle", why)
}

impl Named {
    pub fn new(path: PathBuf) -> Named {
        Named {
            path,
            opened: OnceLock::new(),
        }
    }

    pub fn get(&self) -> Result<&Bundle> {
        let opened = self.opened.get_or_init(|| Bundle::open(&self.path));
        opened.as_ref().map_err(Error::clone)
    }
}

impl Members {
    fn read(&mut self, file: File) -> io::Result<()> {
        for entry in tar::Archive::new(file).entries()?.raw(true) {
            let entry = entry?;
            let name = entry.path()?.display().to_string();
            let text = |entry: tar::Entry<File>| io::read_to_string(entry.take(LARGEST_MANIFEST));
            match name.as_str() {
                MARKER => self.format = Some(text(entry)?.trim().to_owned()),
                _ if self.format != Some(FORMAT.to_string()) => break,
                MANIFEST => self.manifest = text(entry)?,
                MANIFEST_DIGEST => self.manifest_digest = text(entry)?.trim().to_owned(),
                _ => {
                    let offset = entry.raw_file_position();
                    let (size, sha256) = pki::measure(entry)?;
                    self.offsets.insert(Blob { sha256, size }, offset);
                }
            }
        }
        Ok(())
    }
}

impl Bundle {
    /// Reads the whole archive, and checks every file against its digest.
    pub fn open(path: &Path) -> Result<Bundle> {
        let shown = path.display();
        let damaged = |why: String| {
            problem(format!("the bundle {shown} is damaged: {why}"))
                .code(DAMAGED)
                .hint("copy it again, or make it again with the plan kubernetes::bundle")
        };
        let file = File::open(path)
            .map_err(|why| problem(format!("the bundle {shown} cannot be read: {why}")))?;
        let mut members = Members::default();
        let outcome = members.read(file);
        match members.format {
            None => {
                return Err(problem(format!("{shown} is not a bundle")).hint(
                    "the plan kubernetes::bundle makes one; if you have compressed it, unpack it",
                ));
            }
            Some(format) if format != FORMAT.to_string() => {
                let why =
                    format!("{shown} has format {format:.20}, and this keelbolt reads {FORMAT}");
                return Err(problem(why).hint("use the keelbolt that made it"));
            }
            Some(_) => {}
        }
        if outcome.is_err() || pki::sha256(members.manifest.as_bytes()) != members.manifest_digest {
            return Err(damaged(
                "it is cut short, or its manifest is not as it was written".into(),
            ));
        }
        let contents: Contents = serde_json::from_str(&members.manifest)
            .map_err(|why| damaged(format!("its manifest cannot be read: {why}")))?;
        let mut spoilt = Vec::new();
        for item in contents.items() {
            if !item
                .blobs
                .iter()
                .all(|blob| members.offsets.contains_key(blob))
            {
                spoilt.push(format!("\n  {} {}", item.kind, item.name));
            }
        }
        if !spoilt.is_empty() {
            return Err(damaged(format!(
                "these do not have their digests:{}",
                spoilt.concat()
            )));
        }
        Ok(Bundle {
            path: path.to_owned(),
            contents,
            offsets: members.offsets,
        })
    }

    /// `blob` is one that the manifest lists.
    pub fn content(&self, blob: &Blob) -> Content {
        Content::Disk {
            path: self.path.clone(),
            offset: self.offsets[blob],
            size: blob.size,
        }
    }

    pub fn holds(&self, blob: &Blob) -> bool {
        self.offsets.contains_key(blob)
    }

    pub fn blob(&self, sha256: &str) -> Option<&Blob> {
        self.offsets.keys().find(|blob| blob.sha256 == sha256)
    }
}
