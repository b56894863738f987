//! Words in, an exit code out.

mod adhoc;
mod app;
mod catalog;
mod check;
mod closing;
mod completion;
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
mod plan;
mod plan_tests;
mod rerun;
mod schemas;
mod secret;
mod source;
mod targets;

use std::ffi::OsString;

use app::App;
use grammar::{Catalog, Command, Config, File, Group, History, Import, Inventory, Plans, Run};

use crate::base::error::{Error, Result};
use crate::base::terminal;
use crate::base::value::Value;
use crate::engine::report::{Reporter, errors, text};

const INTERRUPTED: u8 = 130;

/// How a command that has printed its own answer ended.
enum Ending {
    Success,
    Failure,
}

pub fn run(arguments: Vec<OsString>) -> u8 {
    let outcome = std::panic::catch_unwind(|| answer(arguments));
    let is_interrupted = matches!(outcome, Ok(INTERRUPTED));
    let written = terminal::flush(|| is_interrupted);
    let status = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    let Err(error) = written else { return status };
    text::err(&errors::render(&error));
    let _ = terminal::flush(|| is_interrupted);
    if is_interrupted { status } else { 1 }
}

fn answer(arguments: Vec<OsString>) -> u8 {
    if arguments.get(1).is_some_and(|word| word == completion::ASK) {
        text::out(&completion::answer(&arguments[2..]));
        return 0;
    }
    // Known before parsing, so that even a usage error is JSON.
    let asks_for = |format: &str| {
        arguments
            .windows(2)
            .any(|pair| pair == ["--format", format])
            || arguments
                .iter()
                .any(|word| *word == *format!("--format={format}"))
    };
    let mut early = Reporter::new(asks_for("json") || asks_for("jsonl"), false, false, false);
    early.journal.streams = asks_for("jsonl");
    let mut cli = match grammar::parse(arguments.clone()) {
        Ok(cli) => cli,
        Err(usage) if usage.use_stderr() && early.json => {
            return fail(
                &Error::usage(usage.to_string().trim().trim_start_matches("error: ")),
                &early,
            );
        }
        Err(usage) => return u8::from(usage.print().is_err() || usage.use_stderr()),
    };
    let in_plan = matches!(cli.command, Command::Run(Run::Plan(_)));
    let app = match init::choose_folder(&mut cli).and_then(|()| App::new(cli.flags, in_plan)) {
        Ok(app) => app,
        Err(error) => return fail(&error, &early),
    };
    let record = app.begin_record(&cli.command);
    let status = match dispatch(&app, &cli.command) {
        Ok(Ending::Success) if app.flags.run.detailed_exitcodes && app.executor.changed() => 2,
        Ok(Ending::Success) => 0,
        Ok(Ending::Failure) => 1,
        Err(error) => fail(&error, &app.reporter),
    };
    app.plugins.close();
    app.executor.close();
    let is_written = terminal::flush(|| app.executor.was_interrupted()).is_ok();
    let status = match (app.executor.was_interrupted(), is_written) {
        (true, _) => INTERRUPTED,
        (false, true) => status,
        (false, false) => 1,
    };
    if let Some(started) = record {
        app.end_record(started, status);
        app.close_report(&arguments, status);
        // Signals are heard only while the executor lives.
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
        Command::File(File::Upload {
            source,
            destination,
        }) => app.upload(source, destination),
        Command::File(File::Download { source, folder }) => app.download(source, folder),
        Command::Inventory(Inventory::Show { detail }) => app.show_inventory(*detail),
        Command::Group(Group::Show) => app.show_groups(),
        Command::Task(Catalog::Show(show)) => app.show_tasks(show),
        Command::Task(Catalog::New { name }) => app.new_task(name),
        Command::Plan(Plans::Catalog(Catalog::Show(show))) => app.show_plans(show),
        Command::Plan(Plans::Catalog(Catalog::New { name })) => app.new_plan(name),
        Command::Plan(Plans::Test { files }) => app.test_plans(files),
        Command::History(History::Show { id }) => app.show_history(id.as_deref()),
        Command::Lookup(lookup) => app.lookup(lookup),
        Command::Config(Config::Show(options)) => app.show_config(options),
        Command::Secret(secret) => app.secret(secret),
        Command::Import(Import::Blueprint { file, inputs, out }) => {
            app.import_blueprint(file, inputs.as_deref(), out.as_deref())
        }
        Command::Kubetool { flags } => flags
            .as_ref()
            .map_or(Ok(Ending::Failure), |flags| app.kubetool(flags)),
        Command::Completions { shell } => {
            text::out(completion::script(*shell));
            Ok(Ending::Success)
        }
        Command::Schemas { folder } => app
            .write_schemas(folder.as_deref())
            .map(|written| app.list_written(written)),
        Command::Man { folder } => {
            let write = || {
                std::fs::create_dir_all(folder)
                    .and_then(|()| clap_mangen::generate_to(grammar::command(), folder))
            };
            write()
                .map(|()| Ending::Success)
                .map_err(|error| Error::file(folder, error))
        }
    }
}

fn fail(error: &Error, reporter: &Reporter) -> u8 {
    if reporter.json {
        reporter.document(&Value::object(error.clone()))
    } else {
        text::err(&errors::render(error))
    }
    1
}
