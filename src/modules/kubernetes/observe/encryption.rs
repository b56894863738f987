//! How far a controller has got with encrypting Secrets at rest.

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

#[derive(Default)]
pub struct Encryption {
    pub stage: EncryptionStage,
    /// The key in keelbolt's file, in base64.
    pub key: Option<String>,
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

/// The first `secretbox` key in an EncryptionConfiguration.
pub fn encryption_key_in(text: &str) -> Option<String> {
    providers(text).iter().find_map(|provider| {
        let key = provider.get("secretbox").get("keys").items().first()?;
        key.get("secret").as_str().map(str::to_owned)
    })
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
        key: encryption_key_in(text),
        file_in_use: sections.text("encryption-provider").map(str::to_owned),
    }
}
