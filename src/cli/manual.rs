//! Keeps docs/commands.md in step with the grammar. `UPDATE_DOCS=1 cargo test --lib manual` rewrites it.

use clap::{Arg, Command};

use super::examples::{self, EXAMPLES};
use super::grammar;

const INTRODUCTION: &str = "# Commands

<!-- Generated from src/cli. To rewrite it: UPDATE_DOCS=1 cargo test --lib manual -->

Bolt's word order works too: `plan run NAME` is `run plan NAME`. Every command but [kubetool](kubetool.md) takes the
[common flags](#common-flags), anywhere among its words.
";

/// Each command that has none below it, with its words.
fn leaves(command: &Command, words: &str) -> Vec<(String, Command)> {
    let below =
        |inner: &Command| leaves(inner, format!("{words} {}", inner.get_name()).trim_start());
    match command.has_subcommands() {
        true => command.get_subcommands().flat_map(below).collect(),
        false => vec![(words.into(), command.clone())],
    }
}

fn row(argument: &Arg) -> String {
    let name = argument
        .get_value_names()
        .map_or(String::new(), |names| names[0].to_string());
    let value = if argument.get_action().takes_values() {
        name
    } else {
        String::new()
    };
    let (short, long) = (
        argument.get_short().map(|it| format!("-{it}, ")),
        argument.get_long().map(|it| format!("--{it} ")),
    );
    let usage = format!(
        "{}{}{value}",
        short.unwrap_or_default(),
        long.unwrap_or_default()
    );
    format!(
        "| `{}` | {} |\n",
        usage.trim(),
        argument
            .get_help()
            .map(ToString::to_string)
            .unwrap_or_default()
    )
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
    let (root, mut page) = (grammar::command(), INTRODUCTION.to_owned());
    for (words, command) in leaves(&root, "") {
        let lines = examples::text(&words)
            .replace("Examples:", "")
            .replace("\n  ", "\n");
        let (about, own) = (command.get_about().unwrap(), table(command.get_arguments()));
        page += &format!("\n## {words}\n\n{about}.\n\n```sh{lines}\n```\n{own}");
    }
    page += "\n## Common flags\n";
    let headings: indexmap::IndexSet<&str> = root
        .get_arguments()
        .filter_map(Arg::get_help_heading)
        .collect();
    for heading in headings {
        page += &format!(
            "\n### {heading}\n{}",
            table(
                root.get_arguments()
                    .filter(|it| it.get_help_heading() == Some(heading))
            )
        );
    }
    crate::testing::generated::compare("docs/commands.md", &page);
}

#[test]
fn every_command_has_examples_that_parse() {
    let named: Vec<&str> = EXAMPLES.iter().map(|(words, _)| *words).collect();
    assert_eq!(
        leaves(&grammar::command(), "")
            .iter()
            .map(|(words, _)| words)
            .collect::<Vec<_>>(),
        named
    );
    for line in EXAMPLES.iter().flat_map(|(_, lines)| *lines) {
        let words = format!("keelbolt {line}")
            .split(' ')
            .map(Into::into)
            .collect();
        assert!(grammar::parse(words).is_ok(), "{line}");
    }
}
