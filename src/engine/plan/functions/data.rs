//! Functions for Hiera, templates and text.

use std::path::Path;

use super::Function;
use super::lookup::lookup;
use crate::base::error::Error;
use crate::base::value::Value;
use crate::base::yaml;
use crate::engine::plan::{size, template};
use crate::engine::transport::quote;

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "lookup([target], key, [type], [merge], [default])",
        doc: "A value from Hiera: that target's own, or with no target the plan's. After the key \
              it also takes a map with `target`, `value_type`, `merge` and `default_value`. A \
              missing key is an error unless there is a default, or a last block that is given the \
              key.",
        body: lookup,
    },
    Function {
        signature: "template(file, data)",
        doc: "Fills a Handlebars template: `module/file` (also under `templates`), or a path from \
              the project. It has [helpers](plans.md#data-and-templates).",
        body: |context, mut args| {
            let name = args.text()?;
            template::render_named(&context.session.project, &name, &args.value()).map(Value::from)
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
        doc: "Wraps a value so that it prints redacted. `.unwrap` gives it back; tasks and \
              templates get it as it is.",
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
            let text = |item: &Value| match item {
                Value::Null => String::new(),
                _ => item.to_string(),
            };
            let texts: Vec<String> = items.iter().map(text).collect();
            let separator = args.maybe_text().unwrap_or_default();
            size::allow(texts.len().saturating_mul(separator.len()))?;
            Ok(texts.join(&separator).into())
        },
    },
    Function {
        signature: "trimmed(text)",
        doc: "The text without white space at its ends. Rhai's `trim` changes a variable and \
              returns nothing.",
        body: |_, mut args| Ok(args.text()?.trim().into()),
    },
    Function {
        signature: "replaced(text, old, new)",
        doc: "The text with each `old` replaced.",
        body: |_, mut args| {
            let text = args.text()?;
            let old = args.text()?;
            let new = args.text()?;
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
