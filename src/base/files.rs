//! Reading and writing files on this machine, with errors that name the file.

use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::string::FromUtf8Error;

use tempfile::NamedTempFile;

use crate::base::error::{Error, Result};
use crate::base::value::Value;

/// The largest text file that is read whole.
const LARGEST: u64 = 64 << 20;
pub const UTF16: &str = "it is saved as UTF-16, as by PowerShell's >; save it as UTF-8";

/// UTF-8 text, less any byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    read_from(
        File::open(path).map_err(|error| Error::file(path, error))?,
        path,
    )
}

pub fn read_if_there(path: &Path) -> Result<Option<String>> {
    path.exists().then(|| read_text(path)).transpose()
}

pub fn read_from(source: impl Read, name: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    source
        .take(LARGEST + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::file(name, error))?;
    if bytes.len() as u64 > LARGEST {
        return Err(Error::file(
            name,
            format!("larger than the limit of {} MiB", LARGEST >> 20),
        ));
    }
    let text = String::from_utf8(bytes).map_err(|error| not_utf8(name, &error))?;
    Ok(text
        .strip_prefix('\u{feff}')
        .map(str::to_owned)
        .unwrap_or(text))
}

pub fn is_utf16(bytes: &[u8]) -> bool {
    matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

fn not_utf8(name: &Path, error: &FromUtf8Error) -> Error {
    if is_utf16(error.as_bytes()) {
        return Error::file(name, UTF16);
    }
    let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
    let line = valid.split(|byte| *byte == b'\n').count();
    let why = "a byte is not UTF-8, as in Latin-1 or binary data; save the text as UTF-8";
    Error::file(name, format!("line {line}: {why}")).detail("line", line)
}

pub fn read_json(path: &Path) -> Result<Value> {
    Value::from_json(&read_text(path)?)
        .map_err(|error| Error::file(path, format!("not valid JSON: {error}")))
}

/// A new file beside `path`, which only its owner can read.
pub fn stage(path: &Path, content: &[u8]) -> Result<NamedTempFile> {
    let attempt = || {
        let folder = path
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(content).map(|()| file)
    };
    attempt().map_err(|error| unwritten(path, error))
}

/// Replaces the file in one step. Only the owner can read the new one until it is in place.
pub fn write(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let file = stage(path, content)?;
    let placed = file
        .as_file()
        .set_permissions(Permissions::from_mode(mode))
        .and_then(|()| Ok(file.persist(path)?));
    placed.map(drop).map_err(|error| unwritten(path, error))
}

/// Removes a folder, with the read-only ones in it. No link is followed.
pub fn remove_tree(folder: &Path) -> Result<()> {
    fn open(folder: &Path) -> std::io::Result<()> {
        std::fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        folder.read_dir()?.try_for_each(|entry| {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                open(&entry.path())
            } else {
                Ok(())
            }
        })
    }
    let opened = if folder.is_symlink() {
        Ok(())
    } else {
        open(folder)
    };
    opened
        .and_then(|()| std::fs::remove_dir_all(folder))
        .map_err(|error| Error::file(folder, error))
}

pub fn unwritten(path: &Path, error: std::io::Error) -> Error {
    Error::file(path, format!("cannot be written: {error}"))
}

/// The permissions of a file that is there.
pub fn mode(path: &Path) -> Option<u32> {
    path.metadata()
        .ok()
        .map(|metadata| metadata.permissions().mode() & 0o777)
}

/// The names in a folder, sorted; none if it cannot be listed.
pub fn children(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

/// What the kernel says of this process under that name in /proc/self/status.
pub fn process_status(name: &str) -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| {
        Some(
            line.strip_prefix(name)?
                .strip_prefix(':')?
                .trim()
                .to_owned(),
        )
    })
}

pub fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_default()
}

/// Resolves `~` and makes a relative path start at `base`.
pub fn expand(path: impl AsRef<Path>, base: &Path) -> PathBuf {
    let path = path.as_ref();
    let joined = path
        .strip_prefix("~")
        .map_or_else(|_| base.join(path), |rest| home().join(rest));
    joined.components().collect()
}

pub fn here() -> PathBuf {
    std::env::current_dir().unwrap_or_default()
}

/// A path as the user typed it: a relative one starts where they are.
pub fn typed(path: impl AsRef<Path>) -> PathBuf {
    expand(path, &here())
}
