//! Values on their way into and out of Rhai.

use std::sync::Arc;

use rhai::{Dynamic, Engine, EvalAltResult, FnPtr};

use super::key_order;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::plan::context::{Block, Closure, MISTAKE};
use crate::engine::plan::members::{self, TYPES};
use crate::engine::plan::size::MAX_DEPTH;
use crate::engine::task::ResultSet;

/// An object inside Rhai. `KIND` is its place in [`TYPES`], so that `type_of` tells them apart.
#[derive(Clone)]
struct Handle<const KIND: usize>(Value);

const RESULT_SET: usize = 3;

macro_rules! each_kind {
    ($apply:ident) => {
        [
            $apply::<0>,
            $apply::<1>,
            $apply::<2>,
            $apply::<3>,
            $apply::<4>,
            $apply::<5>,
            $apply::<6>,
            $apply::<7>,
            $apply::<8>,
        ]
    };
}

fn wrap<const KIND: usize>(value: Value) -> Dynamic {
    Dynamic::from(Handle::<KIND>(value))
}

fn unwrap<const KIND: usize>(dynamic: &Dynamic) -> Option<Value> {
    dynamic
        .read_lock::<Handle<KIND>>()
        .map(|handle| handle.0.clone())
}

pub fn to_dynamic(value: Value) -> Dynamic {
    match value {
        Value::Null => Dynamic::UNIT,
        Value::Bool(flag) => flag.into(),
        Value::Int(number) => i64::try_from(number).map_or((number as f64).into(), Dynamic::from),
        Value::Float(number) => number.into(),
        Value::String(text) => text.into(),
        Value::Array(items) => Dynamic::from_array(items.into_iter().map(to_dynamic).collect()),
        Value::Map(map) => {
            let tag = key_order::tag_of(&map);
            let members = map
                .into_iter()
                .map(|(key, member)| (key.into(), to_dynamic(member)));
            let mut dynamic = Dynamic::from_map(members.collect());
            dynamic.set_tag(tag);
            dynamic
        }
        object => match TYPES
            .iter()
            .position(|(name, _)| *name == object.type_name())
        {
            Some(kind) => each_kind!(wrap)[kind](object),
            None => object.to_string().into(),
        },
    }
}

/// Converts a Rhai value to ours. `block` turns a closure into something that a function can call.
/// Without it a closure is refused.
pub fn to_value(
    dynamic: &Dynamic,
    block: Option<&dyn Fn(FnPtr) -> Arc<dyn Block>>,
) -> Result<Value> {
    if let Some(block) = block
        && let Some(pointer) = dynamic.read_lock::<FnPtr>().map(|pointer| pointer.clone())
    {
        return Ok(Value::object(Closure(block(pointer))));
    }
    data(dynamic, 0)
}

fn data(dynamic: &Dynamic, depth: usize) -> Result<Value> {
    if depth > MAX_DEPTH {
        return Err(Error::new(
            MISTAKE,
            format!("a value is nested more than {MAX_DEPTH} levels deep"),
        ));
    }
    if let Ok(items) = dynamic.as_array_ref() {
        return items.iter().map(|item| data(item, depth + 1)).collect();
    }
    if let Ok(members) = dynamic.as_map_ref() {
        let mut map = Map::new();
        for (key, member) in members.iter() {
            map.insert(key.to_string(), data(member, depth + 1)?);
        }
        return Ok(Value::Map(key_order::restore(map, dynamic)));
    }
    scalar(dynamic).ok_or_else(|| {
        let name = dynamic.type_name();
        let why = format!("only data can be passed or returned here, not a value of type {name}");
        Error::new(MISTAKE, why)
    })
}

/// Converts anything but an array or a map. Returns `None` for what is not data.
fn scalar(dynamic: &Dynamic) -> Option<Value> {
    if dynamic.as_unit().is_ok() {
        Some(Value::Null)
    } else if let Ok(flag) = dynamic.as_bool() {
        Some(flag.into())
    } else if let Ok(number) = dynamic.as_int() {
        Some(number.into())
    } else if let Ok(number) = dynamic.as_float() {
        Some(number.into())
    } else if dynamic.is_string() || dynamic.is_char() {
        Some(dynamic.to_string().into())
    } else {
        each_kind!(unwrap).iter().find_map(|unwrap| unwrap(dynamic))
    }
}

pub fn register_types(engine: &mut Engine) {
    for register in each_kind!(register) {
        register(engine);
    }
    engine.register_iterator::<Handle<RESULT_SET>>();
    engine.register_fn("find", |set: &mut Handle<RESULT_SET>, name: &str| {
        let found = set
            .0
            .downcast::<ResultSet>()
            .map(|set| members::find(set, name));
        to_dynamic(found.unwrap_or_default())
    });
}

fn register<const KIND: usize>(engine: &mut Engine) {
    let (type_name, names) = TYPES[KIND];
    engine.register_type_with_name::<Handle<KIND>>(type_name);
    for name in names {
        let get = move |handle: &mut Handle<KIND>| {
            to_dynamic(members::member(&handle.0, name).unwrap_or_default())
        };
        engine.register_get(*name, get).register_fn(*name, get);
    }
    for name in ["to_string", "to_debug"] {
        engine.register_fn(name, |handle: &mut Handle<KIND>| {
            match handle.0.downcast::<Error>() {
                Some(error) => error.to_string(),
                None => handle.0.to_string(),
            }
        });
    }
    engine.register_fn("==", |a: &mut Handle<KIND>, b: Handle<KIND>| a.0 == b.0);
    engine.register_fn("!=", |a: &mut Handle<KIND>, b: Handle<KIND>| a.0 != b.0);
    if type_name.contains("Result") {
        engine.register_indexer_get(index::<KIND>);
    }
}

/// `handle[key]`.
fn index<const KIND: usize>(
    handle: &mut Handle<KIND>,
    key: Dynamic,
) -> Result<Dynamic, Box<EvalAltResult>> {
    if let Ok(key) = data(&key, 0)
        && let Some(found) = members::index(&handle.0, &key)
    {
        return Ok(to_dynamic(found));
    }
    let (type_name, _) = TYPES[KIND];
    let error = Error::new(MISTAKE, format!("a {type_name} has no member '{key}'"));
    Err(super::errors::raise(error))
}

impl IntoIterator for Handle<RESULT_SET> {
    type Item = Dynamic;
    type IntoIter = std::vec::IntoIter<Dynamic>;

    fn into_iter(self) -> Self::IntoIter {
        to_dynamic(members::member(&self.0, "results").unwrap_or_default())
            .into_array()
            .unwrap_or_default()
            .into_iter()
    }
}
