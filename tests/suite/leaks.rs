//! No secret gets out, in any format, log or record.

use crate::support::{Project, beside};

/// Runs the line in each format. Nothing that is printed or kept may hold `mark`.
#[track_caller]
fn keeps(project: &Project, line: &str, mark: &str) {
    for format in ["human", "human -v --stream", "json", "jsonl"] {
        project
            .run(&format!("{line} --format {format} --log-level debug"))
            .never_says(mark);
    }
    let kept = beside(
        project,
        "grep",
        &["-rs", mark, ".keelbolt", ".rerun.json", "run.log"],
    );
    assert_eq!(kept.stdout, "");
}

fn logging() -> Project {
    Project::demo().file(
        "bolt-project.yaml",
        "name: demo\nlog: {run.log: {level: debug}}",
    )
}

#[test]
fn a_sensitive_parameter_stays_out_of_a_tasks_error_whatever_its_form() {
    let task = r#"echo "using $PT_pw" >&2; echo "{\"_error\": {\"msg\": \"bad $PT_pw\", \"details\": {\"of\": \"$PT_pw\"}}}""#;
    let project = logging().file("tasks/init.sh", task).file(
        "tasks/init.json",
        r#"{"parameters": {"pw": {"sensitive": true}}}"#,
    );
    for secret in ["48151623", "plain-words", "-----dashes"] {
        project
            .run(&format!("run task demo pw={secret} -t n1"))
            .fails_with("bad [redacted]");
        keeps(
            &project,
            &format!("run task demo pw={secret} -t n1"),
            secret.trim_start_matches('-'),
        );
    }
}

#[test]
fn a_decrypted_value_stays_out_of_messages_errors_and_commands_however_it_is_quoted() {
    let mut project = logging();
    project.run("secret createkeys").exits(0);
    let sealed = project
        .run_with_input("secret encrypt -", "HIDDEN'i\"t\\s")
        .stdout;
    project = project.file("hiera/common.yaml", format!("pw: {sealed}"));
    let uses = [
        "out::message(pw)",
        "print(#{ a: pw })",
        r#"fail_plan("no", "a/b", #{ deep: [pw] })"#,
        r#"catch_errors(|| fail_plan("no", "a/b", #{ deep: [pw] }))"#,
        r#"run_command("true " + shell_quote(to_json(#{ password: pw })), "n1")"#,
        r#"run_command("sh -c " + shell_quote("echo " + shell_quote(pw) + "; false"), "n1")"#,
    ];
    for code in uses {
        project = project.file(
            "plans/init.rhai",
            format!(r#"fn plan() {{ let pw = lookup(get_target("n1"), "pw"); {code} }}"#),
        );
        project
            .run("run plan demo --format json")
            .says("[redacted]");
        keeps(&project, "run plan demo", "HIDDEN");
    }
}

#[test]
fn the_password_in_a_targets_name_is_never_printed_or_kept() {
    let project = logging().file("inventory.yaml", "targets: ['local://ann:HID%44EN@localhost']").file(
        "plans/init.rhai",
        r#"fn plan() { for t in get_targets("all") { print(`on ${t}`) } [get_targets("all"), run_command("true", "all").names] }"#,
    );
    for line in [
        "inventory show",
        "inventory show --detail",
        "run plan demo",
        "run command false -t all",
    ] {
        keeps(&project, line, "HID");
    }
    let again = project.file(
        "inventory.yaml",
        "targets: [{uri: 'local://ann:HID%44EN@localhost', vars: {own: 1}}]",
    );
    again
        .run("inventory show --rerun failure")
        .exits(0)
        .says("1 target, 0 of them ad hoc");
}

#[test]
fn a_stray_line_does_not_give_a_sensitive_answer_away() {
    let project = logging().file(
        "tasks/init.sh",
        r#"echo warning; echo '{"_sensitive": "HIDDEN"}'"#,
    );
    project.run("run task demo -t n1").exits(0).says("warning");
    keeps(&project, "run task demo -t n1", "HIDDEN");
}

#[test]
fn json_escapes_what_a_terminal_would_obey() {
    let (project, raw) = (Project::demo(), "a\u{9b}\u{202e}\u{200f}\u{2066}\u{7f}");
    for format in ["json", "jsonl"] {
        let run = project.run(&format!("run command 'echo {raw}' -t n1 --format {format}"));
        let record = project.run(&format!("history show last --format {format}"));
        for output in [run, record] {
            assert!(
                output
                    .says(r"a\u009b\u202e\u200f\u2066\u007f")
                    .stdout
                    .is_ascii()
            );
        }
    }
}
