//! The module's logic, on a cluster of bare hosts that exists only as facts and probes.

mod archive;
mod bundle;
mod checks;
mod digests;
mod effects;
mod firewall;
mod health;
mod inputs;
mod keys;
mod lifecycle;
mod manual;
mod order;
mod probed;
mod readers;
mod runtime;
mod safeguards;
mod system;
mod verify;

use std::sync::{Arc, LazyLock, Mutex};

use super::jobs::memory::Memory;
use super::observe::host::Host;
use super::observe::members::Member;
use super::observe::probe::Probe;
use super::observe::survey::Survey;
use super::render::credentials::Credentials;
use super::render::desired::{Desired, Goal};
use super::role::Role;
use super::settings::{PREFIX, Raw};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, deep_merge};
use crate::base::yaml;
use crate::engine::hiera::{Hiera, Scope};
use crate::engine::inventory::Inventory;
use crate::engine::inventory::reference::NoPlugins;
use crate::engine::project::Project;

const INVENTORY: &str = "groups:
  - {name: masters, targets: [{name: cp1, uri: 10.0.0.1}, {name: cp2, uri: 10.0.0.2}, {name: cp3, uri: 10.0.0.3}]}
  - {name: workers, targets: [{name: w1, uri: 10.0.0.4}]}";

const FACTS: &str =
    "{os: {name: Debian, family: Debian, hardware: x86_64, distro: {codename: bookworm}, release: {major: '12'}},
  processors: {count: 2}, memory: {system: {total_bytes: 4000000000}}}";

/// A project's data for every host, and what is different about `cp1`.
#[derive(Clone, Default)]
struct Site {
    data: Map,
    own_data: Map,
    facts: Map,
    /// More sections of `cp1`'s probe.
    probe: String,
}

fn map_of(text: &str) -> Map {
    yaml::parse(text, "test".as_ref()).unwrap().to_map()
}

impl Site {
    fn desired(&self) -> Result<Desired> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("inventory.yaml"), INVENTORY).unwrap();
        std::fs::write(folder.path().join("site.txt"), "kind: FromTheProject\n").unwrap();
        let project = Arc::new(Project::load(Some(folder.path()), None)?);
        let mut hosts = Vec::new();
        for target in Inventory::load(&project, None, Map::new(), Arc::new(NoPlugins))?
            .select(&"all".into())?
        {
            let is_first = target.name == "cp1";
            let mut facts = map_of(FACTS);
            deep_merge(
                &mut facts,
                &map_of(&format!("networking: {{hostname: {target}}}")),
            );
            deep_merge(&mut facts, &self.facts);
            let data = self
                .data
                .iter()
                .chain(self.own_data.iter().filter(|_| is_first));
            let hiera = Hiera::load(
                project.clone(),
                None,
                data.map(|(name, value)| (format!("{PREFIX}{name}"), value.clone()))
                    .collect(),
            )?;
            let raw = Raw::read(&mut hiera.node(Scope::node(
                &target.name,
                &[],
                &Map::new(),
                &facts,
                Some(&Map::new()),
            )))?;
            let settings = raw.typed()?;
            let role =
                Role::of(&target, settings.controller, settings.worker)?.unwrap_or(Role::Worker);
            let address = target.option("host");
            let links = format!(
                "2: eth0 inet {address}/24\n3: eth1 inet {}/24",
                address.to_string().replace("10.0.0", "10.0.1")
            );
            let probe = Probe::parse(&format!(
                "\n@@ uid\n0\n@@ systemd\n\n@@ nameservers\n192.0.2.53\n@@ addresses\n{links}{}",
                if is_first { &self.probe } else { "" }
            ));
            let member = Member {
                target,
                role,
                is_target: true,
                raw,
                facts: facts.into(),
            };
            hosts.push(Host::new(member, probe, &project)?);
        }
        hosts.sort_by_key(|host| !host.is_controller());
        Ok(Desired::new(
            Survey::new(hosts, Vec::new(), Vec::new()),
            Goal::Converge,
        ))
    }

    /// The cluster, once it has passed every check.
    fn admitted(&self) -> Result<Desired> {
        let mut cluster = self.desired()?;
        let memory = Memory {
            made: Mutex::new(CREDENTIALS.clone()),
            ..Memory::default()
        };
        cluster.credentials = memory.check_setup(&cluster)?;
        Ok(cluster)
    }
}

/// An RSA key is slow to make, so all tests share one set.
static CREDENTIALS: LazyLock<Credentials> = LazyLock::new(|| {
    let cluster = Site::default().desired().unwrap();
    Credentials {
        encryption_keys: Vec::new(),
        ..Credentials::gather(&cluster, &Credentials::default()).unwrap()
    }
});

/// Only tests edit a survey, to make up a cluster.
impl std::ops::DerefMut for Desired {
    fn deref_mut(&mut self) -> &mut Survey {
        &mut self.survey
    }
}

fn parsed(probe: &str) -> Arc<Probe> {
    Arc::new(Probe::parse(probe))
}

fn messages(error: &Error) -> String {
    error
        .each()
        .map(|it| format!("{} {}\n", it.msg, it.hint.as_deref().unwrap_or_default()))
        .collect()
}
