//! Clusters that something else built with kubeadm. Their own configuration stands in for the data.

use super::cluster::Cluster;
use super::host::Host;
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::Value;

pub const UNSUPPORTED: &str = "kubernetes/foreign-cluster";

/// A setting that the data leaves at its default takes the running cluster's value.
pub fn adopt_settings(cluster: &mut Cluster) -> Result<()> {
    if !cluster.is_foreign() {
        return Ok(());
    }
    let live = cluster.live_configuration();
    let only_server = cluster
        .controllers()
        .find_map(|host| host.probe.api_socket())
        .map(|it| it.to_string());
    let endpoint = live
        .get("controlPlaneEndpoint")
        .as_str()
        .map(str::to_owned)
        .or(only_server);
    let networking = live.get("networking");
    let found = [
        ("controller_address", Value::from(endpoint)),
        ("service_cidr", networking.get("serviceSubnet").clone()),
        ("dns_domain", networking.get("dnsDomain").clone()),
        ("image_repository", live.get("imageRepository").clone()),
    ];
    for host in &mut cluster.hosts {
        for (name, value) in found.iter().filter(|(_, value)| !value.is_null()) {
            if !host.raw.origins.has(name) {
                host.raw.set(name, value.clone(), None);
            }
        }
        host.settings = host.raw.typed()?;
    }
    Ok(())
}

/// `what` is something that keelbolt does only to its own clusters.
pub fn refusal(cluster: &Cluster, what: &str) -> Option<Error> {
    let builders = list(
        cluster
            .controllers()
            .filter(|host| host.is_foreign())
            .map(|host| &host.target),
    );
    let problem =
        format!("{builders} runs a cluster that keelbolt did not build, so it cannot {what} there");
    let hint = "status, certificates, renew, backup, upgrade and maintain work on it, and so do adding and removing workers";
    cluster
        .is_foreign()
        .then(|| Error::new(UNSUPPORTED, problem).hint(hint))
}

/// The install plans may add workers to it, and no more.
pub fn install_problems(cluster: &Cluster) -> Vec<Error> {
    let mut problems = Vec::new();
    if cluster.chosen().any(Host::is_controller) {
        problems.extend(refusal(cluster, "install or reconfigure a controller"));
    }
    let new = || {
        cluster
            .chosen()
            .filter(|host| !host.is_controller() && !host.is_foreign())
    };
    if new().any(|host| !host.settings.kubelet_extra_config.is_empty()) {
        problems.extend(refusal(cluster, "apply kubernetes::kubelet_extra_config"));
    }
    let endpoint = cluster.endpoint().host;
    if new().next().is_some()
        && (endpoint == "localhost"
            || endpoint
                .parse()
                .is_ok_and(|it: std::net::IpAddr| it.is_loopback()))
    {
        problems.extend(refusal(
            cluster,
            &format!("add a worker that needs a proxy on {endpoint}"),
        ));
    }
    problems
}
