//! `apply` and `apply_prep`, and the YAML step that gives the same results.

use super::step_args::StepArgs;
use super::{Args, Function};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::plan::{Context, Manifest};
use crate::engine::resources::Form;

pub const FUNCTIONS: &[Function] = &[Function {
    signature: "apply_prep(targets, [options])",
    doc: "Adds the targets' facts to them, for [`apply`](puppet.md#apply). It installs an \
          agent only if the project has a `puppet_library` hook.",
    body: apply_prep,
}];

/// Only the Puppet language has the block that this takes, so no plan finds it by its name.
pub static APPLY: Function = Function {
    signature: "apply(targets, manifest, [options])",
    doc: "",
    body: apply,
};

/// A YAML plan's step `resources`. Bolt makes an `apply` of it, so its errors have that name.
pub static RESOURCES_STEP: Function = Function {
    signature: "apply(targets, list, [description], [options])",
    doc: "",
    body: resources_step,
};

fn apply(context: &Context, mut args: Args) -> Result<Value> {
    let manifest = args.second();
    let manifest = manifest
        .downcast::<Manifest>()
        .ok_or_else(|| args.problem("it needs targets"))?;
    let mut step = StepArgs::read(
        context,
        &mut args,
        &["_noop", "_description", "_required_modules"],
    )?;
    step.options.description = step.given.get("_description").as_str().map(str::to_owned);
    let required_modules = step
        .given
        .get("_required_modules")
        .present()
        .map(Value::texts);
    let results =
        step.context_for_noop()
            .apply(manifest, &step.targets, required_modules, &step.options)?;
    step.conclude(
        results,
        step.options
            .description
            .as_deref()
            .unwrap_or(&manifest.file),
    )
}

fn resources_step(context: &Context, mut args: Args) -> Result<Value> {
    let list = args.second();
    let step = StepArgs::read(context, &mut args, &["_noop"])?;
    let results = step.context_for_noop().apply_resources(
        &step.targets,
        &list,
        Form::Chained,
        true,
        &step.options,
    )?;
    step.conclude_resources(results)
}

fn apply_prep(context: &Context, mut args: Args) -> Result<Value> {
    let step = StepArgs::read(context, &mut args, &["_required_modules"])?;
    step.conclude(
        context.prepare_for_apply(&step.targets, &step.options)?,
        "facts",
    )
}
