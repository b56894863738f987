//! `_plugin` references in inventories.

use std::io::{Read, Write};

use serde_json::json;

use super::{ECHO, detail, refused};
use crate::support::Project;

/// Answers with its whole input.
const MIRROR: &str = "#!/bin/sh\nprintf '{\"value\": %s}' \"$(cat)\"\n";
/// Answers with how often it has run.
const COUNTER: &str = "#!/bin/sh\necho >> runs\necho \"{\\\"value\\\": $(wc -l < runs)}\"\n";

fn asking(reference: &str) -> Project {
    Project::demo()
        .file(
            "inventory.yaml",
            format!("targets: [{{name: n, vars: {{x: {reference}}}}}]"),
        )
        .env("WORD", "north")
        .env("NAME", "WORD")
        .env("PORTS", "[80, 443]")
        .file("list.yaml", "[a, {_plugin: env_var, var: WORD}]")
        .file("loop.yaml", "{_plugin: yaml, filepath: loop.yaml}")
        .file("tasks/mirror.sh", MIRROR)
        .file(
            "tasks/mirror.json",
            r#"{"parameters": {"n": {"type": "Integer", "default": 1}}}"#,
        )
        .file("tasks/count.sh", COUNTER)
        .file("tasks/silent.sh", "#!/bin/sh\necho '{}'")
        .file(
            "tasks/fail.sh",
            "#!/bin/sh\necho 'vault is sealed' >&2; exit 3",
        )
}

#[test]
fn each_plugin_answers() {
    let rows = [
        ("{_plugin: env_var, var: WORD, default: x}", json!("north")),
        ("{_plugin: env_var, var: PORTS}", json!("[80, 443]")),
        (
            "{_plugin: env_var, var: PORTS, json: true}",
            json!([80, 443]),
        ),
        ("{_plugin: env_var, var: UNSET, default: [1]}", json!([1])),
        (
            "{_plugin: env_var, var: UNSET, optional: true}",
            json!(null),
        ),
        (
            "{_plugin: env_var, var: {_plugin: env_var, var: NAME}}",
            json!("north"),
        ),
        (
            "{_plugin: yaml, filepath: list.yaml}",
            json!(["a", "north"]),
        ),
        (
            "{_plugin: task, task: 'demo::mirror'}",
            json!({"n": 1, "_task": "demo::mirror"}),
        ),
        (
            "{_plugin: task, task: 'demo::mirror', parameters: {n: 2}}",
            json!({"n": 2, "_task": "demo::mirror"}),
        ),
    ];
    for (reference, expected) in rows {
        assert_eq!(
            detail(&asking(reference), "n")["vars"],
            json!({"x": expected}),
            "{reference}"
        );
    }
}

#[test]
fn each_failure_has_bolts_kind() {
    let rows = [
        (
            "{_plugin: env_var, var: UNSET}",
            "bolt/validation-error",
            "UNSET is not set",
        ),
        ("{_plugin: env_var}", "bolt/validation-error", "var"),
        (
            "{_plugin: env_var, var: WORD, json: true}",
            "bolt/plugin-error",
            "not valid JSON",
        ),
        (
            "{_plugin: env_var, var: WORD, _cache: {ttl: -1}}",
            "bolt/validation-error",
            "_cache",
        ),
        ("{_plugin: prompt}", "bolt/validation-error", "message"),
        (
            "{_plugin: prompt, message: PIN}",
            "bolt/plugin-error",
            "no terminal",
        ),
        (
            "{_plugin: yaml, filepath: absent.yaml}",
            "bolt/plugin-error",
            "absent.yaml",
        ),
        (
            "{_plugin: yaml, filepath: loop.yaml}",
            "bolt/recursive-reference-loop",
            "yaml",
        ),
        ("{_plugin: task}", "bolt/validation-error", "task"),
        (
            "{_plugin: task, task: 'demo::absent'}",
            "bolt/unknown-task",
            "demo::absent",
        ),
        (
            "{_plugin: task, task: 'demo::mirror', parameters: {n: x}}",
            "bolt/validation-error",
            "Integer",
        ),
        (
            "{_plugin: task, task: 'demo::silent'}",
            "bolt/plugin-error",
            "no 'value'",
        ),
        (
            "{_plugin: task, task: 'demo::fail'}",
            "bolt/plugin-error",
            "vault is sealed",
        ),
        (
            "{_plugin: envvar}",
            "bolt/unknown-plugin",
            "did you mean 'env_var'",
        ),
        ("{_plugin: demo}", "bolt/unknown-plugin", "bolt_plugin.json"),
        (
            "{_plugin: puppetdb, query: 'nodes {}'}",
            "keelbolt/unsupported",
            "docs/migrating.md",
        ),
    ];
    for (reference, kind, text) in rows {
        refused(&asking(reference).json("inventory show"), kind, text);
    }
}

