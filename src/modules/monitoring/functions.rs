//! What the module's plans call, as `monitoring::...`.

use super::install::Ensure;
use super::{scrape, top};
use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::plan::Context;
use crate::engine::plan::functions::{Args, Function};

pub const FUNCTIONS: &[Function] = &[
    Function {
        signature: "monitoring::measure(targets, seconds, [processes])",
        doc: "Measures each target's CPU, memory, load, disks and network for that many seconds, \
              as the plan `monitoring::top` does. `processes` names the processes to measure, in \
              place of `monitoring::processes`. It returns each host's figures in `hosts`, and \
              the reason for each host that has none in `failed`.",
        body: measure,
    },
    Function {
        signature: "monitoring::scrape_file(targets, file, ensure)",
        doc: "Works out the text of Prometheus's scrape file, and writes nothing. With `ensure` \
              as `present` the file lists the targets' exporters, and with `absent` it does not. \
              It returns the file's `path`, its new `text`, and whether its entries have \
              `changed`.",
        body: scrape_file,
    },
];

fn measure(context: &Context, mut args: Args) -> Result<Value> {
    let targets = args.targets(context)?;
    let seconds = args.take("an interval of 0.1 to 3600 seconds", |value| {
        let seconds = value.as_number();
        seconds.filter(|seconds| (0.1..=3600.0).contains(seconds))
    })?;
    let processes = args.value();
    top::measure(context, &targets, seconds, &processes)
}

fn scrape_file(context: &Context, mut args: Args) -> Result<Value> {
    let targets = args.targets(context)?;
    let file = args.text()?;
    let ensure = args.take("present or absent", Ensure::parse)?;
    scrape::update(context, &targets, &file, ensure)
}
