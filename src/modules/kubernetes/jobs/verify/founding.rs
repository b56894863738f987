//! The proof with which a founding ends. It stays due in the cluster's record until it has passed,
//! so a second run cannot skip it.

use super::verdict::{self, Subject};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::jobs::helper::{self, Request};
use crate::modules::kubernetes::jobs::surveying;
use crate::modules::kubernetes::observe::ask::Query;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::records::{PROOF, PROOF_IS_DUE};
use crate::modules::kubernetes::render::desired::Desired;

const LONGEST_SECONDS: u32 = 300;

pub fn prove(remote: &Remote, cluster: &Desired) -> Result<()> {
    let settings = cluster.settings();
    let is_due = cluster.records().text(PROOF) == PROOF_IS_DUE && settings.verify_founding;
    if !is_due || remote.context.noop {
        return Ok(());
    }
    let lacks_addon = cluster.skips_phase("addon/coredns") || !cluster.manages_pod_network();
    let outcome = if lacks_addon {
        say_not_checked("the pod network or DNS is the site's own to apply");
        "not checked"
    } else {
        try_nodes(remote, cluster)?
    };
    let request = Request::Record {
        key: PROOF.into(),
        text: outcome.into(),
    };
    helper::ask(remote, cluster, cluster.require_api_host()?, request)?;
    Ok(())
}

/// Returns the text for the record.
fn try_nodes(remote: &Remote, cluster: &Desired) -> Result<&'static str> {
    let settings = cluster.settings();
    let survey = cluster.survey.clone();
    let survey = surveying::ask_again(remote, survey, Query::DETAILS, Host::is_controller)?;
    let seconds = settings.wait_timeout.min(LONGEST_SECONDS).into();
    let (mut subjects, problems) = super::try_targets(remote, &survey, seconds)?;

    let unchecked: Vec<Subject> = subjects.extract_if(.., |it| it.lacks_image).collect();
    let report = verdict::report(&subjects, problems);
    if !report.get("problems").items().is_empty() {
        let message = format!(
            "the new cluster does not work as it should:\n{}",
            report.get("_output")
        );
        return Err(Error::new("kubernetes/unhealthy", message.trim_end())
            .hint("mend it, and run the plan again; or set kubernetes::verify_founding to false"));
    }
    if !subjects.is_empty() {
        let nodes = list(subjects.iter().map(|it| &it.node));
        remote.context.say(&format!(
            "Pods run, and their network and DNS work, on {nodes}"
        ));
    }
    if unchecked.is_empty() {
        return Ok("passed");
    }
    let nodes = list(unchecked.iter().map(|it| &it.node));
    say_not_checked(&format!(
        "{nodes} cannot pull kubernetes::verify_image, {}",
        settings.verify_image
    ));
    Ok("not checked")
}

fn say_not_checked(why: &str) {
    log::warn!(
        "whether pods reach each other was not checked, because {why}; the plan kubernetes::verify \
         checks it"
    );
}
