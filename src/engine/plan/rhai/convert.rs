//! Values on their way into and out of Rhai.

use std::sync::Arc;

use rhai::{Dynamic, Engine, EvalAltResult, FnPtr};

use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::engine::plan::context::{Block, Closure, MISTAKE};
use crate::engine::plan::members::{self, TYPES};
use crate::engine::task::ResultSet;

/// Also ends a map that holds a closure which captures that map.
pub const DEEPEST: usize = 128;

/// An object inside Rhai. `KIND` is its place in [`TYPES`], so that `type_of` tells them apart.
#[derive(Clone)]
struct Handle<const KIND: usize>(Value);

const RESULT_SET: usize = 2;

macro_rules! each_kind {
    ($apply:ident) => {
        [
            $apply::<0>,
            $apply::<1>,
            $apply::<2>,
            $apply::<3>,
            $apply::<4>,
            $apply::<5>,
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

/// Rhai's maps are sorted by key, so a map that passes through a plan loses its order.
pub fn to_dynamic(value: Value) -> Dynamic {
    match value {
        Value::Null => Dynamic::UNIT,
        Value::Bool(flag) => flag.into(),
        Value::Int(number) => i64::try_from(number).map_or((number as f64).into(), Dynamic::from),
        Value::Float(number) => number.into(),
        Value::String(text) => text.into(),
        Value::Array(items) => Dynamic::from_array(items.into_iter().map(to_dynamic).collect()),
        Value::Map(map) => Dynamic::from_map(
            map.into_iter()
                .map(|(key, member)| (key.into(), to_dynamic(member)))
                .collect(),
        ),
        object => match TYPES
            .iter()
            .position(|(name, _)| *name == object.type_name())
        {
            Some(kind) => each_kind!(wrap)[kind](object),
            None => object.to_string().into(),
        },
    }
}

/// `block` turns a closure into something that a function can call. Without it a closure is refused.
pub fn to_value(
    dynamic: &Dynamic,
    block: Option<&dyn Fn(FnPtr) -> Arc<dyn Block>>,
) -> Result<Value> {
    match (
        dynamic.read_lock::<FnPtr>().map(|pointer| pointer.clone()),
        block,
    ) {
        (Some(pointer), Some(block)) => Ok(Value::object(Closure(block(pointer)))),
        _ => data(dynamic, 0),
    }
}

fn data(dynamic: &Dynamic, depth: usize) -> Result<Value> {
    if depth > DEEPEST {
        return Err(Error::new(
            MISTAKE,
            format!("a value is nested more than {DEEPEST} levels deep"),
        ));
    } else if let Ok(items) = dynamic.as_array_ref() {
        return items.iter().map(|item| data(item, depth + 1)).collect();
    } else if let Ok(map) = dynamic.as_map_ref() {
        return map
            .iter()
            .map(|(key, member)| Ok((key.to_string(), data(member, depth + 1)?)))
            .collect::<Result<Map>>()
            .map(Value::Map);
    }
    (dynamic.as_unit().map(Value::from).ok())
        .or_else(|| dynamic.as_bool().map(Value::from).ok())
        .or_else(|| dynamic.as_int().map(Value::from).ok())
        .or_else(|| dynamic.as_float().map(Value::from).ok())
        .or_else(|| (dynamic.is_string() || dynamic.is_char()).then(|| dynamic.to_string().into()))
        .or_else(|| each_kind!(unwrap).iter().find_map(|unwrap| unwrap(dynamic)))
        .ok_or_else(|| {
            Error::new(
                MISTAKE,
                format!(
                    "only data can be passed or returned here, not a value of type {}",
                    dynamic.type_name()
                ),
            )
        })
}

pub fn register_types(engine: &mut Engine) {
    each_kind!(register)
        .iter()
        .for_each(|register| register(engine));
    engine.register_iterator::<Handle<RESULT_SET>>();
    engine.register_fn("find", |set: &mut Handle<RESULT_SET>, name: &str| {
        to_dynamic(
            set.0
                .downcast::<ResultSet>()
                .map(|set| members::find(set, name))
                .unwrap_or_default(),
        )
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
    if type_name.starts_with("Result") {
        engine.register_indexer_get(
            move |handle: &mut Handle<KIND>, key: Dynamic| -> Result<Dynamic, Box<EvalAltResult>> {
                let found = data(&key, 0)
                    .ok()
                    .and_then(|key| members::index(&handle.0, &key));
                found.map(to_dynamic).ok_or_else(|| {
                    super::errors::raise(Error::new(
                        MISTAKE,
                        format!("a {type_name} has no member '{key}'"),
                    ))
                })
            },
        );
    }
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
