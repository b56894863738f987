//! The inventory that `init` writes.

use std::collections::HashSet;

use super::flags::Connection;
use super::grammar::Init;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::Value;
use crate::base::yaml;
use crate::engine::inventory::uri::Uri;

const SAMPLE: &str = include_str!("../../inventory/cluster.yaml");
const EMPTY_LIST: &str = " [] # such as [{ name: web1, uri: 192.0.2.21 }]";
pub const SCHEMA_LINE: &str = "# yaml-language-server: $schema=.keelbolt/schemas/inventory.json\n";

/// An inventory of the given hosts and login flags. A cluster without hosts gets the sample.
pub fn text(init: &Init, connection: &Connection) -> Result<String> {
    if init.cluster && init.masters.is_empty() && init.workers.is_empty() && init.hosts.is_empty() {
        return Ok(format!("{SCHEMA_LINE}{SAMPLE}"));
    }
    let key = connection
        .private_key
        .as_ref()
        .map(|key| files::typed(key).display().to_string());
    let mut login = option_line("user", connection.user.as_deref(), "ops");
    login += &option_line("private-key", key.as_deref(), "~/.ssh/id_ed25519");
    let config = SAMPLE.split("groups:\n").next().unwrap_or_default();
    // The sample's opening comment is about a cluster.
    let start = config.find("config:").filter(|_| !init.is_for_cluster());
    let config = config[start.unwrap_or(0)..].replace("    user: ops\n", &login);
    Ok(format!("{SCHEMA_LINE}{config}{}", groups(init)?))
}

/// Whether this is what `init` writes when it is given no hosts and no login.
pub fn is_untouched(inventory: &str) -> bool {
    [true, false].into_iter().any(|cluster| {
        let init = Init {
            cluster,
            ..Init::default()
        };
        text(&init, &Connection::default()).is_ok_and(|sample| sample == inventory)
    })
}

/// An ssh option, or a comment with an example if it has no value.
fn option_line(name: &str, value: Option<&str>, example: &str) -> String {
    match value {
        Some(value) => format!("    {name}: {}\n", scalar(value)),
        None => format!("    # {name}: {example}\n"),
    }
}

/// The groups, as YAML: `masters` and `workers` for a cluster, and `hosts` for any other hosts.
pub fn groups(init: &Init) -> Result<String> {
    let mut text = "groups:\n".to_owned();
    let mut groups = Vec::new();
    if init.is_for_cluster() {
        groups.extend([("masters", &init.masters), ("workers", &init.workers)]);
    }
    if groups.is_empty() || !init.hosts.is_empty() {
        groups.push(("hosts", &init.hosts));
    }
    let group_names = groups.iter().map(|(group, _)| *group).chain(["all"]);
    let mut used_names: HashSet<String> = group_names.map(String::from).collect();
    for (group, words) in groups {
        let mut words: Vec<&str> = words.iter().map(|word| word.trim()).collect();
        words.retain(|word| !word.is_empty());
        let empty_list = if words.is_empty() { EMPTY_LIST } else { "" };
        text += &format!("  - name: {group}\n    targets:{empty_list}\n");
        for word in words {
            let (name, address) = parse_host(word, group)?;
            let is_new = used_names.insert(name.clone());
            if !is_new {
                return Err(Error::usage(format!(
                    "'{name}' names more than one host or group"
                )));
            }
            text += &format!(
                "      - {{ name: {}, uri: {} }}\n",
                scalar(&name),
                scalar(address)
            );
        }
    }
    Ok(text)
}

/// Reads `HOST` or `NAME=HOST` as a name and an address.
fn parse_host<'a>(word: &'a str, group: &str) -> Result<(String, &'a str)> {
    let (name, address) = word.split_once('=').unwrap_or((word, word));
    let uri = Uri::parse(address)?;
    let name = if name == address {
        uri.host.as_deref().unwrap_or_default()
    } else {
        name
    };
    let is_good_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_graphic());
    if uri.password.is_some() || uri.host.is_none() || !is_good_name {
        return Err(Error::usage(format!(
            "--{group} takes HOST or NAME=HOST, with no password and no spaces"
        )));
    }
    Ok((name.to_owned(), address))
}

/// Quotes a text unless YAML would read it bare as the same string.
fn scalar(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._/".contains(c);
    if text.chars().all(is_plain) && yaml::typed(text) == text.into() {
        return text.into();
    }
    Value::from(text).to_json()
}
