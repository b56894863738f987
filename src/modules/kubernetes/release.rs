//! A Helm release as the data lists it, and its chart.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::host::is_url;
use super::settings::bad_setting;
use super::settings::kinds::{Kind, Name, Url, Word};
use crate::base::error::{Error, Result};
use crate::base::pki::x509;
use crate::base::value::{Map, Value, deep_merge, map};
use crate::engine::project::{Location, Project};

/// A release must fit in a Secret of 1 MiB once it is compressed, so no chart that works comes near this.
const LARGEST: usize = 16 << 20;
/// It also ends a loop of symbolic links.
const DEEPEST: usize = 16;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    chart: String,
    repo: Option<Url>,
    version: Option<Word>,
    namespace: Option<Name>,
    values_file: Option<String>,
    values: Option<Map>,
    wait: Option<bool>,
}

impl Kind for Release {
    fn describe() -> String {
        "{chart, repo, version, namespace, values_file, values, wait}".into()
    }
}

/// Adds a folder's files in a fixed order and with no times, so that the same chart gives the same bytes.
fn pack(archive: &mut tar::Builder<Vec<u8>>, place: &Location, name: &str) -> Result<()> {
    if name.matches('/').count() > DEEPEST {
        return Err(Error::file(
            place.path(),
            format!("the chart is nested more than {DEEPEST} folders deep"),
        ));
    }
    if place.is_dir() {
        let mut children = place
            .children()
            .into_iter()
            .filter(|child| child.file_name() != ".git");
        return children
            .try_for_each(|child| pack(archive, &child, &format!("{name}/{}", child.file_name())));
    }
    if !place.is_file() {
        return Err(Error::file(
            place.path(),
            "it is neither a file nor a folder",
        ));
    }
    if archive.get_ref().len() as u64 + place.path().metadata().map_or(0, |it| it.len())
        > LARGEST as u64
    {
        return Err(Error::file(
            place.path(),
            format!(
                "the chart is larger than the limit of {} MiB",
                LARGEST >> 20
            ),
        ));
    }
    let (content, mut header) = (place.bytes()?, tar::Header::new_gnu());
    header.set_size(content.len() as u64);
    header.set_mode(0o644);
    archive
        .append_data(&mut header, name, &*content)
        .map_err(|error| Error::file(place.path(), error))
}

impl Release {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// The chart as a tar archive that holds one folder or file named `chart`; nothing if Helm fetches it.
    fn local_chart(&self, project: &Project) -> Result<Option<Vec<u8>>> {
        let remote = self.repo.as_deref().unwrap_or(&self.chart);
        if remote
            .split('/')
            .nth(2)
            .is_some_and(|place| is_url(remote) && place.contains('@'))
        {
            return Err(
                bad_setting("a login in its URL would be seen on Helm's command line")
                    .hint("put the chart in the project"),
            );
        }
        if is_url(remote) {
            let is_plain = !self.chart.starts_with('-')
                && !self
                    .chart
                    .contains(|c: char| c.is_whitespace() || c.is_control());
            return if is_plain && !self.chart.is_empty() {
                Ok(None)
            } else {
                Err(bad_setting("its chart is not a name or a URL"))
            };
        }
        if self.version.is_some() {
            return Err(
                bad_setting("its chart is in the project, so no version can be chosen")
                    .hint("give its repo too, or remove the version"),
            );
        }
        let found = project.find_file(&self.chart, &project.root);
        let place = found.map_err(|error| {
            error.hint("a chart from a repository needs `repo`, the repository's URL")
        })?;
        if place.is_dir() && !place.join("Chart.yaml").is_file() {
            return Err(Error::file(
                &self.chart,
                "it is no chart, as it has no Chart.yaml",
            ));
        }
        let mut archive = tar::Builder::new(Vec::new());
        pack(&mut archive, &place, "chart")?;
        archive
            .into_inner()
            .map(Some)
            .map_err(|error| Error::file(&self.chart, error))
    }

    fn values(&self, project: &Project) -> Result<Value> {
        let mut values = Map::new();
        if let Some(name) = &self.values_file {
            let file = project.find_file(name, &project.root)?;
            match crate::base::yaml::parse(&file.text()?, file.path())? {
                Value::Map(given) => values = given,
                Value::Null => {}
                _ => return Err(Error::file(name, "a chart's values are a map")),
            }
        }
        deep_merge(&mut values, self.values.as_ref().unwrap_or(&Map::new()));
        Ok(values.into())
    }

    /// What the task needs. The stamp becomes the revision's description, so one made by hand differs too.
    pub fn input(&self, name: &str, project: &Project) -> Result<Map> {
        if name.len() > 53 {
            return Err(bad_setting("Helm allows its name 53 characters"));
        }
        let (archive, values) = (self.local_chart(project)?, self.values(project)?.to_json());
        let mut input = map! {
            "name" => name, "namespace" => self.namespace(), "chart" => &self.chart, "repo" => self.repo.as_ref(),
            "version" => self.version.as_ref(), "values" => values, "archive" => archive.map(|bytes| BASE64_STANDARD.encode(bytes)),
        };
        let digest = x509::pin(Value::Map(input.clone()).to_json().as_bytes());
        input.extend(map! { "stamp" => format!("keelbolt {}", &digest[..16]), "wait" => self.wait.unwrap_or(true) });
        Ok(input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn input(folder: &std::path::Path, release: &str) -> Result<Map> {
        let release: Release = crate::base::yaml::parse(release, "t".as_ref())?
            .decode()
            .map_err(bad_setting)?;
        release.input("web", &Project::load(Some(folder), None)?)
    }

    #[test]
    fn the_stamp_follows_the_charts_files_and_the_values_alone() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            crate::base::files::write(&folder.path().join(name), text.as_bytes(), 0o600).unwrap()
        };
        let stamp = |more: &str| {
            input(folder.path(), &format!("{{chart: web, {more}}}")).unwrap()["stamp"].clone()
        };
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
            let error = input(folder.path(), release).unwrap_err();
            assert!(error.msg.contains(expected), "{release}: {error}");
        }
    }
}
