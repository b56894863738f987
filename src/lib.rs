//! keelbolt runs commands, tasks and plans over SSH, and builds highly available kubeadm clusters.
//!
//! The library is the program: [`run`] is its whole interface.

mod blueprint;
mod cli;
mod error;
mod executor;
mod files;
#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod generated;
mod hiera;
mod inventory;
mod kubernetes;
mod lock;
mod monitoring;
mod nfs;
mod openstack;
mod operator;
mod parallel;
mod phrase;
mod pki;
mod plan;
mod plugin;
mod project;
mod random;
#[cfg(test)]
mod real;
mod report;
mod service;
mod settings;
mod task;
mod terminal;
mod transport;
mod value;
mod workloads;
mod yaml;

use std::ffi::OsString;
use std::process::ExitCode;

/// Runs one command line. The first argument is the program's name, as in [`std::env::args_os`].
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    cli::run(args.into_iter().map(Into::into).collect()).into()
}
