//! A cloud that is busy, forgetful or badly set up.

use serde_json::json;

use super::mock::{Fault, Mock};
use crate::support::Project;

const LOGIN: &str = "POST /v3/auth/tokens";
const SERVERS: &str = "GET /compute/v2.1/servers/detail";
const NEW_SERVER: &str = "POST /compute/v2.1/servers";

fn project(mock: &Mock) -> Project {
    Project::with_settings(&[]).logging_in_at(&mock.url)
}

fn unauthorized() -> Fault {
    let body = json!({"error": {"code": 401, "title": "Unauthorized", "message": "The request requires authentication."}});
    Fault::Answer(401, String::new(), body)
}

const SCALE_TOO_LARGE: &str =
    "run plan openstack::scale amount=+1 bootstrap=false --set openstack::flavor=huge";

#[test]
fn a_token_that_has_expired_is_replaced_once() {
    let mock = Mock::failing(|request, _| {
        (request.headers.get("x-auth-token")? == "token-1").then(unauthorized)
    });
    project(&mock)
        .run("run plan openstack::up bootstrap=false --log-level trace")
        .exits(0)
        .never_says("token-2");
    assert_eq!(mock.requests(LOGIN).len(), 2);

    let mock = Mock::failing(|request, _| (request.line == SERVERS).then(unauthorized));
    project(&mock)
        .up()
        .fails_with("401 Unauthorized: The request requires authentication.");
    assert_eq!(mock.requests(SERVERS).len(), 2);
}

#[test]
fn a_busy_service_is_asked_again_when_it_says() {
    let busy = |status, seconds: u32| {
        Fault::Answer(
            status,
            format!("Retry-After: {seconds}\r\n"),
            json!("<h1>Busy</h1>"),
        )
    };
    let mock = Mock::failing(
        move |request, earlier| match (request.line.as_str(), earlier) {
            (LOGIN, 0) => Some(busy(503, 0)),
            (SERVERS, 0) => Some(busy(429, 1)),
            _ => None,
        },
    );
    project(&mock)
        .run("run plan openstack::down --log-level info")
        .exits(0)
        .says("again in 0 s")
        .says("again in 1 s");

    for (seconds, attempts) in [(0, 6), (3600, 1)] {
        let mock =
            Mock::failing(move |request, _| (request.line == SERVERS).then(|| busy(503, seconds)));
        project(&mock)
            .up()
            .fails_with("503 Service Unavailable")
            .says("busy or down")
            .never_says("<h1>");
        assert_eq!(
            (
                mock.requests(SERVERS).len(),
                mock.requests("POST /network").len()
            ),
            (attempts, 0)
        );
    }
}

#[test]
fn a_creation_whose_answer_is_lost_is_not_repeated_and_one_that_never_happened_is() {
    let mock = Mock::failing(|request, earlier| match (request.line.as_str(), earlier) {
        (
            NEW_SERVER | "POST /network/v2.0/floatingips" | "POST /network/v2.0/security-groups",
            0,
        ) => Some(Fault::HangUp),
        ("POST /network/v2.0/ports", 0) => Some(Fault::Answer(502, String::new(), json!({}))),
        _ => None,
    });
    project(&mock).up().exits(0);
    // One port is the router's.
    assert_eq!(
        ["servers", "ports", "floatingips", "security_groups"].map(|kind| mock.all(kind).len()),
        [2, 3, 1, 1]
    );
    assert_eq!(
        mock.all("floatingips")[0]["tags"].as_array().unwrap()[..2],
        ["keelbolt-cluster=kubernetes", "keelbolt-part=entrance"]
    );
}

