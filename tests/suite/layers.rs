//! The rules of docs/architecture.md that a program can hold.

use std::path::{Path, PathBuf};

use crate::support::ROOT;

/// Lowest first. Each may use only those before it.
const ORDER: &str = "lock random phrase parallel operator fuzz generated value real error files terminal yaml pki project inventory hiera \
    transport task executor report plugin plan settings service kubernetes workloads openstack nfs monitoring blueprint cli";

fn sources(module: &str) -> Vec<(PathBuf, String)> {
    let src = Path::new(ROOT).join("src");
    let patterns = [
        format!("{}/{module}.rs", src.display()),
        format!("{}/{module}/**/*.rs", src.display()),
    ];
    let paths = patterns
        .iter()
        .flat_map(|pattern| glob::glob(pattern).unwrap())
        .map(Result::unwrap);
    paths
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// The first name of each path that starts at `crate`, those in braces too.
fn used(code: &str) -> Vec<&str> {
    let heads = code
        .split("crate::")
        .skip(1)
        .flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => list.split('}').next().unwrap().split(',').collect(),
            None => vec![rest],
        });
    heads
        .filter_map(|head| {
            head.trim_start()
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .next()
        })
        .collect()
}

#[test]
fn no_folder_uses_one_above_it() {
    let order: Vec<&str> = ORDER.split_whitespace().collect();
    let declared = sources("lib").remove(0).1;
    for module in declared
        .lines()
        .filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'))
    {
        let rank = order
            .iter()
            .position(|it| *it == module)
            .unwrap_or_else(|| panic!("{module} has no place in ORDER"));
        for (path, code) in sources(module) {
            let above: Vec<&str> = used(&code)
                .into_iter()
                .filter(|name| order[rank + 1..].contains(name))
                .collect();
            assert!(above.is_empty(), "{} uses {above:?}", path.display());
        }
    }
    assert_eq!(
        used("use crate::{cli, plan::Plan}; crate::yaml::read(it)"),
        ["cli", "plan", "yaml"]
    );
}

#[test]
fn the_engine_knows_nothing_of_kubernetes() {
    for (path, code) in ORDER
        .split_whitespace()
        .take_while(|module| *module != "service")
        .flat_map(sources)
    {
        assert!(!code.to_lowercase().contains("kube"), "{}", path.display());
    }
}
