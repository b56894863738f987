//! `secret rekey`: a new key pair, and every value of the project encrypted for it.
//!
//! The new pair waits in a folder until all files have changed, so a rerun finishes an interrupted
//! run. The old private key is kept, because backups need it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::keys::KeyPair;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::pki::key_files::{KeyFiles, retired_folder};
use crate::base::pki::pkcs7;
use crate::base::pki::sha256;
use crate::base::text::plural;
use crate::cli::Ending;
use crate::cli::app::App;
use crate::engine::report::text::{self, escape_controls};
use crate::modules::workloads::STARTER_NAME;

/// Larger files are not searched for values.
const MAX_SIZE: u64 = 64 << 20;
const MAX_DEPTH: usize = 32;

impl App {
    pub(super) fn rekey(&self) -> Result<Ending> {
        let keys = self.only_keys()?;
        let old_key = keys.read_private()?;
        let holders = self.files_with_values()?;
        let waiting = keys.private.with_file_name("next");
        let next = prepare_next_pair(&waiting, old_key.bits())?;
        let new_key = next.read_private()?;
        let certificate = next.read_public()?;

        let mut rewritten = Vec::new();
        let mut count = 0;
        for (path, text) in holders {
            let mut has_foreign_value = false;
            let new_text = pkcs7::replace_tokens(&text, |token| {
                let Ok(plain) = old_key.open_whole(token) else {
                    has_foreign_value |= new_key.open_whole(token).is_err();
                    return Ok(token.to_owned());
                };
                count += 1;
                pkcs7::encrypt(plain, &certificate)
            });
            let new_text = new_text.map_err(|why| Error::file(&path, why))?;
            if has_foreign_value {
                log::warn!(
                    "{} has a value that this key does not open; it stays",
                    path.display()
                );
            }
            if new_text != text {
                rewritten.push((path, new_text));
            }
        }

        let retired = retire(&keys)?;
        let unfinished = |error: Error| error.hint("run `keelbolt secret rekey` again to finish");
        for (path, text) in &rewritten {
            let mode = files::mode(path).unwrap_or(0o644);
            files::write(path, text.as_bytes(), mode).map_err(unfinished)?;
        }
        let key_files = KeyFiles {
            root: &self.project.root,
            private: &keys.private,
            public: &keys.public,
        };
        let private_pem = files::read_text(&next.private)?;
        key_files
            .save(&private_pem, &certificate, true)
            .map_err(unfinished)?;
        files::remove_tree(&waiting)?;

        let mut written: Vec<PathBuf> = rewritten.into_iter().map(|(path, _)| path).collect();
        written.extend([keys.public, keys.private]);
        self.list_written(&written);
        text::err(&escape_controls(&format!(
            "Encrypted {} for the new key. Keep {}: earlier backups need it.\n",
            plural(count, "value"),
            retired.display()
        )));
        if self.project.name.as_deref() == Some(STARTER_NAME)
            && self.project.setting("id").is_null()
        {
            log::warn!(
                "this project has no id, so its key marks what it has deployed to a cluster; \
                 give adopt=true to its next deploy"
            );
        }
        Ok(Ending::Success)
    }

    /// Each text file that has an encrypted value, with its text: those below the project, and the
    /// inventory and the data files wherever they are.
    fn files_with_values(&self) -> Result<Vec<(PathBuf, String)>> {
        let mut paths = Vec::new();
        collect_files(&self.project.root, 0, &mut paths);
        paths.extend(self.data_files()?);
        paths.extend(self.flags.data.inventoryfile.as_ref().map(files::typed));
        let paths: BTreeSet<PathBuf> = paths
            .iter()
            .filter_map(|it| it.canonicalize().ok())
            .collect();

        let mut holders = Vec::new();
        for path in paths {
            if !path
                .metadata()
                .is_ok_and(|it| it.is_file() && it.len() <= MAX_SIZE)
            {
                continue;
            }
            let bytes = std::fs::read(&path).map_err(|error| Error::file(&path, error))?;
            // A backup has a value in its manifest, but is no text.
            if let Ok(text) = String::from_utf8(bytes)
                && !text.contains('\0')
                && pkcs7::has_token(&text)
            {
                holders.push((path, text));
            }
        }
        Ok(holders)
    }
}

fn collect_files(folder: &Path, depth: usize, paths: &mut Vec<PathBuf>) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let is_skipped = [".git", ".modules", "downloads"]
            .iter()
            .any(|it| entry.file_name() == *it);
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            paths.push(entry.path());
        } else if !is_skipped && depth < MAX_DEPTH {
            collect_files(&entry.path(), depth + 1, paths);
        }
    }
}

/// Keeps all that is in the folder out of git.
fn hide_from_git(folder: &Path) -> Result<()> {
    files::write(&folder.join(".gitignore"), b"*\n", 0o644)
}

/// Makes the new pair in this folder, unless an interrupted run has left one there.
fn prepare_next_pair(folder: &Path, bits: u64) -> Result<KeyPair> {
    let next = KeyPair {
        private: folder.join("private_key.pkcs7.pem"),
        public: folder.join("public_key.pkcs7.pem"),
    };
    // The public half is written last, and nothing is encrypted before that.
    if !next.public.exists() {
        let (private, public) = pkcs7::create_keys(bits).map_err(Error::invalid)?;
        hide_from_git(folder)?;
        files::write(&next.private, private.as_bytes(), 0o600)?;
        files::write(&next.public, public.as_bytes(), 0o644)?;
    }
    Ok(next)
}

/// Copies the private key to where a restore looks for earlier ones, and returns that folder.
fn retire(keys: &KeyPair) -> Result<PathBuf> {
    let pem = files::read_text(&keys.private)?;
    let folder = retired_folder(&keys.private);
    hide_from_git(&folder)?;
    let name = format!("private_key.{:.12}.pem", sha256(pem.as_bytes()));
    files::write(&folder.join(name), pem.as_bytes(), 0o600)?;
    Ok(folder)
}
