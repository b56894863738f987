//! Gives each of a blueprint's inputs a key in the data.

use super::import::Import;
use super::keys::{alias, dotted};
use super::source::Input;
use crate::base::value::Value;

pub fn import(import: &mut Import) {
    for (name, input) in &import.blueprint.inputs {
        import_input(import, name, input);
    }
}

fn import_input(import: &mut Import, name: &str, input: &Input) {
    let key = import.input_key(name);
    import.data.insert(key.clone(), Value::Null);
    if input.value.is_null() {
        import.ask_for(&key, "a required input");
    } else {
        // The value is not used, but working it out refuses an input that refers to itself.
        import.current(&input.value, 0);
        let value = import.convert(&input.value);
        if value != alias(&dotted(&key, &[])) {
            import.data.insert(key.clone(), value);
        }
    }

    let declared_type = import.blueprint.whole.dig(&["inputs", name, "type"]);
    if declared_type.as_str() == Some("string") && matches!(input.value, Value::Float(_)) {
        let number = &input.value;
        import.note(format!(
            "the input {name} reads as the number {number}; if it is a version such as 1.10, \
             quote it in {key}"
        ));
    }

    let mut comment: Vec<&str> = input.description.split_whitespace().collect();
    if input.is_given {
        comment.push("From the inputs file.");
    }
    if !comment.is_empty() {
        import.comments.insert(key, comment.join(" "));
    }
}
