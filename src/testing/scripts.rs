//! Holds a bundled shell task against the struct that is its input.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use fancy_regex::Regex;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::modules::support::input::TaskInput;

/// The names that a struct gives a script, without `PT_`.
#[derive(Default)]
struct Names {
    scalars: BTreeSet<String>,
    /// Each list, with the fields of its items.
    lists: BTreeMap<String, BTreeSet<String>>,
    /// Each scalar that is an enum, with its words.
    choices: BTreeMap<String, BTreeSet<String>>,
}

impl Names {
    fn of<T: JsonSchema>() -> Names {
        let mut settings = SchemaSettings::default().for_serialize();
        settings.inline_subschemas = true;
        let schema = settings.into_generator().into_root_schema_for::<T>();
        let mut names = Names::default();
        names.add("", schema.as_value());
        names
    }

    fn add(&mut self, name: &str, schema: &Value) {
        let mut is_scalar = schema["type"] != "null";
        for key in ["oneOf", "anyOf", "allOf"] {
            for alternative in schema[key].as_array().into_iter().flatten() {
                self.add(name, alternative);
                is_scalar = false;
            }
        }
        for (field, member) in schema["properties"].as_object().into_iter().flatten() {
            self.add(format!("{name}_{field}").trim_start_matches('_'), member);
            is_scalar = false;
        }
        if let Some(item) = schema.get("items") {
            let mut fields = Names::default();
            fields.add("", item);
            let list = self.lists.entry(name.to_owned()).or_default();
            list.extend(fields.scalars);
        } else if is_scalar && !name.is_empty() {
            self.scalars.insert(name.to_owned());
            let listed = schema["enum"].as_array().into_iter().flatten();
            for word in listed.chain(schema.get("const")).filter_map(Value::as_str) {
                let words = self.choices.entry(name.to_owned()).or_default();
                words.insert(word.to_owned());
            }
        }
    }

    /// Whether `PT_NAME` is a scalar, the length of a list, or a part of a list's first item.
    fn has(&self, name: &str) -> bool {
        let is_of_list = |(list, fields): (&String, &BTreeSet<String>)| {
            name == format!("{list}_count")
                || name == format!("{list}_0")
                || fields.iter().any(|it| name == format!("{list}_0_{it}"))
        };
        self.scalars.contains(name) || self.lists.iter().any(is_of_list)
    }
}

/// The text of a file below `tasks`, or of all the files in a folder there.
fn read(name: impl AsRef<Path>) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tasks")
        .join(name);
    if path.is_dir() {
        let entries = path.read_dir().unwrap();
        return entries.map(|entry| read(entry.unwrap().path())).collect();
    }
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn without_comments(script: &str) -> String {
    let code = script
        .lines()
        .filter(|it| !it.trim_start().starts_with('#'));
    code.collect::<Vec<_>>().join("\n")
}

fn first_groups(pattern: &str, code: &str) -> Vec<String> {
    let regex = Regex::new(pattern).unwrap();
    let groups = regex.captures_iter(code);
    groups.map(|found| found.unwrap()[1].to_owned()).collect()
}

/// The `PT_` names in some code. Those of the engine, such as `PT__noop`, are left out.
fn variables(code: &str) -> Vec<String> {
    let mut names = first_groups(r"\bPT_([a-z][a-z0-9_]*)", code);
    // The rest of such a name is worked out as the script runs.
    names.retain(|name| !name.ends_with('_'));
    names
}

/// Each call of `each`, as its list and the fields that it reads.
fn loops(code: &str) -> Vec<(String, Vec<String>)> {
    let mut loops = Vec::new();
    for call in first_groups(r"\beach ([a-z_]+(?: [a-z0-9_]+)+)", code) {
        let words: Vec<String> = call.split(' ').map(str::to_owned).collect();
        loops.push((words[0].clone(), words[2..].to_vec()));
    }
    loops
}

/// How a script and its libraries disagree with the names of its input.
fn mismatches(names: &Names, script: &str, libraries: &str) -> Vec<String> {
    let mut found = Vec::new();
    for name in variables(script) {
        if !names.has(&name) {
            found.push(format!("it reads PT_{name}, which its input lacks"));
        }
    }
    for (list, _) in loops(script) {
        if !names.lists.contains_key(&list) {
            found.push(format!("it reads the list {list}, which its input lacks"));
        }
    }

    let code = format!("{script}\n{libraries}");
    let variables = variables(&code);
    let loops = loops(&code);
    for name in &names.scalars {
        if !variables.contains(name) {
            found.push(format!("nothing reads PT_{name}"));
        }
    }
    for (list, fields) in &names.lists {
        let calls: Vec<_> = loops.iter().filter(|(name, _)| name == list).collect();
        if calls.is_empty() {
            found.push(format!("nothing reads the list {list}"));
        }
        let read: BTreeSet<&String> = calls.iter().flat_map(|(_, read)| read).collect();
        for field in read.iter().filter(|field| !fields.contains(**field)) {
            found.push(format!("it reads {field}, which the items of {list} lack"));
        }
    }
    for (name, words) in &names.choices {
        for word in words {
            let arm = format!(r"(?m)^ *(?:[a-z-]+ \| )*({word})(?: \| [a-z-]+)*\)");
            if first_groups(&arm, script).is_empty() {
                found.push(format!("no case takes the {name} {word}"));
            }
        }
        if !script.contains(&format!("*) unknown {name} ")) {
            found.push(format!("an unknown {name} does not fail"));
        }
    }
    found
}

/// Fails if the task's script reads a name that `T` lacks, if nothing reads a field of `T`, or if
/// the script has no case for a word of one of the enums in `T`.
pub fn assert_reads_its_input<T: TaskInput + JsonSchema>() {
    let task = T::TASK.replace("::", "/");
    let metadata: Value = serde_json::from_str(&read(format!("{task}.json"))).unwrap();
    let script = without_comments(&read(format!("{task}.sh")));
    let mut libraries = String::new();
    for file in metadata["files"].as_array().into_iter().flatten() {
        libraries += &without_comments(&read(file.as_str().unwrap()));
        libraries += "\n";
    }
    let found = mismatches(&Names::of::<T>(), &script, &libraries);
    assert!(found.is_empty(), "{}:\n{}", T::TASK, found.join("\n"));
}

#[test]
#[allow(dead_code, reason = "only the shape of the input is looked at")]
fn a_renamed_field_and_a_missing_case_are_found() {
    #[derive(JsonSchema)]
    #[serde(rename_all = "lowercase")]
    enum Stage {
        Stop,
        Start,
    }
    #[derive(JsonSchema)]
    struct Item {
        path: String,
    }
    #[derive(JsonSchema)]
    struct Input {
        stage: Stage,
        data_dir: Option<String>,
        files: Vec<Item>,
    }
    let script = "case $PT_stage in\n  stop) rm $PT_folder ;;\nesac\neach files write name";
    assert_eq!(
        mismatches(&Names::of::<Input>(), script, ""),
        [
            "it reads PT_folder, which its input lacks",
            "nothing reads PT_data_dir",
            "it reads name, which the items of files lack",
            "no case takes the stage start",
            "an unknown stage does not fail",
        ]
    );
}
