//! `lookup` and `config show`.

mod passwords;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::Ending;
use super::app::{App, pairs};
use super::grammar::{DataView, Lookup};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Object, Value, map};
use crate::base::yaml;
use crate::engine::hiera::{Answer, Outcome, SEALED, Scope, Step, Strategy, View, not_found};
use crate::engine::inventory::{Data, Target};
use crate::engine::plan::Session;
use crate::engine::report::errors;
use crate::engine::report::text::{self, escape_controls, indent, table};
use crate::engine::task::{ResultSet, TargetResult};

impl App {
    pub fn lookup(&self, lookup: &Lookup) -> Result<Ending> {
        let session = self.data_session(&lookup.view)?;
        let variables: Map = pairs(&lookup.variables, "a variable")?
            .into_iter()
            .map(|(name, text)| (name, text.into()))
            .collect();
        let merge = lookup
            .merge
            .as_ref()
            .map(|text| Strategy::read(&Value::from_json(text).unwrap_or_else(|_| text.into())));
        let merge = merge
            .transpose()
            .map_err(|why| Error::usage(format!("--merge: {why}")))?;
        let find = |view: &mut View| {
            let answer = view.lookup(&lookup.key, merge.as_ref())?;
            let mut found = if lookup.view.explain {
                explanation(&lookup.key, &answer, &lookup.view)
            } else {
                Map::new()
            };
            match &answer.value {
                Some(value) => {
                    let is_secret = answer.decrypted && lookup.view.explain;
                    found.insert(
                        "value".into(),
                        lookup.view.shown(&lookup.key, value, is_secret),
                    );
                }
                None => {
                    let mut missing = not_found(&lookup.key).suggest(&lookup.key, view.own_keys()?);
                    missing.details.extend(found);
                    return Err(missing);
                }
            }
            Ok(Value::Map(found))
        };
        let mut offline_scope = None;
        let mut view = match (&lookup.node, lookup.plan_hierarchy, self.target_words()?) {
            (Some(node), _, None) => session.hiera()?.node(
                offline_scope
                    .insert(node_scope(&session, node, variables)?)
                    .clone(),
            ),
            (None, true, None) => session.hiera()?.plan(variables),
            (None, false, Some(words)) => {
                let targets = self.choose(&session, words)?.all()?;
                targets.iter().try_for_each(|target| {
                    target.change(&Data {
                        vars: variables.clone(),
                        ..Data::default()
                    })
                })?;
                let answers = session.with_data(&targets, |_, view| find(view))?;
                return Ok(self.per_target(
                    &targets,
                    answers,
                    &lookup.key,
                    ResultSet::to_data,
                    describe,
                ));
            }
            _ => {
                return Err(Error::usage(
                    "lookup needs exactly one of --targets, --node and --plan-hierarchy",
                ));
            }
        };
        let found = find(&mut view);
        let missed = offline_scope
            .filter(|_| lookup.view.facts.is_none())
            .map(|it| it.missed_facts())
            .unwrap_or_default();
        if !missed.is_empty() {
            let names = missed.join(", ");
            log::warn!(
                "the answer may depend on facts that --node does not ask for: {names}; use -t, or give --facts"
            );
        }
        let found = found.inspect_err(|error| self.explain_failure(error))?;
        self.print(
            if lookup.view.explain {
                found.clone()
            } else {
                found.get("value").clone()
            },
            |_| describe(&found),
        );
        Ok(Ending::Success)
    }

    pub fn show_config(&self, options: &DataView) -> Result<Ending> {
        let session = self.data_session(options)?;
        let targets = self.required_targets(&session)?.all()?;
        let settings: HashSet<String> = session
            .extensions
            .iter()
            .flat_map(|it| it.settings())
            .map(|(key, _)| key)
            .collect();
        let answers = session.with_data(&targets, |_, view| {
            let mut data = Map::new();
            for key in view.keys(|key| settings.contains(key))? {
                let answer = match view.lookup_whole(&key) {
                    // It would be redacted if it could be opened.
                    Err(error) if error.has_code(SEALED) && !options.reveal => redacted_answer(&error),
                    answer => answer?,
                };
                let Some(value) = answer.value.as_ref() else { continue };
                let value = options.shown(&key, value, answer.decrypted);
                let explained =
                    || map! { "value" => &value, "merge" => answer.merge, "sources" => answer.sources() }.into();
                data.insert(key, if options.explain { explained() } else { value.clone() });
            }
            Ok(Value::Map(data))
        })?;
        let by_name = |results: &ResultSet| {
            Value::Map(
                results
                    .iter()
                    .map(|it| (it.target.to_string(), (*it.value).clone()))
                    .collect(),
            )
        };
        let entry = |(key, entry): (&String, &Value)| {
            if !options.explain {
                return yaml::write(&map! { key => entry }.into());
            }
            let sources = entry.get("sources").texts();
            let merge = if sources.len() > 1 {
                format!(" ({} merge)", entry.get("merge"))
            } else {
                String::new()
            };
            format!(
                "# {}{merge}\n{}",
                sources.join(", "),
                yaml::write(&map! { key => entry.get("value") }.into())
            )
        };
        Ok(
            self.per_target(&targets, answers, "config", by_name, |data| {
                escape_controls(&data.entries().map(entry).collect::<String>())
            }),
        )
    }

