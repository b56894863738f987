//! A bundle's manifest. Users keep bundles, so a change to these fields needs a new format.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::base::text::{mebibytes, plural, without_login};
use crate::base::value::{Value, map};
use crate::engine::report::text::{escape_controls, table};
use crate::modules::support::platform;
use crate::modules::support::version::Version;

#[derive(Default, PartialEq, Deserialize, Serialize)]
pub struct Contents {
    /// By [`system_name`].
    pub systems: BTreeMap<String, System>,
    /// Programs and manifests, by their URL without its login.
    pub files: BTreeMap<String, File>,
    /// By [`chart_name`].
    pub charts: BTreeMap<String, Chart>,
    /// By architecture, and then by the name that containerd knows them by.
    pub images: BTreeMap<String, BTreeMap<String, Image>>,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Blob {
    pub sha256: String,
    pub size: u64,
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
pub struct System {
    /// The names that were asked for. A package of another name may provide one.
    pub asked: BTreeSet<String>,
    pub packages: BTreeSet<Package>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// A URL, or the id of a repository of dnf's.
    pub source: String,
    #[serde(flatten)]
    pub blob: Blob,
    /// Its part of a repository's index.
    pub index: String,
    /// Only for kubeadm: the images that it uses.
    pub images: Vec<String>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct File {
    #[serde(flatten)]
    pub blob: Blob,
    /// The images that a manifest names.
    pub images: BTreeSet<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Chart {
    /// Nothing for a chart in the project.
    pub archive: Option<Blob>,
    /// A digest of each release that was rendered, and the images that it names.
    pub images: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Image {
    /// What the registry gave for the name. That may be a list with a manifest for each architecture.
    pub source_digest: String,
    pub media_type: String,
    pub manifest: Blob,
    /// Its configuration and its layers.
    pub parts: Vec<Blob>,
}

/// One line of a listing.
pub struct Item<'a> {
    pub kind: &'static str,
    pub name: String,
    /// The system or the architecture that it is for, if it is for one.
    pub platform: &'a str,
    pub source: &'a str,
    /// The first one identifies the item.
    pub blobs: Vec<&'a Blob>,
}

/// Such as `Debian 12 amd64`.
pub fn system_name(facts: &Value) -> String {
    let os = facts.get("os");
    let architecture = platform::architecture(facts).unwrap_or_default();
    format!(
        "{} {} {architecture}",
        os.get("name"),
        os.dig(&["release", "major"])
    )
}

/// Names a chart as `helm.sh` and `helper.sh` do. A part that is not given is empty.
pub fn chart_name(repository: &str, chart: &str, version: &str) -> String {
    format!("{repository} {chart} {version}")
}

impl Package {
    /// Whether it is at this version, which may lack the epoch and the revision.
    pub fn is_at(&self, wanted: &str) -> bool {
        let without_epoch =
            |version: &str| version.rsplit(':').next().unwrap_or_default().to_owned();
        let own = without_epoch(&self.version);
        let rest = own.strip_prefix(&without_epoch(wanted));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '~']))
    }
}

impl System {
    pub fn offers(&self, name: &str, version: Option<&str>) -> bool {
        match version {
            Some(version) => self
                .packages
                .iter()
                .any(|it| it.name == name && it.is_at(version)),
            None => self.asked.contains(name),
        }
    }
}

impl Image {
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        std::iter::once(&self.manifest).chain(&self.parts)
    }
}

impl Contents {
    pub fn file(&self, url: &str) -> Option<&File> {
        self.files.get(&without_login(url))
    }

    pub fn image(&self, architecture: &str, name: &str) -> Option<&Image> {
        self.images.get(architecture)?.get(name)
    }

    /// The tag that this release of kubeadm gives the image of this name.
    pub fn kubeadms_tag(&self, version: Version, name: &str) -> Option<&str> {
        let packages = self.systems.values().flat_map(|system| &system.packages);
        let mut images = packages
            .filter(|it| it.is_at(&version.to_string()))
            .flat_map(|it| &it.images);
        let image = images.find(|image| image.contains(&format!("/{name}:")))?;
        image.rsplit(':').next()
    }

    pub fn items(&self) -> Vec<Item<'_>> {
        let mut items = Vec::new();
        for (platform, system) in &self.systems {
            for package in &system.packages {
                let name = format!("{} {}", package.name, package.version);
                let blobs = vec![&package.blob];
                items.push(Item {
                    kind: "package",
                    name,
                    platform,
                    source: &package.source,
                    blobs,
                });
            }
        }
        for (source, file) in &self.files {
            let name = source.rsplit('/').next().unwrap_or_default().to_owned();
            items.push(Item {
                kind: "file",
                name,
                platform: "",
                source,
                blobs: vec![&file.blob],
            });
        }
        for (source, chart) in &self.charts {
            if let Some(archive) = &chart.archive {
                let source = source.trim();
                let name = source.to_owned();
                items.push(Item {
                    kind: "chart",
                    name,
                    platform: "",
                    source,
                    blobs: vec![archive],
                });
            }
        }
        for (platform, images) in &self.images {
            for (source, image) in images {
                let blobs = image.blobs().collect();
                items.push(Item {
                    kind: "image",
                    name: source.clone(),
                    platform,
                    source,
                    blobs,
                });
            }
        }
        items
    }

    /// Such as `2 packages, 1 file, 0 charts and 7 images for Debian 12 amd64, 12.0 MiB`.
    pub fn summary(&self) -> String {
        let items = self.items();
        let count = |kind: &str| plural(items.iter().filter(|it| it.kind == kind).count(), kind);
        let blobs: BTreeSet<&Blob> = items.iter().flat_map(|it| it.blobs.clone()).collect();
        format!(
            "{}, {}, {} and {} for {}, {}",
            count("package"),
            count("file"),
            count("chart"),
            count("image"),
            Vec::from_iter(self.systems.keys().map(String::as_str)).join(" and "),
            mebibytes(blobs.iter().map(|blob| blob.size).sum())
        )
    }

    pub fn listing(&self) -> Value {
        let mut rows = Vec::new();
        let mut items = Vec::new();
        for item in self.items() {
            let size: u64 = item.blobs.iter().map(|blob| blob.size).sum();
            let sha256 = &item.blobs[0].sha256;
            rows.push(vec![
                item.kind.to_owned(),
                item.name.clone(),
                item.platform.to_owned(),
                mebibytes(size),
                format!("{sha256:.12}"),
            ]);
            items.push(map! {
                "kind" => item.kind,
                "name" => item.name,
                "platform" => Some(item.platform).filter(|it| !it.is_empty()),
                "source" => item.source,
                "sha256" => sha256,
                "size" => size,
            });
        }
        let rows = table(&["KIND", "NAME", "FOR", "SIZE", "SHA-256"], rows);
        Value::Map(map! {
            "format" => u64::from(super::FORMAT),
            "systems" => Value::from_iter(self.systems.keys()),
            "items" => items,
            "_output" => escape_controls(&format!("{rows}It holds {}.", self.summary())),
        })
    }
}
