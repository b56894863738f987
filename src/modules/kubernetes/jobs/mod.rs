//! What is done to a cluster. A job checks the cluster as it begins, keeps what it alone needs to
//! know, and decides which hosts each of its plan's tasks runs on, with what input.

pub mod adopt;
pub mod audit;
pub mod backup;
mod begun;
mod behalf;
pub mod bundle;
mod data_edits;
pub mod diagnose;
pub mod downloads;
pub mod drain;
mod gate;
pub mod health;
pub mod helper;
pub mod hooks;
pub mod install;
pub mod kubeconfig;
mod leaves;
pub mod maintain;
pub mod memory;
pub mod moving;
pub mod ports;
pub mod remove;
pub mod renew;
pub mod reset;
pub mod restore;
pub mod rollback;
pub mod rotate;
pub mod rotate_keys;
mod run;
mod runs;
mod step;
pub mod supply;
pub mod surveying;
pub mod upgrade;
pub mod verify;

pub use run::{JobName, Run};
pub use runs::Runs;
