//! The plugins `env_var`, `prompt`, `yaml` and `task`.

use std::env::VarError;

use serde::Deserialize;

use super::localhost::Localhost;
use super::{bind, decode, failed, failure};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::terminal;
use crate::base::value::{Map, Value};
use crate::base::yaml;
use crate::engine::project::Project;
use crate::engine::task::Task;

pub fn env_var(options: Map) -> Result<Value> {
    #[derive(Deserialize)]
    struct Options {
        var: String,
        default: Option<Value>,
        #[serde(default)]
        optional: bool,
        #[serde(default)]
        json: bool,
    }
    let Options {
        var,
        default,
        optional,
        json,
    } = decode(options)?;
    match std::env::var(&var) {
        Ok(text) if json => {
            Value::from_json(&text).map_err(|why| failed(format!("{var} is not valid JSON: {why}")))
        }
        Ok(text) => Ok(text.into()),
        Err(VarError::NotUnicode(_)) => Err(failed(format!("{var} is not UTF-8 text"))),
        Err(VarError::NotPresent) => match default {
            Some(default) => Ok(default),
            None if optional => Ok(Value::Null),
            None => Err(Error::invalid(format!("the variable {var} is not set"))
                .hint("set it, or add 'default' or 'optional: true'")),
        },
    }
}

pub fn prompt(options: Map) -> Result<Value> {
    #[derive(Deserialize)]
    struct Options {
        message: String,
    }
    let Options { message } = decode(options)?;
    terminal::ask(&format!("{message}: "), true)
        .map(Value::from)
        .map_err(failure)
}

pub fn yaml(project: &Project, options: Map) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Options {
        filepath: String,
    }
    let Options { filepath } = decode(options)?;
    yaml::read_strictly(&files::expand(filepath, &project.root)).map_err(failure)
}

pub fn task(project: &Project, localhost: &Localhost, options: Map) -> Result<Value> {
    #[derive(Deserialize)]
    struct Options {
        task: String,
        #[serde(default)]
        parameters: Map,
    }
    let Options { task, parameters } = decode(options)?;
    let task = Task::load(project, &task, false)?;
    localhost.value(&task, &bind(&task, parameters)?)
}
