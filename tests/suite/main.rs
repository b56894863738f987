//! Tests through the binary. They share one executable, because linking is most of the cost of each.

mod bolt;
mod examples;
mod hiera;
mod kubetool;
mod rhai_plans;
mod support;
mod transports;
mod yaml_plans;
