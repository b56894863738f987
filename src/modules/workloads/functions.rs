//! What the plans of `kube` and `dcae` call. `parameters` are those of the plan of the same purpose.

use std::sync::Arc;

use super::object::to_json;
use super::site::Site;
use super::work::Work;
use super::{Workloads, dcae, kube};
use crate::base::error::Result;
use crate::base::mutex::Locked;
use crate::base::value::{Value, map};
use crate::engine::plan::Context;
use crate::engine::plan::functions::{Args, Function};

/// A function that takes a plan's targets and parameters.
macro_rules! on_site {
    ($name:literal, $doc:literal, $body:expr) => {
        Function {
            signature: concat!($name, "(targets, [parameters])"),
            doc: $doc,
            body: |context, args| $body(context, &site(context, args)?),
        }
    };
}

pub const FUNCTIONS: &[Function] = &[
    on_site!(
        "kube::check_deploy",
        "Checks the microservices against the cluster, and returns the work.",
        |context, site| { keep(context, kube::deploy::prepare_deploy(context, site)?) }
    ),
    on_site!(
        "kube::check_undeploy",
        "Finds the project's microservices, and returns the work.",
        |context, site| { keep(context, kube::deploy::prepare_undeploy(context, site)?) }
    ),
    on_site!(
        "dcae::check_deploy",
        "Checks the components against the cluster and Consul, and returns the work.",
        |context, site| { keep(context, dcae::deploy::prepare(context, site, true)?) }
    ),
    on_site!(
        "dcae::check_undeploy",
        "Finds the project's components, and returns the work.",
        |context, site| { keep(context, dcae::deploy::prepare(context, site, false)?) }
    ),
    Function {
        signature: "kube::install(work, name)",
        doc: "Brings one workload of the work's `installs` in line with its data, and waits for it.",
        body: |context, mut args| {
            let (work, name) = (work(context, &mut args)?, args.text()?);
            let name = listed(&args, &work.installs, &name)?;
            work.site.step(context, &format!("deploy {name}"), |log| {
                work.job.install(context, &work.site, name, log)
            })?;
            Ok(Value::Null)
        },
    },
    Function {
        signature: "kube::remove(work, name)",
        doc: "Removes what is doomed of one workload of the work's `removals`.",
        body: |context, mut args| {
            let (work, name) = (work(context, &mut args)?, args.text()?);
            let name = listed(&args, &work.removals, &name)?;
            work.site.step(context, &format!("remove {name}"), |log| {
                work.job.remove(context, &work.site, name, log)
            })?;
            Ok(Value::Null)
        },
    },
    Function {
        signature: "kube::summary(work)",
        doc: "What the work has changed.",
        body: |context, mut args| Ok(work(context, &mut args)?.site.summary(context, &[]).into()),
    },
    on_site!(
        "kube::render",
        "The microservices' manifests.",
        kube::deploy::render
    ),
    on_site!(
        "kube::run",
        "Runs an image as a Deployment.",
        kube::workflows::run
    ),
    on_site!(
        "kube::expose",
        "Makes a Service for an object.",
        kube::workflows::expose
    ),
    on_site!(
        "kube::create",
        "Applies a manifest from a file or URL.",
        kube::workflows::create
    ),
    on_site!(
        "kube::stop",
        "Ends objects' pods, and deletes the objects.",
        |context, site| kube::workflows::delete(context, site, true)
    ),
    on_site!("kube::delete", "Deletes objects.", |context, site| {
        kube::workflows::delete(context, site, false)
    }),
    on_site!(
        "kube::scale",
        "Scales a microservice.",
        kube::workflows::scale
    ),
    on_site!(
        "kube::namespace",
        "Creates, reads or deletes a namespace.",
        kube::nodes::namespace
    ),
    on_site!(
        "kube::label",
        "Sets or removes a node's labels.",
        kube::nodes::label
    ),
    on_site!(
        "kube::drain",
        "Cordons a node, and evicts its pods.",
        kube::nodes::drain
    ),
    on_site!(
        "kube::uncordon",
        "Lets a node take pods again.",
        kube::nodes::uncordon
    ),
    on_site!(
        "dcae::render",
        "The components' manifests.",
        dcae::deploy::render
    ),
    on_site!("dcae::scale", "Scales a component.", dcae::update::scale),
    on_site!(
        "dcae::update_image",
        "Gives a component another image.",
        dcae::update::update_image
    ),
    on_site!(
        "dcae::policy_update",
        "Changes components' policies, and tells their pods.",
        dcae::update::policy_update
    ),
];

fn site(context: &Context, mut args: Args) -> Result<Site> {
    let targets = args.targets(context)?;
    Site::choose(context, &targets, &to_json(&args.options()?.into())?)
}

fn keep(context: &Context, work: Work) -> Result<Value> {
    let mut kept = context.session.extension::<Workloads>()?.0.locked();
    let answer = map! {
        "id" => kept.len(), "installs" => work.installs.clone(), "removals" => work.removals.clone(),
        "question" => (!work.doomed.is_empty()).then(|| question(context, &work.doomed)),
    };
    kept.push(Arc::new(work));
    Ok(answer.into())
}

fn work(context: &Context, args: &mut Args) -> Result<Arc<Work>> {
    let kept = context.session.extension::<Workloads>()?.0.locked();
    args.take("the work that a check returned", |it| {
        kept.get(usize::try_from(it.get("id").as_int()?).ok()?)
            .cloned()
    })
}

fn listed<'a>(args: &Args, waves: &[Vec<String>], name: &'a str) -> Result<&'a str> {
    let is_listed = waves.iter().flatten().any(|it| it == name);
    if is_listed {
        Ok(name)
    } else {
        Err(args.problem(format!("'{name}' is no part of this work")))
    }
}

/// Says what would go, even to a user who will not be asked.
fn question(context: &Context, doomed: &[String]) -> String {
    let heading = if context.noop {
        "This would delete"
    } else {
        "This deletes"
    };
    context.say(&format!("{heading}:\n  {}", doomed.join("\n  ")));
    "Delete all that?".to_owned()
}

/// The plans' own `confirm`, unless the parameter of that name is false.
pub fn confirm(context: &Context, site: &Site, doomed: &[String]) -> Result<()> {
    let question = question(context, doomed);
    if site.options["confirm"] == false {
        Ok(())
    } else {
        context.confirm(&question)
    }
}
