//! Arranges our inventory. Ansible ranks groups differently, so a group keeps a value only if all
//! its hosts end up with that value. Any other value goes on the hosts themselves.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::connection::{self, PASSWORDS, Settings};
use super::source::{ALL, Host, Source, UNGROUPED};
use super::{Report, kubespray};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::engine::inventory::check_name;
use crate::engine::inventory::uri::Uri;

type Targets = IndexMap<String, Settings>;

#[derive(Default)]
struct Group {
    members: Vec<String>,
    shared: Settings,
}

pub fn inventory(source: &Source, report: &mut Report) -> Result<Value> {
    let hosts = source.resolved_hosts()?;
    let mut targets = translate(&hosts, report)?;
    let hosts = Vec::from_iter(hosts.iter().filter(|it| targets.contains_key(&it.name)));
    let mut groups = groups(source, &hosts, &targets, report)?;
    report.hosts = targets.len();
    for group in groups.values_mut() {
        share(group, &mut targets);
    }

    let mut top = Map::new();
    let mut entries = Vec::new();
    let mut defined = HashSet::new();
    for (name, group) in &groups {
        if name == ALL {
            top = data(&group.shared, "ssh", "the hosts", report);
            continue;
        }
        // A target is defined in its first group, and named in the others.
        let mut members = Vec::new();
        for member in &group.members {
            let is_new = defined.insert(member);
            members.push(if is_new {
                target(member, &targets[member], report)?
            } else {
                member.into()
            });
        }
        let mut entry = map! { "name" => name };
        entry.extend(data(&group.shared, "ssh", name, report));
        entry.insert("targets".into(), members.into());
        entries.push(Value::from(entry));
        report.groups.insert(name.clone(), group.members.len());
    }
    top.insert("groups".into(), entries.into());
    Ok(top.into())
}

fn translate(hosts: &[Host], report: &mut Report) -> Result<Targets> {
    let mut targets = Targets::new();
    for host in hosts {
        let settings = connection::settings(&host.vars, kubespray::manages(host), report);
        match settings.map_err(|error| error.within(&host.name))? {
            Some(settings) => targets.extend([(host.name.clone(), settings)]),
            None => report.leave_out(
                &host.name,
                "keelbolt has no transport for that ansible_connection",
            ),
        }
    }
    if let Some(jump) = targets.get(kubespray::BASTION).map(kubespray::jump_host) {
        for host in hosts
            .iter()
            .filter(|it| kubespray::manages(it) && it.name != kubespray::BASTION)
        {
            if let Some(target) = targets
                .get_mut(&host.name)
                .filter(|it| it.transport == "ssh")
            {
                target
                    .options
                    .entry("proxyjump".into())
                    .or_insert(jump.as_str().into());
            }
        }
    }
    Ok(targets)
}

/// `all`, the roles, and then Ansible's groups. Each has the settings that it may come to share.
fn groups(
    source: &Source,
    hosts: &[&Host],
    targets: &Targets,
    report: &mut Report,
) -> Result<IndexMap<String, Group>> {
    let mut theirs: IndexMap<&str, Vec<String>> = source
        .groups
        .keys()
        .map(|name| (name.as_str(), Vec::new()))
        .collect();
    for host in hosts {
        for group in &host.groups {
            theirs.entry(group).or_default().push(host.name.clone());
        }
    }
    let mut groups = IndexMap::from([(ALL.to_owned(), Group::default())]);
    let roles = kubespray::roles(hosts, report);
    for (name, members) in &roles {
        let mut shared = Settings::default();
        shared.options.insert("run-as".into(), "root".into());
        groups.insert(
            name.clone(),
            Group {
                members: members.clone(),
                shared,
            },
        );
    }
    for (name, members) in &theirs {
        check_name("group name", name)?;
        if *name == UNGROUPED && members.is_empty() {
            continue;
        }
        let mut new_name = (*name).to_owned();
        let gives_other_role = roles
            .get(*name)
            .map_or(*name == "controllers" && !roles.is_empty(), |it| {
                it != members
            });
        if gives_other_role || (targets.contains_key(*name) && *name != ALL) {
            new_name += "_group";
            while targets.contains_key(&new_name) || theirs.contains_key(new_name.as_str()) {
                new_name += "_";
            }
            report.note(format!(
                "the group {name} is now {new_name}, because a host or a role has its name"
            ));
        }
        let shared = declared(source, name);
        groups.insert(
            new_name,
            Group {
                members: members.clone(),
                shared,
            },
        );
    }
    if let Some(name) = groups.keys().find(|name| targets.contains_key(*name)) {
        return Err(Error::invalid(format!("a host cannot be named '{name}'")).hint("rename it"));
    }
    Ok(groups)
}

