//! Modules' type aliases, such as `Site::Port` in `site/types/port.pp`.

use std::cell::RefCell;
use std::collections::HashMap;

use super::content::is_word;
use super::{Location, Project};
use crate::base::mutex::Locked;
use crate::base::value::types::{Aliases, Type};

/// How many aliases may lead to one another.
const MAX_CHAIN: usize = 64;

/// Our own definitions of stdlib's commonest aliases, for a project that lacks that module.
const STDLIB: &str = include_str!("stdlib_aliases.txt");

/// The types that have been read: aliases by their names in lower case, and others by their text.
#[derive(Default)]
pub struct KnownTypes {
    aliases: HashMap<String, Type>,
    by_text: HashMap<String, Type>,
}

struct Loader<'a> {
    project: &'a Project,
    aliases: RefCell<HashMap<String, Type>>,
    depth: RefCell<usize>,
}

impl Project {
    /// Reads a type, which may name the aliases of this project's modules.
    pub fn parse_type(&self, text: &str) -> Result<Type, String> {
        let mut known = self.types.locked();
        if let Some(kind) = known.by_text.get(text) {
            return Ok(kind.clone());
        }
        let loader = Loader {
            project: self,
            aliases: RefCell::new(std::mem::take(&mut known.aliases)),
            depth: RefCell::new(0),
        };
        // After a failure the aliases are dropped, as some may lack their definitions.
        let kind = Type::parse_with(text, &loader)?;
        known.aliases = loader.aliases.into_inner();
        known.by_text.insert(text.to_owned(), kind.clone());
        Ok(kind)
    }

    /// The file `MODULE/FOLDER/REST.EXTENSION` for the name `module::rest`, if it exists.
    pub fn file_of(&self, name: &str, folder: &str, extension: &str) -> Option<Location> {
        let name = name.to_lowercase();
        let (module, rest) = name.split_once("::")?;
        if !rest.split("::").all(is_word) {
            return None;
        }
        let inner = format!("{folder}/{}.{extension}", rest.replace("::", "/"));
        Some(Location::Disk(self.module_dir(module)?.join(inner))).filter(Location::is_file)
    }
}

impl Aliases for Loader<'_> {
    fn find(&self, name: &str) -> Result<Option<Type>, String> {
        let key = name.to_lowercase();
        if let Some(alias) = self.aliases.borrow().get(&key) {
            return Ok(Some(alias.clone()));
        }
        let Some((origin, text)) = self.declaration(name)? else {
            return Ok(None);
        };
        let (declared, definition) =
            Type::split_alias(&text).map_err(|why| format!("{origin}: {why}"))?;
        if !declared.eq_ignore_ascii_case(name) {
            return Err(format!("{origin} declares {declared}, not {name}"));
        }
        if self.depth.replace_with(|depth| *depth + 1) >= MAX_CHAIN {
            return Err(format!("more than {MAX_CHAIN} aliases lead to one another"));
        }
        // The alias is known before its definition is read, so that the definition may use it.
        let alias = Type::alias(declared);
        self.aliases.borrow_mut().insert(key, alias.clone());
        let definition =
            Type::parse_with(definition, self).map_err(|why| format!("{origin}: {why}"))?;
        alias.define(definition)?;
        *self.depth.borrow_mut() -= 1;
        Ok(Some(alias))
    }
}

impl Loader<'_> {
    /// Where the alias is declared, and the text there.
    fn declaration(&self, name: &str) -> Result<Option<(String, String)>, String> {
        if let Some(file) = self.project.file_of(name, "types", "pp") {
            let text = file.text().map_err(|error| error.to_string())?;
            return Ok(Some((self.project.shorten(&file), text)));
        }
        let start = format!("type {} ", name.to_lowercase());
        let own = STDLIB
            .lines()
            .find(|line| line.to_lowercase().starts_with(&start));
        Ok(own.map(|line| (name.to_owned(), line.to_owned())))
    }
}
