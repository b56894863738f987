//! What the bundled modules share: the reader of settings, the inputs of shell tasks, and what a
//! host's facts say of its platform.

mod converge;
pub mod firewall;
pub mod host;
pub mod input;
pub mod platform;
pub mod problems;
pub mod settings;
pub mod version;

pub use converge::{converge, deadline};
