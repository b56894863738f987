//! `kube::label`, `drain` and `uncordon`.

use indexmap::IndexMap;
use serde_json::json;

use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::modules::kubernetes::drain::{self, CallKind, Consent, Drain, Kubectl, Progress};
use crate::modules::workloads::fields::Fields;
use crate::modules::workloads::json::{Json, entries, scalar};
use crate::modules::workloads::kubectl::{Call, Cluster};
use crate::modules::workloads::names;
use crate::modules::workloads::object::Id;
use crate::modules::workloads::site::Site;

/// Reads the node that the parameter `node` or `hostname` names.
fn find_node(cluster: &Cluster) -> Result<Json> {
    let name = cluster.site.read_options(|options| {
        let node = options.valid("node", names::word_problem);
        let hostname = options.valid("hostname", names::word_problem);
        options.required("node", node.or(hostname))
    })?;
    let name = name.to_lowercase();
    if let Some(node) = cluster.get(["node", &name])?.pop() {
        return Ok(node);
    }
    let call = Call::new([
        "get",
        "nodes",
        "--output=jsonpath={.items[*].metadata.name}",
    ]);
    let known = cluster.must("list the nodes", call)?;
    let message = format!("the cluster has no node '{name}'");
    Err(Error::new("kube/not-found", message).suggest(&name, known.split(' ')))
}

/// Patches a node. In a no-op run the server only checks the patch.
fn patch(cluster: &Cluster, node: &Json, patch: &Json) -> Result<()> {
    let id = Id::of(node);
    let patch = format!("--patch={patch}");
    let mut call = Call::new(["patch", "--type=merge", &patch]).with(id.words());
    if cluster.context.noop {
        call = call.with(["--dry-run=server"]);
    }
    cluster.must(&format!("change {id}"), call)?;
    Ok(())
}

/// Each label's name and value. A label without a value is to be removed.
fn read_labels(options: &Fields) -> IndexMap<String, Option<String>> {
    let given = options.map("labels").unwrap_or_default();
    let mut labels = IndexMap::new();
    for (name, value) in entries(&given) {
        let text = scalar(value);
        if text.is_none() && !value.is_null() {
            options.problem("labels", format!("{name} should be text or null"));
        }
        labels.insert(name.clone(), text);
    }
    labels
}

pub fn label(context: &Context, site: &Site) -> Result<Value> {
    let mut labels = site.read_options(read_labels)?;
    let cluster = Cluster::new(context, site);
    let node = find_node(&cluster)?;
    let id = Id::of(&node);
    let present = &node["metadata"]["labels"];
    labels.retain(|name, value| present[name].as_str() != value.as_deref());
    site.step(context, &format!("label {id}"), |log| {
        if labels.is_empty() {
            return Ok(());
        }
        patch(&cluster, &node, &json!({"metadata": {"labels": labels}}))?;
        let mut diff = String::new();
        for (name, value) in &labels {
            if let Some(old) = present[name].as_str() {
                diff.push_str(&format!("-{name}={old}\n"));
            }
            if let Some(new) = value {
                diff.push_str(&format!("+{name}={new}\n"));
            }
        }
        log.add("label", &id, &diff);
        Ok(())
    })?;
    Ok(site.summary(context, &[]).into())
}

pub fn uncordon(context: &Context, site: &Site) -> Result<Value> {
    let cluster = Cluster::new(context, site);
    let node = find_node(&cluster)?;
    site.step(context, &format!("uncordon {}", Id::of(&node)), |log| {
        if node["spec"]["unschedulable"] == true {
            patch(&cluster, &node, &json!({"spec": {"unschedulable": null}}))?;
            log.add("uncordon", Id::of(&node), "");
        }
        Ok(())
    })?;
    Ok(site.summary(context, &[]).into())
}

impl Kubectl for Cluster<'_> {
    fn run(&self, calls: &[Vec<String>], kind: CallKind) -> Result<Vec<drain::Reply>> {
        let to_call = |words: &Vec<String>| match kind {
            CallKind::Eviction(seconds) => Call::new(words).lasting(seconds),
            CallKind::Request | CallKind::Cleanup => Call::new(words),
        };
        let calls: Vec<Call> = calls.iter().map(to_call).collect();
        let mut replies = Vec::new();
        for reply in self.calls(&calls)? {
            if reply.ok {
                replies.push(Ok(reply.out));
            } else {
                replies.push(Err(reply.err));
            }
        }
        Ok(replies)
    }
}

pub fn drain(context: &Context, site: &Site) -> Result<Value> {
    let cluster = Cluster::new(context, site);
    let node = find_node(&cluster)?;
    let id = Id::of(&node);
    let needs_cordon = node["spec"]["unschedulable"] != true;
    let drain = Drain {
        context,
        kubectl: &cluster,
        nodes: &[drain::Node {
            name: id.name.clone(),
            needs_cordon,
            is_alive: true,
        }],
        seconds: site.max_wait,
        is_temporary: false,
        noop: context.noop,
    };
    let mut consent = Consent::new(site.is_set("force"), site.options["confirm"] == false);
    consent.keeps_local_data = !site.is_set("delete_local_data");
    drain.ask(&mut consent)?;

    site.step(context, &format!("drain {id}"), |log| {
        let mut progress = Progress::default();
        let outcome = drain.run(&mut consent, &mut progress);
        let has_cordoned = !progress.cordoned.is_empty();
        if has_cordoned {
            log.add("cordon", &id, "");
        }
        for pod in &progress.evicted {
            log.add("evict", pod, "");
        }
        outcome.map_err(|error| {
            if has_cordoned && !context.noop {
                let mut notes = Vec::from_iter(error.hint.clone());
                notes.push(format!("{} stays cordoned until kube::uncordon", id.name));
                return error.hint(notes.join("; "));
            }
            error
        })
    })?;
    Ok(site.summary(context, &[]).into())
}
