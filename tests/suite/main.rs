//! Tests through the binary. They share one executable, because linking is most of the cost of each.

mod ansible;
mod bolt;
mod daily;
mod examples;
mod hiera;
mod input;
mod kubetool;
mod layers;
mod leaks;
mod misreading;
mod monitoring;
mod nfs;
mod openstack;
mod plan_mistakes;
mod puppet;
mod resources;
mod rhai_plans;
mod support;
mod transports;
mod workloads;
mod yaml_plans;
