//! The task `kubernetes::api`: any verb on any kind, sent by curl from the target.

mod discovery;
pub mod legacy;
mod request;

use std::collections::HashMap;

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Object, Value, map, secret};
use crate::engine::executor::Action;
use crate::engine::executor::event::Event;
use crate::engine::inventory::Target;
use crate::engine::plan::TaskCall;
use crate::engine::task::{ResultSet, TargetResult};

/// The old tasks' kind, which users' plans catch.
const REFUSED: &str = "puppetlabs-kubernetes/error";

/// Two steps: one learns what the server serves and reads the body's file, and one makes the request.
pub fn run(call: &TaskCall) -> Result<ResultSet> {
    let given: Vec<Value> = (0..call.targets.len())
        .map(|at| {
            call.task
                .bind(call.given(at).clone())
                .map(|it| Value::Map(it).reveal())
        })
        .collect::<Result<_>>()?;
    given
        .iter()
        .for_each(|parameters| secret::remember_all(parameters.get("token")));
    let ask =
        |jobs: Vec<Result<Map>>| -> Vec<Result<Value>> {
            let login = |parameters: &Value| {
                ["kube_api", "token", "ca_file"]
                    .map(|name| (name.to_owned(), parameters.get(name).clone()))
            };
            let ready = call.targets.iter().zip(&given).zip(&jobs).filter_map(
                |((target, parameters), job)| Some((target, parameters, job.as_ref().ok()?)),
            );
            let inputs: HashMap<&str, Map> = ready
                .map(|(target, parameters, job)| {
                    (
                        target.name.as_str(),
                        job.clone().into_iter().chain(login(parameters)).collect(),
                    )
                })
                .collect();
            let targets: Vec<Target> = call
                .targets
                .iter()
                .filter(|target| inputs.contains_key(target.name.as_str()))
                .cloned()
                .collect();
            let input_of = |target: &Target| inputs[target.name.as_str()].clone();
            let action = Action::task(call.task, &input_of);
            let results = call.context.session.executor.run(
                &action,
                &targets,
                &call.options.clone().for_query(call.options.limits),
            );
            let mut answers = results.iter().map(|result| {
                result
                    .error()
                    .map_or_else(|| Ok((*result.value).clone()), Err)
            });
            jobs.into_iter()
                .map(|job| {
                    job.and_then(|_| answers.next().unwrap_or_else(|| Err(Error::interrupted())))
                })
                .collect()
        };
    let prepare = |(parameters, found): (&Value, Result<Value>)| {
        let found = found?;
        let documents = ["core", "groups"].map(|name| reply(found.get(name)));
        let resources = discovery::read(&documents.into_iter().collect::<Result<Vec<_>>>()?);
        let translated = legacy::operation(&call.task.name)
            .zip(parameters.as_map())
            .map(|(operation, given)| legacy::translate(operation, given, &resources));
        let parameters = translated
            .transpose()?
            .map_or_else(|| parameters.clone(), Value::Map);
        request::build(
            &parameters,
            found.get("file").as_str().unwrap_or_default(),
            &resources,
            call.noop,
        )
    };
    let found = ask(given
        .iter()
        .map(|parameters| {
            Ok(map! { "job" => "discover", "file" => request::body_file(parameters) })
        })
        .collect());
    let requests: Vec<Result<Map>> = given.iter().zip(found).map(prepare).collect();
    let writes: Vec<bool> = requests
        .iter()
        .map(|request| {
            request
                .as_ref()
                .is_ok_and(|it| it["method"].as_str() != Some("GET"))
        })
        .collect();

    let conclude = |((target, writes), answer): ((&Target, bool), Result<Value>)| {
        let value = answer.and_then(|answer| {
            let (before, after) = (
                reply(answer.get("before")).ok(),
                reply(answer.get("reply"))?,
            );
            let changed = writes && before.map(|before| essence(&before)) != Some(essence(&after));
            let mut value = after
                .as_map()
                .cloned()
                .unwrap_or_else(|| map! { "_output" => after });
            value.extend(writes.then(|| ("changed".into(), changed.into())));
            Ok(value)
        });
        let result = TargetResult::new(
            target,
            "task",
            &call.task.name,
            value.unwrap_or_else(|error| map! { "_error" => error.to_data() }),
        );
        if result.changed() {
            call.context.session.executor.note_change();
        }
        if !call.options.quiet {
            call.context
                .session
                .executor
                .listener
                .hear(Event::finished(&call.title(), &result));
        }
        result
    };
    Ok(call
        .targets
        .iter()
        .zip(writes)
        .zip(ask(requests))
        .map(conclude)
        .collect())
}

/// The body of a reply whose status is 2xx.
fn reply(answer: &Value) -> Result<Value> {
    let (status, text) = (
        answer.get("status").as_int().unwrap_or(0),
        answer.get("body").as_str().unwrap_or_default(),
    );
    let body = Value::from_json(text).unwrap_or_else(|_| text.into());
    if (200..300).contains(&status) {
        return Ok(body);
    }
    let why = body
        .get("message")
        .as_str()
        .map_or_else(|| format!("{text:.300}"), str::to_owned);
    Err(
        Error::new(REFUSED, format!("the API server answered {status}: {why}"))
            .detail("status", Value::Int(status))
            .detail("reason", body.get("reason")),
    )
}

/// An object, less the bookkeeping that a write which changes nothing may still touch.
fn essence(object: &Value) -> Value {
    let mut object = object.clone();
    if let Value::Map(map) = &mut object
        && let Some(Value::Map(metadata)) = map.get_mut("metadata")
    {
        metadata.retain(|key, _| key != "managedFields" && key != "resourceVersion");
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_would_narrow_a_deletion_is_never_dropped() {
        let named =
            Value::Map(map! { "verb" => "delete_collection", "kind" => "pods", "name" => "web" });
        assert!(
            request::build(&named, "", &[], false)
                .unwrap_err()
                .msg
                .contains("takes no name")
        );
        let misspelt = map! { "selector" => "app=web" };
        let refusal = legacy::translate("delete_core_v1_collection_namespaced_pod", &misspelt, &[])
            .unwrap_err();
        assert!(refusal.msg.contains("no parameter 'selector'"), "{refusal}");
    }

    #[test]
    fn an_old_deletion_may_repeat_its_name_as_metadata() {
        let is_refused = |metadata: &str| {
            let given = map! { "metadata" => metadata, "name" => "site", "namespace" => "shop" };
            let outcome = legacy::translate("delete_core_v1_namespaced_service", &given, &[]);
            outcome.is_err_and(|error| error.msg.contains("no parameter 'metadata'"))
        };
        assert!(
            !is_refused("{'name'=>'site'}") && !is_refused("{'name'=>'site'; 'namespace'=>'shop'}")
        );
        assert!(
            is_refused("{'name'=>'other'}")
                && is_refused("{'labels'=>{'app'=>'web'}}")
                && is_refused("site")
        );
    }
}
