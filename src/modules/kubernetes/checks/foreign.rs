//! What keelbolt does not do to a foreign cluster: one that something else built with kubeadm.

use crate::base::error::Error;
use crate::base::text::list;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::network::is_loopback;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::desired::Desired;

/// Nothing unless the cluster is foreign. `what` is the thing that would be done.
pub fn refuse_if_foreign(survey: &Survey, what: &str) -> Option<Error> {
    if !survey.is_foreign() {
        return None;
    }
    let controllers = list(
        survey
            .controllers()
            .filter(|host| host.is_foreign())
            .map(|host| &host.target),
    );
    let problem = format!(
        "{controllers} runs a cluster that keelbolt did not build, so it cannot {what} there"
    );
    Some(
        Error::new("kubernetes/foreign-cluster", problem)
            .hint("the plan kubernetes::adopt brings it under keelbolt; with --noop it shows how"),
    )
}

/// The install plans may add workers to a foreign cluster, and no more.
pub fn install_problems(cluster: &Desired) -> Vec<Error> {
    let mut problems = Vec::new();
    if cluster.targets().any(Host::is_controller) {
        problems.extend(refuse_if_foreign(
            cluster,
            "install or reconfigure a controller",
        ));
    }
    let workers: Vec<&Host> = cluster
        .targets_to_set_up()
        .filter(|host| !host.is_controller())
        .collect();
    if workers
        .iter()
        .any(|host| !host.settings.kubelet_extra_config.is_empty())
    {
        problems.extend(refuse_if_foreign(
            cluster,
            "apply kubernetes::kubelet_extra_config",
        ));
    }
    let endpoint = cluster.endpoint().host;
    if is_loopback(&endpoint) && !workers.is_empty() {
        problems.extend(refuse_if_foreign(
            cluster,
            &format!("add a worker that needs a proxy on {endpoint}"),
        ));
    }
    problems
}
