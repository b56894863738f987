//! Words in, an exit code out.

mod adhoc;
mod app;
mod catalog;
mod flags;
mod grammar;
mod import;
mod inventory;
mod kubetool;
mod lookup;
mod plan;
mod secret;
mod targets;

use std::ffi::OsString;

use app::App;
use grammar::{Catalog, Command, Config, File, Group, Import, Inventory, Run};

use crate::error::{Error, Result};
use crate::report::{errors, text};
use crate::value::Object;

/// How a command that has printed its own answer ended.
enum Ending {
    Success,
    Failure,
}

pub fn run(arguments: Vec<OsString>) -> u8 {
    // Known before parsing, so that even a usage error is JSON.
    let json = arguments.windows(2).any(|pair| pair == ["--format", "json"])
        || arguments.iter().any(|word| word == "--format=json");
    let cli = match grammar::parse(arguments) {
        Ok(cli) => cli,
        Err(usage) if usage.use_stderr() && json => {
            return fail(&Error::usage(usage.to_string().trim().trim_start_matches("error: ")), true);
        }
        Err(usage) => return u8::from(usage.print().is_err() || usage.use_stderr()),
    };
    let app = match App::new(cli.flags, matches!(cli.command, Command::Run(Run::Plan(_)))) {
        Ok(app) => app,
        Err(error) => return fail(&error, json),
    };
    let status = match dispatch(&app, &cli.command) {
        Ok(Ending::Success) if app.flags.run.detailed_exitcodes && app.executor.changed() => 2,
        Ok(Ending::Success) => 0,
        Ok(Ending::Failure) => 1,
        Err(error) => fail(&error, app.reporter.json),
    };
    app.reporter.timings.iter().for_each(|timings| text::err(&timings.draw()));
    app.plugins.close();
    app.executor.close();
    if app.executor.was_interrupted() { 130 } else { status }
}

fn dispatch(app: &App, command: &Command) -> Result<Ending> {
    match command {
        Command::Run(Run::Command { command }) => app.run_command(command),
        Command::Run(Run::Script { script, arguments }) => app.run_script(script, arguments),
        Command::Run(Run::Task(call)) => app.run_task(call),
        Command::Run(Run::Plan(call)) => app.run_plan(call),
        Command::File(File::Upload { source, destination }) => app.upload(source, destination),
        Command::File(File::Download { source, folder }) => app.download(source, folder),
        Command::Inventory(Inventory::Show { detail }) => app.show_inventory(*detail),
        Command::Group(Group::Show) => app.show_groups(),
        Command::Task(Catalog::Show { name, filter }) => app.show_tasks(name.as_deref(), filter.as_deref()),
        Command::Plan(Catalog::Show { name, filter }) => app.show_plans(name.as_deref(), filter.as_deref()),
        Command::Lookup(lookup) => app.lookup(lookup),
        Command::Config(Config::Show(options)) => app.show_config(options),
        Command::Secret(secret) => app.secret(secret),
        Command::Import(Import::Blueprint { file, inputs, out }) => {
            app.import_blueprint(file, inputs.as_deref(), out.as_deref())
        }
        Command::Kubetool { flags } => flags.as_ref().map_or(Ok(Ending::Failure), |flags| app.kubetool(flags)),
    }
}

fn fail(error: &Error, json: bool) -> u8 {
    if json {
        text::out(&app::json(&error.to_data()))
    } else {
        text::err(&errors::render(error))
    }
    1
}
