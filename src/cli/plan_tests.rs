//! `plan test`: runs each case of a file against its stubs, and compares what happened with what it
//! expects.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::Ending;
use super::app::App;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::value::secret::scrub;
use crate::base::value::{Map, Object, Value, map};
use crate::base::yaml;
use crate::engine::plan::rehearsal::{Call, KINDS, covers};
use crate::engine::plan::{Choices, Context, Rehearsal, on_own_thread};
use crate::engine::report::text::{escape_controls, indent};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    plan: String,
    targets: Option<Value>,
    #[serde(default)]
    parameters: Map,
    #[serde(default)]
    data: Map,
    #[serde(default)]
    facts: Map,
    #[serde(default)]
    noop: bool,
    #[serde(default)]
    stubs: Vec<Value>,
    #[serde(default)]
    expect: Expectation,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expectation {
    calls: Option<Vec<Value>>,
    any_order: bool,
    result: Option<Value>,
    error: Option<String>,
}

impl App {
    pub fn test_plans(&self, named: &[PathBuf]) -> Result<Ending> {
        let paths = if named.is_empty() {
            self.default_test_files()
        } else {
            named.to_vec()
        };
        let mut cases = Vec::new();
        for path in &paths {
            cases.extend(read_cases(path)?);
        }
        if cases.is_empty() {
            return Err(Error::usage("there is no test")
                .hint("put them in tests/plans/*.yaml; see docs/plan-tests.md"));
        }
        let mut reports = Vec::new();
        let mut text = String::new();
        let mut failed = 0;
        for (place, case) in cases {
            let place = place.replace(&format!("{}/", self.project.root.display()), "");
            let problems = on_own_thread(|| self.run_case(&case))
                .unwrap_or_else(|error| vec![message(&error)]);
            let problems: Vec<String> = problems.iter().map(|problem| scrub(problem)).collect();
            if problems.is_empty() {
                text += &format!("ok     {} ({place})\n", case.name);
            } else {
                failed += 1;
                text += &format!("FAILED {} ({place})\n", case.name);
                text += &indent(&problems.join("\n"), 7);
            }
            reports.push(map! {
                "name" => case.name,
                "place" => place,
                "passed" => problems.is_empty(),
                "problems" => problems,
            });
        }
        text += &format!("{} passed, {failed} failed\n", reports.len() - failed);
        self.print(map! { "tests" => reports }, |_| escape_controls(&text));
        Ok(Ending::success_if(failed == 0))
    }

    fn default_test_files(&self) -> Vec<PathBuf> {
        let folder = self.project.root.join("tests/plans");
        let mut names = files::children(&folder);
        names.retain(|name| name.ends_with(".yaml") || name.ends_with(".yml"));
        names.iter().map(|name| folder.join(name)).collect()
    }

    /// Runs a case's plan against its stubs, and returns what did not go as the case expects.
    fn run_case(&self, case: &Case) -> Result<Vec<String>> {
        let rehearsal = Arc::new(Rehearsal::new(case.stubs.clone()));
        let mut choices = Choices {
            facts: Some(case.facts.clone()),
            yes: true,
            rehearsal: Some(rehearsal.clone()),
            ..self.choices()?
        };
        choices.overrides.extend(case.data.clone());
        let session = self.session_of(self.offline_inventory()?, choices)?;
        let plan = session.plan(&case.plan)?;
        plan.check(&session)?;
        let mut parameters = case.parameters.clone();
        if let Some(targets) = &case.targets {
            let name = plan.targets_parameter().unwrap_or("targets");
            parameters.insert(name.into(), targets.clone());
        }
        let mut context = Context::new(session, case.noop);
        context.quiet = true;
        let outcome = context.run_plan(&plan, parameters);

        let (calls, mut problems) = rehearsal.account();
        problems.extend(case.expect.outcome_problem(&outcome));
        problems.extend(case.expect.calls_problem(&calls));
        Ok(problems)
    }
}

impl Expectation {
    /// Says how the plan's value or error differs from the expected one, if it does.
    fn outcome_problem(&self, outcome: &Result<Value>) -> Option<String> {
        match (outcome, &self.error) {
            (Ok(_), Some(text)) => {
                Some(format!("the plan succeeded, but should fail with '{text}'"))
            }
            (Ok(value), None) => {
                let expected = self.result.as_ref()?;
                if covers(expected, &value.reveal()) {
                    return None;
                }
                Some(format!(
                    "the plan returned {}, not {}",
                    value.to_json(),
                    expected.to_json()
                ))
            }
            (Err(error), Some(text)) if mentions(error, text) => None,
            (Err(error), _) => Some(format!("the plan failed: {}", message(error))),
        }
    }

