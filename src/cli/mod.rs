//! The command line: reads the arguments, runs the command, and returns the exit code.

mod adhoc;
mod app;
mod catalog;
mod check;
mod closing;
mod completion;
mod connection;
mod examples;
mod flags;
mod grammar;
mod history;
mod import;
mod init;
mod inventory;
mod kubetool;
mod lookup;
#[cfg(test)]
mod manual;
mod modules;
mod plan;
mod plan_tests;
mod record;
mod rerun;
mod schemas;
mod secret;
mod source;
mod starter_inventory;
mod targets;
mod words;

use std::ffi::OsString;
use std::path::Path;

use app::App;
use grammar::{
    Command, Config, File, Group, History, Import, Inventory, Modules, Plans, Run, Tasks,
};

use crate::base::error::{Error, Result};
use crate::base::terminal;
use crate::base::value::Value;
use crate::engine::report::{Reporter, errors, text};

const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
/// The exit code under `--detailed-exitcodes` of a run that succeeded and changed something.
const CHANGED: u8 = 2;
const INTERRUPTED: u8 = 130;

/// How a command that has printed its own answer ended.
enum Ending {
    Success,
    Failure,
}

impl Ending {
    fn success_if(is_success: bool) -> Ending {
        if is_success {
            Ending::Success
        } else {
            Ending::Failure
        }
    }
}

/// Runs a command line, and waits until its output is written, even after a panic.
pub fn run(arguments: Vec<OsString>) -> u8 {
    let outcome = std::panic::catch_unwind(|| parse_and_run(arguments));
    let is_interrupted = matches!(outcome, Ok(INTERRUPTED));
    let written = terminal::flush(|| is_interrupted);
    let status = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    let Err(error) = written else { return status };
    text::err(&errors::render(&error));
    let _ = terminal::flush(|| is_interrupted);
    if is_interrupted { status } else { FAILURE }
}

fn parse_and_run(arguments: Vec<OsString>) -> u8 {
    if arguments.get(1).is_some_and(|word| word == completion::ASK) {
        text::out(&completion::answer(&arguments[2..]));
        return SUCCESS;
    }
    let early = early_reporter(&arguments);
    let mut cli = match grammar::parse(arguments.clone()) {
        Ok(cli) => cli,
        Err(usage) => return print_usage(&usage, &early),
    };
    if let Err(error) = init::choose_folder(&mut cli) {
        return fail(&error, &early);
    }
    let in_plan = matches!(cli.command, Command::Run(Run::Plan(_)));
    match App::new(cli.flags, in_plan) {
        Ok(app) => execute(&app, &cli.command, &arguments),
        Err(error) => fail(&error, &early),
    }
}

/// A reporter for the errors that come before the flags are parsed, so that even a usage error
/// can be JSON.
fn early_reporter(arguments: &[OsString]) -> Reporter {
    let has_format = |format: &str| {
        let joined = format!("--format={format}");
        arguments
            .windows(2)
            .any(|pair| pair == ["--format", format])
            || arguments.iter().any(|word| word == joined.as_str())
    };
    let is_json = has_format("json") || has_format("jsonl");
    let mut reporter = Reporter::new(is_json, false, false, false);
    reporter.journal.streams = has_format("jsonl");
    reporter
}

/// Prints what clap has to say: a usage error, or the help or version that was asked for.
fn print_usage(usage: &clap::Error, reporter: &Reporter) -> u8 {
    let is_error = usage.use_stderr();
    if is_error && reporter.json {
        let text = usage.to_string();
        let error = Error::usage(text.trim().trim_start_matches("error: "));
        return fail(&error, reporter);
    }
    let is_printed = usage.print().is_ok();
    if is_printed && !is_error {
        SUCCESS
    } else {
        FAILURE
    }
}

/// Runs a command, closes its connections and ends its record.
fn execute(app: &App, command: &Command, arguments: &[OsString]) -> u8 {
    let record = app.begin_record(command);
    let mut status = match dispatch(app, command) {
        Ok(Ending::Success) if app.flags.run.detailed_exitcodes && app.executor.changed() => {
            CHANGED
        }
        Ok(Ending::Success) => SUCCESS,
        Ok(Ending::Failure) => FAILURE,
        Err(error) => fail(&error, &app.reporter),
    };
    app.plugins.close();
    app.executor.close();
    let is_written = terminal::flush(|| app.executor.was_interrupted()).is_ok();
    if app.executor.was_interrupted() {
        status = INTERRUPTED;
    } else if !is_written {
        status = FAILURE;
    }
    if let Some(started) = record {
        app.end_record(started, status);
        app.close_report(arguments, status);
        // Flush here, because signals are heard only while the executor lives.
        let _ = terminal::flush(|| app.executor.was_interrupted());
    }
    status
}

fn dispatch(app: &App, command: &Command) -> Result<Ending> {
    match command {
        Command::Init(init) => app.init(init),
        Command::Check { strict } => app.check(*strict),
        Command::Run(Run::Command { command }) => app.run_command(command),
        Command::Run(Run::Script { script, arguments }) => app.run_script(script, arguments),
        Command::Run(Run::Task(call)) => app.run_task(call),
        Command::Run(Run::Plan(call)) => app.run_plan(call),
        Command::Apply(apply) => app.apply(apply),
        Command::Module(Modules::Install { force, no_resolve }) => {
            app.install_modules(*force, *no_resolve)
        }
        Command::Module(Modules::Add { name }) => app.add_module(name),
        Command::Module(Modules::Show { name }) => app.show_modules(name.as_deref()),
        Command::File(File::Upload {
            source,
            destination,
        }) => app.upload(source, destination),
        Command::File(File::Download { source, folder }) => app.download(source, folder),
        Command::Inventory(Inventory::Show { detail }) => app.show_inventory(*detail),
        Command::Group(Group::Show) => app.show_groups(),
        Command::Task(Tasks::Show(show)) => app.show_tasks(show),
        Command::Task(Tasks::New { name, python }) => app.new_task(name, *python),
        Command::Plan(Plans::Show(show)) => app.show_plans(show),
        Command::Plan(Plans::New { name }) => app.new_plan(name),
        Command::Plan(Plans::Test { files }) => app.test_plans(files),
        Command::History(History::Show { id }) => app.show_history(id.as_deref()),
        Command::Lookup(lookup) => app.lookup(lookup),
        Command::Config(Config::Show(options)) => app.show_config(options),
        Command::Secret(secret) => app.secret(secret),
        Command::Import(Import::Blueprint { file, inputs, out }) => {
            app.import_blueprint(file, inputs.as_deref(), out.as_deref())
        }
        Command::Import(Import::Inventory { file, out }) => {
            app.import_inventory(file, out.as_deref())
        }
        Command::Kubetool { flags: Some(flags) } => app.kubetool(flags),
        Command::Kubetool { flags: None } => Ok(Ending::Failure),
        Command::Completions { shell } => {
            text::out(completion::script(*shell));
            Ok(Ending::Success)
        }
        Command::Schemas { folder } => {
            let written = app.write_schemas(folder.as_deref())?;
            app.list_written(&written);
            Ok(Ending::Success)
        }
        Command::Man { folder } => {
            write_man_pages(folder).map_err(|error| Error::file(folder, error))?;
            Ok(Ending::Success)
        }
    }
}

fn write_man_pages(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(grammar::command(), folder)
}

/// Prints an error, and returns the exit code for it.
fn fail(error: &Error, reporter: &Reporter) -> u8 {
    if reporter.json {
        reporter.document(&Value::object(error.clone()));
    } else {
        text::err(&errors::render(error));
    }
    FAILURE
}
