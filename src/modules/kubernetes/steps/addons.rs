//! What is applied to the cluster as a whole. A ConfigMap, `kube-system/keelbolt`, records each thing as it
//! was last applied, so a rerun downloads nothing, and what leaves the data can be removed.

use super::{Runner, errand, input, network, obsolete, tools};
use crate::base::error::{Error, Result};
use crate::base::pki::sha256;
use crate::base::value::{Map, Value, With, map};
use crate::engine::plan::Context;
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::drift::{self, Objects};
use crate::modules::kubernetes::encryption::Stage;
use crate::modules::kubernetes::host::{Host, is_url};
use crate::modules::kubernetes::kubeadm::join_documents;
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::settings::kinds::Network;
use crate::modules::kubernetes::version::Version;
use crate::modules::support::input::digests;

/// In a record, this line parts the settings from the objects that they made.
const OBJECTS: &str = "objects:\n";

/// A set of manifests.
pub struct Addon {
    pub key: &'static str,
    /// What a change calls it.
    pub title: &'static str,
    /// The lines of the record that decide whether it is applied again.
    pub summary: String,
    pub sources: Vec<Source>,
}

pub enum Source {
    /// A URL, or a file in the project.
    Manifest(String),
    Cilium {
        installer: String,
        version: Version,
    },
}

fn records(cluster: &Cluster) -> Value {
    cluster
        .api_host()
        .and_then(|host| host.probe.records())
        .unwrap_or_default()
}

pub fn recorded_line(cluster: &Cluster, key: &str, name: &str) -> Option<String> {
    records(cluster)
        .get(key)
        .as_str()?
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
        .map(str::to_owned)
}

/// What `kubeadm init` itself applies, by its record's key.
pub fn founding_records(cluster: &Cluster, host: &Host) -> Vec<(&'static str, String)> {
    let configuration = cluster.cluster_configuration(host);
    let images = map! { "imageRepository" => configuration.get("imageRepository") };
    let dns = map! { "imageRepository" => configuration.get("imageRepository"), "dns" => configuration.get("dns") };
    let stage = if cluster.exists() {
        cluster.settled_encryption()
    } else {
        Some(cluster.encryption_stage())
    };
    let secrets = match (stage, host.settings.encrypt_secrets) {
        (Some(Stage::Writing), true) => Some("encrypted\n".to_owned()),
        (Some(Stage::Reading), false) => Some("plain\n".to_owned()),
        _ => None,
    };
    let all = [
        (
            "upload",
            Some(join_documents([
                configuration,
                cluster.kubelet_configuration(host),
            ])),
        ),
        (
            "kube-proxy",
            (!cluster.skips_phase("addon/kube-proxy"))
                .then(|| join_documents([images, cluster.proxy_configuration()])),
        ),
        (
            "coredns",
            (!cluster.skips_phase("addon/coredns")).then(|| join_documents([dns])),
        ),
        ("secrets", secrets),
    ];
    all.into_iter()
        .filter_map(|(key, text)| Some((key, text?)))
        .collect()
}

pub fn addon(
    [key, title]: [&'static str; 2],
    heading: String,
    sources: Vec<Source>,
    host: &Host,
) -> Addon {
    let line = |source: &Source| match source {
        Source::Manifest(url) if is_url(url) => {
            format!(
                "source: {}\n",
                crate::engine::inventory::uri::without_password(url)
            )
        }
        Source::Manifest(file) => format!(
            "source: {file} (SHA-256 {})\n",
            sha256(host.files[file].as_bytes())
        ),
        Source::Cilium { .. } => String::new(),
    };
    Addon {
        key,
        title,
        summary: heading + sources.iter().map(line).collect::<String>().as_str(),
        sources,
    }
}

/// With no sources where it is not wanted, which removes one that was installed.
pub fn dashboard(host: &Host) -> Addon {
    let settings = &host.settings;
    let usual = || {
        format!(
            "https://raw.githubusercontent.com/kubernetes/dashboard/v{}/aio/deploy/recommended.yaml",
            settings.dashboard_version
        )
    };
    let source = settings.install_dashboard.then(|| {
        Source::Manifest(
            settings
                .kubernetes_dashboard_url
                .clone()
                .unwrap_or_else(usual),
        )
    });
    addon(
        ["dashboard", "the dashboard"],
        String::new(),
        source.into_iter().collect(),
        host,
    )
}

impl Addon {
    /// A controller downloads them: the operator's machine may have no route to the site's mirror.
    pub fn objects(&self, context: &Context, cluster: &Cluster, host: &Host) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        for source in &self.sources {
            let ask = |job: Map| errand(context, cluster, host, job);
            let (origin, text) = match source {
                Source::Manifest(url) if is_url(url) => (
                    url,
                    ask(
                        map! { "job" => "download", "url" => url, "checksum" => digests::of(url) },
                    )?,
                ),
                Source::Manifest(file) => (file, host.files[file].clone()),
                Source::Cilium { installer, version } => {
                    let job = map! {
                        "job" => "cilium", "url" => installer, "checksum" => digests::of(installer), "version" => version.to_string(),
                    };
                    (installer, ask(job)?)
                }
            };
            let found = manifest::documents(&text, origin)?;
            if found.is_empty() {
                return Err(Error::file(origin, "the manifest is empty"));
            }
            objects.extend(found);
        }
        for object in &mut objects {
            match self.key {
                "network" => manifest::set_pod_range(object, &cluster.pod_ranges()),
                tools::METRICS_SERVER if !tools::kubelets_can_be_verified(host) => {
                    manifest::trust_kubelets(object)
                }
                _ => {}
            }
        }
        Ok(objects)
    }
}

