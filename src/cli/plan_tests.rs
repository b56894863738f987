//! `plan test`: runs each case of a file against its stubs, and compares what happened with what it expects.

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
        let folder = self.project.root.join("tests/plans");
        let usual = files::children(&folder)
            .into_iter()
            .filter(|it| it.ends_with(".yaml") || it.ends_with(".yml"));
        let paths = if named.is_empty() {
            usual.map(|name| folder.join(name)).collect()
        } else {
            named.to_vec()
        };
        let cases = paths
            .iter()
            .map(|path| read(path))
            .collect::<Result<Vec<_>>>()?;
        let (mut reports, mut text) = (Vec::new(), String::new());
        for (place, case) in cases.into_iter().flatten() {
            let place = place.replace(&format!("{}/", self.project.root.display()), "");
            let problems = on_own_thread(|| self.rehearse(&case))
                .unwrap_or_else(|error| vec![message(&error)]);
            let problems: Vec<String> = problems.iter().map(|problem| scrub(problem)).collect();
            let verdict = if problems.is_empty() {
                "ok    "
            } else {
                "FAILED"
            };
            text += &format!(
                "{verdict} {} ({place})\n{}",
                case.name,
                indent(&problems.join("\n"), 7)
            );
            reports.push(
                map! { "name" => case.name, "place" => place, "passed" => problems.is_empty(), "problems" => problems },
            );
        }
        if reports.is_empty() {
            return Err(Error::usage("there is no test")
                .hint("put them in tests/plans/*.yaml; see docs/plan-tests.md"));
        }
        let failed = reports
            .iter()
            .filter(|report| !report["passed"].is_true())
            .count();
        text += &format!("{} passed, {failed} failed\n", reports.len() - failed);
        self.print(map! { "tests" => reports }, |_| escape_controls(&text));
        Ok(if failed == 0 {
            Ending::Success
        } else {
            Ending::Failure
        })
    }

    /// What did not go as the case expects.
    fn rehearse(&self, case: &Case) -> Result<Vec<String>> {
        let (rehearsal, mut choices) = (
            Arc::new(Rehearsal::new(case.stubs.clone())),
            self.choices()?,
        );
        choices.overrides.extend(case.data.clone());
        let choices = Choices {
            facts: Some(case.facts.clone()),
            yes: true,
            rehearsal: Some(rehearsal.clone()),
            ..choices
        };
        let session = self.session_of(self.offline_inventory()?, choices)?;
        let (plan, mut parameters) = (session.plan(&case.plan)?, case.parameters.clone());
        plan.check(&session)?;
        parameters.extend(case.targets.clone().map(|targets| {
            (
                plan.targets_parameter().unwrap_or("targets").into(),
                targets,
            )
        }));
        let mut context = Context::new(session, case.noop);
        context.quiet = true;
        let (outcome, (calls, mut problems)) =
            (context.run_plan(&plan, parameters), rehearsal.account());

        let Expectation {
            calls: wanted,
            any_order,
            result,
            error,
        } = &case.expect;
        problems.extend(match (outcome, error) {
            (Ok(_), Some(text)) => {
                Some(format!("the plan succeeded, but should fail with '{text}'"))
            }
            (Ok(value), None) => result
                .as_ref()
                .filter(|it| !covers(it, &value.reveal()))
                .map(|it| {
                    format!(
                        "the plan returned {}, not {}",
                        value.to_json(),
                        it.to_json()
                    )
                }),
            (Err(error), Some(text))
                if error.to_data().to_json().contains(text) || error.msg.contains(text) =>
            {
                None
            }
            (Err(error), _) => Some(format!("the plan failed: {}", message(&error))),
        });
        problems.extend(
            wanted
                .as_ref()
                .and_then(|wanted| difference(wanted, &calls, *any_order)),
        );
        Ok(problems)
    }
}

fn message(error: &Error) -> String {
    let place = error
        .places
        .first()
        .map(|place| format!(" ({}:{})", place.file, place.line))
        .unwrap_or_default();
    format!(
        "{error}{place}{}",
        error
            .hint
            .as_ref()
            .map(|hint| format!("; {hint}"))
            .unwrap_or_default()
    )
}

fn difference(wanted: &[Value], calls: &[Call], any_order: bool) -> Option<String> {
    let mut left: Vec<&Call> = calls.iter().collect();
    let mut take = |expected: &Value| {
        let at = left
            .iter()
            .take(if any_order { usize::MAX } else { 1 })
            .position(|call| call.matches(expected));
        at.map(|at| left.remove(at)).is_some()
    };
    let problem = match (wanted.iter().find(|expected| !take(expected)), left.first()) {
        (Some(missing), _) => {
            format!(
                "this call was not made{}: {}",
                if any_order { "" } else { " in its turn" },
                missing.to_json()
            )
        }
        (None, extra) => format!("this call is not expected: {}", extra?.to_value().to_json()),
    };
    Some(
        calls
            .iter()
            .fold(problem + "\nthe calls were:", |text, call| {
                format!("{text}\n  - {}", call.to_value().to_json())
            }),
    )
}

/// Each case, with its file and line.
fn read(path: &Path) -> Result<Vec<(String, Case)>> {
    let yaml::Kind::List(items) = yaml::Node::parse_strictly(&files::read_text(path)?, path)?.kind
    else {
        return Err(Error::file(
            path,
            "should hold a list of tests, each starting with `- name:`",
        ));
    };
    let case = |node: &yaml::Node| {
        let place = format!("{}:{}", path.display(), node.line);
        let case: Case = node
            .to_value()
            .decode()
            .map_err(|why| Error::invalid(why).within(&place))?;
        let stubs = case
            .stubs
            .iter()
            .map(|stub| (stub, &["targets", "parameters", "result", "error"][..]));
        for (entry, others) in stubs.chain(
            case.expect
                .calls
                .iter()
                .flatten()
                .map(|call| (call, &["targets", "parameters"][..])),
        ) {
            let known = [&KINDS[..], others].concat();
            if let Some((key, _)) = entry
                .entries()
                .find(|(key, _)| !known.contains(&key.as_str()))
            {
                return Err(
                    Error::invalid(format!("{place}: a stub or call has no key '{key}'"))
                        .suggest(key, known),
                );
            } else if KINDS
                .iter()
                .filter(|kind| entry.get(kind).as_str().is_some())
                .count()
                != 1
            {
                return Err(Error::invalid(format!(
                    "{place}: each stub and call names one of: {}",
                    KINDS.join(", ")
                )));
            }
        }
        Ok((place, case))
    };
    items.iter().map(case).collect()
}
