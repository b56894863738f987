//! With a bundle, each step's hosts are first sent what the step would have them fetch.

mod images;
mod stream;
mod transfer;

use serde::Serialize;

use super::install::{InstallTask, bootstrap};
use super::run::TaskName;
use super::step::{Results, Step, all_ok};
use crate::base::error::{Error, Result};
use crate::modules::kubernetes::bundle::index::{self, IndexFile};
use crate::modules::kubernetes::bundle::{Bundle, problem};
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::input::Fetch;
use crate::modules::kubernetes::render::needs::{self, Software};
use crate::modules::kubernetes::render::packages::KUBELET_FOLLOWERS;
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::Package;
pub use images::Imports;

const SOFTWARE_FOLDER: &str = "/var/lib/keelbolt/supplies";

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SupplyInput {
    wait_timeout: u32,
    #[serde(flatten)]
    fetch: Fetch,
    socket: String,
    #[serde(flatten)]
    request: Request,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "job", rename_all = "lowercase")]
enum Request {
    /// Asks which files the host needs for these packages and files.
    Software {
        packages: Vec<Package>,
        /// The packages that go with a new kubelet, with spaces between.
        followers: String,
        index: Vec<IndexFile>,
        named: Vec<NamedFile>,
    },
    /// Deletes those files.
    Clear,
    /// Asks which of these parts of images containerd lacks.
    Layers { digests: Vec<String> },
    /// Pins the images that were imported.
    Pin {
        names: Vec<String>,
        /// The images that are no longer needed.
        obsolete: Vec<String>,
    },
}

/// A file that a task looks up by its URL, or a chart by its name.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct NamedFile {
    name: String,
    digest: String,
    /// The program that it installs, if any.
    program: String,
    version: String,
}

impl TaskInput for SupplyInput {
    const TASK: &str = "kubernetes::supply";
}

impl SupplyInput {
    fn new(cluster: &Desired, host: &Host, request: Request) -> SupplyInput {
        SupplyInput {
            wait_timeout: host.settings.wait_timeout,
            fetch: Fetch::of(cluster, host),
            socket: host.settings.containerd_socket.to_string(),
            request,
        }
    }
}

/// Does the step's `work`, with the software and the images that it needs in place.
pub fn around(
    task: TaskName,
    step: &Step,
    imports: &Imports,
    work: impl FnOnce() -> Result<Results>,
) -> Result<Results> {
    use InstallTask::*;
    let cluster = &step.cluster();
    let hosts = &step.hosts(cluster);
    let is_at = |stage: &str| {
        step.call
            .given(0)
            .get("stage")
            .is_some_and(|it| it.as_str() == Some(stage))
    };
    let is_fetching =
        matches!(task, TaskName::UpgradeNode | TaskName::RollbackNode) && is_at("fetch");
    if matches!(task, TaskName::Install(Helm | MetricsServer))
        && !needs::wants_tools(cluster.first())
    {
        return Err(problem(
            "a bundle has Helm and metrics-server only if the data has a setting for them",
        )
        .hint(
            "set kubernetes::install_metrics_server or helm_version, and make the bundle again",
        ));
    }

    if matches!(task, TaskName::Install(KubeadmInit)) {
        return around_founding(step, imports, work);
    }

    let mut results = Vec::new();
    let starts_pods = matches!(
        task,
        TaskName::Install(Images | KubeadmJoin | KubeAddons | Helm | MetricsServer)
    );
    if is_fetching || (starts_pods && !is_at("ask")) {
        // An upgrade needs the old images until its add-ons have moved on too.
        let unpins = !cluster.moves_versions() || matches!(task, TaskName::Install(KubeAddons));
        results = imports.run(step, hosts, unpins)?;
        if !all_ok(&results) || matches!(task, TaskName::Install(Images)) {
            return Ok(results);
        }
    }

    let needed = |host: &Host| match task {
        _ if step.noop() => Ok(Software::default()),
        TaskName::Install(Packages) => Ok(needs::of_node(cluster, host)),
        TaskName::Install(Etcd) => Ok(needs::of_etcd(cluster, host)),
        TaskName::RestoreNode if is_at("prepare") => Ok(needs::of_etcd(cluster, host)),
        TaskName::Install(Helm) => needs::of_helm(host, step.parameter("helm_version")?),
        TaskName::RollbackNode if is_at("revert") => {
            let packages = needs::of_node(cluster, host).packages;
            Ok(Software {
                packages,
                ..Software::default()
            })
        }
        _ if is_fetching => {
            let mut software = needs::of_node(cluster, host);
            software
                .packages
                .retain(|package| package.name == "kubeadm");
            software.programs.clear();
            Ok(software)
        }
        _ => Ok(Software::default()),
    };
    let work = || with_software(step.remote, cluster, hosts, needed, work);
    if matches!(task, TaskName::Install(Etcd)) && !cluster.exists() {
        let mut founder = bootstrap::founder_and_others(step, cluster)?;
        founder.truncate(1);
        return while_importing(step, imports, &founder, work);
    }
    results.extend(work()?);

    // The task `config` is the one that starts containerd.
    if matches!(task, TaskName::Install(Config)) && all_ok(&results) {
        let cluster = &step.cluster();
        let mut hosts = step.hosts(cluster);
        hosts.retain(|host| cluster.exists() || !host.is_controller());
        results.extend(imports.run(step, &hosts, !cluster.is_upgrade())?);
    }
    Ok(results)
}

