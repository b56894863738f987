//! One error type, in the shape that Bolt prints and plans catch: a kind, a message and details.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::base::text::nearest;
use crate::base::value::{Map, Object, Value, map, secret};

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub const INTERRUPTED: &str = "keelbolt/interrupted";
/// The kind for a target whose turn never came.
pub const SKIPPED: &str = "keelbolt/skipped";
pub const UNSUPPORTED: &str = "keelbolt/unsupported";
pub const UNKNOWN_TASK: &str = "bolt/unknown-task";
pub const UNKNOWN_PLAN: &str = "bolt/unknown-plan";
/// The issue code of a Rhai file that has no `fn plan`, such as a library.
pub const NOT_A_PLAN: &str = "NOT_A_PLAN";

#[derive(Clone, Debug)]
pub struct Error(Box<Fields>);

#[derive(Clone, Debug, Default)]
pub struct Fields {
    pub kind: String,
    pub msg: String,
    pub details: Map,
    pub issue_code: Option<String>,
    /// What to do next.
    pub hint: Option<String>,
    /// Where it happened, innermost first.
    pub places: Vec<Place>,
    /// The line of a data file that is wrong. It is for `check`, and is not printed: the message
    /// names the line in its own words.
    pub origin: Option<Origin>,
    /// Further problems that the same check found.
    pub others: Vec<Error>,
}

#[derive(Clone, Debug)]
pub struct Origin {
    /// A relative path starts at the project's folder.
    pub file: PathBuf,
    pub line: usize,
}

/// A position in a plan, which is printed with an excerpt.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// The text of that line.
    pub excerpt: String,
}

impl Place {
    /// Lines and columns count from 1.
    pub fn new(file: &str, source: &str, line: usize, column: usize) -> Place {
        let excerpt = source
            .lines()
            .nth(line.saturating_sub(1))
            .unwrap_or_default()
            .to_owned();
        Place {
            file: file.to_owned(),
            line,
            column,
            excerpt,
        }
    }

    /// Moves the column to this text, or else to the line's first word.
    pub fn at_word(mut self, text: Option<&str>) -> Place {
        let own_start = text
            .filter(|text| !text.is_empty())
            .and_then(|text| self.excerpt.find(text));
        let first_word = self.excerpt.find(char::is_alphanumeric);
        let start = own_start.or(first_word).unwrap_or(0);
        self.column = 1 + self.excerpt[..start].chars().count();
        self
    }
}

impl Error {
    pub fn new(kind: &str, msg: impl Into<String>) -> Error {
        Error(Box::new(Fields {
            kind: kind.to_owned(),
            msg: msg.into(),
            ..Fields::default()
        }))
    }

    pub fn usage(msg: impl Into<String>) -> Error {
        Error::new("bolt/cli-error", msg)
    }

    /// A value of the wrong shape in the configuration.
    pub fn invalid(msg: impl Into<String>) -> Error {
        Error::new("bolt/validation-error", msg)
    }

    /// A task, plan or function was called wrongly.
    pub fn call(msg: impl Into<String>) -> Error {
        Error::new("bolt/pal-error", msg)
    }

    pub fn file(path: impl AsRef<Path>, problem: impl fmt::Display) -> Error {
        let path = path.as_ref();
        Error::new("bolt/file-error", format!("{}: {problem}", path.display())).detail("path", path)
    }

    /// A problem at one line of a file.
    pub fn in_line(path: &Path, line: usize, problem: impl fmt::Display) -> Error {
        Error::file(path, format!("line {line}: {problem}"))
            .detail("line", line)
            .with_origin(path, line)
    }

    pub fn interrupted() -> Error {
        Error::new(INTERRUPTED, "interrupted")
    }

    /// Succeeds if there are no problems; otherwise reports them all, under the first one's kind.
    pub fn all(problems: impl IntoIterator<Item = Error>) -> Result<()> {
        let mut flat = problems.into_iter().flat_map(Error::into_each);
        let Some(mut first) = flat.next() else {
            return Ok(());
        };
        first.others = flat.collect();
        Err(first)
    }

