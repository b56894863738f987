//! The tasks `kubeadm_init` and `kubeadm_join`: founding the cluster, and joining it.

use crate::base::error::{Error, Result};
use crate::modules::kubernetes::checks::identity::name_conflict;
use crate::modules::kubernetes::errors::contradiction;
use crate::modules::kubernetes::jobs::helper::Request;
use crate::modules::kubernetes::jobs::ports;
use crate::modules::kubernetes::jobs::step::{Results, Step};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::survey::Survey;
use crate::modules::kubernetes::render::bootstrap::{
    JoinToken, founder_input, join_input, old_node, pull_images_input,
};

/// The step's controllers, with the founder first. There are none unless every controller has said
/// that there is no cluster.
pub fn founder_and_others<'a>(step: &Step, cluster: &'a Survey) -> Result<Vec<&'a Host>> {
    let mut controllers = step.hosts(cluster);
    controllers.retain(|host| host.is_controller());
    if cluster.exists() || controllers.is_empty() {
        return Ok(Vec::new());
    }
    if let Some(host) = cluster.unreachable_controllers().next() {
        return Err(host.may_hold_the_cluster());
    }

    let interrupted = cluster
        .controllers()
        .find(|host| host.probe.unfinished.founding);
    let founder = interrupted.unwrap_or(controllers[0]);
    if !step.targets.contains(&founder.target) {
        return Err(contradiction(format!(
            "{} began to found the cluster, so it must be a target to finish",
            founder.target
        )));
    }
    controllers.retain(|host| host.target != founder.target);
    controllers.insert(0, founder);
    Ok(controllers)
}

/// Founds the cluster on one controller. Without a bundle, the others pull their images meanwhile.
pub fn found(step: &Step) -> Result<Results> {
    let cluster = &step.cluster();
    let mut controllers = founder_and_others(step, cluster)?;
    let Some(&founder) = controllers.first() else {
        return Ok(Vec::new());
    };
    if cluster.bundle.is_some() {
        controllers.truncate(1);
    }
    let results = step.together(&controllers, |host| {
        if host.target == founder.target {
            Ok(founder_input(cluster, host))
        } else {
            Ok(pull_images_input(host))
        }
    });
    step.refresh_changed(&results[..1])?;
    Ok(results)
}

/// Since kubeadm manages no etcd member, controllers and workers all join at once.
pub fn join(step: &Step) -> Result<Results> {
    let cluster = &step.cluster();
    let has_lost_its_node =
        |host: &Host| cluster.nodes.is_some() && cluster.node(&host.name).is_none();
    let mut hosts = step.hosts(cluster);
    hosts.retain(|host| !host.joined() || has_lost_its_node(host));
    // In a preview, the first controller has not founded the cluster, but would have.
    if step.noop() && !cluster.exists() && hosts.first().is_some_and(|host| host.is_controller()) {
        hosts.remove(0);
    }

    // The nodes may have been listed again since the job's checks.
    let mut conflicts = Vec::new();
    for host in &hosts {
        if let Some(conflict) = old_node(cluster, host).and_then(|node| name_conflict(host, node)) {
            conflicts.push(conflict.within(&host.target));
        }
    }
    Error::all(conflicts)?;

    if !step.noop() {
        let is_prepared = |host: &Host| host.joined() || step.targets.contains(&host.target);
        let should_be_open = |_: &Host, to: &Host| is_prepared(to) && to.has_managed_firewall();
        ports::require_for_new_hosts(step.remote, cluster, should_be_open)?;
    }

    let token = JoinToken::for_joining(cluster.settings());
    let join_all = || step.together(&hosts, |host| Ok(join_input(cluster, host, &token)));
    let needs_token =
        hosts.iter().any(|host| !host.joined()) && !step.noop() && !cluster.is_remote();
    let results = if needs_token {
        let controller = step.api_host(cluster)?;
        delete_old_nodes(step, cluster, controller, &hosts)?;
        with_valid_token(step, controller, &token, join_all)?
    } else {
        join_all()
    };
    step.refresh_changed_and_controllers(&results)?;
    Ok(results)
}

fn delete_old_nodes(
    step: &Step,
    survey: &Survey,
    controller: &Host,
    hosts: &[&Host],
) -> Result<()> {
    for node in hosts.iter().filter_map(|host| old_node(survey, host)) {
        let what = format!("the old node {}", node.name);
        step.ask(
            controller,
            Request::Delete {
                what: what.clone(),
                object: format!("node/{}", node.name),
            },
        )?;
        // The join lists this among its changes, but the run may fail before the join starts.
        step.context().say(&format!(
            "Deleted {what}, which its host is about to replace"
        ));
    }
    Ok(())
}

/// Makes the token valid for as long as `work` takes.
fn with_valid_token(
    step: &Step,
    controller: &Host,
    token: &JoinToken,
    work: impl Fn() -> Results,
) -> Result<Results> {
    let settings = &controller.settings;
    step.ask(
        controller,
        Request::Apply {
            what: "a join token".into(),
            manifest: token.to_secret(settings).to_json(),
        },
    )?;
    let results = work();
    let deletion = Request::Delete {
        what: "the join token".into(),
        object: format!("secret/{}", token.secret_name()),
    };
    if let Err(error) = step.ask(controller, deletion) {
        log::warn!("{error}\nit expires in {}", settings.ttl_duration);
    }
    Ok(results)
}