    fn data_session(&self, options: &DataView) -> Result<Arc<Session>> {
        let parse = |file: &Path| {
            if file.extension().is_some_and(|it| it == "json") {
                files::read_json(file)
            } else {
                yaml::read_strictly(file)
            }
        };
        let read = |file: &Path| match parse(file)? {
            Value::Map(facts) => Ok(facts),
            other => Err(Error::file(
                file,
                format!("should hold a map of facts, not {}", other.type_name()),
            )),
        };
        self.session(options.facts.as_deref().map(read).transpose()?)
    }

    fn per_target(
        &self,
        targets: &[Target],
        answers: Vec<Result<Value>>,
        object: &str,
        document: impl Fn(&ResultSet) -> Value,
        human: impl Fn(&Value) -> String,
    ) -> Ending {
        let result = |(target, answer): (&Target, Result<Value>)| {
            let value = answer.unwrap_or_else(|mut error| {
                if error.kind.starts_with("puppetlabs.tasks/") {
                    error = error
                        .within("its facts are needed")
                        .hint("to look without connecting, give --facts FILE");
                }
                if !self.reporter.json {
                    self.explain_failure(&error);
                    text::err(&errors::render(&error.clone().within(target)));
                }
                map! { "_error" => error.to_data() }.into()
            });
            TargetResult {
                target: target.clone(),
                action: "lookup",
                object: Some(object.to_owned()),
                value: Arc::new(value),
            }
        };
        let results: ResultSet = targets.iter().zip(answers).map(result).collect();
        let block = |result: &TargetResult| {
            format!("{}:\n{}", result.target, indent(&human(&result.value), 2))
        };
        self.print(document(&results), |_| {
            results
                .iter()
                .filter(|result| result.ok())
                .map(block)
                .collect()
        });
        if results.ok() {
            Ending::Success
        } else {
            Ending::Failure
        }
    }

    fn explain_failure(&self, error: &Error) {
        if let (Some(searched), false) = (error.details.get("searched"), self.reporter.json) {
            text::out(&searched_table(searched));
        }
    }
}

impl DataView {
    fn shown(&self, key: &str, value: &Value, is_secret: bool) -> Value {
        match (self.reveal, is_secret) {
            (true, _) => value.reveal(),
            (false, true) => Value::Sensitive(value.clone().into()),
            (false, false) => passwords::hidden(key, value),
        }
    }
}

/// Stands for an encrypted value that could not be read. It is shown as any secret is, with its file and line.
fn redacted_answer(error: &Error) -> Answer {
    let outcome = Outcome::Found {
        line: None,
        value: Value::Null,
    };
    let file = error
        .details
        .get("place")
        .map(Value::to_string)
        .unwrap_or_default();
    let steps = vec![Step {
        level: String::new(),
        file,
        outcome,
    }];
    Answer {
        value: Some(Value::Null),
        merge: "first",
        decrypted: true,
        steps,
    }
}

/// A node has its groups, vars and facts if the inventory knows it. It is never asked for more.
fn node_scope(session: &Session, node: &str, variables: Map) -> Result<Scope> {
    let known = if session.inventory.defines(node) {
        session.inventory.select(&node.into())?.pop()
    } else {
        None
    };
    let (name, profile) = known.map_or_else(
        || (node.to_owned(), Arc::default()),
        |target| (target.to_string(), target.profile()),
    );
    let vars = profile
        .data
        .vars
        .clone()
        .into_iter()
        .chain(variables)
        .collect();
    Ok(Scope::node(
        &name,
        &profile.groups,
        &vars,
        &profile.data.facts,
        Some(&session.choices.facts.clone().unwrap_or_default()),
    ))
}

fn explanation(key: &str, answer: &Answer, options: &DataView) -> Map {
    let is_secret = answer.decrypted || matches!(answer.value, Some(Value::Sensitive(_)));
    let step = |step: &Step| {
        let mut shown = map! { "level" => &step.level, "file" => &step.file };
        shown.extend(match &step.outcome {
            Outcome::NoFile => map! { "outcome" => "no such file" },
            Outcome::Undefined(names) => map! { "outcome" => format!("skipped: no value for {}", names.join(", ")) },
            Outcome::NoKey => map! { "outcome" => "no such key" },
            Outcome::Found { line, value } => {
                map! { "outcome" => "found", "line" => *line, "value" => options.shown(key, value, is_secret) }
            }
        });
        shown
    };
    map! { "merge" => answer.merge, "searched" => answer.steps.iter().map(step).collect::<Value>() }
}

fn searched_table(searched: &Value) -> String {
    let row = |step: &Value| {
        let line = step
            .get("line")
            .as_int()
            .map(|line| format!(":{line}"))
            .unwrap_or_default();
        let value = if step.get("outcome").as_str() == Some("found") {
            format!(": {:.60}", step.get("value").to_json())
        } else {
            String::new()
        };
        vec![
            step.get("level").to_string(),
            format!("{}{line}", step.get("file")),
            format!("{}{value}", step.get("outcome")),
        ]
    };
    table(
        &["LEVEL", "FILE", "OUTCOME"],
        searched.items().iter().map(row),
    )
}

fn describe(found: &Value) -> String {
    let value = match found.get("value") {
        nested @ (Value::Map(_) | Value::Array(_)) => nested.to_pretty_json(),
        scalar => scalar.to_string(),
    };
    let value = indent(&escape_controls(&value), 0);
    match found.get("searched") {
        Value::Null => value,
        searched => format!(
            "{}\nResult ({} merge):\n{value}",
            searched_table(searched),
            found.get("merge")
        ),
    }
}
