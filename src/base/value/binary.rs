//! Bytes that are not text, such as a decrypted keytab.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Object, Value};

pub struct Binary(pub Vec<u8>);

impl Binary {
    /// The bytes of a value, if it is binary or a secret that is.
    pub fn bytes_of(value: &Value) -> Option<&[u8]> {
        match value {
            Value::Sensitive(inner) => Binary::bytes_of(inner),
            other => other.downcast::<Binary>().map(|binary| &binary.0[..]),
        }
    }
}

impl Object for Binary {
    fn type_name(&self) -> &'static str {
        "Binary"
    }

    /// JSON and text cannot hold such bytes, so they get the base64, as with Puppet's `Binary`.
    fn to_data(&self) -> Value {
        BASE64_STANDARD.encode(&self.0).into()
    }
}
