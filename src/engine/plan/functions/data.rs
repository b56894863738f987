//! Functions for Hiera, templates and text.

use std::path::Path;

use super::{Args, Function};
use crate::base::error::{Error, Result};
use crate::base::value::types::Type;
use crate::base::value::{Map, Value};
use crate::base::yaml;
use crate::engine::hiera::{Strategy, not_found};
use crate::engine::inventory::Target;
use crate::engine::plan::{Context, size, template};
use crate::engine::transport::quote;

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "lookup([target], key, [type], [merge], [default])",
        doc: "A value from Hiera: that target's own, or with no target the plan's. After the key it also takes a map with \
              `target`, `value_type`, `merge` and `default_value`. A missing key is an error unless there is a default, or a last block that is given the key.",
        body: lookup,
    },
    Function {
        signature: "template(file, data)",
        doc: "Fills a Handlebars template: `module/file` (also under `templates`), or a path from the project. \
              Its helpers `shell_quote` and `json` quote a value.",
        body: |context, mut args| {
            let (project, name) = (&context.session.project, args.text()?);
            let file = project
                .module_file(&name.replacen('/', "/templates/", 1))
                .map_or_else(|| project.find_file(&name, &project.root), Ok);
            template::render_file(&file?, &args.value()).map(Value::from)
        },
    },
    Function {
        signature: "inline_template(text, data)",
        doc: "Fills a Handlebars template that is given as text.",
        body: |_, mut args| {
            template::render(&args.text()?, "(inline)", &args.value()).map(Value::from)
        },
    },
    Function {
        signature: "sensitive(value)",
        doc: "Wraps a value so that it prints redacted. `.unwrap` gives it back; tasks and templates get it as it is.",
        body: |_, mut args| Ok(Value::sensitive(args.value())),
    },
    Function {
        signature: "shell_quote(words)",
        doc: "A string, or an array of them, as shell words that stay text.",
        body: |_, mut args| Ok(quote::join(args.value().reveal().texts()).into()),
    },
    Function {
        signature: "to_json(value)",
        doc: "A value as JSON.",
        body: |_, mut args| Ok(args.value().to_json().into()),
    },
    Function {
        signature: "to_yaml(value)",
        doc: "A value as YAML.",
        body: |_, mut args| Ok(yaml::write(&args.value()).into()),
    },
    Function {
        signature: "from_json(text)",
        doc: "The value that JSON text holds.",
        body: |_, mut args| {
            Value::from_json(&args.text()?)
                .map_err(|error| Error::call(format!("from_json: {error}")))
        },
    },
    Function {
        signature: "from_yaml(text)",
        doc: "The value that YAML text holds.",
        body: |_, mut args| yaml::parse(&args.text()?, Path::new("from_yaml")),
    },
    Function {
        signature: "join(items, [separator])",
        doc: "An array's items as one string.",
        body: |_, mut args| {
            let items = Value::from(args.list()?).flatten();
            let texts: Vec<String> = items
                .iter()
                .map(|item| {
                    if item.is_null() {
                        String::new()
                    } else {
                        item.to_string()
                    }
                })
                .collect();
            let separator = args.maybe_text().unwrap_or_default();
            size::allow(texts.len().saturating_mul(separator.len()))?;
            Ok(texts.join(&separator).into())
        },
    },
    Function {
        signature: "trimmed(text)",
        doc: "The text without white space at its ends. Rhai's `trim` changes a variable and returns nothing.",
        body: |_, mut args| Ok(args.text()?.trim().into()),
    },
    Function {
        signature: "replaced(text, old, new)",
        doc: "The text with each `old` replaced.",
        body: |_, mut args| {
            let (text, old, new) = (args.text()?, args.text()?, args.text()?);
            size::allow(text.matches(&old).count().saturating_mul(new.len()))?;
            Ok(text.replace(&old, &new).into())
        },
    },
    Function {
        signature: "sorted(items)",
        doc: "A sorted copy of an array: numbers first, by size, then the rest as text.",
        body: |_, mut args| {
            let mut items = args.list()?;
            let size = |item: &Value| item.as_number().unwrap_or(f64::INFINITY);
            items.sort_by(|a, b| {
                size(a)
                    .total_cmp(&size(b))
                    .then_with(|| a.to_string().cmp(&b.to_string()))
            });
            Ok(items.into())
        },
    },
];

