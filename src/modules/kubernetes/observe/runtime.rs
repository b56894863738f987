//! The container runtime's programs and files on a host, and whose they are.

use std::collections::{HashMap, HashSet};

use super::sections::Sections;
use crate::modules::kubernetes::version::Version;

/// A program that keelbolt may download.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Program {
    Containerd,
    Runc,
    CriDockerd,
    Etcd,
}

impl Program {
    const ALL: [Program; 4] = [
        Program::Containerd,
        Program::Runc,
        Program::CriDockerd,
        Program::Etcd,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Program::Containerd => "containerd",
            Program::Runc => "runc",
            Program::CriDockerd => "cri-dockerd",
            Program::Etcd => "etcd",
        }
    }
}

#[derive(Default)]
pub struct InstalledRuntime {
    /// The version of the containerd that is first on the path.
    pub containerd_version: Option<Version>,
    /// The package that owns the system's containerd.
    pub containerd_package: Option<String>,
    /// The data folder that containerd's configuration names, if it names one.
    pub containerd_root: Option<String>,
    pub running_containers: i64,
    /// The images that came from a bundle and are pinned: the digest of each one's manifest, by its name.
    pub bundled_images: HashMap<String, String>,
    downloaded: HashMap<Program, Version>,
    packaged: HashMap<Program, Version>,
    our_files: HashSet<String>,
    digests_of_site_files: HashMap<String, String>,
}

fn versions(sections: &[(&str, &str)]) -> HashMap<Program, Version> {
    let mut versions = HashMap::new();
    for (name, text) in sections {
        let program = Program::ALL
            .into_iter()
            .find(|program| program.name() == *name);
        versions.extend(program.zip(Version::find(text)));
    }
    versions
}

/// Reads a row of `ctr images list`.
fn listed_image(row: &str) -> Option<(String, String)> {
    let mut columns = row.split_whitespace();
    let name = columns.next()?;
    let digest = columns.nth(1)?.strip_prefix("sha256:")?;
    Some((name.to_owned(), digest.to_owned()))
}

impl InstalledRuntime {
    pub(super) fn parse(sections: &Sections) -> InstalledRuntime {
        let mut digests_of_site_files = HashMap::new();
        for (path, digest) in sections.each("site ") {
            if !digest.trim().is_empty() {
                digests_of_site_files.insert(path.to_owned(), digest.trim().to_owned());
            }
        }
        InstalledRuntime {
            containerd_version: sections.version("containerd"),
            containerd_package: sections
                .text("containerd-package")
                .map(|name| name.trim().to_owned()),
            containerd_root: sections.lines("containerd-root").next().map(str::to_owned),
            running_containers: sections.number("containers").unwrap_or(0),
            bundled_images: sections
                .lines("bundled-images")
                .filter_map(listed_image)
                .collect(),
            downloaded: versions(&sections.each("downloaded ")),
            packaged: versions(&sections.each("packaged ")),
            our_files: sections
                .each("ours ")
                .into_iter()
                .map(|(path, _)| path.to_owned())
                .collect(),
            digests_of_site_files,
        }
    }

    /// The program's version in `/usr/local`, where keelbolt puts what it downloads.
    pub fn downloaded(&self, program: Program) -> Option<Version> {
        self.downloaded.get(&program).copied()
    }

    /// Whether the program at this path in `/usr/local` has this version.
    pub fn has_downloaded(&self, path: &str, version: &str) -> bool {
        let mut programs = self.downloaded.iter();
        programs.any(|(program, had)| {
            path.ends_with(program.name()) && Some(*had) == Version::find(version)
        })
    }

    /// The program's version in `/usr/bin` or `/usr/sbin`.
    pub fn packaged(&self, program: Program) -> Option<Version> {
        self.packaged.get(&program).copied()
    }

    pub fn is_our_file(&self, path: &str) -> bool {
        self.our_files.contains(path)
    }

    /// The SHA-256 of a file that neither keelbolt nor a package wrote.
    pub fn digest_of_site_file(&self, path: &str) -> Option<&str> {
        self.digests_of_site_files.get(path).map(String::as_str)
    }
}
