//! Changes to a running component: `dcae::scale`, `update_image` and `policy_update`.

use serde_json::json;

use super::component::Component;
use super::data::Data;
use super::locations::{self, Locations};
use super::notice::Notice;
use super::policies::{self, Update};
use super::settings::Settings;
use super::{MODULE, install, manifests};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::modules::support::settings::size::Size;
use crate::modules::workloads::fields::string;
use crate::modules::workloads::kube::workflows::resize;
use crate::modules::workloads::kubectl::{Call, Cluster};
use crate::modules::workloads::object::{Id, Owner, pod_spec};
use crate::modules::workloads::ownership::Holder;
use crate::modules::workloads::site::{Log, Site};
use crate::modules::workloads::work::Choice;
use crate::modules::workloads::{Json, rollout};

/// A component as it runs.
struct Running<'a> {
    component: &'a Component,
    cluster: Cluster<'a>,
    deployment: Json,
    seconds: Option<u64>,
}

fn find<'a>(
    context: &'a Context,
    site: &'a Site,
    settings: &Settings,
    component: &'a Component,
) -> Result<Option<Running<'a>>> {
    let place = Locations::read(&site.cluster(context), settings)?
        .context(site, component.location.as_deref())?;
    let (cluster, name) = (
        locations::cluster(context, site, &place),
        manifests::deployment_name(&component.name),
    );
    let found = cluster
        .get([
            format!("--namespace={}", settings.namespace),
            format!("deployments.apps/{name}"),
        ])?
        .pop();
    let seconds = site
        .patience()
        .map(|_| install::max_wait(site, settings, Some(component)));
    let holder = Holder::new(site, MODULE, &settings.namespace);
    let ours =
        found.filter(|it| Owner::of(it) == Some(site.owner(MODULE)) && !holder.is_of_namesake(it));
    Ok(ours.map(|deployment| Running {
        component,
        cluster,
        deployment,
        seconds,
    }))
}

fn not_deployed(name: &str) -> Error {
    Error::new("kube/not-found", format!("{name} is not deployed")).hint("run dcae::deploy first")
}

/// The one that the parameter `name` means: by its key in the data, or else its name in Kubernetes or Consul.
fn named<'a>(context: &'a Context, site: &'a Site, data: &'a Data) -> Result<Running<'a>> {
    let name = site.read_options(|options| options.required_text("name"))?;
    let by_other_name = || {
        data.components
            .values()
            .find(|it| it.name == name || it.key.as_ref() == Some(&name))
    };
    let unknown = || {
        Error::usage(format!("no component is named '{name}'"))
            .suggest(&name, data.components.keys())
    };
    let component = data
        .components
        .get(&name)
        .or_else(by_other_name)
        .ok_or_else(unknown)?;
    find(
        context,
        site,
        &data.settings(data.consul(context, site).as_ref())?,
        component,
    )?
    .ok_or_else(|| not_deployed(&name))
}

pub fn scale(context: &Context, site: &Site) -> Result<Value> {
    let replicas = site.options["replicas"].as_i64().unwrap_or(0);
    let data = Data::read(context, site, true)?;
    let Running {
        component,
        cluster,
        deployment,
        seconds,
    } = named(context, site, &data)?;
    if replicas <= 0 {
        return Ok(site
            .summary(
                context,
                &[format!(
                    "replicas={replicas} is ignored: a component runs at least one pod."
                )],
            )
            .into());
    }
    let declared = component
        .replicas
        .and_then(|count| i64::try_from(count).ok());
    resize(
        &cluster,
        &deployment,
        Size::To(replicas),
        declared,
        MODULE,
        seconds,
    )
}

