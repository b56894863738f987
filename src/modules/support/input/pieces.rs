//! The pieces of a task's input that `tasks/keelbolt/lib` reads, whichever module the task is of.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde::Serialize;

use super::digests;
use crate::base::value::secret;
use crate::modules::support::firewall::source_word;
use crate::modules::support::version::Version;

/// An item of the list `files`.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct File {
    pub path: String,
    pub content: String,
    pub mode: &'static str,
    /// The service that a change to the file restarts.
    pub service: Option<String>,
    /// Whether the file is left out of diffs.
    pub secret: bool,
    /// Whether the file stays on the host when a later run no longer lists it.
    pub keep: bool,
}

impl File {
    pub fn new(path: impl Into<String>, content: impl Into<String>) -> File {
        File {
            path: path.into(),
            content: content.into(),
            mode: "644",
            service: None,
            secret: false,
            keep: false,
        }
    }

    pub fn restarts(mut self, service: &str) -> File {
        self.service = Some(service.to_owned());
        self
    }

    pub fn private(mut self) -> File {
        self.mode = "600";
        self
    }

    pub fn without_diff(mut self) -> File {
        self.secret = true;
        self
    }

    /// Makes the file private, and leaves it out of diffs.
    pub fn secret(self) -> File {
        self.private().without_diff()
    }

    pub fn kept(mut self) -> File {
        self.keep = true;
        self
    }

    /// Makes the file private if it holds one of the data's secrets, whichever setting put the
    /// secret there. A file without a diff keeps the mode that was chosen for it: a certificate is
    /// public even if the data encrypts it.
    pub fn protected(self) -> File {
        if self.secret || secret::found_in(&self.content).is_empty() {
            return self;
        }
        self.private()
    }
}

/// An item of the list `packages`.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Package {
    pub name: String,
    /// With no version, any that is installed will do.
    pub version: Option<String>,
    /// The service that must restart when the package changes.
    pub service: Option<&'static str>,
}

impl Package {
    pub fn new(name: &str, version: Option<&str>) -> Package {
        Package {
            name: name.to_owned(),
            version: version.map(str::to_owned),
            service: None,
        }
    }

    /// `NAME`, or `NAME=VERSION`.
    pub fn spec(&self) -> String {
        match &self.version {
            Some(version) => format!("{}={version}", self.name),
            None => self.name.clone(),
        }
    }

    pub fn restarts(mut self, service: &'static str) -> Package {
        self.service = Some(service);
        self
    }
}

/// An item of the list `downloads`: a program, where it comes from, and how it is checked.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Download {
    pub path: String,
    pub version: String,
    pub url: String,
    pub checksum: Option<String>,
    /// The URL of upstream's list of checksums, where no checksum is known.
    pub sums: Option<String>,
    pub service: String,
}

/// A program that comes from a GitHub release, or from the site's copy of one.
pub struct GithubRelease<'a> {
    /// Where the program is installed.
    pub path: &'a str,
    pub repository: &'a str,
    pub version: Version,
    pub default_file: String,
    /// The name of upstream's list of checksums. `{file}` in it stands for the file's name.
    pub sums_file: Option<&'a str>,
    /// The data's name for the file, its URL and its checksum.
    pub archive: Option<&'a str>,
    pub source: Option<&'a str>,
    pub checksum: Option<&'a str>,
    pub service: &'a str,
}

impl GithubRelease<'_> {
    /// The file must have the data's checksum; else the one that keelbolt knows for the release;
    /// else, if it comes from upstream, the one in upstream's list. With none of these, the task
    /// refuses to download it.
    pub fn download(&self) -> Download {
        let release = format!(
            "https://github.com/{}/releases/download/v{}",
            self.repository, self.version
        );
        let file = self.archive.unwrap_or(&self.default_file);
        let upstream = format!("{release}/{file}");
        let url = self.source.unwrap_or(&upstream);
        // A copy may be of another of the release's files, such as containerd's static build.
        let copied_file = url.rsplit('/').next().unwrap_or_default();
        let checksum = self
            .checksum
            .or(digests::of(&format!("{release}/{copied_file}")))
            .or(digests::of(&upstream));
        let sums = match self.sums_file {
            Some(list) if checksum.is_none() && self.source.is_none() => {
                Some(format!("{release}/{}", list.replace("{file}", file)))
            }
            _ => None,
        };
        Download {
            path: self.path.to_owned(),
            version: self.version.to_string(),
            url: url.to_owned(),
            checksum: checksum.map(str::to_owned),
            sums,
            service: self.service.to_owned(),
        }
    }
}

#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Proxy {
    pub http: Option<String>,
    pub https: Option<String>,
    /// What is reached without the proxy, with commas between.
    pub none: Option<String>,
}

/// What `firewall.sh` reads.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Firewall {
    /// The interface whose zone gets the rules.
    pub interface: Option<String>,
    #[serde(rename = "firewall")]
    pub public: Vec<PublicRule>,
    #[serde(rename = "firewall_limited")]
    pub limited: Vec<LimitedRule>,
    /// The values of rules that must stay although they are not listed, with spaces between.
    #[serde(rename = "firewall_in_use")]
    pub in_use: String,
}

/// A rule that holds for every source.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PublicRule {
    /// Empty for the interface's own zone.
    pub zone: &'static str,
    pub kind: &'static str,
    pub value: String,
}

/// A rule that opens a port or an IP protocol to some sources only.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LimitedRule {
    pub kind: &'static str,
    pub value: String,
    pub sources: String,
    /// Whether the rule is only kept where an earlier run opened it, and never added.
    pub only_if_ours: bool,
}

impl LimitedRule {
    /// `traffic` is a port such as `2049/tcp`, or an IP protocol. With no sources it opens nothing.
    pub fn new(traffic: &str, sources: &BTreeSet<IpNet>) -> LimitedRule {
        let is_port = traffic.contains('/');
        let sources: Vec<String> = sources.iter().copied().map(source_word).collect();
        LimitedRule {
            kind: if is_port { "port" } else { "protocol" },
            value: traffic.to_owned(),
            sources: sources.join(" "),
            only_if_ours: false,
        }
    }
}
