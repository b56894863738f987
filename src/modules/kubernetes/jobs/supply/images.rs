//! Imports a bundle's images into containerd, and pins them there.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Mutex;

use super::stream::{self, Images};
use super::{Request, SupplyInput};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::text::list;
use crate::modules::kubernetes::bundle::contents::Contents;
use crate::modules::kubernetes::checks;
use crate::modules::kubernetes::jobs::step::{Results, Step, all_ok};
use crate::modules::kubernetes::jobs::surveying;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::needs;
use crate::modules::support::deadline;
use crate::modules::support::input::TaskInput;

/// What one job has imported and unpinned, as the host's name and the image's. The probes are older.
#[derive(Default)]
pub struct Imports {
    done: Mutex<HashSet<(String, String)>>,
}

/// What is to be done on one host.
struct Work<'a> {
    host: &'a Host,
    new: Images<'a>,
    obsolete: Vec<String>,
}

impl Imports {
    /// Gives the hosts their images. With `unpins`, those that they no longer need are left to the
    /// kubelet.
    pub fn run(&self, step: &Step, hosts: &[&Host], unpins: bool) -> Result<Results> {
        let cluster = &step.cluster();
        let Some(bundle) = cluster.bundle()? else {
            return Ok(Vec::new());
        };
        let contents = &bundle.contents;
        let shared = &needs::shared_images(cluster, contents)?;
        let find = |host| self.find_work(cluster, contents, shared, host, unpins);
        let own: Vec<Work> = hosts.iter().copied().map(find).collect::<Result<_>>()?;

        // A shared image that is new to a running controller is new to the cluster, whose pods may
        // land on any node. The others go first, so that a run which is cut finds that out again.
        let is_for_all = |work: &Work| {
            let has_shared = work.new.keys().any(|name| shared.contains(name));
            work.host.is_controller()
                && work.host.joined()
                && (has_shared || !work.obsolete.is_empty())
        };
        let mut results = Vec::new();
        if own.iter().any(is_for_all) {
            let nodes = other_nodes(step, cluster, hosts);
            let find = |host| self.find_work(cluster, contents, shared, host, unpins);
            results = self.import(
                step,
                cluster,
                nodes.iter().map(find).collect::<Result<_>>()?,
            )?;
        }
        if all_ok(&results) {
            results.extend(self.import(step, cluster, own)?);
        }
        Ok(results)
    }

    fn find_work<'a>(
        &self,
        cluster: &Desired,
        contents: &'a Contents,
        shared: &BTreeSet<String>,
        host: &'a Host,
        unpins: bool,
    ) -> Result<Work<'a>> {
        let needed = shared | &needs::own_images(cluster, host, contents)?;
        let pinned = &host.probe.runtime.bundled_images;
        let done = self.done.locked();
        let is_due = |name: &String| !done.contains(&(host.target.name.clone(), name.clone()));
        let mut new = BTreeMap::new();
        for name in needed.iter().filter(|name| is_due(name)) {
            let image = contents.image(host.architecture().unwrap_or_default(), name);
            if let Some(image) = image.filter(|it| pinned.get(name) != Some(&it.manifest.sha256)) {
                new.insert(name.clone(), image);
            }
        }
        let obsolete = pinned
            .keys()
            .filter(|name| unpins && is_due(name) && !needed.contains(*name));
        let mut obsolete: Vec<String> = obsolete.cloned().collect();
        obsolete.sort();
        Ok(Work {
            host,
            new,
            obsolete,
        })
    }

    fn import(&self, step: &Step, cluster: &Desired, mut works: Vec<Work>) -> Result<Results> {
        works.retain(|work| !work.new.is_empty() || !work.obsolete.is_empty());
        if works.is_empty() {
            return Ok(Vec::new());
        }
        let importing = works.iter().filter(|work| !work.new.is_empty());
        checks::bundle::warn_of_unpinned(importing.clone().map(|work| work.host));
        if let Some(bundle) = cluster.bundle()?.filter(|_| !step.noop()) {
            let wanted = Vec::from_iter(importing.map(|work| (work.host, &work.new)));
            stream::import(step.remote, cluster, bundle, &wanted)?;
        }

        let input = |work: &Work| {
            let request = Request::Pin {
                names: work.new.keys().cloned().collect(),
                obsolete: work.obsolete.clone(),
            };
            let input = SupplyInput::new(cluster, work.host, request);
            (work.host.target.clone(), input.to_map())
        };
        let task = step.context().session.bundled_task(SupplyInput::TASK)?;
        let mut options = step.context().step_options();
        options.description = Some("the bundle's images".into());
        options.limits.timeout = Some(deadline(cluster.settings().wait_timeout));
        let results = step.remote.run_task(
            &task,
            works.iter().map(input).collect(),
            step.noop(),
            &options,
        );
        for (work, _) in works
            .iter()
            .zip(results.iter())
            .filter(|(_, result)| result.ok())
        {
            let names = work.new.keys().chain(&work.obsolete);
            self.done
                .locked()
                .extend(names.map(|name| (work.host.target.name.clone(), name.clone())));
        }
        Ok(results.to_vec())
    }
}

/// The cluster's nodes other than these hosts, as far as they answer.
fn other_nodes(step: &Step, cluster: &Desired, hosts: &[&Host]) -> Vec<Host> {
    let mut nodes = surveying::other_workers(step.remote, cluster).unwrap_or_default();
    nodes.extend(cluster.hosts.iter().cloned());
    nodes.retain(|host| host.joined() && !host.is_foreign());
    let names = cluster.known_nodes().iter().map(|node| &node.name);
    let missed = list(names.filter(|name| nodes.iter().all(|host| host.name != **name)));
    if !missed.is_empty() {
        log::warn!(
            "{missed} cannot be given the bundle's images now; run the plan kubernetes::cluster there later"
        );
    }
    nodes.retain(|node| hosts.iter().all(|host| host.target != node.target));
    nodes
}
