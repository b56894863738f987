//! `lookup` and `config show`.

mod config;
mod explain;
mod passwords;

use std::path::Path;
use std::sync::Arc;

use super::Ending;
use super::app::App;
use super::grammar::{DataView, Lookup};
use super::words::text_map;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::{Map, Object, Value, map};
use crate::base::yaml;
use crate::engine::hiera::{Scope, Strategy, View, not_found};
use crate::engine::inventory::{Data, Target};
use crate::engine::plan::Session;
use crate::engine::report::errors;
use crate::engine::report::text::{self, escape_controls, indent};
use crate::engine::task::{ResultSet, TargetResult};

/// The start of the kind of every error from a host or its connection.
const HOST_ERROR_PREFIX: &str = "puppetlabs.tasks/";

impl App {
    pub fn lookup(&self, lookup: &Lookup) -> Result<Ending> {
        let session = self.data_session(&lookup.view)?;
        let variables = text_map(&lookup.variables, "a variable")?;
        let merge = lookup.merge.as_deref().map(parse_merge).transpose()?;
        let merge = merge.as_ref();
        let found = match (&lookup.node, lookup.plan_hierarchy, self.target_words()?) {
            (Some(node), _, None) => {
                let hiera = session.hiera()?;
                let scope = node_scope(&session, node, variables)?;
                let found = find(lookup, merge, &mut hiera.node(scope.clone()));
                if lookup.view.facts.is_none() {
                    warn_of_missed_facts(&scope);
                }
                found
            }
            (None, true, None) => find(lookup, merge, &mut session.hiera()?.plan(variables)),
            (None, false, Some(words)) => {
                let targets = self.choose(&session, words)?.all()?;
                let data = Data {
                    vars: variables,
                    ..Data::default()
                };
                for target in &targets {
                    target.change(&data)?;
                }
                let answers = session.with_data(&targets, |_, view| find(lookup, merge, view))?;
                let results = self.to_results(&targets, answers, &lookup.key);
                self.print(results.to_data(), |_| describe_each(&results, describe));
                return Ok(Ending::success_if(results.ok()));
            }
            _ => {
                return Err(Error::usage(
                    "lookup needs exactly one of --targets, --node and --plan-hierarchy",
                ));
            }
        };
        let found = found.inspect_err(|error| self.explain_failure(error))?;
        let document = if lookup.view.explain {
            &found
        } else {
            found.get("value")
        };
        self.print(document, |_| describe(&found));
        Ok(Ending::Success)
    }

    /// Starts a session with the facts of `--facts`, if it is given.
    fn data_session(&self, options: &DataView) -> Result<Arc<Session>> {
        let facts = options.facts.as_deref().map(read_facts).transpose()?;
        self.session(facts)
    }

    /// Makes a result of each target's answer. For people, failures are printed at once.
    fn to_results(
        &self,
        targets: &[Target],
        answers: Vec<Result<Value>>,
        object: &str,
    ) -> ResultSet {
        let mut results = Vec::new();
        for (target, answer) in targets.iter().zip(answers) {
            let value = answer.unwrap_or_else(|error| self.report_failure(target, error));
            results.push(TargetResult {
                target: target.clone(),
                action: "lookup",
                object: Some(object.to_owned()),
                value: Arc::new(value),
            });
        }
        ResultSet::from_iter(results)
    }

    /// Prints a target's failure for people, and returns it as a result's value.
    fn report_failure(&self, target: &Target, mut error: Error) -> Value {
        if error.kind.starts_with(HOST_ERROR_PREFIX) {
            error = error
                .within("its facts are needed")
                .hint("to look without connecting, give --facts FILE");
        }
        if !self.reporter.json {
            self.explain_failure(&error);
            text::err(&errors::render(&error.clone().within(target)));
        }
        map! { "_error" => error.to_data() }.into()
    }

    /// Prints the files that a failed lookup searched, if `--explain` put them in the error.
    fn explain_failure(&self, error: &Error) {
        if !self.reporter.json
            && let Some(searched) = error.details.get("searched")
        {
            text::out(&explain::searched_table(searched));
        }
    }
}

impl DataView {
    /// A value as it may be printed: with its secrets only under `--reveal`.
    fn shown(&self, key: &str, value: &Value, is_secret: bool) -> Value {
        if self.reveal {
            value.reveal()
        } else if is_secret {
            Value::Sensitive(value.clone().into())
        } else {
            passwords::redact(key, value)
        }
    }
}

/// Looks the key up. Returns a map with its `value`, and under `--explain` the search too.
fn find(lookup: &Lookup, merge: Option<&Strategy>, view: &mut View) -> Result<Value> {
    let key = &lookup.key;
    let answer = view.lookup(key, merge)?;
    let mut found = Map::new();
    if lookup.view.explain {
        found = explain::explanation(key, &answer, &lookup.view);
    }
    let Some(value) = &answer.value else {
        let mut error = not_found(key).suggest(key, view.own_keys()?);
        error.details.extend(found);
        return Err(error);
    };
    let is_secret = answer.decrypted && lookup.view.explain;
    found.insert("value".into(), lookup.view.shown(key, value, is_secret));
    Ok(Value::Map(found))
}

/// `--merge` is JSON, or a bare name.
fn parse_merge(text: &str) -> Result<Strategy> {
    let spec = Value::from_json(text).unwrap_or_else(|_| text.into());
    Strategy::read(&spec).map_err(|why| Error::usage(format!("--merge: {why}")))
}

fn read_facts(file: &Path) -> Result<Map> {
    let document = if file
        .extension()
        .is_some_and(|extension| extension == "json")
    {
        files::read_json(file)?
    } else {
        yaml::read_strictly(file)?
    };
    match document {
        Value::Map(facts) => Ok(facts),
        other => Err(Error::file(
            file,
            format!("should hold a map of facts, not {}", other.type_name()),
        )),
    }
}

/// The variables for `--node`. The node has its groups, vars and facts if the inventory knows it,
/// and the host is never asked for more.
fn node_scope(session: &Session, node: &str, variables: Map) -> Result<Scope> {
    let mut name = node.to_owned();
    let mut profile = Arc::default();
    if session.inventory.defines(node)
        && let Some(target) = session.inventory.select(&node.into())?.pop()
    {
        name = target.to_string();
        profile = target.profile();
    }
    let mut vars = profile.data.vars.clone();
    vars.extend(variables);
    let host_facts = session.choices.facts.clone().unwrap_or_default();
    Ok(Scope::node(
        &name,
        &profile.groups,
        &vars,
        &profile.data.facts,
        Some(&host_facts),
    ))
}

fn warn_of_missed_facts(scope: &Scope) {
    let missed = scope.missed_facts();
    if !missed.is_empty() {
        log::warn!(
            "the answer may depend on facts that --node does not ask for: {}; \
             use -t, or give --facts",
            missed.join(", ")
        );
    }
}

/// A block of text for each target that has an answer.
fn describe_each(results: &ResultSet, describe: impl Fn(&Value) -> String) -> String {
    let mut text = String::new();
    for result in results.iter().filter(|result| result.ok()) {
        text += &format!(
            "{}:\n{}",
            result.target,
            indent(&describe(&result.value), 2)
        );
    }
    text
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
            explain::searched_table(searched),
            found.get("merge")
        ),
    }
}
