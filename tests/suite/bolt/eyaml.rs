//! Encrypted data, and keeping secrets out of what explains data.

use serde_json::json;

use super::{finds, openssl_keys, openssl_token};
use crate::support::Project;

const FILES: &str =
    "pkcs7_private_key: keys/private_key.pkcs7.pem, pkcs7_public_key: keys/public_key.pkcs7.pem";

fn config(options: &str) -> String {
    format!(
        "version: 5\nhierarchy: [{{name: a, path: a.eyaml, lookup_key: eyaml_lookup_key, options: {{{options}}}}}]"
    )
}

#[test]
fn tokens_in_values_are_decrypted() {
    let project = openssl_keys(Project::empty(), "genrsa -traditional");
    let [pin, number, line, role] =
        ["pin", "42", "a\n\n", "%{role}"].map(|text| openssl_token(&project, text));
    let (head, tail) = pin.split_at(70);
    let data = format!(
        "plain: 1\nnested: {{a: ['<{pin}|{pin}>']}}\nnumber: {number}\nline: {line}\nrole: {role}\nshort: {}\n\
         folded: >\n  {head}\n  {tail}\nkeyed: {{'{pin}': 1}}\ndamaged: ENC[PKCS7,AAAA]\ngpg: ENC[GPG,AAAA]",
        pin.replace("PKCS7,", "")
    );
    let project = project
        .file("hiera.yaml", config(FILES))
        .file("data/a.eyaml", data);
    let rows = [
        ("plain", "1"),
        ("nested", r#"{"a":["<pin|pin>"]}"#),
        ("number", r#""42""#),
        ("line", r#""a\n""#),
        ("role", r#""web""#),
        ("short", r#""pin""#),
        ("folded", r#""pin""#),
        ("keyed", &json!({&pin: 1}).to_string()),
        ("damaged", "error: damaged"),
        ("gpg", "error: GPG"),
    ];
    for (key, expected) in rows {
        finds(&project, key, expected);
    }
    let key = project.read("keys/private_key.pkcs7.pem");
    let mut project = project.env("KEY", key);
    let rows = [
        (
            "pkcs7_private_key_env_var: KEY, pkcs7_public_key_env_var: CERTIFICATE",
            r#""42""#,
        ),
        (
            "pkcs7_private_key_env_var: UNSET, pkcs7_public_key: a",
            "error: UNSET",
        ),
        (
            "pkcs7_private_key: absent.pem, pkcs7_public_key: a",
            "error: absent.pem",
        ),
        (
            "pkcs7_private_key: keys/private_key.pkcs7.pem",
            "error: pkcs7_public_key",
        ),
        ("", "error: pkcs7_private_key"),
    ];
    for (options, expected) in rows {
        project = project.file("hiera.yaml", config(options));
        finds(&project, "number", expected);
        finds(&project, "plain", "1");
    }
    let project = project.file(
        "hiera.yaml",
        "version: 5\nhierarchy: [{name: a, path: a.eyaml}]",
    );
    finds(&project, "number", &json!(number).to_string());
}

#[test]
fn secrets_stay_out_of_config_show_and_explain() {
    let project = openssl_keys(Project::empty(), "genrsa");
    let [sealed, variable] = ["s3cr3t-a", "s3cr3t-b"].map(|text| openssl_token(&project, text));
    let data = format!(
        r#"
sealed: {sealed}
pasted: "postgres://me:%{{lookup('sealed')}}@db"
twice: {{url: ["%{{lookup('pasted')}}"]}}
aliased: "%{{alias('sealed')}}"
marked: {{pin: s3cr3t-c}}
marked_alias: ["%{{alias('marked')}}"]
marked_pasted: "pin %{{lookup('marked.pin')}}"
from_inventory: "is %{{word}}"
open: visible
lookup_options: {{marked: {{convert_to: Sensitive}}}}"#
    );
    let inventory = format!(
        "targets: [{{name: n, vars: {{word: {{_plugin: pkcs7, encrypted_value: '{variable}'}}}}}}]"
    );
    let project = project
        .file("hiera/common.yaml", data)
        .file("inventory.yaml", inventory);
    let keys = "sealed pasted twice twice.no aliased marked marked.pin marked.no marked_alias marked_pasted from_inventory";
    for format in ["human", "json"] {
        for flags in ["", "--explain"] {
            let run = project.run(&format!("config show -t n --format {format} {flags}"));
            run.exits(0)
                .says("visible")
                .says("redacted")
                .never_says("s3cr3t");
        }
        for key in keys.split(' ') {
            for node in ["--node n", "-t n"] {
                let run = project.run(&format!("lookup {key} {node} --explain --format {format}"));
                run.says("redacted").never_says("s3cr3t");
            }
        }
    }
    project
        .run("config show -t n --reveal")
        .says("me:s3cr3t-a@db")
        .says("s3cr3t-b")
        .says("s3cr3t-c");
    project
        .run("lookup pasted --node n --explain --reveal")
        .says("me:s3cr3t-a@db");
}
