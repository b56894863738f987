//! The inventory's rules, its precedence, and the words that choose targets from it.

use serde_json::json;

use super::{detail, refused};
use crate::support::Project;

fn inventory(text: &str) -> Project {
    Project::empty().file("inventory.yaml", text)
}

fn fleet() -> Project {
    inventory(
        "
version: 2
targets: [solo]
groups:
  - name: web
    groups: [{name: web_canary, targets: [web3]}]
    targets: [{name: web1, alias: [front, w1]}, {name: web2}]
  - name: db
    targets: [front, {uri: db1.example.com, alias: store}]
  - name: idle",
    )
}

#[test]
fn words_name_groups_targets_aliases_and_patterns() {
    let rows = [
        ("all", "solo web1 web2 web3 db1.example.com"),
        ("web", "web1 web2 web3"),
        ("db", "db1.example.com web1"),
        ("idle", ""),
        ("'web2, store  front,web2'", "web2 db1.example.com web1"),
        ("web2 -t solo --targets=web2", "web2 solo"),
        ("'*'", "solo web1 web2 web3 db1.example.com"),
        ("'web*'", "web1 web2 web3"),
        ("'WEB?'", "web1 web2 web3"),
        ("'web[2-3]'", "web2 web3"),
        ("'web[!2]'", "web1 web3"),
        ("'web{1,3},solo'", "web1 web3 solo"),
        ("'*canary'", "web3"),
        ("'sto*'", "db1.example.com"),
        ("new,web1,ssh://web1", "web1 new ssh://web1"),
        ("'ssh://[::1]:22'", "ssh://[::1]:22"),
        ("@hosts", "web2 web1 solo"),
        ("-", "web3 solo"),
    ];
    let project = fleet().file("hosts", "\u{feff}web2\r\n\r\n# spare\r\nfront, solo\r\n");
    for (words, names) in rows {
        let run = project.run_with_input(
            &format!("inventory show --format json -t {words}"),
            "web3\nsolo\n",
        );
        assert_eq!(
            run.exits(0).document()["targets"],
            json!(names.split_whitespace().collect::<Vec<_>>()),
            "{words}"
        );
    }
    for pattern in ["eb*", "web{1..3}", "[::1]", "web["] {
        refused(
            &project.json(&format!("inventory show -t '{pattern}'")),
            "bolt.inventory/wildcard-error",
            pattern,
        );
    }
    refused(
        &project.json("inventory show -t ftp://web1"),
        "bolt/unknown-transport",
        "ftp",
    );
    refused(
        &project.json("inventory show -t w\u{e9}b"),
        "bolt.inventory/validation-error",
        "ASCII",
    );
}

#[test]
fn the_listings_have_bolts_shape() {
    let project = fleet();
    let file = project.path("inventory.yaml").canonicalize().unwrap();
    project.json("inventory show -t new,solo").gives(json!({
        "adhoc": {"count": 1, "targets": ["new"]},
        "inventory": {"count": 1, "targets": ["solo"], "file": file, "default": file},
        "targets": ["solo", "new"], "count": 2,
    }));
    project
        .json("group show")
        .gives(json!({"count": 5, "groups": ["all", "db", "idle", "web", "web_canary"]}));
    let ssh = json!({
        "batch-mode": true, "cleanup": true, "connect-timeout": 10, "disconnect-timeout": 5, "load-config": true,
        "login-shell": "bash", "tty": false,
    });
    let expected = json!({
        "name": "web1", "uri": null, "alias": ["front", "w1"], "config": {"transport": "ssh", "ssh": ssh},
        "vars": {}, "features": [], "facts": {}, "plugin_hooks": {}, "groups": ["web", "db", "all"],
    });
    assert_eq!(detail(&project, "front"), expected);
}

#[test]
fn a_target_beats_its_groups_a_child_its_parent_and_an_earlier_sibling_a_later() {
    let project = inventory(
        "
vars: {a: all, b: all, c: all, d: all, e: all, f: all, map: {x: 1}}
facts: {os: {name: Debian, disks: [a], release: {major: '11'}}}
features: [base]
config: {ssh: {user: root, port: 22, run-as-command: [doas]}}
groups:
  - name: first
    vars: {a: first, b: first, c: first, d: first}
    groups:
      - {name: inner, vars: {a: inner, b: inner, c: inner}, targets: [{name: n, alias: high, vars: {a: own}}]}
  - name: second
    features: [systemd, base]
    groups:
      - name: deep
        vars: {d: deep, e: deep, map: {y: 2}}
        facts: {os: {disks: [b], release: {minor: '4'}}}
        config: {ssh: {port: 2222, run-as-command: [su]}}
        targets: [{name: n, alias: low, vars: {a: later, b: later}, features: [gpu]}, {name: n, vars: {f: twice}}]",
    );
    let expected = json!({
        "vars": {"a": "own", "b": "later", "c": "inner", "d": "first", "e": "deep", "f": "all", "map": {"y": 2}},
        "facts": {"os": {"name": "Debian", "disks": ["b"], "release": {"major": "11", "minor": "4"}}},
        "features": ["base", "systemd", "gpu"], "alias": ["low", "high"],
        "groups": ["inner", "first", "deep", "second", "all"],
        "config": {"ssh": {"user": "root", "port": 2222, "run-as-command": ["su"]}},
    });
    project
        .json("inventory show --detail")
        .includes(json!({"targets": [expected]}));
    assert_eq!(detail(&project, "n")["vars"]["map"], json!({"y": 2}));
    assert_eq!(detail(&project, "adhoc")["vars"]["a"], "all");
}

