//! Fetches an add-on's manifests. A controller downloads them, because the operator's machine may
//! have no route to the site's mirror.

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::text::without_login;
use crate::base::value::Value;
use crate::modules::kubernetes::bundle::{self, Bundle};
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::jobs::helper::{self, Request};
use crate::modules::kubernetes::jobs::supply;
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::observe::host::{Host, is_url};
use crate::modules::kubernetes::render::addons::{Addon, Source};
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::needs;
use crate::modules::support::input::digests;

/// The add-on's objects, fitted to the cluster.
pub fn objects_of(
    remote: &Remote,
    cluster: &Desired,
    host: &Host,
    addon: &Addon,
) -> Result<Vec<Value>> {
    let checksum = |url: &str| digests::of(url).map(str::to_owned);
    let mut objects = Vec::new();
    for source in &addon.sources {
        let (origin, text) = match source {
            Source::Manifest(url)
                if is_url(url)
                    && let Some(bundle) = cluster.bundle()? =>
            {
                (url, text_in(bundle, url)?)
            }
            Source::Manifest(url) if is_url(url) => {
                let request = Request::Download {
                    url: url.clone(),
                    checksum: checksum(url),
                };
                (url, helper::ask(remote, cluster, host, request)?)
            }
            Source::Manifest(file) => (file, host.files[file].clone()),
            Source::Installer {
                url,
                version,
                charts,
            } => {
                let request = Request::Cilium {
                    url: url.clone(),
                    checksum: checksum(url),
                    version: version.to_string(),
                    charts: charts.clone(),
                };
                let needed = |_: &Host| Ok(needs::of_installer(source));
                let render = || helper::ask(remote, cluster, host, request);
                (
                    url,
                    supply::with_software(remote, cluster, &[host], needed, render)?,
                )
            }
        };
        let found = manifest::documents(&text, origin)?;
        if found.is_empty() {
            return Err(Error::file(origin, "the manifest is empty"));
        }
        objects.extend(found);
    }
    for object in &mut objects {
        addon.adapt(object, cluster, host);
        if cluster.bundle.is_some() {
            manifest::avoid_pulls(object);
        }
    }
    Ok(objects)
}

fn text_in(bundle: &Bundle, url: &str) -> Result<String> {
    let shown = without_login(url);
    let file = bundle.contents.file(url);
    let file = file.ok_or_else(|| bundle::problem(format!("the bundle lacks the file {shown}")))?;
    files::to_text(
        bundle.content(&file.blob).read()?.into_owned(),
        shown.as_ref(),
    )
}
