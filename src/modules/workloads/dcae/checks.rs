//! The checks that a deploy or an undeploy passes before it changes anything.

use serde_json::json;

use super::consul::{Access, Consul, family_names};
use super::data::Data;
use super::dmaap;
use super::dmaap::Controller;
use super::install::Deploy;
use super::ledger::Ledger;
use super::settings::Settings;
use super::survey::Survey;
use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;
use crate::engine::plan::Context;
use crate::modules::workloads::deploy::Choice;
use crate::modules::workloads::json::Json;
use crate::modules::workloads::kubectl::Cluster;
use crate::modules::workloads::object;
use crate::modules::workloads::object::Id;
use crate::modules::workloads::site::{Site, declared_names};

/// Refuses a chosen name that is neither declared nor deployed.
pub fn check_names(context: &Context, site: &Site, survey: &Survey, choice: &Choice) -> Result<()> {
    let mut known = declared_names(context, &site.target, "dcae::", "components");
    known.extend(survey.ledger.records().into_keys());
    for place in survey.places.values() {
        let deployed = place.found.iter().filter_map(object::workload);
        known.extend(deployed.map(str::to_owned));
    }
    choice.check("component", &known.iter().collect::<Vec<_>>())
}

/// Returns a problem for each key in Consul that exists and that the site has no record of. Such a
/// key may be the configuration of someone else's component.
pub fn check_keys(
    consul: &Consul,
    data: &Data,
    ledger: &Ledger,
    choice: &Choice,
) -> Result<Vec<Error>> {
    let records = ledger.records();
    let mut problems = Vec::new();
    let mut to_read = Vec::new();
    for (node, component) in data.chosen(choice) {
        let Some(key) = &component.key else { continue };
        to_read.extend(family_names(key));
        if consul.site.is_set("adopt") || records.values().any(|record| record.key == *key) {
            continue;
        }
        let why = match ledger.holder_of(key) {
            Some(holder) => format!("belongs to {}", holder.whose(&ledger.stamp)),
            None if consul.family(key)?.text(key).is_some() => {
                "holds a configuration that this site did not write".to_owned()
            }
            None => continue,
        };
        let setting = if component.kind.takes("name") {
            "name"
        } else {
            "service_component_name_override"
        };
        let hint = format!(
            "give this component another {setting}; adopt=true takes the key from whoever uses it"
        );
        problems.push(
            Error::new("kube/not-ours", format!("{node}: Consul's key {key} {why}")).hint(hint),
        );
    }
    consul.require(Access::Read, &to_read)?;
    Ok(problems)
}

/// Finds the bus controller if the run needs it, and compares the chosen components' topics and
/// feeds with it. `gone` names the records that are to be removed.
pub fn check_bus(
    context: &Context,
    site: &Site,
    deploy: &mut Deploy,
    installs: &[Vec<String>],
    gone: &[String],
) -> Result<()> {
    let is_on_bus = |name: &String| match deploy.records.get(name) {
        Some(record) => record.made.is_some() || !record.clients.is_empty(),
        None => false,
    };
    let needs_bus = !deploy.channels.is_empty()
        || gone.iter().any(is_on_bus)
        || installs.iter().flatten().any(is_on_bus);
    if !needs_bus {
        return Ok(());
    }
    let Some(consul) = deploy.data.consul(context, site) else {
        return Ok(());
    };
    let stored = consul.get(dmaap::KEY)?.json(dmaap::KEY);
    let controller = Controller::of(stored, &deploy.data.dmaap, &deploy.data.trust)?;
    let bus = controller.bus(context, site);
    for (title, channel) in &deploy.channels {
        if channel.existing {
            let found = bus.find(channel)?;
            // If this site made the channel under another title, it is still in use, and only that
            // record goes.
            for record in deploy.records.values_mut() {
                if record.channel == found && gone.contains(&record.name) {
                    record.made = None;
                }
            }
            deploy.details.locked().insert(title.clone(), found);
        } else if let Some(record) = deploy.records.get(title)
            && let Some(path) = &record.made
        {
            let drift = bus.drift(channel, path)?;
            deploy.drifts.insert(title.clone(), drift);
        }
    }
    deploy.controller = Some(controller);
    Ok(())
}

/// Checks that Consul allows the writes which follow another change: objects are deleted before
/// their keys, and a channel is made before its record.
pub fn check_writes(
    context: &Context,
    site: &Site,
    deploy: &Deploy,
    gone: &[String],
) -> Result<()> {
    let Some(consul) = deploy.data.consul(context, site) else {
        return require_no_keys(deploy);
    };
    let mut to_write = Vec::new();
    for name in gone {
        let record = &deploy.records[name];
        to_write.push(deploy.ledger.key_of(&record.name));
        if record.is_component() {
            to_write.extend(family_names(&record.key));
        }
    }
    consul.require(Access::Read, &to_write)?;
    if context.noop {
        return Ok(());
    }
    for channel in deploy.channels.values() {
        if deploy.makes(channel) {
            to_write.push(deploy.ledger.key_of(&channel.title));
        }
    }
    consul.require(Access::Write, &to_write)
}

/// Refuses to remove anything but applications without Consul, since every other component has keys
/// there.
fn require_no_keys(deploy: &Deploy) -> Result<()> {
    for objects in deploy.clusters.values() {
        for object in &objects.to_delete {
            // Only an application lacks this label.
            if object["metadata"]["labels"]["cfynode"].is_string() {
                let id = Id::of(object);
                let problem = format!(
                    "{id} is of a component that has keys in Consul, and the data names no Consul"
                );
                let hint = "set dcae::consul_url, so that its keys and clients go too";
                return Err(Error::new("dcae/bad-settings", problem).hint(hint));
            }
        }
    }
    Ok(())
}

/// Warns if a pod has the filebeat sidecar, and the sidecar's ConfigMap does not exist.
pub fn warn_of_filebeat(cluster: &Cluster, settings: &Settings, manifests: &[Json]) -> Result<()> {
    let metadata = json!({"name": settings.filebeat.config_map, "namespace": settings.namespace});
    let id = Id::of(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    let has_sidecar = manifests
        .iter()
        .any(|it| object::pod_spec(it)["containers"][1].is_object());
    if has_sidecar && cluster.get(id.words()).is_ok_and(|found| found.is_empty()) {
        log::warn!(
            "{id} does not exist, and a pod with the filebeat sidecar cannot start without it"
        );
    }
    cluster.context.proceed()
}
