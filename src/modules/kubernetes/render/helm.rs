//! Helm itself, and the releases that the data lists, each with its chart and values.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::input::{Fetch, Local, choose_version};
use crate::base::error::{Error, Result};
use crate::base::pki::x509;
use crate::base::value::{Map, Value, deep_merge};
use crate::base::yaml;
use crate::engine::project::{Location, Project};
use crate::modules::kubernetes::observe::host::{Host, is_url};
use crate::modules::kubernetes::settings::bad_setting;
use crate::modules::kubernetes::settings::kinds::Release;
use crate::modules::kubernetes::version::Version;
use crate::modules::support::input::{TaskInput, digests};

/// What a new host gets where the data names no version.
const DEFAULT_VERSION: Version = Version::new(4, 2, 4);
/// A release must fit in a Secret of 1 MiB once it is compressed, so no working chart comes near.
const LARGEST_CHART: u64 = 16 << 20;
/// This limit also ends a loop of symbolic links.
const DEEPEST_CHART: usize = 16;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HelmInput {
    #[serde(flatten)]
    pub local: Local,
    #[serde(flatten)]
    pub fetch: Fetch,
    #[serde(flatten)]
    pub program: HelmProgram,
    /// Empty on every controller but the one that looks after the releases.
    #[serde(flatten)]
    pub releases: HelmReleases,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HelmProgram {
    pub version: String,
    /// Whether any Helm that is installed will do.
    pub keep: bool,
    pub url: String,
    pub checksum: Option<String>,
    pub sums: Option<String>,
}

#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HelmReleases {
    pub releases: Vec<ReleaseInput>,
    /// The recorded releases that the data no longer lists.
    pub dropped: Vec<String>,
    /// The record of the releases that came from the data, each a line `namespace/name`.
    pub recorded: String,
    /// What that record becomes.
    pub names: String,
    pub adopt: bool,
}

#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ReleaseInput {
    #[serde(flatten)]
    pub content: ReleaseContent,
    /// A digest of the content. It becomes the revision's description, so that a revision which was
    /// made by hand differs too.
    stamp: String,
    wait: bool,
}

/// Clusters hold digests of this struct's JSON. A change to its fields or to their order would
/// upgrade every release.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ReleaseContent {
    pub name: String,
    pub namespace: String,
    pub chart: String,
    pub repo: Option<String>,
    pub version: Option<String>,
    pub values: String,
    /// A chart from the project, as a tar archive in base64.
    pub archive: Option<String>,
}

impl TaskInput for HelmInput {
    const TASK: &str = "kubernetes::helm";
}

/// `asked` is the task's own parameter, which beats the data.
pub fn program(host: &Host, asked: Option<Version>) -> Result<HelmProgram> {
    let settings = &host.settings;
    let asked = asked.or(settings.helm_version);
    let source = settings.helm_source.as_deref();
    let version = choose_version(asked, source, None, DEFAULT_VERSION);
    if version.major < 3 {
        let problem = format!(
            "helm_version is {version}, but Helm 2 and its Tiller cannot run on today's Kubernetes"
        );
        return Err(bad_setting(problem).hint(format!(
            "use a release of Helm 3 or 4, such as {DEFAULT_VERSION}, or leave it unset"
        )));
    }
    let architecture = host.architecture().unwrap_or_default();
    let file = format!("helm-v{version}-linux-{architecture}.tar.gz");
    let on_mirror = format!("{}/{file}", settings.helm_mirror.trim_end_matches('/'));
    // A copy must be upstream's file, unless the data gives its checksum. A site's mirror has
    // checksums of its own.
    let known = match source {
        Some(_) => digests::of(&format!("https://get.helm.sh/{file}")),
        None => digests::of(&on_mirror),
    };
    let checksum = settings.helm_archive_checksum.as_deref().or(known);
    let needs_sums = source.is_none() && checksum.is_none();
    Ok(HelmProgram {
        version: version.to_string(),
        keep: asked.is_none() && source.is_none(),
        url: source.unwrap_or(&on_mirror).to_owned(),
        checksum: checksum.map(str::to_owned),
        sums: needs_sums.then(|| format!("{on_mirror}.sha256sum")),
    })
}

pub fn release_input(name: &str, release: &Release, project: &Project) -> Result<ReleaseInput> {
    if name.len() > 53 {
        return Err(bad_setting("Helm allows its name 53 characters"));
    }
    let archive = local_chart(release, project)?;
    let content = ReleaseContent {
        name: name.to_owned(),
        namespace: release.namespace().to_owned(),
        chart: release.chart.clone(),
        repo: release.repo.as_ref().map(ToString::to_string),
        version: release.version.as_ref().map(ToString::to_string),
        values: Value::Map(values(release, project)?).to_json(),
        archive: archive.map(|bytes| BASE64_STANDARD.encode(bytes)),
    };
    let digest = x509::pin(Value::encode(&content).to_json().as_bytes());
    Ok(ReleaseInput {
        content,
        stamp: format!("keelbolt {}", &digest[..16]),
        wait: release.wait.unwrap_or(true),
    })
}

fn values(release: &Release, project: &Project) -> Result<Map> {
    let mut values = Map::new();
    if let Some(name) = &release.values_file {
        let file = project.find_file(name, &project.root)?;
        match yaml::parse(&file.text()?, file.path())? {
            Value::Map(given) => values = given,
            Value::Null => {}
            _ => return Err(Error::file(name, "a chart's values are a map")),
        }
    }
    if let Some(given) = &release.values {
        deep_merge(&mut values, given);
    }
    Ok(values)
}

