//! What a bare snapshot of etcd says about the cluster that it came from.
//!
//! etcd keeps each revision of a key as one unbroken protobuf `KeyValue`, and the API server keeps
//! a ConfigMap's texts in it as they are. So ConfigMaps can be read without running etcd.

use std::io::{self, Read};

use memchr::memmem;

use crate::base::pki::x509;
use crate::modules::kubernetes::render::encryption::FIRST_KEY;
use crate::modules::kubernetes::version::Version;

/// The keys, less the prefix, which a site may have changed. The API servers publish their
/// authorities in the first.
const AUTHORITIES: &str = "/configmaps/kube-system/extension-apiserver-authentication";
const CONFIGURATION: &str = "/configmaps/kube-system/kubeadm-config";
const RECORDS: &str = "/configmaps/kube-system/keelbolt";

/// A snapshot is read in pieces, which overlap by more than the largest value that etcd takes.
const PIECE: u64 = 16 << 20;
const OVERLAP: usize = 2 << 20;

/// The tags of the fields of a `KeyValue` that follow its key.
const CREATE_REVISION: u8 = 0x10;
const MOD_REVISION: u8 = 0x18;
const VERSION: u8 = 0x20;
const VALUE: u8 = 0x2a;

/// Each part is empty if the snapshot does not show it, as when a site encrypts its ConfigMaps.
#[derive(Default)]
pub struct Origin {
    /// The pins of the cluster's CA and of its front proxy's.
    pub authorities: Vec<String>,
    pub cluster: Option<String>,
    pub version: Option<Version>,
    /// The name of keelbolt's key, if every Secret is encrypted with that.
    pub encryption_key: Option<String>,
}

impl Origin {
    pub fn of(snapshot: impl Read) -> io::Result<Origin> {
        let [published, configuration, records] =
            newest_values(snapshot, [AUTHORITIES, CONFIGURATION, RECORDS])?;
        let mut authorities = Vec::new();
        for (start, _) in published.match_indices("-----BEGIN CERTIFICATE-----") {
            if let Some((block, _)) = published[start..].split_once("-----END CERTIFICATE-----") {
                authorities.extend(x509::pins(&format!("{block}-----END CERTIFICATE-----\n")));
            }
        }
        let setting = |name: &str| {
            let value = configuration
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))?;
            Some(value.trim().trim_matches(['"', '\'']).to_owned())
        };
        let version = setting("kubernetesVersion").and_then(|text| Version::find(&text));
        Ok(Origin {
            authorities,
            cluster: setting("clusterName"),
            version,
            encryption_key: recorded_key(&records),
        })
    }
}

/// Reads the record `secrets`. Its value follows its name, after a tag and a length.
fn recorded_key(records: &str) -> Option<String> {
    let (_, rest) = records.split_once("\n\x07secrets\x12")?;
    let rest = rest.get(1..)?.strip_prefix("encrypted")?;
    let name = rest.lines().next()?.strip_prefix(" with ");
    Some(name.unwrap_or(FIRST_KEY).to_owned())
}

/// The value of each key. A snapshot also holds their earlier revisions, in no order.
fn newest_values<const N: usize>(
    mut snapshot: impl Read,
    keys: [&str; N],
) -> io::Result<[String; N]> {
    let mut newest = keys.map(|_| (0, String::new()));
    let mut window = Vec::new();
    while snapshot.by_ref().take(PIECE).read_to_end(&mut window)? > 0 {
        for (key, newest) in keys.iter().zip(&mut newest) {
            for at in memmem::find_iter(&window, key) {
                if let Some((revision, value)) = revision_after_key(&window[at + key.len()..])
                    && revision > newest.0
                {
                    *newest = (revision, String::from_utf8_lossy(value).into_owned());
                }
            }
        }
        window.drain(..window.len().saturating_sub(OVERLAP));
    }
    Ok(newest.map(|(_, value)| value))
}

/// The revision and the value, if these bytes are the rest of a `KeyValue`.
fn revision_after_key(mut rest: &[u8]) -> Option<(u64, &[u8])> {
    number(&mut rest, CREATE_REVISION)?;
    let revision = number(&mut rest, MOD_REVISION)?;
    number(&mut rest, VERSION)?;
    let length = usize::try_from(number(&mut rest, VALUE)?).ok()?;
    Some((revision, rest.get(..length)?))
}

/// Reads this tag and the varint that follows it.
fn number(rest: &mut &[u8], tag: u8) -> Option<u64> {
    let bytes = rest.strip_prefix(&[tag])?;
    let mut value = 0;
    for (at, byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * at);
        if byte & 0x80 == 0 {
            *rest = &bytes[at + 1..];
            return Some(value);
        }
    }
    None
}
