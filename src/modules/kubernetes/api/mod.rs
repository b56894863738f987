//! The task `kubernetes::api`: any verb on any kind, sent by curl from the target.

mod discovery;
mod input;
pub mod legacy;
mod operation;
mod path;
mod reply;
mod request;

use ureq::http::Uri;

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Object, Value, map, secret};
use crate::engine::executor::event::Event;
use crate::engine::inventory::Target;
use crate::engine::plan::TaskCall;
use crate::engine::task::{ResultSet, TargetResult};
use crate::modules::kubernetes::hosts::Remote;
use crate::modules::kubernetes::observe::network::is_loopback;
use crate::modules::support::input::TaskInput;
use input::{Input, Job, Request};

/// Runs the script twice on each target. The first run learns what the server serves and reads the
/// body's file. The second sends the request.
pub fn run(remote: &Remote, call: &TaskCall) -> Result<ResultSet> {
    let given = parameters_of_targets(call)?;

    let mut discoveries = Vec::new();
    for parameters in &given {
        let file = request::body_file(parameters).map(str::to_owned);
        discoveries.push(Ok(Input::new(Job::Discover { file }, parameters)));
    }
    let discovered = run_script(remote, call, discoveries);

    let mut requests = Vec::new();
    let mut writes = Vec::new();
    for (parameters, found) in given.iter().zip(discovered) {
        let request = found.and_then(|found| build_request(call, parameters, &found));
        writes.push(request.as_ref().is_ok_and(Request::is_write));
        requests.push(request.map(|request| Input::new(Job::Request(request), parameters)));
    }
    let answers = run_script(remote, call, requests);

    let mut results = Vec::new();
    for (at, answer) in answers.into_iter().enumerate() {
        let value = answer.and_then(|answer| reply::task_value(&answer, writes[at]));
        results.push(report(call, &call.targets[at], value));
    }
    Ok(ResultSet::from_iter(results))
}

/// Checks each target's parameters against the task's, and marks the tokens as secrets.
fn parameters_of_targets(call: &TaskCall) -> Result<Vec<Value>> {
    let mut given = Vec::new();
    for at in 0..call.targets.len() {
        let parameters = call.task.bind(call.given(at).clone())?;
        given.push(Value::Map(parameters).reveal());
    }
    for parameters in &given {
        secret::remember_all(parameters.get("token"));
        refuse_token_in_the_clear(parameters)?;
    }
    Ok(given)
}

/// No API server speaks plain HTTP. Only a proxy on the target itself may be given a token that way.
fn refuse_token_in_the_clear(parameters: &Value) -> Result<()> {
    let url = parameters.get("kube_api").as_str().unwrap_or_default();
    let token = parameters.get("token").as_str().unwrap_or_default();
    if token.is_empty() || !url.starts_with("http://") {
        return Ok(());
    }
    let uri = url.parse::<Uri>().unwrap_or_default();
    if is_loopback(uri.host().unwrap_or_default().trim_matches(['[', ']'])) {
        return Ok(());
    }
    let error = Error::usage("kube_api starts with http://, so the token would not be encrypted");
    Err(error.hint("write https://, and give ca_file if the server has its own CA"))
}

/// Runs the script on each target that has an input, and returns an answer for every target, in
/// order. A target whose input is an error is not reached, and has that error as its answer.
fn run_script(remote: &Remote, call: &TaskCall, inputs: Vec<Result<Input>>) -> Vec<Result<Value>> {
    let mut ready = Vec::new();
    for (target, input) in call.targets.iter().zip(&inputs) {
        if let Ok(input) = input {
            ready.push((target.clone(), input.to_map()));
        }
    }
    let options = call.options.clone().for_query(call.options.limits);
    let results = remote.run_task(call.task, ready, false, &options);

    let mut results = results.iter();
    let mut answers = Vec::new();
    for input in inputs {
        match input {
            Ok(_) => answers.push(answer_of(results.next())),
            Err(error) => answers.push(Err(error)),
        }
    }
    answers
}

fn answer_of(result: Option<&TargetResult>) -> Result<Value> {
    let Some(result) = result else {
        return Err(Error::interrupted());
    };
    match result.error() {
        Some(error) => Err(error),
        None => Ok((*result.value).clone()),
    }
}

/// Builds one target's request from its parameters, and from what its first run found.
fn build_request(call: &TaskCall, parameters: &Value, found: &Value) -> Result<Request> {
    let core = reply::body(found.get("core"))?;
    let groups = reply::body(found.get("groups"))?;
    let resources = discovery::read(&[core, groups]);
    let mut parameters = parameters.clone();
    if let Some(operation) = legacy::operation(&call.task.name) {
        parameters = legacy::translate(operation, &parameters.to_map(), &resources)?.into();
    }
    let file = found.get("file").as_str().unwrap_or_default();
    request::build(&parameters, file, &resources, call.noop)
}

/// Makes a target's result, and tells the listener of it. The executor has told it nothing, since
/// the script ran quietly.
fn report(call: &TaskCall, target: &Target, value: Result<Map>) -> TargetResult {
    let value = value.unwrap_or_else(|error| map! { "_error" => error.to_data() });
    let result = TargetResult::new(target, "task", &call.task.name, value);
    let executor = &call.context.session.executor;
    if result.changed() {
        executor.note_change();
    }
    if !call.options.quiet {
        executor
            .listener
            .hear(Event::finished(&call.title(), &result));
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_leaves_the_target_only_with_tls() {
        let is_refused = |url: &str, token: Option<&str>| {
            let parameters = map! { "kube_api" => url, "token" => token };
            refuse_token_in_the_clear(&parameters.into()).is_err()
        };
        assert!(is_refused("http://10.0.0.1:6443", Some("abc")));
        assert!(is_refused("http://localhost@api.example.com", Some("abc")));
        assert!(!is_refused("https://10.0.0.1:6443", Some("abc")));
        assert!(!is_refused("http://10.0.0.1:8001", None));
        assert!(!is_refused("http://localhost:8001", Some("abc")));
        assert!(!is_refused("http://[::1]:8001/", Some("abc")));
    }

    #[test]
    fn what_would_narrow_a_deletion_is_never_dropped() {
        let named =
            Value::Map(map! { "verb" => "delete_collection", "kind" => "pods", "name" => "web" });
        let outcome = request::build(&named, "", &[], false);
        assert!(outcome.is_err_and(|error| error.msg.contains("takes no name")));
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
        assert!(!is_refused("{'name'=>'site'}"));
        assert!(!is_refused("{'name'=>'site'; 'namespace'=>'shop'}"));
        assert!(is_refused("{'name'=>'other'}"));
        assert!(is_refused("{'labels'=>{'app'=>'web'}}"));
        assert!(is_refused("site"));
    }
}
