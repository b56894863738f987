//! Which cloud to log in to, and as whom. The `openstack::` keys are laid over an entry of
//! `clouds.yaml`, or over the `OS_*` variables.

mod clouds_yaml;
mod identity;
mod profiles;
mod sources;

use std::path::Path;

use identity::Login;
use tokio_util::sync::CancellationToken;
use ureq::http::Uri;

use super::options::{Options, bad_credentials};
use crate::base::error::{Error, Result};
use crate::modules::openstack::settings::Settings;

#[derive(Clone, PartialEq)]
pub struct Access {
    /// Keystone's address, with its version.
    pub url: String,
    pub(super) login: Login,
    pub(super) options: Options,
}

impl Access {
    /// Gathers the credentials, or fails with every problem that they have.
    pub fn find(
        settings: &Settings,
        project: &Path,
        stopping: &CancellationToken,
    ) -> Result<Access> {
        let options = sources::gather(settings, project, stopping)?;
        let url = keystone_url(&options);
        let login = Login::new(&options);
        Error::among([url.as_ref().err(), login.as_ref().err()])?;
        Ok(Access {
            url: url?,
            login: login?,
            options,
        })
    }
}

fn keystone_url(options: &Options) -> Result<String> {
    let given = options.require("auth_url", "keystone_url")?;
    let is_http = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https"));
    if !given.parse().is_ok_and(is_http) || given.contains(['@', '?']) {
        let origin = &options.origin;
        let why = format!("the auth_url in {origin} is not a plain http or https address");
        return Err(bad_credentials(why).hint("it looks like https://keystone.example.com:5000/v3"));
    }
    // Old files name version 2.0, which was removed in 2018.
    let base = given
        .trim_end_matches('/')
        .trim_end_matches("/v3")
        .trim_end_matches("/v2.0");
    Ok(format!("{base}/v3"))
}
