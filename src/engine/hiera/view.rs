//! Lookups for one node.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::config::Level;
use super::layer::{Layer, Source};
use super::merge::Strategy;
use super::scope::Scope;
use super::{Hiera, SEALED, interpolate, key, options};
use crate::base::error::{Error, Result};
use crate::base::pki::pkcs7;
use crate::base::value::{Map, Value, secret};

/// How many lookups may wait on one another.
const DEEPEST: usize = 32;
/// How many values one lookup may build, through `alias` and `lookup`.
const MOST_VALUES: usize = 1_000_000;

/// The result of a lookup, and how it came about.
pub struct Answer {
    pub value: Option<Value>,
    pub merge: &'static str,
    /// Whether any of it was encrypted.
    pub decrypted: bool,
    pub steps: Vec<Step>,
}

/// One file that a lookup considered.
pub struct Step {
    pub level: String,
    pub file: String,
    pub outcome: Outcome,
}

pub enum Outcome {
    NoFile,
    /// No file, and these variables of the level have no value.
    Undefined(Vec<String>),
    NoKey,
    Found {
        line: Option<usize>,
        value: Value,
    },
}

impl Answer {
    /// `file:line` of each value that counted, highest first.
    pub fn sources(&self) -> Vec<String> {
        let place = |step: &Step| match step.outcome {
            Outcome::Found {
                line: Some(line), ..
            } => Some(format!("{}:{line}", step.file)),
            Outcome::Found { .. } => Some(step.file.clone()),
            _ => None,
        };
        self.steps.iter().filter_map(place).collect()
    }
}

/// The layers that answer for the keys of one module, and the options that they give.
struct Stack {
    layers: Vec<Rc<Layer>>,
    options: Map,
}

pub struct View<'a> {
    hiera: &'a Hiera,
    levels: &'a [Level],
    scope: Scope,
    own: Option<Rc<Layer>>,
    stacks: HashMap<(String, bool), Rc<Stack>>,
    /// The keys being resolved, outermost first.
    active: Vec<String>,
    built: usize,
    decrypted: bool,
}