#[test]
fn the_scheme_then_the_inventory_then_the_flag_picks_the_transport() {
    let rows = [
        ("", "n", "ssh"),
        ("", "n --transport docker", "docker"),
        (
            "config: {transport: local}",
            "n --transport docker",
            "local",
        ),
        ("config: {transport: local}", "docker://n", "docker"),
        ("config: {transport: remote}", "https://n", "remote"),
        (
            "config: {transport: ssh}\ntargets: [localhost]",
            "localhost",
            "local",
        ),
        (
            "targets: [{name: localhost, config: {transport: ssh}}]",
            "localhost",
            "ssh",
        ),
    ];
    for (text, words, transport) in rows {
        assert_eq!(
            detail(&inventory(text), words)["config"]["transport"],
            transport,
            "{text} {words}"
        );
    }
}

#[test]
fn a_broken_rule_is_refused_whichever_targets_are_chosen() {
    let (rule, shape) = ("bolt.inventory/validation-error", "bolt/validation-error");
    let rows = [
        ("version: 1", rule, "version 1"),
        ("nodes: [a]", rule, "'nodes'"),
        (
            "groups: [{name: a}, {name: b, groups: [{name: a}]}]",
            rule,
            "twice",
        ),
        ("groups: [{name: all}]", rule, "twice"),
        ("groups: [{name: a b}]", rule, "white space"),
        ("groups: [{name: a, targets: [a]}]", rule, "more than one"),
        (
            "groups: [{name: a, targets: [{name: n, alias: a}]}]",
            rule,
            "more than one",
        ),
        (
            "targets: [{name: a}, {name: n, alias: a}]",
            rule,
            "more than one",
        ),
        (
            "targets: [{name: a, alias: x}, {name: b, alias: x}]",
            rule,
            "both",
        ),
        ("targets: [{name: a, alias: 'x,y'}]", rule, "comma"),
        ("targets: [{vars: {}}]", rule, "neither"),
        ("targets: [{name: w\u{e9}b}]", rule, "ASCII"),
        ("targets: ['a:port']", rule, "port"),
        ("version: '2'", shape, "version"),
        ("groups: [{targets: [a]}]", shape, "no name"),
        ("groups: [a]", shape, "map"),
        ("targets: a", shape, "list"),
        ("targets: [5]", shape, "string"),
        ("targets: [{name: 5}]", shape, "string"),
        ("targets: [{name: a, vars: [1]}]", shape, "'vars'"),
        ("targets: [{name: a, features: x}]", shape, "'features'"),
        (
            "targets: [{name: a, config: {ssh: {port: x}}}]",
            shape,
            "ssh.port",
        ),
        (
            "targets: [{name: a, config: {local: {cleanup: 'no'}}}]",
            shape,
            "local.cleanup",
        ),
        (
            "targets: [{name: a, config: {transport: shh}}]",
            shape,
            "did you mean 'ssh'",
        ),
        ("[a]", "bolt/file-error", "map"),
        ("targets: [", "bolt/file-error", "line"),
    ];
    for (text, kind, words) in rows {
        refused(
            &inventory(text).json("command run true -t localhost"),
            kind,
            words,
        );
    }
}

#[test]
fn unknown_keys_only_warn_and_anchors_work() {
    let project = inventory(
        "var: {}\ntargets: [{name: a, vars: &shared {x: 1}}, {name: b, vars: {<<: *shared, y: 2}}]",
    );
    project
        .run("inventory show")
        .exits(0)
        .says("did you mean 'vars'");
    assert_eq!(detail(&project, "b")["vars"], json!({"x": 1, "y": 2}));
}

#[test]
fn the_variable_or_the_flag_replaces_the_projects_file() {
    let project = inventory("targets: [own]").file("other.yaml", "targets: [named]");
    project
        .json("inventory show -i other.yaml")
        .includes(json!({"targets": ["named"]}));
    project
        .json("inventory show -i absent.yaml")
        .exits(1)
        .includes(json!({"details": {"path": "absent.yaml"}}));
    let project = project.env("BOLT_INVENTORY", "targets: [variable]");
    project
        .json("inventory show")
        .includes(json!({"targets": ["variable"]}));
    refused(
        &project.json("inventory show -i other.yaml"),
        "bolt/cli-error",
        "BOLT_INVENTORY",
    );
    // A command that needs no inventory does not mind the variable.
    project.json("schemas").exits(0);
}
