//! Lists everything that a cluster's hosts fetch, for a site that must mirror it.

use std::collections::BTreeSet;

use super::install::manifests::objects_of;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::inventory::uri;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::host::{Host, is_url};
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::addons::{Addon, Source};
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::{needs, packages, repos, runtime};
use crate::modules::kubernetes::{checks, manifest};
use crate::modules::support::input::pieces::{Download, Package};

#[derive(Default)]
struct Needs {
    repositories: BTreeSet<String>,
    packages: BTreeSet<String>,
    files: BTreeSet<String>,
    images: BTreeSet<String>,
    /// What is needed too, but cannot be listed.
    unknown: BTreeSet<String>,
}

pub fn report(remote: &Remote, survey: Survey) -> Result<Value> {
    let cluster = &Desired::new(survey, Goal::Converge);
    Error::all(
        [
            cluster.failures(),
            checks::hosts::basics(cluster.targets_to_set_up()),
        ]
        .concat(),
    )?;
    let mut listed = Needs::default();
    for host in cluster.targets() {
        listed.add_host(cluster, host)?;
    }
    listed.add_control_plane(cluster);

    let first = cluster.first();
    if first.is_controller() {
        for name in first.settings.helm_releases.keys() {
            listed
                .unknown
                .insert(format!("what the Helm release {name} fetches"));
        }
        for addon in &needs::addons(cluster) {
            listed.add_addon(remote, cluster, addon);
        }
    }
    Ok(listed.into_report())
}

impl Needs {
    fn add_host(&mut self, cluster: &Desired, host: &Host) -> Result<()> {
        for repository in repos::repositories(cluster, host) {
            self.repositories.insert(repository.url);
            self.files.insert(repository.key_url);
            self.files
                .extend(repository.newer_keys.and_then(|keys| keys.newest_url()));
        }
        self.packages
            .extend(packages::KUBELET_FOLLOWERS.map(str::to_owned));
        let software = needs::software(cluster, host)?;
        self.add_software(software.packages, software.programs);
        self.images.insert(runtime::sandbox_image(cluster, host));
        if host.settings.verify_founding || host.raw.origins.has("verify_image") {
            self.images.insert(host.settings.verify_image.to_string());
        }
        Ok(())
    }

    fn add_software(&mut self, packages: Vec<Package>, downloads: Vec<Download>) {
        self.packages.extend(packages.iter().map(Package::spec));
        for download in downloads {
            self.files.insert(download.url);
            self.files
                .extend(download.sums.filter(|_| download.checksum.is_none()));
        }
    }

    fn add_control_plane(&mut self, cluster: &Desired) {
        let version = cluster.version();
        for name in [
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
            "kube-proxy",
        ] {
            if !cluster.skips_phase(&format!("addon/{name}")) {
                self.images.insert(needs::component_image(cluster, name));
            }
        }
        if cluster.skips_phase("addon/coredns") {
            return;
        }
        let (image, tag) = needs::coredns_image(cluster);
        let mut with_kubeadm = cluster
            .hosts
            .iter()
            .filter(|host| host.probe.kubeadm_version == Some(version));
        let kubeadms_tag = with_kubeadm.find_map(|host| host.probe.image_tag("coredns"));
        match tag.or(kubeadms_tag).or(version.coredns_tag()) {
            Some(tag) => self.images.insert(format!("{image}:{tag}")),
            None => self.unknown.insert(format!(
                "{image}, whose tag only kubeadm {version} knows: `kubeadm config \
                 images list`"
            )),
        };
    }

    fn add_addon(&mut self, remote: &Remote, cluster: &Desired, addon: &Addon) {
        for source in &addon.sources {
            match source {
                Source::Manifest(file) if !is_url(file) => {}
                Source::Manifest(url) => {
                    self.files.insert(url.clone());
                }
                Source::Installer {
                    version, charts, ..
                } => {
                    self.files.insert(format!("{charts}/index.yaml"));
                    self.files.insert(format!("{charts}/cilium-{version}.tgz"));
                }
            }
        }
        match objects_of(remote, cluster, cluster.first(), addon) {
            Ok(objects) => {
                if objects
                    .iter()
                    .any(|object| manifest::is_kind(object, "Installation"))
                {
                    self.unknown
                        .insert("the images that Calico's operator chooses".into());
                }
                self.images.extend(manifest::images(&objects.into()));
            }
            Err(error) => {
                let why = error.msg.replace('\n', " ");
                self.unknown.insert(format!(
                    "the images in a manifest that could not be read: {why}"
                ));
            }
        }
    }

    fn into_report(self) -> Value {
        let lists = [
            ("repositories", self.repositories),
            ("packages", self.packages),
            ("files", self.files),
            ("images", self.images),
            ("unknown", self.unknown),
        ];
        let shown = |entry: String| {
            if is_url(&entry) && !entry.contains(' ') {
                uri::without_password(&entry)
            } else {
                entry
            }
        };
        let mut report = Map::new();
        let mut text = String::new();
        for (heading, entries) in lists {
            let entries: Vec<String> = entries.into_iter().map(shown).collect();
            if !entries.is_empty() {
                text += &format!("{heading}:\n  {}\n", entries.join("\n  "));
            }
            report.insert(heading.into(), entries.into());
        }
        report.insert("_output".into(), text.into());
        report.into()
    }
}
