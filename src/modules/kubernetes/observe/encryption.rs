//! How far a controller has got with encrypting Secrets at rest.

use serde::{Deserialize, Serialize};

use super::sections::Sections;
use crate::base::value::Value;
use crate::base::yaml;

pub const ENCRYPTION_FILE: &str = "encryption.yaml";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum EncryptionStage {
    #[default]
    Off,
    /// The API server has the key, and writes plain text. A cluster whose encryption is turned off
    /// stays here.
    Reading,
    Writing,
}

/// etcd holds each Secret with the name of the key that encrypted it.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct EncryptionKey {
    pub name: String,
    /// In base64.
    pub secret: String,
}

#[derive(Default)]
pub struct Encryption {
    pub stage: EncryptionStage,
    /// The keys in keelbolt's file. The first is the one that encrypts.
    pub keys: Vec<EncryptionKey>,
    /// The text of the file that the API server's flag names, whoever wrote it.
    pub file_in_use: Option<String>,
}

fn providers(text: &str) -> Vec<Value> {
    let file = yaml::parse(text, ENCRYPTION_FILE.as_ref()).unwrap_or_default();
    let resources = file.get("resources").items().iter();
    resources
        .flat_map(|resource| resource.get("providers").items())
        .cloned()
        .collect()
}

/// The keys of the first `secretbox` provider in an EncryptionConfiguration.
pub fn encryption_keys_in(text: &str) -> Vec<EncryptionKey> {
    let keys_of = |provider: &Value| {
        provider
            .get("secretbox")
            .get("keys")
            .present()?
            .decode()
            .ok()
    };
    providers(text).iter().find_map(keys_of).unwrap_or_default()
}

pub(super) fn parse(sections: &Sections) -> Encryption {
    let text = sections.text("encryption").unwrap_or_default();
    let api_manifest = sections.text("apiserver").unwrap_or_default();
    let stage = match providers(text).first() {
        None => EncryptionStage::Off,
        Some(_) if !api_manifest.contains(ENCRYPTION_FILE) => EncryptionStage::Off,
        Some(first) if first.get("secretbox").is_null() => EncryptionStage::Reading,
        Some(_) => EncryptionStage::Writing,
    };
    Encryption {
        stage,
        keys: encryption_keys_in(text),
        file_in_use: sections.text("encryption-provider").map(str::to_owned),
    }
}
