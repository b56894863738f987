//! Functions that find targets and change what is known of them.

use super::{Args, Function};
use crate::base::error::Result;
use crate::base::value::{Value, map};
use crate::engine::inventory::reference::resolve_all;
use crate::engine::inventory::{Data, Target};
use crate::engine::plan::Context;
use crate::engine::task::ResultSet;

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "get_targets(spec)",
        doc: "The targets that names, groups, globs or URIs stand for, as an array.",
        body: |context, mut args| Ok(args.targets(context)?.iter().collect()),
    },
    Function {
        signature: "get_target(spec)",
        doc: "The one target that `spec` stands for.",
        body: |context, mut args| Ok((&args.target(context)?).into()),
    },
    Function {
        signature: "vars(target)",
        doc: "A target's vars.",
        body: |context, mut args| Ok(args.target(context)?.profile().data.vars.clone().into()),
    },
    Function {
        signature: "facts(target)",
        doc: "A target's facts: the inventory's, and those that `add_facts` or the `facts` plan \
              added.",
        body: |context, mut args| Ok(args.target(context)?.profile().data.facts.clone().into()),
    },
    Function {
        signature: "set_var(target, key, value)",
        doc: "Sets a var for the rest of the run.",
        body: |context, mut args| {
            let target = args.target(context)?;
            let key = args.text()?;
            let vars = map! { key => args.value() };
            change(
                target,
                Data {
                    vars,
                    ..Data::default()
                },
            )
        },
    },
    Function {
        signature: "add_facts(target, facts)",
        doc: "Merges a map deeply into a target's facts.",
        body: |context, mut args| {
            let target = args.target(context)?;
            let facts = args.options()?;
            change(
                target,
                Data {
                    facts,
                    ..Data::default()
                },
            )
        },
    },
    Function {
        signature: "set_feature(target, feature, [present])",
        doc: "Gives a target a feature, or with `false` takes it away.",
        body: set_feature,
    },
    Function {
        signature: "set_config(target, key, value)",
        doc: "Sets part of a target's config. `key` is a string, or a path such as `[\"ssh\", \
              \"user\"]`.",
        body: set_config,
    },
    Function {
        signature: "add_to_group(targets, group)",
        doc: "Adds targets to a group that exists. Its data applies at once.",
        body: |context, args| set_membership(context, args, true),
    },
    Function {
        signature: "remove_from_group(targets, group)",
        doc: "Takes targets out of a group and its subgroups.",
        body: |context, args| set_membership(context, args, false),
    },
    Function {
        signature: "resolve_references(data)",
        doc: "Replaces each `_plugin` map by the plugin's answer.",
        body: |context, mut args| resolve_all(&*context.session.inventory.plugins, &args.value()),
    },
    Function {
        signature: "filter_set(results, block)",
        doc: "The ResultSet of the results for which the block is true.",
        body: filter_set,
    },
];

fn change(target: Target, data: Data) -> Result<Value> {
    target.change(&data).map(|()| (&target).into())
}

fn set_feature(context: &Context, mut args: Args) -> Result<Value> {
    let target = args.target(context)?;
    let feature = args.text()?;
    let is_present = args.maybe(Value::as_bool).unwrap_or(true);
    if !is_present {
        target.withdraw_feature(&feature)?;
        return Ok((&target).into());
    }
    let data = Data {
        features: vec![feature],
        ..Data::default()
    };
    change(target, data)
}

fn set_config(context: &Context, mut args: Args) -> Result<Value> {
    let target = args.target(context)?;
    let path = args.value();
    let value = args.value();
    let Some((last, outer)) = path.items().split_last() else {
        return Err(args.problem("the key is empty"));
    };
    let mut config = map! { last.to_string() => value };
    for key in outer.iter().rev() {
        config = map! { key.to_string() => config };
    }
    change(
        target,
        Data {
            config,
            ..Data::default()
        },
    )
}

fn filter_set(context: &Context, mut args: Args) -> Result<Value> {
    let block = args.block()?;
    let set = args.take("a ResultSet", |value| {
        value.downcast::<ResultSet>().cloned()
    })?;
    let mut kept = Vec::new();
    for result in set.iter() {
        let answer = block.call(context, vec![Value::object(result.clone())])?;
        if answer.is_truthy() {
            kept.push(result.clone());
        }
    }
    Ok(Value::object(ResultSet::from_iter(kept)))
}

fn set_membership(context: &Context, mut args: Args, member: bool) -> Result<Value> {
    let targets = args.targets(context)?;
    let group = args.text()?;
    let inventory = &context.session.inventory;
    for target in &targets {
        inventory.set_membership(target, &group, member)?;
    }
    Ok(targets.iter().collect())
}
