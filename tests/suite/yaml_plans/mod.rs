//! YAML plans, their expression language, and the functions that both kinds of plan share.

mod expressions;
mod functions;
mod library;
mod loading;
mod manual;
mod steps;

use serde_json::{Value, json};

use crate::support::{Project, Run};

fn with_plan(plan: &str) -> Project {
    Project::demo().file("plans/p.yaml", plan)
}

fn run(plan: &str) -> Run {
    with_plan(plan).json("run plan demo::p")
}

/// A block scalar, which is code.
fn block(code: &str) -> String {
    format!("|\n    {}\n", code.replace('\n', "\n    "))
}

/// Runs a plan that returns the value of `code`.
fn evaluate(project: Project, code: &str) -> Run {
    project
        .file(
            "plans/p.yaml",
            format!("steps: []\nreturn: {}", block(code)),
        )
        .json("run plan demo::p")
}

/// Each line of `table` is code, ` --> `, and its value as JSON. All run in one plan.
#[track_caller]
fn assert_values_in(project: Project, table: &str) {
    let rows = rows(table);
    let list: String = rows
        .iter()
        .map(|(code, _)| format!("  - {}", block(code)))
        .collect();
    let run = project
        .file("plans/p.yaml", format!("steps: []\nreturn:\n{list}"))
        .json("run plan demo::p");
    let values = run.exits(0).document();
    let differs = |(at, (code, expected)): (usize, &(&str, &str))| {
        (values[at] != serde_json::from_str::<Value>(expected).unwrap())
            .then(|| format!("{code} gave {}", values[at]))
    };
    let wrong: Vec<String> = rows.iter().enumerate().filter_map(differs).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[track_caller]
fn assert_values(table: &str) {
    assert_values_in(Project::demo(), table);
}

/// Each line of `table` is code, ` --> `, and part of the message of its evaluation error.
#[track_caller]
fn assert_errors(table: &str) {
    for (code, message) in rows(table) {
        evaluate(Project::demo(), code)
            .says(message)
            .exits(1)
            .includes(json!({"kind": "bolt/evaluation-error"}));
    }
}

fn rows(table: &str) -> Vec<(&str, &str)> {
    table
        .trim()
        .lines()
        .map(|line| line.trim().split_once(" --> ").unwrap())
        .collect()
}
