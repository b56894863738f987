//! Runs commands, tasks and plans on an inventory's hosts. It knows nothing of what the modules set up.

pub mod executor;
pub mod hiera;
pub mod install;
pub mod inventory;
pub mod plan;
pub mod plugin;
pub mod project;
pub mod report;
pub mod resources;
pub mod task;
pub mod transport;