#[test]
fn structure_resolves_at_once_and_data_only_for_chosen_targets() {
    let inventory = "
targets: [{name: first}, {_plugin: yaml, filepath: hosts.yaml}, {name: {_plugin: env_var, var: WORD}}]
groups: {_plugin: yaml, filepath: groups.yaml}";
    let project = asking("1")
        .file("inventory.yaml", inventory)
        .file(
            "hosts.yaml",
            "[{name: a}, {name: b, vars: {x: {_plugin: env_var, var: UNSET}}}]",
        )
        .file("groups.yaml", "[{name: web, targets: [a]}]");
    project
        .json("inventory show -t web,north,first")
        .exits(0)
        .includes(json!({"inventory": {"count": 3}}));
    let failure = json!({"items": [], "_error": {"kind": "bolt/validation-error"}});
    project
        .json("command run true -t b")
        .fails_with("target 'b'")
        .includes(failure);
}

#[test]
fn a_null_option_leaves_the_groups_value() {
    let inventory = "
config: {ssh: {user: admin}}
targets: [{name: n, config: {ssh: {user: {_plugin: env_var, var: UNSET, optional: true}}}}]";
    assert_eq!(
        detail(&Project::empty().file("inventory.yaml", inventory), "n")["config"]["ssh"]["user"],
        "admin"
    );
}

