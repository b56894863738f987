//! The tasks `kube_addons` and `metrics_server`. They apply what differs from its record in the
//! cluster, and restore what was deleted or edited since.

use serde::{Deserialize, Serialize};

use super::deletions::{self, Deletion};
use super::drift::Digests;
use super::manifests::objects_of;
use crate::base::error::Result;
use crate::base::value::Value;
use crate::modules::kubernetes::jobs::step::{Results, Step, all_ok};
use crate::modules::kubernetes::manifest;
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::observe::records::objects_text;
use crate::modules::kubernetes::render::addons::{self, Addon, AddonKind, Builtin};
use crate::modules::kubernetes::render::desired::Desired;
use crate::modules::kubernetes::render::input::Local;
use crate::modules::kubernetes::render::kubeadm;
use crate::modules::kubernetes::settings::kinds::Network;
use crate::modules::support::input::TaskInput;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    /// Only asks the user about deletions, so that a plan can do so before its first change.
    Ask,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct AddonsInput {
    #[serde(flatten)]
    local: Local,
    config: String,
    items: Vec<Change>,
}

impl TaskInput for AddonsInput {
    const TASK: &str = "kubernetes::kube_addons";
}

/// One thing to apply, to restore or to delete.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Change {
    resource: &'static str,
    action: &'static str,
    /// The key of its record, and the record's settings before and after.
    key: &'static str,
    old: String,
    new: String,
    /// The rest of its new record.
    objects: String,
    /// What the script does for a thing that has no manifest.
    job: Option<&'static str>,
    manifest: String,
    /// The objects to delete, as a manifest and as their titles.
    obsolete: String,
    deletions: String,
    /// What has happened to its objects since they were applied.
    drift: String,
}

pub fn run(step: &Step) -> Result<Results> {
    if let Some(Stage::Ask) = step.parameter("stage")? {
        ask_ahead(step)?;
        return Ok(Vec::new());
    }
    let cluster = &step.cluster();
    let host = step.api_host(cluster)?;
    let mut builtins = Vec::new();
    if cluster.exists() {
        builtins = addons::kubeadm_records(cluster, host);
        // Without this record, the default would be applied over a pod network of the site's own.
        if !cluster.manages_pod_network() {
            builtins.push((Builtin::NoNetwork, format!("provider: {}\n", Network::None)));
        }
    }
    converge(
        step,
        &builtins,
        &addons::network_and_dashboard(cluster, host),
    )
}

pub fn metrics_server(step: &Step) -> Result<Results> {
    let cluster = &step.cluster();
    converge(
        step,
        &[],
        &[addons::metrics_server(cluster, step.api_host(cluster)?)],
    )
}

/// A preview names the deletions at the step itself, and so does a run whose API is not up yet.
fn ask_ahead(step: &Step) -> Result<()> {
    let cluster = &step.cluster();
    let Some(host) = cluster.api_host() else {
        return Ok(());
    };
    if step.noop() {
        return Ok(());
    }
    let mut all_deletions = Vec::new();
    for addon in addons::network_and_dashboard(cluster, host) {
        let record = cluster.records().addon(addon.kind.key());
        if record.settings == addon.settings || record.objects.is_empty() {
            continue;
        }
        let objects = objects_of(step.remote, cluster, host, &addon)?;
        let references: Vec<String> = objects.iter().map(manifest::reference).collect();
        let present = Digests::ask(step, host, &record.objects)?;
        all_deletions.extend(deletions::find(step, &addon, &references, &present));
    }
    deletions::confirm(step, &all_deletions)
}

fn converge(step: &Step, builtins: &[(Builtin, String)], addons: &[Addon]) -> Result<Results> {
    let cluster = &step.cluster();
    let host = step.api_host(cluster)?;
    let records = cluster.records();
    let configuration = Value::Map(kubeadm::cluster_configuration(cluster, host));

    let mut watched = Vec::new();
    for addon in addons {
        watched.extend(records.addon(addon.kind.key()).objects);
    }
    for (builtin, _) in builtins {
        watched.extend(builtin.objects(&configuration));
    }
    let mut plan = Planner {
        step,
        cluster,
        host,
        present: Digests::ask(step, host, &watched)?,
        recorded: Digests::recorded(records),
        changes: Vec::new(),
        deletions: Vec::new(),
        applied: Vec::new(),
    };
    for (builtin, text) in builtins {
        plan.add_builtin(*builtin, text, builtin.objects(&configuration));
    }
    for addon in addons {
        plan.add_addon(addon)?;
    }
    if plan.changes.is_empty() {
        return Ok(Vec::new());
    }

    deletions::confirm(step, &plan.deletions)?;
    let results = step.on_controller(|host| AddonsInput {
        local: Local::of(host),
        config: kubeadm::config_file(cluster, host, None),
        items: plan.changes.clone(),
    })?;
    if !step.noop() && !plan.applied.is_empty() && all_ok(&results) {
        let applied: Vec<&str> = plan.applied.iter().map(String::as_str).collect();
        let mut digests = plan.recorded;
        digests.update(Digests::ask(step, host, &applied)?);
        digests.record(step, host)?;
    }
    step.refresh_changed(&results)?;
    Ok(results)
}

