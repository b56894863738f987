//! `lookup --explain`: the files that a lookup searched, and what each held.

use crate::base::value::{Map, Value, map};
use crate::cli::grammar::DataView;
use crate::engine::hiera::{Answer, Outcome};
use crate::engine::report::text::table;

const FOUND: &str = "found";

pub fn explanation(key: &str, answer: &Answer, options: &DataView) -> Map {
    let is_secret = answer.decrypted || matches!(answer.value, Some(Value::Sensitive(_)));
    let mut searched = Vec::new();
    for step in &answer.steps {
        let mut shown = map! { "level" => &step.level, "file" => &step.file };
        shown.extend(match &step.outcome {
            Outcome::NoFile => map! { "outcome" => "no such file" },
            Outcome::Undefined(names) => {
                map! { "outcome" => format!("skipped: no value for {}", names.join(", ")) }
            }
            Outcome::NoKey => map! { "outcome" => "no such key" },
            Outcome::Found { line, value } => map! {
                "outcome" => FOUND,
                "line" => *line,
                "value" => options.shown(key, value, is_secret),
            },
        });
        searched.push(shown);
    }
    map! { "merge" => answer.merge, "searched" => searched }
}

/// Draws the `searched` of an explanation.
pub fn searched_table(searched: &Value) -> String {
    let row = |step: &Value| {
        let mut file = step.get("file").to_string();
        if let Some(line) = step.get("line").as_int() {
            file += &format!(":{line}");
        }
        let mut outcome = step.get("outcome").to_string();
        if outcome == FOUND {
            outcome += &format!(": {:.60}", step.get("value").to_json());
        }
        vec![step.get("level").to_string(), file, outcome]
    };
    table(
        &["LEVEL", "FILE", "OUTCOME"],
        searched.items().iter().map(row),
    )
}
