//! The project's key pair, with which kubetool and backups encrypt. A project that has no pair
//! gets one.

use std::sync::Mutex;

use super::store::Keys;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::mutex::Locked;
use crate::base::pki::key_files::{KeyFiles, retired_keys};
use crate::base::pki::pkcs7::{self, PrivateKey};
use crate::engine::plan::Session;

const DEFAULT_BITS: u64 = 2048;

/// Plans for several clusters can run in parallel, and the project must get only one pair.
static MAKING_A_PAIR: Mutex<()> = Mutex::new(());

/// Reads the keys that the project has, which may be none, or only one of the two.
pub fn keys(session: &Session) -> Result<Keys> {
    let [public_file, private_file] = session.hiera()?.key_files();
    let mut private = None;
    if let Some(pem) = files::read_if_there(&private_file)? {
        let key = PrivateKey::from_pem(&pem).map_err(|why| Error::file(&private_file, why))?;
        private = Some(key);
    }
    Ok(Keys {
        public: files::read_if_there(&public_file)?,
        private,
        retired: retired_keys(&private_file),
    })
}

/// A pair that was made for the project, and is not yet in its files.
pub struct NewKeys {
    private_pem: String,
    public_pem: String,
}

/// Returns keys that can encrypt: the project's own, or else a new pair that the caller must save.
/// `opt_out` tells the user how to do without encryption.
pub fn for_encrypting(session: &Session, opt_out: &str) -> Result<(Keys, Option<NewKeys>)> {
    let found = keys(session)?;
    if found.public.is_some() {
        return Ok((found, None));
    }
    require_no_other_keys(session, &found, opt_out)?;
    let bits = key_size(session);
    let (private_pem, public_pem) = pkcs7::create_keys(bits).map_err(Error::invalid)?;
    let private = PrivateKey::from_pem(&private_pem).map_err(Error::invalid)?;
    let keys = Keys {
        public: Some(public_pem.clone()),
        private: Some(private),
        retired: Vec::new(),
    };
    let new_keys = NewKeys {
        private_pem,
        public_pem,
    };
    Ok((keys, Some(new_keys)))
}

/// Like `for_encrypting`, but saves a new pair at once.
pub fn provide(session: &Session, opt_out: &str, noop: bool) -> Result<Keys> {
    let _turn = MAKING_A_PAIR.locked();
    let (keys, new_keys) = for_encrypting(session, opt_out)?;
    if let Some(new_keys) = new_keys {
        new_keys.save(session, noop)?;
    }
    Ok(keys)
}

/// Fails where `for_encrypting` would, and makes nothing.
pub fn require_way_to_encrypt(session: &Session, opt_out: &str) -> Result<()> {
    let _turn = MAKING_A_PAIR.locked();
    let found = keys(session)?;
    if found.public.is_some() {
        return Ok(());
    }
    require_no_other_keys(session, &found, opt_out)
}

fn require_no_other_keys(session: &Session, found: &Keys, opt_out: &str) -> Result<()> {
    if let Some(sign) = sign_of_other_keys(session, found)? {
        let [public_file, _] = session.hiera()?.key_files();
        let problem = Error::file(
            public_file,
            format!("is not there, and no new pair is made, because {sign}"),
        );
        return Err(problem.hint(format!("put the project's public key there, or {opt_out}")));
    }
    Ok(())
}

/// The size of a new key, in bits.
fn key_size(session: &Session) -> u64 {
    let plugins = session.project.setting("plugins");
    match plugins.dig(&["pkcs7", "keysize"]).as_int() {
        Some(bits) => u64::try_from(bits).unwrap_or(DEFAULT_BITS),
        None => DEFAULT_BITS,
    }
}

/// Describes what shows that the project has a pair already, which this checkout lacks. Such a
/// project must not get a second pair, because then no one key would open all of its values.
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
    let mut data_files = Vec::new();
    for (path, _) in hiera.every_file() {
        data_files.push(path);
    }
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
    /// Writes the pair to the project's key files. A no-op run only says that it would.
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
            "the project had no keys, so a pair was made; \
             keep a copy of {} somewhere safe, as nothing else opens what it protects",
            private.display()
        );
        Ok(())
    }
}

impl Keys {
    /// Says what is wrong with the private key, if it cannot open what the public key encrypts.
    pub fn why_unopenable(&self) -> Option<&'static str> {
        let public = self.public.as_ref()?;
        let Some(private) = &self.private else {
            return Some("is not there");
        };
        let sample = crate::base::random::hex::<32>();
        let encrypted = pkcs7::encrypt(&sample, public);
        match encrypted.and_then(|text| private.decrypt(&text)) {
            Ok(_) => None,
            Err(_) => Some("does not belong to the public key"),
        }
    }
}
