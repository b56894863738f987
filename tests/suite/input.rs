//! Files as people save them, and files that are past a limit.

use serde_json::json;

use crate::support::Project;

const FILES: [(&str, &str); 8] = [
    ("bolt-project.yaml", "name: demo\n"),
    (
        "inventory.yaml",
        "# Zürich\nconfig: {transport: local}\ntargets:\n  - name: n1\n    vars: {site: Zürich}\n",
    ),
    ("hosts", "# Zürich\nn1\n"),
    ("hiera/common.yaml", "word: café in %{site}\nother: 1\n"),
    (
        "tasks/init.json",
        "{\n  \"description\": \"Grüßt\",\n  \"parameters\": {\"word\": {\"type\": \"String\"}}\n}\n",
    ),
    (
        "tasks/init.sh",
        "#!/bin/sh\nif true; then\n  printf %s \"$PT_word\"\nfi\n",
    ),
    (
        "plans/init.rhai",
        "//! parameters:\n//!   targets: {type: TargetSpec}\nfn plan(params) {\n  run_task(\"demo\", params.targets, #{ word: \"é\" })[0].message\n}\n",
    ),
    (
        "env",
        "# Zürich\nOS=debian\nVERSION=1.34.3\nETCD_INITIAL_CLUSTER=a:10.0.0.1\n",
    ),
];

#[test]
fn a_project_gives_the_same_however_it_was_saved() {
    let ways: [fn(&str, &str) -> String; 5] = [
        |_, text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |_, text| text.replace('\n', "\n\n"),
        |_, text| text.replace('\n', " \t\n"),
        |_, text| text.trim_end().into(),
        |name, text| {
            if name.ends_with(".yaml") {
                text.into()
            } else {
                text.replace("\n  ", "\n\t")
            }
        },
    ];
    for way in ways {
        let project = FILES
            .iter()
            .fold(Project::empty(), |project, (name, text)| {
                project.file(name, way(name, text))
            });
        project.json("run plan demo -t @hosts").gives(json!("é"));
        project
            .json("lookup word --node n1")
            .gives(json!("café in Zürich"));
        project.run("kubetool --env-file env --out made").exits(0);
        let made: serde_json::Value =
            serde_yaml::from_str(&project.read("made/Debian.yaml")).unwrap();
        assert_eq!(made["kubernetes::kubernetes_version"], "1.34.3");
    }
}

#[test]
fn what_cannot_be_read_is_named_with_its_line_and_cause() {
    let project = Project::demo().file("hiera/common.yaml", "a:\n\tb: 1\n");
    project
        .run("lookup a --node n1")
        .fails_with("common.yaml: line 2")
        .says("tab");
    project
        .file("hiera/common.yaml", b"a: caf\xe9\n")
        .run("lookup a --node n1")
        .fails_with("common.yaml")
        .says("UTF-8");
}

#[test]
fn data_past_a_limit_is_refused_by_its_name() {
    let chain = |count: usize, link: fn(usize) -> String| {
        (0..count)
            .map(|at| format!("k{at}: {}\n", link(at + 1)))
            .collect::<String>()
            + &format!("k{count}: end\n")
    };
    let rows = [
        ("#".repeat((64 << 20) + 1), "64 MiB"),
        (
            format!("k0: {}{}", "[".repeat(101), "]".repeat(101)),
            "more than 100 levels",
        ),
        (
            chain(40, |next| format!("\"%{{lookup('k{next}')}}\"")),
            "more than 32",
        ),
        (
            chain(5, |next| {
                format!("\"%{{lookup('k{next}')}}%{{lookup('k{next}')}}\"")
            })
            .replace("end", &"x".repeat(1 << 20)),
            "more than 16 MiB",
        ),
        (
            chain(25, |next| {
                format!("[\"%{{alias('k{next}')}}\", \"%{{alias('k{next}')}}\"]")
            }),
            "more than 1000000 values",
        ),
    ];
    for (data, limit) in rows {
        Project::demo()
            .file("hiera/common.yaml", data)
            .run("lookup k0 --node n1")
            .fails_with(limit);
    }
}

#[test]
fn groups_and_types_past_a_limit_are_refused_by_its_name() {
    let groups = (0..49).fold(String::from("[]"), |inner, at| {
        format!("[{{name: g{at}, groups: {inner}}}]")
    });
    Project::demo()
        .file("inventory.yaml", format!("groups: {groups}"))
        .run("group show")
        .fails_with("more than 48");
    let kind = format!("{}String{}", "Array[".repeat(33), "]".repeat(33));
    let project = Project::demo().file("tasks/init.sh", "true");
    let project = project.file(
        "tasks/init.json",
        json!({"parameters": {"a": {"type": kind}}}).to_string(),
    );
    project
        .run("run task demo -t n1")
        .fails_with("more than 32 levels");
}
