//! Keeps the certificates that a project's data holds in step with those that a run replaces.

use std::path::PathBuf;

use crate::base::error::{Error, Result};
use crate::engine::hiera::Outcome;
use crate::engine::plan::Context;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::kubetool::{self, store};
use crate::modules::kubernetes::settings::PREFIX;

pub struct Edits<'a> {
    context: &'a Context,
    files: Vec<store::DataFile>,
}

impl<'a> Edits<'a> {
    pub fn new(context: &'a Context) -> Edits<'a> {
        Edits {
            context,
            files: Vec::new(),
        }
    }

    /// The file from which a host gets a setting, and whether the value is encrypted there.
    pub fn source(&self, host: &Host, name: &str) -> Result<Option<(PathBuf, bool)>> {
        let session = &self.context.session;
        let answer = session
            .hiera()?
            .node(session.scope(&host.target))
            .lookup(&format!("{PREFIX}{name}"), None)?;
        let step = answer
            .steps
            .iter()
            .find(|step| matches!(step.outcome, Outcome::Found { .. }));
        let Some(step) =
            step.filter(|_| answer.value.as_ref().is_some_and(|value| !value.is_null()))
        else {
            return Ok(None);
        };
        match session.project.root.join(&step.file) {
            path if path.is_file() => Ok(Some((path, answer.decrypted))),
            _ => Err(host.raw.problem(
                name,
                "it must be replaced too, but it is in no file that can be edited",
            )),
        }
    }

    /// Does nothing if the data does not hold this setting. What was encrypted stays so.
    pub fn replace(&mut self, host: &Host, name: &str, text: &str) -> Result<()> {
        let Some((path, encrypted)) = self.source(host, name)? else {
            return Ok(());
        };
        let keys = kubetool::keys(&self.context.session)?;
        if encrypted && keys.public.is_none() {
            return Err(Error::file(
                &path,
                format!(
                    "{PREFIX}{name} is encrypted, and the project has no public key for its successor"
                ),
            ));
        }
        if self.files.iter().all(|file| file.path != path) {
            self.files.push(store::DataFile::open(path.clone(), false)?);
        }
        self.files
            .iter_mut()
            .filter(|file| file.path == path)
            .try_for_each(|file| {
                file.encrypts = encrypted;
                file.set_text(name, text, &keys)
            })
    }

    /// Fails if any file could not be rewritten.
    pub fn check(&self) -> Result<()> {
        self.files
            .iter()
            .try_for_each(|file| file.edited().map(drop))
    }

    /// Writes all of the files or none. A no-op run only names them.
    pub fn commit(&self) -> Result<()> {
        self.check()?;
        let changed: Vec<&store::DataFile> = self
            .files
            .iter()
            .filter(|file| !file.changes().is_empty())
            .collect();
        if !self.context.noop {
            store::commit(&changed)?;
        }
        for file in changed {
            let verb = if self.context.noop {
                "Would update"
            } else {
                "Updated"
            };
            self.context.say(&format!(
                "{verb} {}: {}",
                file.path.display(),
                file.changes().join(", ")
            ));
        }
        Ok(())
    }
}
