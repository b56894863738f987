//! Completion in bash, zsh and fish. Each shell's script hands the words so far to keelbolt, and
//! offers its answer.

use std::ffi::OsString;
use std::sync::Arc;

use clap::{Arg, Command};

use super::app::App;
use super::grammar::{self, Shell};
use crate::base::error::Result;
use crate::engine::plan::Session;
use crate::engine::task::Parameters;

/// The first argument when a shell asks for completions. The last is the word being typed.
pub const ASK: &str = "__complete";

/// The flags that say where the project's files are.
const PROJECT_FLAGS: [&str; 5] = ["--project", "-i", "--inventoryfile", "-m", "--modulepath"];
const TARGET_FLAGS: [&str; 3] = ["-t", "--targets", "--node"];

pub fn script(shell: Shell) -> &'static str {
    match shell {
        Shell::Bash => include_str!("completion/keelbolt.bash"),
        Shell::Zsh => include_str!("completion/keelbolt.zsh"),
        Shell::Fish => include_str!("completion/keelbolt.fish"),
    }
}

/// Returns the completions, one a line. With none, the shell completes a file's name.
pub fn answer(words: &[OsString]) -> String {
    let words: Vec<String> = words
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let Some((current, before)) = words.split_last() else {
        return String::new();
    };
    // A shell may expand what it is offered, so only plain words are.
    let is_plain = |c: char| c.is_alphanumeric() || "_-.:,=@/".contains(c);
    let mut lines = String::new();
    for candidate in candidates(before, current).unwrap_or_default() {
        if candidate.starts_with(current) && candidate.chars().all(is_plain) {
            lines += &format!("{candidate}\n");
        }
    }
    lines
}

/// What may follow the words `before`. `current` is the start of the next word.
fn candidates(before: &[String], current: &str) -> Result<Vec<String>> {
    let mut root = grammar::command();
    root.build();
    let words = without_flags(&root, before);
    let mut command = &root;
    for word in &words {
        command = command.find_subcommand(word).unwrap_or(command);
    }

    if let Some(flag) = before.last()
        && expects_value(&root, flag)
    {
        if TARGET_FLAGS.contains(&flag.as_str()) {
            return target_names(&*offline_session(before)?, current);
        }
        let arguments = command.get_arguments();
        let named = arguments.filter(|argument| spellings(argument).contains(flag));
        return Ok(named.flat_map(possible_values).collect());
    }
    if current.starts_with('-') {
        let shown = command
            .get_arguments()
            .filter(|argument| !argument.is_hide_set());
        return Ok(shown.flat_map(spellings).collect());
    }
    Ok(match words[..] {
        ["run", "task"] | ["task", "show"] => task_names(&*offline_session(before)?, current),
        ["run", "plan"] | ["plan", "show"] => plan_names(&*offline_session(before)?, current),
        ["run", "task", name, ..] => {
            let task = offline_session(before)?.task(name)?;
            task.parameters
                .as_ref()
                .map(parameter_words)
                .unwrap_or_default()
        }
        ["run", "plan", name, ..] => {
            let plan = offline_session(before)?.plan(name)?;
            parameter_words(&plan.header.parameters)
        }
        _ => {
            let subcommands = command.get_subcommands().map(|it| it.get_name().to_owned());
            let values = command.get_positionals().flat_map(possible_values);
            subcommands.chain(values).collect()
        }
    })
}

fn expects_value(root: &Command, word: &str) -> bool {
    word.starts_with('-') && grammar::takes_value(root, word)
}

/// Drops the flags and their values, which leaves the command's words and its arguments. Bolt's
/// `task run` becomes `run task`.
fn without_flags<'a>(root: &Command, before: &'a [String]) -> Vec<&'a str> {
    let mut words = Vec::new();
    let mut is_value = false;
    for word in before {
        if !is_value && !word.starts_with('-') {
            words.push(word.as_str());
        }
        is_value = expects_value(root, word);
    }
    if words.get(1) == Some(&"run") {
        words.swap(0, 1);
    }
    words
}

/// Opens the project that the typed flags name, with no log and no connection.
fn offline_session(before: &[String]) -> Result<Arc<Session>> {
    let mut words = Vec::from(["keelbolt", "check", "--log-level", "disable"].map(OsString::from));
    for pair in before.windows(2) {
        if PROJECT_FLAGS.contains(&pair[0].as_str()) {
            words.extend(pair.iter().map(OsString::from));
        }
    }
    let cli = grammar::parse(words).map_err(|error| error.to_string())?;
    let app = App::new(cli.flags, false)?;
    app.session_of(app.offline_inventory()?, app.choices()?)
}

/// Each group and target, after the names that `current` already has before its last comma.
fn target_names(session: &Session, current: &str) -> Result<Vec<String>> {
    let earlier = match current.rfind(',') {
        Some(comma) => &current[..=comma],
        None => "",
    };
    let targets = session.inventory.select(&"all".into())?;
    let mut names = session.inventory.group_names();
    names.extend(targets.iter().map(ToString::to_string));
    Ok(names
        .iter()
        .map(|name| format!("{earlier}{name}"))
        .collect())
}

fn task_names(session: &Session, start: &str) -> Vec<String> {
    let is_public = |name: &str| {
        session
            .task(name)
            .is_ok_and(|task| !task.metadata.get("private").is_true())
    };
    let names = session.project.names("tasks").into_iter();
    names
        .filter(|name| name.starts_with(start) && is_public(name))
        .collect()
}

fn plan_names(session: &Session, start: &str) -> Vec<String> {
    let is_public = |name: &str| session.plan(name).is_ok_and(|plan| !plan.header.private);
    let names = session.project.names("plans").into_iter();
    names
        .filter(|name| name.starts_with(start) && is_public(name))
        .collect()
}

fn parameter_words(parameters: &Parameters) -> Vec<String> {
    parameters.0.keys().map(|name| format!("{name}=")).collect()
}

/// A flag's long and short forms.
fn spellings(argument: &Arg) -> Vec<String> {
    let mut forms = Vec::new();
    if let Some(long) = argument.get_long() {
        forms.push(format!("--{long}"));
    }
    if let Some(short) = argument.get_short() {
        forms.push(format!("-{short}"));
    }
    forms
}

fn possible_values(argument: &Arg) -> Vec<String> {
    argument
        .get_possible_values()
        .iter()
        .filter(|value| !value.is_hide_set())
        .map(|value| value.get_name().to_owned())
        .collect()
}
