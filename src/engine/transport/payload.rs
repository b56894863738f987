//! What an upload carries: read and checked here once, before any host is touched.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::File;
use std::io::SeekFrom;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncSeekExt};

use crate::base::error::{Error, Result};
use crate::base::pki;
use crate::engine::project::Location;

const MAX_DEPTH: usize = 64;

pub struct Payload {
    /// The name that the payload gets if it is put inside a folder.
    pub(super) name: OsString,
    /// Whether the source was named as `folder/.`. The destination is then the folder's copy,
    /// whatever it holds.
    pub(super) is_contents: bool,
    /// The source itself comes first, and each folder comes before what is in it.
    pub(super) entries: Vec<Entry>,
    pub(super) attributes: Attributes,
}

/// The mode and owner that the user asks for, in place of those that a file has.
#[derive(Default)]
pub struct Attributes {
    pub mode: Option<u32>,
    /// `user` or `user:group`.
    pub owner: Option<String>,
}

pub struct Entry {
    /// The path within the source. It is empty for the source itself.
    pub path: PathBuf,
    pub mode: u32,
    pub kind: Kind,
}

pub enum Kind {
    Folder,
    Link(PathBuf),
    File { content: Content, digest: String },
}

#[derive(Clone)]
pub enum Content {
    Bytes(Arc<[u8]>),
    /// A file, or the part of one that starts at `offset`.
    Disk {
        path: PathBuf,
        offset: u64,
        size: u64,
    },
}

impl Content {
    pub fn size(&self) -> u64 {
        match self {
            Content::Bytes(bytes) => bytes.len() as u64,
            Content::Disk { size, .. } => *size,
        }
    }

    /// A reader at the content's first byte. A file may go on past the content's end.
    pub(super) async fn open(&self) -> Result<Box<dyn AsyncRead + Send + Unpin + '_>> {
        match self {
            Content::Bytes(bytes) => Ok(Box::new(&bytes[..])),
            Content::Disk { path, offset, .. } => {
                let unread = |error| Error::file(path, error);
                let mut file = tokio::fs::File::open(path).await.map_err(unread)?;
                file.seek(SeekFrom::Start(*offset)).await.map_err(unread)?;
                Ok(Box::new(file))
            }
        }
    }

    pub fn read(&self) -> Result<Cow<'_, [u8]>> {
        match self {
            Content::Bytes(bytes) => Ok(Cow::Borrowed(bytes)),
            Content::Disk { path, offset, size } => {
                let mut bytes = vec![0; *size as usize];
                let read =
                    File::open(path).and_then(|file| file.read_exact_at(&mut bytes, *offset));
                read.map_err(|error| Error::file(path, error))?;
                Ok(Cow::Owned(bytes))
            }
        }
    }
}

impl Payload {
    /// `written` is the source as the user named it.
    pub fn read(source: &Location, written: &str, attributes: Attributes) -> Result<Payload> {
        let mut entries = Vec::new();
        let name = match source {
            Location::Disk(path) => {
                // The source itself may be a link. Those inside it are copied as links.
                let real = path
                    .canonicalize()
                    .map_err(|error| Error::file(path, error))?;
                walk(&real, PathBuf::new(), &mut entries)?;
                path.file_name()
                    .or(real.file_name())
                    .unwrap_or_default()
                    .to_owned()
            }
            Location::Bundled(_) => {
                entries.push(in_memory(&source.bytes()?, 0o644));
                source.file_name().into()
            }
        };
        let is_contents = written == "." || written.ends_with("/.");
        Ok(Payload {
            name,
            is_contents,
            entries,
            attributes,
        })
    }

    /// A payload of one file with this text. If the file is new, only its owner can read it.
    pub fn bytes(content: &[u8], attributes: Attributes) -> Payload {
        let entries = vec![in_memory(content, 0o600)];
        Payload {
            name: "content".into(),
            is_contents: false,
            entries,
            attributes,
        }
    }

    /// A private folder of these files, each under its digest.
    pub fn named_by_digest<'a>(files: impl Iterator<Item = (&'a String, &'a Content)>) -> Payload {
        let mut entries = vec![Entry {
            path: PathBuf::new(),
            mode: 0o700,
            kind: Kind::Folder,
        }];
        for (digest, content) in files {
            let kind = Kind::File {
                content: content.clone(),
                digest: digest.clone(),
            };
            entries.push(Entry {
                path: digest.into(),
                mode: 0o600,
                kind,
            });
        }
        Payload {
            name: "files".into(),
            is_contents: true,
            entries,
            attributes: Attributes::default(),
        }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.entries[0].kind, Kind::Folder)
    }
}

fn in_memory(bytes: &[u8], mode: u32) -> Entry {
    let digest = pki::sha256(bytes);
    Entry {
        path: PathBuf::new(),
        mode,
        kind: Kind::File {
            content: Content::Bytes(bytes.into()),
            digest,
        },
    }
}

fn walk(local: &Path, path: PathBuf, entries: &mut Vec<Entry>) -> Result<()> {
    let failed = |error: std::io::Error| Error::file(local, error);
    let metadata = local.symlink_metadata().map_err(failed)?;
    let kind = if metadata.is_symlink() {
        Kind::Link(local.read_link().map_err(failed)?)
    } else if metadata.is_file() {
        let (size, digest) = File::open(local).and_then(pki::measure).map_err(failed)?;
        Kind::File {
            content: Content::Disk {
                path: local.into(),
                offset: 0,
                size,
            },
            digest,
        }
    } else if !metadata.is_dir() {
        return Err(Error::file(
            local,
            "is not a plain file, a folder or a link, so it cannot be uploaded",
        ));
    } else if path.components().count() > MAX_DEPTH {
        return Err(Error::file(
            local,
            format!("is more than {MAX_DEPTH} folders deep"),
        ));
    } else {
        Kind::Folder
    };
    entries.push(Entry {
        path: path.clone(),
        mode: metadata.permissions().mode() & 0o7777,
        kind,
    });
    if metadata.is_dir() {
        let mut names = Vec::new();
        for entry in local.read_dir().map_err(failed)? {
            names.push(entry.map_err(failed)?.file_name());
        }
        names.sort();
        for name in &names {
            walk(&local.join(name), path.join(name), entries)?;
        }
    }
    Ok(())
}
