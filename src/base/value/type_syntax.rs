//! Parses type strings such as `Optional[Array[String[1]]]`.

use super::Value;
use super::literal::{single_quoted, split_at_unescaped};
use super::pattern::Pattern;
use super::types::{Aliases, Bounds, Shape, Type};

const MAX_DEPTH: usize = 32;
const OBJECTS: [&str; 18] = [
    "Target",
    "Result",
    "ResultSet",
    "ApplyResult",
    "ContainerResult",
    "ResourceInstance",
    "Default",
    "Future",
    "Regexp",
    "Timestamp",
    "Timespan",
    "SemVer",
    "SemVerRange",
    "Binary",
    "Callable",
    "Deferred",
    "URI",
    "Iterator",
];
/// The other types that need no module. Their names ignore letter case too.
const NAMES: [&str; 29] = [
    "Any",
    "RichData",
    "PlanResult",
    "Boltlib::PlanResult",
    "Data",
    "Scalar",
    "ScalarData",
    "Undef",
    "Boolean",
    "Integer",
    "Float",
    "Numeric",
    "String",
    "Enum",
    "Pattern",
    "Array",
    "Hash",
    "Collection",
    "Iterable",
    "Tuple",
    "Struct",
    "Optional",
    "NotUndef",
    "Sensitive",
    "Variant",
    "TargetSpec",
    "Boltlib::TargetSpec",
    "Error",
    "Type",
];

type Parsed<T> = Result<T, String>;

/// One of the things between a type's brackets.
enum Argument {
    Type(Type),
    /// A number, and the text that it was written as.
    Number(f64, String),
    Word(String),
    /// `true` or `false`, without quotes.
    Flag(bool),
    Regex(String),
    Fields(Vec<(Argument, Argument)>),
}

impl Argument {
    fn canonical(&self) -> String {
        match self {
            Argument::Type(kind) => kind.canonical.clone(),
            Argument::Number(_, text) => text.clone(),
            Argument::Flag(flag) => flag.to_string(),
            Argument::Word(word) if ["default", "true", "false"].contains(&word.as_str()) => {
                word.clone()
            }
            Argument::Word(word) => single_quoted(word),
            Argument::Regex(source) => format!("/{}/", source.replace('/', "\\/")),
            Argument::Fields(fields) => {
                let fields: Vec<String> = fields
                    .iter()
                    .map(|(key, kind)| format!("{} => {}", key.canonical(), kind.canonical()))
                    .collect();
                format!("{{{}}}", fields.join(", "))
            }
        }
    }
}

/// Knows no alias.
struct NoAliases;

impl Aliases for NoAliases {
    fn find(&self, _name: &str) -> Parsed<Option<Type>> {
        Ok(None)
    }
}

impl Type {
    pub fn parse(text: &str) -> Parsed<Type> {
        Type::parse_with(text, &NoAliases)
    }

    pub fn parse_with(text: &str, aliases: &dyn Aliases) -> Parsed<Type> {
        let mut reader = Reader {
            rest: text,
            aliases: Some(aliases),
        };
        let kind = reader
            .whole_type()
            .map_err(|why| format!("type '{:.80}' cannot be read: {why}", text.trim()))?;
        match reader.ahead() {
            "" => Ok(kind),
            stray => Err(format!("type '{text}' has a stray '{}'", stray.trim())),
        }
    }

    /// What follows the type at the start of `text`. Only the type's syntax is checked.
    pub fn skip(text: &str) -> Parsed<&str> {
        let mut reader = Reader {
            rest: text,
            aliases: None,
        };
        reader.whole_type()?;
        Ok(reader.rest)
    }

    /// The name and the definition in `type Name = Definition`.
    pub fn split_alias(text: &str) -> Parsed<(&str, &str)> {
        let mut reader = Reader {
            rest: text,
            aliases: None,
        };
        let has_keyword = reader.eat("type");
        reader.rest = reader.ahead();
        let name = reader.word("_:").trim_start_matches("::");
        if has_keyword && reader.eat("=") {
            Ok((name, reader.rest))
        } else {
            Err("it should hold `type Name = Definition`".into())
        }
    }
}

