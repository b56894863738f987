//! The plans that Bolt bundles too.

use serde_json::json;

use crate::support::Project;

#[test]
fn canary_spares_the_rest_if_the_first_fails() {
    let project = Project::demo();
    let results = project
        .json("run plan canary -t n1,n2 command='echo >>log; false'")
        .document();
    assert_eq!(
        results[1]["value"]["_error"]["kind"],
        "canary/skipped-target"
    );
    assert_eq!(project.read("log"), "\n");
    project
        .json("run plan canary -t n1,n2 command='echo >>log'")
        .exits(0);
    assert_eq!(project.read("log"), "\n\n\n");
    project
        .run("run plan canary -t n1")
        .fails_with("exactly one of");
}

#[test]
fn aggregate_groups_the_targets_by_their_answers() {
    let project = Project::demo();
    project
        .json("run plan aggregate::count -t n1,n2 command='printf a'")
        .includes(json!({"stdout": {"a": 2}, "exit_code": {"0": 2}}));
    project
        .json("run plan aggregate::targets -t n1,n2 command='printf a'")
        .includes(json!({"stdout": {"a": ["n1", "n2"]}}));
}

#[test]
fn facts_info_names_each_system() {
    let project = Project::demo();
    let os = project.json("run task facts -t n1").document()["items"][0]["value"]["os"].clone();
    let text = |pointer: &str| os.pointer(pointer).unwrap().as_str().unwrap();
    let expected = format!(
        "n1: {} {} ({})",
        text("/name"),
        text("/release/full"),
        text("/family")
    );
    project
        .json("run plan facts::info -t n1")
        .gives(json!([expected]));
}
