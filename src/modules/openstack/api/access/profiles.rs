//! The defaults that an entry of `clouds.yaml` takes from its `profile`.

use tokio_util::sync::CancellationToken;
use ureq::http::Uri;

use crate::base::error::Result;
use crate::base::value::{Map, Value, map};
use crate::modules::openstack::api::http::Http;
use crate::modules::openstack::api::options::{Options, bad_credentials, normalize};
use crate::modules::openstack::api::{fault, tls};

/// The public clouds that openstacksdk knows by name, and that have version 3 of Keystone's API:
/// each with Keystone's address and its default region.
const VENDORS: [(&str, &str, &str); 15] = [
    ("auro", "https://api.van2.auro.io:5000", "RegionOne"),
    ("binero", "https://auth.binero.cloud:5000", "europe-se-1"),
    (
        "catalyst",
        "https://api.cloud.catalyst.net.nz:5000",
        "nz-por-1",
    ),
    (
        "citycloud",
        "https://{region_name}.citycloud.com:5000",
        "Buf1",
    ),
    ("dreamcompute", "https://iad2.dream.io:5000", "RegionOne"),
    ("elastx", "https://ops.elastx.cloud:5000", "se-sto"),
    (
        "entercloudsuite",
        "https://api.entercloudsuite.com",
        "it-mil1",
    ),
    ("fuga", "https://identity.api.fuga.io:5000", "cystack"),
    (
        "limestonenetworks",
        "https://auth.cloud.lstn.net:5000",
        "us-dfw-1",
    ),
    (
        "otc",
        "https://iam.{region_name}.otc.t-systems.com",
        "eu-de",
    ),
    (
        "otc-swiss",
        "https://iam-pub.eu-ch2.sc.otc.t-systems.com",
        "eu-ch2",
    ),
    ("ovh-us", "https://auth.cloud.ovh.us", "US-EAST-VA-1"),
    (
        "switchcloud",
        "https://identity.compute.cloud.switch.ch",
        "zhw",
    ),
    (
        "switchengines",
        "https://keystone.cloud.switch.ch:5000",
        "LS",
    ),
    ("zetta", "https://identity.api.zetta.io", "no-osl1"),
];

/// The public clouds that publish their own profile, each with the address that has it.
const PUBLISHERS: [(&str, &str); 2] = [
    ("ovh", "https://ovhcloud.com"),
    ("vexxhost", "https://vexxhost.com"),
];

/// The request for a profile has no token, so it may follow this many redirects.
const REDIRECTS: u32 = 5;

/// The values of a profile, which is one of `clouds-public.yaml`, a public cloud's name, or an
/// address. `entry` is the entry that names it.
pub fn find(
    name: &str,
    site_profiles: &Map,
    entry: &Options,
    stopping: &CancellationToken,
) -> Result<Map> {
    if let Some(profile) = site_profiles.get(name) {
        return Ok(normalize(profile.to_map()));
    }
    if let Some((_, url, region)) = VENDORS.iter().find(|(vendor, ..)| *vendor == name) {
        return Ok(map! { "auth_url" => *url, "region_name" => *region });
    }
    let publisher = PUBLISHERS.iter().find(|(vendor, _)| *vendor == name);
    let address = publisher.map_or(name, |(_, address)| address);
    let outcome = match address.parse::<Uri>() {
        Ok(uri) if uri.scheme().is_some() => fetch(&uri, entry, stopping),
        _ => {
            let mut known: Vec<&str> = site_profiles.keys().map(String::as_str).collect();
            known.extend(VENDORS.map(|(vendor, ..)| vendor));
            known.extend(PUBLISHERS.map(|(vendor, _)| vendor));
            let why = format!("no profile is named '{name}'");
            let problem = bad_credentials(why)
                .hint("add it to clouds-public.yaml, or give the entry an auth_url");
            Err(problem.suggest(name, known))
        }
    };
    match outcome {
        // An entry that has Keystone's address can do without its profile.
        Err(error) if entry.has("auth_url") => {
            log::warn!("the profile of {} is not used: {error}", entry.origin);
            Ok(Map::new())
        }
        outcome => outcome.map_err(|error| error.within(&entry.origin)),
    }
}

fn fetch(address: &Uri, entry: &Options, stopping: &CancellationToken) -> Result<Map> {
    let scheme = address.scheme_str().unwrap_or_default();
    let host = address.authority().map_or("", |it| it.as_str());
    let url = format!("{scheme}://{host}/.well-known/openstack/api");
    let http = Http::new(tls::config(entry, &url)?, REDIRECTS, stopping.clone());
    let answer = http.retry(fault::is_busy_or_lost, |_| {
        http.send("GET", &url, None, &Value::Null)
    })?;
    match answer.body().get("profile") {
        Value::Map(profile) => Ok(normalize(profile.clone())),
        _ => Err(fault::unexpected(
            &format!("GET {url}"),
            "its answer has no profile",
        )),
    }
}
