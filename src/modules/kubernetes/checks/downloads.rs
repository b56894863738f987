//! No program runs as root unless something can check what was downloaded.

use super::hosts::per_host;
use crate::base::error::Error;
use crate::engine::inventory::uri;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::runtime::Program;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::{etcd, packages};
use crate::modules::kubernetes::settings::bad_setting;
use crate::modules::support::input::pieces::Download;

/// The setting that holds each program's checksum.
const CHECKSUM_SETTINGS: [(Program, &str); 4] = [
    (Program::Containerd, "containerd_archive_checksum"),
    (Program::Runc, "runc_source_checksum"),
    (Program::CriDockerd, "cri_dockerd_checksum"),
    (Program::Etcd, "etcd_archive_checksum"),
];

/// The programs that a target would have to download, and that nothing could check.
pub fn unchecked(survey: &Survey) -> Vec<Error> {
    per_host(survey.targets().filter(|host| !host.is_foreign()), |host| {
        let mut downloads = packages::runtime_downloads(host);
        if host.is_controller() && host.settings.manage_etcd {
            downloads.extend(etcd::software(survey, host).downloads);
        }
        downloads
            .iter()
            .filter_map(|download| refusal(host, download))
            .collect()
    })
}

fn refusal(host: &Host, download: &Download) -> Option<Error> {
    if download.checksum.is_some() || download.sums.is_some() {
        return None;
    }
    let (program, setting) = CHECKSUM_SETTINGS
        .iter()
        .find(|(program, _)| download.path.ends_with(program.name()))?;
    if host
        .probe
        .runtime
        .has_downloaded(&download.path, &download.version)
    {
        return None;
    }
    let problem = bad_setting(format!(
        "keelbolt knows no checksum for {} {}, so {} would run unchecked",
        program.name(),
        download.version,
        uri::without_password(&download.url)
    ));
    Some(problem.hint(format!("set kubernetes::{setting} to its SHA-256")))
}
