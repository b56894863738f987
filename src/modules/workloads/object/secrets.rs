//! Makes a Secret's keys follow its manifest.
//!
//! The API server copies `stringData` into `data`, and records no manager for the copies. A
//! server-side apply would therefore never remove a key that has left `stringData`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{FIELD_MANAGER, Id};
use crate::base::value::secret;
use crate::modules::workloads::json::{Json, entries, items, merge_patch};

/// Moves a Secret's `stringData` into its `data`. A value that is no text stays, for the server to
/// refuse.
pub fn encode_string_data(manifest: &mut Json) {
    if !Id::of(manifest).is(&["Secret"]) {
        return;
    }
    let string_data = manifest["stringData"].clone();
    for (key, value) in entries(&string_data) {
        let Some(text) = value.as_str() else { continue };
        let encoded = BASE64_STANDARD.encode(text);
        if secret::scrub(text) != text {
            secret::remember(&encoded);
        }
        merge_patch(
            manifest,
            &json!({"data": {key: encoded}, "stringData": {key: null}}),
        );
    }
    if manifest["stringData"] == json!({}) {
        merge_patch(manifest, &json!({"stringData": null}));
    }
}

/// The keys that an apply would leave in the Secret, although keelbolt wrote them and the manifest
/// lacks them.
pub fn stale_keys(manifest: &Json, live: &Json, outcome: &Json) -> Vec<String> {
    let managers = items(&live["metadata"]["managedFields"]);
    let is_keelbolt = |entry: &Json| entry["manager"] == FIELD_MANAGER;
    if !Id::of(live).is(&["Secret"]) || !managers.iter().any(is_keelbolt) {
        return Vec::new();
    }
    let mut stale = Vec::new();
    for (key, _) in entries(&outcome["data"]) {
        let field = format!("f:{key}");
        let wrote_key = |entry: &&Json| {
            let fields = &entry["fieldsV1"];
            fields["f:data"].get(&field).is_some() || fields["f:stringData"].get(&field).is_some()
        };
        let writers: Vec<&Json> = managers.iter().filter(wrote_key).collect();
        // A key with no writer left `stringData` at an earlier apply.
        let is_ours = writers.is_empty() || writers.into_iter().any(is_keelbolt);
        if is_ours && live["data"].get(key).is_some() && manifest["data"].get(key).is_none() {
            stale.push(key.clone());
        }
    }
    stale
}

/// The merge patch that removes these keys.
pub fn removal(keys: &[String]) -> Json {
    let data: serde_json::Map<String, Json> =
        keys.iter().map(|key| (key.clone(), Json::Null)).collect();
    json!({"data": data})
}
