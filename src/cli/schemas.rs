//! `schemas`: what editors need to complete and check a project's files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::app::App;
use crate::base::error::Result;
use crate::base::files;
use crate::base::value::types::Type;
use crate::engine::inventory::config::{OPTIONS, TRANSPORTS, UNSUPPORTED_TRANSPORTS};
use crate::engine::plan::{Session, rehearsal};
use crate::engine::project;

impl App {
    pub fn write_schemas(&self, folder: Option<&Path>) -> Result<Vec<PathBuf>> {
        let folder = match folder {
            Some(folder) => files::typed(folder),
            None => self.state_folder()?.join("schemas"),
        };
        let session = self.session_of(self.no_inventory()?, self.choices()?)?;
        let texts = [
            ("project.json", to_text(settings())),
            ("inventory.json", to_text(inventory())),
            ("data.json", to_text(data(&session))),
            ("task.json", to_text(task())),
            ("plan-test.json", to_text(plan_test())),
            ("keelbolt.d.rhai", definitions(&session)),
        ];
        let mut written = Vec::new();
        for (name, text) in texts {
            let path = folder.join(name);
            files::write(&path, text.as_bytes(), 0o644)?;
            written.push(path);
        }
        Ok(written)
    }
}

fn to_text(mut schema: Json) -> String {
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    format!("{schema:#}\n")
}

/// The schema of a type in Puppet's language.
fn of_type(kind: &str) -> Json {
    Type::parse(kind).map_or(json!({}), |kind| kind.schema())
}

/// The schema of an object that has only these members: `typed` ones, each with a type in Puppet's
/// language, and `more`, each with a schema.
fn object<'a>(typed: impl IntoIterator<Item = (&'a str, &'a str)>, more: Json) -> Json {
    let mut properties = serde_json::Map::new();
    for (name, kind) in typed {
        properties.insert(name.to_owned(), of_type(kind));
    }
    if let Json::Object(more) = more {
        properties.extend(more);
    }
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

fn array(item: Json) -> Json {
    json!({"type": "array", "items": item})
}

/// Also allows null, and a reference to a plugin.
fn or_plugin(schema: Json) -> Json {
    json!({"anyOf": [schema, {"type": "object", "required": ["_plugin"]}, {"type": "null"}]})
}

fn settings() -> Json {
    let ignored = project::IGNORED_SETTINGS.map(|name| (name, "Any"));
    object(project::SETTINGS.into_iter().chain(ignored), json!({}))
}

fn inventory() -> Json {
    let target = with_data(&[
        ("uri", of_type("String")),
        ("alias", of_type("Variant[String, Array[String]]")),
    ]);
    let mut group = with_data(&[
        ("version", json!({"const": 2})),
        (
            "targets",
            array(json!({"anyOf": [{"type": "string"}, target]})),
        ),
        ("groups", array(json!({"$ref": "#"}))),
    ]);
    group["definitions"] = json!({"config": or_plugin(inventory_config())});
    group
}

fn inventory_config() -> Json {
    let supported = TRANSPORTS
        .into_iter()
        .map(|name| (name, transport_options(name)));
    let unsupported = UNSUPPORTED_TRANSPORTS.map(|name| (name, "Hash"));
    let mut config = object(unsupported, supported.collect());
    let names = [&TRANSPORTS[..], &UNSUPPORTED_TRANSPORTS].concat();
    config["properties"]["transport"] = or_plugin(json!({"enum": names}));
    config
}

fn transport_options(transport: &str) -> Json {
    let mut options = json!({});
    for (name, transports, kind) in OPTIONS {
        if transports.contains(&transport) {
            options[name] = or_plugin(of_type(kind));
        }
    }
    let mut schema = object([], options);
    schema["additionalProperties"] = (transport == "remote").into();
    or_plugin(schema)
}

/// The schema of a group or a target: the members that both have, and its `own`.
fn with_data(own: &[(&str, Json)]) -> Json {
    let shared = [
        ("name", of_type("String")),
        ("facts", of_type("Hash")),
        ("vars", of_type("Hash")),
        ("features", of_type("Array[String]")),
    ];
    let mut members = json!({});
    for (name, schema) in shared.iter().chain(own) {
        members[*name] = or_plugin(schema.clone());
    }
    members["config"] = json!({"$ref": "#/definitions/config"});
    or_plugin(object([], members))
}

