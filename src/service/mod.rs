//! What the modules that set up one service on any hosts have in common: `nfs` and `monitoring`.

pub mod settings;

use std::net::IpAddr;
use std::time::Duration;

use indexmap::IndexMap;
use settings::{Common, Settings};

use crate::error::{Error, Result};
use crate::executor::StepOptions;
use crate::executor::limits::Limits;
use crate::inventory::{Target, list};
use crate::plan::{Context, TaskCall};
use crate::task::ResultSet;
use crate::value::{Map, Value, map};

/// A task bounds each of its waits. This many of them bound the whole task.
const WAITS_A_TASK: u64 = 12;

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
        let (settings, common) = settings::read(&mut hiera.node(scope))?;
        Ok(Host { target: target.clone(), settings, common, facts: facts? })
    }))
}

/// Whether the host could not be asked, as opposed to its data being wrong.
pub fn is_unreachable(error: &Error) -> bool {
    error.kind.starts_with("puppetlabs.tasks/") || error.kind.starts_with("keelbolt/")
}

/// Every target's answer, or else all of their problems. One that several share is reported once.
pub fn all<T>(targets: &[Target], answers: Vec<Result<T>>) -> Result<Vec<T>> {
    let mut problems: IndexMap<String, (Vec<&Target>, Error)> = IndexMap::new();
    for (target, mut error) in
        targets.iter().zip(&answers).filter_map(|(it, answer)| Some((it, answer.as_ref().err()?.clone())))
    {
        let others = std::mem::take(&mut error.others);
        for error in [error].into_iter().chain(others) {
            problems.entry(error.msg.clone()).or_insert((Vec::new(), error)).0.push(target);
        }
    }
    Error::all(problems.into_values().map(|(targets, error)| error.within(list(targets))))?;
    answers.into_iter().collect()
}

/// Runs the task with each host's input, once all of them have been worked out.
pub fn converge<S: Settings>(
    call: &TaskCall,
    mut input: impl FnMut(&Host<S>, &Value) -> Result<Map>,
) -> Result<ResultSet> {
    let prepare = |(at, host): (usize, Result<Host<S>>)| {
        let host = host?;
        let mut base = host.base()?;
        base.extend(input(&host, &call.task.bind(call.given(at).clone())?.into())?);
        Ok((host, Ok(base)))
    };
    let prepared = hosts(call.context, call.targets)?.into_iter().enumerate().map(prepare).collect();
    let (hosts, inputs): (Vec<Host<S>>, Vec<_>) = all(call.targets, prepared)?.into_iter().unzip();
    let patience = hosts.iter().map(|host| u64::from(host.common.wait_timeout).max(60) * WAITS_A_TASK).max();
    let limits = call.options.limits.or(Limits { timeout: patience.map(Duration::from_secs), ..Limits::default() });
    Ok(TaskCall { options: StepOptions { limits, ..call.options.clone() }, ..call.clone() }.execute(inputs))
}

impl<S: Settings> Host<S> {
    pub fn unfit(&self, why: impl Into<String>) -> Error {
        Error::new(&format!("{}/unfit-host", S::MODULE), why)
    }

    pub fn is_debian(&self) -> bool {
        self.facts.get("os").get("family").as_str() == Some("Debian")
    }

    /// Each of its interfaces' names, with an address.
    fn links(&self) -> impl Iterator<Item = (&String, IpAddr)> {
        let interfaces = self.facts.get("networking").get("interfaces").entries();
        interfaces
            .flat_map(|(name, link)| ["ip", "ip6"].into_iter().filter_map(move |it| Some((name, parse(link.get(it))?))))
    }

    /// The address by which other hosts know it. The inventory's may be one that is translated on the way.
    pub fn address(&self) -> Result<IpAddr> {
        let networking = self.facts.get("networking");
        let is_own = |address: &IpAddr| !address.is_loopback() && self.links().any(|(_, own)| own == *address);
        (self.common.address)
            .or(parse(&self.target.option("host")).filter(is_own))
            .or(parse(networking.get("ip")))
            .or(parse(networking.get("ip6")))
            .ok_or_else(|| self.unfit("it has no address").hint(format!("set {}::address", S::MODULE)))
    }

    /// What `tasks/keelbolt/lib/firewall.sh` needs to open these TCP ports.
    pub fn firewall(&self, ports: impl IntoIterator<Item = u16>) -> Map {
        let rule = |port: u16| map! { "kind" => "port", "value" => format!("{port}/tcp") };
        let rules: Value = ports.into_iter().filter(|_| self.common.manage_firewall).map(rule).collect();
        let link = self.links().find(|(_, own)| self.address().is_ok_and(|address| address == *own));
        map! { "firewall" => rules, "interface" => link.map(|(name, _)| name) }
    }

    fn base(&self) -> Result<Map> {
        let (family, common) = (self.facts.get("os").get("family"), &self.common);
        if !matches!(family.as_str(), Some("Debian" | "RedHat")) {
            return Err(self.unfit(format!("its OS family is {family}; Debian and RedHat are supported")));
        }
        let proxy = map! {
            "http" => common.http_proxy.as_ref(), "https" => common.https_proxy.as_ref(), "none" => common.no_proxy.join(",").replace(' ', ","),
        };
        Ok(map! { "family" => family, "wait_timeout" => u64::from(common.wait_timeout), "proxy" => proxy })
    }
}

fn parse(address: &Value) -> Option<IpAddr> {
    address.as_str()?.parse().ok()
}
