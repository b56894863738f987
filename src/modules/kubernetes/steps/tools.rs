//! Helm, its releases, and metrics-server.

use super::Runner;
use super::addons::{self, Addon, Source};
use super::input::{self, chosen_version};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Map, Value, With, map};
use crate::engine::task::TargetResult;
use crate::modules::kubernetes::cluster::Cluster;
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::settings::bad_setting;
use crate::modules::kubernetes::version::Version;
use crate::modules::support::input::digests;

/// What a new host gets where the data names no version.
const HELM: Version = Version(4, 2, 0);
/// The record of the releases that came from the data, each a line `namespace/name`.
const RELEASES: &str = "releases";

/// `asked` is the task's own parameter, which beats the data.
pub fn helm_download(host: &Host, asked: Option<Version>) -> Result<Map> {
    let settings = &host.settings;
    let (asked, source) = (
        asked.or(settings.helm_version),
        settings.helm_source.as_deref(),
    );
    let version = chosen_version(asked, source, None, HELM);
    if version.0 < 3 {
        let problem = bad_setting(format!(
            "helm_version is {version}, but Helm 2 and its Tiller cannot run on today's Kubernetes"
        ));
        return Err(problem.hint(format!(
            "use a release of Helm 3 or 4, such as {HELM}, or leave it unset"
        )));
    }
    let architecture = host.architecture().unwrap_or_default();
    let file = format!("helm-v{version}-linux-{architecture}.tar.gz");
    let usual = format!("{}/{file}", settings.helm_mirror.trim_end_matches('/'));
    // A copy must be upstream's file, unless the data gives its checksum. A site's mirror has checksums of its own.
    let known = if source.is_some() {
        digests::of(&format!("https://get.helm.sh/{file}"))
    } else {
        digests::of(&usual)
    };
    let checksum = settings.helm_archive_checksum.as_deref().or(known);
    let sums = (source.is_none() && checksum.is_none()).then(|| format!("{usual}.sha256sum"));
    Ok(map! {
        "version" => version.to_string(), "keep" => asked.is_none() && source.is_none(), "url" => source.unwrap_or(&usual),
        "checksum" => checksum, "sums" => sums,
    })
}

pub fn helm_input(cluster: &Cluster, host: &Host, asked: Option<Version>) -> Result<Map> {
    Ok(input::online(cluster, host).with(helm_download(host, asked)?))
}

/// Every controller gets Helm, and one of them looks after the releases.
pub fn helm(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let (context, api) = (runner.call.context, runner.api_host()?);
    let asked = runner
        .call
        .given(0)
        .get("helm_version")
        .cloned()
        .unwrap_or_default();
    let asked: Option<Version> = asked
        .decode()
        .map_err(|why| Error::call(format!("helm_version: {why}")))?;
    let mut problems = Vec::from_iter(helm_download(api, asked).err());
    let (mut releases, mut names) = (Vec::new(), Vec::new());
    for (name, release) in &api.settings.helm_releases {
        names.push(format!("{}/{name}", release.namespace()));
        match release.input(name, &context.session.project) {
            Ok(input) => releases.push(input),
            Err(error) => {
                problems.push(error.within(format!("{}: {name}", api.raw.cite("helm_releases"))))
            }
        }
    }
    Error::all(problems)?;

    let recorded = api
        .probe
        .records()
        .unwrap_or_default()
        .get(RELEASES)
        .as_str()
        .unwrap_or_default()
        .to_owned();
    let dropped: Vec<&str> = recorded
        .lines()
        .filter(|line| names.iter().all(|name| name != line))
        .collect();
    if !dropped.is_empty() && !runner.noop() {
        let question = format!(
            "Uninstall {}, which kubernetes::helm_releases no longer lists?",
            list(&dropped)
        );
        context.confirm(&question)?;
    }
    let adopt = runner
        .call
        .given(0)
        .get("adopt")
        .is_some_and(Value::is_true);
    let input = |cluster: &Cluster, host: &Host| {
        let mut input = helm_input(cluster, host, asked)?;
        if host.target == api.target {
            input.extend(map! {
                "releases" => releases.clone(), "dropped" => dropped.clone(), "recorded" => &recorded, "names" => names.join("\n"),
                "adopt" => adopt,
            });
        }
        Ok(input)
    };
    let others = runner
        .hosts()
        .into_iter()
        .filter(|host| host.is_controller() && host.target != api.target);
    Ok(runner.together(&[api].into_iter().chain(others).collect::<Vec<_>>(), input))
}

/// With no sources where it is not wanted, which removes one that was installed.
pub fn metrics_server(cluster: &Cluster, host: &Host) -> Addon {
    let settings = &host.settings;
    let kept = addons::recorded_line(cluster, METRICS_SERVER, "version")
        .and_then(|version| Version::find(&version));
    let version = settings
        .metrics_server_version
        .or(kept)
        .unwrap_or(Version(0, 8, 1));
    let (mut heading, source) = match &settings.metrics_server_url {
        Some(source) => (String::new(), source.clone()),
        None => (
            format!("version: {version}\n"),
            format!(
                "https://github.com/kubernetes-sigs/metrics-server/releases/download/v{version}/components.yaml"
            ),
        ),
    };
    heading += &format!("verifies kubelets: {}\n", kubelets_can_be_verified(host));
    let (heading, sources) = if settings.install_metrics_server {
        (heading, vec![Source::Manifest(source)])
    } else {
        Default::default()
    };
    addons::addon([METRICS_SERVER, METRICS_SERVER], heading, sources, host)
}

pub const METRICS_SERVER: &str = "metrics-server";

/// Otherwise each kubelet signs its own certificate.
pub fn kubelets_can_be_verified(host: &Host) -> bool {
    host.settings
        .kubelet_extra_config
        .get("serverTLSBootstrap")
        .is_some_and(Value::is_true)
}

pub fn run_metrics_server(runner: &mut Runner) -> Result<Vec<TargetResult>> {
    let addon = metrics_server(runner.cluster, runner.api_host()?);
    addons::converge(runner, Vec::new(), &[addon])
}
