//! The scrape file, from which Prometheus's `file_sd_configs` learns of the exporters.

use std::net::SocketAddr;
use std::path::Path;

use super::exporters::Exporter;
use super::install::Ensure;
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::base::value::{Value, map};
use crate::base::{files, yaml};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::support::host::{self, Host};
use crate::modules::support::problems;

/// The label that marks an entry as ours, and says where its host was named. Prometheus drops
/// labels with this prefix after relabelling.
const ORIGIN: &str = "__meta_keelbolt_origin";
const FROM_INVENTORY: &str = "inventory";
const FROM_COMMAND_LINE: &str = "command-line";

/// Works out the file with the targets' entries present or absent. Other entries stay, except
/// those of hosts that have left the inventory.
pub fn update(context: &Context, targets: &[Target], file: &str, ensure: Ensure) -> Result<Value> {
    let path = files::expand(file, &context.session.project.root);
    let old = read_entries(&path)?;
    let mut entries = old.clone();
    entries.retain(|entry| stays(context, entry, targets));

    let added = match ensure {
        Ensure::Present => targets,
        Ensure::Absent => &[],
    };
    for host in problems::all(added, host::read_all(context, added)?)? {
        entries.extend(entries_of(context, &host)?);
    }

    let changed = entries.len() != old.len() || entries.iter().any(|entry| !old.contains(entry));
    let text = Value::from(entries).to_pretty_json() + "\n";
    Ok(map! { "path" => path.as_path(), "text" => text, "changed" => changed }.into())
}

fn read_entries(path: &Path) -> Result<Vec<Value>> {
    let text = files::read_if_there(path)?.unwrap_or_default();
    let is_entry = |entry: &Value| !entry.get("targets").is_null();
    match yaml::parse(&text, path)? {
        Value::Null => Ok(Vec::new()),
        Value::Array(entries) if entries.iter().all(is_entry) => Ok(entries),
        _ => Err(
            Error::file(path, "it is not a list of Prometheus's targets")
                .hint("name another with file="),
        ),
    }
}

/// Whether an entry of the old file is kept as it is.
fn stays(context: &Context, entry: &Value, targets: &[Target]) -> bool {
    let labels = entry.get("labels");
    let origin = labels.get(ORIGIN);
    if origin.is_null() {
        return true;
    }
    let host = labels.get("host").to_string();
    if origin.as_str() == Some(FROM_INVENTORY) && !context.session.inventory.defines(&host) {
        return false;
    }
    !targets.iter().any(|target| target.to_string() == host)
}

/// One entry for each of the host's exporters.
fn entries_of(context: &Context, host: &Host<Settings>) -> Result<Vec<Value>> {
    let address = match host.settings.listen_address {
        Some(address) if !address.is_unspecified() => address,
        _ => host.address().map_err(|error| error.within(&host.target))?,
    };
    let origin = if context.session.inventory.defines(&host.target.name) {
        FROM_INVENTORY
    } else {
        FROM_COMMAND_LINE
    };
    let mut entries = Vec::new();
    for exporter in Exporter::wanted(&host.settings) {
        let endpoint = SocketAddr::new(address, exporter.port(&host.settings));
        let labels = map! {
            "host" => host.target.to_string(),
            "exporter" => exporter.word(),
            ORIGIN => origin,
        };
        entries.push(map! { "targets" => vec![endpoint.to_string()], "labels" => labels }.into());
    }
    Ok(entries)
}
