//! `schemas`: what editors need to complete and check a project's files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::app::App;
use crate::base::error::Result;
use crate::base::files;
use crate::base::value::types::Type;
use crate::engine::inventory::config::{FOREIGN_TRANSPORTS, OPTIONS, TRANSPORTS};
use crate::engine::plan::Session;
use crate::engine::project;

impl App {
    pub fn write_schemas(&self, folder: Option<&Path>) -> Result<Vec<PathBuf>> {
        let folder = folder.map_or_else(
            || self.own_folder().map(|it| it.join("schemas")),
            |it| Ok(files::typed(it)),
        )?;
        let session = self.session_of(self.no_inventory()?, self.choices()?)?;
        let schemas = [
            ("project", settings()),
            ("inventory", inventory()),
            ("data", data(&session)),
            ("task", task()),
            ("plan-test", plan_test()),
        ];
        let texts = schemas.into_iter().map(|(name, mut schema)| {
            schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
            (format!("{name}.json"), format!("{schema:#}\n"))
        });
        let write = |(name, text): (String, String)| {
            files::write(&folder.join(&name), text.as_bytes(), 0o644).map(|()| folder.join(name))
        };
        texts
            .chain([("keelbolt.d.rhai".into(), definitions(&session))])
            .map(write)
            .collect()
    }
}

fn of(kind: &str) -> Json {
    Type::parse(kind).map_or(json!({}), |kind| kind.schema())
}

/// An object with these members, each of a type in Puppet's language, and with `more`.
fn closed<'a>(typed: impl IntoIterator<Item = (&'a str, &'a str)>, more: Json) -> Json {
    let mut properties: serde_json::Map<_, _> = typed
        .into_iter()
        .map(|(name, kind)| (name.to_owned(), of(kind)))
        .collect();
    properties.extend(more.as_object().cloned().unwrap_or_default());
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

fn settings() -> Json {
    closed(
        project::SETTINGS
            .into_iter()
            .chain(project::INERT.map(|name| (name, "Any"))),
        json!({}),
    )
}

fn inventory() -> Json {
    let or_plugin = |schema: Json| json!({"anyOf": [schema, {"type": "object", "required": ["_plugin"]}, {"type": "null"}]});
    let options = |transport: &str| {
        let own = OPTIONS
            .iter()
            .filter(|(_, transports, _)| transports.contains(&transport));
        let mut schema = closed(
            [],
            own.map(|(name, _, kind)| (*name, or_plugin(of(kind))))
                .collect(),
        );
        schema["additionalProperties"] = (transport == "remote").into();
        or_plugin(schema)
    };
    let mut config = closed(
        FOREIGN_TRANSPORTS.map(|name| (name, "Hash")),
        TRANSPORTS.into_iter().map(|it| (it, options(it))).collect(),
    );
    config["properties"]["transport"] =
        or_plugin(json!({"enum": ([&TRANSPORTS[..], &FOREIGN_TRANSPORTS].concat())}));
    let with_data = |own: &[(&str, Json)]| {
        let data = [
            ("name", of("String")),
            ("facts", of("Hash")),
            ("vars", of("Hash")),
            ("features", of("Array[String]")),
        ];
        let all = data
            .iter()
            .chain(own)
            .map(|(name, schema)| (*name, or_plugin(schema.clone())));
        or_plugin(closed(
            [],
            all.chain([("config", json!({"$ref": "#/definitions/config"}))])
                .collect(),
        ))
    };
    let target = with_data(&[
        ("uri", of("String")),
        ("alias", of("Variant[String, Array[String]]")),
    ]);
    let mut group = with_data(&[
        ("version", json!({"const": 2})),
        (
            "targets",
            json!({"type": "array", "items": {"anyOf": [{"type": "string"}, target]}}),
        ),
        ("groups", json!({"type": "array", "items": {"$ref": "#"}})),
    ]);
    group["definitions"] = json!({"config": or_plugin(config)});
    group
}

