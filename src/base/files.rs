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
const MAX_TEXT_BYTES: u64 = 64 << 20;
pub const UTF16: &str = "it is saved as UTF-16, as by PowerShell's >; save it as UTF-8";

/// Reads UTF-8 text, and drops any byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(|error| Error::file(path, error))?;
    read_from(file, path)
}

pub fn read_if_there(path: &Path) -> Result<Option<String>> {
    if !path.exists() {
        return Ok(None);
    }
    read_text(path).map(Some)
}

/// Like `read_text`, for any source. `name` names it in errors.
pub fn read_from(source: impl Read, name: &Path) -> Result<String> {
    to_text(read_bytes_from(source, name)?, name)
}

/// Reads as many bytes as a text may have.
pub fn read_bytes_from(source: impl Read, name: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source
        .take(MAX_TEXT_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::file(name, error))?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        let why = format!("larger than the limit of {} MiB", MAX_TEXT_BYTES >> 20);
        return Err(Error::file(name, why));
    }
    Ok(bytes)
}

pub fn to_text(bytes: Vec<u8>, name: &Path) -> Result<String> {
    let text = String::from_utf8(bytes).map_err(|error| not_utf8(name, &error))?;
    match text.strip_prefix('\u{feff}') {
        Some(rest) => Ok(rest.to_owned()),
        None => Ok(text),
    }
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
    Error::in_line(name, line, why)
}

pub fn read_json(path: &Path) -> Result<Value> {
    Value::from_json(&read_text(path)?).map_err(|error| {
        Error::file(path, format!("not valid JSON: {error}")).with_origin(path, error.line())
    })
}

/// Writes a temporary file beside `path`, which only its owner can read.
pub fn stage(path: &Path, content: &[u8]) -> Result<NamedTempFile> {
    let failed = |error| unwritten(path, error);
    let folder = match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    };
    std::fs::create_dir_all(folder).map_err(failed)?;
    let mut file = NamedTempFile::new_in(folder).map_err(failed)?;
    file.write_all(content).map_err(failed)?;
    Ok(file)
}

fn stage_with_mode(path: &Path, content: &[u8], mode: u32) -> Result<NamedTempFile> {
    let file = stage(path, content)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(mode))
        .map_err(|error| unwritten(path, error))?;
    Ok(file)
}

/// Creates the file in one step, and fails if it exists.
pub fn write_new(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let file = stage_with_mode(path, content, mode)?;
    file.persist_noclobber(path)
        .map_err(|failure| unwritten(path, failure.error))?;
    Ok(())
}

/// Replaces the file in one step. Only the owner can read the new one until it is in place.
pub fn write(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let file = stage_with_mode(path, content, mode)?;
    file.persist(path)
        .map_err(|failure| unwritten(path, failure.error))?;
    Ok(())
}

/// Like `write`, but a file that exists keeps its mode, and a link to it stays a link.
pub fn rewrite(path: &Path, content: &[u8], mode_if_new: u32) -> Result<()> {
    let real_path = path.canonicalize().unwrap_or_else(|_| path.to_path_buf());
    write(&real_path, content, mode(path).unwrap_or(mode_if_new))
}

/// Removes a folder, with the read-only ones in it. No link is followed.
pub fn remove_tree(folder: &Path) -> Result<()> {
    let failed = |error: std::io::Error| Error::file(folder, error);
    if !folder.is_symlink() {
        make_folders_writable(folder).map_err(failed)?;
    }
    std::fs::remove_dir_all(folder).map_err(failed)
}

fn make_folders_writable(folder: &Path) -> std::io::Result<()> {
    std::fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            make_folders_writable(&entry.path())?;
        }
    }
    Ok(())
}

pub fn unwritten(path: &Path, error: std::io::Error) -> Error {
    Error::file(path, format!("cannot be written: {error}"))
}

/// The permissions of a file, or nothing if it does not exist.
pub fn mode(path: &Path) -> Option<u32> {
    let metadata = path.metadata().ok()?;
    Some(metadata.permissions().mode() & 0o777)
}

/// The names in a folder, sorted; none if it cannot be listed.
pub fn children(folder: &Path) -> Vec<String> {
    let Ok(entries) = std::fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

/// Reads one field of /proc/self/status.
pub fn process_status(name: &str) -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let prefix = format!("{name}:");
    let value = status.lines().find_map(|line| line.strip_prefix(&prefix))?;
    Some(value.trim().to_owned())
}

pub fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_default()
}

/// Resolves `~` and makes a relative path start at `base`.
pub fn expand(path: impl AsRef<Path>, base: &Path) -> PathBuf {
    let path = path.as_ref();
    let joined = match path.strip_prefix("~") {
        Ok(rest) => home().join(rest),
        Err(_) => base.join(path),
    };
    joined.components().collect()
}

/// The current folder.
pub fn here() -> PathBuf {
    std::env::current_dir().unwrap_or_default()
}

/// Resolves a path that the user typed: a relative one starts at the current folder.
pub fn typed(path: impl AsRef<Path>) -> PathBuf {
    expand(path, &here())
}
