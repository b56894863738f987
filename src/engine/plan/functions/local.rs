//! Functions for the terminal, the environment and the files of the machine that runs the plan.

use std::path::PathBuf;

use log::Level;

use super::{Args, Function};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::terminal;
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::engine::project::Location;

macro_rules! logger {
    ($name:literal, $level:expr) => {
        Function {
            signature: concat!("log::", $name, "(message)"),
            doc: concat!("Logs a message at level ", $name, "."),
            body: |_, mut args| {
                log::log!($level, "{}", args.value());
                Ok(Value::Null)
            },
        }
    };
}

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "out::message(message)",
        doc: "Prints a message on stderr. In Rhai, `print` does the same.",
        body: |context, args| say(context, args, false),
    },
    Function {
        signature: "out::verbose(message)",
        doc: "Prints a message only with `--verbose`.",
        body: |context, args| say(context, args, true),
    },
    logger!("trace", Level::Trace),
    logger!("debug", Level::Debug),
    logger!("info", Level::Info),
    logger!("warn", Level::Warn),
    logger!("error", Level::Error),
    logger!("fatal", Level::Error),
    Function {
        signature: "prompt(question, [options])",
        doc: "Asks for a line. Takes `sensitive` and `default`; with no terminal it gives the \
              default or fails.",
        body: |_, mut args| {
            let question = args.text()?;
            let options = args.options()?;
            let options = args.known(options, &["sensitive", "default"])?;
            let secret = options.get("sensitive").is_true();
            let answer = ask(&question, options.get("default"), secret)?;
            Ok(if secret {
                Value::sensitive(answer)
            } else {
                answer
            })
        },
    },
    Function {
        signature: "prompt::menu(question, choices, [options])",
        doc: "Asks for one of an array's items, or for a map's value by its key. Takes `default`.",
        body: menu,
    },
    Function {
        signature: "confirm(question)",
        doc: "Fails unless the user agrees or gave `--yes`. Call it before destroying something. A \
              no-op run does not ask.",
        body: |context, mut args| context.confirm(&args.text()?).map(|()| true.into()),
    },
    Function {
        signature: "system::env(name)",
        doc: "An environment variable, or nothing.",
        body: |_, mut args| Ok(std::env::var(args.text()?).ok().into()),
    },
    Function {
        signature: "file::read(file)",
        doc: "The text of `module/file`, or of a path from the project.",
        body: |context, mut args| find(context, &mut args)??.text().map(Value::from),
    },
    Function {
        signature: "file::exists(file)",
        doc: "Whether that file or folder exists.",
        body: |context, mut args| Ok(find(context, &mut args)?.is_ok().into()),
    },
    Function {
        signature: "file::readable(file)",
        doc: "Whether it can be read.",
        body: |context, mut args| {
            let Ok(file) = find(context, &mut args)? else {
                return Ok(false.into());
            };
            let is_readable = file.is_bundled() || std::fs::File::open(file.path()).is_ok();
            Ok(is_readable.into())
        },
    },
    Function {
        signature: "file::write(path, text)",
        doc: "Writes a file, in one step. A new one has mode 0600 if the text is sensitive, else \
              0644.",
        body: write,
    },
    Function {
        signature: "file::delete(path)",
        doc: "Deletes a file.",
        body: |context, mut args| {
            let path = path(context, &mut args)?;
            unless_noop(context, "delete", &path, || {
                std::fs::remove_file(&path).map_err(|error| Error::file(&path, error))
            })
        },
    },
    Function {
        signature: "file::join(part, [part], [part], [part], [part], [part])",
        doc: "Joins parts of a path with single slashes.",
        body: join,
    },
    Function {
        signature: "dir::children(folder)",
        doc: "The names in a folder, sorted.",
        body: |context, mut args| match find(context, &mut args)?? {
            folder if folder.is_dir() => {
                Ok(folder.children().iter().map(Location::file_name).collect())
            }
            other => Err(Error::file(other.path(), "not a folder")),
        },
    },
];

