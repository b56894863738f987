//! The `dcae` module: ONAP's DCAE components, with their configuration in Consul and their streams
//! on DMaaP.

mod checks;
mod component;
mod configure;
mod consul;
mod container;
mod data;
pub mod deploy;
mod dmaap;
mod install;
mod kind;
mod ledger;
mod locations;
mod manifests;
mod notice;
mod policies;
mod record;
mod settings;
mod survey;
pub mod update;

pub use kind::Kind;

const MODULE: &str = "dcae";
