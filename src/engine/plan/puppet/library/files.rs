//! Functions for the files of modules, and for EPP templates.

use super::remaining;
use crate::base::error::Result;
use crate::base::value::binary::Binary;
use crate::base::value::{Map, Value};
use crate::base::{files, yaml};
use crate::engine::plan::Context;
use crate::engine::plan::functions::{Args, Function};
use crate::engine::plan::puppet::{epp, mistake};
use crate::engine::project::Location;
use crate::engine::project::content::stays_inside;

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "file(file, [others...])",
        doc: "The text of the first of these that exists: `module/name` under `files`, or an absolute path.",
        body: |context, args| read(&require(context, args)?).map(Value::from),
    },
    Function {
        signature: "binary_file(file)",
        doc: "Its bytes, as a Binary.",
        body: |context, args| {
            Ok(Value::object(Binary(
                require(context, args)?.bytes()?.into_owned(),
            )))
        },
    },
    Function {
        signature: "find_file(file, [others...])",
        doc: "The path of the first that exists, or undef.",
        body: |context, args| Ok(path_of(context, "files", args)),
    },
    Function {
        signature: "find_template(file, [others...])",
        doc: "The same, under `templates`.",
        body: |context, args| Ok(path_of(context, "templates", args)),
    },
    Function {
        signature: "epp(template, [parameters])",
        doc: "Fills the EPP template `module/name`. It sees only its parameters.",
        body: |context, mut args| {
            let name = args.text()?;
            let names = [name.clone(), format!("{name}.epp")];
            let file = find(context, "templates", &names)
                .ok_or_else(|| mistake(format!("there is no template {name}")))?;
            epp::render(
                context,
                context.session.project.shorten(&file),
                &read(&file)?,
                &Map::new(),
                args.options()?,
            )
        },
    },
    Function {
        signature: "inline_epp(text, [parameters])",
        doc: "Fills a template that is given as text. It also sees the caller's variables.",
        body: |context, mut args| {
            epp::render(
                context,
                "(inline)".into(),
                &args.text()?,
                &context.variables,
                args.options()?,
            )
        },
    },
    Function {
        signature: "loadjson(path, [default])",
        doc: "The value in a JSON file. If the file is missing or broken, the default.",
        body: |context, args| load(context, args, files::read_json),
    },
    Function {
        signature: "loadyaml(path, [default])",
        doc: "The same for YAML.",
        body: |context, args| load(context, args, yaml::read),
    },
    Function {
        signature: "glob(patterns)",
        doc: "The paths that a pattern, or an array of them, matches.",
        body: |_, mut args| {
            let mut paths = Vec::new();
            for pattern in args.value().texts() {
                let found = glob::glob(&pattern).map_err(|why| args.problem(why))?;
                paths.extend(found.flatten().map(|path| Value::from(path.as_path())));
            }
            Ok(paths.into())
        },
    },
    Function {
        signature: "module_directory(module)",
        doc: "A module's folder, or undef.",
        body: |context, mut args| {
            Ok(context
                .session
                .project
                .module_dir(&args.text()?)
                .as_deref()
                .into())
        },
    },
];

fn find(context: &Context, folder: &str, names: &[String]) -> Option<Location> {
    let locate = |name: &String| {
        if name.starts_with('/') {
            return Some(Location::Disk(name.into()));
        }
        let (module, rest) = name.split_once('/').filter(|_| stays_inside(name))?;
        let module_dir = context.session.project.module_dir(module)?;
        Some(Location::Disk(module_dir.join(folder).join(rest)))
    };
    names.iter().filter_map(locate).find(Location::exists)
}

fn names_in(mut args: Args) -> Vec<String> {
    Value::from(Value::from(remaining(&mut args)).flatten()).texts()
}

fn path_of(context: &Context, folder: &str, args: Args) -> Value {
    find(context, folder, &names_in(args))
        .as_ref()
        .map(Location::path)
        .into()
}

fn require(context: &Context, args: Args) -> Result<Location> {
    let names = names_in(args);
    find(context, "files", &names)
        .ok_or_else(|| mistake(format!("there is no file {}", names.join(" or "))))
}

fn read(file: &Location) -> Result<String> {
    file.text().map_err(|error| mistake(error.to_string()))
}

fn load(
    context: &Context,
    mut args: Args,
    read: fn(&std::path::Path) -> Result<Value>,
) -> Result<Value> {
    let path = files::expand(args.text()?, &context.session.project.root);
    match read(&path) {
        Err(_) if !path.exists() => {
            log::warn!("{}: {} does not exist", args.name(), path.display());
            Ok(args.value())
        }
        Err(_) if args.len() > 0 => Ok(args.value()),
        outcome => outcome.map_err(|error| mistake(error.to_string())),
    }
}
