//! `docs/module-functions.md` is made from the modules' functions.
//! `UPDATE_DOCS=1 cargo test --lib manual` rewrites it.

use super::kubernetes::Kubernetes;
use super::monitoring::Monitoring;
use super::openstack::OpenStack;
use super::workloads::Workloads;
use crate::engine::plan::Extension;

const INTRODUCTION: &str = "# Functions of the modules

<!-- Generated from src/modules. To rewrite it: UPDATE_DOCS=1 cargo test --lib manual -->

The bundled plans are built from these functions, and your own plans can call them too. `keelbolt plan show NAME --source`
prints a bundled plan, which shows how its functions are used. An argument in brackets may be left out.
[Functions](functions.md) has those that belong to no module.
";

#[test]
fn the_manual_lists_every_function() {
    let modules: [&dyn Extension; 4] = [
        &Kubernetes::default(),
        &Workloads::default(),
        &OpenStack::new(Default::default()),
        &Monitoring::default(),
    ];
    let mut tables = indexmap::IndexMap::<&str, String>::new();
    for function in modules.iter().flat_map(|module| module.functions()) {
        let (module, _) = function.signature.split_once("::").unwrap();
        let row = format!("| `{}` | {} |\n", function.signature, function.doc);
        tables.entry(module).or_default().push_str(&row);
    }
    let mut page = INTRODUCTION.to_owned();
    for (module, rows) in tables {
        page += &format!("\n## {module}\n\n| Function | Meaning |\n|---|---|\n{rows}");
    }
    crate::testing::generated::compare("docs/module-functions.md", &page);
}
