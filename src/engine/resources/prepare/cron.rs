//! A cron job's line.

use super::Variables;
use crate::base::error::Result;
use crate::engine::resources::resource::Resource;
use crate::engine::transport::quote::is_variable_name;

struct Field {
    name: &'static str,
    lowest: usize,
    highest: usize,
    /// The names of its values, from the lowest on.
    words: &'static str,
}

const fn field(name: &'static str, lowest: usize, highest: usize, words: &'static str) -> Field {
    Field {
        name,
        lowest,
        highest,
        words,
    }
}

const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "sunday monday tuesday wednesday thursday friday saturday";
const FIELDS: [Field; 5] = [
    field("minute", 0, 59, ""),
    field("hour", 0, 23, ""),
    field("monthday", 1, 31, ""),
    field("month", 1, 12, MONTHS),
    field("weekday", 0, 7, WEEKDAYS),
];

pub fn prepare(resource: &Resource, variables: &mut Variables) -> Result<()> {
    variables.insert("name", resource.name().trim().to_owned());
    if resource.is_absent() {
        return Ok(());
    }
    let command = resource.required("command")?.trim();
    if command.is_empty() {
        return Err(resource.problem("command", "is empty"));
    }
    if command.replace(r"\%", "").contains('%') {
        let why = "has a %, which cron takes for a line break";
        return Err(resource.problem("command", why).hint(r"write it as \%"));
    }
    variables.insert("job", format!("{} {command}", time(resource)?));

    let environment = resource.list("environment");
    for assignment in &environment {
        let name = assignment.split_once('=').map(|(name, _)| name.trim());
        if !name.is_some_and(is_variable_name) {
            return Err(resource.problem("environment", "should have only NAME=VALUE"));
        }
    }
    if resource.has("environment") {
        variables.insert("environment", environment.join("\n"));
    }
    Ok(())
}

fn time(resource: &Resource) -> Result<String> {
    if let Some(special) = resource.text("special") {
        return match FIELDS.iter().find(|field| resource.has(field.name)) {
            Some(field) => Err(resource.problem(field.name, "cannot be given with special")),
            None => Ok(format!("@{special}")),
        };
    }
    let mut fields = Vec::new();
    for field in &FIELDS {
        let given = resource.list(field.name).join(",");
        let mut items = Vec::new();
        for item in given.split(',').filter(|item| !item.is_empty()) {
            items.push(field.read(item).ok_or_else(|| {
                let Field {
                    lowest, highest, ..
                } = field;
                let why = format!(
                    "should be from {lowest} to {highest}, a range or a step, not '{item}'"
                );
                resource.problem(field.name, why)
            })?);
        }
        fields.push(if items.is_empty() {
            "*".into()
        } else {
            items.join(",")
        });
    }
    Ok(fields.join(" "))
}

impl Field {
    /// An item such as `5`, `mon-fri` or `*/10`, with numbers in place of names.
    fn read(&self, item: &str) -> Option<String> {
        if item == "absent" {
            return Some("*".into());
        }
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (
                range,
                format!("/{}", step.parse::<std::num::NonZeroU8>().ok()?),
            ),
            None => (item, String::new()),
        };
        match range.split_once('-') {
            Some((first, last)) => {
                let first = self.number(first)?;
                // Sunday is both 0 and 7.
                let last = match self.number(last)? {
                    0 if self.name == "weekday" && first > 0 => 7,
                    last => last,
                };
                (first <= last).then(|| format!("{first}-{last}{step}"))
            }
            None if range == "*" => Some(format!("*{step}")),
            None if step.is_empty() => Some(self.number(range)?.to_string()),
            None => None,
        }
    }

    fn number(&self, text: &str) -> Option<usize> {
        let text = text.to_lowercase();
        let is_named = |word: &str| text.len() >= 3 && word.starts_with(&text);
        let number = match self.words.split(' ').position(is_named) {
            Some(position) => self.lowest + position,
            None => text.parse().ok()?,
        };
        (self.lowest..=self.highest)
            .contains(&number)
            .then_some(number)
    }
}
