//! The releases that a cluster is made of, and the facts that go with each Kubernetes minor.

pub use crate::modules::support::version::Version;

/// What a new cluster gets where the data names no version. A running one keeps what it has.
pub const KUBERNETES: Version = Version(1, 36, 5);
pub const ETCD: Version = Version(3, 6, 14);
pub const CONTAINERD: Version = Version(2, 3, 4);
pub const RUNC: Version = Version(1, 4, 3);
pub const CRI_DOCKERD: Version = Version(0, 3, 26);

/// The first whose kubeadm reads `v1beta4`.
pub const OLDEST_KUBERNETES: Version = Version(1, 31, 0);
/// kubeadm's floor for external etcd.
pub const OLDEST_ETCD: Version = Version(3, 5, 24);
/// The first of upstream's releases without CVE-2024-21626, a way out of a container.
pub const OLDEST_SAFE_RUNC: Version = Version(1, 1, 12);
/// Its repository has the freshest copy of the signing key.
pub const NEWEST_MINOR: &str = "1.37";

impl Version {
    /// The least release of this etcd minor from which the next minor may be entered.
    pub fn before_next_etcd(self) -> Option<Version> {
        [Version(3, 5, 32), Version(3, 6, 11)]
            .into_iter()
            .find(|least| least.minor() == self.minor())
    }

    /// The tags of pause and CoreDNS that this minor's kubeadm uses, for when none is installed to ask.
    pub fn image_tags(self) -> (&'static str, Option<&'static str>) {
        match self.1 {
            ..=32 => ("3.10", Some("v1.11.3")),
            33 => ("3.10", Some("v1.12.0")),
            34 => ("3.10.1", Some("v1.12.1")),
            35 => ("3.10.1", Some("v1.13.1")),
            _ => ("3.10.2", None),
        }
    }
}
