//! `kube::label`, `drain`, `uncordon` and `namespace`.

use serde_json::json;

use super::workflows;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::base::yaml::writer;
use crate::engine::plan::Context;
use crate::modules::kubernetes::drain::{self, Consent, Drain, Errand, Kubectl, Progress};
use crate::modules::workloads::fields::{Fields, entries, scalar};
use crate::modules::workloads::kubectl::{Call, Cluster};
use crate::modules::workloads::object::{self, Id, merge_patch};
use crate::modules::workloads::site::Site;
use crate::modules::workloads::{Json, changes, diff, names};

fn node(cluster: &Cluster) -> Result<Json> {
    let given = |options: &Fields| {
        options
            .valid("node", names::word_problem)
            .or(options.valid("hostname", names::word_problem))
    };
    let name = cluster
        .site
        .read_options(|options| options.required("node", given(options)))?
        .to_lowercase();
    if let Some(node) = cluster.get(["node", &name])?.pop() {
        return Ok(node);
    }
    let known = cluster.must(
        "list the nodes",
        Call::new([
            "get",
            "nodes",
            "--output=jsonpath={.items[*].metadata.name}",
        ]),
    )?;
    Err(Error::new(
        "kube/not-found",
        format!("the cluster has no node '{name}'"),
    )
    .suggest(&name, known.split(' ')))
}

/// The server checks it in a no-op run too.
fn patch(cluster: &Cluster, node: &Json, patch: &Json) -> Result<()> {
    let call = Call::new(["patch", "--type=merge", &format!("--patch={patch}")])
        .with(Id::of(node).words());
    cluster
        .must(
            &format!("change {}", Id::of(node)),
            call.with(cluster.context.noop.then_some("--dry-run=server")),
        )
        .map(drop)
}

pub fn label(context: &Context, site: &Site) -> Result<Value> {
    let wanted: Vec<(String, Option<String>)> = site.read_options(|options| {
        let labels = options.map("labels").unwrap_or_default();
        let text = |name: &str, value: &Json| {
            options.check(
                "labels",
                scalar(value).ok_or(format!("{name} should be text or null")),
            )
        };
        entries(&labels)
            .map(|(name, value)| {
                (
                    name.clone(),
                    if value.is_null() {
                        None
                    } else {
                        text(name, value)
                    },
                )
            })
            .collect()
    })?;
    let cluster = site.cluster(context);
    let node = node(&cluster)?;
    let has = |name: &str| node["metadata"]["labels"][name].as_str();
    let due: Vec<_> = wanted
        .into_iter()
        .filter(|(name, value)| has(name) != value.as_deref())
        .collect();
    site.step(context, &format!("label {}", Id::of(&node)), |log| {
        if !due.is_empty() {
            patch(
                &cluster,
                &node,
                &json!({"metadata": {"labels": Json::from_iter(due.clone())}}),
            )?;
            let line = |sign: char, name: &str, value: Option<&str>| {
                value.map(|value| format!("{sign}{name}={value}\n"))
            };
            let lines = due.iter().flat_map(|(name, value)| {
                [
                    line('-', name, has(name)),
                    line('+', name, value.as_deref()),
                ]
            });
            log.add("label", Id::of(&node), &lines.flatten().collect::<String>());
        }
        Ok(())
    })?;
    Ok(site.summary(context, &[]).into())
}

pub fn uncordon(context: &Context, site: &Site) -> Result<Value> {
    let cluster = site.cluster(context);
    let node = node(&cluster)?;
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
    fn run(&self, calls: &[Vec<String>], errand: Errand) -> Result<Vec<drain::Reply>> {
        let call = |words: &Vec<String>| match errand {
            Errand::Eviction(seconds) => Call::new(words).lasting(seconds),
            Errand::Request | Errand::Cleanup => Call::new(words),
        };
        let replies = self.calls(&Vec::from_iter(calls.iter().map(call)))?;
        Ok(replies
            .into_iter()
            .map(|reply| {
                if reply.ok {
                    Ok(reply.out)
                } else {
                    Err(reply.err)
                }
            })
            .collect())
    }
}

pub fn drain(context: &Context, site: &Site) -> Result<Value> {
    let cluster = site.cluster(context);
    let node = node(&cluster)?;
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

pub fn namespace(context: &Context, site: &Site) -> Result<Value> {
    let (action, manifest) = site.read_options(|options| {
        let (mut manifest, given) = (object::namespace(""), options.text("name"));
        merge_patch(
            &mut manifest,
            &options.map("definition").unwrap_or_else(|| json!({})),
        );
        let defined = Some(Id::of(&manifest).name).filter(|name| !name.is_empty());
        if given.is_some() && defined.is_some() && given != defined {
            options.problem("name", "differs from the definition's metadata.name");
        } else if manifest["kind"] != "Namespace" {
            options.problem("definition", "should be a Namespace");
        }
        let name = options.required("name", given.or(defined));
        options.check(
            "name",
            names::label_problem(&name)
                .filter(|_| !name.is_empty())
                .map_or(Ok(()), Err),
        );
        merge_patch(&mut manifest, &json!({"metadata": {"name": name}}));
        (
            options
                .choice("action", &["create", "read", "delete"])
                .unwrap_or("create"),
            manifest,
        )
    })?;
    let (cluster, id) = (site.cluster(context), Id::of(&manifest));
    let (title, live) = (format!("{action} {id}"), cluster.get(id.words())?);
    match (action, live.first()) {
        ("delete", _) => workflows::remove(context, site, &title, &live, false),
        ("read", None) => Err(Error::new(
            "kube/not-found",
            format!("there is no namespace '{}'", id.name),
        )),
        ("read", Some(live)) => {
            let shown = object::to_value(diff::redacted(live));
            let mut answer: Map = shown.to_map();
            answer.extend(map! { "_output" => writer::document(&shown) });
            Ok(answer.into())
        }
        (_, Some(live)) if live["status"]["phase"] == "Terminating" => Err(id.terminating()),
        _ => {
            let changes = changes::preview(&cluster, &[manifest], &[])?;
            site.step(context, &title, |log| {
                changes::apply(
                    &cluster,
                    &changes.iter().collect::<Vec<_>>(),
                    &Default::default(),
                    log,
                )
            })?;
            Ok(site.summary(context, &[]).into())
        }
    }
}
