//! Storing a project's new key pair, so that the private half stays out of git.

use std::path::{Path, PathBuf};

use super::pkcs7::PrivateKey;
use crate::base::error::Result;
use crate::base::files;

pub struct KeyFiles<'a> {
    /// The project's folder.
    pub root: &'a Path,
    pub private: &'a Path,
    pub public: &'a Path,
}

/// Where `secret rekey` keeps the private keys that came before this one.
pub fn retired_folder(private: &Path) -> PathBuf {
    private.with_file_name("retired")
}

/// Those keys, for backups that were made with them.
pub fn retired_keys(private: &Path) -> Vec<PrivateKey> {
    let folder = retired_folder(private);
    let read =
        |name: &String| PrivateKey::from_pem(&files::read_text(&folder.join(name)).ok()?).ok();
    files::children(&folder).iter().filter_map(read).collect()
}

impl KeyFiles<'_> {
    /// Writes both keys. Without `replace`, it fails if another run has stored a private key
    /// meanwhile.
    pub fn save(&self, private_pem: &str, public_pem: &str, replace: bool) -> Result<()> {
        self.ignore_private_key()?;
        let staged = files::stage(self.private, private_pem.as_bytes())?;
        staged
            .as_file()
            .sync_all()
            .map_err(|error| files::unwritten(self.private, error))?;
        let placed = if replace {
            staged.persist(self.private)
        } else {
            staged.persist_noclobber(self.private)
        };
        placed.map_err(|failure| files::unwritten(self.private, failure.error))?;
        files::write(self.public, public_pem.as_bytes(), 0o644)
    }

    /// Adds the private key to the project's `.gitignore`.
    fn ignore_private_key(&self) -> Result<()> {
        let Ok(inside) = self.private.strip_prefix(self.root) else {
            return Ok(());
        };
        let mut pattern = String::new();
        for part in inside.components() {
            pattern.push('/');
            for character in part.as_os_str().to_string_lossy().chars() {
                if "\\*?[ ".contains(character) {
                    pattern.push('\\');
                }
                pattern.push(character);
            }
        }
        // Git takes no pattern that leads through `..`, and such a key is outside the project.
        if pattern.starts_with("/../") {
            return Ok(());
        }

        let file = self.root.join(".gitignore");
        let mut text = files::read_if_there(&file)?.unwrap_or_default();
        if text.lines().any(|line| line.trim() == pattern) {
            return Ok(());
        }
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += &format!("{pattern}\n");
        files::write(&file, text.as_bytes(), files::mode(&file).unwrap_or(0o644))
    }
}
