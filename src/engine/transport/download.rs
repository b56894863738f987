//! Downloads through a [`Shell`]. The host chooses the names and links, so none of them is trusted.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use aws_lc_rs::digest::{Context, SHA256};
use rustix::fs::FileType;

use super::local_copy::{open_folder, set_mode, write_error};
use super::pipe::Stream;
use super::quote;
use super::shell::Shell;
use super::small_files::SmallFile;
use super::standing::{kinds_by_name, plain_name};
use super::{OutputHead, codes, file_error};
use crate::base::error::Result;

/// Shell code that lists a folder. For each batch of names it prints their modes and sizes, and
/// then each name with its link's target. NUL ends each field.
const LIST: &str = "find . -exec sh -c 'stat -c \"%f %s\" \"$@\" || exit\n\
    for name; do printf \"\\0%s\\0\" \"$name\"; \
    [ ! -h \"$name\" ] || readlink \"$name\" || exit; done; printf \"\\0\"' sh {} +";

/// Shell code that prints the digests of a folder's small files, and then NUL.
const SUM: &str = "find . -type f -size -2048 -exec sha256sum {} + 2>/dev/null; printf '\\0'";
/// What [`SUM`] takes for small: 2,048 blocks.
const SMALL_FILE: usize = 1 << 20;
const FILES_PER_STEP: usize = 10_000;

pub struct Downloaded {
    pub path: PathBuf,
    /// The sockets, pipes and devices in a folder, which have no content to copy.
    pub left_out: Vec<PathBuf>,
}

struct Listed<'a> {
    name: &'a Path,
    mode: u32,
    size: usize,
    link: &'a OsStr,
}

impl Shell {
    /// Copies a file or folder into `folder`.
    pub async fn download(&mut self, source: &str, folder: &Path) -> Result<Downloaded> {
        let from = quote::path(source);
        let doing = format!("download {source}");
        let path = folder.join(Path::new(source).file_name().unwrap_or("root".as_ref()));
        let code =
            format!("if [ -d {from} ]; then (cd {from} >/dev/null && {{ {SUM}; {LIST}; }}); fi");
        let listing = self.checked(&code, codes::DOWNLOAD_ERROR, &doing).await?;
        if listing.is_empty() {
            fs::create_dir_all(folder).map_err(|error| write_error(folder, error))?;
            // The source may be a secret.
            self.fetch(&from, &path, 0o600, &doing).await?;
            return Ok(Downloaded {
                path,
                left_out: Vec::new(),
            });
        }
        let mut halves = listing.splitn(2, |byte| *byte == 0);
        let sums = String::from_utf8_lossy(halves.next().unwrap_or_default());
        let digests = kinds_by_name(&sums);
        let entries = entries(halves.next().unwrap_or_default())
            .map_err(|why| file_error(codes::DOWNLOAD_ERROR, format!("cannot {doing}: {why}")))?;
        // The copy has the host's modes, setuid too, so its folder is closed to other users.
        fs::create_dir_all(folder).map_err(|error| write_error(folder, error))?;
        set_mode(folder, 0o700).map_err(|error| write_error(folder, error))?;
        let mut folders = Vec::new();
        let mut left_out = Vec::new();
        let mut small_files = Vec::new();
        for Listed {
            name,
            mode,
            size,
            link,
        } in entries
        {
            let copy: PathBuf = path.join(name).components().collect();
            match FileType::from_raw_mode(mode) {
                FileType::Directory => {
                    open_folder(&copy).map_err(|error| write_error(&copy, error))?;
                    folders.push((copy, mode));
                }
                FileType::RegularFile => {
                    let plain = plain_name(name).and_then(|name| name.strip_prefix("./"));
                    match plain.and_then(|name| digests.get(name)) {
                        Some(digest) if size <= SMALL_FILE => {
                            small_files.push(SmallFile {
                                name,
                                copy,
                                mode,
                                size,
                                digest,
                            });
                        }
                        _ => {
                            self.fetch(&inside(&from, name), &copy, mode, &doing)
                                .await?
                        }
                    }
                }
                FileType::Symlink => {
                    let _ = fs::remove_file(&copy);
                    std::os::unix::fs::symlink(link, &copy)
                        .map_err(|error| write_error(&copy, error))?;
                }
                _ => left_out.push(name.components().skip(1).collect()),
            }
        }
        for files in small_files.chunks(FILES_PER_STEP) {
            for file in self.fetch_together(&from, files).await? {
                self.fetch(&inside(&from, file.name), &file.copy, file.mode, &doing)
                    .await?;
            }
        }
        for (copy, mode) in folders.iter().rev() {
            set_mode(copy, *mode).map_err(|error| write_error(copy, error))?;
        }
        Ok(Downloaded { path, left_out })
    }

