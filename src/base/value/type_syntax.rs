//! Parses type strings such as `Optional[Array[String[1]]]`.

use super::Value;
use super::literal::{single_quoted, split_at_unescaped};
use super::pattern::Pattern;
use super::types::{Bounds, Shape, Type};

const DEEPEST: usize = 32;
const OBJECTS: [&str; 7] = [
    "Target",
    "Result",
    "ResultSet",
    "Default",
    "Future",
    "Regexp",
    "Type",
];

type Parsed<T> = Result<T, String>;

/// One of the things between a type's brackets.
enum Argument {
    Type(Type),
    /// And how it was written.
    Number(f64, String),
    Word(String),
    Regex(String),
    Fields(Vec<(Argument, Argument)>),
}

impl Argument {
    fn canonical(&self) -> String {
        match self {
            Argument::Type(kind) => kind.canonical.clone(),
            Argument::Number(_, text) => text.clone(),
            Argument::Word(word) if ["default", "true", "false"].contains(&word.as_str()) => {
                word.clone()
            }
            Argument::Word(word) => single_quoted(word),
            Argument::Regex(source) => format!("/{}/", source.replace('/', "\\/")),
            Argument::Fields(fields) => {
                let field = |(key, kind): &(Argument, Argument)| {
                    format!("{} => {}", key.canonical(), kind.canonical())
                };
                format!(
                    "{{{}}}",
                    fields.iter().map(field).collect::<Vec<_>>().join(", ")
                )
            }
        }
    }
}

impl Type {
    pub fn parse(text: &str) -> Parsed<Type> {
        match Type::parse_prefix(text) {
            Ok((kind, rest)) if rest.trim().is_empty() => Ok(kind),
            Ok((_, rest)) => Err(format!("type '{text}' has a stray '{}'", rest.trim())),
            Err(why) => Err(format!("type '{text:.80}' cannot be read: {why}")),
        }
    }

    /// Reads the type at the start of `text`, and returns what follows it.
    pub fn parse_prefix(text: &str) -> Parsed<(Type, &str)> {
        let mut reader = Reader { rest: text };
        match reader.argument(0)? {
            Argument::Type(kind) => Ok((kind, reader.rest)),
            _ => Err("a type's name starts with a capital letter".into()),
        }
    }
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest
            .trim_start()
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.rest.trim_start().starts_with(close) {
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
        if depth > DEEPEST {
            return Err(format!("it nests more than {DEEPEST} levels"));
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
            let field = |reader: &mut Self| {
                let key = reader.argument(depth + 1)?;
                if reader.eat("=>") {
                    Ok((key, reader.argument(depth + 1)?))
                } else {
                    Err("expected '=>'".into())
                }
            };
            return self.list("}", field).map(Argument::Fields);
        }
        let start = self.rest.trim_start();
        let is_name = start.starts_with(char::is_uppercase);
        let in_word =
            |c: char| c.is_alphanumeric() || "_:".contains(c) || (!is_name && "-.+".contains(c));
        let (word, rest) = start.split_at(start.find(|c| !in_word(c)).unwrap_or(start.len()));
        self.rest = rest;
        if !is_name {
            return match word.parse() {
                Ok(number) if !word.starts_with(char::is_alphabetic) => {
                    Ok(Argument::Number(number, word.into()))
                }
                _ if word.is_empty() => Err("something is missing".into()),
                _ => Ok(Argument::Word(word.into())),
            };
        }
        let arguments = if self.eat("[") {
            self.list("]", |reader| reader.argument(depth + 1))?
        } else {
            Vec::new()
        };
        let text = start[..start.len() - self.rest.len()].to_owned();
        let mut inside: Vec<String> = arguments.iter().map(Argument::canonical).collect();
        if word == "Enum" {
            inside.sort();
        }
        let canonical = if inside.is_empty() {
            word.into()
        } else {
            format!("{word}[{}]", inside.join(", "))
        };
        Ok(Argument::Type(Type {
            shape: shape(word, arguments)?,
            text,
            canonical,
        }))
    }
}

fn shape(name: &str, mut arguments: Vec<Argument>) -> Parsed<Shape> {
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
        .filter_map(|it| {
            if let Argument::Type(kind) = it {
                Some(kind)
            } else {
                None
            }
        })
        .collect();
    let nth = |at: usize| Box::new(types.get(at).cloned().unwrap_or_else(Type::any));
    let words = || {
        rest.iter().map(|argument| match argument {
            Argument::Word(word) | Argument::Regex(word) => Ok(word.clone()),
            _ => Err(format!("{name} takes strings")),
        })
    };
    Ok(match name.strip_prefix("Boltlib::").unwrap_or(name) {
        "Any" | "RichData" | "PlanResult" => Shape::Any,
        "Data" => Shape::Data,
        "Scalar" | "ScalarData" => Shape::Scalar,
        "Undef" => Shape::Undef,
        "Boolean" => Shape::Boolean(words().next().transpose()?.map(|word| word == "true")),
        "Integer" => Shape::Integer(bounds(&rest)?),
        "Float" => Shape::Float(bounds(&rest)?),
        "Numeric" => Shape::Numeric(bounds(&rest)?),
        "String" => Shape::String(bounds(&rest)?),
        "Enum" | "Pattern" if leading > 0 => {
            return Err(format!("{name} takes strings: quote '{}'", types[0]));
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
        other => Shape::Object(
            OBJECTS
                .into_iter()
                .find(|known| *known == other)
                .ok_or(format!("no type is named {name}"))?,
        ),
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

fn field(pair: (Argument, Argument)) -> Parsed<(String, bool, Type)> {
    match pair {
        (Argument::Word(key), Argument::Type(kind)) => Ok((key, kind.accepts(&Value::Null), kind)),
        (
            Argument::Type(Type {
                shape: Shape::Optional(key),
                ..
            }),
            Argument::Type(kind),
        ) => Ok((key.text, true, kind)),
        (
            Argument::Type(Type {
                shape: Shape::NotUndef(key),
                ..
            }),
            Argument::Type(kind),
        ) => Ok((key.text, false, kind)),
        _ => Err("a Struct's fields read `name => Type`".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        const SAMPLES: &[&str] = &[
            "Optional[Variant[String[1, 10], Integer[-5, default], Float[0.5, 1e3], Boolean, Undef]]",
            "Struct[{name => String, Optional['port'] => Integer[1, 65535], NotUndef[tags] => Array[Data, 1, 3]}]",
            r#"Hash[Enum[a, 'b c', "d"], Tuple[Sensitive[String], Pattern[/^\d+$/, 'x'], 1, 2], 0]"#,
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
