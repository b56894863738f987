//! One change to a cluster's resources, as it is listed and reported.

use std::fmt;

use super::resources::{Kind, Resource};
use super::rules::Rule;
use crate::base::value::{Value, map};

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Create,
    Update,
    Tag,
    Attach,
    Delete,
}

impl Action {
    fn word(self) -> &'static str {
        match self {
            Action::Create => "create",
            Action::Update => "update",
            Action::Tag => "tag",
            Action::Attach => "attach",
            Action::Delete => "delete",
        }
    }
}

#[derive(Clone)]
pub struct Change {
    pub action: Action,
    pub kind: Kind,
    /// The resource as messages name it.
    pub resource: String,
    /// Empty for a rule.
    pub id: String,
    /// A server's flavor, whose cores and memory count against the quota.
    pub flavor: Value,
}

impl Change {
    pub fn of(action: Action, resource: &Resource) -> Change {
        Change {
            action,
            kind: resource.kind,
            resource: resource.to_string(),
            id: resource.id().to_owned(),
            flavor: resource.body.get("flavor").clone(),
        }
    }

    pub fn of_rule(action: Action, rule: &Rule) -> Change {
        Change {
            action,
            kind: Kind::Rule,
            resource: format!("rule {rule}"),
            id: String::new(),
            flavor: Value::Null,
        }
    }

    pub fn is(&self, action: Action, kind: Kind) -> bool {
        self.action == action && self.kind == kind
    }

    /// What the change adds to the number of resources of its kind.
    pub fn growth(&self) -> i128 {
        match self.action {
            Action::Create => 1,
            Action::Delete => -1,
            Action::Update | Action::Tag | Action::Attach => 0,
        }
    }

    pub fn to_data(&self) -> Value {
        map! { "resource" => &self.resource, "action" => self.action.word() }.into()
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.action.word(), self.resource)
    }
}
