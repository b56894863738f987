//! Unpacks a module's release.

use std::fs::OpenOptions;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use flate2::read::GzDecoder;

use crate::engine::project::content::stays_inside;

const MAX_UNPACKED: u64 = 1 << 30;

/// Puts the contents of the archive's one top folder into `folder`. Links are left out, so no later
/// entry can be written through one.
pub fn unpack(bytes: &[u8], folder: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(GzDecoder::new(bytes).take(MAX_UNPACKED));
    let mut unpacked = 0;
    std::fs::create_dir_all(folder)?;
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        if !stays_inside(&name) {
            return Err(io::Error::other(format!(
                "{} leads out of its folder",
                name.display()
            )));
        }
        unpacked += entry.size().min(MAX_UNPACKED) + 1024;
        if unpacked > MAX_UNPACKED {
            return Err(io::Error::other("it holds more than 1 GiB"));
        }
        let inner: PathBuf = name
            .components()
            .filter(|it| *it != Component::CurDir)
            .skip(1)
            .collect();
        let path = folder.join(&inner);
        let kind = entry.header().entry_type();
        if kind.is_dir() {
            std::fs::create_dir_all(&path)?;
        } else if kind.is_file() && inner.file_name().is_some() {
            std::fs::create_dir_all(path.with_file_name(""))?;
            let mode = if entry.header().mode()? & 0o100 == 0 {
                0o644
            } else {
                0o755
            };
            let mut file = OpenOptions::new()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(mode)
                .open(&path)?;
            io::copy(&mut entry, &mut file)?;
        }
    }
    Ok(())
}
