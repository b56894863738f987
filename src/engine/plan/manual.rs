//! Keeps docs/functions.md in step with the functions. `UPDATE_DOCS=1 cargo test manual` rewrites it.

use super::functions::{self, Function};
use super::members::TYPES;
use super::puppet::library;

const INTRODUCTION: &str = "# Functions

<!-- Generated from src/engine/plan. To rewrite it: UPDATE_DOCS=1 cargo test --lib manual -->

[Rhai](plans.md), [YAML](yaml-plans.md) and [`.pp` plans](puppet.md) call the same functions, with Bolt's names. An argument in
brackets may be left out. `targets` is a name, group, glob or URI, a Target, or an array of those. The options that
every step takes are under [Step options](plans.md#step-options). The bundled modules have
[functions of their own](module-functions.md).
";

const MEMBERS: &str = "
A Result also has `[key]`, for a key of its `value`. A ResultSet has `[position]`, `find(name)` and `filter_set(block)`,
and iterates over its Results in the order of the targets.
";

const LIBRARY: &str = "
## Only in YAML and .pp plans

Rhai has its own library for these jobs. Each name may also be written with `stdlib::` before it. A lambda with two
variables gets each position or key as well as the item.
";

fn tables(topics: &[(&str, &[Function])], heading: &str) -> String {
    let row = |function: &Function| format!("| `{}` | {} |\n", function.signature, function.doc);
    let table = |(topic, functions): &(&str, &[Function])| {
        format!(
            "\n{heading} {topic}\n\n| Function | Meaning |\n|---|---|\n{}",
            String::from_iter(functions.iter().map(row))
        )
    };
    topics.iter().map(table).collect()
}

#[test]
fn the_page_lists_every_function_and_member() {
    let mut members = String::new();
    for (name, names) in TYPES.iter().filter(|(_, names)| !names.is_empty()) {
        members += &format!("| {name} | `{}` |\n", names.join("`, `"));
    }
    let shared = tables(&functions::TOPICS, "##");
    let own = tables(&library::TOPICS, "###");
    let page = format!(
        "{INTRODUCTION}{shared}\n## Values\n\n| Type | Members |\n|---|---|\n{members}{MEMBERS}{LIBRARY}{own}"
    );
    crate::testing::generated::compare("docs/functions.md", &page);
}

#[test]
fn no_function_hides_another() {
    let mut names = std::collections::HashSet::new();
    for function in library::all().chain(functions::all()) {
        assert!(
            names.insert(function.name()),
            "{} is declared twice",
            function.name()
        );
    }
}
