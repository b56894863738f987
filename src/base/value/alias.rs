//! Other names for types, as `type Site::Port = Integer[1, 65535]` declares one.

use std::sync::Arc;

use super::types::{Shape, Type};

/// Finds the aliases that a type's text names.
pub trait Aliases {
    fn find(&self, name: &str) -> Result<Option<Type>, String>;
}

impl Type {
    /// An alias that has no definition yet.
    pub fn alias(name: &str) -> Type {
        Type::named(name, Shape::Alias(Arc::default()))
    }

    pub fn define(&self, definition: Type) -> Result<(), String> {
        if definition.leads_to(self) {
            return Err(format!("{self} is defined as itself"));
        }
        if let Shape::Alias(meant) = &self.shape {
            meant.get_or_init(|| definition);
        }
        Ok(())
    }

    /// Whether a test of one value against this type would test that same value against the alias.
    fn leads_to(&self, alias: &Type) -> bool {
        match (&self.shape, &alias.shape) {
            (Shape::Alias(own), Shape::Alias(other)) => {
                Arc::ptr_eq(own, other) || own.get().is_some_and(|meant| meant.leads_to(alias))
            }
            (Shape::Optional(inner) | Shape::NotUndef(inner), _) => inner.leads_to(alias),
            (Shape::Variant(all), _) => all.iter().any(|inner| inner.leads_to(alias)),
            _ => false,
        }
    }

    /// What an alias stands for, and any other type itself.
    pub fn resolved(&self) -> &Type {
        match &self.shape {
            Shape::Alias(meant) => meant.get().map_or(self, Type::resolved),
            _ => self,
        }
    }

    /// The type as Puppet prints it: an alias with its definition.
    pub fn described(&self) -> String {
        match &self.shape {
            Shape::Alias(_) => format!("{} = {}", self.canonical, self.resolved().canonical),
            _ => self.canonical.clone(),
        }
    }
}
