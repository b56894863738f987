//! Hiera's four ways of combining the values that several levels give for one key.

use std::cmp::Ordering;

use indexmap::IndexSet;

use super::key::INTEGER_MARK;
use crate::base::value::{Map, Value};

type Merged<T = Value> = Result<T, String>;

#[derive(Clone, Debug, PartialEq)]
pub enum Strategy {
    First,
    Unique,
    Hash,
    Deep(Deep),
}

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Deep {
    knockout_prefix: Option<String>,
    sort_merged_arrays: bool,
    merge_hash_arrays: bool,
    merge_debug: bool,
}

impl Strategy {
    /// Takes a name, or a map with `strategy` and the options of `deep`.
    pub fn read(spec: &Value) -> Merged<Strategy> {
        let mut options = spec.to_map();
        let name = options
            .shift_remove("strategy")
            .unwrap_or_else(|| spec.clone());
        let plain = match name.as_str() {
            Some("deep") if spec.get("knockout_prefix").as_str() == Some("") => {
                return Err("knockout_prefix cannot be empty".into());
            }
            Some("deep") => return Value::Map(options).decode().map(Strategy::Deep),
            Some("first" | "default") => Strategy::First,
            Some("unique") => Strategy::Unique,
            Some("hash") => Strategy::Hash,
            _ => {
                return Err(format!(
                    "no merge is named {name}; use first, unique, hash or deep"
                ));
            }
        };
        if let Some(option) = options.keys().next() {
            return Err(format!("only a deep merge takes '{option}'"));
        }
        Ok(plain)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Strategy::First => "first",
            Strategy::Unique => "unique",
            Strategy::Hash => "hash",
            Strategy::Deep(_) => "deep",
        }
    }

    /// Merges the values that `find` gives for the places, uppermost first. The strategy `first`
    /// stops at the first value.
    pub fn fold<P, E: From<String>>(
        &self,
        places: impl IntoIterator<Item = P>,
        mut find: impl FnMut(P) -> Result<Option<Value>, E>,
    ) -> Result<Option<Value>, E> {
        let mut upper = None;
        for place in places {
            let Some(lower) = find(place)? else { continue };
            upper = Some(match (self, upper) {
                (Strategy::First, _) => return Ok(Some(lower)),
                (Strategy::Unique, None) => union(Vec::new(), lower.flatten()).into(),
                (_, None) => lower,
                (Strategy::Unique, Some(upper)) => unique(&upper, &lower)?,
                (Strategy::Hash, Some(upper)) => hash(upper, lower)?,
                (Strategy::Deep(options), Some(upper)) => options.merge(upper, lower)?,
            });
        }
        Ok(upper)
    }
}

fn union(first: Vec<Value>, second: Vec<Value>) -> Vec<Value> {
    let kept: IndexSet<Value> = first.into_iter().chain(second).collect();
    kept.into_iter().collect()
}

fn unique(upper: &Value, lower: &Value) -> Merged {
    match lower {
        Value::Map(_) | Value::Null => Err(format!(
            "a unique merge takes arrays and scalars, not {}",
            lower.type_name()
        )),
        _ => Ok(union(upper.flatten(), lower.flatten()).into()),
    }
}

fn hash(upper: Value, lower: Value) -> Merged {
    match (upper, lower) {
        (Value::Map(upper), Value::Map(mut lower)) => {
            lower.extend(upper);
            if lower.keys().any(|key| key.starts_with(INTEGER_MARK)) {
                return Err(
                    "a hash merge takes only keys that are strings; put numbers in quotes".into(),
                );
            }
            Ok(lower.into())
        }
        (Value::Map(_), other) | (other, _) => Err(format!(
            "a hash merge takes hashes, not {}",
            other.type_name()
        )),
    }
}

impl Deep {
    fn merge(&self, upper: Value, lower: Value) -> Merged {
        Ok(match (upper, lower) {
            (Value::Null, only) | (only, Value::Null) => only,
            (Value::Map(upper), Value::Map(lower)) => self.hashes(upper, lower)?.into(),
            (Value::Array(upper), Value::Array(lower)) => self.arrays(upper, lower)?.into(),
            (Value::Array(upper), _) => upper
                .into_iter()
                .filter(|item| self.knocked_out(item).is_none())
                .collect(),
            (upper, _) if self.knocked_out(&upper).is_some() => "".into(),
            (upper, _) => upper,
        })
    }

    /// What a knockout marker names.
    fn knocked_out<'a>(&self, item: &'a Value) -> Option<&'a str> {
        item.as_str()?
            .strip_prefix(self.knockout_prefix.as_deref()?)
    }

    fn hashes(&self, upper: Map, mut lower: Map) -> Merged<Map> {
        for (key, value) in upper {
            let slot = lower.entry(key).or_default();
            // With nothing below it, a value is merged with itself. That sorts it, and removes its
            // knockout markers.
            let below = match std::mem::take(slot) {
                Value::Null => value.clone(),
                below => below,
            };
            *slot = self.merge(value, below)?;
        }
        Ok(lower)
    }

    fn arrays(&self, mut upper: Vec<Value>, mut lower: Vec<Value>) -> Merged<Vec<Value>> {
        for marker in upper.extract_if(.., |item| self.knocked_out(item).is_some()) {
            let named = self.knocked_out(&marker);
            lower.retain(|item| named != Some("") && item.as_str() != named && *item != marker);
        }
        let are_hashes = upper
            .iter()
            .chain(&lower)
            .all(|item| item.as_map().is_some());
        let mut merged = if self.merge_hash_arrays && are_hashes {
            self.pairwise(upper, lower)?
        } else {
            union(lower, upper)
        };
        if self.sort_merged_arrays {
            if merged.len() > 1 && merged.iter().any(|item| order(item, &merged[0]).is_none()) {
                return Err(
                    "sort_merged_arrays needs arrays of only numbers or only strings".into(),
                );
            }
            merged.sort_by(|a, b| order(a, b).unwrap_or(Ordering::Equal));
        }
        Ok(merged)
    }

    /// Merges the items that have the same index. The longer array's further items are kept.
    fn pairwise(&self, upper: Vec<Value>, lower: Vec<Value>) -> Merged<Vec<Value>> {
        let mut upper = upper.into_iter();
        let mut merged = Vec::new();
        for below in lower {
            let above = upper.next().unwrap_or_default();
            merged.push(self.merge(above, below)?);
        }
        merged.extend(upper);
        Ok(merged)
    }
}

fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        _ => a.as_number()?.partial_cmp(&b.as_number()?),
    }
}
