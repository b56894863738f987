//! What the modules that set up services on hosts have in common. `nfs` and `monitoring` are little more than this.

pub mod firewall;
pub mod input;
pub mod platform;
pub mod problems;
pub mod settings;
pub mod version;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use settings::reader::{self, Common, Settings};

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::engine::executor::StepOptions;
use crate::engine::executor::limits::Limits;
use crate::engine::inventory::Target;
use crate::engine::plan::{Context, TaskCall};
use crate::engine::task::ResultSet;

/// How long a task may take, if that is how many seconds each of its waits may.
pub fn deadline(wait_timeout: u32) -> Duration {
    const WAITS_A_TASK: u64 = 12;
    Duration::from_secs(u64::from(wait_timeout).max(60) * WAITS_A_TASK)
}

pub struct Host<S> {
    pub target: Target,
    pub settings: S,
    pub common: Common,
    pub facts: Value,
}

/// Each target's settings and facts, or why they cannot be had. Bad settings need no connection to be found.
pub fn hosts<S: Settings>(context: &Context, targets: &[Target]) -> Result<Vec<Result<Host<S>>>> {
    let hiera = context.session.hiera()?;
    Ok(context.session.with_scopes(targets, |target, scope| {
        let facts = scope.variable("facts");
        let (settings, common) = reader::read(&mut hiera.node(scope))?;
        Ok(Host {
            target: target.clone(),
            settings,
            common,
            facts: facts?,
        })
    }))
}

/// Runs the task with each host's input, once all of them have been worked out.
pub fn converge<S: Settings>(
    call: &TaskCall,
    mut input: impl FnMut(&Host<S>, &Value) -> Result<Map>,
) -> Result<ResultSet> {
    let prepare = |(at, host): (usize, Result<Host<S>>)| {
        let host = host?;
        let mut base = host.base()?;
        base.extend(input(
            &host,
            &call.task.bind(call.given(at).clone())?.into(),
        )?);
        Ok((host, Ok(base)))
    };
    let prepared = hosts(call.context, call.targets)?
        .into_iter()
        .enumerate()
        .map(prepare)
        .collect();
    let (hosts, inputs): (Vec<Host<S>>, Vec<_>) =
        problems::all(call.targets, prepared)?.into_iter().unzip();
    let timeout = hosts
        .iter()
        .map(|host| deadline(host.common.wait_timeout))
        .max();
    let limits = call.options.limits.or(Limits {
        timeout,
        ..Limits::default()
    });
    Ok(TaskCall {
        options: StepOptions {
            limits,
            ..call.options.clone()
        },
        ..call.clone()
    }
    .execute(inputs))
}

impl<S: Settings> Host<S> {
    pub fn unfit(&self, why: impl Into<String>) -> Error {
        Error::new(&format!("{}/unfit-host", S::MODULE), why)
    }

    pub fn is_debian(&self) -> bool {
        platform::is_debian(&self.facts)
    }

    /// Each of its interfaces' names, with an address.
    fn links(&self) -> impl Iterator<Item = (&String, IpAddr)> {
        let interfaces = self.facts.get("networking").get("interfaces").entries();
        interfaces.flat_map(|(name, link)| {
            ["ip", "ip6"]
                .into_iter()
                .filter_map(move |it| Some((name, platform::address(link.get(it))?)))
        })
    }

    /// The address by which other hosts know it. The inventory's may be one that is translated on the way.
    pub fn address(&self) -> Result<IpAddr> {
        let is_own = |address: &IpAddr| {
            !address.is_loopback() && self.links().any(|(_, own)| own == *address)
        };
        (self.common.address)
            .or(platform::address(&self.target.option("host")).filter(is_own))
            .or(platform::default_address(&self.facts))
            .ok_or_else(|| {
                self.unfit("it has no address")
                    .hint(format!("set {}::address", S::MODULE))
            })
    }

    /// What `tasks/keelbolt/lib/firewall.sh` needs to open these TCP ports, to these sources only. Unless `is_whole`
    /// says that no source is missing, the ports stay open to all that an earlier run admitted.
    pub fn firewall(&self, ports: &[u16], sources: &BTreeSet<IpNet>, is_whole: bool) -> Map {
        let ports: Vec<String> = ports.iter().map(|port| format!("{port}/tcp")).collect();
        let mut rules = Vec::new();
        if self.common.manage_firewall {
            rules.extend(
                ports
                    .iter()
                    .map(|port| firewall::limited_rule(port, sources)),
            );
        }
        // A service that goes on running keeps its rules, even if they are no longer managed.
        let in_use = if self.common.manage_firewall && is_whole {
            String::new()
        } else {
            ports.join(" ")
        };
        let link = self
            .links()
            .find(|(_, own)| self.address().is_ok_and(|address| address == *own));
        map! { "firewall_limited" => rules, "firewall_in_use" => in_use, "interface" => link.map(|(name, _)| name) }
    }

    fn base(&self) -> Result<Map> {
        platform::family_flaw(&self.facts).map_or(Ok(()), |why| Err(self.unfit(why)))?;
        let Common {
            http_proxy,
            https_proxy,
            no_proxy,
            wait_timeout,
            ..
        } = &self.common;
        let proxy = input::proxy(
            http_proxy.as_deref(),
            https_proxy.as_deref(),
            no_proxy.join(",").replace(' ', ","),
        );
        Ok(
            map! { "family" => platform::family(&self.facts), "wait_timeout" => u64::from(*wait_timeout), "proxy" => proxy },
        )
    }
}
