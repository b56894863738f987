//! The authorities, certificates and token in kubetool's files. Those that are valid are kept.

use std::net::IpAddr;

use time::{Duration, OffsetDateTime};

use super::inputs::Inputs;
use super::store::{DataFile, Keys};
use crate::base::error::{Error, Result};
use crate::base::pki::x509::{self, KeyKind, Pair, Request};
use crate::modules::kubernetes::render::bootstrap::JoinToken;
use crate::modules::kubernetes::render::slots::{
    LEAF_LIFE, LEAVES, SHARED, Slot, issue_leaf, service_account_problem,
};
use crate::modules::kubernetes::settings::PREFIX;

/// A certificate with less than this left is renewed.
const RENEWAL: Duration = Duration::days(180);

pub struct Issuer<'a> {
    pub keys: &'a Keys,
    pub replace: bool,
    kind: KeyKind,
    service_account_bits: u64,
}

impl<'a> Issuer<'a> {
    pub fn new(inputs: &Inputs, keys: &'a Keys, replace: bool) -> Result<Issuer<'a>> {
        let kind = key_kind(inputs)?;
        let bits = inputs.get::<u32>("SA_SIZE")?.unwrap_or(2048);
        if !matches!(bits, 2048 | 3072 | 4096) {
            return Err(inputs.problem("SA_SIZE", "it takes 2048, 3072 or 4096"));
        }
        Ok(Issuer {
            keys,
            replace,
            kind,
            service_account_bits: bits.into(),
        })
    }

    /// Reads a value that may be kept. With `replace`, none may.
    fn read_text(&self, file: &DataFile, name: &str) -> Result<Option<String>> {
        if self.replace {
            return Ok(None);
        }
        file.text(name, self.keys)
    }

    /// Reads a slot's certificate and key. It returns `None` only if both are absent.
    fn read(&self, file: &DataFile, slot: &Slot) -> Result<Option<Pair>> {
        let pair = Pair {
            certificate: self.read_text(file, slot.settings[0])?.unwrap_or_default(),
            key: self.read_text(file, slot.settings[1])?.unwrap_or_default(),
        };
        if pair == Pair::default() {
            return Ok(None);
        }
        Ok(Some(pair))
    }

    fn write(&self, file: &mut DataFile, slot: &Slot, pair: &Pair) -> Result<()> {
        file.set_text(slot.settings[0], &pair.certificate, self.keys)?;
        file.set_text(slot.settings[1], &pair.key, self.keys)
    }

    /// Fills the shared file, and returns etcd's authority. `earlier` is another file that may hold
    /// the same cluster's keys, such as that of another operating system.
    pub fn shared(&self, file: &mut DataFile, earlier: Option<&DataFile>) -> Result<Pair> {
        let mut etcd = Pair::default();
        for slot in &SHARED {
            let pair = self.shared_pair(file, earlier, slot)?;
            self.write(file, slot, &pair)?;
            if slot.file == "ca" {
                let contents = x509::inspect(&pair.certificate).map_err(Error::usage)?;
                file.set("discovery_token_hash", contents.pin);
            } else if slot.file == "etcd/ca" {
                etcd = pair;
            }
        }

        let client = Request {
            common_name: "client",
            names: &[],
            server: false,
            life: LEAF_LIFE,
        };
        let issue = || etcd.issue(&client, self.kind);
        self.leaf(file, &LEAVES[2], &etcd, None, issue)?;

        let token = self.token(file, earlier)?;
        file.set_text("token", &token, self.keys)?;
        Ok(etcd)
    }

    /// Returns the pair that one of the files holds for a slot, or else a new one. A pair that is
    /// not valid is an error, and is not replaced, because a cluster may depend on it.
    fn shared_pair(
        &self,
        file: &DataFile,
        earlier: Option<&DataFile>,
        slot: &Slot,
    ) -> Result<Pair> {
        let mut found = self.read(file, slot)?;
        if found.is_none()
            && let Some(earlier) = earlier
        {
            found = self.read(earlier, slot)?;
        }
        let Some(pair) = found else {
            let made = slot.make(self.kind, self.service_account_bits);
            return made.map_err(Error::usage);
        };
        if let Some(why) = why_invalid(slot, &pair) {
            let problem = format!("{PREFIX}{}: {why}", slot.settings[0]);
            let hint = "restore it; or, for a cluster that is yet to be built, \
                        start afresh with --replace-ca";
            return Err(Error::file(&file.path, problem).hint(hint));
        }
        Ok(pair)
    }

    /// Returns the bootstrap token that one of the files holds, or else a new one.
    fn token(&self, file: &DataFile, earlier: Option<&DataFile>) -> Result<String> {
        let own = self.read_text(file, "token")?;
        let inherited = match earlier {
            Some(earlier) => self.read_text(earlier, "token")?,
            None => None,
        };
        let kept = own.or(inherited);
        Ok(kept.unwrap_or_else(|| JoinToken::random().0))
    }

    /// Fills a controller's file with its etcd certificates. `all` has every controller's address.
    pub fn member(
        &self,
        file: &mut DataFile,
        authority: &Pair,
        name: &str,
        address: IpAddr,
        all: &[IpAddr],
    ) -> Result<()> {
        for slot in &LEAVES {
            let mut addresses = vec![address];
            if slot.file == "etcd/server" {
                addresses.extend(all);
            }
            let issue = || issue_leaf(authority, slot.file, name, &addresses, self.kind);
            self.leaf(file, slot, authority, Some(address), issue)?;
        }
        Ok(())
    }

    /// Keeps the certificate in a slot if it is still good, and otherwise calls `issue` for one.
    fn leaf(
        &self,
        file: &mut DataFile,
        slot: &Slot,
        authority: &Pair,
        address: Option<IpAddr>,
        issue: impl Fn() -> Result<Pair, String>,
    ) -> Result<()> {
        let pair = match self.read(file, slot)? {
            Some(pair) if can_keep(&pair, authority, address) => pair,
            _ => issue().map_err(Error::usage)?,
        };
        self.write(file, slot, &pair)
    }
}

/// Reads the kind of key from `CA_ALGO` and `KEY_SIZE`.
fn key_kind(inputs: &Inputs) -> Result<KeyKind> {
    let size = inputs.get::<u32>("KEY_SIZE")?;
    let algorithm = inputs.text("CA_ALGO").map(str::to_lowercase);
    match (algorithm.as_deref(), size) {
        (None | Some("ecdsa"), None | Some(256)) => Ok(KeyKind::P256),
        (None | Some("ecdsa"), Some(384)) => Ok(KeyKind::P384),
        // 256 was the old default, whatever the algorithm.
        (Some("rsa"), None | Some(256)) => Ok(KeyKind::Rsa(2048)),
        (None | Some("rsa"), Some(bits @ (2048 | 3072 | 4096))) => Ok(KeyKind::Rsa(bits.into())),
        (None | Some("rsa" | "ecdsa"), _) => Err(inputs.problem(
            "KEY_SIZE",
            "ecdsa takes 256 or 384; rsa takes 2048, 3072 or 4096",
        )),
        _ => Err(inputs.problem("CA_ALGO", "it takes ecdsa or rsa")),
    }
}

/// Says what is wrong with an authority, or with the service accounts' key pair.
fn why_invalid(slot: &Slot, pair: &Pair) -> Option<String> {
    if slot.authority.is_none() {
        return service_account_problem(pair);
    }
    if let Some(why) = pair.flaw(None, &[]) {
        return Some(why);
    }
    if pair.key.is_empty() {
        return Some("its key is missing".into());
    }
    None
}

/// Whether a certificate has its key, is valid for the authority and the address, and is not due
/// for renewal.
fn can_keep(pair: &Pair, authority: &Pair, address: Option<IpAddr>) -> bool {
    let names = match address {
        Some(address) => vec![address.to_string()],
        None => Vec::new(),
    };
    !pair.key.is_empty() && pair.flaw(Some(authority), &names).is_none() && !is_due(pair, authority)
}

/// Whether a certificate expires soon, and before its authority. A new certificate cannot outlive
/// the authority, so near the authority's end a renewal gains nothing.
fn is_due(pair: &Pair, authority: &Pair) -> bool {
    let expiry = |pair: &Pair| x509::inspect(&pair.certificate).ok().map(|it| it.expires);
    let expires_soon = expiry(pair) < Some(OffsetDateTime::now_utc() + RENEWAL);
    expires_soon && expiry(pair) < expiry(authority)
}