fn write(context: &Context, mut args: Args) -> Result<Value> {
    let path = path(context, &mut args)?;
    let (text, mode) = if args.next_is_sensitive() {
        (args.value().reveal().to_string(), 0o600)
    } else {
        (args.text()?, files::mode(&path).unwrap_or(0o644))
    };
    unless_noop(context, "write", &path, || {
        files::write(&path, text.as_bytes(), mode)
    })
}

fn join(_: &Context, mut args: Args) -> Result<Value> {
    let mut parts = Vec::new();
    while args.len() > 0 {
        parts.extend(args.value().flatten());
    }
    let mut parts = parts.iter().map(Value::to_string);
    let mut path = parts.next().unwrap_or_default();
    for part in parts {
        path = format!(
            "{}/{}",
            path.trim_end_matches('/'),
            part.trim_start_matches('/')
        );
    }
    Ok(path.into())
}

fn say(context: &Context, mut args: Args, verbose: bool) -> Result<Value> {
    let text = match args.value() {
        data @ (Value::Map(_) | Value::Array(_)) => data.to_pretty_json(),
        other => other.to_string(),
    };
    context.session.executor.say(&text, verbose);
    Ok(Value::Null)
}

/// Finds the file or folder that the next argument names. The outer error is a wrong argument, and
/// the inner one a missing file.
fn find(context: &Context, args: &mut Args) -> Result<Result<Location>> {
    let project = &context.session.project;
    let reference = args.text()?;
    Ok(match project.find_file(&reference, &project.root) {
        Ok(file) => Ok(file),
        Err(error) => project
            .module_dir(&reference)
            .map(Location::Disk)
            .ok_or(error),
    })
}

fn path(context: &Context, args: &mut Args) -> Result<PathBuf> {
    Ok(files::expand(args.text()?, &context.session.project.root))
}

fn unless_noop(
    context: &Context,
    verb: &str,
    path: &std::path::Path,
    change: impl FnOnce() -> Result<()>,
) -> Result<Value> {
    if context.noop {
        context.skip(&format!("{verb} {}", path.display()), &[]);
        return Ok(Value::Null);
    }
    change().map(Value::from)
}

fn ask(question: &str, default: &Value, secret: bool) -> Result<Value> {
    if !terminal::is_interactive() && !default.is_null() {
        return Ok(default.clone());
    }
    let shown = if default.is_null() || secret {
        String::new()
    } else {
        format!(" [{default}]")
    };
    let answer = terminal::ask(&format!("{question}{shown}: "), secret)?;
    Ok(if answer.is_empty() && !default.is_null() {
        default.clone()
    } else {
        answer.into()
    })
}

fn menu(context: &Context, mut args: Args) -> Result<Value> {
    let question = args.text()?;
    let choices = args.value();
    let options = args.options()?;
    let default = args.known(options, &["default"])?.get("default").clone();
    let choices: Vec<(String, Value)> = match &choices {
        Value::Map(map) => map.clone().into_iter().collect(),
        list => (1..)
            .zip(list.items())
            .map(|(number, item)| (number.to_string(), item.clone()))
            .collect(),
    };
    let preset = choices
        .iter()
        .find(|(key, item)| *item == default || Some(key.as_str()) == default.as_str())
        .map(|(key, _)| key);
    if choices.is_empty() || (preset.is_none() && !default.is_null()) {
        return Err(args.problem("it needs choices, and any default must be one of them"));
    }
    if terminal::is_interactive() {
        for (key, item) in &choices {
            context.say(&format!("({key}) {item}"));
        }
    }
    loop {
        let answer = ask(&question, &preset.into(), false)?.to_string();
        if let Some((_, item)) = choices.iter().find(|(key, _)| key == answer.trim()) {
            return Ok(item.clone());
        }
    }
}