struct Reader<'a, 'b> {
    rest: &'a str,
    /// Without them, the names are not looked at.
    aliases: Option<&'b dyn Aliases>,
}

impl<'a> Reader<'a, '_> {
    /// What follows any white space and comments.
    fn ahead(&self) -> &'a str {
        let mut rest = self.rest.trim_start();
        while rest.starts_with('#') {
            rest = rest.split_once('\n').unwrap_or_default().1.trim_start();
        }
        rest
    }

    fn whole_type(&mut self) -> Parsed<Type> {
        match self.argument(0)? {
            Argument::Type(kind) => Ok(kind),
            _ => Err("a type's name starts with a capital letter".into()),
        }
    }

    /// Takes the token off the text if the text starts with it.
    fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.ahead().strip_prefix(token) else {
            return false;
        };
        self.rest = rest;
        true
    }

    fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.ahead().starts_with(close) {
                return Err(format!("expected ',' or '{close}'"));
            }
        }
        Ok(items)
    }

    /// The text up to an unescaped `end`, with its escapes kept.
    fn until(&mut self, end: char) -> Parsed<&'a str> {
        let (body, rest) =
            split_at_unescaped(self.rest, end).ok_or(format!("a closing {end} is missing"))?;
        self.rest = rest;
        Ok(body)
    }

    fn argument(&mut self, depth: usize) -> Parsed<Argument> {
        if depth > MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} levels"));
        }
        for quote in ['\'', '"'] {
            if self.eat(&quote.to_string()) {
                let body = self
                    .until(quote)?
                    .replace(&format!("\\{quote}"), &quote.to_string());
                return Ok(Argument::Word(body.replace("\\\\", "\\")));
            }
        }
        if self.eat("/") {
            return Ok(Argument::Regex(self.until('/')?.replace("\\/", "/")));
        }
        if self.eat("{") {
            let fields = self.list("}", |reader| reader.field(depth + 1))?;
            return Ok(Argument::Fields(fields));
        }
        self.rest = self.ahead();
        if self
            .rest
            .trim_start_matches("::")
            .starts_with(char::is_uppercase)
        {
            return self.named_type(depth).map(Argument::Type);
        }
        let word = self.word("_:-.+");
        match word.parse() {
            Ok(number) if !word.starts_with(char::is_alphabetic) => {
                Ok(Argument::Number(number, word.into()))
            }
            _ if ["true", "false"].contains(&word) => Ok(Argument::Flag(word == "true")),
            _ if word.is_empty() => Err("something is missing".into()),
            _ => Ok(Argument::Word(word.into())),
        }
    }

    /// Reads the arguments up to `]`. Pairs in a row are fields without their braces.
    fn arguments(&mut self, depth: usize) -> Parsed<Vec<Argument>> {
        let mut arguments = Vec::new();
        self.list("]", |reader| {
            let first = reader.argument(depth)?;
            if !reader.eat("=>") {
                arguments.push(first);
                return Ok(());
            }
            let field = (first, reader.argument(depth)?);
            match arguments.last_mut() {
                Some(Argument::Fields(fields)) => fields.push(field),
                _ => arguments.push(Argument::Fields(vec![field])),
            }
            Ok(())
        })?;
        Ok(arguments)
    }

    /// Reads `key => value`.
    fn field(&mut self, depth: usize) -> Parsed<(Argument, Argument)> {
        let key = self.argument(depth)?;
        if !self.eat("=>") {
            return Err("expected '=>'".into());
        }
        Ok((key, self.argument(depth)?))
    }

    /// Reads a run of letters, digits and these other characters.
    fn word(&mut self, others: &str) -> &'a str {
        let end = self
            .rest
            .find(|c: char| !c.is_alphanumeric() && !others.contains(c));
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        word
    }

    /// Reads `Name` or `Name[arguments]`.
    fn named_type(&mut self, depth: usize) -> Parsed<Type> {
        let start = self.rest;
        let written = self.word("_:").trim_start_matches("::");
        let mut arguments = Vec::new();
        if self.eat("[") {
            arguments = self.arguments(depth + 1)?;
        }
        let text = start[..start.len() - self.rest.len()].to_owned();
        let Some(aliases) = self.aliases else {
            return Ok(Type::unknown(&text));
        };
        let Some(word) = NAMES
            .iter()
            .chain(&OBJECTS)
            .copied()
            .find(|name| name.eq_ignore_ascii_case(written))
        else {
            return match aliases.find(written)? {
                Some(alias) if arguments.is_empty() => Ok(Type { text, ..alias }),
                Some(_) => Err(format!("the alias {written} takes nothing in brackets")),
                None => Err(format!("no type is named {written}")),
            };
        };
        let mut inside: Vec<String> = arguments.iter().map(Argument::canonical).collect();
        if word == "Enum" {
            inside.sort();
        }
        let canonical = if inside.is_empty() {
            word.into()
        } else {
            format!("{word}[{}]", inside.join(", "))
        };
        Ok(Type {
            shape: shape(word, arguments)?,
            text,
            canonical,
        })
    }
}

