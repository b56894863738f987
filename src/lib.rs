//! keelbolt runs commands, tasks and plans over SSH, and builds highly available kubeadm clusters.
//!
//! The library is the program: [`run`] is its whole interface.

mod base;
mod cli;
mod engine;
mod modules;
#[cfg(test)]
mod testing;

use std::ffi::OsString;
use std::process::ExitCode;

/// Runs one command line. The first argument is the program's name, as in [`std::env::args_os`].
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    cli::run(args.into_iter().map(Into::into).collect()).into()
}