#[test]
fn the_token_follows_neither_a_link_nor_a_redirect_to_another_host() {
    let elsewhere = Mock::start();
    let url = elsewhere.url.clone();
    let mock = Mock::failing(move |request, _| {
        let page = json!({"images": [], "next": "/v2/images?marker=m&name=eq%3Ablank"});
        let links = json!({"flavors": [], "flavors_links": [{"rel": "next", "href": format!("{url}/flavors?marker=m")}]});
        match request.line.as_str() {
            _ if request.query.contains("marker=m") => None,
            "GET /image/v2/images" => Some(Fault::Answer(200, String::new(), page)),
            "GET /compute/v2.1/flavors/detail" => Some(Fault::Answer(200, String::new(), links)),
            _ => None,
        }
    });
    project(&mock).up().exits(0);
    let location = format!("Location: {}\r\n", elsewhere.url);
    let mock = Mock::failing(move |request, _| {
        (request.line == SERVERS).then(|| Fault::Answer(302, location.clone(), json!({})))
    });
    project(&mock)
        .up()
        .fails_with("redirects are not followed")
        .says(&elsewhere.url);
    assert!(elsewhere.requests("").is_empty());
}

#[test]
fn a_list_that_is_unreadable_or_endless_is_never_taken_for_an_empty_one() {
    let endless =
        json!({"servers": [], "servers_links": [{"rel": "next", "href": "/servers?marker=m"}]});
    for (body, why) in [
        (json!({"versions": []}), "has no list of servers"),
        (endless, "its pages never end"),
    ] {
        let mock = Mock::failing(move |request, _| {
            (request.line == SERVERS).then(|| Fault::Answer(200, String::new(), body.clone()))
        });
        project(&mock).up().fails_with(why);
        assert!(mock.requests("POST /network").is_empty());
    }
}

#[test]
fn a_cloud_that_ignores_the_filter_on_tags_loses_no_strangers_server() {
    let servers = json!({"servers": [
        {"id": "a", "name": "kubernetes-worker-1", "status": "ACTIVE"},
        {"id": "b", "name": "kubernetes-worker-2", "tags": ["keelbolt-cluster=kubernetes2", "keelbolt-part=worker-2"]},
    ]});
    let mock = Mock::failing(move |request, _| {
        (request.line == SERVERS).then(|| Fault::Answer(200, String::new(), servers.clone()))
    });
    project(&mock)
        .run("run plan openstack::down --yes")
        .exits(0)
        .says("nothing to change");
    assert_eq!(
        mock.requests(SERVERS)[0].headers["openstack-api-version"],
        "compute 2.52"
    );
}

#[test]
fn a_refusal_gives_its_request_id_and_not_the_user_data_that_it_quotes() {
    let mock = Mock::failing(|request, _| {
        let body = json!({"badRequest": {"code": 400, "message": format!("Invalid input. Value: {}", request.body)}});
        (request.line == NEW_SERVER)
            .then(|| Fault::Answer(400, "X-Openstack-Request-Id: req-7\r\n".into(), body))
    });
    let run = project(&mock).run("run plan openstack::up bootstrap=false --log-level trace");
    let sent = mock.requests(NEW_SERVER)[0].body["server"]["user_data"]
        .as_str()
        .unwrap()
        .to_owned();
    run.fails_with("cannot create server kubernetes-worker-1")
        .says("Invalid input")
        .says("req-7")
        .never_says(&sent[..40]);
}

#[test]
fn a_server_that_never_starts_ends_the_wait() {
    let mock = Mock::start();
    let project = Project::built_in(&mock);
    mock.change(|cloud| cloud.named("servers", "worker-1")["status"] = "BUILD".into());
    project
        .run("run plan openstack::up bootstrap=false --set openstack::wait_timeout=1")
        .fails_with("gave up after 1 s waiting for kubernetes-worker-1 to start");
}

#[test]
fn a_server_that_fails_to_start_is_replaced_once_and_then_reported_with_its_fault() {
    let mock = Mock::start();
    Project::built_in(&mock)
        .run(&format!("{SCALE_TOO_LARGE} confirm=false"))
        .fails_with("kubernetes-worker-3 failed to start: No valid host was found.");
    assert_eq!(mock.requests("DELETE").len(), 1);
}

#[test]
fn a_server_that_fails_to_start_during_the_run_is_listed_and_asked_about() {
    let mock = Mock::start();
    Project::built_in(&mock)
        .run(SCALE_TOO_LARGE)
        .fails_with("give --yes")
        .says("(region one) is to lose these:")
        .says("kubernetes-worker-3 failed to start: No valid host was found.");
    assert!(mock.requests("DELETE").is_empty());
}
