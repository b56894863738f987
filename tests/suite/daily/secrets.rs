//! `secret edit` and `secret rekey`.

use serde_json::json;

use crate::support::{Project, beside};

const DATA: &str = "hiera/common.yaml";

/// A project whose data has the secrets `first` and `second`.
fn with_secrets() -> Project {
    let project = Project::demo();
    project.run("secret createkeys").exits(0);
    let token = |text: &str| {
        project
            .run(&format!("secret encrypt {text}"))
            .exits(0)
            .stdout
            .clone()
    };
    let data = format!(
        "# Ours.\nfirst: {}second: >\n  {}",
        token("hunter2"),
        token("swordfish")
    );
    project.file(DATA, data)
}

fn value_of(project: &Project, key: &str) -> String {
    let value = project
        .json(&format!("lookup {key} --node n1 --reveal"))
        .exits(0)
        .document();
    value.as_str().unwrap().trim().to_owned()
}

fn edited_by(project: Project, script: &str) -> Project {
    let copies = project.path("../copies");
    std::fs::create_dir_all(&copies).unwrap();
    project
        .executable("bin/editor", &format!("#!/bin/sh\n{script}\n"))
        .env("EDITOR", "editor")
        .env("XDG_RUNTIME_DIR", copies.display())
}

#[test]
fn an_edit_encrypts_what_is_new_and_leaves_the_rest_as_it_was() {
    let script = r#"grep -qF 'first: DEC::PKCS7[hunter2]!' "$1" || exit 1
        sed -i s/swordfish/marlin/ "$1"; printf 'third: dec(7)::pkcs7[a: "b]!\r\n' >>"$1""#;
    let project = edited_by(with_secrets(), script);
    let before = project.read(DATA);
    project
        .run(&format!("secret edit {DATA}"))
        .exits(0)
        .never_says("marlin");
    let after = project.read(DATA);
    assert_eq!(
        Vec::from_iter(after.lines().take(2)),
        Vec::from_iter(before.lines().take(2))
    );
    assert!(
        !after.contains("marlin") && !after.to_lowercase().contains("dec("),
        "{after}"
    );
    let values = ["first", "second", "third"].map(|key| value_of(&project, key));
    assert_eq!(values, ["hunter2", "marlin", "a: \"b"]);
    assert_eq!(project.path("../copies").read_dir().unwrap().count(), 0);
}

#[test]
fn an_edit_that_went_wrong_saves_nothing() {
    let rows = [
        ("sed -i s/hunter2/x/ \"$1\"; exit 1", "nothing is saved"),
        (
            "sed -i 's/hunter2]!/hunter2]/' \"$1\"",
            "line 2: a DEC::PKCS7[ has no ]!",
        ),
        ("echo 'a: [' >>\"$1\"", "common.yaml"),
    ];
    let mut project = with_secrets();
    let before = project.read(DATA);
    for (script, cause) in rows {
        project = edited_by(project, script);
        project
            .run(&format!("secret edit {DATA}"))
            .fails_with(cause)
            .never_says("hunter2");
        assert_eq!(project.read(DATA), before);
        assert_eq!(project.path("../copies").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_new_key_opens_every_value_and_the_old_one_stays_out_of_git() {
    let project = with_secrets();
    let token = project.run("secret encrypt in-the-inventory").stdout;
    let foreign = with_secrets().read(DATA);
    let project = project
        .file(
            "inventory.yaml",
            format!(
                "targets: [n1]\nvars:\n  word:\n    _plugin: pkcs7\n    encrypted_value: {token}"
            ),
        )
        .file("notes/other.yaml", &foreign);
    let old_key = project.read("keys/private_key.pkcs7.pem");
    project
        .run("secret rekey")
        .exits(0)
        .says("Encrypted 3 values")
        .says("other.yaml has a value");

    assert_ne!(project.read("keys/private_key.pkcs7.pem"), old_key);
    assert_eq!(value_of(&project, "second"), "swordfish");
    let new_token = project
        .read("inventory.yaml")
        .rsplit(' ')
        .next()
        .unwrap()
        .to_owned();
    project
        .json(&format!("secret decrypt {new_token}"))
        .gives(json!("in-the-inventory"));
    project
        .run(&format!("secret decrypt {token}"))
        .fails_with("another key");
    assert_eq!(project.read("notes/other.yaml"), foreign);
    let tracked = beside(
        &project,
        "sh",
        &[
            "-c",
            "git init -q && git add -A && git ls-files keys && cat keys/retired/*.pem",
        ],
    );
    assert_eq!(
        tracked.exits(0).stdout,
        format!("keys/public_key.pkcs7.pem\n{old_key}")
    );
}

#[test]
fn a_rekey_that_was_cut_short_is_finished_by_the_next() {
    let project = with_secrets();
    // The first run got as far as one of two files.
    let next = with_secrets();
    let project = project
        .file(
            "hiera/nodes/n1.yaml",
            next.read(DATA)
                .replace("first", "third")
                .replace("second", "fourth"),
        )
        .file(
            "keys/next/private_key.pkcs7.pem",
            next.read("keys/private_key.pkcs7.pem"),
        )
        .file(
            "keys/next/public_key.pkcs7.pem",
            next.read("keys/public_key.pkcs7.pem"),
        );
    project.run("secret rekey").exits(0).never_says("warning");
    assert_eq!(
        [value_of(&project, "first"), value_of(&project, "third")],
        ["hunter2"; 2]
    );
    assert!(!project.path("keys/next").exists());
}