    /// Like `all`, for the failures among some outcomes. A failure that several in a row share is
    /// reported once.
    pub fn among<'a>(outcomes: impl IntoIterator<Item = Option<&'a Error>>) -> Result<()> {
        let mut distinct: Vec<Error> = outcomes.into_iter().flatten().cloned().collect();
        distinct.dedup_by(|a, b| a.msg == b.msg);
        Error::all(distinct)
    }

    /// This problem, and the others that came with it.
    pub fn each(&self) -> impl Iterator<Item = &Error> {
        std::iter::once(self).chain(&self.others)
    }

    pub fn into_each(mut self) -> impl Iterator<Item = Error> {
        let others = std::mem::take(&mut self.others);
        std::iter::once(self).chain(others)
    }

    /// Converts this error, and each of the others that came with it.
    pub fn map_each(self, convert: impl Fn(Error) -> Error) -> Error {
        let original = self.clone();
        Error::all(self.into_each().map(convert))
            .err()
            .unwrap_or(original)
    }

    pub fn code(mut self, issue_code: &str) -> Error {
        self.issue_code = Some(issue_code.to_owned());
        self
    }

    pub fn detail(mut self, key: &str, value: impl Into<Value>) -> Error {
        self.details.insert(key.to_owned(), value.into());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Error {
        self.hint = Some(hint.into());
        self
    }

    /// Puts "did you mean" in front of the hint, if one of `known` is near `wrong`.
    pub fn suggest<S: AsRef<str>>(
        mut self,
        wrong: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Error {
        if let Some(near) = nearest(wrong, known) {
            let mut hint = format!("did you mean '{near}'?");
            if let Some(earlier) = &self.hint {
                hint += &format!(" {earlier}");
            }
            self.hint = Some(hint);
        }
        self
    }

    pub fn at(mut self, place: Place) -> Error {
        if self.places.last() != Some(&place) {
            self.places.push(place);
        }
        self
    }

    pub fn with_origin(mut self, file: impl Into<PathBuf>, line: usize) -> Error {
        self.origin = Some(Origin {
            file: file.into(),
            line,
        });
        self
    }

    /// Takes the origin from the first of some places, such as `a.yaml:3, b.yaml:1`, that has a
    /// line.
    pub fn with_origin_among(self, places: &str) -> Error {
        for place in places.split(", ") {
            if let Some((file, line)) = place.rsplit_once(':')
                && let Ok(line) = line.parse()
            {
                return self.with_origin(file, line);
            }
        }
        self
    }

    /// Puts a subject in front of the message.
    pub fn within(mut self, subject: impl fmt::Display) -> Error {
        self.msg = format!("{subject}: {}", self.msg);
        self
    }

    pub fn with_kind(mut self, kind: &str) -> Error {
        self.kind = kind.to_owned();
        self
    }

    pub fn has_code(&self, issue_code: &str) -> bool {
        self.issue_code.as_deref() == Some(issue_code)
    }

    /// The reverse of `to_data`.
    pub fn from_data(data: &Value) -> Option<Error> {
        let mut error = Error::new(
            data.get("kind").as_str().unwrap_or("bolt/error"),
            data.get("msg").as_str()?,
        );
        error.details = data.get("details").to_map();
        error.issue_code = data.get("issue_code").as_str().map(str::to_owned);
        error.hint = data.get("details").get("hint").as_str().map(str::to_owned);
        Some(error)
    }
}

impl Object for Error {
    fn type_name(&self) -> &'static str {
        "Error"
    }

    fn to_data(&self) -> Value {
        let mut details = self.details.clone();
        if let Some(place) = self.places.first() {
            details.extend(map! { "file" => &place.file, "line" => place.line });
        }
        if let Some(hint) = &self.hint {
            details.insert("hint".into(), hint.into());
        }
        if !self.others.is_empty() {
            let others = self.others.iter().map(Error::to_data).collect();
            details.insert("others".into(), others);
        }
        let messages: Vec<&str> = self.each().map(|error| error.msg.as_str()).collect();
        let mut data = map! {
            "kind" => &self.kind,
            "msg" => secret::scrub(&messages.join("\n")),
            "details" => details,
        };
        if let Some(code) = &self.issue_code {
            data.insert("issue_code".into(), code.into());
        }
        data.into()
    }
}

impl std::ops::Deref for Error {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.0
    }
}

impl std::ops::DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Fields {
        &mut self.0
    }
}

impl From<String> for Error {
    fn from(why: String) -> Error {
        Error::call(why)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.msg)
    }
}
