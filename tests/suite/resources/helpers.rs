//! What plans have beside resources: patterns, digests, templates' helpers, and previews of uploads.

use serde_json::json;

use super::with_plan;
use crate::support::Project;

#[test]
fn patterns_and_digests() {
    let body = r#"[
        regex::matches("a\nport 80", `^port \d+$`), regex::find("v1.2", `(\d)\.(\d)(x)?`), regex::find("a", "b"),
        regex::find_all("a1 b2", `\w(\d)`), regex::replace("a1 b2", `(\w)(\d)`, `\2\1`),
        digest::sha256(sensitive("abc")), digest::sha1("abc"), digest::sha512("abc").sub_string(0, 8),
    ]"#;
    with_plan(Project::demo(), body)
        .json("run plan demo -t n1")
        .gives(json!([
            true,
            ["1.2", "1", "2", null],
            null,
            [["a1", "1"], ["b2", "2"]],
            "1a 2b",
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
            "a9993e364706816aba3e25717850c26c9cd0d89d",
            "ddaf35a1",
        ]));
    with_plan(Project::demo(), r#"regex::find("a", "(")"#)
        .run("run plan demo -t n1")
        .fails_with("not a regular expression");
}

#[test]
fn templates_have_helpers_and_keep_the_order_of_the_data() {
    let template = "{{join list \",\"}} {{default none 5}} {{default off 5}} {{indent}}\n{{#each map}}{{@key}} {{/each}}\ntop:\n{{indent (to_yaml map) 2}}\n";
    let body = r#"let data = lookup("site"); let copy = || data; data.map.added = 3; template("t.hbs", copy.call())"#;
    with_plan(Project::demo(), body)
        .file("t.hbs", template)
        .file(
            "hiera/common.yaml",
            "site: {list: [a, 1], 'off': false, indent: own, map: {zz: {kk: 1, bb: 2}, mm: 2}}",
        )
        .json("run plan demo -t n1")
        .gives(json!(
            "a,1 5 false own\nzz mm added \ntop:\n  zz:\n    kk: 1\n    bb: 2\n  mm: 2\n  added: 3\n"
        ));
    for (template, cause) in [
        ("{{join none \\\",\\\"}}", "no 'none'"),
        ("{{join 1}}", "join LIST"),
        ("{{default}}", "no 'default'"),
    ] {
        let body = format!("inline_template(\"{template}\", #{{}})");
        with_plan(Project::demo(), &body)
            .run("run plan demo -t n1")
            .fails_with(cause);
    }
}

#[test]
fn an_upload_has_a_preview_with_diffs_and_says_when_it_is_unchanged() {
    let project = Project::demo()
        .file("site/same", "same\n")
        .file("site/edited", "keep\nnew line\npassword: hunter2\n")
        .file("site/in/added", "added line\n")
        .file("site/tls", "-----BEGIN PRIVATE KEY-----\nhunter2\n")
        .file("out/same", "same\n")
        .file("out/edited", "keep\nhunter2\n");
    let out = project.path("out").display().to_string();
    let project = with_plan(
        project,
        &format!(r#"upload_file("site/.", "{out}", t); write_file("x", "{out}/x", t); ()"#),
    );
    for line in [
        "run plan demo".to_owned(),
        format!("file upload site/. {out}"),
    ] {
        project
            .run(&format!("{line} -t n1 --noop --detailed-exitcodes"))
            .exits(2)
            .says(&format!("update {out}/edited"))
            .says("+new line")
            .says("+added line")
            .never_says("/same")
            .never_says("hunter2");
    }
    assert!(!project.path("out/in").exists());
    project
        .run("run plan demo -t n1")
        .exits(0)
        .never_says("Unchanged");
    for flags in ["", "--noop"] {
        let run = project.run(&format!("run plan demo -t n1 --detailed-exitcodes {flags}"));
        assert_eq!(
            run.exits(0).stderr.matches("Unchanged: upload").count(),
            2,
            "{}",
            run.stderr
        );
    }
}
