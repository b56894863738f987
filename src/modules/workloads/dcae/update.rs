//! Changes a running component: `dcae::scale`, `update_image` and `policy_update`.

use serde_json::json;

use super::component::Component;
use super::data::Data;
use super::locations::Locations;
use super::notice::Notice;
use super::policies::Update;
use super::settings::Settings;
use super::{MODULE, locations, manifests, policies};
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::modules::support::settings::size::Size;
use crate::modules::workloads::deploy::{Choice, Holder};
use crate::modules::workloads::json::{Json, string};
use crate::modules::workloads::kubectl::{Call, Cluster, pods_of};
use crate::modules::workloads::object::{Id, Owner, pod_spec};
use crate::modules::workloads::site::{ChangeLog, Site};
use crate::modules::workloads::{object, rollout, wait};

/// A component as it runs.
struct Running<'a> {
    component: &'a Component,
    cluster: Cluster<'a>,
    deployment: Json,
    /// How many seconds to wait for a rollout, if the plan waits at all.
    timeout: Option<u64>,
}

/// Finds a component's Deployment, if this project has deployed it.
fn find<'a>(
    context: &'a Context,
    site: &'a Site,
    settings: &Settings,
    component: &'a Component,
) -> Result<Option<Running<'a>>> {
    let known = Locations::read(&Cluster::new(context, site), settings)?;
    let place = known.place(site, component.location.as_deref())?;
    let cluster = locations::cluster(context, site, &place);
    let name = manifests::deployment_name(&component.name);
    let words = [
        format!("--namespace={}", settings.namespace),
        format!("deployments.apps/{name}"),
    ];
    let Some(deployment) = cluster.get(words)?.pop() else {
        return Ok(None);
    };
    let holder = Holder::new(site, MODULE, &settings.namespace);
    if Owner::of(&deployment) != Some(site.owner(MODULE)) || holder.is_of_namesake(&deployment) {
        return Ok(None);
    }
    let timeout = site.waits().then_some(component.timeout(site, settings));
    Ok(Some(Running {
        component,
        cluster,
        deployment,
        timeout,
    }))
}

fn not_deployed(name: &str) -> Error {
    Error::new("kube/not-found", format!("{name} is not deployed")).hint("run dcae::deploy first")
}

/// Finds the component that the parameter `name` means: by its key in the data, or else by its name
/// in Kubernetes or Consul.
fn find_named<'a>(context: &'a Context, site: &'a Site, data: &'a Data) -> Result<Running<'a>> {
    let name = site.read_options(|options| options.required_text("name"))?;
    let has_name = |it: &&Component| it.name == name || it.key.as_ref() == Some(&name);
    let by_key = data.components.get(&name);
    let Some(component) = by_key.or_else(|| data.components.values().find(has_name)) else {
        let problem = Error::usage(format!("no component is named '{name}'"));
        return Err(problem.suggest(&name, data.components.keys()));
    };
    let settings = data.settings(data.consul(context, site).as_ref())?;
    find(context, site, &settings, component)?.ok_or_else(|| not_deployed(&name))
}

pub fn scale(context: &Context, site: &Site) -> Result<Value> {
    let replicas = site.options["replicas"].as_i64().unwrap_or(0);
    let data = Data::read(context, site)?;
    let Running {
        component,
        cluster,
        deployment,
        timeout,
    } = find_named(context, site, &data)?;
    if replicas <= 0 {
        let note = format!("replicas={replicas} is ignored: a component runs at least one pod.");
        return Ok(site.summary(context, &[note]).into());
    }
    let declared = component
        .replicas
        .and_then(|count| i64::try_from(count).ok());
    let amount = Size::To(replicas);
    rollout::resize(&cluster, &deployment, amount, declared, MODULE, timeout)
}

