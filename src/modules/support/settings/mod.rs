//! Reads the modules' settings from Hiera.
//!
//! A module describes its settings with [`reader::Declarations`], and [`reader`] does the rest.
//! [`per_host`] gives the declarations of a module whose settings are a plain struct.

pub mod common;
mod origins;
pub mod per_host;
pub mod reader;
mod respell;
pub mod size;
pub mod text;

pub use origins::{Origins, bad_setting};
pub use respell::{accept, accept_field};
