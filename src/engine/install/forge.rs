//! Version 3 of the Forge's API.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use nodejs_semver::Version;
use tokio_util::sync::CancellationToken;

use super::without_login;
use super::{archive, problem};
use crate::base::error::{Error, Result};
use crate::base::value::{Value, secret};
use crate::base::{pki, tls};

/// The issue code of a request that got no answer.
pub const UNREACHABLE: &str = "UNREACHABLE";

const USUAL_ADDRESS: &str = "https://forgeapi.puppet.com";
const LARGEST_ANSWER: u64 = 256 << 20;
const MAX_PAGES: usize = 200;
/// The long texts of a release, of which none is needed.
const UNWANTED: &str = "exclude_fields=readme+changelog+license+reference+tasks+plans+docs";

/// Each release's version and metadata, newest first.
type Releases = Rc<Vec<(Version, Value)>>;

pub struct Forge {
    agent: ureq::Agent,
    address: String,
    authorization: Option<String>,
    stopping: CancellationToken,
    releases: RefCell<HashMap<String, Releases>>,
}

impl Forge {
    /// `settings` is the project's `module-install`.
    pub fn new(settings: &Value, stopping: CancellationToken) -> Result<Forge> {
        let own = settings.get("forge");
        let mut config = ureq::Agent::config_builder()
            .tls_config(tls::trusting(&tls::system_certificates()).build())
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_global(Some(Duration::from_secs(300)))
            .user_agent(concat!("keelbolt/", env!("CARGO_PKG_VERSION")));
        if let Some(proxy) = own.get("proxy").as_str().or(settings.get("proxy").as_str()) {
            let unfit = |why| {
                problem(format!(
                    "the proxy {} cannot be used: {why}",
                    without_login(proxy)
                ))
            };
            config = config.proxy(Some(ureq::Proxy::new(proxy).map_err(unfit)?));
        }
        let authorization = own.get("authorization_token");
        if authorization.as_map().is_some() {
            return Err(problem(
                "authorization_token should be text, such as 'Bearer TOKEN'",
            ));
        }
        secret::remember_all(authorization);
        Ok(Forge {
            agent: config.build().new_agent(),
            address: own
                .get("baseurl")
                .as_str()
                .unwrap_or(USUAL_ADDRESS)
                .trim_end_matches('/')
                .to_owned(),
            authorization: authorization.as_str().map(str::to_owned),
            stopping,
            releases: RefCell::default(),
        })
    }

    /// `path` may come from an answer. It cannot lead to another server, which would get the token.
    fn get(&self, path: &str) -> Result<Vec<u8>> {
        if self.stopping.is_cancelled() {
            return Err(Error::interrupted());
        }
        let path = path.strip_prefix(&self.address).unwrap_or(path);
        let forge = without_login(&self.address);
        if !path.starts_with('/') {
            return Err(problem(format!(
                "{forge} has answered with '{path:.200}' in place of a path"
            )));
        }
        let mut request = self.agent.get(format!("{}{path}", self.address));
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let body = request.call().and_then(|mut answer| {
            answer
                .body_mut()
                .with_config()
                .limit(LARGEST_ANSWER)
                .read_to_vec()
        });
        body.map_err(|why| match why {
            ureq::Error::StatusCode(status) => problem(format!(
                "{forge}{} answers with status {status}",
                path.split('&').next().unwrap_or(path)
            )),
            other => problem(format!("{forge} cannot be asked: {other}"))
                .code(UNREACHABLE)
                .hint("`module-install` in bolt-project.yaml sets a proxy, or another address"),
        })
    }

    fn get_json(&self, path: &str) -> Result<Value> {
        let unreadable = |why| {
            problem(format!(
                "{} does not answer as a Forge does: {why}",
                without_login(&self.address)
            ))
        };
        serde_json::from_slice(&self.get(path)?).map_err(unreadable)
    }

    /// `slug` is `OWNER-NAME`.
    pub fn releases(&self, slug: &str) -> Result<Releases> {
        if let Some(known) = self.releases.borrow().get(slug) {
            return Ok(known.clone());
        }
        let mut releases = Vec::new();
        let mut next = Some(format!("/v3/releases?module={slug}&limit=100&{UNWANTED}"));
        for _ in 0..MAX_PAGES {
            let Some(path) = next else {
                break;
            };
            let page = self.get_json(&path)?;
            for release in page.get("results").items() {
                let version = Version::parse(release.get("version").to_string()).ok();
                releases.extend(version.map(|version| (version, release.get("metadata").clone())));
            }
            next = page
                .dig(&["pagination", "next"])
                .as_str()
                .map(str::to_owned);
        }
        releases.sort_by(|a, b| b.0.cmp(&a.0));
        Ok(self
            .releases
            .borrow_mut()
            .entry(slug.to_owned())
            .or_insert(Rc::new(releases))
            .clone())
    }

    /// Unpacks a release into the folder, and returns its version. An empty `version` means the newest.
    pub fn download(&self, slug: &str, version: &str, folder: &Path) -> Result<String> {
        let module = self.get_json(&format!("/v3/modules/{slug}?{UNWANTED}"))?;
        if !module.get("deprecated_at").is_null() {
            log::warn!("the Forge marks {slug} as deprecated");
        }
        let version = match version {
            "" => module.dig(&["current_release", "version"]).to_string(),
            given => given.to_owned(),
        };
        if !Version::parse(&version).is_ok_and(|it| it.to_string() == version) {
            return Err(problem(format!(
                "{slug}: '{version}' is not an exact version"
            )));
        }
        let release = self.get_json(&format!("/v3/releases/{slug}-{version}?{UNWANTED}"))?;
        let bytes = self.get(&release.get("file_uri").to_string())?;
        let is_intact = match (
            release.get("file_sha256").as_str(),
            release.get("file_md5").as_str(),
        ) {
            (Some(sum), _) => sum.eq_ignore_ascii_case(&pki::sha256(&bytes)),
            (None, Some(sum)) => sum.eq_ignore_ascii_case(&format!("{:x}", md5::compute(&bytes))),
            (None, None) => {
                return Err(problem(format!(
                    "the Forge gives no checksum for {slug} {version}"
                )));
            }
        };
        if !is_intact {
            return Err(problem(format!(
                "the archive of {slug} {version} does not have the checksum that the Forge gives"
            )));
        }
        archive::unpack(&bytes, folder).map_err(|why| {
            problem(format!(
                "the archive of {slug} {version} cannot be unpacked: {why}"
            ))
        })?;
        Ok(version)
    }
}
