//! Parses type strings such as `Optional[Array[String[1]]]`.

use super::literal::split_at_unescaped;
use super::type_shapes::{Argument, NAMES, OBJECTS, Parsed, shape};
use super::types::{Aliases, Type};

const MAX_DEPTH: usize = 32;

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::value::Value;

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
