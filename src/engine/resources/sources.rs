//! The project's files that resources copy. Each is read once, however many hosts get it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use crate::base::error::Result;
use crate::base::value::Value;
use crate::engine::project::content::stays_inside;
use crate::engine::project::{Location, Project};
use crate::engine::transport::{Attributes, Payload};

/// Fills the template of this name with this data.
type Render<'a> = &'a dyn Fn(&str, &Value) -> Result<String>;

pub struct Sources<'a> {
    project: &'a Project,
    pub(super) render: Render<'a>,
    /// For a compiled catalog, the folders of the modules that Puppet has found.
    modules: HashMap<String, PathBuf>,
    read: RefCell<HashMap<String, Rc<Payload>>>,
}

impl<'a> Sources<'a> {
    pub fn new(project: &'a Project, render: Render<'a>) -> Sources<'a> {
        Sources {
            project,
            render,
            modules: HashMap::new(),
            read: RefCell::default(),
        }
    }

    pub fn with_modules(self, modules: HashMap<String, PathBuf>) -> Sources<'a> {
        Sources { modules, ..self }
    }

    fn module_file(&self, reference: &str) -> Option<Location> {
        let (module, rest) = reference
            .split_once('/')
            .filter(|_| stays_inside(reference))?;
        match self.modules.get(module) {
            Some(folder) => {
                Some(Location::Disk(folder.join("files").join(rest))).filter(Location::exists)
            }
            None => self.project.module_file(reference),
        }
    }

    /// The file or folder of the project that a `source` names, if there is one.
    pub(super) fn find(&self, source: &str) -> Result<Option<Rc<Payload>>> {
        if let Some(known) = self.read.borrow().get(source) {
            return Ok(Some(known.clone()));
        }
        let location = match source.strip_prefix("puppet:///modules/") {
            Some(reference) => self.module_file(reference),
            None => self.project.find_file(source, &self.project.root).ok(),
        };
        let Some(location) = location else {
            return Ok(None);
        };
        let payload = Rc::new(Payload::read(&location, source, Attributes::default())?);
        self.read
            .borrow_mut()
            .insert(source.to_owned(), payload.clone());
        Ok(Some(payload))
    }
}
