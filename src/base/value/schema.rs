//! A type as JSON Schema. It accepts all that the type does, and may accept more.

use serde_json::{Value as Json, json};

use super::types::{Shape, Type};

impl Type {
    pub fn schema(&self) -> Json {
        match &self.shape {
            Shape::Boolean(_) => json!({"type": "boolean"}),
            Shape::Integer(_) => json!({"type": "integer"}),
            Shape::String(_) | Shape::Pattern(_) => json!({"type": "string"}),
            Shape::Enum(words) => json!({"enum": words}),
            Shape::Array(item, _) => json!({"type": "array", "items": item.schema()}),
            Shape::Hash(_, member, _) => {
                json!({"type": "object", "additionalProperties": member.schema()})
            }
            Shape::Struct(members) => {
                let properties: Json = members
                    .iter()
                    .map(|(name, _, kind)| (name.clone(), kind.schema()))
                    .collect();
                json!({"type": "object", "properties": properties, "additionalProperties": false})
            }
            Shape::Variant(kinds) => {
                json!({"anyOf": kinds.iter().map(Type::schema).collect::<Json>()})
            }
            _ => json!({}),
        }
    }
}
