//! Keeps the certificates that a project's data holds in step with those that a job replaces.

use std::path::PathBuf;

use indexmap::IndexMap;

use crate::base::error::{Error, Result};
use crate::base::pki::x509::Pair;
use crate::engine::hiera::Outcome;
use crate::engine::plan::Context;
use crate::modules::kubernetes::kubetool::{self, store};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::slots::Slot;
use crate::modules::kubernetes::settings::PREFIX;

pub struct DataEdits<'a> {
    context: &'a Context,
    files: IndexMap<PathBuf, store::DataFile>,
}

/// The file from which a host gets a setting.
pub struct DataSource {
    pub path: PathBuf,
    is_encrypted: bool,
}

impl<'a> DataEdits<'a> {
    pub fn new(context: &'a Context) -> DataEdits<'a> {
        DataEdits {
            context,
            files: IndexMap::new(),
        }
    }

    /// Nothing if the data does not hold this setting for the host.
    pub fn source(&self, host: &Host, setting: &str) -> Result<Option<DataSource>> {
        let session = &self.context.session;
        let mut view = session.hiera()?.node(session.scope(&host.target));
        let answer = view.lookup(&format!("{PREFIX}{setting}"), None)?;
        let has_value = answer.value.as_ref().is_some_and(|value| !value.is_null());
        let found = answer
            .steps
            .iter()
            .find(|step| matches!(step.outcome, Outcome::Found { .. }));
        let (Some(found), true) = (found, has_value) else {
            return Ok(None);
        };
        let path = session.project.root.join(&found.file);
        if !path.is_file() {
            return Err(host.raw.problem(
                setting,
                "it must be replaced too, but it is in no file that can be edited",
            ));
        }
        Ok(Some(DataSource {
            path,
            is_encrypted: answer.decrypted,
        }))
    }

    /// Does nothing if the data does not hold this setting. A value that was encrypted stays so.
    pub fn replace(&mut self, host: &Host, setting: &str, text: &str) -> Result<()> {
        let Some(DataSource { path, is_encrypted }) = self.source(host, setting)? else {
            return Ok(());
        };
        let keys = kubetool::keys(&self.context.session)?;
        if is_encrypted && keys.public.is_none() {
            let why = format!(
                "{PREFIX}{setting} is encrypted, and the project has no public key for its \
                 successor"
            );
            return Err(Error::file(&path, why));
        }
        if !self.files.contains_key(&path) {
            self.files
                .insert(path.clone(), store::DataFile::open(path.clone(), false)?);
        }
        let file = &mut self.files[&path];
        file.encrypts = is_encrypted;
        file.set_text(setting, text, &keys)
    }

    pub fn replace_pair(&mut self, host: &Host, slot: &Slot, pair: &Pair) -> Result<()> {
        let [certificate_setting, key_setting] = slot.settings;
        self.replace(host, certificate_setting, &pair.certificate)?;
        self.replace(host, key_setting, &pair.key)
    }

    /// Fails if any file could not be rewritten.
    pub fn check(&self) -> Result<()> {
        for file in self.files.values() {
            file.edited()?;
        }
        Ok(())
    }

    /// Writes all of the files or none. A no-op run only names them.
    pub fn commit(&self) -> Result<()> {
        self.check()?;
        let changed: Vec<&store::DataFile> = self
            .files
            .values()
            .filter(|file| !file.changes().is_empty())
            .collect();
        if !self.context.noop {
            store::commit(&changed)?;
            self.context.session.hiera()?.reread();
        }
        let verb = if self.context.noop {
            "Would update"
        } else {
            "Updated"
        };
        for file in changed {
            self.context.say(&format!(
                "{verb} {}: {}",
                file.path.display(),
                file.changes().join(", ")
            ));
        }
        Ok(())
    }
}