fn shape(name: &'static str, mut arguments: Vec<Argument>) -> Parsed<Shape> {
    if let ("Optional" | "NotUndef", [Argument::Word(word)]) = (name, arguments.as_slice()) {
        arguments = vec![Argument::Type(Type::named(
            word,
            Shape::Enum(vec![word.clone()]),
        ))];
    }
    let leading = arguments
        .iter()
        .take_while(|argument| matches!(argument, Argument::Type(_)))
        .count();
    let rest = arguments.split_off(leading);
    let types: Vec<Type> = arguments
        .into_iter()
        .filter_map(|argument| match argument {
            Argument::Type(kind) => Some(kind),
            _ => None,
        })
        .collect();
    let nth = |at: usize| Box::new(types.get(at).cloned().unwrap_or_else(Type::any));
    let words = || {
        rest.iter().map(|argument| match argument {
            Argument::Word(word) | Argument::Regex(word) => Ok(word.clone()),
            Argument::Flag(flag) => Ok(flag.to_string()),
            _ => Err(format!("{name} takes strings")),
        })
    };
    Ok(match name.strip_prefix("Boltlib::").unwrap_or(name) {
        "Any" | "RichData" | "PlanResult" => Shape::Any,
        "Data" => Shape::Data,
        "ScalarData" => Shape::Scalar,
        "Scalar" => Type::parse("Variant[ScalarData, Regexp, SemVer, Timestamp, Timespan]")?.shape,
        "SemVer" | "Timestamp" | "Timespan" if !rest.is_empty() => {
            return Err(format!("a range for {name} is not supported"));
        }
        "Undef" => Shape::Undef,
        "Boolean" => Shape::Boolean(words().next().transpose()?.map(|word| word == "true")),
        "Integer" => Shape::Integer(bounds(&rest)?),
        "Float" => Shape::Float(bounds(&rest)?),
        "Numeric" => Shape::Numeric(bounds(&rest)?),
        "String" => Shape::String(bounds(&rest)?),
        "Enum" | "Pattern" if leading > 0 => {
            return Err(format!("{name} takes strings: quote '{}'", types[0]));
        }
        // A final `true` makes it ignore letter case.
        "Enum" if matches!(rest[..], [.., Argument::Word(_), Argument::Flag(true)]) => {
            let pattern = |word: Parsed<String>| {
                Pattern::new(&format!(r"(?i)\A{}\z", fancy_regex::escape(&word?)))
            };
            Shape::Pattern(
                words()
                    .take(rest.len() - 1)
                    .map(pattern)
                    .collect::<Parsed<_>>()?,
            )
        }
        "Enum" => Shape::Enum(words().collect::<Parsed<_>>()?),
        "Pattern" => Shape::Pattern(
            words()
                .map(|source| Pattern::new(&source?))
                .collect::<Parsed<_>>()?,
        ),
        "Array" => Shape::Array(nth(0), bounds(&rest)?),
        "Hash" => Shape::Hash(nth(0), nth(1), bounds(&rest)?),
        "Collection" => Shape::Collection(bounds(&rest)?),
        "Tuple" if rest.is_empty() && leading > 0 => {
            Shape::Tuple(types, Bounds(leading as f64, leading as f64))
        }
        "Tuple" => Shape::Tuple(types, bounds(&rest)?),
        "Struct" => match rest.into_iter().next() {
            Some(Argument::Fields(fields)) => {
                Shape::Struct(fields.into_iter().map(field).collect::<Parsed<_>>()?)
            }
            _ => Shape::Hash(nth(0), nth(1), bounds(&[])?),
        },
        "Optional" => Shape::Optional(nth(0)),
        "NotUndef" => Shape::NotUndef(nth(0)),
        "Sensitive" => Shape::Sensitive(nth(0)),
        "Variant" => Shape::Variant(types),
        "TargetSpec" => Shape::TargetSpec,
        "Error" => Shape::Error(match rest.first() {
            Some(Argument::Word(kind)) => Type::named(kind, Shape::Enum(vec![kind.clone()])).into(),
            Some(Argument::Regex(kind)) => {
                Type::named(kind, Shape::Pattern(vec![Pattern::new(kind)?])).into()
            }
            _ => nth(0),
        }),
        "Iterable" => Type::parse("Variant[Collection, String, Integer, ResultSet]")?.shape,
        "Type" => Shape::Type(nth(0)),
        object => Shape::Object(object),
    })
}

