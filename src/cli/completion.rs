//! Completion in bash, zsh and fish. Each shell's script hands the words so far to keelbolt, and offers its answer.

use std::ffi::OsString;

use clap::{Arg, Command};

use super::app::App;
use super::grammar::{self, Shell};
use crate::base::error::Result;

/// The first argument of such a question. The last is the word that is being typed.
pub const ASK: &str = "__complete";

pub fn script(shell: Shell) -> &'static str {
    match shell {
        Shell::Bash => include_str!("completion/keelbolt.bash"),
        Shell::Zsh => include_str!("completion/keelbolt.zsh"),
        Shell::Fish => include_str!("completion/keelbolt.fish"),
    }
}

/// A candidate a line. With none, the shell completes a file's name.
pub fn answer(words: &[OsString]) -> String {
    let words: Vec<String> = words
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let Some((current, before)) = words.split_last() else {
        return String::new();
    };
    // A shell may expand what it is offered.
    let fits = |it: &String| {
        it.starts_with(current)
            && it
                .chars()
                .all(|c| c.is_alphanumeric() || "_-.:,=@/".contains(c))
    };
    candidates(before, current)
        .unwrap_or_default()
        .into_iter()
        .filter(fits)
        .map(|it| it + "\n")
        .collect()
}

fn candidates(before: &[String], current: &str) -> Result<Vec<String>> {
    let mut root = grammar::command();
    root.build();
    // Without their values, flags leave the command's words and its arguments.
    let is_value = |at: usize| {
        at > 0 && before[at - 1].starts_with('-') && grammar::takes_value(&root, &before[at - 1])
    };
    let mut plain: Vec<&str> = (0..before.len())
        .filter(|at| !before[*at].starts_with('-') && !is_value(*at))
        .map(|at| &*before[at])
        .collect();
    if plain.get(1) == Some(&"run") {
        plain.swap(0, 1);
    }
    let command = plain.iter().fold(&root, |command, word| {
        command.find_subcommand(word).unwrap_or(command)
    });
    let session = || {
        let places = ["--project", "-i", "--inventoryfile", "-m", "--modulepath"];
        let kept = before
            .windows(2)
            .filter(|pair| places.contains(&&*pair[0]))
            .flatten()
            .map(String::as_str);
        let words = ["keelbolt", "check", "--log-level", "disable"]
            .into_iter()
            .chain(kept)
            .map(OsString::from);
        let app = App::new(
            grammar::parse(words.collect())
                .map_err(|error| error.to_string())?
                .flags,
            false,
        )?;
        app.session_of(app.offline_inventory()?, app.choices()?)
    };
    if let Some(flag) = before.last().filter(|_| is_value(before.len())) {
        if !["-t", "--targets", "--node"].contains(&flag.as_str()) {
            return Ok(command
                .get_arguments()
                .filter(|it| spellings(it).contains(flag))
                .flat_map(choices)
                .collect());
        }
        let (inventory, earlier) = (
            &session()?.inventory,
            &current[..current.rfind(',').map_or(0, |at| at + 1)],
        );
        let targets = inventory
            .select(&"all".into())?
            .iter()
            .map(ToString::to_string)
            .collect();
        return Ok([inventory.group_names(), targets]
            .concat()
            .iter()
            .map(|name| format!("{earlier}{name}"))
            .collect());
    }
    Ok(match plain[..] {
        _ if current.starts_with('-') => command
            .get_arguments()
            .filter(|it| !it.is_hide_set())
            .flat_map(spellings)
            .collect(),
        ["run", kind @ ("task" | "plan")] | [kind @ ("task" | "plan"), "show"] => {
            let session = session()?;
            let is_listed = |name: &String| match kind {
                "task" => session
                    .task(name)
                    .is_ok_and(|task| !task.metadata.get("private").is_true()),
                _ => session.plan(name).is_ok_and(|plan| !plan.header.private),
            };
            session
                .project
                .names(&format!("{kind}s"))
                .into_iter()
                .filter(|it| it.starts_with(current))
                .filter(is_listed)
                .collect()
        }
        ["run", "task", name, ..] => session()?
            .task(name)?
            .parameters
            .iter()
            .flat_map(|all| all.0.keys())
            .map(|it| format!("{it}="))
            .collect(),
        ["run", "plan", name, ..] => session()?
            .plan(name)?
            .header
            .parameters
            .0
            .keys()
            .map(|it| format!("{it}="))
            .collect(),
        _ => {
            let commands = command
                .get_subcommands()
                .map(Command::get_name)
                .map(str::to_owned);
            commands
                .chain(command.get_positionals().flat_map(choices))
                .collect()
        }
    })
}

fn spellings(argument: &Arg) -> Vec<String> {
    argument
        .get_long()
        .map(|long| format!("--{long}"))
        .into_iter()
        .chain(argument.get_short().map(|it| format!("-{it}")))
        .collect()
}

fn choices(argument: &Arg) -> Vec<String> {
    argument
        .get_possible_values()
        .iter()
        .filter(|it| !it.is_hide_set())
        .map(|it| it.get_name().to_owned())
        .collect()
}
