//! `plan show --source` and `task show --source`.

use serde_json::json;

use crate::support::{Project, ROOT, Run, beside};

fn bundled(path: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

#[test]
fn a_bundled_file_is_printed_as_it_is() {
    let rows = [
        (
            "plan show kubernetes::cluster",
            "plans/kubernetes/cluster.rhai",
        ),
        ("plan show keelbolt::changes", "plans/keelbolt/changes.rhai"),
        ("task show package", "tasks/package/init.sh"),
        (
            "task show package --file init.json",
            "tasks/package/init.json",
        ),
        (
            "task show kubernetes::packages --file keelbolt/lib/converge.sh",
            "tasks/keelbolt/lib/converge.sh",
        ),
    ];
    for (line, path) in rows {
        let run = Project::empty().run(&format!("{line} --source"));
        assert_eq!(run.exits(0).stdout, bundled(path), "{line}");
    }
}

/// The shell creates each file empty, where it hides the bundled one, before keelbolt starts.
#[test]
fn a_copy_that_is_redirected_into_the_project_takes_the_place_of_the_bundled_one() {
    let script = "mkdir -p modules/facts/plans modules/facts/tasks
        keelbolt plan show facts --source >modules/facts/plans/init.rhai
        keelbolt task show facts --source --file init.json >modules/facts/tasks/init.json
        keelbolt task show facts --source >modules/facts/tasks/init.sh";
    let project = Project::demo();
    beside(&project, "sh", &["-ec", script]).exits(0);
    for (kind, file) in [
        ("plans", "init.rhai"),
        ("tasks", "init.json"),
        ("tasks", "init.sh"),
    ] {
        let copy = project.read(&format!("modules/facts/{kind}/{file}"));
        assert_eq!(copy, bundled(&format!("{kind}/facts/{file}")));
    }
    project.run("plan show facts").says("modules/facts");
    project.run("task show facts").says("modules/facts");
    project.run("run plan facts -t n1").exits(0);
}

#[test]
fn a_task_with_several_files_names_the_others_on_stderr() {
    let metadata = r#"{"implementations": [{"name": "two.sh"}, {"name": "two.py"}]}"#;
    let project = Project::demo()
        .file("tasks/two.json", metadata)
        .file("tasks/two.sh", "shell")
        .file("tasks/two.py", "python");
    let run = project.run("task show demo::two --source");
    assert_eq!(run.exits(0).stdout, "shell");
    assert_eq!(
        run.stderr,
        "note: demo::two also has two.py, two.json; print one with --file NAME\n"
    );
    let run = project.run("task show demo::two --source --file two.py");
    assert_eq!(run.exits(0).stdout, "python");
    assert_eq!(run.stderr, "");

    let files = json!([
        {"name": "two.sh", "content": "shell"},
        {"name": "two.py", "content": "python"},
        {"name": "two.json", "content": metadata},
    ]);
    project
        .json("task show demo::two --source")
        .includes(json!({"name": "demo::two", "files": files}));
}

#[test]
fn control_characters_reach_a_pipe_but_not_a_terminal() {
    let bytes = b"\xef\xbb\xbfecho '\x1b[31mred\xff'\r\n";
    let project = Project::demo().file("tasks/odd.sh", bytes);
    let line = "task show demo::odd --source";
    assert_eq!(project.command(line).output().unwrap().stdout, bytes);
    project
        .json(line)
        .includes(json!({"files": [{"content": null}]}));

    let screen = project.on_terminal(&format!("keelbolt {line}")).output();
    Run::from(screen.unwrap())
        .says(r"\u{1b}[31mred")
        .never_says("\x1b[31m");
}

#[test]
fn a_missing_or_wrong_name_prints_no_source() {
    let rows = [
        ("plan show --source", "required"),
        ("task show package --file init.json", "--source"),
        (
            "plan show kubernetes::clustr --source",
            "'kubernetes::cluster'",
        ),
        ("task show pakage --source", "'package'"),
        ("task show package --source --file x", "init.sh, init.json"),
    ];
    for (line, message) in rows {
        let run = Project::empty().run(line);
        assert_eq!(run.fails_with(message).stdout, "", "{line}");
    }
}
