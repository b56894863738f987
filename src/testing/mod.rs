//! What the unit tests of several folders share.

pub mod fuzz;
pub mod generated;
pub mod real;
pub mod scripts;
