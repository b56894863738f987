//! A target with its settings and facts, for the modules that set up a service on hosts.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::Serialize;

use super::input::pieces::{Firewall, LimitedRule, Proxy};
use super::platform;
use super::settings::common::Common;
use super::settings::per_host::{self, HostSettings};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;

pub struct Host<S> {
    pub target: Target,
    pub settings: S,
    pub common: Common,
    pub facts: Value,
}

/// The part of a task's input that `converge.sh` and `fetch.sh` read.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CommonInput {
    family: String,
    wait_timeout: u32,
    proxy: Proxy,
}

/// Whether a list of a firewall rule's sources has all that it should.
#[derive(Clone, Copy, PartialEq)]
pub enum Sources {
    Complete,
    /// Some are not known, so the sources that an earlier run admitted stay admitted.
    Partial,
}

/// Reads each target's settings and facts. A bad setting is reported even if the host is down.
pub fn read_all<S: HostSettings>(
    context: &Context,
    targets: &[Target],
) -> Result<Vec<Result<Host<S>>>> {
    let hiera = context.session.hiera()?;
    Ok(context.session.with_scopes(targets, |target, scope| {
        let facts = scope.variable("facts");
        let (settings, common) = per_host::read(&mut hiera.node(scope))?;
        Ok(Host {
            target: target.clone(),
            settings,
            common,
            facts: facts?,
        })
    }))
}

impl<S: HostSettings> Host<S> {
    /// The error for a host that the module cannot work on.
    pub fn unfit(&self, why: impl Into<String>) -> Error {
        Error::new(&format!("{}/unfit-host", S::MODULE), why)
    }

    pub fn require_supported_family(&self) -> Result<()> {
        match platform::family_flaw(&self.facts) {
            Some(why) => Err(self.unfit(why)),
            None => Ok(()),
        }
    }

    pub fn is_debian(&self) -> bool {
        platform::is_debian(&self.facts)
    }

    /// The name of the host's interface that has this address.
    fn interface_with(&self, address: IpAddr) -> Option<&String> {
        let interfaces = self.facts.get("networking").get("interfaces");
        for (name, interface) in interfaces.entries() {
            for key in ["ip", "ip6"] {
                if platform::address(interface.get(key)) == Some(address) {
                    return Some(name);
                }
            }
        }
        None
    }

    /// The address by which other hosts know this host. The inventory's address counts only if an
    /// interface has it, since it may be translated on the way.
    pub fn address(&self) -> Result<IpAddr> {
        if let Some(address) = self.common.address {
            return Ok(address);
        }
        if let Some(address) = platform::address(&self.target.option("host"))
            && !address.is_loopback()
            && self.interface_with(address).is_some()
        {
            return Ok(address);
        }
        platform::default_address(&self.facts).ok_or_else(|| {
            self.unfit("it has no address")
                .hint(format!("set {}::address", S::MODULE))
        })
    }

    /// The rules that open these TCP ports to the `admitted` ranges only.
    pub fn firewall(
        &self,
        ports: &[u16],
        admitted: &BTreeSet<IpNet>,
        sources: Sources,
    ) -> Firewall {
        let ports: Vec<String> = ports.iter().map(|port| format!("{port}/tcp")).collect();
        let mut firewall = Firewall::default();
        if self.common.manage_firewall {
            for port in &ports {
                firewall.limited.push(LimitedRule::new(port, admitted));
            }
        }
        // A service that goes on running keeps its rules, even if they are no longer managed.
        if !self.common.manage_firewall || sources == Sources::Partial {
            firewall.in_use = ports.join(" ");
        }
        if let Ok(address) = self.address() {
            firewall.interface = self.interface_with(address).cloned();
        }
        firewall
    }

    pub fn common_input(&self) -> CommonInput {
        CommonInput {
            family: platform::family(&self.facts).to_owned(),
            wait_timeout: self.common.wait_timeout,
            proxy: Proxy {
                http: self.common.http_proxy.clone(),
                https: self.common.https_proxy.clone(),
                none: Some(self.common.no_proxy.join(",").replace(' ', ",")),
            },
        }
    }
}
