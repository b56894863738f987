//! The rules of docs/architecture.md that a program can hold.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::support::ROOT;

/// Folders whose parts are layers, each with its parts, lowest first. A part may use only those
/// before it.
const LAYERS: [(&str, &str); 4] = [
    ("", "base engine modules cli"),
    (
        "base",
        "mutex random text parallel user value error files terminal yaml pki tls",
    ),
    (
        "engine",
        "project install inventory hiera transport task executor report plugin resources plan",
    ),
    (
        "modules",
        "support kubernetes workloads openstack nfs monitoring blueprint ansible",
    ),
];

/// A module's path from the crate's root.
type Module = Vec<String>;

fn split(path: &str) -> Module {
    let names = path.split("::").filter(|name| !name.is_empty());
    names.map(str::to_owned).collect()
}

/// Each source file's module, and its code without the tests.
fn sources() -> BTreeMap<Module, String> {
    let root = Path::new(ROOT).join("src");
    let mut folders: Vec<PathBuf> = vec![root.clone()];
    let mut sources = BTreeMap::new();
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            if path.is_dir() {
                folders.push(path);
            } else if let Some(name) = name.strip_suffix(".rs") {
                let module = split(&name.trim_end_matches("/mod").replace('/', "::"));
                let is_test = |name: &String| name == "tests" || name == "testing";
                let text = std::fs::read_to_string(&path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
                if !module.iter().any(is_test) {
                    sources.insert(module, code.to_owned());
                }
            }
        }
    }
    sources
}

/// Opens the braces of the path at the start of `text`, and leaves `text` at that path's end.
fn expand(text: &mut &str) -> Vec<String> {
    let is_of_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let (head, rest) = text.split_at(text.find(|c| !is_of_path(c)).unwrap_or(text.len()));
    *text = rest;
    if !(head.ends_with("::") && rest.starts_with('{')) {
        return vec![head.to_owned()];
    }
    let mut paths = Vec::new();
    while !text.starts_with('}') {
        *text = text[1..].trim_start();
        if !text.starts_with('}') {
            paths.extend(expand(text).iter().map(|tail| format!("{head}{tail}")));
            *text = &text[text.find([',', '}']).unwrap()..];
        }
    }
    *text = &text[1..];
    paths
}

/// Every path in a module's code that starts at `crate` or `super`, from the crate's root.
fn used(module: &[String], code: &str) -> Vec<Module> {
    let mut used = Vec::new();
    let starts = code
        .match_indices("crate::")
        .chain(code.match_indices("super::"));
    for (start, _) in starts.filter(|(start, _)| !code[..*start].ends_with("::")) {
        for path in expand(&mut &code[start..]) {
            let mut whole = module.to_vec();
            for name in split(&path) {
                match name.as_str() {
                    "crate" => whole.clear(),
                    "super" => drop(whole.pop()),
                    "self" => {}
                    _ => whole.push(name),
                }
            }
            used.push(whole);
        }
    }
    used
}

/// For each part of a folder, the other parts that it uses. A part is a file or a folder in it.
fn uses_within(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let folder = split(folder);
    let sources = sources();
    let part_of = |module: &[String]| {
        let part = module.strip_prefix(folder.as_slice())?.first()?;
        let exists = sources.contains_key(&module[..=folder.len()]);
        exists.then(|| part.clone())
    };
    let mut uses: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (module, code) in &sources {
        let Some(part) = part_of(module) else {
            continue;
        };
        let paths = used(module, code);
        let others = paths.iter().filter_map(|path| part_of(path));
        let others: Vec<String> = others.filter(|other| *other != part).collect();
        uses.entry(part).or_default().extend(others);
    }
    uses
}

#[test]
fn paths_are_read_from_the_crates_root() {
    let code = "use crate::a::{self, b::{C, D as E}};\nuse super::super::f;\nsuper::g(1)";
    let paths = used(&split("x::y::z"), code);
    let paths: Vec<String> = paths.iter().map(|path| path.join("::")).collect();
    assert_eq!(paths, ["a", "a::b::C", "a::b::D", "x::f", "x::y::g"]);
}

#[test]
fn no_layer_uses_one_above_it() {
    for (folder, order) in LAYERS {
        let order: Vec<&str> = order.split_whitespace().collect();
        let mut uses = uses_within(folder);
        uses.retain(|part, _| !["lib", "main", "build"].contains(&part.as_str()));
        for (part, others) in uses {
            let rank = order.iter().position(|it| *it == part);
            let rank = rank.unwrap_or_else(|| panic!("{folder}::{part} has no place in LAYERS"));
            for other in others {
                let is_below = order[..rank].contains(&other.as_str());
                assert!(is_below, "in '{folder}', {part} uses {other}");
            }
        }
    }
}

#[test]
fn the_parts_of_a_module_import_each_other_in_no_circle() {
    for module in LAYERS[3].1.split_whitespace() {
        let mut uses = uses_within(&format!("modules::{module}"));
        // What remains, once every part that uses no remaining part is gone, is in a circle or
        // above one.
        loop {
            let remaining: BTreeSet<String> = uses.keys().cloned().collect();
            uses.retain(|_, others| !others.is_disjoint(&remaining));
            if uses.len() == remaining.len() {
                break;
            }
        }
        assert!(uses.is_empty(), "{module} has a circle among {uses:#?}");
    }
}

#[test]
fn the_engine_knows_nothing_of_kubernetes() {
    for (module, code) in sources() {
        if ["base", "engine"].contains(&module[0].as_str()) {
            assert!(!code.to_lowercase().contains("kube"), "{module:?}");
        }
    }
}