fn lookup(context: &Context, mut args: Args) -> Result<Value> {
    let fallback = args.maybe_block();
    let as_target = |value: &Value| value.downcast::<Target>().map(|_| value.clone());
    let (mut before, mut keys, after) =
        (args.maybe(as_target), args.value(), args.maybe(as_target));
    // A type's name starts with a capital. So here a key follows, and the first word is the target's name.
    let as_key = |value: &Value| {
        value
            .as_str()
            .filter(|it| it.starts_with(char::is_lowercase))
            .map(Value::from)
    };
    if let Some(key) = (before.is_none() && after.is_none())
        .then(|| args.maybe(as_key))
        .flatten()
    {
        if !context.session.inventory.defines(&keys.to_string())
            && keys.as_str() != Some("localhost")
        {
            return Err(args.problem(format!(
                "'{keys}' is no target of the inventory, and '{key}' is no type"
            )));
        }
        before = Some(std::mem::replace(&mut keys, key));
    }
    // One map may hold the key too.
    let (whole, keys) = (
        keys.as_map().cloned(),
        keys.as_map().map_or(&keys, |_| keys.get("name")),
    );
    let options = whole
        .or_else(|| args.maybe(|value| value.as_map().cloned()))
        .unwrap_or_else(|| {
            let positional = ["value_type", "merge", "default_value"]
                .into_iter()
                .take(args.len());
            positional
                .map(|name| (name.to_owned(), args.value()))
                .collect::<Map>()
        });
    let default = options
        .get("default_value")
        .or(options.get("default"))
        .cloned();
    let options = args.known(
        options,
        &[
            "name",
            "target",
            "value_type",
            "merge",
            "default_value",
            "default",
        ],
    )?;
    let given = |name: &str| options.get(name).present();
    let merge = given("merge")
        .map(Strategy::read)
        .transpose()
        .map_err(|why| args.problem(why))?;
    let kind = given("value_type")
        .map(|kind| Type::parse(&kind.to_string()))
        .transpose()
        .map_err(|why| args.problem(why))?;
    if keys.items().is_empty() || keys.items().iter().any(|key| key.as_str().is_none()) {
        return Err(args.problem(format!(
            "the key should be a string, not {}",
            keys.type_name()
        )));
    }

    // Of several keys, the first that has a value counts.
    let is_needed = default.is_none() && fallback.is_none();
    let search = |view: &mut crate::engine::hiera::View| {
        let found = |key: &Value| {
            view.lookup(&key.to_string(), merge.as_ref())
                .map(|answer| answer.value)
                .transpose()
        };
        match keys.items().iter().find_map(found).transpose()? {
            None if is_needed => {
                Err(not_found(&keys.to_string()).suggest(&keys.to_string(), view.own_keys()?))
            }
            value => Ok(value),
        }
    };
    let session = &context.session;
    let spec = before.or(after).or(given("target").cloned());
    let found = match spec
        .map(|spec| session.inventory.select(&spec))
        .transpose()?
        .as_deref()
    {
        None => search(&mut session.hiera()?.plan(context.variables.as_ref().clone()))?,
        Some(one @ [target]) => session
            .with_data(one, |_, view| search(view))?
            .remove(0)
            .map_err(|error| error.within(target))?,
        Some(_) => return Err(args.problem("it takes exactly one target")),
    };
    let value = match (found.or(default), fallback) {
        (None, Some(block)) => block.call(context, vec![keys.clone()])?,
        (value, _) => value.unwrap_or_default(),
    };
    match kind.and_then(|kind| kind.mismatch(&value, true)) {
        Some(why) => Err(Error::call(format!("the lookup of '{keys}' {why}"))),
        None => Ok(value),
    }
}
