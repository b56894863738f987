//! Answers the `_plugin` references in inventories and plans.

use crate::error::{Error, Result};
use crate::inventory::reference;
use crate::value::{Map, Value};

pub struct Plugins;

impl reference::Plugins for Plugins {
    fn answer(&self, reference: &Map) -> Result<Value> {
        let name = reference.get("_plugin").cloned().unwrap_or_default();
        Err(Error::new("bolt/unknown-plugin", format!("no plugin is named '{name}'")))
    }
}
