//! The algorithms that a connection offers.

use std::borrow::Cow;

use russh::keys::Algorithm;
use russh::{AlgorithmKind, Preferred, cipher, kex};

use super::known_hosts::Trust;
use crate::base::error::Result;
use crate::engine::transport::options::Options;
use crate::engine::transport::{codes, connect_error};

/// The algorithms to offer, best first: the defaults, or those that the target's options list.
pub fn preferred(options: &Options, trust: &Trust) -> Result<Preferred> {
    let defaults = Preferred::DEFAULT;
    let key = host_key_algorithms(options, trust, &defaults.key)?;
    let kex = key_exchanges(options, &defaults.kex)?;
    // AES-GCM comes first. Processors have instructions for it, so large uploads cost less CPU time.
    let mut ciphers = vec![cipher::AES_128_GCM, cipher::AES_256_GCM];
    ciphers.extend(
        defaults
            .cipher
            .iter()
            .filter(|it| **it != cipher::AES_256_GCM),
    );
    let cipher = chosen(
        "encryption",
        &options.encryption_algorithms,
        &ciphers,
        |name| name.try_into().ok(),
    )?;
    let mac = chosen("mac", &options.mac_algorithms, &defaults.mac, |name| {
        name.try_into().ok()
    })?;
    let certificates = if trust.has_authority() {
        key.clone()
    } else {
        Vec::new()
    };
    Ok(Preferred {
        host_key_certificates: Cow::Owned(certificates),
        key: key.into(),
        kex: kex.into(),
        cipher: cipher.into(),
        mac: mac.into(),
        ..defaults
    })
}

fn host_key_algorithms(
    options: &Options,
    trust: &Trust,
    built_in: &[Algorithm],
) -> Result<Vec<Algorithm>> {
    let rsa_with_sha1 = Algorithm::Rsa { hash: None };
    let mut defaults = built_in.to_vec();
    defaults.retain(|algorithm| *algorithm != rsa_with_sha1);
    let parse = |name: &str| Algorithm::new(name).ok();
    let mut algorithms = chosen("host-key", &options.host_key_algorithms, &defaults, parse)?;
    // The known types go first: a host has several keys, and known_hosts may hold only one.
    algorithms.sort_by_key(|algorithm| !trust.knows(algorithm));
    Ok(algorithms)
}

fn key_exchanges(options: &Options, built_in: &[kex::Name]) -> Result<Vec<kex::Name>> {
    // Offer the NIST curves before Diffie-Hellman. A host in FIPS mode may take no other curves,
    // and they cost far less than group exchange.
    let nist_curves = [
        kex::ECDH_SHA2_NISTP256,
        kex::ECDH_SHA2_NISTP384,
        kex::ECDH_SHA2_NISTP521,
    ];
    let first_slow = built_in
        .iter()
        .position(|name| name.as_ref().starts_with("diffie-hellman"))
        .unwrap_or(built_in.len());
    let (fast, slow) = built_in.split_at(first_slow);
    let defaults = [fast, &nist_curves, slow].concat();
    let mut names = chosen("kex", &options.kex_algorithms, &defaults, |name| {
        name.try_into().ok()
    })?;
    // Always offer the names that announce extensions. One of them stops the Terrapin attack.
    for name in built_in {
        let text: &str = name.as_ref();
        let is_extension = text.starts_with("ext-info") || text.starts_with("kex-strict");
        if is_extension && !names.contains(name) {
            names.push(*name);
        }
    }
    Ok(names)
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

/// The supported algorithms among `names`, in which `defaults` stands for all the default ones.
fn chosen<T: Clone>(
    kind: &str,
    names: &Option<Vec<String>>,
    defaults: &[T],
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>> {
    let Some(names) = names else {
        return Ok(defaults.to_vec());
    };
    let mut supported = Vec::new();
    for name in names {
        match name.as_str() {
            "defaults" => supported.extend_from_slice(defaults),
            "none" | "clear" => {}
            name => supported.extend(parse(name)),
        }
    }
    if supported.is_empty() {
        let problem = connect_error(
            codes::CONNECT_ERROR,
            format!(
                "none of its {kind}-algorithms is supported: {}",
                names.join(", ")
            ),
        );
        return Err(problem.hint("add 'defaults' to the list, or set native-ssh"));
    }
    Ok(supported)
}