/// Works out the changes, from the objects as they are and as they were applied.
struct Planner<'a> {
    step: &'a Step<'a>,
    cluster: &'a Desired,
    host: &'a Host,
    present: Digests,
    recorded: Digests,
    changes: Vec<Change>,
    deletions: Vec<Deletion>,
    /// The references of the objects whose digests must be recorded afterwards.
    applied: Vec<String>,
}

impl Planner<'_> {
    fn drift_of(&self, references: &[&str]) -> String {
        references
            .iter()
            .filter_map(|it| self.present.drift_since(&self.recorded, it))
            .collect()
    }

    fn add_builtin(&mut self, builtin: Builtin, text: &str, objects: &[&str]) {
        let old = self.cluster.records().text(builtin.key());
        let drift = self.drift_of(objects);
        if old == text && drift.is_empty() {
            return;
        }
        self.changes.push(Change {
            resource: builtin.title(),
            action: if old == text { "restore" } else { "update" },
            key: builtin.key(),
            old: old.to_owned(),
            new: text.to_owned(),
            job: Some(builtin.key()),
            drift,
            ..Change::default()
        });
    }

    fn add_addon(&mut self, addon: &Addon) -> Result<()> {
        let record = self.cluster.records().addon(addon.kind.key());
        let change = Change {
            resource: addon.kind.title(),
            key: addon.kind.key(),
            old: record.settings.to_owned(),
            new: addon.settings.clone(),
            ..Change::default()
        };
        if record.settings == addon.settings {
            self.add_restoration(addon, &record.objects, change)
        } else {
            self.add_update(addon, &record.objects, change)
        }
    }

    /// Applies an add-on whose settings have changed, and deletes what it no longer holds.
    fn add_update(&mut self, addon: &Addon, held: &[&str], change: Change) -> Result<()> {
        if addon.kind == AddonKind::Dashboard && !addon.sources.is_empty() {
            log::warn!(
                "the Kubernetes dashboard is archived upstream, and gets no security fixes; \
                 upstream points to Headlamp"
            );
        }
        // A preview downloads a manifest only to learn what the change would delete.
        let mut objects = Vec::new();
        if !self.step.noop() || !held.is_empty() {
            objects = objects_of(self.step.remote, self.cluster, self.host, addon)?;
        }
        let references: Vec<String> = objects.iter().map(manifest::reference).collect();
        let deletions = deletions::find(self.step, addon, &references, &self.present);
        let titles: Vec<&str> = deletions.iter().map(|it| it.title.as_str()).collect();
        self.changes.push(Change {
            action: if addon.sources.is_empty() {
                "delete"
            } else {
                "apply"
            },
            objects: objects_text(&references),
            manifest: manifest::stream(objects),
            obsolete: manifest::stream(
                deletions
                    .iter()
                    .filter_map(|it| manifest::dereference(&it.reference)),
            ),
            deletions: titles.join("\n"),
            ..change
        });
        self.applied.extend(references);
        self.deletions.extend(deletions);
        Ok(())
    }

    /// Applies again only those of an add-on's objects that were deleted or edited. The URL may
    /// serve something else by now, and Cilium's installer makes new keys each time.
    fn add_restoration(&mut self, addon: &Addon, held: &[&str], change: Change) -> Result<()> {
        let drift = self.drift_of(held);
        if drift.is_empty() {
            return Ok(());
        }
        let mut objects = Vec::new();
        if !self.step.noop() {
            objects = objects_of(self.step.remote, self.cluster, self.host, addon)?;
        }
        let available: Vec<String> = objects.iter().map(manifest::reference).collect();
        objects.retain(|object| {
            let reference = manifest::reference(object);
            held.contains(&reference.as_str())
                && self
                    .present
                    .drift_since(&self.recorded, &reference)
                    .is_some()
        });
        // An object that is gone from both the cluster and the manifest leaves the record.
        let mut references: Vec<String> = held.iter().map(ToString::to_string).collect();
        references.retain(|reference| self.present.has(reference) || available.contains(reference));
        self.changes.push(Change {
            action: "restore",
            objects: objects_text(&references),
            manifest: manifest::stream(objects),
            drift,
            ..change
        });
        self.applied.extend(references);
        Ok(())
    }
}
