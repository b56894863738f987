//! Reads the status of a trial's pod.

use std::net::IpAddr;

use crate::base::value::Value;

/// The items of this kind in a list of objects.
pub fn of_kind<'a>(found: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    let items = found.get("items").items().iter();
    items.filter(move |item| item.get("kind").as_str() == Some(kind))
}

/// The state of the pod's container. For a pod that a kubelet refused, it is the pod's own status.
fn state(pod: &Value) -> &Value {
    let status = pod.get("status");
    for container in status.get("containerStatuses").items() {
        for (_, state) in container.get("state").entries() {
            if !state.get("reason").is_null() {
                return state;
            }
        }
    }
    status
}

/// Nothing until the pod is ready.
pub fn address(pod: &Value) -> Option<IpAddr> {
    let status = pod.get("status");
    let containers = status.get("containerStatuses").items();
    if !containers.iter().any(|it| it.get("ready").is_true()) {
        return None;
    }
    status.get("podIP").as_str()?.parse().ok()
}

pub fn is_starting(pod: &Value) -> bool {
    let reason = state(pod).get("reason").as_str();
    address(pod).is_none() && matches!(reason, None | Some("ContainerCreating"))
}

pub fn lacks_image(pod: &Value) -> bool {
    let reason = state(pod).get("reason").as_str();
    matches!(
        reason,
        Some("ErrImagePull" | "ImagePullBackOff" | "RegistryUnavailable")
    )
}

pub fn last_line(text: &str) -> &str {
    let mut lines = text.lines().map(str::trim);
    lines.rfind(|line| !line.is_empty()).unwrap_or("no answer")
}

/// What was seen of a pod that does not run, and the likely cause. `found` has the namespace's
/// events, and `seconds` is how long the pod was awaited.
pub fn why_not_running(pod: &Value, found: &Value, seconds: u64) -> (String, &'static str) {
    let mut evidence = state(pod);
    if is_starting(pod) {
        for event in of_kind(found, "Event") {
            let is_about_pod =
                event.get("involvedObject").get("name") == pod.get("metadata").get("name");
            if is_about_pod && event.get("type").as_str() == Some("Warning") {
                evidence = event;
            }
        }
    }
    let reason = evidence.get("reason").as_str().unwrap_or("Pending");
    let seen = match evidence.get("message").as_str() {
        Some(message) => format!("{reason}: {}", last_line(message)),
        None if is_starting(pod) => format!("still {reason} after {seconds} s"),
        None => reason.to_owned(),
    };
    (seen, likely_cause(reason))
}

/// `reason` is one of the API's fixed words.
fn likely_cause(reason: &str) -> &'static str {
    match reason {
        _ if reason.contains("Image") => {
            "set kubernetes::verify_image to an image with BusyBox that the node can pull"
        }
        "FailedCreatePodSandBox" | "NetworkNotReady" => {
            "the node's pod network or container runtime is broken"
        }
        "Pending" | "ContainerCreating" => {
            "`journalctl -u kubelet` on the node says why, or timeout is too short"
        }
        _ if reason.starts_with("OutOf") => "the node is full",
        _ => "the container runtime cannot run it, or kubernetes::verify_image has no BusyBox",
    }
}
