//! What a run prints, and its exit code.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::support::Project;

#[test]
fn lines_are_streamed_while_the_step_runs_and_json_stays_valid() {
    let project = Project::demo();
    let code = "echo early; until [ -e seen ]; do sleep 0.05; done; printf late >&2";
    let mut child = project
        .command(&format!(
            "run command '{code}' -t n1 --stream --format json --timeout 60"
        ))
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "[n1] out: early");
    std::fs::write(project.path("seen"), "").unwrap();
    assert_eq!(lines.collect::<Vec<_>>(), ["[n1] err: late"]);
    crate::support::Run::from(child.wait_with_output().unwrap()).prints("early\n");

    let human = project.run("run command 'echo once' -t n1 --stream").stdout;
    assert!(
        human.starts_with("[n1] out: once\n") && human.matches("once").count() == 1,
        "{human}"
    );
}

#[test]
fn streaming_shows_no_secret() {
    let project = Project::demo()
        .file(
            "tasks/init.json",
            r#"{"parameters": {"key": {"type": "String", "sensitive": true}}}"#,
        )
        .file(
            "tasks/init.sh",
            r#"echo "using $PT_key" >&2; printf '{"_sensitive":\n"made-here"}'"#,
        );
    let run = project.run("run task demo key=given-here -t n1 --stream");
    run.exits(0)
        .says("[n1] err: using [redacted]")
        .never_says("given-here")
        .never_says("made-here");
}

#[test]
fn equal_answers_are_folded() {
    let inventory =
        "config: {transport: local}\ntargets: [{name: a}, {name: b}, {name: c}, {name: d}]\n";
    let code = "if mkdir first 2>/dev/null; then echo odd; else echo same; fi";
    let project = Project::demo().file("inventory.yaml", inventory);
    let run = project
        .with_steps(&format!(
            r#"run_command("{code}", t, #{{ _concurrency: 1 }})"#
        ))
        .run("run plan demo::steps -t all");
    assert_eq!(
        run.exits(0).stdout,
        "Finished on a:\n  odd\nFinished on b, c, d:\n  same\n"
    );
    // However far apart they finish.
    let run = Project::demo().run("run command 'sleep 1.1; echo same' -t all -c 1");
    assert!(
        run.exits(0)
            .stdout
            .starts_with("Finished on n1, n2:\n  same\nSuccessful on 2 targets"),
        "{}",
        run.stdout
    );
}

#[test]
fn control_characters_from_a_host_are_shown_and_never_obeyed() {
    let raw = "\u{1b}]0;title\u{7}\u{1b}[2J\r\u{8}\u{9b}1m\u{7f}";
    let change = json!({"resource": raw, "action": raw, "diff": raw});
    let error = json!({"msg": raw, "kind": raw, "details": {"hint": raw}});
    let project = Project::demo()
        .env("CLICOLOR_FORCE", 1)
        .file("raw", raw)
        .file("answer", json!({"changed": true, "changes": [change], raw: raw, "_output": raw, "_error": error}).to_string())
        .file("tasks/init.sh", "cat answer")
        .with_steps(r#"let all = run_task("demo", t, #{ _catch_errors: true }); print(all[0].message); fail_plan(all[0].error)"#);
    let lines = [
        "run command 'cat raw; cat raw >&2; false'",
        "run task demo",
        "run plan demo::steps",
    ];
    for line in lines {
        for flags in ["", "--stream -v", "--format json"] {
            let run = project.run(&format!("{line} -t n1 {flags} --log-level debug"));
            run.fails_with("]0;title");
            for control in [
                "\u{1b}]",
                "\u{1b}[2J",
                "\u{7}",
                "\r",
                "\u{8}",
                "\u{9b}",
                "\u{7f}",
            ] {
                run.never_says(control);
            }
        }
    }
}

#[test]
fn detailed_exit_codes_tell_whether_anything_changed() {
    let project = Project::demo().file("tasks/init.sh", r#"echo "{\"changed\": $PT_changed}""#);
    let cases = [
        ("task demo changed=false", 0),
        ("task demo changed=true", 2),
        ("command true", 2),
        ("command false", 1),
    ];
    for (line, status) in cases {
        project
            .run(&format!("run {line} -t n1 --detailed-exitcodes"))
            .exits(status);
    }
    project.run("run task demo changed=true -t n1").exits(0);
}

#[test]
fn an_implementation_for_another_platform_may_lack_its_helper_module() {
    let metadata = |requirement: &str| {
        let first = json!({"name": "a.rb", "requirements": [requirement], "files": ["helper/files/helper.rb"]});
        json!({"implementations": [first, {"name": "a.sh", "requirements": ["shell"]}]}).to_string()
    };
    let project = Project::demo()
        .file("tasks/a.rb", "")
        .file("tasks/a.sh", "echo shell");
    let project = project.file("tasks/a.json", metadata("puppet-agent"));
    project
        .json("run task demo::a -t n1")
        .exits(0)
        .answers(json!({"_output": "shell\n"}));
    project
        .file("tasks/a.json", metadata("shell"))
        .run("run task demo::a -t n1")
        .fails_with("helper/files/helper.rb");
}
