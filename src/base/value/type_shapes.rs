//! The types that need no module, and what the arguments in their brackets mean.

use super::Value;
use super::literal::single_quoted;
use super::pattern::Pattern;
use super::types::{Bounds, Shape, Type};

pub const OBJECTS: [&str; 18] = [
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
pub const NAMES: [&str; 29] = [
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

pub type Parsed<T> = Result<T, String>;

/// One of the things between a type's brackets.
pub enum Argument {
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
    pub fn canonical(&self) -> String {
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

pub(super) fn shape(name: &'static str, mut arguments: Vec<Argument>) -> Parsed<Shape> {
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
