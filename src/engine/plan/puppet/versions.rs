//! The types `SemVer` and `SemVerRange`.

use nodejs_semver::{Range, Version};

use crate::base::value::{Object, Value};

#[derive(Clone)]
pub struct SemVer(pub Version);

#[derive(Clone)]
pub struct SemVerRange {
    text: String,
    range: Range,
}

impl Object for SemVer {
    fn type_name(&self) -> &'static str {
        "SemVer"
    }

    fn to_data(&self) -> Value {
        self.0.to_string().into()
    }
}

impl Object for SemVerRange {
    fn type_name(&self) -> &'static str {
        "SemVerRange"
    }

    fn to_data(&self) -> Value {
        self.text.as_str().into()
    }
}

impl SemVer {
    /// A SemVer, its text, or its three numbers.
    pub fn new(values: &[Value]) -> Option<SemVer> {
        let text = match values {
            [Value::Int(major), Value::Int(minor), Value::Int(patch)] => {
                format!("{major}.{minor}.{patch}")
            }
            [parts @ Value::Map(_)] => ["major", "minor", "patch"]
                .map(|it| parts.get(it).to_string())
                .join("."),
            [only] => only.to_string(),
            _ => return None,
        };
        // The parser also takes loose forms, such as `v1.2.3`.
        let version = Version::parse(&text)
            .ok()
            .filter(|version| version.to_string() == text);
        version.map(SemVer)
    }
}

impl SemVerRange {
    pub fn new(value: &Value) -> Option<SemVerRange> {
        let text = value.to_string();
        let range = Range::parse(&text).ok()?;
        Some(SemVerRange { text, range })
    }

    /// Whether a SemVer, or a text that spells one, is in the range.
    pub fn includes(&self, value: &Value) -> bool {
        SemVer::new(std::slice::from_ref(value)).is_some_and(|it| self.range.satisfies(&it.0))
    }
}
