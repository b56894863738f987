//! The `nfs` module: who may mount what, and from where.

mod options;
mod settings;

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;
use settings::Settings;

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::engine::inventory::Target;
use crate::engine::plan::{Context, Extension, TaskCall};
use crate::engine::task::ResultSet;
use crate::modules::kubernetes::roster::{cluster_name, roster};
use crate::modules::support::settings::text::{is_made_of, range};
use crate::modules::support::{self, Host};

/// All that version 4 needs.
const PORT: u16 = 2049;

#[derive(Default)]
pub struct Nfs {}

impl Extension for Nfs {
    fn name(&self) -> &'static str {
        "nfs"
    }

    fn settings(&self) -> Vec<(String, String)> {
        crate::modules::support::settings::reader::described::<Settings>()
    }

    fn check_setting(&self, key: &str, value: &Value) -> Result<(), String> {
        crate::modules::support::settings::reader::check::<Settings>(key, value)
    }

    fn drive(&self, call: &TaskCall) -> Result<ResultSet> {
        let mut servers = Servers::default();
        let input = |host: &Host<Settings>, given: &Value| match call.task.name.as_str() {
            "nfs::server" => exports(call.context, host, given.get("clients")),
            _ => mounts(call.context, host, given.get("server"), &mut servers),
        };
        support::converge(call, input)
    }
}

fn bad_setting(msg: impl Into<String>) -> Error {
    crate::modules::support::settings::bad_setting("nfs", msg)
}

/// The inventory's hosts, and the addresses and ranges, that a list of clients names.
fn resolve(context: &Context, clients: &Value) -> Result<(Vec<Target>, Vec<IpNet>)> {
    let (inventory, mut targets, mut ranges) = (&context.session.inventory, Vec::new(), Vec::new());
    let split = |client: Value| match client.as_str() {
        Some(text) => text
            .split([',', ' '])
            .filter(|word| !word.is_empty())
            .map(Value::from)
            .collect(),
        None => vec![client],
    };
    for client in clients.flatten().into_iter().flat_map(split) {
        let word = client
            .as_str()
            .filter(|word| !inventory.defines(word))
            .unwrap_or_default();
        if let Some(range) = range(word) {
            if range != range.trunc() {
                return Err(bad_setting(format!(
                    "the client {range} is not the start of its range, {}",
                    range.trunc()
                )));
            }
            ranges.push(range);
            continue;
        }
        for target in inventory.select(&client)? {
            if client.as_str().is_some() && !inventory.defines(&target.name) {
                let near = inventory
                    .near(&target.name)
                    .map(|name| format!("did you mean '{name}'?"));
                let problem = bad_setting(format!("the client '{target}' is not in the inventory"));
                return Err(problem.hint(
                    near.unwrap_or("give a target, a group, an IP address or a range".into()),
                ));
            }
            targets.push(target);
        }
    }
    Ok((targets, ranges))
}

fn exports(context: &Context, server: &Host<Settings>, given: &Value) -> Result<Map> {
    let settings = &server.settings;
    let named = given
        .present()
        .cloned()
        .or(settings.clients.clone().map(Value::from));
    let (targets, mut ranges) = match named {
        _ if settings.paths.is_empty() => Default::default(),
        Some(clients) => resolve(context, &clients)?,
        None => roster(context, &server.target)
            .map(|it| ([it.controllers, it.workers].concat(), Vec::new()))?,
    };
    if targets.is_empty() && ranges.is_empty() && !settings.paths.is_empty() {
        return Err(bad_setting("there is no client to export to")
            .hint("give clients=, or set nfs::clients"));
    }
    let mut is_partial = false;
    for (target, client) in targets
        .iter()
        .zip(support::hosts::<Settings>(context, &targets)?)
    {
        match client.and_then(|client| client.address()) {
            Ok(address) => ranges.push(address.into()),
            Err(error) if support::problems::is_unreachable(&error) => {
                log::warn!(
                    "the client {target} cannot be asked for its address, so no client is removed: {error}"
                );
                is_partial = true;
            }
            Err(error) => return Err(error.within(format!("the client {target}"))),
        }
    }
    let ranges = BTreeSet::from_iter(ranges);
    let clients: Vec<String> = ranges
        .iter()
        .copied()
        .map(support::firewall::source_word)
        .collect();
    let paths: BTreeSet<String> = settings
        .shares()
        .into_iter()
        .map(|(path, _)| path)
        .collect();
    let package = if server.is_debian() {
        "nfs-kernel-server"
    } else {
        "nfs-utils"
    };
    let ports: &[u16] = if paths.is_empty() { &[] } else { &[PORT] };
    let mut input = server.firewall(ports, &ranges, !is_partial);
    input.extend(map! {
        "packages" => vec![map! { "name" => package }],
        "paths" => paths.into_iter().collect::<Value>(), "mode" => settings.mode.clone(), "clients" => clients.join(" "),
        "keep_clients" => is_partial,
    });
    input.extend(options::for_export(&settings.export_options));
    Ok(input)
}