pub fn update_image(context: &Context, site: &Site) -> Result<Value> {
    let (data, image) = (
        Data::read(context, site, true)?,
        string(&site.options["image"]).trim(),
    );
    let Running {
        component,
        cluster,
        deployment,
        seconds,
    } = named(context, site, &data)?;
    if image.is_empty() {
        return Ok(site
            .summary(context, &["An empty image is ignored.".into()])
            .into());
    }
    let (id, main) = (Id::of(&deployment), &pod_spec(&deployment)["containers"][0]);
    site.step(context, &format!("update the image of {id}"), |log| {
        if main["image"] != image {
            if !context.noop {
                rollout::set_images(
                    &cluster,
                    &deployment,
                    &json!({"containers": [{"name": main["name"], "image": image}]}),
                )?;
            }
            log.add(
                "update",
                &id,
                &format!("-image: {}\n+image: {image}", string(&main["image"])),
            );
        }
        let Some(seconds) = seconds else {
            return Ok(());
        };
        let outcome = rollout::wait(&cluster, std::slice::from_ref(&deployment), seconds);
        outcome.map_err(|failure| rollout::roll_back(&cluster, &deployment, seconds, log, failure))
    })?;
    let undone = format!(
        "The data says {}, and wins at the next dcae::deploy: change its image to keep this.",
        component.image
    );
    Ok(site
        .summary(
            context,
            &Vec::from_iter((component.image != image).then_some(undone)),
        )
        .into())
}

/// Without `name` it is for every service component, as a message of the policy handler is.
pub fn policy_update(context: &Context, site: &Site) -> Result<Value> {
    let (data, choice, update) = (
        Data::read(context, site, true)?,
        Choice::of(site)?,
        site.read_options(Update::read)?,
    );
    let subscribers = || {
        data.components
            .iter()
            .filter(|(_, it)| it.kind.takes("policies"))
    };
    choice.check(
        "service component",
        &subscribers().map(|(node, _)| node).collect::<Vec<_>>(),
    )?;
    let Some(consul) = data.consul(context, site) else {
        return Ok(site.summary(context, &[]).into());
    };
    let (settings, mut notes, mut due) = (data.settings(Some(&consul))?, Vec::new(), Vec::new());
    for (node, component) in subscribers().filter(|(node, _)| choice.has(node)) {
        match find(context, site, &settings, component)? {
            Some(running) => due.push((node, running)),
            None if choice.is_all() => notes.push(format!("{node} is not deployed.")),
            None => return Err(not_deployed(node)),
        }
    }
    let mut failures = Vec::new();
    for (node, running) in due {
        let (component, key) = (running.component, &running.component.name);
        let keys = consul.family(key)?;
        let mut policies = policies::stored(&keys, key);
        let outcome = update.apply(&mut policies, &component.policies, |filter| {
            !choice.is_all() || component.policy_filters.contains(filter)
        });
        notes.extend(outcome.skipped.iter().map(|why| format!("{node}: {why}.")));
        let mut notice = Notice::stored(&keys, key)?;
        notice.add(outcome);
        if notice.is_empty() {
            continue;
        }
        let result = site.step(context, &format!("update the policies of {node}"), |log| {
            // The notice is stored first, so that no policy changes without it. It stays until every pod is told.
            if component.policy_script.is_some() {
                notice.store(&consul, &keys, key)?;
            }
            consul.write(
                &keys,
                &policies::writes(&keys, key, &policies, "updated"),
                log,
            )?;
            notify(&running, &notice.message(&policies), log)?;
            Notice::clear(&consul, key)
        });
        // One component's failure does not keep the policies from the others.
        if let Err(failure) = result {
            context.proceed()?;
            failures.push(failure);
        }
    }
    Error::all(failures)?;
    Ok(site.summary(context, &notes).into())
}

/// Runs the component's script in each running pod, and fails afterwards if it failed in any.
fn notify(running: &Running, message: &Json, log: &mut Log) -> Result<()> {
    let Running {
        component,
        cluster,
        deployment,
        ..
    } = running;
    let Some(script) = &component.policy_script else {
        return Ok(());
    };
    let mut failures = Vec::new();
    for pod in cluster.objects("list the pods", rollout::pods_of(deployment))? {
        let is_ending = !pod["metadata"]["deletionTimestamp"].is_null();
        if pod["status"]["phase"] != "Running" || is_ending {
            continue;
        }
        let id = Id::of(&pod);
        if !cluster.context.noop {
            let words = [
                &format!("--container={}", component.name),
                "--",
                script,
                "policies",
                &message.to_string(),
            ];
            let reply = cluster.call(Call::new(["exec"]).with(id.words()).with(words))?;
            if !reply.ok {
                let failure = Error::new(
                    "dcae/policy-script",
                    format!("{script} failed in {id}: {}", reply.why()),
                );
                failures.push(failure.hint(
                    "Consul has the policies; the next dcae::policy_update tells the pods again",
                ));
                continue;
            }
        }
        log.add("notify", &id, "");
    }
    Error::all(failures)
}
