//! `hiera.yaml`, the files that it names, and modules' layers.

use super::{MISSING, finds};
use crate::support::Project;

/// Each file gives `k` its own name, so a unique merge lists the files that were read, uppermost first.
fn tree(config: &str) -> Project {
    let names = "common Debian/os roles/db roles/web roles/ nodes/web1.example.com g/10 g/2 g/Z g/a g/.dot g/a/in g/dir.yaml/x";
    let project = Project::empty()
        .file("hiera.yaml", config)
        .file("secret.yaml", "k: outside");
    let project = names.split(' ').fold(project, |it, name| {
        it.file(&format!("data/{name}.yaml"), format!("k: {name}"))
    });
    project
        .file("data/j.json", r#"{"k": "json"}"#)
        .file("data/list.json", "[]")
        .file("data/empty.json", "")
}

fn level(keys: &str) -> Project {
    tree(&format!("version: 5\nhierarchy: [{{name: only, {keys}}}]"))
}

#[test]
fn a_level_names_its_files_in_order() {
    let rows = [
        (
            "path: 'nodes/%{trusted.certname}.yaml'",
            r#"["nodes/web1.example.com"]"#,
        ),
        ("path: common", MISSING),
        ("path: roles", "error: roles"),
        ("path: 'roles/%{facts.unset}.yaml'", r#"["roles/"]"#),
        ("path: ../secret.yaml", r#"["outside"]"#),
        (
            "paths: [roles/web.yaml, absent.yaml, common.yaml]",
            r#"["roles/web","common"]"#,
        ),
        (
            "datadir: 'data/%{::osfamily}', path: os.yaml",
            r#"["Debian/os"]"#,
        ),
        ("glob: 'g/*.yaml'", r#"["g/10","g/2","g/Z","g/a"]"#),
        ("glob: 'g/?.yaml'", r#"["g/2","g/Z","g/a"]"#),
        ("glob: 'g/[aZ].yaml'", r#"["g/Z","g/a"]"#),
        ("glob: 'g/{a,2}.yaml'", r#"["g/a","g/2"]"#),
        (
            "glob: 'g/**/*.yaml'",
            r#"["g/10","g/2","g/Z","g/a/in","g/a","g/dir.yaml/x"]"#,
        ),
        ("glob: 'g/.*.yaml'", r#"["g/.dot"]"#),
        (
            "glob: '{roles/%{role},common}.yaml'",
            r#"["roles/web","common"]"#,
        ),
        (
            "globs: ['roles/w*', 'none/*', 'roles/d*']",
            r#"["roles/web","roles/db"]"#,
        ),
        (
            "mapped_paths: [facts.roles, r, 'roles/%{r}.yaml']",
            r#"["roles/db","roles/web"]"#,
        ),
        (
            "mapped_paths: [role, r, 'roles/%{r}.yaml']",
            r#"["roles/web"]"#,
        ),
        ("mapped_paths: [unset, r, 'roles/%{r}.yaml']", MISSING),
        ("mapped_paths: [empty, r, 'roles/%{r}.yaml']", MISSING),
        (
            "mapped_paths: [cores, r, 'roles/%{r}.yaml']",
            "error: array",
        ),
        ("data_hash: json_data, path: j.json", r#"["json"]"#),
        ("data_hash: json_data, path: list.json", "error: object"),
        ("data_hash: json_data, path: empty.json", "error: JSON"),
    ];
    for (keys, expected) in rows {
        finds(&level(keys), "k --merge unique", expected);
    }
}

#[test]
fn a_fact_never_leads_out_of_the_data_folder() {
    let rows = [
        ("path: '%{up}.yaml'", "error: out of the data folder"),
        (
            "path: 'roles/../%{up}.yaml'",
            "error: out of the data folder",
        ),
        (
            "path: '.%{facts.unset}./secret.yaml'",
            "error: out of the data folder",
        ),
        ("glob: '%{up}.*'", "error: out of the data folder"),
        (
            "mapped_paths: [up, r, '%{r}.yaml']",
            "error: out of the data folder",
        ),
        (
            "datadir: 'data/%{up}/..', path: secret.yaml",
            "error: out of the data folder",
        ),
        ("path: '%{facts.unset}/../secret.yaml'", MISSING),
        (
            "path: '%{dot}/../secret.yaml'",
            "error: out of the data folder",
        ),
        ("glob: '%{dot}*/secret.yaml'", MISSING),
        ("path: '%{root}.yaml'", MISSING),
        ("glob: 'roles/%{star}.yaml'", MISSING),
    ];
    for (keys, expected) in rows {
        finds(&level(keys), "k", expected);
    }
}

#[test]
fn hiera_yaml_is_checked() {
    let rows = [
        ("version: 5", r#""common""#),
        ("version: 5\nhierarchy: []", MISSING),
        (
            "version: 5\nplan_hierarchy: [{name: a, path: roles/db.yaml}]",
            r#""common""#,
        ),
        (
            "version: 5\ndefaults: {datadir: data/roles, data_hash: yaml_data}\nhierarchy: [{name: a, path: db.yaml}]",
            r#""roles/db""#,
        ),
        (
            "version: 5\ndefaults: {data_hash: yaml_data, options: {a: 1}}\nhierarchy: [{name: a, path: common.yaml, options: {}}]",
            r#""common""#,
        ),
        (
            "version: 5\ndefaults: {data_hash: yaml_data, options: {a: 1}}",
            "error: options",
        ),
        ("version: 5\ndefaults: {datadir: data}", "error: backend"),
        (
            "version: 5\ndefaults: {data_hash: yaml_data, path: a}",
            "error: 'defaults'",
        ),
        ("version: 5\nhierachy: []", "error: hierachy"),
        ("version: 5\ndefault_hierarchy: []", "error: module"),
        ("version: 5\nhierarchy: [{path: a}]", "error: no name"),
        (
            "version: 5\nhierarchy: [{name: a, path: a}, {name: a, path: b}]",
            "error: two levels",
        ),
        ("version: '5'", "error: version"),
        ("version: 4", "error: version"),
        (
            "hierarchy: [{name: a, path: common.yaml}]",
            "error: version",
        ),
        (
            ":backends: [yaml]\n:hierarchy: [common]\n:yaml: {':datadir': data}",
            "error: version 3",
        ),
    ];
    for (config, expected) in rows {
        finds(&tree(config), "k", expected);
    }
    tree("hierarchy: [common]")
        .run("lookup k --node n")
        .fails_with("lacks `version: 5`");
    let rows = [
        ("datadir: data", "exactly one"),
        ("path: a, glob: b", "exactly one"),
        ("path: [a]", "string"),
        ("path: ''", "empty"),
        ("paths: []", "empty"),
        ("mapped_paths: [a, b]", "length"),
        ("path: a, colour: red", "colour"),
        ("path: common.yaml, data_hash: hocon_data", "hocon_data"),
        (
            "path: a, data_hash: yaml_data, lookup_key: eyaml_lookup_key",
            "more than one",
        ),
        ("path: a, options: {path: b}", "'path'"),
        (r#"path: "%{literal('a')}""#, "literal()"),
        (r#"path: a, datadir: "%{scope('role')}""#, "scope()"),
    ];
    for (keys, text) in rows {
        finds(&level(keys), "k", &format!("error: {text}"));
    }
}

#[test]
fn a_module_answers_for_its_own_keys_below_the_project() {
    let module = "
m::own: module
m::both: [module]
m::merged: [module]
m::map: {a: 1}
other::key: unseen
bare: unseen
lookup_options: {m::merged: {merge: unique}}";
    let config =
        "version: 5\ndefault_hierarchy: [{name: a, path: a.yaml}, {name: b, path: b.yaml}]";
    let project = Project::empty()
        .file("hiera.yaml", "version: 5")
        .file(
            "data/common.yaml",
            "m::both: [project]\nm::merged: [project]\nlookup_options: {m::last: {merge: unique}}",
        )
        .file("modules/m/hiera.yaml", config)
        .file("modules/m/data/common.yaml", module)
        .file(
            "modules/m/data/a.yaml",
            "m::both: [a]\nm::last: [a]\nm::all: [a]\nlookup_options: {m::all: {merge: unique}}",
        )
        .file(
            "modules/m/data/b.yaml",
            "m::last: [b]\nm::all: [b]\nm::map: {b: 2}",
        )
        .file("modules/greedy/hiera.yaml", "version: 5")
        .file(
            "modules/greedy/data/common.yaml",
            "greedy::k: 1\nlookup_options: {'^.*': {merge: deep}}",
        );
    let rows = [
        ("m::own", r#""module""#),
        ("m::both", r#"["project"]"#),
        ("m::both --merge unique", r#"["project","module"]"#),
        ("m::merged", r#"["project","module"]"#),
        ("other::key", MISSING),
        ("bare", MISSING),
        ("m::last", r#"["a"]"#),
        ("m::last --merge unique", r#"["a"]"#),
        ("m::all --merge first", r#"["a","b"]"#),
        ("m::map.b", "2"),
        ("greedy::k", "error: greedy::"),
    ];
    for (words, expected) in rows {
        finds(&project, words, expected);
    }
}
