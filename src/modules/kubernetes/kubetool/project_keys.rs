//! The project's key pair, with which kubetool and backups encrypt. A project that has none gets one.

use std::path::PathBuf;

use super::store::Keys;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::pki::key_files::KeyFiles;
use crate::base::pki::pkcs7::{self, PrivateKey};
use crate::engine::plan::Session;

const USUAL_BITS: u64 = 2048;

/// The keys that the project has, which may be none, or only one of the two.
pub fn keys(session: &Session) -> Result<Keys> {
    let [public_file, private_file] = session.hiera()?.key_files();
    let private = files::read_if_there(&private_file)?.map(|text| PrivateKey::from_pem(&text));
    let private = private
        .transpose()
        .map_err(|why| Error::file(&private_file, why))?;
    Ok(Keys {
        public: files::read_if_there(&public_file)?,
        private,
    })
}

/// A pair that was made for the project, and is not yet in its files.
pub struct NewKeys {
    private_pem: String,
    public_pem: String,
}

/// Keys that have a public half. `opt_out` is the flag with which the user can do without them.
pub fn for_encrypting(session: &Session, opt_out: &str) -> Result<(Keys, Option<NewKeys>)> {
    let found = keys(session)?;
    if found.public.is_some() {
        return Ok((found, None));
    }
    if let Some(sign) = sign_of_other_keys(session, &found)? {
        let [public_file, _] = session.hiera()?.key_files();
        let problem = Error::file(
            public_file,
            format!("is not there, and no new pair is made, because {sign}"),
        );
        return Err(problem.hint(format!(
            "put the project's public key there, or give {opt_out} to encrypt nothing"
        )));
    }
    let size = session
        .project
        .setting("plugins")
        .get("pkcs7")
        .get("keysize")
        .as_int();
    let bits = size
        .and_then(|bits| u64::try_from(bits).ok())
        .unwrap_or(USUAL_BITS);
    let (private_pem, public_pem) = pkcs7::create_keys(bits).map_err(Error::invalid)?;
    let private = PrivateKey::from_pem(&private_pem).map_err(Error::invalid)?;
    Ok((
        Keys {
            public: Some(public_pem.clone()),
            private: Some(private),
        },
        Some(NewKeys {
            private_pem,
            public_pem,
        }),
    ))
}

/// A project whose keys are only missing from this checkout must not get a second pair: no key would open all of its values.
fn sign_of_other_keys(session: &Session, found: &Keys) -> Result<Option<String>> {
    let hiera = session.hiera()?;
    if found.private.is_some() {
        return Ok(Some("the private key is there".into()));
    }
    if hiera.takes_keys_from_variables() {
        return Ok(Some(
            "hiera.yaml takes the keys from environment variables".into(),
        ));
    }
    let mut data_files: Vec<PathBuf> = hiera
        .every_file()
        .into_iter()
        .map(|(path, _)| path)
        .collect();
    data_files.push(session.project.root.join("inventory.yaml"));
    for path in data_files {
        let text = files::read_if_there(&path)?.unwrap_or_default();
        let values: Vec<&str> = text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'))
            .collect();
        if pkcs7::has_token(&values.join("\n")) {
            return Ok(Some(format!(
                "{} holds values that were encrypted with it",
                path.display()
            )));
        }
    }
    Ok(None)
}

impl NewKeys {
    /// A no-op run only says that it would.
    pub fn save(&self, session: &Session, noop: bool) -> Result<()> {
        let [public, private] = session.hiera()?.key_files();
        if noop {
            log::warn!(
                "the project has no keys, so {} and {} would be made",
                private.display(),
                public.display()
            );
            return Ok(());
        }
        let key_files = KeyFiles {
            root: &session.project.root,
            private: &private,
            public: &public,
        };
        key_files.save(&self.private_pem, &self.public_pem, false)?;
        log::warn!(
            "the project had no keys, so a pair was made; keep a copy of {} somewhere safe, as nothing else opens what it protects",
            private.display()
        );
        Ok(())
    }
}

impl Keys {
    /// Why this machine could not open what the public key encrypts.
    pub fn why_unopenable(&self) -> Option<&'static str> {
        let public = self.public.as_ref()?;
        let Some(private) = &self.private else {
            return Some("is not there");
        };
        let opened = pkcs7::encrypt(&crate::base::random::hex::<32>(), public)
            .and_then(|sealed| private.decrypt(&sealed));
        opened
            .is_err()
            .then_some("does not belong to the public key")
    }
}
