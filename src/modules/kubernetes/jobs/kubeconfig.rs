//! Writes credentials for the operator's own machine.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use super::helper::{self, Request};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map, secret};
use crate::base::{files, yaml};
use crate::engine::plan::Context;
use crate::engine::transport::quote;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::{Desired, Goal};
use crate::modules::kubernetes::render::kubeconfig::kubeconfig_document;
use crate::modules::kubernetes::settings::kinds::{Endpoint, EndpointKind};
use crate::modules::support::settings::text::seconds_in;

const DEFAULT_LIFE_SECONDS: u32 = 8 * 3600;

/// `options` holds the parameters of the plan `kubernetes::kubeconfig`.
pub fn write(remote: &Remote, survey: Survey, options: &Value) -> Result<Value> {
    let context = &remote.context;
    let cluster = &Desired::new(survey, Goal::Converge);
    if cluster.api_host().is_none() {
        Error::all(cluster.failures())?;
    }
    let host = cluster.require_api_host()?;
    let user = options.get("user").as_str();
    if user.is_none() && !options.get("groups").texts().is_empty() {
        return Err(Error::call("groups are given, but no user"));
    }
    let path = destination(context, cluster.name(), options)?;
    let server = match options.get("server").as_str() {
        Some(url) => url.to_owned(),
        None => format!("https://{}", outside_endpoint(cluster, host)),
    };

    if context.noop {
        context.session.executor.note_change();
    } else {
        let login = fetch_login(remote, cluster, host, options)?;
        let document = kubeconfig_document(cluster, &server, user.unwrap_or("admin"), login);
        let text = yaml::writer::document(&document.into());
        if files::read_text(&path).ok().as_ref() != Some(&text) {
            context.session.executor.note_change();
        }
        files::write(&path, text.as_bytes(), 0o600)?;
    }
    let said = format!(
        "{} {}, for {server}. Use it with:\n  export KUBECONFIG={}",
        if context.noop { "Would write" } else { "Wrote" },
        path.display(),
        quote::quote(&path.to_string_lossy())
    );
    Ok(Value::Map(map! {
        "file" => path.as_path(),
        "server" => server,
        "user" => user.unwrap_or("admin"),
        "_output" => said,
    }))
}

fn destination(context: &Context, cluster: &str, options: &Value) -> Result<PathBuf> {
    let root = &context.session.project.root;
    let path = match (options.get("file").as_str(), options.get("user").as_str()) {
        (Some(file), _) => files::typed(file),
        (None, Some(user)) => root.join(format!("{cluster}-{}.kubeconfig", user.replace('/', "_"))),
        (None, None) => root.join(format!("{cluster}.kubeconfig")),
    };
    if !context.session.choices.yes && !is_replaceable(&path, cluster) {
        let problem = Error::file(
            &path,
            format!("it holds something other than credentials for the cluster '{cluster}'"),
        );
        return Err(problem.hint("name another file, or give --yes to replace this one"));
    }
    Ok(path)
}

fn is_replaceable(path: &Path, cluster: &str) -> bool {
    if !path.exists() {
        return true;
    }
    let Ok(old) = yaml::read(path) else {
        return false;
    };
    match old.get("clusters").items() {
        [only] => only.get("name").as_str() == Some(cluster),
        _ => old.is_null(),
    }
}

/// The certificate and the key of the administrator, or new ones for the user.
fn fetch_login(remote: &Remote, cluster: &Desired, host: &Host, options: &Value) -> Result<Map> {
    let seconds = seconds_in(&options.get("ttl").to_string()).unwrap_or(DEFAULT_LIFE_SECONDS);
    let request = match options.get("user").as_str() {
        Some(user) => Request::User {
            user: user.to_owned(),
            groups: options.get("groups").texts().join(","),
            ttl: format!("{seconds}s"),
        },
        None => Request::Admin,
    };
    let text = helper::ask(remote, cluster, host, request)?;
    let fetched = manifest::documents(&text, "the controller's kubeconfig")?
        .pop()
        .unwrap_or_default();
    let login = fetched
        .get("users")
        .items()
        .first()
        .unwrap_or(&Value::Null)
        .get("user");
    secret::remember(&login.get("client-key-data").to_string());
    // Only these two are taken. A kubeconfig can also name programs to run, and a host is not
    // trusted that far.
    Ok(map! {
        "client-certificate-data" => login.get("client-certificate-data").as_str(),
        "client-key-data" => login.get("client-key-data").as_str(),
    })
}

/// Where this machine reaches the API. The nodes' loopback proxy is no use from outside, so there
/// it is a controller, by the address that the inventory uses.
fn outside_endpoint(cluster: &Desired, controller: &Host) -> Endpoint {
    if cluster.endpoint_kind() != EndpointKind::LocalProxy {
        return cluster.endpoint();
    }
    let host = match controller.target.option("host").as_str() {
        // A bare name may be an alias that only ssh knows.
        Some(name) if name.contains('.') || name.parse::<IpAddr>().is_ok() => name.to_owned(),
        _ => controller.address.to_string(),
    };
    Endpoint {
        host,
        port: controller.settings.kube_api_bind_port,
    }
}