impl<'a> View<'a> {
    pub(super) fn new(hiera: &'a Hiera, levels: &'a [Level], scope: Scope) -> View<'a> {
        View {
            hiera,
            levels,
            scope,
            own: None,
            stacks: HashMap::new(),
            active: Vec::new(),
            built: 0,
            decrypted: false,
        }
    }

    /// `merge` replaces whatever `lookup_options` says.
    pub fn lookup(&mut self, key: &str, merge: Option<&Strategy>) -> Result<Answer> {
        (self.built, self.decrypted) = (0, false);
        let mut answer = self.find(key, merge)?;
        answer.value = answer
            .value
            .map(key::unmark)
            .transpose()
            .map_err(|why| Error::call(format!("{key}: {why}")))?;
        for step in &mut answer.steps {
            if let Outcome::Found { value, .. } = &mut step.outcome {
                *value = key::unmark(std::mem::take(value)).unwrap_or_default();
            }
        }
        Ok(answer)
    }

    /// Looks up a name that [`View::keys`] gave, whatever dots it holds.
    pub fn lookup_whole(&mut self, name: &str) -> Result<Answer> {
        let quote = if name.contains('"') { '\'' } else { '"' };
        self.lookup(&format!("{quote}{name}{quote}"), None)
    }

    /// The keys that the command line and the project give this node.
    pub fn own_keys(&mut self) -> Result<BTreeSet<String>> {
        let own = self.own_layer()?;
        Ok(own
            .keys()
            .chain(self.hiera.overrides.keys())
            .filter(|key| *key != options::KEY)
            .cloned()
            .collect())
    }

    /// Those, and the defaults of each module that they mention. The bundled ones come only with a key that `is_setting`.
    pub fn keys(&mut self, is_setting: impl Fn(&str) -> bool) -> Result<BTreeSet<String>> {
        let mut keys = self.own_keys()?;
        for refusal in self
            .own_layer()?
            .levels
            .iter()
            .flatten()
            .filter_map(|source| source.refusal.as_ref())
        {
            log::warn!("{refusal}, so its keys are not listed");
        }
        let modules: BTreeSet<String> = keys.iter().map(|key| module_of(key).to_owned()).collect();
        let in_use: BTreeSet<String> = keys
            .iter()
            .filter(|key| is_setting(key))
            .map(|key| module_of(key).to_owned())
            .collect();
        for (module, last_resort) in modules
            .iter()
            .flat_map(|module| [(module, false), (module, true)])
        {
            let stack = self.stack(module, last_resort)?;
            let is_unused = !last_resort
                && self.hiera.has_bundled_defaults(module)?
                && !in_use.contains(module);
            let layers = &stack.layers[..stack.layers.len() - usize::from(is_unused)];
            keys.extend(
                layers
                    .iter()
                    .flat_map(|layer| layer.keys())
                    .filter(|key| module_of(key) == module)
                    .cloned(),
            );
        }
        keys.remove(options::KEY);
        Ok(keys)
    }

    fn own_layer(&mut self) -> Result<Rc<Layer>> {
        let layer = match self.own.take() {
            Some(layer) => layer,
            None => Rc::new(Layer::resolve(self.hiera, self.levels, &self.scope)?),
        };
        Ok(self.own.insert(layer).clone())
    }

    /// `last_resort` asks for the module's `default_hierarchy`, which stands alone.
    fn stack(&mut self, module: &str, last_resort: bool) -> Result<Rc<Stack>> {
        let id = (module.to_owned(), last_resort);
        if let Some(stack) = self.stacks.get(&id) {
            return Ok(stack.clone());
        }
        let mut layers = Vec::new();
        if !last_resort {
            layers.extend([
                Rc::new(Layer::of_overrides(&self.hiera.overrides)),
                self.own_layer()?,
            ]);
        }
        let project_layers = layers.len();
        if let Some(config) = self.hiera.module_config(module)? {
            let levels = if last_resort {
                &config.default_hierarchy
            } else {
                &config.hierarchy
            };
            layers.push(Rc::new(Layer::resolve(self.hiera, levels, &self.scope)?));
        }
        // The bundled files serve several modules, so their options may name any.
        let module_layers = project_layers..layers.len();
        if !last_resort && self.hiera.has_bundled_defaults(module)? {
            layers.push(Rc::new(Layer::resolve(
                self.hiera,
                &self.hiera.bundled.hierarchy,
                &self.scope,
            )?));
        }
        // Options may hold lookups of their own; those see no options.
        self.stacks.insert(
            id.clone(),
            Rc::new(Stack {
                layers: layers.clone(),
                options: Map::new(),
            }),
        );
        let gathered = Strategy::Hash.fold(layers.iter().enumerate(), |(at, layer)| {
            match self.search(
                std::slice::from_ref(layer),
                options::KEY,
                &Strategy::Hash,
                &mut Vec::new(),
            )? {
                Some(Value::Map(given)) if module_layers.contains(&at) => {
                    options::check_owner(&given, module).map(|()| Some(given.into()))
                }
                Some(Value::Map(given)) => Ok(Some(given.into())),
                Some(Value::Null) | None => Ok(None),
                Some(other) => Err(format!(
                    "{} should be a hash, not {}",
                    options::KEY,
                    other.type_name()
                )),
            }
            .map_err(Error::call)
        });
        self.stacks.remove(&id);
        let stack = Rc::new(Stack {
            layers,
            options: gathered?.unwrap_or_default().to_map(),
        });
        Ok(self.stacks.entry(id).or_insert(stack).clone())
    }

    fn find(&mut self, key: &str, merge: Option<&Strategy>) -> Result<Answer> {
        let (root, path) = key::split(key)?;
        if self.active.contains(&root) || self.active.len() > DEEPEST {
            let too_deep = format!("is more than {DEEPEST} lookups deep");
            let why = if self.active.contains(&root) {
                "refers to itself"
            } else {
                &too_deep
            };
            return Err(Error::call(format!(
                "'{root}' {why}: {} -> {root}",
                self.active.join(" -> ")
            )));
        }
        let mut answer = Answer {
            value: None,
            merge: "first",
            decrypted: false,
            steps: Vec::new(),
        };
        if root == options::KEY {
            return Ok(answer);
        }
        let about = |why: String| Error::call(format!("{root}: {why}"));
        let mut conversion = Value::Null;
        for last_resort in [false, true] {
            let stack = self.stack(module_of(&root), last_resort)?;
            let entry = options::entry(&stack.options, &root)
                .map_err(about)?
                .cloned()
                .unwrap_or_default();
            let strategy = match (merge, entry.get("merge")) {
                (Some(given), _) if !last_resort => given.clone(),
                (_, Value::Null) => Strategy::First,
                (_, configured) => Strategy::read(configured).map_err(about)?,
            };
            if conversion.is_null() {
                conversion = entry.get("convert_to").clone();
            }
            self.active.push(root.clone());
            let found = self.search(&stack.layers, &root, &strategy, &mut answer.steps);
            self.active.pop();
            if let Some(whole) = found? {
                let part = key::dig(&whole, &path).map_err(about)?.cloned();
                answer.value = part
                    .map(|part| options::convert(part, &conversion))
                    .transpose()
                    .map_err(about)?;
                answer.merge = strategy.name();
            }
            if answer.value.is_some() {
                break;
            }
        }
        for step in answer
            .steps
            .iter_mut()
            .filter(|_| options::is_sensitive(&conversion))
        {
            if let Outcome::Found { value, .. } = &mut step.outcome {
                *value = Value::Sensitive(Box::new(std::mem::take(value)));
            }
        }
        answer.decrypted = self.decrypted;
        Ok(answer)
    }

    /// The fold is nested: the files of a level, then the levels of a layer, then the layers.
    fn search(
        &mut self,
        layers: &[Rc<Layer>],
        key: &str,
        merge: &Strategy,
        steps: &mut Vec<Step>,
    ) -> Result<Option<Value>> {
        // A unique merge wraps a lone value in an array, which would hide a hash or a null from the next fold.
        let mut from_file = |source: &Source| self.read(source, key, steps);
        let merged = if *merge == Strategy::Unique {
            merge.fold(
                layers.iter().flat_map(|layer| &layer.levels).flatten(),
                &mut from_file,
            )
        } else {
            merge.fold(layers, |layer| {
                merge.fold(&layer.levels, |level| merge.fold(level, &mut from_file))
            })
        };
        merged.map_err(|error| {
            if error.details.contains_key("path") {
                error
            } else {
                error.within(key)
            }
        })
    }

    fn read(&mut self, source: &Source, key: &str, steps: &mut Vec<Step>) -> Result<Option<Value>> {
        if let Some(refusal) = &source.refusal {
            // Every lookup first asks every level for the options.
            return if key == options::KEY {
                Ok(None)
            } else {
                Err(refusal.clone())
            };
        }
        let line = source
            .data
            .as_ref()
            .and_then(|data| data.lines.get(key).copied());
        let raw = source.data.as_ref().and_then(|data| data.values.get(key));
        let value = raw
            .map(|raw| self.expand(raw, source))
            .transpose()
            .map_err(|error| {
                let place = line.map_or_else(
                    || source.name.clone(),
                    |line| format!("{}:{line}", source.name),
                );
                let error = if error.has_code(SEALED) {
                    error.detail("place", &place)
                } else {
                    error
                };
                if error.details.contains_key("path") {
                    error
                } else {
                    error
                        .within(format!("{place}: {key}"))
                        .detail("path", &source.name)
                }
            })?;
        let outcome = match (&source.data, &value) {
            (None, _) if !source.undefined.is_empty() => {
                Outcome::Undefined(source.undefined.clone())
            }
            (None, _) => Outcome::NoFile,
            (_, None) => Outcome::NoKey,
            (_, Some(value)) => Outcome::Found {
                line,
                value: value.clone(),
            },
        };
        steps.push(Step {
            level: source.level.clone(),
            file: source.name.clone(),
            outcome,
        });
        Ok(value)
    }

    /// Decrypts and interpolates.
    fn expand(&mut self, raw: &Value, source: &Source) -> Result<Value> {
        self.built += 1 + raw.as_str().map_or(0, |text| text.len() / 64);
        if self.built > MOST_VALUES {
            return Err(Error::call(format!(
                "interpolation builds more than {MOST_VALUES} values"
            )));
        }
        match (raw, &source.key) {
            (Value::String(text), Some(key)) if pkcs7::has_token(text) => {
                self.decrypted = true;
                let plain = self.hiera.store.decrypt(key, text)?;
                self.interpolate(plain.strip_suffix('\n').unwrap_or(&plain))
            }
            (Value::String(text), _) => self.interpolate(text),
            (Value::Array(items), _) => {
                items.iter().map(|item| self.expand(item, source)).collect()
            }
            (Value::Map(map), _) => {
                let entry = |(key, member): (&String, _)| {
                    Ok((
                        self.interpolate(key)?.reveal().to_string(),
                        self.expand(member, source)?,
                    ))
                };
                map.iter()
                    .map(entry)
                    .collect::<Result<Map>>()
                    .map(Value::Map)
            }
            (scalar, _) => Ok(scalar.clone()),
        }
    }

    fn interpolate(&mut self, text: &str) -> Result<Value> {
        if !text.contains("%{") {
            return Ok(text.into());
        }
        let scope = self.scope.clone();
        let value = interpolate::string(text, &scope, &mut |key| {
            Ok(self.find(key, None)?.value.unwrap_or_else(|| "".into()))
        })?;
        // A variable may hold what one of the inventory's plugins decrypted.
        self.decrypted |= value
            .as_str()
            .is_some_and(|text| secret::scrub(text) != text);
        Ok(value)
    }
}

fn module_of(key: &str) -> &str {
    key.split_once("::").map_or("", |(module, _)| module)
}
