//! The input of the task `nfs::server`: which folders a server exports, and to which clients.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde::Serialize;

use super::settings::{Settings, bad_setting, has_any_option};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::kubernetes::roster::roster;
use crate::modules::support::firewall::source_word;
use crate::modules::support::host::{self, CommonInput, Host, Sources};
use crate::modules::support::input::TaskInput;
use crate::modules::support::input::pieces::{Firewall, Package};
use crate::modules::support::problems::is_unreachable;
use crate::modules::support::settings::text::range;

/// The only port that version 4 of NFS needs.
const PORT: u16 = 2049;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Input {
    #[serde(flatten)]
    common: CommonInput,
    #[serde(flatten)]
    firewall: Firewall,
    packages: Vec<Package>,
    paths: Vec<String>,
    /// The folders' mode, in octal digits.
    mode: Option<String>,
    /// Addresses and ranges, with spaces between.
    clients: String,
    /// Whether the clients of an earlier run stay, because some client could not be asked.
    keep_clients: bool,
    options: String,
    /// Whether `root_squash` is among the options only because the data does not choose.
    squashes_by_default: bool,
    /// Whether the task chooses the subtree check. Only the server knows whether a path is a whole
    /// filesystem.
    choose_subtree_check: bool,
}

impl TaskInput for Input {
    const TASK: &str = "nfs::server";
}

#[derive(Default)]
struct Clients {
    targets: Vec<Target>,
    ranges: Vec<IpNet>,
}

/// `given` is the task's parameter `clients`.
pub fn input(context: &Context, server: &Host<Settings>, given: &Value) -> Result<Input> {
    let settings = &server.settings;
    let clients = find_clients(context, server, given)?;
    let (ranges, sources) = addresses(context, clients)?;
    let words: Vec<String> = ranges.iter().copied().map(source_word).collect();

    let shares = settings.shares();
    let paths: BTreeSet<String> = shares.into_iter().map(|share| share.path).collect();
    let ports: &[u16] = if paths.is_empty() { &[] } else { &[PORT] };
    let package = if server.is_debian() {
        "nfs-kernel-server"
    } else {
        "nfs-utils"
    };

    let mut options = settings.export_options.clone();
    let choose_subtree_check = !has_any_option(&options, &["subtree_check", "no_subtree_check"]);
    let squashes_by_default =
        !has_any_option(&options, &["root_squash", "no_root_squash", "all_squash"]);
    if squashes_by_default {
        options.push("root_squash".into());
    }

    Ok(Input {
        common: server.common_input(),
        firewall: server.firewall(ports, &ranges, sources),
        packages: vec![Package::new(package, None)],
        paths: paths.into_iter().collect(),
        mode: settings.mode.as_ref().map(Value::to_string),
        clients: words.join(" "),
        keep_clients: sources == Sources::Partial,
        options: options.join(","),
        squashes_by_default,
        choose_subtree_check,
    })
}

/// The clients that the parameter names, or else the setting, or else the server's cluster.
fn find_clients(context: &Context, server: &Host<Settings>, given: &Value) -> Result<Clients> {
    if server.settings.paths.is_empty() {
        return Ok(Clients::default());
    }
    let clients = if !given.is_null() {
        resolve(context, given)?
    } else if let Some(names) = &server.settings.clients {
        resolve(context, &names.clone().into())?
    } else {
        let cluster = roster(context, &server.target)?;
        Clients {
            targets: [cluster.controllers, cluster.workers].concat(),
            ranges: Vec::new(),
        }
    };
    if clients.targets.is_empty() && clients.ranges.is_empty() {
        return Err(bad_setting("there is no client to export to")
            .hint("give clients=, or set nfs::clients"));
    }
    Ok(clients)
}

/// Sorts a list of clients into the inventory's hosts, and addresses or ranges.
fn resolve(context: &Context, list: &Value) -> Result<Clients> {
    let inventory = &context.session.inventory;
    let mut clients = Clients::default();
    for client in items(list) {
        if let Some(word) = client.as_str()
            && !inventory.defines(word)
            && let Some(range) = range(word)
        {
            if range != range.trunc() {
                return Err(bad_setting(format!(
                    "the client {range} is not the start of its range, {}",
                    range.trunc()
                )));
            }
            clients.ranges.push(range);
            continue;
        }
        for target in inventory.select(&client)? {
            if client.as_str().is_some() && !inventory.defines(&target.name) {
                let hint = match inventory.near(&target.name) {
                    Some(name) => format!("did you mean '{name}'?"),
                    None => "give a target, a group, an IP address or a range".to_owned(),
                };
                let why = format!("the client '{target}' is not in the inventory");
                return Err(bad_setting(why).hint(hint));
            }
            clients.targets.push(target);
        }
    }
    Ok(clients)
}

/// The items of a nested list, with each text split at its commas and spaces.
fn items(list: &Value) -> Vec<Value> {
    let mut items = Vec::new();
    for item in list.flatten() {
        match item.as_str() {
            Some(text) => {
                let words = text.split([',', ' ']).filter(|word| !word.is_empty());
                items.extend(words.map(Value::from));
            }
            None => items.push(item),
        }
    }
    items
}

/// The clients' addresses, and whether every client could be asked for its own.
fn addresses(context: &Context, clients: Clients) -> Result<(BTreeSet<IpNet>, Sources)> {
    let mut ranges = BTreeSet::from_iter(clients.ranges);
    let mut sources = Sources::Complete;
    let hosts = host::read_all::<Settings>(context, &clients.targets)?;
    for (target, host) in clients.targets.iter().zip(hosts) {
        match host.and_then(|host| host.address()) {
            Ok(address) => {
                ranges.insert(address.into());
            }
            Err(error) if is_unreachable(&error) => {
                log::warn!(
                    "the client {target} cannot be asked for its address, so no client is \
                     removed: {error}"
                );
                sources = Sources::Partial;
            }
            Err(error) => return Err(error.within(format!("the client {target}"))),
        }
    }
    Ok((ranges, sources))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_script_reads_its_input() {
        crate::testing::scripts::assert_reads_its_input::<super::Input>();
    }
}
