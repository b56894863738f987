//! The input of the task `nfs::mount`: which shares a client mounts, and from which server.

use std::collections::HashMap;
use std::net::IpAddr;

use serde::Serialize;

use super::settings::{Settings, bad_setting, has_any_option};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::kubernetes::roster::{cluster_name, roster};
use crate::modules::support::host::{self, CommonInput, Host};
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::Package;
use crate::modules::support::settings::text::is_made_of;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Input {
    #[serde(flatten)]
    common: CommonInput,
    mounts: Vec<Mount>,
    options: String,
    packages: Vec<Package>,
}

impl TaskInput for Input {
    const TASK: &str = "nfs::mount";
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Mount {
    /// `SERVER:PATH`.
    source: String,
    point: String,
}

/// `given` is the task's parameter `server`.
pub fn input(host: &Host<Settings>, given: &Value, servers: &mut Servers) -> Result<Input> {
    let mut mounts = Vec::new();
    if !host.settings.paths.is_empty() {
        let server = servers.find(host, given)?;
        let is_server = server.is(host);
        for share in host.settings.shares() {
            // The server has the folder itself.
            if is_server && share.path == share.mount_point {
                continue;
            }
            mounts.push(Mount {
                source: format!("{}:{}", server.address, share.path),
                point: share.mount_point,
            });
        }
    }
    let mut packages = Vec::new();
    if !mounts.is_empty() {
        let client = if host.is_debian() {
            "nfs-common"
        } else {
            "nfs-utils"
        };
        packages.push(Package::new(client, None));
        // This package has chattr.
        packages.push(Package::new("e2fsprogs", None));
    }
    Ok(Input {
        common: host.common_input(),
        mounts,
        options: options(&host.settings.mount_options),
        packages,
    })
}

/// The data's options, and those that every mount gets.
fn options(given: &[String]) -> String {
    let mut options = given.to_vec();
    // Without these two, whoever can write to the share can become root on each client.
    for (allow, forbid) in [("suid", "nosuid"), ("dev", "nodev")] {
        if !has_any_option(given, &[allow, forbid]) {
            options.push(forbid.into());
        }
    }
    // A server that is down must not keep the host from booting, but pods wait until the mount has
    // been tried. The last option marks the line of fstab as ours.
    options.push("_netdev,nofail,x-systemd.before=kubelet.service,x-keelbolt".into());
    options.join(",")
}

struct Server {
    /// As `mount` takes it: a DNS name, an IPv4 address, or an IPv6 address in brackets.
    address: String,
    /// `None` for a server that the inventory does not list.
    target: Option<Target>,
}

impl Server {
    /// A server that the inventory does not list, from its address or its DNS name.
    fn unlisted(name: &str) -> Result<Server> {
        let address = if let Ok(address) = name.trim_matches(['[', ']']).parse() {
            bracketed(address)
        } else if is_made_of(name, ".-") && name.contains('.') {
            name.to_owned()
        } else {
            let why = format!("the server '{name:.60}' is not in the inventory");
            return Err(bad_setting(why)
                .hint("give a target, an IP address, or a DNS name with its domain"));
        };
        Ok(Server {
            address,
            target: None,
        })
    }

    fn is(&self, host: &Host<Settings>) -> bool {
        if self.target.as_ref() == Some(&host.target) {
            return true;
        }
        let address = self.address.trim_matches(['[', ']']);
        host.address().is_ok_and(|own| own.to_string() == address)
    }
}

fn bracketed(address: IpAddr) -> String {
    if address.is_ipv6() {
        format!("[{address}]")
    } else {
        address.to_string()
    }
}

/// Finds each client's server, and remembers what is slow to find out.
pub struct Servers<'a> {
    context: &'a Context,
    /// By the cluster's name. Finding one reads the data of the whole inventory.
    first_controllers: HashMap<String, Option<Target>>,
    /// By the target's name. Finding one takes a connection.
    addresses: HashMap<String, Result<IpAddr>>,
}

impl Servers<'_> {
    pub fn new(context: &Context) -> Servers<'_> {
        Servers {
            context,
            first_controllers: HashMap::new(),
            addresses: HashMap::new(),
        }
    }

    /// The server that the parameter names, or else the setting, or else the first controller of
    /// the client's cluster.
    fn find(&mut self, client: &Host<Settings>, given: &Value) -> Result<Server> {
        let named = match given {
            Value::Null => client.settings.server.clone().into(),
            given => given.clone(),
        };
        let target = match &named {
            Value::Null => self.first_controller(&client.target)?,
            Value::String(name) if !self.is_in_inventory(name) => return Server::unlisted(name),
            named => self.select_one(named)?,
        };
        let address = self
            .address(&target)
            .map_err(|error| error.within(format!("the server {target}")))?;
        Ok(Server {
            address: bracketed(address),
            target: Some(target),
        })
    }

    fn is_in_inventory(&self, name: &str) -> bool {
        let inventory = &self.context.session.inventory;
        inventory.defines(name) || inventory.group_names().iter().any(|group| group == name)
    }

    fn select_one(&self, named: &Value) -> Result<Target> {
        match &self.context.session.inventory.select(named)?[..] {
            [only] => Ok(only.clone()),
            all => Err(bad_setting(format!(
                "the server must be one host, and it names {}",
                all.len()
            ))),
        }
    }

    fn first_controller(&mut self, client: &Target) -> Result<Target> {
        let cluster = cluster_name(self.context, client)?;
        if !self.first_controllers.contains_key(&cluster) {
            let first = roster(self.context, client)?.controllers.first().cloned();
            self.first_controllers.insert(cluster.clone(), first);
        }
        self.first_controllers[&cluster].clone().ok_or_else(|| {
            bad_setting("no server is known").hint("give server=, or set nfs::server")
        })
    }

    fn address(&mut self, server: &Target) -> Result<IpAddr> {
        let ask = || {
            let mut hosts = host::read_all::<Settings>(self.context, std::slice::from_ref(server))?;
            hosts.remove(0)?.address()
        };
        let address = self.addresses.entry(server.name.clone());
        address.or_insert_with(ask).clone()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_script_reads_its_input() {
        crate::testing::scripts::assert_reads_its_input::<super::Input>();
    }
}
