//! The limit on one value of a plan, in either language.

use super::context::MISTAKE;
use crate::base::error::{Error, Result};

pub const HEAVIEST: usize = 256 << 20;
/// What each item of an array or map weighs, besides its text.
pub const ITEM: usize = 64;

pub fn allow(weight: usize) -> Result<()> {
    if weight <= HEAVIEST {
        return Ok(());
    }
    let why = format!(
        "a value is larger than the limit of {} MiB, or is nested too deeply",
        HEAVIEST >> 20
    );
    Err(Error::new(MISTAKE, why))
}
