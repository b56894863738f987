//! Fetches a scheduled backup from the S3-compatible store.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};

use crate::base::error::{Error, Result};
use crate::base::{files, tls};
use crate::engine::plan::Context;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::scheduled::{bucket_and_path, store_endpoint};
use crate::modules::support::deadline;

const SIGNATURE_LIFE: Duration = Duration::from_secs(300);
const MOST_PAGES: usize = 1000;
/// After this many bytes, a download looks whether the run was interrupted.
const PIECE: u64 = 4 << 20;

pub fn is_address(file: &str) -> bool {
    file.to_lowercase().starts_with("s3://")
}

fn problem(message: String) -> Error {
    Error::new("kubernetes/backup-store", message)
}

struct Store {
    agent: ureq::Agent,
    endpoint: String,
    bucket: Bucket,
    credentials: Credentials,
}

impl Store {
    fn new(host: &Host, bucket: &str) -> Result<Store> {
        let settings = &host.settings;
        let (Some(id), Some(secret)) = (
            &settings.backup_store_access_key,
            &settings.backup_store_secret_key,
        ) else {
            let why = "it and backup_store_secret_key are needed to read from the store";
            return Err(host.raw.problem("backup_store_access_key", why));
        };
        let roots = match &settings.backup_store_ca {
            None => tls::system_certificates(),
            Some(bundle) => tls::certificates_in(bundle),
        };
        let config = ureq::Agent::config_builder()
            .tls_config(tls::trusting(&roots).build())
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(20)))
            .timeout_recv_response(Some(Duration::from_secs(120)))
            .timeout_global(Some(deadline(settings.wait_timeout)));
        let endpoint = store_endpoint(settings);
        let unusable = |why: String| host.raw.problem("backup_store_endpoint", why);
        let url = endpoint.parse().map_err(|why| unusable(format!("{why}")))?;
        let region = settings.backup_store_region.to_string();
        let bucket = Bucket::new(url, UrlStyle::Path, bucket.to_owned(), region)
            .map_err(|why| unusable(why.to_string()))?;
        Ok(Store {
            agent: config.build().new_agent(),
            endpoint,
            bucket,
            credentials: Credentials::new(id.to_string(), secret.trim()),
        })
    }

    /// `url` holds a signature, so no message names it.
    fn get(&self, url: &str) -> Result<ureq::Body> {
        let endpoint = &self.endpoint;
        let response = self.agent.get(url).call();
        let response = response.map_err(|why| problem(format!("cannot ask {endpoint}: {why}")))?;
        let status = response.status();
        let mut body = response.into_body();
        if status.is_success() {
            return Ok(body);
        }
        let text = body.read_to_string().unwrap_or_default();
        let code = text
            .split_once("<Code>")
            .and_then(|(_, rest)| rest.split_once('<'));
        let code = code.map_or("", |(code, _)| code);
        let message = format!("{endpoint} answered {} {code:.60}", status.as_u16());
        Err(problem(message).hint("check the address, and the settings kubernetes::backup_store_*"))
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        let mut list = self.bucket.list_objects_v2(Some(&self.credentials));
        list.with_prefix(prefix);
        for _page in 0..MOST_PAGES {
            let unreadable = |why: String| problem(format!("cannot read the store's list: {why}"));
            let text = self
                .get(list.sign(SIGNATURE_LIFE).as_str())?
                .read_to_string();
            let text = text.map_err(|why| unreadable(why.to_string()))?;
            let page =
                ListObjectsV2::parse_response(&text).map_err(|why| unreadable(why.to_string()))?;
            keys.extend(page.contents.into_iter().map(|object| object.key));
            match page.next_continuation_token {
                Some(token) => list.with_continuation_token(token),
                None => return Ok(keys),
            }
        }
        Err(problem("it holds too many objects".into()).hint("name a smaller folder"))
    }
}

/// The newest of the keys that end in `CLUSTER/NODE/etcd-TIME.tar`.
fn newest_of<'a>(keys: &'a [String], cluster: &str) -> Option<&'a String> {
    let file_name = |key: &'a String| {
        let parts: Vec<&str> = key.rsplit('/').collect();
        let [name, _node, of_cluster, ..] = parts[..] else {
            return None;
        };
        let is_backup = name.starts_with("etcd-") && name.ends_with("Z.tar");
        (is_backup && of_cluster == cluster).then_some((name, key))
    };
    keys.iter().filter_map(file_name).max().map(|(_, key)| key)
}

fn fetch(context: &Context, survey: &Survey, address: &str, folder: &Path) -> Result<PathBuf> {
    let (bucket, path) = bucket_and_path(address);
    let store = Store::new(survey.first(), bucket)?;
    let mut key = path.to_owned();
    if !path.ends_with(".tar") && !path.ends_with(".db") {
        let prefix = format!("{}/", path.trim_end_matches('/'));
        let keys = store.keys(prefix.trim_start_matches('/'))?;
        let name = survey.name();
        let none = || problem(format!("it holds no backup of the cluster '{name}'"));
        key = newest_of(&keys, name).ok_or_else(none)?.clone();
    }

    context.say(&format!("Downloading s3://{bucket}/{key}"));
    let request = store.bucket.get_object(Some(&store.credentials), &key);
    let mut body = store
        .get(request.sign(SIGNATURE_LIFE).as_str())?
        .into_reader();
    let path = folder.join(key.rsplit('/').next().unwrap_or_default());
    let mut file = File::create(&path).map_err(|error| files::unwritten(&path, error))?;
    let failed = |error| problem(format!("cannot download it to {}: {error}", path.display()));
    while io::copy(&mut body.by_ref().take(PIECE), &mut file).map_err(failed)? > 0 {
        context.proceed()?;
    }
    Ok(path)
}

/// Saves the object at `address` in `folder`, and returns its path. A folder of the store stands for
/// the cluster's newest backup below it.
pub fn download(
    context: &Context,
    survey: &Survey,
    address: &str,
    folder: &Path,
) -> Result<PathBuf> {
    fetch(context, survey, address, folder).map_err(|error| error.within(address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_backup_is_of_this_cluster_and_of_any_controller() {
        let keys = [
            "b/east/cp1/etcd-20270103T000000Z.tar",
            "b/east/cp2/etcd-20270102T000000Z.tar",
            "b/east/cp2/notes.tar",
            "b/west/cp1/etcd-20270104T000000Z.tar",
            "etcd-20270105T000000Z.tar",
        ]
        .map(str::to_owned);
        assert_eq!(newest_of(&keys, "east"), Some(&keys[0]));
        assert_eq!(newest_of(&keys, "north"), None);
    }
}
