//! The file from which Prometheus's `file_sd_configs` learns of the exporters.

use std::net::SocketAddr;

use super::exporters::exporters;
use super::settings::Settings;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Value, map};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::modules::support;

/// Marks our entries, as from the `inventory` or the `command-line`. Prometheus drops such labels after relabelling.
const ORIGIN: &str = "__meta_keelbolt_origin";

/// Other entries stay, except those of hosts that have left the inventory.
pub fn update(context: &Context, targets: &[Target], file: &str, wanted: bool) -> Result<Value> {
    let (path, inventory) = (
        files::expand(file, &context.session.project.root),
        &context.session.inventory,
    );
    let text = files::read_if_there(&path)?.unwrap_or_default();
    let old = match crate::base::yaml::parse(&text, &path)? {
        Value::Null => Vec::new(),
        Value::Array(groups) if groups.iter().all(|group| !group.get("targets").is_null()) => {
            groups
        }
        _ => {
            return Err(
                Error::file(&path, "it is not a list of Prometheus's targets")
                    .hint("name another with file="),
            );
        }
    };
    let stays = |group: &&Value| {
        let (host, origin) = (
            group.get("labels").get("host").to_string(),
            group.get("labels").get(ORIGIN),
        );
        let has_left = origin.as_str() == Some("inventory") && !inventory.defines(&host);
        origin.is_null() || !(has_left || targets.iter().any(|target| target.to_string() == host))
    };
    let mut groups: Vec<Value> = old.iter().filter(stays).cloned().collect();
    let targets = if wanted { targets } else { &[] };
    for host in support::problems::all(targets, support::hosts::<Settings>(context, targets)?)? {
        let listened = host
            .settings
            .listen_address
            .filter(|address| !address.is_unspecified());
        let address = listened
            .map_or_else(|| host.address(), Ok)
            .map_err(|error| error.within(&host.target))?;
        let origin = if inventory.defines(&host.target.name) {
            "inventory"
        } else {
            "command-line"
        };
        groups.extend(exporters(&host.settings).into_iter().map(|exporter| {
            let labels = map! { "host" => host.target.to_string(), "exporter" => exporter.kind, ORIGIN => origin };
            map! { "targets" => vec![SocketAddr::new(address, exporter.port).to_string()], "labels" => labels }.into()
        }));
    }
    let changed = groups.len() != old.len() || groups.iter().any(|group| !old.contains(group));
    let text = Value::from(groups).to_pretty_json() + "\n";
    Ok(map! { "path" => path.display().to_string(), "text" => text, "changed" => changed }.into())
}
