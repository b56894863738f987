//! What a person does around runs: starting, checking and testing a project, watching a run, and
//! looking back at it.

mod check;
mod diffs;
mod help;
mod init;
mod manual;
mod plan_tests;
mod reports;
mod secrets;
mod shown_data;
mod source;