/// What is worked out once for all clients: the first takes the whole inventory's data, and the second a connection.
#[derive(Default)]
struct Servers {
    /// By the cluster's name.
    first_controllers: HashMap<String, Option<Target>>,
    /// By the target's name.
    addresses: HashMap<String, Result<IpAddr>>,
}

/// As `mount` writes it, and the target if it is one.
fn server(
    context: &Context,
    host: &Host<Settings>,
    given: &Value,
    known: &mut Servers,
) -> Result<(String, Option<Target>)> {
    let inventory = &context.session.inventory;
    let bracketed = |address: IpAddr| {
        if address.is_ipv6() {
            format!("[{address}]")
        } else {
            address.to_string()
        }
    };
    let named = given
        .present()
        .cloned()
        .or(host.settings.server.clone().map(Value::from));
    let outside = named.as_ref().and_then(Value::as_str).filter(|name| {
        !inventory.defines(name) && !inventory.group_names().iter().any(|group| group == name)
    });
    let target = match (outside, &named) {
        (Some(name), _) => {
            return match name.trim_matches(['[', ']']).parse() {
                Ok(address) => Ok((bracketed(address), None)),
                Err(_) if is_made_of(name, ".-") && name.contains('.') => {
                    Ok((name.to_owned(), None))
                }
                Err(_) => Err(bad_setting(format!(
                    "the server '{name:.60}' is not in the inventory"
                ))
                .hint("give a target, an IP address, or a DNS name with its domain")),
            };
        }
        (None, Some(spec)) => match &inventory.select(spec)?[..] {
            [only] => only.clone(),
            all => {
                return Err(bad_setting(format!(
                    "the server must be one host, and it names {}",
                    all.len()
                )));
            }
        },
        (None, None) => {
            let (name, known) = (
                cluster_name(context, &host.target)?,
                &mut known.first_controllers,
            );
            if !known.contains_key(&name) {
                known.insert(
                    name.clone(),
                    roster(context, &host.target)?
                        .controllers
                        .into_iter()
                        .next(),
                );
            }
            known[&name].clone().ok_or_else(|| {
                bad_setting("no server is known").hint("give server=, or set nfs::server")
            })?
        }
    };
    let ask = || {
        support::hosts::<Settings>(context, std::slice::from_ref(&target))?
            .remove(0)?
            .address()
    };
    let address = known
        .addresses
        .entry(target.name.clone())
        .or_insert_with(ask)
        .clone();
    Ok((
        bracketed(address.map_err(|error| error.within(format!("the server {target}")))?),
        Some(target),
    ))
}

fn mounts(
    context: &Context,
    host: &Host<Settings>,
    given: &Value,
    known: &mut Servers,
) -> Result<Map> {
    let (settings, mut mounts) = (&host.settings, Vec::new());
    if !settings.paths.is_empty() {
        let (address, target) = server(context, host, given, known)?;
        let is_server = target.is_some_and(|target| target == host.target)
            || host
                .address()
                .is_ok_and(|own| own.to_string() == address.trim_matches(['[', ']']));
        // The server has the folder itself.
        let shares = settings
            .shares()
            .into_iter()
            .filter(|(path, point)| !is_server || path != point);
        mounts.extend(shares.map(
            |(path, point)| map! { "source" => format!("{address}:{path}"), "point" => point },
        ));
    }
    let mut packages = Vec::new();
    if !mounts.is_empty() {
        packages.push(map! { "name" => if host.is_debian() { "nfs-common" } else { "nfs-utils" } });
        // It has chattr.
        packages.push(map! { "name" => "e2fsprogs" });
    }
    Ok(
        map! { "mounts" => mounts, "options" => options::for_mount(&settings.mount_options), "packages" => packages },
    )
}