/// The objects of kubeadm's own add-ons. It restores none of their fields, and sites do edit CoreDNS's.
fn kubeadm_objects(key: &str, configuration: &Map) -> &'static [&'static str] {
    let is_wanted = |name: &str| {
        !configuration
            .get(name)
            .is_some_and(|it| it.get("disabled").is_true())
    };
    match key {
        "coredns" if is_wanted("dns") => &[
            "apps/v1 Deployment kube-system coredns",
            "v1 Service kube-system kube-dns",
            "v1 ConfigMap kube-system coredns",
        ],
        "kube-proxy" if is_wanted("proxy") => &[
            "apps/v1 DaemonSet kube-system kube-proxy",
            "v1 ConfigMap kube-system kube-proxy",
        ],
        _ => &[],
    }
}

/// An add-on's record, as the settings that it was applied with and the references of its objects.
fn recorded_parts<'a>(records: &'a Value, key: &str) -> (&'a str, Vec<&'a str>) {
    let record = records.get(key).as_str().unwrap_or_default();
    let (settings, objects) = record.split_once(OBJECTS).unwrap_or((record, ""));
    (
        settings,
        objects.lines().filter(|line| !line.is_empty()).collect(),
    )
}

/// What goes if a changed add-on comes to hold the objects of `references`. What another add-on holds stays.
fn doomed_objects(
    runner: &Runner,
    addon: &Addon,
    references: &[String],
    now: &Objects,
) -> Vec<obsolete::Doomed> {
    let records = records(runner.cluster);
    let mut held = recorded_parts(&records, addon.key).1;
    held.retain(|reference| now.has(reference));
    let mut wanted: Vec<&str> = references.iter().map(String::as_str).collect();
    for (key, _) in records.entries().filter(|(key, _)| *key != addon.key) {
        wanted.extend(recorded_parts(&records, key).1);
    }
    obsolete::find(runner, addon, &held, &wanted)
}

/// The stage `ask`, with which a plan gets the user's consent before its first change to any host.
fn ask_ahead(runner: &Runner) -> Result<()> {
    let (context, cluster) = (runner.call.context, &*runner.cluster);
    // A preview names the deletions at the step itself. So does a run whose API server is not up yet.
    let Some(host) = cluster.api_host().filter(|_| !runner.noop()) else {
        return Ok(());
    };
    let records = records(cluster);
    let mut doomed = Vec::new();
    for addon in network::wanted(cluster, host)
        .into_iter()
        .chain([dashboard(host)])
    {
        let (before, held) = recorded_parts(&records, addon.key);
        if before == addon.summary || held.is_empty() {
            continue;
        }
        let references: Vec<String> = addon
            .objects(context, cluster, host)?
            .iter()
            .map(manifest::reference)
            .collect();
        let now = Objects::ask(context, cluster, host, &held)?;
        doomed.extend(doomed_objects(runner, &addon, &references, &now));
    }
    obsolete::confirm(runner, &doomed)
}

pub fn run(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    if runner.stage() == "ask" {
        ask_ahead(runner)?;
        return Ok(Vec::new());
    }
    let (cluster, host) = (&*runner.cluster, runner.api_host()?);
    let addons: Vec<Addon> = network::wanted(cluster, host)
        .into_iter()
        .chain([dashboard(host)])
        .collect();
    let mut own = founding_records(cluster, host);
    own.retain(|_| cluster.exists());
    // The site runs the pod network, and may swap it for another. With no record, the default would be applied over it.
    if !network::has_network(cluster) && cluster.exists() {
        own.push(("network", format!("provider: {}\n", Network::None)));
    }
    converge(runner, own, &addons)
}