fn check_remote_chart(url: &str, chart: &str) -> Result<()> {
    let authority = url.split('/').nth(2).unwrap_or_default();
    if authority.contains('@') {
        return Err(
            bad_setting("a login in its URL would be seen on Helm's command line")
                .hint("put the chart in the project"),
        );
    }
    let has_odd_character = chart.contains(|c: char| c.is_whitespace() || c.is_control());
    if chart.is_empty() || chart.starts_with('-') || has_odd_character {
        return Err(bad_setting("its chart is not a name or a URL"));
    }
    Ok(())
}

/// The chart as a tar archive that holds one folder or file named `chart`. Nothing if Helm fetches
/// it.
fn local_chart(release: &Release, project: &Project) -> Result<Option<Vec<u8>>> {
    let chart = &release.chart;
    let origin = release.repo.as_deref().unwrap_or(chart);
    if is_url(origin) {
        check_remote_chart(origin, chart)?;
        return Ok(None);
    }
    if release.version.is_some() {
        return Err(
            bad_setting("its chart is in the project, so no version can be chosen")
                .hint("give its repo too, or remove the version"),
        );
    }
    let place = project.find_file(chart, &project.root).map_err(|error| {
        error.hint("a chart from a repository needs `repo`, the repository's URL")
    })?;
    if place.is_dir() && !place.join("Chart.yaml").is_file() {
        return Err(Error::file(
            chart,
            "it is no chart, as it has no Chart.yaml",
        ));
    }
    let mut archive = tar::Builder::new(Vec::new());
    pack(&mut archive, &place, "chart")?;
    archive
        .into_inner()
        .map(Some)
        .map_err(|error| Error::file(chart, error))
}

/// Adds a folder's files in a fixed order and with no times, so that one chart always gives the
/// same bytes.
fn pack(archive: &mut tar::Builder<Vec<u8>>, place: &Location, name: &str) -> Result<()> {
    let path = place.path();
    if name.matches('/').count() > DEEPEST_CHART {
        return Err(Error::file(
            path,
            format!("the chart is nested more than {DEEPEST_CHART} folders deep"),
        ));
    }
    if place.is_dir() {
        for child in place.children() {
            if child.file_name() != ".git" {
                pack(archive, &child, &format!("{name}/{}", child.file_name()))?;
            }
        }
        return Ok(());
    }
    if !place.is_file() {
        return Err(Error::file(path, "it is neither a file nor a folder"));
    }
    let size = path.metadata().map_or(0, |found| found.len());
    if archive.get_ref().len() as u64 + size > LARGEST_CHART {
        return Err(Error::file(
            path,
            format!(
                "the chart is larger than the limit of {} MiB",
                LARGEST_CHART >> 20
            ),
        ));
    }
    let content = place.bytes()?;
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    header.set_mode(0o644);
    archive
        .append_data(&mut header, name, &*content)
        .map_err(|error| Error::file(path, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(folder: &std::path::Path, release: &str) -> Result<String> {
        let release: Release = yaml::parse(release, "t".as_ref())?
            .decode()
            .map_err(bad_setting)?;
        Ok(release_input("web", &release, &Project::load(Some(folder), None)?)?.stamp)
    }

    #[test]
    fn the_stamp_is_the_one_that_clusters_hold() {
        let folder = tempfile::tempdir().unwrap();
        let release = "{chart: web, repo: 'https://m.test', values: {a: 1}}";
        let content = concat!(
            r#"{"name":"web","namespace":"default","chart":"web","repo":"https://m.test","#,
            r#""version":null,"values":"{\"a\":1}","archive":null}"#
        );
        let expected = format!("keelbolt {}", &x509::pin(content.as_bytes())[..16]);
        assert_eq!(stamp(folder.path(), release).unwrap(), expected);
    }

    #[test]
    fn the_stamp_follows_the_charts_files_and_the_values_alone() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            crate::base::files::write(&folder.path().join(name), text.as_bytes(), 0o600).unwrap();
        };
        let stamp = |more: &str| stamp(folder.path(), &format!("{{chart: web, {more}}}")).unwrap();
        write("web/Chart.yaml", "name: web");
        write("values.yaml", "\u{feff}a: {b: 1, c: 2}\r\n");
        let first = stamp("values: {a: {b: 1, c: 3}}");
        write("web/.git/HEAD", "x");
        assert_eq!(
            stamp("values_file: values.yaml, values: {a: {c: 3}}, wait: false"),
            first
        );
        assert_ne!(stamp("values_file: values.yaml"), first);
        write("web/templates/a.yaml", "");
        assert_ne!(stamp("values: {a: {b: 1, c: 3}}"), first);
    }

    #[test]
    fn what_helm_could_not_use_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        crate::base::files::write(&folder.path().join("loop/Chart.yaml"), b"[a]", 0o600).unwrap();
        std::os::unix::fs::symlink(".", folder.path().join("loop/again")).unwrap();
        let rows = [
            ("{chart: loop}", "nested more than"),
            ("{chart: .}", "no Chart.yaml"),
            ("{chart: loop, version: 1.0.0}", "no version can be chosen"),
            (
                "{chart: web, repo: 'https://me:word@m.test'}",
                "a login in its URL",
            ),
            (
                "{chart: --post-renderer=x, repo: 'https://m.test'}",
                "not a name or a URL",
            ),
            (
                "{chart: 'oci://m.test/web', values_file: loop/Chart.yaml}",
                "values are a map",
            ),
        ];
        for (release, expected) in rows {
            let error = stamp(folder.path(), release).unwrap_err();
            assert!(error.msg.contains(expected), "{release}: {error}");
        }
    }
}
