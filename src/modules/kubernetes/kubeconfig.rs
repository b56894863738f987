//! Credentials for the operator's own machine.

use std::net::IpAddr;
use std::path::Path;

use super::cluster::Cluster;
use super::host::Host;
use super::manifest;
use super::settings::kinds::{Endpoint, EndpointKind};
use super::steps::errand;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Value, map, secret};
use crate::base::yaml;
use crate::engine::plan::Context;
use crate::modules::support::settings::text::seconds_in;

/// `options` holds the parameters of the plan `kubernetes::kubeconfig`.
pub fn write(context: &Context, cluster: &Cluster, options: &Value) -> Result<Value> {
    let (host, name) = (
        cluster.api_host().ok_or_else(|| cluster.no_api())?,
        &cluster.settings().kubernetes_cluster_name,
    );
    let user = options.get("user").as_str();
    let groups = options.get("groups").texts();
    if user.is_none() && !groups.is_empty() {
        return Err(Error::call("groups are given, but no user"));
    }
    let usual =
        context
            .session
            .project
            .root
            .join(user.map_or(format!("{name}.kubeconfig"), |user| {
                format!("{name}-{}.kubeconfig", user.replace('/', "_"))
            }));
    let path = options.get("file").as_str().map_or(usual, files::typed);
    let server = options.get("server").as_str().map_or_else(
        || format!("https://{}", reachable(cluster, host)),
        str::to_owned,
    );
    if !context.session.choices.yes && !is_replaceable(&path, name) {
        let problem = Error::file(
            &path,
            format!("it holds something other than credentials for the cluster '{name}'"),
        );
        return Err(problem.hint("name another file, or give --yes to replace this one"));
    }
    let answer = |verb: &str| {
        let text = format!(
            "{verb} {}, for {server}. Use it with:\n  export KUBECONFIG={}",
            path.display(),
            crate::engine::transport::quote::quote(&path.to_string_lossy())
        );
        Ok(map! { "file" => path.as_path(), "server" => &server, "user" => user.unwrap_or("admin"), "_output" => text }
            .into())
    };
    if context.noop {
        context.session.executor.note_change();
        return answer("Would write");
    }

    let life = format!(
        "{}s",
        seconds_in(&options.get("ttl").to_string()).unwrap_or(8 * 3600)
    );
    let job = user.map_or(
        map! { "job" => "admin" },
        |user| map! { "job" => "user", "user" => user, "groups" => groups.join(","), "ttl" => life },
    );
    let fetched = manifest::documents(
        &errand(context, cluster, host, job)?,
        "the controller's kubeconfig",
    )?
    .pop()
    .unwrap_or_default();
    // Only these are taken: a kubeconfig can also name programs to run, and a host is not trusted that far.
    let login = fetched
        .get("users")
        .items()
        .first()
        .map(|entry| entry.get("user").clone())
        .unwrap_or_default();
    let login = map! { "client-certificate-data" => login.get("client-certificate-data").as_str(), "client-key-data" => login.get("client-key-data").as_str() };
    secret::remember(&login["client-key-data"].to_string());
    let text = yaml::writer::document(
        &cluster
            .kubeconfig(&server, user.unwrap_or("admin"), login)
            .into(),
    );
    if files::read_text(&path).ok().as_ref() != Some(&text) {
        context.session.executor.note_change();
    }
    files::write(&path, text.as_bytes(), 0o600)?;
    answer("Wrote")
}

/// The loopback proxy is no use from outside, so there it is a controller, by the address that the inventory uses.
fn reachable(cluster: &Cluster, host: &Host) -> Endpoint {
    if cluster.endpoint_kind() != EndpointKind::LocalProxy {
        return cluster.endpoint();
    }
    // A bare name may be an alias that only ssh knows.
    let named = host
        .target
        .option("host")
        .as_str()
        .filter(|name| name.contains('.') || name.parse::<IpAddr>().is_ok())
        .map(str::to_owned);
    Endpoint {
        host: named.unwrap_or_else(|| host.address.to_string()),
        port: host.settings.kube_api_bind_port,
    }
}

fn is_replaceable(path: &Path, cluster: &str) -> bool {
    let is_ours = |old: Value| {
        old.is_null()
            || matches!(old.get("clusters").items(), [only] if only.get("name").as_str() == Some(cluster))
    };
    !path.exists() || yaml::read(path).is_ok_and(is_ours)
}