/// A group's own settings. The hosts' translation has already reported any problem that matters.
fn declared(source: &Source, name: &str) -> Settings {
    let layers = source
        .groups
        .get(name)
        .into_iter()
        .flat_map(|it| [&it.vars, &it.file_vars]);
    let vars: Map = layers.flat_map(Map::clone).collect();
    let settings = connection::settings(&vars, false, &mut Report::default());
    settings.ok().flatten().unwrap_or_default()
}

/// Keeps those of the group's settings that all its members have, and takes them off the members.
fn share(group: &mut Group, targets: &mut Targets) {
    let members = || group.members.iter().map(|name| &targets[name]);
    let is_all_ssh = members().all(|it| it.transport == "ssh");
    let shared = &mut group.shared;
    shared.options.retain(|name, value| {
        is_all_ssh && members().all(|it| it.options.get(name) == Some(value))
    });
    shared
        .vars
        .retain(|name, value| members().all(|it| it.vars.get(name) == Some(value)));
    for name in &group.members {
        targets[name]
            .options
            .retain(|name, _| !shared.options.contains_key(name));
        targets[name]
            .vars
            .retain(|name, _| !shared.vars.contains_key(name));
    }
}

fn target(name: &str, settings: &Settings, report: &mut Report) -> Result<Value> {
    let address = settings.address.as_deref().unwrap_or(name);
    let uri = match settings.transport {
        "local" => "local://localhost".to_owned(),
        transport if address.contains(':') => format!("{transport}://[{address}]"),
        "ssh" if name != "localhost" => address.to_owned(),
        transport => format!("{transport}://{address}"),
    };
    let is_ipv6 = address
        .split('%')
        .next()
        .is_some_and(|it| it.parse::<std::net::Ipv6Addr>().is_ok());
    let is_plain = !address.contains([':', ' '])
        && Uri::parse(address).is_ok_and(|it| it.host.as_deref() == Some(address));
    if !is_ipv6 && !is_plain {
        let problem = Error::invalid(format!(
            "{name}: its address is not a host name or an IP address"
        ));
        return Err(problem.hint("give the user and the port as ansible_user and ansible_port"));
    }
    let mut entry = map! { "name" => name, "uri" => uri };
    entry.extend(data(settings, settings.transport, name, report));
    Ok(entry.into())
}

/// The keys `config` and `vars`. An inventory is committed, so a prompt stands in for each password.
fn data(settings: &Settings, transport: &str, owner: &str, report: &mut Report) -> Map {
    let mut options = settings.options.clone();
    for name in PASSWORDS {
        if let Some(value) = options.get_mut(name) {
            *value = map! { "_plugin" => "prompt", "message" => format!("The {name} of {owner}") }
                .into();
            report.note("passwords are not copied, but asked for; `keelbolt secret encrypt` makes one fit to be stored");
        }
    }
    let mut data = Map::new();
    if !options.is_empty() {
        data.insert("config".into(), map! { transport => options }.into());
    }
    if !settings.vars.is_empty() {
        data.insert("vars".into(), settings.vars.clone().into());
    }
    data
}