    /// Copies one file, and compares its checksum with the host's. The host sums the very bytes
    /// that it sends, so a log that grows meanwhile is no failure.
    async fn fetch(&mut self, from: &str, to: &Path, mode: u32, doing: &str) -> Result<()> {
        let failed = |error| write_error(to, error);
        let mut file =
            tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to)).map_err(failed)?;
        let mut written = Ok(());
        let mut stderr = OutputHead::default();
        let mut digest = Context::new(&SHA256);
        let mut receive = |stream, bytes: &[u8]| match stream {
            Stream::Err => stderr.push(bytes),
            Stream::Out => {
                digest.update(bytes);
                if written.is_ok() {
                    written = file.write_all(bytes);
                }
            }
        };
        // If the file cannot be read to its end, the word "unread" spoils the sum.
        let code = format!(
            "{{ {{ tee /dev/fd/4 4>&1 >&3 <{from} || echo unread; }} | sha256sum >&2; }} 3>&1"
        );
        self.step(&code, &mut receive).await?;
        let stderr = String::from_utf8_lossy(&stderr.0);
        if !stderr.contains(&hex::encode(digest.finish())) {
            let message = format!("cannot {doing}: {}", explain_mismatch(&stderr));
            return Err(file_error(codes::DOWNLOAD_ERROR, message));
        }
        written.map_err(failed)?;
        set_mode(file.path(), mode).map_err(failed)?;
        file.persist(to).map_err(|error| failed(error.into()))?;
        Ok(())
    }
}

/// The path of a listed name on the host, as a shell word.
fn inside(folder: &str, name: &Path) -> String {
    format!("{folder}/{}", quote::bytes(name.as_os_str().as_bytes()))
}

/// Why a checksum differs: the host's error messages, if it printed any besides the sum.
fn explain_mismatch(stderr: &str) -> String {
    let is_checksum = |line: &str| line.ends_with("  -");
    let errors: Vec<&str> = stderr.lines().filter(|line| !is_checksum(line)).collect();
    if errors.is_empty() {
        "what arrived is not what was sent".into()
    } else {
        super::tail(&errors.join("\n"))
    }
}

/// Parses the output of [`LIST`]. Each entry must be in a folder that was listed before it, so that
/// no path leads through a link or out of the copy.
fn entries(listing: &[u8]) -> Result<Vec<Listed<'_>>, String> {
    const GARBLED: &str = "the host's list of its files is garbled";
    let mut fields = listing
        .strip_suffix(b"\0")
        .ok_or(GARBLED)?
        .split(|byte| *byte == 0);
    let mut entries = Vec::new();
    let mut folders = HashSet::new();
    let mut seen = HashSet::new();
    while let Some(modes) = fields.next() {
        for line in String::from_utf8_lossy(modes).lines() {
            let (mode, size) = line.split_once(' ').ok_or(GARBLED)?;
            let size = size.parse().map_err(|_| GARBLED)?;
            let mode = u32::from_str_radix(mode, 16).map_err(|_| GARBLED)?;
            let name = fields.next().ok_or(GARBLED)?;
            let link = fields.next().ok_or(GARBLED)?;
            let name = Path::new(OsStr::from_bytes(name));
            let is_folder = FileType::from_raw_mode(mode) == FileType::Directory;
            let is_inside = match name.components().next_back() {
                Some(Component::CurDir) => is_folder,
                Some(Component::Normal(_)) => {
                    name.parent().is_some_and(|parent| folders.contains(parent))
                }
                _ => false,
            };
            if !is_inside || seen.contains(name) {
                return Err(format!("the host named {name:?}, which is outside it"));
            }
            seen.insert(name);
            if is_folder {
                folders.insert(name);
            }
            entries.push(Listed {
                name,
                mode,
                size,
                link: OsStr::from_bytes(link.strip_suffix(b"\n").unwrap_or(link)),
            });
        }
    }
    Ok(entries)
}
