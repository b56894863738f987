//! A host's kernel, C library and disk, and the system services that a node must allow for.

use super::sections::Sections;

/// A field is nothing, or false, if the host could not tell.
#[derive(Clone, Default)]
pub struct System {
    /// As `uname -r` prints it.
    pub kernel_release: String,
    /// The major and the minor number.
    pub kernel: Option<(u32, u32)>,
    pub glibc: Option<(u32, u32)>,
    pub has_cgroup_v1: bool,
    pub lacks_br_netfilter: bool,
    pub has_apparmor: bool,
    pub runs_fapolicyd: bool,
    pub runs_network_manager: bool,
    /// A digest, because systemd asks that the id itself not leave the host.
    pub machine_id: Option<String>,
    /// The free space on the file system that holds `/var/lib`.
    pub free_kibibytes: Option<i64>,
}

/// The first two numbers of a text such as `5.14.0-503.el9` or `glibc 2.36`.
fn major_and_minor(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|word| word.parse().ok());
    Some((numbers.next()?, numbers.next()?))
}

impl System {
    pub(super) fn parse(sections: &Sections) -> System {
        let line = |name: &str| sections.text(name).map(str::trim);
        System {
            kernel_release: line("kernel").unwrap_or_default().to_owned(),
            kernel: line("kernel").and_then(major_and_minor),
            glibc: line("glibc").and_then(major_and_minor),
            // Version 1, alone or beside version 2, mounts its controllers below a tmpfs.
            has_cgroup_v1: line("cgroups") == Some("tmpfs"),
            lacks_br_netfilter: sections.has("no-br_netfilter"),
            has_apparmor: sections.has("apparmor"),
            runs_fapolicyd: sections.has("fapolicyd"),
            runs_network_manager: sections.has("NetworkManager"),
            machine_id: line("machine-id").map(str::to_owned),
            free_kibibytes: sections.number("free"),
        }
    }
}
