//! What a bare snapshot of etcd says about the cluster that it came from.
//!
//! etcd keeps each revision of a key as one unbroken protobuf `KeyValue`, and the API server keeps
//! a ConfigMap's texts in it as they are. So two ConfigMaps that every kubeadm cluster has can be
//! read without running etcd.

use memchr::memmem;

use crate::base::pki::x509;
use crate::modules::kubernetes::version::Version;

/// The keys, less the prefix, which a site may have changed. The API servers publish their
/// authorities in the first.
const AUTHORITIES: &str = "/configmaps/kube-system/extension-apiserver-authentication";
const CONFIGURATION: &str = "/configmaps/kube-system/kubeadm-config";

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
}

impl Origin {
    pub fn of(snapshot: &[u8]) -> Origin {
        let mut authorities = Vec::new();
        let published = newest_value(snapshot, AUTHORITIES);
        for (start, _) in published.match_indices("-----BEGIN CERTIFICATE-----") {
            if let Some((block, _)) = published[start..].split_once("-----END CERTIFICATE-----") {
                authorities.extend(x509::pins(&format!("{block}-----END CERTIFICATE-----\n")));
            }
        }
        let configuration = newest_value(snapshot, CONFIGURATION);
        let setting = |name: &str| {
            let value = configuration
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))?;
            Some(value.trim().trim_matches(['"', '\'']).to_owned())
        };
        let version = setting("kubernetesVersion").and_then(|text| Version::find(&text));
        Origin {
            authorities,
            cluster: setting("clusterName"),
            version,
        }
    }
}

/// A snapshot also holds the earlier revisions of a key, in no order.
fn newest_value(snapshot: &[u8], key: &str) -> String {
    let revisions = memmem::find_iter(snapshot, key)
        .filter_map(|at| revision_after_key(&snapshot[at + key.len()..]));
    let value = revisions
        .max_by_key(|(revision, _)| *revision)
        .map(|(_, value)| value);
    String::from_utf8_lossy(value.unwrap_or_default()).into_owned()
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
