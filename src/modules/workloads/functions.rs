//! The functions that the plans of `kube` and `dcae` call.
//!
//! The `parameters` of a function are those of the bundled plan that has the same purpose.

use std::sync::Arc;

use super::deploy::Work;
use super::json::to_json;
use super::kubectl::choose_site;
use super::site::{Site, announce_deletions};
use super::{dcae, kube};
use crate::base::error::Result;
use crate::base::value::{Object, Value, map};
use crate::engine::plan::Context;
use crate::engine::plan::functions::{Args, Function};

/// Declares a function that takes a plan's targets and parameters.
macro_rules! on_site {
    ($name:literal, $doc:literal, $body:expr) => {
        Function {
            signature: concat!($name, "(targets, [parameters])"),
            doc: $doc,
            body: |context, args| $body(context, &take_site(context, args)?),
        }
    };
}

pub const FUNCTIONS: &[Function] = &[
    on_site!(
        "kube::check_deploy",
        "Compares `kube::microservices` with the cluster, and changes nothing. Returns the work \
         of a deploy: `installs` and `removals` are lists of waves of names, and `question` is \
         set if the work deletes something.",
        |context, site| work_value(context, kube::deploy::prepare_deploy(context, site)?)
    ),
    on_site!(
        "kube::check_undeploy",
        "Finds the microservices that this project has deployed, and changes nothing. Returns \
         the work that removes them, in the same form as `kube::check_deploy`.",
        |context, site| work_value(context, kube::deploy::prepare_undeploy(context, site)?)
    ),
    on_site!(
        "dcae::check_deploy",
        "Compares `dcae::components` with the cluster, Consul and DMaaP, and changes nothing. \
         Returns the work of a deploy, in the same form as `kube::check_deploy`.",
        |context, site| work_value(context, dcae::deploy::prepare_deploy(context, site)?)
    ),
    on_site!(
        "dcae::check_undeploy",
        "Finds the components that this project has deployed, and changes nothing. Returns the \
         work that removes them, in the same form as `kube::check_deploy`.",
        |context, site| work_value(context, dcae::deploy::prepare_undeploy(context, site)?)
    ),
    Function {
        signature: "kube::install(work, name)",
        doc: "Brings one workload in line with its data, and waits until it is ready. `work` is \
              what a check returned, and `name` is one of its `installs`.",
        body: install,
    },
    Function {
        signature: "kube::remove(work, name)",
        doc: "Deletes the parts of one workload that the check marked for deletion. `work` is \
              what that check returned, and `name` is one of its `removals`.",
        body: remove,
    },
    Function {
        signature: "kube::summary(work)",
        doc: "Returns the changes that the work has made so far, and its notes, as a plan's value.",
        body: summary,
    },
    on_site!(
        "kube::render",
        "Returns the manifests of `kube::microservices`, with their secrets redacted.",
        kube::deploy::render
    ),
    on_site!(
        "kube::run",
        "Runs an image as a Deployment that has no Service.",
        kube::create::run
    ),
    on_site!(
        "kube::expose",
        "Creates a Service for an object that exists.",
        kube::create::expose
    ),
    on_site!(
        "kube::create",
        "Applies the objects of a manifest, which comes from a file or a URL.",
        kube::create::create
    ),
    on_site!(
        "kube::stop",
        "Scales objects to no pods, waits until the pods have ended, and then deletes the objects.",
        kube::delete::stop
    ),
    on_site!(
        "kube::delete",
        "Deletes one object, or every object of one kind in the namespace.",
        kube::delete::delete
    ),
    on_site!(
        "kube::scale",
        "Changes the number of replicas of a microservice, or of another object.",
        kube::scale::scale
    ),
    on_site!(
        "kube::namespace",
        "Creates, reads or deletes a namespace.",
        kube::namespace::namespace
    ),
    on_site!(
        "kube::label",
        "Sets or removes labels of a node.",
        kube::nodes::label
    ),
    on_site!(
        "kube::drain",
        "Cordons a node, and evicts its pods within their disruption budgets.",
        kube::nodes::drain
    ),
    on_site!(
        "kube::uncordon",
        "Lets a cordoned node take pods again.",
        kube::nodes::uncordon
    ),
    on_site!(
        "dcae::render",
        "Returns the manifests of `dcae::components`, with their secrets redacted.",
        dcae::deploy::render
    ),
    on_site!(
        "dcae::scale",
        "Changes the number of replicas of a component.",
        dcae::update::scale
    ),
    on_site!(
        "dcae::update_image",
        "Gives a component another image, and rolls back if the component does not become ready.",
        dcae::update::update_image
    ),
    on_site!(
        "dcae::policy_update",
        "Changes the policies of service components in Consul, and tells their pods.",
        dcae::update::policy_update
    ),
];

fn install(context: &Context, mut args: Args) -> Result<Value> {
    let work = take_work(&mut args)?;
    let name = take_name(&mut args, &work.installs)?;
    work.site.step(context, &format!("deploy {name}"), |log| {
        work.installer.install(context, &work.site, &name, log)
    })?;
    Ok(Value::Null)
}

fn remove(context: &Context, mut args: Args) -> Result<Value> {
    let work = take_work(&mut args)?;
    let name = take_name(&mut args, &work.removals)?;
    work.site.step(context, &format!("remove {name}"), |log| {
        work.installer.remove(context, &work.site, &name, log)
    })?;
    Ok(Value::Null)
}

fn summary(context: &Context, mut args: Args) -> Result<Value> {
    let work = take_work(&mut args)?;
    Ok(work.site.summary(context, &[]).into())
}

/// Checked work, as a plan holds it under the key `work`.
struct Handle(Arc<Work>);

impl Object for Handle {
    fn type_name(&self) -> &'static str {
        "Handle"
    }

    fn to_data(&self) -> Value {
        map! { "target" => &self.0.site.target }.into()
    }
}

/// The map by which a plan holds checked work.
fn work_value(context: &Context, work: Work) -> Result<Value> {
    let mut question = None;
    if !work.deletions.is_empty() {
        question = Some(announce_deletions(context, &work.deletions));
    }
    let value = map! {
        "installs" => work.installs.clone(),
        "removals" => work.removals.clone(),
        "question" => question,
        "work" => Value::object(Handle(Arc::new(work))),
    };
    Ok(value.into())
}

/// Takes the argument that `work_value` returned.
fn take_work(args: &mut Args) -> Result<Arc<Work>> {
    args.take("the work that a check returned", |value| {
        let handle: &Handle = value.get("work").downcast()?;
        Some(handle.0.clone())
    })
}

/// Takes the arguments `targets` and `parameters`.
fn take_site(context: &Context, mut args: Args) -> Result<Site> {
    let targets = args.targets(context)?;
    let options = to_json(&args.options()?.into())?;
    choose_site(context, &targets, &options)
}

/// Takes the name of a workload, which has to be in one of the waves.
fn take_name(args: &mut Args, waves: &[Vec<String>]) -> Result<String> {
    let name = args.text()?;
    if !waves.iter().any(|wave| wave.contains(&name)) {
        return Err(args.problem(format!("'{name}' is no part of this work")));
    }
    Ok(name)
}
