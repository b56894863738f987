//! The `kube` module: microservices from data, and single jobs on objects and nodes.

pub mod create;
pub mod delete;
pub mod deploy;
mod find;
mod manifests;
mod microservice;
pub mod namespace;
pub mod nodes;
mod overrides;
mod placeholders;
pub mod scale;

const MODULE: &str = "kube";
