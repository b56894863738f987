//! Regular expressions as Ruby writes them.

use std::fmt;
use std::ops::Range;

use super::{Object, Value};

#[derive(Clone, Debug)]
pub struct Pattern {
    source: String,
    regex: fancy_regex::Regex,
}

impl Pattern {
    /// In Ruby `^` and `$` always match at line ends, and the flag `m` lets `.` match a newline.
    pub fn new(source: &str) -> Result<Pattern, String> {
        let translated = source.replace("(?m)", "(?s)").replace("(?m:", "(?s:");
        match fancy_regex::Regex::new(&format!("(?m){translated}")) {
            Ok(regex) => Ok(Pattern {
                source: source.to_owned(),
                regex,
            }),
            Err(error) => Err(format!("/{source}/ is not a regular expression: {error}")),
        }
    }

    /// Whether it matches anywhere in the text. A search that exceeds the backtracking limit does
    /// not match.
    pub fn matches(&self, text: &str) -> bool {
        self.regex.is_match(text).unwrap_or(false)
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Where each match is, and its groups: the whole match first, and null for one that took no
    /// part.
    pub fn all<'a>(
        &'a self,
        text: &'a str,
    ) -> impl Iterator<Item = Result<(Range<usize>, Vec<Value>), String>> + 'a {
        self.regex.captures_iter(text).map(move |found| {
            let found = found.map_err(|error| format!("{self} could not be matched: {error}"))?;
            let groups = found
                .iter()
                .map(|group| group.map(|group| group.as_str()).into())
                .collect();
            Ok((found.get(0).map_or(0..0, |whole| whole.range()), groups))
        })
    }

    /// The groups of the first match.
    pub fn groups(&self, text: &str) -> Option<Vec<Value>> {
        self.all(text).next()?.ok().map(|(_, groups)| groups)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "/{}/", self.source)
    }
}

impl Object for Pattern {
    fn type_name(&self) -> &'static str {
        "Regexp"
    }

    fn to_data(&self) -> Value {
        self.to_string().into()
    }
}
