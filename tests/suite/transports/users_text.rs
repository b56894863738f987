//! Whatever text a user gives arrives as that text, and a secret arrives nowhere else.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::machine::{Machine, PASSWORD, shared_folder};
use crate::support::Project;

/// Any characters but NUL, rich in those that mean something to a shell, a template or YAML. The seed is fixed.
fn texts(count: usize) -> Vec<String> {
    let pieces = r#"([^\x00]|['"$`\\\n\r\t *?~=!#;&|<>%:-]|\$\(id\)|\{\{x\}\}|%s|\.\./){1,10}"#;
    let mut runner = TestRunner::deterministic();
    (0..count)
        .map(|_| pieces.new_tree(&mut runner).unwrap().current())
        .collect()
}

#[test]
fn parameters_arguments_variables_and_paths_pass_sh_and_sudo_unchanged() {
    let Some(machine) = Machine::start() else {
        return;
    };
    let (server, texts) = (machine.sshd(&[]), texts(40));
    for user in ["deploy", "root"] {
        let folder = shared_folder();
        let project = server
            .project(json!({"run-as": user}))
            .file("texts.json", json!(texts).to_string());
        let project = project
            .file("a.sh", r#"printf %s "$1""#)
            .file("tasks/init.sh", r#"printf 'is %s' "$PT_word""#);
        let project = project.with_steps(&format!(
            r#"from_json(file::read("texts.json")).map(|text| {{
                write_file(text, "{}/x" + replaced(text, "/", "_"), t, #{{ _mode: "0644" }});
                [run_command("printf %s " + shell_quote([text]), t)[0].value.stdout,
                 run_command("printf %s \"$X\"", t, #{{ _env_vars: #{{ X: text }} }})[0].value.stdout,
                 run_script("a.sh", t, #{{ arguments: [text] }})[0].value.stdout,
                 run_task("demo", t, #{{ word: text }})[0].message,
                 inline_template("{{{{it}}}}", #{{ it: text }}), from_yaml(to_yaml([text]))[0]]
            }})"#,
            folder.path().display()
        ));
        let expected = texts
            .iter()
            .map(|text| json!([text, text, text, format!("is {text}"), text, text]));
        project.run_steps().gives(expected.collect());
        for text in &texts {
            let file = folder.path().join(format!("x{}", text.replace('/', "_")));
            assert_eq!(&std::fs::read_to_string(file).unwrap(), text);
        }
    }
}

#[test]
fn a_targets_name_is_never_code_or_a_path() {
    let fit = |text: String| text.replace(|c: char| !c.is_ascii_graphic() || c == ',', "");
    let names: Vec<String> = texts(40)
        .into_iter()
        .enumerate()
        .map(|(at, text)| format!("{}{at}", fit(text)))
        .collect();
    let targets: Vec<Value> = names.iter().map(|name| json!({"name": name})).collect();
    let inventory = json!({"config": {"transport": "local"}, "targets": targets});
    let project = Project::demo()
        .file("inventory.yaml", inventory.to_string())
        .file("source", "content");
    project
        .json("file download source back -t all")
        .exits(0)
        .includes(json!({"target_count": names.len()}));
    let copies = std::fs::read_dir(project.path("back"))
        .unwrap()
        .map(|it| it.unwrap().path().join("source"));
    assert_eq!(copies.filter(|copy| copy.is_file()).count(), names.len());
}

#[test]
fn settings_reach_a_manifest_unchanged() {
    // In data, `%{` begins an interpolation.
    let texts: Vec<String> = texts(60)
        .iter()
        .map(|text| text.replace("%{", ""))
        .collect();
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"all": texts}});
    let data = json!({"kube::microservices": {"a": {"config": manifest}}});
    let project = Project::demo().file("data/common.json", data.to_string()).file(
        "hiera.yaml",
        "version: 5\nhierarchy: [{name: all, datadir: data, data_hash: json_data, path: common.json}]",
    );
    let yaml = project
        .json("run plan kube::render -t n1")
        .exits(0)
        .document()["_output"]
        .take();
    let read: Value = serde_yaml::from_str(yaml.as_str().unwrap()).unwrap();
    assert_eq!(read["data"]["all"], json!(texts));
}

#[test]
fn a_secret_is_in_no_output_log_record_argument_or_leftover() {
    const MARK: &str = "mark-7f3a9c";
    let Some(machine) = Machine::start() else {
        return;
    };
    let (server, tmpdir) = (machine.sshd(&["PubkeyAuthentication no"]), shared_folder());
    let options =
        json!({"user": "asker", "password": PASSWORD, "run-as": "root", "tmpdir": tmpdir.path()});
    let metadata = json!({"supports_noop": true, "parameters": {"key": {"type": "String", "sensitive": true}}});
    let arguments = machine.path("arguments");
    // Process 1 is the script that gave the machine's users their password.
    let look = format!(
        "for it in /proc/[0-9]*; do [ $it = /proc/1 ] || cat $it/cmdline; done >>{arguments}"
    );
    let project = server
        .project(options)
        .file("bolt-project.yaml", "name: demo\nlog: {run.log: {level: trace}}\n")
        .file("../home/secret", MARK)
        .file("tasks/init.json", metadata.to_string())
        .file("tasks/init.sh", format!("{look}; echo \"bad key $PT_key\" >&2; exit 1"))
        .with_steps(r#"run_task("demo", t, #{ key: sensitive(file::read(system::env("HOME") + "/secret")) })"#);
    for flags in ["", "--noop", "--verbose --stream", "--format jsonl"] {
        let run = machine.json(
            &project,
            &format!("run plan demo::steps -t all --log-level trace {flags}"),
        );
        run.fails_with("bad key")
            .never_says(MARK)
            .never_says(PASSWORD);
    }
    let seen = machine.read("arguments");
    assert!(
        seen.contains("demo::steps")
            && seen.contains("sudo")
            && !seen.contains(MARK)
            && !seen.contains(PASSWORD)
    );
    let folders = format!("{} {}", project.path("").display(), tmpdir.path().display());
    let holders = machine.sh(&format!(
        "grep -rlE '{MARK}|{PASSWORD}' {folders} | xargs -n1 basename"
    ));
    assert_eq!(holders, "inventory.yaml\n");
}
