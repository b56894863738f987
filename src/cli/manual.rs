//! Keeps docs/commands.md in step with the grammar.
//! `UPDATE_DOCS=1 cargo test --lib manual` rewrites it.

use clap::{Arg, Command};

use super::examples::{self, EXAMPLES};
use super::grammar;

const INTRODUCTION: &str = "# Commands

<!-- Generated from src/cli. To rewrite it: UPDATE_DOCS=1 cargo test --lib manual -->

Bolt's word order works too: `plan run NAME` is `run plan NAME`. \
Every command but [kubetool](kubetool.md) takes the
[common flags](#common-flags), anywhere among its words.
";

/// Each command that has none below it, with its words.
fn leaves(command: &Command, words: &str) -> Vec<(String, Command)> {
    if !command.has_subcommands() {
        return vec![(words.into(), command.clone())];
    }
    let mut found = Vec::new();
    for inner in command.get_subcommands() {
        let words = format!("{words} {}", inner.get_name());
        found.extend(leaves(inner, words.trim_start()));
    }
    found
}

fn row(argument: &Arg) -> String {
    let mut usage = String::new();
    if let Some(short) = argument.get_short() {
        usage += &format!("-{short}, ");
    }
    if let Some(long) = argument.get_long() {
        usage += &format!("--{long} ");
    }
    if argument.get_action().takes_values()
        && let Some(names) = argument.get_value_names()
    {
        usage += names[0].as_str();
    }
    let help = argument.get_help().map(ToString::to_string);
    format!("| `{}` | {} |\n", usage.trim(), help.unwrap_or_default())
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let rows: String = arguments
        .filter(|it| !it.is_hide_set() && it.get_help().is_some())
        .map(row)
        .collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
    }
}

#[test]
fn the_commands_page_is_current() {
    let root = grammar::command();
    let mut page = INTRODUCTION.to_owned();
    for (words, command) in leaves(&root, "") {
        let lines = examples::text(&words)
            .replace("Examples:", "")
            .replace("\n  ", "\n");
        let about = command.get_about().unwrap();
        let arguments = table(command.get_arguments());
        page += &format!("\n## {words}\n\n{about}.\n\n```sh{lines}\n```\n{arguments}");
    }
    page += "\n## Common flags\n";
    let headings: indexmap::IndexSet<&str> = root
        .get_arguments()
        .filter_map(Arg::get_help_heading)
        .collect();
    for heading in headings {
        let is_under_heading = |flag: &&Arg| flag.get_help_heading() == Some(heading);
        page += &format!("\n### {heading}\n");
        page += &table(root.get_arguments().filter(is_under_heading));
    }
    crate::testing::generated::compare("docs/commands.md", &page);
}

#[test]
fn every_command_has_examples_that_parse() {
    let named: Vec<&str> = EXAMPLES.iter().map(|(words, _)| *words).collect();
    let commands = leaves(&grammar::command(), "");
    let commands: Vec<&str> = commands.iter().map(|(words, _)| words.as_str()).collect();
    assert_eq!(commands, named);
    for line in EXAMPLES.iter().flat_map(|(_, lines)| *lines) {
        let words = format!("keelbolt {line}")
            .split(' ')
            .map(Into::into)
            .collect();
        assert!(grammar::parse(words).is_ok(), "{line}");
    }
}