/// Only the founder needs its images at once, and it usually got them while etcd started. The other
/// controllers get theirs while kubeadm waits.
fn around_founding(
    step: &Step,
    imports: &Imports,
    found: impl FnOnce() -> Result<Results>,
) -> Result<Results> {
    let cluster = &step.cluster();
    let controllers = bootstrap::founder_and_others(step, cluster)?;
    let Some((founder, others)) = controllers.split_first() else {
        return Ok(Vec::new());
    };
    let mut results = imports.run(step, &[founder], true)?;
    if !all_ok(&results) {
        return Ok(results);
    }
    results.extend(while_importing(step, imports, others, found)?);
    Ok(results)
}

fn while_importing(
    step: &Step,
    imports: &Imports,
    hosts: &[&Host],
    work: impl FnOnce() -> Result<Results>,
) -> Result<Results> {
    let (worked, imported) = std::thread::scope(|scope| {
        let importing = scope.spawn(|| imports.run(step, hosts, true));
        (work(), importing.join())
    });
    let mut results = worked?;
    results.extend(imported.map_err(|_| Error::call("the thread that sends images has failed"))??);
    Ok(results)
}

/// Sends each host the files that it lacks for this software, does the work, and deletes them again.
/// After a cut they stay, so that the next run need not send them.
pub fn with_software<T>(
    remote: &Remote,
    cluster: &Desired,
    hosts: &[&Host],
    needed: impl Fn(&Host) -> Result<Software>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let mut requests = Vec::new();
    for host in hosts {
        let software = needed(host)?;
        if software.packages.is_empty() && software.programs.is_empty() {
            continue;
        }
        if let Some(bundle) = cluster.bundle()? {
            let request = software_request(bundle, host, software);
            requests.push((*host, request.map_err(|error| error.within(&host.target))?));
        }
    }
    let supplied = transfer::send_what_is_lacking(remote, cluster, requests)?;
    let outcome = work()?;
    let clearings = supplied.into_iter().map(|host| (host, Request::Clear));
    if let Err(error) = transfer::ask(remote, cluster, clearings.collect()) {
        log::warn!("{SOFTWARE_FOLDER} was not emptied: {error}");
    }
    Ok(outcome)
}

fn software_request(bundle: &Bundle, host: &Host, software: Software) -> Result<Request, Error> {
    let system = checks::bundle::require(bundle, host, &software)?;
    let contents = &bundle.contents;
    let mut named = Vec::new();
    for program in software.programs {
        if let Some(file) = contents.file(&program.url) {
            named.push(NamedFile {
                name: program.url,
                digest: file.blob.sha256.clone(),
                program: program.path,
                version: program.version,
            });
        }
    }
    for name in software.charts {
        if let Some(archive) = &contents.charts[&name].archive {
            let digest = archive.sha256.clone();
            named.push(NamedFile {
                name,
                digest,
                program: String::new(),
                version: String::new(),
            });
        }
    }
    let index = match (software.packages.is_empty(), host.is_debian()) {
        (true, _) => Vec::new(),
        (false, true) => index::for_apt(system),
        (false, false) => index::for_dnf(system),
    };
    let is_offered = |name: &&str| system.packages.iter().any(|package| package.name == *name);
    let followers: Vec<&str> = KUBELET_FOLLOWERS.into_iter().filter(is_offered).collect();
    Ok(Request::Software {
        packages: software.packages,
        followers: followers.join(" "),
        index,
        named,
    })
}
