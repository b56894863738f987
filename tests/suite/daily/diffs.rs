//! What the bundled tasks' library shows of a file that it changes.

use serde_json::json;

use crate::support::{Project, Run};

const METADATA: &str = r#"{
  "supports_noop": true, "files": ["keelbolt/lib/converge.sh", "keelbolt/lib/converge/"],
  "extensions": {"keelbolt": {"shell_input": true}},
  "parameters": {"folder": {"type": "String"}, "content": {"type": "String"},
    "whole": {"type": "Boolean"}, "word": {"type": "Optional[String]", "sensitive": true}}
}"#;

const TASK: &str = r#"#!/bin/sh
. "${0%/*}/../../keelbolt/lib/converge.sh"
state=$PT_folder/state PATH=$PT_folder/bin:$PATH
ensure_file "$PT_folder/file" "$PT_content" 600 '' "$PT_whole"
"#;

fn site() -> Project {
    Project::demo()
        .file("tasks/write.json", METADATA)
        .executable("tasks/write.sh", TASK)
}

/// Writes the file, with `word` as the one secret that the run knows. With `whole`, all the file
/// is secret.
fn run(project: &Project, content: &str, word: Option<&str>, whole: bool, flags: &str) -> Run {
    let parameters =
        json!({"folder": project.path(""), "content": content, "word": word, "whole": whole});
    std::fs::write(project.path("parameters.json"), parameters.to_string()).unwrap();
    let run = project.run(&format!(
        "run task demo::write -t n1 --params @parameters.json {flags}"
    ));
    run.exits(0);
    run
}

fn write(project: &Project, content: &str, word: Option<&str>) -> Run {
    run(project, content, word, false, "")
}

/// The change shows the text `shown` and never `hidden`, in a preview and in a run, in each format.
#[track_caller]
fn changes_to(project: &Project, content: &str, word: Option<&str>, shown: &str, hidden: &str) {
    for flags in [
        "--noop",
        "--noop --format json",
        "--noop --format jsonl",
        "--verbose --log-level trace",
    ] {
        run(project, content, word, false, flags)
            .says(shown)
            .never_says(hidden);
    }
    assert_eq!(project.read("file"), content);
}

#[test]
fn a_secret_that_comes_is_rotated_or_goes_is_never_shown() {
    let project = site();
    write(&project, "- --key=plain-first\n- --ttl=1h\n", None);
    changes_to(
        &project,
        "- --key=first-word\n- --ttl=2h\n",
        Some("first-word"),
        "+- --ttl=2h",
        "first",
    );
    changes_to(
        &project,
        "- --key=other-word\n- --ttl=2h\n",
        Some("other-word"),
        "-- --key=[redacted]",
        "-word",
    );
    changes_to(
        &project,
        "- --ttl=2h\n",
        None,
        "-- --key=[redacted]",
        "-word",
    );
}

#[test]
fn a_file_that_stops_being_secret_does_not_show_what_it_held() {
    let project = site();
    run(
        &project,
        "[header]\nlogin = 'Basic dXNlcg=='\n",
        None,
        true,
        "",
    );
    changes_to(
        &project,
        "[header]\n",
        None,
        "-login = [redacted]",
        "dXNlcg",
    );
}

#[test]
fn what_was_on_the_host_or_was_added_by_hand_is_not_shown() {
    let project = site().file("file", "auth = 'sesame'\nsesame==\n# sesame\nversion = 1\n");
    changes_to(&project, "version = 2\n", None, "-version = 1", "sesame");
    let project = project.file("file", "version = 2\nauth = 'sesame'\n");
    changes_to(
        &project,
        "version = 2\n",
        None,
        "-auth = [redacted]",
        "sesame",
    );
}

#[test]
fn a_value_that_the_data_comes_to_mark_stays_hidden_when_it_goes() {
    let project = site();
    write(&project, "key: sesame\n", None);
    write(&project, "key: sesame\n", Some("sesame")).says("mark as secret");
    write(&project, "key: sesame\n", Some("sesame")).says("no changes");
    changes_to(&project, "other: 1\n", None, "-key: [redacted]", "sesame");
}

#[test]
fn a_secret_is_known_however_the_file_quotes_or_folds_it() {
    let rows = [
        ("ses$ame", "ARGS=\"--key=ses\\$ame\"\nnext: line\n"),
        (
            "it's sesame 100%",
            "key: 'it''s sesame 100%%'\nnext: line\n",
        ),
        (
            "open the sesame door",
            "key: open the\n  sesame door\nnext: line\n",
        ),
    ];
    for (word, content) in rows {
        changes_to(&site(), content, Some(word), "+next: line", "ame ");
        run(&site(), content, Some(word), false, "--noop")
            .says("[redacted]")
            .never_says("$ame")
            .never_says("door");
    }
}

#[test]
fn a_password_that_nothing_marks_is_known_by_its_place() {
    let project = site();
    let content = |word: &str| {
        format!(
            "deb https://me:{word}@m.test/ /\n- --client-secret={word}\n\
             - name: db-password\n  value: {word}\n"
        )
    };
    changes_to(
        &project,
        &content("sesame1"),
        None,
        "+deb https://[redacted]@m.test/ /",
        "sesame",
    );
    changes_to(
        &project,
        &content("sesame2"),
        None,
        "-deb https://[redacted]@m.test/ /",
        "sesame",
    );
}

#[test]
fn an_ordinary_change_of_our_own_file_is_shown_whole() {
    let project = site();
    write(&project, "image: pause:3.9\n# a remark\n", None);
    let preview = run(
        &project,
        "image: pause:3.10\n",
        Some("unrelated"),
        false,
        "--noop",
    );
    preview
        .says("-image: pause:3.9")
        .says("-# a remark")
        .says("+image: pause:3.10")
        .never_says("redacted");
}

#[test]
fn a_file_that_is_right_already_becomes_our_own() {
    let project = site().file("file", "image: pause:3.9\n");
    write(&project, "image: pause:3.9\n", None);
    run(&project, "image: pause:3.10\n", None, false, "--noop").says("-image: pause:3.9");
}

#[test]
fn only_the_written_file_is_synced() {
    // The sync of uutils syncs every filesystem unless it is given -d or -f.
    let project = site().executable("bin/sync", "#!/bin/sh\necho \"$1\" >\"${0%/*}/synced\"\n");
    write(&project, "text\n", None);
    assert_eq!(project.read("bin/synced"), "-d\n");
}