/// Applies what differs from its record, and restores what was deleted or edited since.
/// `own` are records with no manifest, for each of which the task has a job.
pub fn converge(
    runner: &mut Runner,
    own: Vec<(&str, String)>,
    addons: &[Addon],
) -> Result<Vec<TargetResult>> {
    let (context, cluster, host) = (runner.call.context, &*runner.cluster, runner.api_host()?);
    let (records, configuration) = (records(cluster), cluster.cluster_configuration(host));
    let record = |key: &str| records.get(key).as_str().unwrap_or_default();
    let mut watched: Vec<&str> = addons
        .iter()
        .flat_map(|addon| recorded_parts(&records, addon.key).1)
        .collect();
    watched.extend(
        own.iter()
            .flat_map(|(key, _)| kubeadm_objects(key, &configuration)),
    );
    let (now, then) = (
        Objects::ask(context, cluster, host, &watched)?,
        Objects::recorded(record(drift::KEY)),
    );
    let fates = |references: &[&str]| {
        references
            .iter()
            .filter_map(|it| now.fate(&then, it))
            .collect::<String>()
    };

    let (mut items, mut applied, mut all_doomed) = (Vec::new(), Vec::new(), Vec::new());
    for (key, text) in &own {
        let resource = match *key {
            "upload" => "the cluster's stored configuration",
            "secrets" => "every Secret in etcd",
            "network" => "the record of the pod network",
            other => other,
        };
        let (fates, is_new) = (
            fates(kubeadm_objects(key, &configuration)),
            record(key) != text,
        );
        items.extend((is_new || !fates.is_empty()).then(|| {
            map! {
                "resource" => resource, "action" => if is_new { "update" } else { "restore" }, "key" => *key,
                "old" => record(key), "new" => text, "job" => *key, "drift" => fates,
            }
        }));
    }
    for addon in addons {
        let (before, held) = recorded_parts(&records, addon.key);
        let (fates, is_new) = (fates(&held), before != addon.summary);
        if !is_new && fates.is_empty() {
            continue;
        }
        if is_new && addon.key == "dashboard" && !addon.sources.is_empty() {
            log::warn!(
                "the Kubernetes dashboard is archived upstream, and gets no security fixes; upstream points to Headlamp"
            );
        }
        // A preview downloads a manifest only to learn what the change would delete.
        let may_delete = is_new && !held.is_empty();
        let mut objects = if runner.noop() && !may_delete {
            Vec::new()
        } else {
            addon.objects(context, cluster, host)?
        };
        let mut references: Vec<String> = objects.iter().map(manifest::reference).collect();
        let doomed = if may_delete {
            doomed_objects(runner, addon, &references, &now)
        } else {
            Vec::new()
        };
        let obsolete = manifest::stream(
            doomed
                .iter()
                .filter_map(|object| manifest::dereference(&object.reference)),
        );
        let titles: Vec<&str> = doomed.iter().map(|object| object.title.as_str()).collect();
        if !is_new {
            // The URL may serve something else by now, and Cilium's installer makes new keys each time.
            let is_hurt =
                |reference: &str| held.contains(&reference) && now.fate(&then, reference).is_some();
            objects.retain(|object| is_hurt(&manifest::reference(object)));
            let stays =
                |line: &&&str| now.has(line) || references.iter().any(|kept| kept == **line);
            references = held.iter().filter(stays).map(ToString::to_string).collect();
        }
        let action = match (is_new, addon.sources.is_empty()) {
            (false, _) => "restore",
            (true, false) => "apply",
            (true, true) => "delete",
        };
        items.push(map! {
            "resource" => addon.title, "key" => addon.key, "action" => action, "old" => before, "new" => &addon.summary,
            "objects" => format!("{OBJECTS}{}\n", references.join("\n")), "obsolete" => obsolete,
            "manifest" => manifest::stream(objects), "drift" => if is_new { "" } else { &fates }, "doomed" => titles.join("\n"),
        });
        applied.extend(references);
        all_doomed.extend(doomed);
    }
    if items.is_empty() {
        return Ok(Vec::new());
    }
    obsolete::confirm(runner, &all_doomed)?;
    let input = |cluster: &Cluster, host: &Host| {
        Ok(input::base(host)
            .with(map! { "items" => items.clone(), "config" => cluster.kubeadm_file(host, None) }))
    };
    let results = runner.together(&[host], input);
    if !runner.noop() && !applied.is_empty() && results.iter().all(TargetResult::ok) {
        let applied: Vec<&str> = applied.iter().map(String::as_str).collect();
        Objects::ask(context, cluster, host, &applied)?.record(context, cluster, host, then)?;
    }
    runner.conclude(results, false)
}
