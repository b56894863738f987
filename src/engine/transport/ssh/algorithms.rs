//! The algorithms that a connection offers.

use std::borrow::Cow;

use russh::keys::Algorithm;
use russh::{AlgorithmKind, Preferred, kex};

use super::known_hosts::Trust;
use crate::base::error::Result;
use crate::engine::transport::connect_error;
use crate::engine::transport::options::Options;

pub fn preferred(options: &Options, trust: &Trust) -> Result<Preferred> {
    let usual = Preferred::DEFAULT;
    let without_sha1: Vec<Algorithm> = usual
        .key
        .iter()
        .filter(|it| **it != Algorithm::Rsa { hash: None })
        .cloned()
        .collect();
    let mut key = chosen(
        "host-key",
        &options.host_key_algorithms,
        &without_sha1,
        |name| Algorithm::new(name).ok(),
    )?;
    // A host has several keys, and known_hosts may hold only one of them.
    key.sort_by_key(|algorithm| !trust.knows(algorithm));
    // A host in FIPS mode may take only the NIST curves, and they cost far less than group exchange.
    let mut usual_kex = usual.kex.to_vec();
    let slow = usual_kex
        .iter()
        .position(|name| name.as_ref().starts_with("diffie-hellman"))
        .unwrap_or(usual_kex.len());
    usual_kex.splice(
        slow..slow,
        [
            kex::ECDH_SHA2_NISTP256,
            kex::ECDH_SHA2_NISTP384,
            kex::ECDH_SHA2_NISTP521,
        ],
    );
    let mut kex = chosen("kex", &options.kex_algorithms, &usual_kex, |name| {
        name.try_into().ok()
    })?;
    // These are no key exchanges: they announce extensions, one of which stops the Terrapin attack.
    let is_signal = |name: &&russh::kex::Name| {
        name.as_ref().starts_with("ext-info") || name.as_ref().starts_with("kex-strict")
    };
    let missing: Vec<_> = usual
        .kex
        .iter()
        .filter(is_signal)
        .filter(|name| !kex.contains(name))
        .copied()
        .collect();
    kex.extend(missing);
    Ok(Preferred {
        host_key_certificates: Cow::Owned(if trust.has_authority() {
            key.clone()
        } else {
            Vec::new()
        }),
        key: key.into(),
        kex: kex.into(),
        cipher: chosen(
            "encryption",
            &options.encryption_algorithms,
            &usual.cipher,
            |name| name.try_into().ok(),
        )?
        .into(),
        mac: chosen("mac", &options.mac_algorithms, &usual.mac, |name| {
            name.try_into().ok()
        })?
        .into(),
        ..usual
    })
}

/// The option that lists algorithms of this kind.
pub fn option(kind: AlgorithmKind) -> &'static str {
    match kind {
        AlgorithmKind::Kex => "kex-algorithms",
        AlgorithmKind::Key => "host-key-algorithms",
        AlgorithmKind::Mac => "mac-algorithms",
        _ => "encryption-algorithms",
    }
}

/// The entry `defaults` stands for the usual ones.
fn chosen<T: Clone>(
    kind: &str,
    names: &Option<Vec<String>>,
    usual: &[T],
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>> {
    let Some(names) = names else {
        return Ok(usual.to_vec());
    };
    let expand = |name: &String| match name.as_str() {
        "defaults" => usual.to_vec(),
        "none" | "clear" => Vec::new(),
        name => parse(name).into_iter().collect(),
    };
    let supported: Vec<T> = names.iter().flat_map(expand).collect();
    if supported.is_empty() {
        let problem = connect_error(
            "CONNECT_ERROR",
            format!(
                "none of its {kind}-algorithms is supported: {}",
                names.join(", ")
            ),
        );
        return Err(problem.hint("add 'defaults' to the list, or set native-ssh"));
    }
    Ok(supported)
}
