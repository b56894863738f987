//! The releases that a cluster is made of, and the facts that go with each Kubernetes minor.

pub use crate::modules::support::version::Version;

/// What a new cluster gets where the data names no version. A running one keeps what it has.
pub const KUBERNETES: Version = Version::new(1, 36, 6);
pub const ETCD: Version = Version::new(3, 6, 14);
pub const CONTAINERD: Version = Version::new(2, 3, 4);
pub const RUNC: Version = Version::new(1, 4, 3);
pub const CRI_DOCKERD: Version = Version::new(0, 3, 26);

/// The first release whose kubeadm reads `v1beta4`.
pub const OLDEST_KUBERNETES: Version = Version::new(1, 31, 0);
/// The oldest external etcd that kubeadm accepts.
pub const OLDEST_ETCD: Version = Version::new(3, 5, 24);
/// What an upgrade moves an older etcd of that series to. From there it can go on to the next.
pub const LAST_OF_OLDEST_ETCD: Version = Version::new(3, 5, 33);
/// The first of upstream's releases without CVE-2024-21626, a way out of a container.
pub const OLDEST_SAFE_RUNC: Version = Version::new(1, 1, 12);
/// The newest minor that is known to have a package repository, and whose removed flags are known.
pub const NEWEST_MINOR: u32 = 37;

impl Version {
    pub fn runs_on_containerd(self, containerd: Version) -> bool {
        self.minor < 38 || containerd.major >= 2
    }

    /// The least release of this etcd series from which the next minor may be entered.
    pub fn least_before_next_etcd(self) -> Option<Version> {
        let floors = [Version::new(3, 5, 32), Version::new(3, 6, 11)];
        floors
            .into_iter()
            .find(|least| least.series() == self.series())
    }

    /// The nearest release whose kubeadm does not sort a component's extra flags. Nothing for a
    /// minor that never did.
    pub fn first_to_keep_flag_order(self) -> Option<Version> {
        match self.minor {
            ..=32 => Some(Version::new(1, 32, 12)),
            33 => Some(Version::new(1, 33, 8)),
            34 => Some(Version::new(1, 34, 4)),
            35 => Some(Version::new(1, 35, 1)),
            _ => None,
        }
    }

    /// The tag of the pause image that this release's kubeadm uses, for when none is installed.
    pub fn pause_tag(self) -> &'static str {
        match self.minor {
            ..=33 => "3.10",
            34 | 35 => "3.10.1",
            _ => "3.10.2",
        }
    }

    /// The same for CoreDNS, as far as it is known.
    pub fn coredns_tag(self) -> Option<&'static str> {
        match self.minor {
            ..=32 => Some("v1.11.3"),
            33 => Some("v1.12.0"),
            34 => Some("v1.12.1"),
            35 => Some("v1.13.1"),
            _ => None,
        }
    }
}
