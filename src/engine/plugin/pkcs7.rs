//! The `pkcs7` plugin: a project's key pair, and the values that it seals.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Hook, decode, failed, failure};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::pki::key_files::KeyFiles;
use crate::base::pki::pkcs7::{self, PRIVATE_KEY, PUBLIC_KEY, PrivateKey};
use crate::base::value::binary::Binary;
use crate::base::value::{Map, Value};
use crate::engine::project::Project;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    private_key: Option<PathBuf>,
    public_key: Option<PathBuf>,
    keysize: Option<u64>,
    force: bool,
    plaintext_value: String,
    encrypted_value: Option<String>,
}

pub fn call(project: &Project, hook: Hook, options: Map) -> Result<Value> {
    let binary = options.get("plaintext_value").and_then(Binary::bytes_of);
    let binary = binary.map(<[u8]>::to_vec);
    let options: Options = decode(options)?;
    let private = options.private_key.unwrap_or(PRIVATE_KEY.into());
    let private = files::expand(private, &project.root);
    let public = options.public_key.unwrap_or(PUBLIC_KEY.into());
    let public = files::expand(public, &project.root);
    match hook {
        Hook::CreateKeys => {
            let bits = options.keysize.unwrap_or(2048);
            create_keys(project, &private, &public, bits, options.force)
        }
        Hook::Encrypt => {
            let plain = binary.unwrap_or(options.plaintext_value.into_bytes());
            pkcs7::encrypt(plain, &read_key(&public)?)
                .map(Value::from)
                .map_err(|why| failure(Error::file(public, why)))
        }
        Hook::Resolve | Hook::Decrypt => match &options.encrypted_value {
            Some(token) => decrypt(&private, token),
            None => Err(Error::invalid("'encrypted_value' is missing")),
        },
    }
}

fn read_key(path: &Path) -> Result<String> {
    let hint = "`keelbolt secret createkeys` makes a new pair; \
                plugins.pkcs7 in bolt-project.yaml names another";
    files::read_text(path).map_err(|error| failure(error).hint(hint))
}

fn decrypt(private: &Path, token: &str) -> Result<Value> {
    if !pkcs7::is_token(token.trim()) {
        return Err(failed("the encrypted value should read ENC[PKCS7,...]"));
    }
    let key = PrivateKey::from_pem(&read_key(private)?)
        .map_err(|why| failure(Error::file(private, why)))?;
    key.decrypt_value(token.trim()).map_err(failed)
}

fn create_keys(
    project: &Project,
    private: &Path,
    public: &Path,
    bits: u64,
    force: bool,
) -> Result<Value> {
    if !force && let Some(existing) = [private, public].into_iter().find(|key| key.exists()) {
        let refusal = Error::file(existing, "already exists").with_kind("bolt.plugin/key-error");
        return Err(refusal.hint(
            "--force replaces the pair, and what it has encrypted can then no longer be read",
        ));
    }
    let (key, certificate) = pkcs7::create_keys(bits).map_err(Error::invalid)?;
    let key_files = KeyFiles {
        root: &project.root,
        private,
        public,
    };
    key_files.save(&key, &certificate, force)?;
    Ok(vec![public, private].into())
}
