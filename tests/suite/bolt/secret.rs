//! `secret createkeys`, `encrypt` and `decrypt`, checked against OpenSSL.

use serde_json::json;

use super::{detail, openssl, openssl_keys, openssl_token, refused};
use crate::support::Project;

fn with_keys() -> Project {
    let project = Project::demo();
    project.run("secret createkeys").exits(0);
    project
}

#[test]
fn openssl_and_keelbolt_open_each_others_values() {
    let pairs = [
        (with_keys(), "BEGIN PRIVATE KEY"),
        (
            openssl_keys(Project::demo(), "genrsa -traditional"),
            "BEGIN RSA PRIVATE KEY",
        ),
        (openssl_keys(Project::demo(), "genrsa"), "BEGIN PRIVATE KEY"),
    ];
    for (project, heading) in pairs {
        assert!(project.read("keys/private_key.pkcs7.pem").contains(heading));
        for text in [
            "hunter2",
            "sixteen bytes ok",
            "two\nlines, \u{e9}\u{1f511}",
            &"long ".repeat(900),
        ] {
            let token = project
                .run_with_input("secret encrypt -", text)
                .exits(0)
                .stdout
                .clone();
            let encoded = token
                .strip_prefix("ENC[PKCS7,")
                .unwrap()
                .strip_suffix("]\n")
                .unwrap();
            let der = openssl(&project, "base64 -d -A", encoded.as_bytes());
            let open = "smime -decrypt -inform DER -inkey keys/private_key.pkcs7.pem -recip keys/public_key.pkcs7.pem";
            assert_eq!(openssl(&project, open, &der), text.as_bytes());
            project
                .json(&format!(
                    "secret decrypt '{}'",
                    openssl_token(&project, text)
                ))
                .gives(json!(text));
        }
    }
}

#[test]
fn a_text_comes_back_as_it_went_in() {
    let project = with_keys();
    let rows = [
        ("@file", "", "@file"),
        ("''", "", ""),
        ("-- -x", "", "-x"),
        ("-", "a\n", "a"),
        ("-", "a\n\r\n", "a\n"),
    ];
    for (word, input, text) in rows {
        let token = project
            .run_with_input(&format!("secret encrypt {word}"), input)
            .exits(0)
            .stdout
            .clone();
        assert_eq!(
            project
                .run_with_input("secret decrypt -", &token)
                .exits(0)
                .stdout,
            format!("{text}\n")
        );
    }
}

#[test]
fn keys_are_private_and_replaced_only_by_force() {
    let project = with_keys();
    let (key, token) = (
        project.read("keys/private_key.pkcs7.pem"),
        openssl_token(&project, "old"),
    );
    assert_eq!(project.mode("keys/private_key.pkcs7.pem"), 0o600);
    project.run("secret createkeys").fails_with("--force");
    assert_eq!(project.read("keys/private_key.pkcs7.pem"), key);
    project
        .run("--force secret createkeys")
        .exits(0)
        .says("keys/public_key.pkcs7.pem");
    refused(
        &project.json(&format!("secret decrypt {token}")),
        "bolt/plugin-error",
        "another key",
    );
}

#[test]
fn the_project_says_where_the_keys_are_for_inventories_and_data_too() {
    let settings =
        "plugins: {pkcs7: {private_key: ~/private.pem, public_key: public.pem, keysize: 3072}}";
    let project = Project::empty().file("bolt-project.yaml", settings);
    project.run("secret createkeys").exits(0);
    assert!(
        String::from_utf8(openssl(&project, "x509 -text -in public.pem", b""))
            .unwrap()
            .contains("3072 bit")
    );
    let token = project
        .run("secret encrypt hunter2")
        .exits(0)
        .stdout
        .clone();
    let (head, tail) = token.split_at(60);
    let reference = format!(
        "vars:\n  word:\n    _plugin: pkcs7\n    encrypted_value: |\n      {head}\n      {tail}"
    );
    let project = project
        .file("inventory.yaml", reference)
        .file("hiera/common.yaml", format!("word: {token}"));
    assert_eq!(detail(&project, "n")["vars"], json!({"word": "hunter2"}));
    project
        .run("inventory show --detail -t n")
        .exits(0)
        .never_says("hunter2");
    project.json("lookup word --node n").gives(json!("hunter2"));
}

#[test]
fn each_refusal_has_its_kind_and_keeps_the_text_to_itself() {
    let project = Project::demo();
    let rows = [
        ("encrypt hunter2", "bolt/plugin-error", "secret createkeys"),
        ("decrypt hunter2", "bolt/plugin-error", "ENC[PKCS7,...]"),
        (
            "decrypt ENC[PKCS7,AAAA]",
            "bolt/plugin-error",
            "private_key.pkcs7.pem",
        ),
        (
            "encrypt hunter2 --plugin pkcs8",
            "bolt/unknown-plugin",
            "did you mean 'pkcs7'",
        ),
        (
            "encrypt hunter2 --plugin env_var",
            "bolt/unsupported-hook",
            "secret_encrypt",
        ),
    ];
    for (words, kind, text) in rows {
        refused(
            project
                .json(&format!("secret {words}"))
                .never_says("hunter2"),
            kind,
            text,
        );
    }
}

#[test]
fn a_module_can_do_the_encrypting() {
    let task = "#!/bin/sh\nprintf '{\"value\": \"%s\"}' \"$(echo \"$PT_plaintext_value\" | tr a-z n-za-m)\"";
    let project = Project::demo()
        .file("modules/rot/bolt_plugin.json", "{}")
        .file("modules/rot/tasks/secret_encrypt.sh", task);
    project
        .json("--plugin rot secret encrypt hello")
        .gives(json!("uryyb"));
    refused(
        &project.json("secret decrypt uryyb --plugin rot"),
        "bolt/unsupported-hook",
        "secret_decrypt",
    );
}