fn bounds(arguments: &[Argument]) -> Parsed<Bounds> {
    let bound = |at: usize, open: f64| match arguments.get(at) {
        Some(Argument::Number(number, _)) => Ok(*number),
        Some(Argument::Word(word)) if word == "default" => Ok(open),
        None => Ok(open),
        _ => Err("a bound is a number or 'default'".to_owned()),
    };
    Ok(Bounds(
        bound(0, f64::NEG_INFINITY)?,
        bound(1, f64::INFINITY)?,
    ))
}

/// A Struct's field: its key, whether it may be left out, and its type.
fn field(pair: (Argument, Argument)) -> Parsed<(String, bool, Type)> {
    let malformed = || Err("a Struct's fields read `name => Type`".into());
    match pair {
        (Argument::Word(key), Argument::Type(kind)) => Ok((key, kind.accepts(&Value::Null), kind)),
        (Argument::Type(wrapper), Argument::Type(kind)) => match wrapper.shape {
            Shape::Optional(key) => Ok((key.text, true, kind)),
            Shape::NotUndef(key) => Ok((key.text, false, kind)),
            _ => malformed(),
        },
        _ => malformed(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        const SAMPLES: &[&str] = &[
            "Optional[Variant[String[1, 10], Integer[-5, default], Float[0.5, 1e3], Boolean, \
             Undef]]",
            "Struct[{name => String, Optional['port'] => Integer[1, 65535], \
             NotUndef[tags] => Array[Data, 1, 3]}]",
            concat!(
                r#"Hash[Enum[a, 'b c', "d"], "#,
                r"Tuple[Sensitive[String], Pattern[/^\d+$/, 'x'], 1, 2], 0]",
            ),
        ];
        let values =
            Value::from_json(r#"[null, 7, 0.5, "a", [1, "7"], {"name": "n", "a": ["s", "1"]}]"#)
                .unwrap();
        crate::testing::fuzz::run(SAMPLES, |text| {
            let Ok(parsed) = Type::parse(text) else {
                return false;
            };
            for value in values.items() {
                assert_eq!(
                    parsed.accepts(value),
                    parsed.mismatch(value, false).is_none()
                );
            }
            true
        });
    }
}
