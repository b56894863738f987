//! Lists everything that a cluster's hosts fetch, for a site that must mirror it.

use std::collections::BTreeSet;

use super::install::manifests::objects_of;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::inventory::uri;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::host::{Host, is_url};
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::addons::{self, Addon, Source};
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::{etcd, helm, packages, repos, runtime};
use crate::modules::kubernetes::{checks, manifest};
use crate::modules::support::input::digests;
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
    let mut needs = Needs::default();
    for host in cluster.targets() {
        needs.add_host(cluster, host)?;
    }
    needs.add_control_plane(cluster);

    let first = cluster.first();
    if first.is_controller() {
        for name in first.settings.helm_releases.keys() {
            needs
                .unknown
                .insert(format!("what the Helm release {name} fetches"));
        }
        let mut addons = addons::network_and_dashboard(cluster, first);
        if wants_tools(first) {
            addons.push(addons::metrics_server(cluster, first));
        }
        for addon in &addons {
            needs.add_addon(remote, cluster, addon);
        }
    }
    Ok(needs.into_report())
}

/// Whether the data has a setting for the plan `kubernetes::tools`.
fn wants_tools(host: &Host) -> bool {
    let is_for_tools = |name: &String| name.starts_with("helm_") || name.contains("metrics_server");
    host.is_controller() && host.raw.origins.names().any(is_for_tools)
}

impl Needs {
    fn add_host(&mut self, cluster: &Desired, host: &Host) -> Result<()> {
        for repository in repos::repositories(cluster, host) {
            self.repositories.insert(repository.url);
            self.files.insert(repository.key_url);
            self.files
                .extend(repository.newer_keys.and_then(|keys| keys.newest_url()));
        }
        let node = packages::input(cluster, host);
        self.packages.extend(node.kernel_package);
        self.packages
            .extend(["cri-tools", "kubernetes-cni"].map(str::to_owned));
        self.add_software(node.packages, node.downloads);
        if host.is_controller() && host.settings.manage_etcd {
            let etcd = etcd::software(cluster, host);
            self.add_software(etcd.packages, etcd.downloads);
        }
        if wants_tools(host) {
            let helm = helm::program(host, None)?;
            self.files.insert(helm.url);
            self.files.extend(helm.sums);
        }
        self.images.insert(runtime::sandbox_image(cluster, host));
        if host.settings.verify_founding || host.raw.origins.has("verify_image") {
            self.images.insert(host.settings.verify_image.to_string());
        }
        Ok(())
    }

    fn add_software(&mut self, packages: Vec<Package>, downloads: Vec<Download>) {
        for Package { name, version, .. } in packages {
            self.packages.insert(match version {
                Some(version) => format!("{name}={version}"),
                None => name,
            });
        }
        for download in downloads {
            self.files.insert(download.url);
            self.files.extend(download.sums);
        }
    }

    fn add_control_plane(&mut self, cluster: &Desired) {
        let version = cluster.version();
        let registry = &*cluster.settings().image_repository;
        for name in [
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
            "kube-proxy",
        ] {
            if !cluster.skips_phase(&format!("addon/{name}")) {
                self.images.insert(format!("{registry}/{name}:v{version}"));
            }
        }
        if cluster.skips_phase("addon/coredns") {
            return;
        }
        // Only upstream's registry keeps CoreDNS in a folder of its own.
        let name = if registry == "registry.k8s.io" {
            "coredns/coredns"
        } else {
            "coredns"
        };
        let mut with_kubeadm = cluster
            .hosts
            .iter()
            .filter(|host| host.probe.kubeadm_version == Some(version));
        match with_kubeadm
            .find_map(|host| host.probe.image_tag("coredns"))
            .or(version.coredns_tag())
        {
            Some(tag) => self.images.insert(format!("{registry}/{name}:{tag}")),
            None => self.unknown.insert(format!(
                "{registry}/{name}, whose tag only kubeadm {version} knows: `kubeadm config \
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
                    url,
                    version,
                    charts,
                } => {
                    self.files.insert(format!("{charts}/index.yaml"));
                    self.files.insert(format!("{charts}/cilium-{version}.tgz"));
                    self.files.insert(url.clone());
                    if digests::of(url).is_none() {
                        self.files.insert(format!("{url}.sha256sum"));
                    }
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
