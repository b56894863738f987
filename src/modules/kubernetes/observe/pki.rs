//! The certificates and keys in a host's `/etc/kubernetes/pki`.
//!
//! A pair is named by its path below that folder, without an ending: `ca`, `etcd/peer`, `sa`.

use std::collections::HashMap;

use super::sections::Sections;
use crate::base::pki::x509::{self, Pair};
use crate::base::value::secret;

#[derive(Default)]
pub struct Pki {
    /// The text of each file that was fetched, by its path below `/etc/kubernetes`.
    files: HashMap<String, String>,
    /// What the host said of each private key that it was not asked for, by pair.
    withheld: HashMap<String, String>,
}

/// The name of a pair's certificate, or of the service accounts' public key.
pub fn public_file(pair: &str) -> String {
    let ending = if pair == "sa" { "pub" } else { "crt" };
    format!("{pair}.{ending}")
}

/// The paths below `/etc/kubernetes` of a pair's public file and of its key.
pub fn files_of(pair: &str) -> [String; 2] {
    [
        format!("pki/{}", public_file(pair)),
        format!("pki/{pair}.key"),
    ]
}

/// Finds a pair among a host's files or a backup's. Its key is empty if they lack the key.
pub fn pair_among<'a>(pair: &str, file: impl Fn(&str) -> Option<&'a str>) -> Option<Pair> {
    let [certificate, key] = files_of(pair).map(|path| file(&path));
    Some(Pair {
        certificate: certificate?.to_owned(),
        key: key.unwrap_or_default().to_owned(),
    })
}

/// The digest of a pair's public key, which tells one authority or service-account key from
/// another.
pub fn public_key_pin(pair: &Pair) -> Option<String> {
    match x509::inspect(&pair.certificate) {
        Ok(contents) => Some(contents.pin),
        Err(_) => Some(x509::pin(pem::parse(&pair.certificate).ok()?.contents())),
    }
}

impl Pki {
    pub(super) fn parse(sections: &Sections) -> Pki {
        let mut pki = Pki::default();
        for (name, text) in sections.each("pki/") {
            if name.ends_with(".key") {
                secret::remember(text);
            }
            if !text.trim().is_empty() {
                pki.files.insert(format!("pki/{name}"), text.to_owned());
            }
        }
        for (pair, description) in sections.each("withheld ") {
            pki.withheld.insert(pair.to_owned(), description.to_owned());
        }
        pki
    }

    /// `path` is below `/etc/kubernetes`.
    pub fn file(&self, path: &str) -> Option<&str> {
        self.files.get(path).map(String::as_str)
    }

    pub fn pair(&self, pair: &str) -> Option<Pair> {
        pair_among(pair, |path| self.file(path))
    }

    /// The certificates of the cluster's CA: one, or two during a rotation.
    pub fn authority(&self) -> Option<&str> {
        self.file("pki/ca.crt")
    }

    pub fn authority_pins(&self) -> Vec<String> {
        x509::pins(self.authority().unwrap_or_default())
    }

    /// Whether the host has private keys that it was not asked for.
    pub fn withholds_keys(&self) -> bool {
        !self.withheld.is_empty()
    }

    /// Whether the host has a pair's key, fetched or not.
    pub fn has_key(&self, pair: &str) -> bool {
        self.withheld.contains_key(pair) || self.file(&format!("pki/{pair}.key")).is_some()
    }

    /// The mode of a key that was left on the host, if that key belongs to the certificate beside
    /// it.
    fn withheld_mode(&self, pair: &str) -> Option<&str> {
        let (mode, public_key) = self.withheld.get(pair)?.split_once('\n')?;
        let pair = self.pair(pair)?;
        // A host without openssl cannot read its key's public half.
        if public_key.trim() == "unread" {
            return Some(mode);
        }
        let pin = x509::pin(pem::parse(public_key).ok()?.contents());
        (public_key_pin(&pair)? == pin).then_some(mode)
    }

    /// Whether the host has a whole pair, whose key was left there.
    pub fn withholds(&self, pair: &str) -> bool {
        self.withheld_mode(pair).is_some()
    }

    /// Whether such a key's file is private too, so that nothing about it needs writing.
    pub fn key_is_in_place(&self, pair: &str) -> bool {
        self.withheld_mode(pair) == Some("600")
    }

    /// Puts a stand-in in the place of each withheld key, so that a preview can go through the
    /// motions of signing and copying without any real key.
    pub fn with_stand_in_keys(mut self) -> Pki {
        let whole: Vec<String> = self
            .withheld
            .keys()
            .filter(|pair| self.withholds(pair))
            .cloned()
            .collect();
        for pair in whole {
            let [_, key] = files_of(&pair);
            self.files.insert(key, x509::stand_in_key().into());
        }
        self
    }

    pub fn has_stand_in_keys(&self) -> bool {
        self.files
            .iter()
            .any(|(path, text)| path.ends_with(".key") && text == x509::stand_in_key())
    }
}
