//! Lookups for one node.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::answer::{Answer, Outcome, Step, file_and_line};
use super::config::Level;
use super::layer::{Layer, Source};
use super::merge::Strategy;
use super::scope::Scope;
use super::{Hiera, SEALED, interpolate, key, options};
use crate::base::error::{Error, Result};
use crate::base::pki::pkcs7;
use crate::base::value::{Map, Value, secret};

/// How many lookups may wait on one another.
const MAX_DEPTH: usize = 32;
/// How many values one lookup may build, through `alias` and `lookup`.
const MAX_VALUES: usize = 1_000_000;

/// A lookup has two passes. The second is made only if the first finds nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Pass {
    Main,
    /// The module's `default_hierarchy`, which is merged with no other layer.
    ModuleDefaults,
}

const PASSES: [Pass; 2] = [Pass::Main, Pass::ModuleDefaults];

/// The layers that answer for the keys of one module, and the options that they give.
struct Stack {
    layers: Vec<Rc<Layer>>,
    options: Map,
}

/// The whole value of a key, kept because data may pick thousands of members out of it.
struct Whole {
    strategy: Strategy,
    value: Option<Rc<Value>>,
}

pub struct View<'a> {
    hiera: &'a Hiera,
    levels: &'a [Level],
    scope: Scope,
    /// The project's layer, once it has been read.
    own: Option<Rc<Layer>>,
    stacks: HashMap<(String, Pass), Rc<Stack>>,
    wholes: HashMap<(String, Pass), Whole>,
    /// The keys being resolved, outermost first.
    active: Vec<String>,
    /// How many values the current lookup has built.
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
            wholes: HashMap::new(),
            active: Vec::new(),
            built: 0,
            decrypted: false,
        }
    }

    /// Looks up a key. `merge` replaces whatever `lookup_options` says.
    pub fn lookup(&mut self, key: &str, merge: Option<&Strategy>) -> Result<Answer> {
        self.built = 0;
        self.wholes.clear();
        self.decrypted = false;
        let mut answer = self.find(key, merge)?;
        if let Some(value) = answer.value.take() {
            let plain = key::unmark(value).map_err(|why| Error::call(format!("{key}: {why}")))?;
            answer.value = Some(plain);
        }
        answer.convert_steps(|value| key::unmark(value).unwrap_or_default());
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

    /// The node's own keys, and the defaults of each module that they mention. A module's bundled
    /// defaults are added only if one of the node's keys `is_setting` of that module.
    pub fn keys(&mut self, is_setting: impl Fn(&str) -> bool) -> Result<BTreeSet<String>> {
        let own_keys = self.own_keys()?;
        for source in self.own_layer()?.levels.iter().flatten() {
            if let Some(refusal) = &source.refusal {
                log::warn!("{refusal}, so its keys are not listed");
            }
        }
        let mut keys = own_keys.clone();
        let modules: BTreeSet<&str> = own_keys.iter().map(|key| module_of(key)).collect();
        for module in modules {
            let is_in_use = own_keys
                .iter()
                .any(|key| module_of(key) == module && is_setting(key));
            for pass in PASSES {
                let mut layers = self.stack(module, pass)?.layers.clone();
                // The bundled layer is the last.
                if pass == Pass::Main && self.hiera.has_bundled_defaults(module)? && !is_in_use {
                    layers.pop();
                }
                let all_keys = layers.iter().flat_map(|layer| layer.keys());
                keys.extend(all_keys.filter(|key| module_of(key) == module).cloned());
            }
        }
        keys.remove(options::KEY);
        Ok(keys)
    }

    fn own_layer(&mut self) -> Result<Rc<Layer>> {
        if let Some(layer) = &self.own {
            return Ok(layer.clone());
        }
        let layer = self.read_layer(self.levels)?;
        self.own = Some(layer.clone());
        Ok(layer)
    }

    fn read_layer(&self, levels: &[Level]) -> Result<Rc<Layer>> {
        Layer::resolve(self.hiera, levels, &self.scope).map(Rc::new)
    }

    /// The layers and options for one pass over a module's keys. They are read once.
    fn stack(&mut self, module: &str, pass: Pass) -> Result<Rc<Stack>> {
        let id = (module.to_owned(), pass);
        if let Some(stack) = self.stacks.get(&id) {
            return Ok(stack.clone());
        }
        let mut layers = Vec::new();
        if pass == Pass::Main {
            layers.push(Rc::new(Layer::of_overrides(&self.hiera.overrides)));
            layers.push(self.own_layer()?);
        }
        let mut module_layer = None;
        if let Some(config) = self.hiera.module_config(module)? {
            let levels = match pass {
                Pass::Main => &config.hierarchy,
                Pass::ModuleDefaults => &config.default_hierarchy,
            };
            module_layer = Some(layers.len());
            layers.push(self.read_layer(levels)?);
        }
        if pass == Pass::Main && self.hiera.has_bundled_defaults(module)? {
            layers.push(self.read_layer(&self.hiera.bundled.hierarchy)?);
        }

        // Options may hold lookups of their own. Those see the stack without its options.
        let without_options = Stack {
            layers: layers.clone(),
            options: Map::new(),
        };
        self.stacks.insert(id.clone(), Rc::new(without_options));
        let merged: Result<_> = Strategy::Hash.fold(layers.iter().enumerate(), |(at, layer)| {
            let given = self.options_of(layer)?;
            // The bundled files serve several modules, so their options may name any key.
            if module_layer == Some(at)
                && let Some(given) = &given
            {
                options::check_owner(given, module).map_err(Error::call)?;
            }
            Ok(given.map(Value::Map))
        });
        self.stacks.remove(&id);
        self.wholes.clear();

        let options = merged?.unwrap_or_default().to_map();
        let stack = Rc::new(Stack { layers, options });
        self.stacks.insert(id, stack.clone());
        Ok(stack)
    }

    /// The `lookup_options` of one layer.
    fn options_of(&mut self, layer: &Rc<Layer>) -> Result<Option<Map>> {
        let layers = std::slice::from_ref(layer);
        match self.search(layers, options::KEY, &Strategy::Hash, &mut Vec::new())? {
            Some(Value::Map(given)) => Ok(Some(given)),
            Some(Value::Null) | None => Ok(None),
            Some(other) => Err(Error::call(format!(
                "{} should be a hash, not {}",
                options::KEY,
                other.type_name()
            ))),
        }
    }

    /// Fails if a lookup of this key would wait on itself, or on too many others.
    fn check_nesting(&self, key: &str) -> Result<()> {
        let why = if self.active.iter().any(|active| active == key) {
            "refers to itself".to_owned()
        } else if self.active.len() > MAX_DEPTH {
            format!("is more than {MAX_DEPTH} lookups deep")
        } else {
            return Ok(());
        };
        let chain = self.active.join(" -> ");
        Err(Error::call(format!("'{key}' {why}: {chain} -> {key}")))
    }

    fn find(&mut self, key: &str, merge: Option<&Strategy>) -> Result<Answer> {
        let (root, path) = key::split(key)?;
        self.check_nesting(&root)?;
        let mut answer = Answer {
            value: None,
            merge: "first",
            decrypted: false,
            steps: Vec::new(),
        };
        if root == options::KEY {
            return Ok(answer);
        }
        let failed = |why: String| Error::call(format!("{root}: {why}"));
        let mut conversion = Value::Null;
        for pass in PASSES {
            let stack = self.stack(module_of(&root), pass)?;
            let entry = options::entry(&stack.options, &root).map_err(failed)?;
            let entry = entry.cloned().unwrap_or_default();
            let strategy = match (merge, entry.get("merge")) {
                (Some(given), _) if pass == Pass::Main => given.clone(),
                (_, Value::Null) => Strategy::First,
                (_, configured) => Strategy::read(configured).map_err(failed)?,
            };
            if conversion.is_null() {
                conversion = entry.get("convert_to").clone();
            }
            let is_nested_member = !self.active.is_empty() && !path.is_empty();
            self.active.push(root.clone());
            let found = if is_nested_member {
                self.search_once(&stack, (root.clone(), pass), &strategy)
            } else {
                let found = self.search(&stack.layers, &root, &strategy, &mut answer.steps);
                found.map(|value| value.map(Rc::new))
            };
            self.active.pop();
            let Some(whole) = found? else { continue };
            answer.merge = strategy.name();
            if let Some(part) = key::dig(&whole, &path).map_err(failed)? {
                if is_nested_member {
                    self.count_built(values_in(part))?;
                }
                let converted = options::convert(part.clone(), &conversion).map_err(failed)?;
                answer.value = Some(converted);
                break;
            }
        }
        if options::is_sensitive(&conversion) {
            answer.convert_steps(|value| Value::Sensitive(Box::new(value)));
        }
        answer.decrypted = self.decrypted;
        Ok(answer)
    }

    /// As `search`, but at most once in a lookup.
    fn search_once(
        &mut self,
        stack: &Stack,
        id: (String, Pass),
        strategy: &Strategy,
    ) -> Result<Option<Rc<Value>>> {
        if let Some(whole) = self.wholes.get(&id).filter(|it| it.strategy == *strategy) {
            return Ok(whole.value.clone());
        }
        let value = self
            .search(&stack.layers, &id.0, strategy, &mut Vec::new())?
            .map(Rc::new);
        let whole = Whole {
            strategy: strategy.clone(),
            value: value.clone(),
        };
        self.wholes.insert(id, whole);
        Ok(value)
    }

    fn count_built(&mut self, values: usize) -> Result<()> {
        self.built += values;
        if self.built > MAX_VALUES {
            return Err(Error::call(format!(
                "interpolation builds more than {MAX_VALUES} values"
            )));
        }
        Ok(())
    }

    /// Merges a key's values: first the files of each level, then the levels of each layer, and
    /// then the layers.
    fn search(
        &mut self,
        layers: &[Rc<Layer>],
        key: &str,
        merge: &Strategy,
        steps: &mut Vec<Step>,
    ) -> Result<Option<Value>> {
        let mut from_file = |source: &Source| self.read(source, key, steps);
        let merged = if *merge == Strategy::Unique {
            // All files are merged in one go. A unique merge wraps a lone value in an array,
            // which would hide a hash or a null from the next merge.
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

    /// Reads a key from one file, and adds the step that says what was found.
    fn read(&mut self, source: &Source, key: &str, steps: &mut Vec<Step>) -> Result<Option<Value>> {
        if let Some(refusal) = &source.refusal {
            // Every lookup first asks every level for the options, and that must not fail.
            if key == options::KEY {
                return Ok(None);
            }
            return Err(refusal.clone());
        }
        let mut line = None;
        let mut value = None;
        if let Some(data) = &source.data
            && let Some(raw) = data.values.get(key)
        {
            line = data.lines.get(key).copied();
            let expanded = self.expand(raw, source);
            value = Some(expanded.map_err(|error| with_place(error, source, line, key))?);
        }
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

    /// Decrypts and interpolates a value as its file has it.
    fn expand(&mut self, raw: &Value, source: &Source) -> Result<Value> {
        self.count_built(own_values(raw))?;
        match (raw, &source.key) {
            (Value::String(text), Some(key)) if pkcs7::has_token(text) => {
                self.decrypted = true;
                match self.hiera.store.decrypt(key, text)? {
                    Value::String(plain) => {
                        self.interpolate(plain.strip_suffix('\n').unwrap_or(&plain))
                    }
                    binary => Ok(binary),
                }
            }
            (Value::String(text), _) => self.interpolate(text),
            (Value::Array(items), _) => {
                items.iter().map(|item| self.expand(item, source)).collect()
            }
            (Value::Map(map), _) => {
                let mut expanded = Map::new();
                for (key, member) in map {
                    let name = self.interpolate(key)?.reveal().to_string();
                    expanded.insert(name, self.expand(member, source)?);
                }
                Ok(Value::Map(expanded))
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

/// What a value counts towards [`MAX_VALUES`], without its members.
fn own_values(value: &Value) -> usize {
    1 + value.as_str().map_or(0, |text| text.len() / 64)
}

fn values_in(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(values_in).sum::<usize>(),
        Value::Map(map) => 1 + map.values().map(values_in).sum::<usize>(),
        Value::Sensitive(inner) => values_in(inner),
        scalar => own_values(scalar),
    }
}

/// Says in which file and line a value failed, unless the error names a file already.
fn with_place(mut error: Error, source: &Source, line: Option<usize>, key: &str) -> Error {
    let place = file_and_line(&source.name, line);
    if error.has_code(SEALED) {
        error = error.detail("place", &place);
    }
    if error.details.contains_key("path") {
        return error;
    }
    if let Some(line) = line {
        error = error.with_origin(&source.name, line);
    }
    error
        .within(format!("{place}: {key}"))
        .detail("path", &source.name)
}

fn module_of(key: &str) -> &str {
    key.split_once("::").map_or("", |(module, _)| module)
}