    /// Names the first call that is missing or not expected, and lists those that were made.
    fn calls_problem(&self, calls: &[Call]) -> Option<String> {
        let mut text = self.first_wrong_call(calls)?;
        text += "\nthe calls were:";
        for call in calls {
            text += &format!("\n  - {}", call.to_value().to_json());
        }
        Some(text)
    }

    fn first_wrong_call(&self, calls: &[Call]) -> Option<String> {
        let mut unmatched: Vec<&Call> = calls.iter().collect();
        for expected in self.calls.as_ref()? {
            match unmatched.iter().position(|call| call.matches(expected)) {
                Some(at) if at == 0 || self.any_order => {
                    unmatched.remove(at);
                }
                _ => {
                    let when = if self.any_order { "" } else { " in its turn" };
                    return Some(format!(
                        "this call was not made{when}: {}",
                        expected.to_json()
                    ));
                }
            }
        }
        let extra = unmatched.first()?.to_value();
        Some(format!("this call is not expected: {}", extra.to_json()))
    }
}

fn mentions(error: &Error, text: &str) -> bool {
    error.to_data().to_json().contains(text) || error.msg.contains(text)
}

/// An error on one line, with its place and its hint.
fn message(error: &Error) -> String {
    let mut text = error.to_string();
    if let Some(place) = error.places.first() {
        text += &format!(" ({}:{})", place.file, place.line);
    }
    if let Some(hint) = &error.hint {
        text += &format!("; {hint}");
    }
    text
}

/// Reads each case of a file, with its `file:line`.
fn read_cases(path: &Path) -> Result<Vec<(String, Case)>> {
    let document = yaml::Node::parse_strictly(&files::read_text(path)?, path)?;
    let yaml::Kind::List(nodes) = document.kind else {
        return Err(Error::file(
            path,
            "should hold a list of tests, each starting with `- name:`",
        ));
    };
    let mut cases = Vec::new();
    for node in nodes {
        let place = format!("{}:{}", path.display(), node.line);
        let case = read_case(&node.to_value()).map_err(|error| error.within(&place))?;
        cases.push((place, case));
    }
    Ok(cases)
}

fn read_case(value: &Value) -> Result<Case> {
    let case: Case = value.decode().map_err(Error::invalid)?;
    for stub in &case.stubs {
        check_entry(
            stub,
            &["targets", "parameters", "result", "error", "answers"],
        )?;
        check_answers(stub)?;
    }
    for call in case.expect.calls.iter().flatten() {
        check_entry(call, &["targets", "parameters"])?;
    }
    Ok(case)
}

/// Checks that a stub or an expected call names one kind of step, and has no unknown key.
fn check_entry(entry: &Value, other_keys: &[&str]) -> Result<()> {
    let known = [&KINDS[..], other_keys].concat();
    for (key, _) in entry.entries() {
        if !known.contains(&key.as_str()) {
            let error = Error::invalid(format!("a stub or call has no key '{key}'"));
            return Err(error.suggest(key, known));
        }
    }
    let kinds = KINDS
        .iter()
        .filter(|kind| entry.get(kind).as_str().is_some());
    if kinds.count() != 1 {
        return Err(Error::invalid(format!(
            "each stub and call names one of: {}",
            KINDS.join(", ")
        )));
    }
    Ok(())
}

fn check_answers(stub: &Value) -> Result<()> {
    let Some(answers) = stub.get("answers").present() else {
        return Ok(());
    };
    if !stub.get("result").is_null() || !stub.get("error").is_null() {
        return Err(Error::invalid(
            "a stub that has 'answers' has no 'result' or 'error' of its own",
        ));
    }
    let is_known = |(key, _): (&String, &Value)| key == "result" || key == "error";
    let is_answer = |answer: &Value| answer.as_map().is_some() && answer.entries().all(is_known);
    if !matches!(answers, Value::Array(items) if !items.is_empty() && items.iter().all(is_answer)) {
        return Err(Error::invalid(
            "'answers' should be a list of maps, each with 'result' or 'error'",
        ));
    }
    Ok(())
}
