//! A file that holds one of the data's secrets is for root alone, whichever setting put the secret there.

use crate::base::value::{Map, Value, secret};

/// Takes a task's input, and gives mode 600 to each of its `files` that holds a secret.
pub fn protect_files(mut input: Map) -> Map {
    let Some(Value::Array(files)) = input.get_mut("files") else {
        return input;
    };
    for file in files {
        // A file that gets no diff has the mode that its step chose: a certificate is public, even if the data encrypts it.
        if file.get("secret").is_true()
            || secret::found_in(file.get("content").as_str().unwrap_or_default()).is_empty()
        {
            continue;
        }
        if let Value::Map(file) = file {
            file.insert("mode".into(), "600".into());
        }
    }
    input
}
