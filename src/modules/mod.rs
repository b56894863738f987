//! The bundled modules. Each turns typed settings into the inputs of its tasks.

pub mod ansible;
pub mod blueprint;
pub mod kubernetes;
pub mod monitoring;
pub mod nfs;
pub mod openstack;
pub mod support;
#[cfg(test)]
mod tests;
pub mod workloads;
