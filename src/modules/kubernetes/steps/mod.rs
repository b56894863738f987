//! One file a task: each turns a host's settings into that task's input, and decides where and in what order it runs.

pub mod addons;
pub mod bootstrap;
pub mod config;
mod contents;
pub mod endpoint;
pub mod etcd;
mod images;
pub mod input;
pub mod network;
pub mod nodes;
mod obsolete;
pub mod packages;
pub mod privacy;
pub mod reconfigure;
pub mod repos;
mod results;
mod runner;
pub mod runtime;
pub mod tools;

pub use results::complete;
pub use runner::{Runner, errand, errand_of};

use super::cluster::{Cluster, Purpose};
use super::host::Host;
use crate::base::error::Result;
use crate::engine::inventory::Target;
use crate::engine::task::TargetResult;

/// How much must be known to be right before a task may run by itself.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Guard {
    Host,
    Versions,
    Cluster,
    /// It runs only in a plan that `kubernetes::begin` has checked.
    Plan,
}

pub struct Step {
    pub task: &'static str,
    pub guard: Guard,
    /// Whether a target that has no role is taken for a controller.
    pub for_controllers: bool,
    /// A target that gets no result had nothing to do.
    pub run: fn(&mut Runner) -> Result<Vec<TargetResult>>,
}

impl Step {
    /// In a cluster that something else built, the steps of an install touch only the nodes that we added.
    pub fn reach(&self, cluster: &Cluster, targets: &[Target]) -> Vec<Target> {
        let is_ours = |target: &Target| match self.task {
            "reconfigure" | "kube_addons" | "etcd" => false,
            "repos" if cluster.purpose == Purpose::Upgrade => true,
            _ => self.guard == Guard::Plan || !cluster.host(target).is_some_and(Host::is_foreign),
        };
        targets
            .iter()
            .filter(|target| !cluster.is_foreign() || is_ours(target))
            .cloned()
            .collect()
    }
}

pub const STEPS: [Step; 12] = [
    Step {
        task: "repos",
        guard: Guard::Host,
        for_controllers: false,
        run: |runner| Ok(runner.together(&runner.hosts(), repos::input)),
    },
    Step {
        task: "packages",
        guard: Guard::Versions,
        for_controllers: false,
        run: packages::run,
    },
    Step {
        task: "config",
        guard: Guard::Cluster,
        for_controllers: false,
        run: config::run,
    },
    Step {
        task: "images",
        guard: Guard::Host,
        for_controllers: false,
        run: |runner| Ok(runner.together(&runner.hosts(), images::input)),
    },
    Step {
        task: "etcd",
        guard: Guard::Cluster,
        for_controllers: true,
        run: etcd::run,
    },
    Step {
        task: "kubeadm_init",
        guard: Guard::Cluster,
        for_controllers: true,
        run: bootstrap::init,
    },
    Step {
        task: "kubeadm_join",
        guard: Guard::Cluster,
        for_controllers: false,
        run: bootstrap::join,
    },
    Step {
        task: "reconfigure",
        guard: Guard::Cluster,
        for_controllers: false,
        run: reconfigure::run,
    },
    Step {
        task: "kube_addons",
        guard: Guard::Cluster,
        for_controllers: true,
        run: addons::run,
    },
    Step {
        task: "nodes",
        guard: Guard::Cluster,
        for_controllers: false,
        run: nodes::run,
    },
    Step {
        task: "helm",
        guard: Guard::Host,
        for_controllers: true,
        run: tools::helm,
    },
    Step {
        task: "metrics_server",
        guard: Guard::Host,
        for_controllers: true,
        run: tools::run_metrics_server,
    },
];
