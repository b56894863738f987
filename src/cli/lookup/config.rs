//! `config show`: every key that a target sees.

use std::collections::HashSet;

use super::describe_each;
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value, map};
use crate::base::yaml;
use crate::cli::Ending;
use crate::cli::app::App;
use crate::cli::grammar::DataView;
use crate::engine::hiera::{Answer, Outcome, SEALED, Step, View};
use crate::engine::report::text::escape_controls;

impl App {
    pub fn show_config(&self, options: &DataView) -> Result<Ending> {
        let session = self.data_session(options)?;
        let targets = self.required_targets(&session)?.all()?;
        let settings: HashSet<String> = session
            .extensions
            .iter()
            .flat_map(|module| module.settings())
            .map(|(key, _)| key)
            .collect();
        let answers = session.with_data(&targets, |_, view| all_keys(view, &settings, options))?;
        let results = self.to_results(&targets, answers, "config");
        let by_target: Map = results
            .iter()
            .map(|result| (result.target.to_string(), (*result.value).clone()))
            .collect();
        self.print(by_target, |_| {
            describe_each(&results, |data| to_yaml(data, options.explain))
        });
        Ok(Ending::success_if(results.ok()))
    }
}

/// Looks up each key of a target. `settings` are the keys that the bundled modules read.
fn all_keys(view: &mut View, settings: &HashSet<String>, options: &DataView) -> Result<Value> {
    let mut data = Map::new();
    for key in view.keys(|key| settings.contains(key))? {
        let answer = match view.lookup_whole(&key) {
            // A value that cannot be decrypted would have been redacted anyway.
            Err(error) if error.has_code(SEALED) && !options.reveal => redacted_answer(&error),
            answer => answer?,
        };
        let Some(value) = &answer.value else { continue };
        let mut shown = options.shown(&key, value, answer.decrypted);
        if options.explain {
            shown = Value::Map(map! {
                "value" => shown,
                "merge" => answer.merge,
                "sources" => answer.sources(),
            });
        }
        data.insert(key, shown);
    }
    Ok(Value::Map(data))
}

/// An answer in place of an encrypted value that could not be read. It is shown as any secret is,
/// with its file and line.
fn redacted_answer(error: &Error) -> Answer {
    let place = error.details.get("place").map(Value::to_string);
    let step = Step {
        level: String::new(),
        file: place.unwrap_or_default(),
        outcome: Outcome::Found {
            line: None,
            value: Value::Null,
        },
    };
    Answer {
        value: Some(Value::Null),
        merge: "first",
        decrypted: true,
        steps: vec![step],
    }
}

/// Writes a target's keys as YAML. With `explain`, a comment above each names its sources.
fn to_yaml(data: &Value, explain: bool) -> String {
    let mut text = String::new();
    for (key, entry) in data.entries() {
        let mut value = entry;
        if explain {
            let sources = entry.get("sources").texts();
            text += &format!("# {}", sources.join(", "));
            if sources.len() > 1 {
                text += &format!(" ({} merge)", entry.get("merge"));
            }
            text += "\n";
            value = entry.get("value");
        }
        text += &yaml::write(&map! { key => value }.into());
    }
    escape_controls(&text)
}
