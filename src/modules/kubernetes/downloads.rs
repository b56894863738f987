//! Everything that a cluster's hosts fetch, for a site that must mirror it, and whether each program can be checked.

use std::collections::BTreeSet;

use super::cluster::Cluster;
use super::host::{Host, is_url};
use super::manifest;
use super::settings::bad_setting;
use super::steps::addons::{self, Source};
use super::steps::{etcd, network, packages, repos, runtime, tools};
use super::version::Version;
use crate::base::error::{Error, Result};
use crate::base::value::{Value, map};
use crate::engine::inventory::uri::without_password;
use crate::engine::plan::Context;
use crate::modules::support::input::digests;
use crate::modules::support::problems::together;

/// The setting that holds each program's checksum.
const CHECKSUMS: [(&str, &str); 4] = [
    ("containerd", "containerd_archive_checksum"),
    ("runc", "runc_source_checksum"),
    ("cri-dockerd", "cri_dockerd_checksum"),
    ("etcd", "etcd_archive_checksum"),
];

/// The programs that a target would have to download, and that nothing could check.
pub fn unchecked(cluster: &Cluster) -> Vec<Error> {
    let mut problems = Vec::new();
    for host in cluster.chosen().filter(|host| !host.is_foreign()) {
        let mut downloads: Vec<Value> = packages::downloads(host)
            .into_iter()
            .map(Value::from)
            .collect();
        if host.is_controller() && host.settings.manage_etcd {
            downloads.extend_from_slice(
                Value::from(etcd::software(cluster, host))
                    .get("downloads")
                    .items(),
            );
        }
        for download in downloads
            .iter()
            .filter(|it| it.get("checksum").is_null() && it.get("sums").is_null())
        {
            let (path, version) = (
                download.get("path").to_string(),
                download.get("version").to_string(),
            );
            let Some((program, setting)) = CHECKSUMS
                .iter()
                .find(|(program, _)| path.ends_with(program))
            else {
                continue;
            };
            if host.probe.downloaded_version(program) != Version::find(&version) {
                let url = without_password(&download.get("url").to_string());
                let problem = bad_setting(format!(
                    "keelbolt knows no checksum for {program} {version}, so {url} would run unchecked"
                ));
                problems.push((
                    host.target.clone(),
                    problem.hint(format!("set kubernetes::{setting} to its SHA-256")),
                ));
            }
        }
    }
    together(problems)
}

pub fn list(context: &Context, cluster: &Cluster) -> Result<Value> {
    let [mut repositories, mut names, mut files, mut images] = [const { BTreeSet::new() }; 4];
    let is_for_tools = |name: &String| name.starts_with("helm_") || name.contains("metrics_server");
    let has_tools =
        |host: &Host| host.is_controller() && host.raw.origins.names().any(is_for_tools);
    for host in cluster.chosen() {
        for repository in repos::repositories(cluster, host) {
            repositories.insert(repository.url);
            files.insert(repository.key);
        }
        let mut inputs = vec![Value::from(packages::input(cluster, host)?)];
        inputs.extend(
            (host.is_controller() && host.settings.manage_etcd)
                .then(|| etcd::software(cluster, host).into()),
        );
        if has_tools(host) {
            inputs.push(map! { "downloads" => vec![tools::helm_download(host, None)?] }.into());
        }
        for input in inputs {
            let spec = |package: &Value| {
                package
                    .get("version")
                    .as_str()
                    .map_or(package.get("name").to_string(), |it| {
                        format!("{}={it}", package.get("name"))
                    })
            };
            names.extend(input.get("packages").items().iter().map(spec));
            files.extend(
                input
                    .get("downloads")
                    .items()
                    .iter()
                    .flat_map(|it| [it.get("url"), it.get("sums")])
                    .filter_map(Value::as_str)
                    .map(str::to_owned),
            );
        }
        images.insert(runtime::sandbox_image(cluster, host));
        images.extend(
            host.raw
                .origins
                .has("verify_image")
                .then(|| host.settings.verify_image.to_string()),
        );
    }

    let (lead, version) = (&cluster.hosts[0], cluster.version());
    let registry = &*lead.settings.image_repository;
    let components = [
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
        "kube-proxy",
    ];
    images.extend(
        components
            .iter()
            .filter(|name| !cluster.skips_phase(&format!("addon/{name}")))
            .map(|name| format!("{registry}/{name}:v{version}")),
    );
    // Only upstream's registry keeps CoreDNS in a folder of its own.
    let dns = if registry == "registry.k8s.io" {
        "coredns/coredns"
    } else {
        "coredns"
    };
    let asked = cluster
        .hosts
        .iter()
        .filter(|host| host.probe.version("kubeadm") == Some(version))
        .find_map(|host| host.probe.image("coredns")?.rsplit(':').next());
    let mut gaps = Vec::new();
    match asked.or(version.image_tags().1) {
        _ if cluster.skips_phase("addon/coredns") => {}
        Some(tag) => drop(images.insert(format!("{registry}/{dns}:{tag}"))),
        None => gaps.push(format!(
            "{registry}/{dns}, whose tag only kubeadm {version} knows: `kubeadm config images list`"
        )),
    }
    let releases = lead
        .settings
        .helm_releases
        .keys()
        .filter(|_| lead.is_controller());
    gaps.extend(releases.map(|name| format!("what the Helm release {name} fetches")));
    let others = [addons::dashboard(lead)]
        .into_iter()
        .chain(has_tools(lead).then(|| tools::metrics_server(cluster, lead)));
    for addon in network::wanted(cluster, lead)
        .into_iter()
        .chain(others)
        .filter(|_| lead.is_controller())
    {
        files.extend(addon.sources.iter().flat_map(|source| match source {
            Source::Manifest(url) => Vec::from_iter(is_url(url).then(|| url.clone())),
            Source::Cilium { installer, .. } if digests::of(installer).is_some() => {
                vec![installer.clone()]
            }
            Source::Cilium { installer, .. } => {
                vec![installer.clone(), format!("{installer}.sha256sum")]
            }
        }));
        match addon.objects(context, cluster, lead) {
            Ok(objects) => {
                gaps.extend(
                    objects
                        .iter()
                        .any(|it| it.get("kind").as_str() == Some("Installation"))
                        .then(|| "the images that Calico's operator chooses".into()),
                );
                images.extend(manifest::images(&objects.into()));
            }
            Err(error) => gaps.push(format!(
                "the images in a manifest that could not be read: {}",
                error.msg.replace('\n', " ")
            )),
        }
    }

    let lists = [
        ("repositories", repositories),
        ("packages", names),
        ("files", files),
        ("images", images),
        ("unknown", gaps.into_iter().collect()),
    ];
    let (mut answer, mut text) = (map! {}, String::new());
    for (heading, entries) in lists {
        let entries: Vec<String> = entries
            .iter()
            .map(|entry| {
                if is_url(entry) && !entry.contains(' ') {
                    without_password(entry)
                } else {
                    entry.clone()
                }
            })
            .collect();
        text.extend(
            (!entries.is_empty()).then(|| format!("{heading}:\n  {}\n", entries.join("\n  "))),
        );
        answer.insert(heading.into(), entries.into());
    }
    answer.insert("_output".into(), text.into());
    Ok(answer.into())
}