/// Describes the modules' settings, and gives them no type. A value may be spelt in several ways
/// or interpolated, so `keelbolt check` judges it.
fn data(session: &Session) -> Json {
    let mut members = json!({});
    let mut modules = BTreeSet::new();
    for (key, description) in session.extensions.iter().flat_map(|it| it.settings()) {
        modules.insert(key.split("::").next().unwrap_or_default().to_owned());
        members[key] = json!({"description": description});
    }
    let other_keys = format!("^(?!({})::)", Vec::from_iter(modules).join("|"));
    let mut schema = object([], members);
    schema["patternProperties"] = json!({other_keys: {}});
    schema
}

fn task() -> Json {
    let shared = [
        ("input_method", "Enum[stdin, environment, both, powershell]"),
        ("files", "Array[String]"),
        ("remote", "Boolean"),
    ];
    let of_task = [
        ("description", "String"),
        ("supports_noop", "Boolean"),
        ("private", "Boolean"),
        ("puppet_task_version", "Integer"),
    ];
    let of_implementation = [("name", "String"), ("requirements", "Array[String]")];
    let of_parameter = [
        ("type", "String"),
        ("description", "String"),
        ("default", "Any"),
        ("sensitive", "Boolean"),
    ];
    let of_extension = [
        ("data", "Hash[String, String]"),
        ("read_only", "Boolean"),
        ("shell_input", "Boolean"),
        ("driver", "String"),
    ];
    let implementation = object(shared.into_iter().chain(of_implementation), json!({}));
    let parameter = object(of_parameter, json!({}));
    let extension = object(of_extension, json!({}));
    let nested = json!({
        "parameters": {"type": "object", "additionalProperties": parameter},
        "implementations": array(implementation),
        "extensions": {"type": "object", "properties": {"keelbolt": extension}},
        "$schema": {},
    });
    object(shared.into_iter().chain(of_task), nested)
}

fn plan_test() -> Json {
    let names = "Variant[String, Array[String]]";
    let mut of_call = Vec::from(rehearsal::KINDS.map(|kind| (kind, "String")));
    of_call.extend([("targets", names), ("parameters", "Hash")]);
    let mut of_stub = of_call.clone();
    of_stub.extend([
        ("result", "Any"),
        ("error", "String"),
        ("answers", "Array[Hash]"),
    ]);
    let of_expect = [
        ("result", "Any"),
        ("error", "String"),
        ("any_order", "Boolean"),
    ];
    let of_case = [
        ("name", "String"),
        ("plan", "String"),
        ("targets", names),
        ("parameters", "Hash"),
        ("data", "Hash"),
        ("facts", "Hash"),
        ("noop", "Boolean"),
    ];
    let calls = array(object(of_call, json!({})));
    let stubs = array(object(of_stub, json!({})));
    let expect = object(of_expect, json!({"calls": calls}));
    array(object(of_case, json!({"stubs": stubs, "expect": expect})))
}

/// Declares the plan functions to Rhai's tools, once for each number of arguments that they take.
fn definitions(session: &Session) -> String {
    let mut modules: BTreeMap<&str, String> = BTreeMap::new();
    for function in session.functions() {
        let (module, name) = function.parts();
        let parameters: Vec<&str> = function.parameters().collect();
        let optional = parameters.iter().filter(|it| it.starts_with('[')).count();
        let declarations = modules.entry(module).or_default();
        for given in 0..=optional {
            let list = parameter_list(&parameters, given);
            *declarations += &format!("/// {}\nfn {name}({list}) -> ?;\n\n", function.doc);
        }
    }
    let mut text = "module static;\n\n".to_owned();
    for (module, declarations) in modules {
        if module.is_empty() {
            text += &declarations;
        } else {
            text += &format!("module {module} {{\n{declarations}}}\n\n");
        }
    }
    text
}

/// Lists the required parameters, and the first `optional` of those in brackets.
fn parameter_list(parameters: &[&str], mut optional: usize) -> String {
    let mut listed = Vec::new();
    for parameter in parameters {
        if parameter.starts_with('[') {
            if optional == 0 {
                continue;
            }
            optional -= 1;
        }
        listed.push(format!("{}: ?", parameter.trim_matches(['[', ']', '.'])));
    }
    listed.join(", ")
}
