//! The `monitoring` module: Prometheus's exporters on hosts, and a look at hosts that needs none.

mod exporters;
mod sample;
mod scrape;
mod settings;
mod top;

use crate::base::error::Result;
use crate::base::text::list;
use crate::base::value::Value;
use crate::engine::plan::functions::Function;
use crate::engine::plan::{Extension, TaskCall};
use crate::engine::task::ResultSet;
use crate::modules::support;

#[derive(Default)]
pub struct Monitoring {}

const FUNCTIONS: &[Function] = &[
    Function {
        signature: "monitoring::measure(targets, seconds, [processes])",
        doc: "What the plan `monitoring::top` returns.",
        body: |context, mut args| {
            let targets = args.targets(context)?;
            let in_range = |value: &Value| {
                value
                    .as_number()
                    .filter(|seconds| (0.1..=3600.0).contains(seconds))
            };
            top::measure(
                context,
                &targets,
                args.take("an interval of 0.1 to 3600 seconds", in_range)?,
                &args.value(),
            )
        },
    },
    Function {
        signature: "monitoring::scrape_file(targets, file, ensure)",
        doc: "A scrape file with the targets `present` or `absent`: its `path`, its `text`, and whether that has `changed`.",
        body: |context, mut args| {
            let (targets, file) = (args.targets(context)?, args.text()?);
            let ensure = |value: &Value| {
                ["absent", "present"]
                    .iter()
                    .position(|it| value.as_str() == Some(it))
            };
            scrape::update(
                context,
                &targets,
                &file,
                args.take("present or absent", ensure)? == 1,
            )
        },
    },
];

impl Extension for Monitoring {
    fn name(&self) -> &'static str {
        "monitoring"
    }

    fn functions(&self) -> &'static [Function] {
        FUNCTIONS
    }

    fn settings(&self) -> Vec<(String, String)> {
        crate::modules::support::settings::reader::described::<settings::Settings>()
    }

    fn check_setting(&self, key: &str, value: &Value) -> Result<(), String> {
        crate::modules::support::settings::reader::check::<settings::Settings>(key, value)
    }

    fn drive(&self, call: &TaskCall) -> Result<ResultSet> {
        if call.task.name != "monitoring::exporters" {
            return Err(call.not_for_users());
        }
        let results = support::converge(call, |host, given| {
            exporters::input(host, given.get("ensure").as_str() == Some("present"))
        })?;
        let closed = results.filter(|result| result.value.get("firewalled").is_true());
        if !closed.is_empty() {
            let hosts = list(closed.iter().map(|result| &result.target));
            log::warn!(
                "keelbolt opens the exporters' ports in firewalld to nobody on {hosts}; list Prometheus's addresses in monitoring::scrapers"
            );
        }
        Ok(results)
    }
}
