//! The authorities, certificates and token in kubetool's files. What is there and is good stays.

use std::net::IpAddr;

use time::{Duration, OffsetDateTime};

use super::inputs::Inputs;
use super::store::{DataFile, Keys};
use crate::base::error::{Error, Result};
use crate::base::pki::x509::{self, KeyKind, Pair, Request};
use crate::modules::kubernetes::credentials::{
    LEAF_LIFE, LEAVES, SHARED, Slot, issue_leaf, service_account_flaw,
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
        let size = inputs.get::<u32>("KEY_SIZE")?;
        let kind = match (
            inputs.text("CA_ALGO").map(str::to_lowercase).as_deref(),
            size,
        ) {
            (None | Some("ecdsa"), None | Some(256)) => KeyKind::P256,
            (None | Some("ecdsa"), Some(384)) => KeyKind::P384,
            // 256 was the old default, whatever the algorithm.
            (Some("rsa"), None | Some(256)) => KeyKind::Rsa(2048),
            (None | Some("rsa"), Some(bits @ (2048 | 3072 | 4096))) => KeyKind::Rsa(bits.into()),
            (None | Some("rsa" | "ecdsa"), _) => {
                return Err(inputs.problem(
                    "KEY_SIZE",
                    "ecdsa takes 256 or 384; rsa takes 2048, 3072 or 4096",
                ));
            }
            _ => return Err(inputs.problem("CA_ALGO", "it takes ecdsa or rsa")),
        };
        match inputs.get::<u32>("SA_SIZE")?.unwrap_or(2048) {
            bits @ (2048 | 3072 | 4096) => Ok(Issuer {
                keys,
                replace,
                kind,
                service_account_bits: bits.into(),
            }),
            _ => Err(inputs.problem("SA_SIZE", "it takes 2048, 3072 or 4096")),
        }
    }

    fn read(&self, file: &DataFile, slot: &Slot) -> Result<Option<Pair>> {
        if self.replace {
            return Ok(None);
        }
        let [certificate, key] = slot.settings.map(|name| file.text(name, self.keys));
        Ok(Some(Pair {
            certificate: certificate?.unwrap_or_default(),
            key: key?.unwrap_or_default(),
        })
        .filter(|pair| *pair != Pair::default()))
    }

    fn write(&self, file: &mut DataFile, slot: &Slot, pair: &Pair) -> Result<()> {
        file.set_text(slot.settings[0], &pair.certificate, self.keys)?;
        file.set_text(slot.settings[1], &pair.key, self.keys)
    }

    /// Fills the shared file, and returns etcd's authority. `earlier` is another file that may hold the
    /// same cluster's keys, such as that of another operating system.
    pub fn shared(&self, file: &mut DataFile, earlier: Option<&DataFile>) -> Result<Pair> {
        let mut etcd = Pair::default();
        for slot in &SHARED {
            let found = self.read(file, slot)?.map_or_else(
                || earlier.map_or(Ok(None), |other| self.read(other, slot)),
                |pair| Ok(Some(pair)),
            )?;
            let flaw = |pair: &Pair| match slot.authority {
                Some(_) => pair
                    .flaw(None, &[])
                    .or_else(|| pair.key.is_empty().then(|| "its key is missing".into())),
                None => service_account_flaw(pair),
            };
            if let Some(why) = found.as_ref().and_then(flaw) {
                let problem =
                    Error::file(&file.path, format!("{PREFIX}{}: {why}", slot.settings[0]));
                return Err(problem
                    .hint("restore it; or, for a cluster that is yet to be built, start afresh with --replace-ca"));
            }
            let make = || slot.make(self.kind, self.service_account_bits);
            let pair = found.map_or_else(make, Ok).map_err(Error::usage)?;
            self.write(file, slot, &pair)?;
            match slot.file {
                "ca" => file.set(
                    "discovery_token_hash",
                    x509::inspect(&pair.certificate).map_err(Error::usage)?.pin,
                ),
                "etcd/ca" => etcd = pair,
                _ => {}
            }
        }
        let client = Request {
            common_name: "client",
            names: &[],
            server: false,
            life: LEAF_LIFE,
        };
        self.leaf(file, &LEAVES[2], &etcd, None, || {
            etcd.issue(&client, self.kind)
        })?;
        let kept = |file: &DataFile| {
            if self.replace {
                Ok(None)
            } else {
                file.text("token", self.keys)
            }
        };
        let token = kept(file)?.or(earlier.map(kept).transpose()?.flatten());
        file.set_text(
            "token",
            &token.unwrap_or_else(crate::modules::kubernetes::steps::bootstrap::random_token),
            self.keys,
        )?;
        Ok(etcd)
    }

    pub fn member(
        &self,
        file: &mut DataFile,
        authority: &Pair,
        name: &str,
        address: IpAddr,
        all: &[IpAddr],
    ) -> Result<()> {
        for slot in &LEAVES {
            let others = if slot.file == "etcd/server" { all } else { &[] };
            self.leaf(file, slot, authority, Some(address), || {
                issue_leaf(
                    authority,
                    slot.file,
                    name,
                    &[&[address], others].concat(),
                    self.kind,
                )
            })?;
        }
        Ok(())
    }

    fn leaf(
        &self,
        file: &mut DataFile,
        slot: &Slot,
        authority: &Pair,
        address: Option<IpAddr>,
        issue: impl Fn() -> Result<Pair, String>,
    ) -> Result<()> {
        let expiry = |pair: &Pair| {
            x509::inspect(&pair.certificate)
                .ok()
                .map(|contents| contents.expires)
        };
        // A new one cannot outlive its authority, so near the authority's end renewing gains nothing.
        let is_due = |pair: &Pair| {
            expiry(pair) < Some(OffsetDateTime::now_utc() + RENEWAL)
                && expiry(pair) < expiry(authority)
        };
        let names = Vec::from_iter(address.map(|address| address.to_string()));
        let kept = self.read(file, slot)?.filter(|pair| {
            !pair.key.is_empty() && pair.flaw(Some(authority), &names).is_none() && !is_due(pair)
        });
        self.write(
            file,
            slot,
            &kept.map_or_else(issue, Ok).map_err(Error::usage)?,
        )
    }
}
