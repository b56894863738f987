//! A connected machine, and the task `kubernetes::collect` on it.

use std::path::PathBuf;

use serde::Serialize;

use super::nodes;
use crate::base::error::Result;
use crate::base::random;
use crate::engine::executor::Action;
use crate::engine::inventory::Target;
use crate::modules::kubernetes::bundle::writer::Writer;
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::jobs::helper::fetch_text;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::input::Fetch;
use crate::modules::kubernetes::render::repos::{self, Sources};
use crate::modules::support::deadline;
use crate::modules::support::input::TaskInput;

pub struct Collector<'a> {
    pub remote: &'a Remote,
    pub machine: Host,
    /// The cluster that it collects for.
    pub cluster: Desired,
    /// The end of the name of its folder.
    suffix: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CollectInput {
    wait_timeout: u32,
    #[serde(flatten)]
    fetch: Fetch,
    folder: String,
    /// The system's major release.
    release: String,
    #[serde(flatten)]
    request: Request,
}

/// Lists of packages and of digests have spaces between their words.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "job", rename_all = "lowercase")]
pub enum Request {
    /// Sets up the repositories, and lists all that the packages need on a host that has nothing.
    Resolve {
        #[serde(flatten)]
        sources: Sources,
        specs: String,
        optional: String,
    },
    /// Sets up the repositories, and lists the versions of kubeadm that they offer.
    Versions {
        #[serde(flatten)]
        sources: Sources,
    },
    /// Sets up the repositories, and unpacks this package of kubeadm in the folder `kubeadm`.
    Kubeadm {
        #[serde(flatten)]
        sources: Sources,
        specs: String,
    },
    /// Downloads packages from those repositories. For apt, `specs` are all that is wanted. dnf resolves
    /// them again, and the files that are `known` are then left out.
    Packages {
        specs: String,
        optional: String,
        known: String,
    },
    File {
        url: String,
        checksum: Option<String>,
        sums: Option<String>,
    },
    /// Downloads a chart, or unpacks the project's.
    Chart {
        helm: HelmSource,
        chart: String,
        repo: Option<String>,
        version: Option<String>,
        archive: Option<String>,
    },
    /// Prints the manifest of that chart.
    Render {
        name: String,
        namespace: String,
        values: String,
        kubernetes_version: String,
    },
    Discard,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HelmSource {
    pub version: String,
    pub url: String,
    pub checksum: Option<String>,
    pub sums: Option<String>,
}

impl TaskInput for CollectInput {
    const TASK: &str = "kubernetes::collect";
}

impl<'a> Collector<'a> {
    pub fn new(remote: &'a Remote, target: &Target) -> Result<Collector<'a>> {
        let machine = nodes::connected_machine(remote, target)?;
        let cluster = nodes::cluster_like(&remote.context, &machine)?;
        Ok(Collector::on(remote, machine, cluster))
    }

    pub fn on(remote: &'a Remote, machine: Host, cluster: Desired) -> Collector<'a> {
        Collector {
            remote,
            machine,
            cluster,
            suffix: random::hex::<8>(),
        }
    }

    pub fn folder(&self) -> String {
        format!("/var/lib/keelbolt-bundle.{}", self.suffix)
    }

    /// This node's repositories, to be set up in the folder.
    pub fn sources(&self, node: &Host) -> Sources {
        repos::sources(
            &repos::repositories(&self.cluster, node),
            node,
            &self.folder(),
        )
    }

    pub fn say(&self, text: &str) {
        self.remote.context.say(text);
    }

    pub fn ask(&self, request: Request) -> Result<String> {
        let is_cleanup = matches!(request, Request::Discard);
        let input = CollectInput {
            wait_timeout: self.machine.settings.wait_timeout,
            fetch: Fetch::of(&self.cluster, &self.machine),
            folder: self.suffix.clone(),
            release: self
                .machine
                .facts
                .dig(&["os", "release", "major"])
                .to_string(),
            request,
        };
        fetch_text(self.remote, &self.machine, input, is_cleanup)
    }

    /// Downloads the files that the last request left. Returns the folder that has them.
    pub fn download(&self, writer: &Writer) -> Result<PathBuf> {
        let folder = &writer.scratch.path().join(random::hex::<8>());
        let action = Action::Download {
            source: &format!("{}/out", self.folder()),
            folder,
        };
        let options = self
            .remote
            .query_options(deadline(self.machine.settings.wait_timeout));
        let result = &self.remote.run(
            &action,
            std::slice::from_ref(&self.machine.target),
            &options,
        )[0];
        match result.error() {
            Some(error) => Err(error.within(&self.machine.target)),
            None => Ok(result.value.get("path").to_string().into()),
        }
    }

    pub fn discard(&self) -> Result<()> {
        self.ask(Request::Discard).map(drop)
    }
}
