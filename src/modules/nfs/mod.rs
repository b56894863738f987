//! The `nfs` module: which hosts may mount which folders, and from which server.

mod exports;
mod mounts;
mod settings;

use mounts::Servers;
use settings::Settings;

use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::plan::{Extension, TaskCall};
use crate::engine::task::ResultSet;
use crate::modules::support::converge;
use crate::modules::support::input::TaskInput;
use crate::modules::support::settings::per_host::PerHost;
use crate::modules::support::settings::reader;

#[derive(Default)]
pub struct Nfs {}

impl Extension for Nfs {
    fn name(&self) -> &'static str {
        "nfs"
    }

    fn settings(&self) -> Vec<(String, String)> {
        reader::described::<PerHost<Settings>>()
    }

    fn check_setting(&self, key: &str, value: &Value) -> Result<(), String> {
        reader::check::<PerHost<Settings>>(key, value)
    }

    fn drive(&self, call: &TaskCall) -> Result<ResultSet> {
        if call.task.name == exports::Input::TASK {
            return converge(call, |host, parameters| {
                exports::input(call.context, host, parameters.get("clients"))
            });
        }
        let mut servers = Servers::new(call.context);
        converge(call, |host, parameters| {
            mounts::input(host, parameters.get("server"), &mut servers)
        })
    }
}
