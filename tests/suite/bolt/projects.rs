//! Finding the project, its settings, and its modules.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::refused;
use crate::support::{Project, Run};

fn saying(word: &str) -> String {
    format!("#!/bin/sh\nprintf {word}\n")
}

#[test]
fn the_project_is_the_one_named_or_the_nearest_above() {
    let mut project = Project::empty()
        .file("bolt-project.yaml", "")
        .file("inventory.yaml", "targets: [top]");
    for folder in ["a", "b", "b/Boltdir", "c"] {
        project = project.file(&format!("{folder}/bolt-project.yaml"), "");
        project = project.file(
            &format!("{folder}/inventory.yaml"),
            format!("targets: [in-{}]", folder.replace('/', "-")),
        );
    }
    let project = project.file("a/deep/er/inventory.yaml", "targets: [not-a-project]");
    let project = project.file("../bare/inventory.yaml", "targets: [bare]");
    let rows = [
        ("", "", None, "top"),
        ("a/deep/er", "", None, "in-a"),
        ("b", "", None, "in-b-Boltdir"),
        ("a", "--project ../c", None, "in-c"),
        ("", "--project b", None, "in-b-Boltdir"),
        ("", "--project a", Some("c"), "in-c"),
        ("../bare", "", None, "bare"),
    ];
    for (folder, flags, variable, target) in rows {
        let mut command = project.command(&format!("inventory show --format json {flags}"));
        command
            .current_dir(project.path(folder))
            .envs(variable.map(|path| ("BOLT_PROJECT", path)));
        Run::from(command.output().unwrap()).includes(json!({"targets": [target]}));
    }
    refused(
        &project.json("group show --project absent"),
        "bolt/project-error",
        "absent",
    );
}

#[test]
fn a_project_that_anyone_can_write_needs_to_be_named() {
    let project = Project::demo();
    std::fs::set_permissions(project.path(""), std::fs::Permissions::from_mode(0o777)).unwrap();
    refused(
        &project.json("group show"),
        "bolt/world-writable-error",
        "BOLT_PROJECT",
    );
    project.env("BOLT_PROJECT", ".").run("group show").exits(0);
}

#[test]
fn settings_are_checked() {
    let rows = [
        ("name: My-Project", "bolt/validation-error", "lower-case"),
        ("concurrency: many", "bolt/validation-error", "concurrency"),
        ("format: xml", "bolt/validation-error", "format"),
        (
            "plugin-cache: {ttl: -1}",
            "bolt/validation-error",
            "plugin-cache",
        ),
        ("[a]", "bolt/file-error", "map"),
        ("name: [", "bolt/file-error", "line"),
    ];
    for (text, kind, words) in rows {
        refused(
            &Project::empty()
                .file("bolt-project.yaml", text)
                .json("group show"),
            kind,
            words,
        );
    }
    let project = Project::empty().file(
        "bolt-project.yaml",
        "colour: false\nanalytics: false\nmodules: []",
    );
    project
        .run("group show")
        .exits(0)
        .says("did you mean 'color'")
        .never_says("analytics");
}

#[test]
fn a_flag_beats_the_project_which_beats_the_defaults_file() {
    let defaults = "../home/.puppetlabs/etc/bolt/bolt-defaults.yaml";
    let project = Project::demo().file(defaults, "format: json\nsave-rerun: false\nname: Ignored");
    project
        .run("command run true -t n1")
        .includes(json!({"target_count": 1}));
    assert!(!project.path(".rerun.json").exists());
    let project = project.file(
        "bolt-project.yaml",
        "format: human\nsave-rerun: true\nrerunfile: last.json",
    );
    project
        .run("command run true -t n1")
        .exits(0)
        .never_says("target_count");
    assert!(project.read("last.json").contains("n1"));
    project.json("group show").includes(json!({"count": 1}));
}

#[test]
fn the_first_module_of_a_name_wins() {
    let rows = [
        ("", "", "modules"),
        ("name: m", "", "project"),
        ("modulepath: [site, modules]", "", "site"),
        ("modulepath: 'absent:site'", "", "site"),
        ("modulepath: absent", "", "managed"),
        ("modulepath: modules", "-m absent:site", "site"),
    ];
    for (settings, flags, winner) in rows {
        let project = Project::empty()
            .file("bolt-project.yaml", settings)
            .file("tasks/t.sh", saying("project"))
            .file("modules/m/tasks/t.sh", saying("modules"))
            .file("site/m/tasks/t.sh", saying("site"))
            .file(".modules/m/tasks/t.sh", saying("managed"));
        assert_eq!(
            project
                .json(&format!("task run m::t -t localhost {flags}"))
                .answer()["_output"],
            winner
        );
    }
}

#[test]
fn a_files_name_gives_the_tasks_name() {
    let mut project = Project::demo();
    for file in [
        "init.sh",
        "plain",
        "doc.sh",
        "doc.md",
        "doc.conf",
        "only.md",
        "sub/deep.sh",
        "Upper.sh",
    ] {
        project = project.file(&format!("modules/m/tasks/{file}"), saying(file));
    }
    for (name, file) in [
        ("m", "init.sh"),
        ("m::init", "init.sh"),
        ("m::plain", "plain"),
        ("m::doc", "doc.sh"),
    ] {
        assert_eq!(
            project.json(&format!("task run {name} -t n1")).answer()["_output"],
            file
        );
    }
    for name in ["m::only", "m::sub::deep", "m::Upper", "other"] {
        let failure = json!({"items": [], "_error": {"kind": "bolt/unknown-task"}});
        project
            .json(&format!("task run {name} -t n1"))
            .exits(1)
            .includes(failure);
    }
}

#[test]
fn a_file_is_a_path_or_else_in_a_module() {
    let project = ["files/a", "a", "scripts/b", "files/c"]
        .into_iter()
        .fold(Project::demo(), |project, file| {
            project.file(&format!("modules/m/{file}"), saying(file))
        })
        .file("m/c", saying("path"));
    for (reference, file) in [
        ("m/a", "files/a"),
        ("m/files/a", "files/a"),
        ("m/scripts/b", "scripts/b"),
        ("m/c", "path"),
    ] {
        assert_eq!(
            project
                .json(&format!("script run {reference} -t n1"))
                .answer()["stdout"],
            file
        );
    }
}
