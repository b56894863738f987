//! Rhai sorts a map's keys. So a map that enters a plan is tagged with the order that it had, and
//! gets that order back when it leaves.

use std::sync::{LazyLock, Mutex};

use indexmap::IndexSet;
use rhai::Dynamic;

use crate::base::mutex::Locked;
use crate::base::value::Map;

/// Every order that has been met. A tag is a position here, counted from 1.
static ORDERS: LazyLock<Mutex<IndexSet<Vec<String>>>> = LazyLock::new(Mutex::default);

/// The tag for a map with this order. It is 0 if the keys are sorted anyway.
pub fn tag_of(map: &Map) -> i32 {
    if map.keys().is_sorted() {
        return 0;
    }
    let (position, _) = ORDERS.locked().insert_full(map.keys().cloned().collect());
    i32::try_from(position + 1).unwrap_or(0)
}

/// Puts the keys in the order that `tagged` came with. Those that the plan has added go last.
pub fn restore(mut map: Map, tagged: &Dynamic) -> Map {
    let tag = tagged
        .read_lock::<Dynamic>()
        .map_or(0, |unshared| unshared.tag());
    let Ok(position) = usize::try_from(tag - 1) else {
        return map;
    };
    let mut ordered = Map::new();
    for key in ORDERS.locked().get_index(position).into_iter().flatten() {
        ordered.extend(map.swap_remove_entry(key));
    }
    map.sort_keys();
    ordered.extend(map);
    ordered
}
