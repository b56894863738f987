//! The `kube` module: microservices from data, and single jobs on objects and nodes.

pub mod deploy;
mod microservice;
pub mod nodes;
mod overrides;
mod placeholders;
pub mod workflows;
