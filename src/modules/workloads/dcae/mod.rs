//! The `dcae` module: ONAP's DCAE components, with their configuration in Consul and their streams on DMaaP.

mod component;
mod consul;
mod data;
pub mod deploy;
mod dmaap;
mod install;
mod ledger;
mod locations;
mod manifests;
mod notice;
mod policies;
mod record;
mod settings;
mod survey;
pub mod update;

pub use component::Kind;

const MODULE: &str = "dcae";