/// A value may be spelt in several ways, or interpolated, so `keelbolt check` judges it and the schema only describes it.
fn data(session: &Session) -> Json {
    let settings: Vec<(String, String)> = session
        .extensions
        .iter()
        .flat_map(|it| it.settings())
        .collect();
    let modules: BTreeSet<&str> = settings
        .iter()
        .filter_map(|(key, _)| key.split("::").next())
        .collect();
    let others = format!("^(?!({})::)", Vec::from_iter(modules).join("|"));
    let mut schema = closed(
        [],
        settings
            .iter()
            .map(|(key, about)| (key.clone(), json!({"description": about})))
            .collect(),
    );
    schema["patternProperties"] = json!({others: {}});
    schema
}

fn task() -> Json {
    let method = ("input_method", "Enum[stdin, environment, both, powershell]");
    let shared = [method, ("files", "Array[String]"), ("remote", "Boolean")];
    let own = [
        ("description", "String"),
        ("supports_noop", "Boolean"),
        ("private", "Boolean"),
        ("puppet_task_version", "Integer"),
    ];
    let parameter = closed(
        [
            ("type", "String"),
            ("description", "String"),
            ("default", "Any"),
            ("sensitive", "Boolean"),
        ],
        json!({}),
    );
    let implementation = closed(
        shared
            .into_iter()
            .chain([("name", "String"), ("requirements", "Array[String]")]),
        json!({}),
    );
    let extension = closed(
        [
            ("data", "Hash[String, String]"),
            ("read_only", "Boolean"),
            ("shell_input", "Boolean"),
            ("driver", "String"),
        ],
        json!({}),
    );
    let nested = json!({
        "parameters": {"type": "object", "additionalProperties": parameter}, "implementations": {"type": "array", "items": implementation},
        "extensions": {"type": "object", "properties": {"keelbolt": extension}}, "$schema": {},
    });
    closed(shared.into_iter().chain(own), nested)
}

fn plan_test() -> Json {
    let names = "Variant[String, Array[String]]";
    let call = || {
        crate::engine::plan::rehearsal::KINDS
            .map(|kind| (kind, "String"))
            .into_iter()
            .chain([("targets", names), ("parameters", "Hash")])
    };
    let calls = json!({"type": "array", "items": closed(call(), json!({}))});
    let stubs = json!({"type": "array", "items": closed(call().chain([("result", "Any"), ("error", "String")]), json!({}))});
    let expect = closed(
        [
            ("result", "Any"),
            ("error", "String"),
            ("any_order", "Boolean"),
        ],
        json!({"calls": calls}),
    );
    let own = [
        ("name", "String"),
        ("plan", "String"),
        ("targets", names),
        ("parameters", "Hash"),
        ("data", "Hash"),
        ("facts", "Hash"),
        ("noop", "Boolean"),
    ];
    json!({"type": "array", "items": closed(own, json!({"stubs": stubs, "expect": expect}))})
}

/// One declaration for each number of arguments that a function takes.
fn definitions(session: &Session) -> String {
    let mut modules: BTreeMap<&str, String> = BTreeMap::new();
    for function in session.functions() {
        let (module, name) = function.parts();
        let all: Vec<&str> = function.parameters().collect();
        for optional in 0..=all.iter().filter(|it| it.starts_with('[')).count() {
            let mut left = optional;
            let is_given = |it: &&&str| {
                !it.starts_with('[') || left.checked_sub(1).inspect(|rest| left = *rest).is_some()
            };
            let parameters: Vec<String> = all
                .iter()
                .filter(is_given)
                .map(|it| format!("{}: ?", it.trim_matches(['[', ']', '.'])))
                .collect();
            *modules.entry(module).or_default() += &format!(
                "/// {}\nfn {name}({}) -> ?;\n\n",
                function.doc,
                parameters.join(", ")
            );
        }
    }
    let block = |(module, text): (&str, String)| {
        if module.is_empty() {
            text
        } else {
            format!("module {module} {{\n{text}}}\n\n")
        }
    };
    format!(
        "module static;\n\n{}",
        modules.into_iter().map(block).collect::<String>()
    )
}