pub fn update_image(context: &Context, site: &Site) -> Result<Value> {
    let data = Data::read(context, site)?;
    let image = string(&site.options["image"]).trim();
    let Running {
        component,
        cluster,
        deployment,
        timeout,
    } = find_named(context, site, &data)?;
    if image.is_empty() {
        let note = "An empty image is ignored.".to_owned();
        return Ok(site.summary(context, &[note]).into());
    }
    let id = Id::of(&deployment);
    let main = &pod_spec(&deployment)["containers"][0];
    site.step(context, &format!("update the image of {id}"), |log| {
        if main["image"] != image {
            if !context.noop {
                let spec = json!({"containers": [{"name": main["name"], "image": image}]});
                rollout::set_images(&cluster, &deployment, &spec)?;
            }
            let diff = format!("-image: {}\n+image: {image}", string(&main["image"]));
            log.add("update", &id, &diff);
        }
        let Some(seconds) = timeout else {
            return Ok(());
        };
        let outcome = wait::until_ready(&cluster, std::slice::from_ref(&deployment), seconds);
        outcome.map_err(|failure| rollout::roll_back(&cluster, &deployment, seconds, log, failure))
    })?;
    let mut notes = Vec::new();
    if component.image != image {
        notes.push(format!(
            "The data says {}, and wins at the next dcae::deploy: change its image to keep this.",
            component.image
        ));
    }
    Ok(site.summary(context, &notes).into())
}

/// Updates the policies of the chosen components. Without `name` it updates every service
/// component, as a message of ONAP's policy handler does.
pub fn policy_update(context: &Context, site: &Site) -> Result<Value> {
    let data = Data::read(context, site)?;
    let choice = Choice::of(site)?;
    let update = site.read_options(Update::read)?;
    let mut services: Vec<&String> = data.components.keys().collect();
    services.retain(|node| data.components[*node].kind.takes("policies"));
    choice.check("service component", &services)?;
    services.retain(|node| choice.has(node));
    let Some(consul) = data.consul(context, site) else {
        return Ok(site.summary(context, &[]).into());
    };
    let settings = data.settings(Some(&consul))?;

    let mut notes = Vec::new();
    let mut deployed = Vec::new();
    for node in services {
        match find(context, site, &settings, &data.components[node])? {
            Some(running) => deployed.push((node, running)),
            None if choice.is_all() => notes.push(format!("{node} is not deployed.")),
            None => return Err(not_deployed(node)),
        }
    }

    let mut failures = Vec::new();
    for (node, running) in deployed {
        let component = running.component;
        // A service component's name is its key in Consul too.
        let key = &component.name;
        let keys = consul.family(key)?;
        let mut policies = policies::stored(&keys, key);
        let has_filter =
            |filter: &String| !choice.is_all() || component.policy_filters.contains(filter);
        let outcome = update.apply(&mut policies, &component.policies, has_filter);
        for why in &outcome.skipped {
            notes.push(format!("{node}: {why}."));
        }
        let mut notice = Notice::stored(&keys, key)?;
        notice.add(outcome);
        if notice.is_empty() {
            continue;
        }
        let result = site.step(context, &format!("update the policies of {node}"), |log| {
            // The notice is stored first, so that no policy changes without it. It stays until
            // every pod is told.
            if component.container.policy_script.is_some() {
                notice.store(&consul, &keys, key)?;
            }
            let writes = policies::writes(&keys, key, &policies, "updated");
            consul.write(&keys, &writes, log)?;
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
fn notify(running: &Running, message: &Json, log: &mut ChangeLog) -> Result<()> {
    let Running {
        component,
        cluster,
        deployment,
        ..
    } = running;
    let Some(script) = &component.container.policy_script else {
        return Ok(());
    };
    let mut failures = Vec::new();
    for pod in cluster.objects("list the pods", pods_of(deployment))? {
        if pod["status"]["phase"] != "Running" || object::is_terminating(&pod) {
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
                    format!("{script} failed in {id}: {}", reply.error_text()),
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
