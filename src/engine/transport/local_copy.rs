//! Writes the copy of a download on this machine.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{codes, file_error};
use crate::base::error::Error;

/// Makes the folder, or makes an earlier copy of it writable. A link of an earlier download is
/// never followed.
pub fn open_folder(path: &Path) -> std::io::Result<()> {
    let is_folder = path.symlink_metadata().is_ok_and(|it| it.is_dir());
    if !is_folder {
        let _ = fs::remove_file(path);
        fs::create_dir(path)?;
    }
    set_mode(path, 0o700)
}

pub fn set_mode(path: &Path, mode: u32) -> std::io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode & 0o7777))
}

pub fn write_error(path: &Path, error: std::io::Error) -> Error {
    file_error(
        codes::DOWNLOAD_ERROR,
        format!("cannot write {}: {error}", path.display()),
    )
}