#[test]
fn a_task_plugin_can_be_needed_in_the_middle_of_a_step() {
    let inventory = "
targets:
  - {name: device, config: {transport: remote, remote: {run-on: proxy}}}
  - {name: proxy, config: {transport: local}, vars: {x: {_plugin: task, task: 'demo::count'}}}";
    let project = asking("1").file("inventory.yaml", inventory);
    let project = project
        .file("tasks/poke.sh", ECHO)
        .file("tasks/poke.json", r#"{"remote": true}"#);
    assert_eq!(
        project
            .json("task run demo::poke -t device -c 1")
            .exits(0)
            .answer()["_target"]["name"],
        "device"
    );
    assert_eq!(project.read("runs"), "\n");
}

#[test]
fn prompt_reads_a_line_from_the_terminal() {
    let project = asking("{_plugin: prompt, message: Your PIN}");
    let mut child = project
        .on_terminal("keelbolt inventory show --detail --format json > answer.json")
        .spawn()
        .unwrap();
    let mut question = [0; 10];
    child
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut question)
        .unwrap();
    assert_eq!(&question, b"Your PIN: ");
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(b"8642\n").unwrap();
    assert!(child.wait_with_output().unwrap().status.success());
    assert!(project.read("answer.json").contains(r#""x": "8642""#));
}

fn module(settings: &str, manifest: &str) -> Project {
    let parameters = r#"{"parameters": {"url": {"type": "String"}, "path": {"type": "String", "default": "/"}}}"#;
    asking("{_plugin: vault, path: /db, _cache: {ttl: 0}}")
        .file(
            "bolt-project.yaml",
            format!("name: demo\nplugins: {{vault: {settings}}}"),
        )
        .file("modules/vault/bolt_plugin.json", manifest)
        .file("modules/vault/tasks/resolve_reference.sh", MIRROR)
        .file("modules/vault/tasks/resolve_reference.json", parameters)
}

#[test]
fn a_module_plugin_gets_its_settings_under_the_references_own_keys() {
    let project = module("{url: {_plugin: env_var, var: WORD}, path: /other}", "{}");
    let folder = project.path("").canonicalize().unwrap();
    let input = json!({"url": "north", "path": "/db", "_boltdir": folder, "_task": "vault::resolve_reference"});
    assert_eq!(detail(&project, "n")["vars"]["x"], input);
    let project = module(
        "{}",
        r#"{"hooks": {"resolve_reference": {"task": "demo::count"}}}"#,
    );
    assert_eq!(detail(&project, "n")["vars"]["x"], 1);
}

#[test]
fn a_module_plugin_is_checked_before_it_runs() {
    let rows = [
        ("{}", "{}", "bolt/validation-error", "'url'"),
        (
            "{url: 5}",
            "{}",
            "bolt/validation-error",
            "should be String",
        ),
        (
            "{uri: a}",
            "{}",
            "bolt/validation-error",
            "did you mean 'url'",
        ),
        (
            "{url: {_plugin: vault}}",
            "{}",
            "bolt/plugin-error",
            "itself",
        ),
        ("{}", "{", "bolt/invalid-plugin-data", "bolt_plugin.json"),
        (
            "{}",
            r#"{"config": {}}"#,
            "bolt/invalid-plugin-data",
            "'config'",
        ),
        (
            "{}",
            r#"{"hooks": {"resolve_reference": {"task": "no::such"}}}"#,
            "bolt/invalid-plugin-data",
            "no::such",
        ),
        (
            "{url: a}",
            r#"{"hooks": {"validate_resolve_reference": {"task": "demo::fail"}}}"#,
            "bolt/plugin-error",
            "sealed",
        ),
    ];
    for (settings, manifest, kind, text) in rows {
        refused(
            &module(settings, manifest).json("inventory show"),
            kind,
            text,
        );
    }
}

#[test]
fn an_answer_is_cached_until_it_expires_or_is_cleared() {
    let project = asking("{_plugin: task, task: 'demo::count', _cache: {ttl: 3600}}");
    let count = |project: &Project, flags: &str| {
        detail(project, &format!("n {flags}"))["vars"]["x"].clone()
    };
    assert_eq!(
        [
            count(&project, ""),
            count(&project, ""),
            count(&project, "--clear-cache")
        ],
        [1, 1, 2]
    );
    assert_eq!(project.mode(".plugin_cache.json"), 0o600);
    let mut cache: serde_json::Value =
        serde_json::from_str(&project.read(".plugin_cache.json")).unwrap();
    for entry in cache.as_object_mut().unwrap().values_mut() {
        entry["saved"] = json!(entry["saved"].as_i64().unwrap() - 3600);
    }
    let project = project.file(".plugin_cache.json", cache.to_string());
    assert_eq!(count(&project, ""), 3);
    let project = project.file(".plugin_cache.json", "damaged");
    assert_eq!([count(&project, ""), count(&project, "")], [4, 4]);
}

#[test]
fn the_projects_ttl_covers_all_but_secrets_and_references_that_opt_out() {
    let project = asking("1").file("bolt-project.yaml", "name: demo\nplugin-cache: {ttl: 3600}");
    project.run("secret createkeys").exits(0);
    let token = project
        .run("secret encrypt hunter2")
        .exits(0)
        .stdout
        .trim()
        .to_owned();
    let inventory = format!(
        "vars:
  kept: {{_plugin: task, task: 'demo::count'}}
  fresh: {{_plugin: task, task: 'demo::count', _cache: {{ttl: 0}}}}
  word: {{_plugin: pkcs7, encrypted_value: '{token}'}}"
    );
    let project = project.file("inventory.yaml", inventory);
    assert_eq!(
        detail(&project, "n")["vars"],
        json!({"kept": 1, "fresh": 2, "word": "hunter2"})
    );
    assert_eq!(
        detail(&project, "n")["vars"],
        json!({"kept": 1, "fresh": 3, "word": "hunter2"})
    );
    assert!(!project.read(".plugin_cache.json").contains("hunter2"));
}

fn terraform(options: &str) -> Project {
    let instance =
        |key, id, ip| json!({"index_key": key, "attributes": {"id": id, "net": [{"ip": ip}]}});
    let state = json!({"version": 4, "resources": [
        {"type": "vm", "name": "web", "instances": [instance(json!(0), "w0", "10.0.0.1"), instance(json!(1), "w1", "10.0.0.2")]},
        {"type": "vm", "name": "db", "instances": [instance(json!("eu"), "d", "10.0.0.3")]},
        {"type": "disk", "name": "web", "instances": [{"attributes": {"id": "k"}}]},
    ]});
    let flat = json!({"vm.old": {"primary": {"attributes": {"id": "o", "net.0.ip": "10.0.0.9"}}}});
    Project::empty()
        .file(
            "inventory.yaml",
            format!("targets: [{{_plugin: terraform, dir: my infra, {options}}}]"),
        )
        .file("my infra/terraform.tfstate", state.to_string())
        .file(
            "my infra/old.tfstate",
            json!({"version": 3, "modules": [{"resources": flat}]}).to_string(),
        )
}

#[test]
fn terraform_gives_a_target_for_each_matching_instance() {
    let rows = [
        (
            "resource_type: vm.web, target_mapping: {uri: net.0.ip}",
            json!(["10.0.0.1", "10.0.0.2"]),
        ),
        (
            "resource_type: web, target_mapping: {name: id}",
            json!(["w0", "w1", "k"]),
        ),
        (
            "resource_type: '(web.1|db.eu)$', target_mapping: {name: id}",
            json!(["w1", "d"]),
        ),
        (
            "resource_type: vm, state: old.tfstate, target_mapping: {uri: net.0.ip}",
            json!(["10.0.0.9"]),
        ),
        (
            "resource_type: vm, state: absent.tfstate, target_mapping: {name: id}",
            json!([]),
        ),
    ];
    for (options, names) in rows {
        terraform(options)
            .json("inventory show")
            .exits(0)
            .includes(json!({"targets": names}));
    }
    let nested =
        terraform("resource_type: db, target_mapping: {name: id, config: {ssh: {host: net.0.ip}}}");
    assert_eq!(detail(&nested, "d")["config"]["ssh"]["host"], "10.0.0.3");
    let rows = [
        (
            "resource_type: web, target_mapping: {uri: net.0.ip}",
            "bolt/plugin-error",
            "disk.web: it has no attribute",
        ),
        (
            "resource_type: web, target_mapping: {vars: {a: id}}",
            "bolt/plugin-error",
            "'name' or a 'uri'",
        ),
        (
            "target_mapping: {name: id}",
            "bolt/validation-error",
            "resource_type",
        ),
    ];
    for (options, kind, text) in rows {
        refused(&terraform(options).json("inventory show"), kind, text);
    }
}

/// A script stands in for `terraform`: `state pull` prints the state of the folder that it runs in.
#[test]
fn terraform_pulls_a_remote_state() {
    let project = terraform("resource_type: vm, backend: remote, target_mapping: {name: id}");
    let pull = "#!/bin/sh\n[ \"$*\" = 'state pull' ] && cat old.tfstate";
    let project = project.executable("bin/terraform", pull);
    project
        .json("inventory show")
        .exits(0)
        .includes(json!({"targets": ["o"]}));
    let project = project.executable(
        "bin/terraform",
        "#!/bin/sh\necho 'Backend initialization required' >&2; exit 1",
    );
    refused(
        &project.json("inventory show"),
        "bolt/plugin-error",
        "Backend initialization required",
    );
}
