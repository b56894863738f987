//! Projects, inventories, tasks and data that were written for Bolt and Hiera.

mod command_line;
mod eyaml;
mod hiera_data;
mod hiera_files;
mod hiera_merges;
mod inventory;
mod plugins;
mod projects;
mod secret;
mod tasks;

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Project, Run};

/// Stands for a lookup that finds nothing, where a table has the JSON of a value.
const MISSING: &str = "(not found)";
/// Starts the text that a failing lookup must print.
const ERROR: &str = "error: ";

/// A task that prints what it was given on stdin.
const ECHO: &str = "#!/bin/sh\ncat\n";

/// The command failed as a whole, with an error of this kind.
#[track_caller]
fn refused(run: &Run, kind: &str, text: &str) {
    run.fails_with(text).includes(json!({"kind": kind}));
}

/// What `inventory show --detail` says of one target.
#[track_caller]
fn detail(project: &Project, target: &str) -> Value {
    project
        .json(&format!("inventory show --detail -t {target}"))
        .exits(0)
        .document()["targets"][0]
        .clone()
}

/// Looks up for the node `web1.example.com`. `expected` is compact JSON, so that the order of keys counts.
#[track_caller]
fn finds(project: &Project, words: &str, expected: &str) {
    let facts = json!({
        "os": {"family": "Debian"}, "osfamily": "Debian", "roles": ["db", "web"], "role": "web", "cores": 4,
        "virtual": true, "none": null, "empty": "", "sly": "%{lookup('secret')}", "up": "../secret", "star": "*", "dot": ".",
        "root": project.path("secret"),
    });
    std::fs::write(project.path("../facts.json"), facts.to_string()).unwrap();
    let run = project.json(&format!(
        "lookup {words} --node web1.example.com --facts ../facts.json"
    ));
    let answer = run.document();
    let found = match (run.status, answer["issue_code"].as_str()) {
        (0, _) => answer.to_string(),
        (_, Some("KEY_NOT_FOUND")) => MISSING.to_owned(),
        _ => format!("{ERROR}{}", answer["msg"]),
    };
    let is_right = match expected.strip_prefix(ERROR) {
        Some(text) => found.starts_with(ERROR) && found.contains(text),
        None => found == expected,
    };
    assert!(
        is_right,
        "lookup {words}\n  wanted {expected}\n  got    {found}"
    );
}

/// A hierarchy with one level for each text, the first uppermost.
fn levels(texts: &[&str]) -> Project {
    let listed: Vec<String> = (0..texts.len())
        .map(|at| format!("{{name: l{at}, path: {at}.yaml}}"))
        .collect();
    let project = Project::empty().file(
        "hiera.yaml",
        format!("version: 5\nhierarchy: [{}]", listed.join(", ")),
    );
    texts
        .iter()
        .enumerate()
        .fold(project, |project, (at, text)| {
            project.file(&format!("data/{at}.yaml"), text)
        })
}

#[track_caller]
fn openssl(project: &Project, line: &str, input: &[u8]) -> Vec<u8> {
    let mut child = project
        .program("openssl")
        .args(line.split(' '))
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "openssl {line}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

/// A pair as eyaml makes it: the certificate has an empty subject. `form` is how `openssl` writes the key.
fn openssl_keys(project: Project, form: &str) -> Project {
    std::fs::create_dir_all(project.path("keys")).unwrap();
    openssl(
        &project,
        &format!("{form} -out keys/private_key.pkcs7.pem 2048"),
        b"",
    );
    let request =
        "req -x509 -new -key keys/private_key.pkcs7.pem -subj / -set_serial 1 -days 18250";
    openssl(
        &project,
        &format!("{request} -out keys/public_key.pkcs7.pem"),
        b"",
    );
    project
}

fn openssl_token(project: &Project, text: &str) -> String {
    let der = openssl(
        project,
        "smime -encrypt -aes256 -binary -outform DER keys/public_key.pkcs7.pem",
        text.as_bytes(),
    );
    format!(
        "ENC[PKCS7,{}]",
        String::from_utf8(openssl(project, "base64 -A", &der))
            .unwrap()
            .trim()
    )
}
