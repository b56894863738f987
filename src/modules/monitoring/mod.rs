//! The `monitoring` module. It runs Prometheus's exporters on hosts, and it measures hosts itself,
//! with no agent.

mod draw;
mod exporters;
mod functions;
mod install;
mod sample;
mod scrape;
mod settings;
mod top;

use install::Ensure;
use settings::Settings;

use crate::base::error::Result;
use crate::base::text::list;
use crate::base::value::Value;
use crate::engine::plan::functions::Function;
use crate::engine::plan::{Extension, TaskCall};
use crate::engine::task::ResultSet;
use crate::modules::support::converge;
use crate::modules::support::input::TaskInput;
use crate::modules::support::settings::per_host::PerHost;
use crate::modules::support::settings::reader;

#[derive(Default)]
pub struct Monitoring {}

impl Extension for Monitoring {
    fn name(&self) -> &'static str {
        "monitoring"
    }

    fn functions(&self) -> &'static [Function] {
        functions::FUNCTIONS
    }

    fn settings(&self) -> Vec<(String, String)> {
        reader::described::<PerHost<Settings>>()
    }

    fn check_setting(&self, key: &str, value: &Value) -> Result<(), String> {
        reader::check::<PerHost<Settings>>(key, value)
    }

    fn drive(&self, call: &TaskCall) -> Result<ResultSet> {
        if call.task.name != install::Input::TASK {
            return Err(call.not_for_users());
        }
        let results = converge(call, |host, parameters| {
            // The task's metadata lets no other word through.
            let ensure = Ensure::parse(parameters.get("ensure")).unwrap_or(Ensure::Absent);
            install::input(host, ensure)
        })?;
        let firewalled = results.filter(|result| result.value.get("firewalled").is_true());
        if !firewalled.is_empty() {
            let hosts = list(firewalled.iter().map(|result| &result.target));
            log::warn!(
                "keelbolt opens the exporters' ports in firewalld to nobody on {hosts}; list \
                 Prometheus's addresses in monitoring::scrapers"
            );
        }
        Ok(results)
    }
}
