//! Globs over the names of targets and groups.
//!
//! The `glob` crate does the matching. It knows no `{a,b}`, `[^a]`, `[[:digit:]]` or backslash,
//! so a pattern is first rewritten as a list of globs that have none of them.

use glob::{MatchOptions, Pattern};

const MAX_ALTERNATIVES: usize = 10_000;
const MAX_DEPTH: usize = 100;

const NAMED_CLASSES: [(&str, &str); 6] = [
    ("[:alnum:]", "0-9A-Za-z"),
    ("[:alpha:]", "A-Za-z"),
    ("[:digit:]", "0-9"),
    ("[:lower:]", "a-z"),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9A-Fa-f"),
];

pub struct NamePattern {
    alternatives: Vec<Pattern>,
    /// How every name that matches starts, in lower case.
    pub start: String,
}

impl NamePattern {
    pub fn new(text: &str) -> Result<NamePattern, String> {
        let mut alternatives = Vec::new();
        for mut glob in (Parser { rest: text }).sequence(0)? {
            // A name has no folders, so `**` is the same as `*`.
            while glob.contains("**") {
                glob = glob.replace("**", "*");
            }
            alternatives.push(Pattern::new(&glob).map_err(|error| error.msg)?);
        }
        let start = text
            .split(['*', '?', '[', '{', '\\'])
            .next()
            .unwrap_or_default();
        Ok(NamePattern {
            alternatives,
            start: start.to_ascii_lowercase(),
        })
    }

    /// Whether the whole name matches, in either case.
    pub fn matches(&self, name: &str) -> bool {
        let options = MatchOptions {
            case_sensitive: false,
            ..MatchOptions::new()
        };
        self.alternatives
            .iter()
            .any(|glob| glob.matches_with(name, options))
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn next_char(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    /// Takes the token off the text if the text starts with it.
    fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(token) else {
            return false;
        };
        self.rest = rest;
        true
    }

    /// Reads to the end of the text, or inside `depth` braces to the next `,` or `}`. Returns
    /// every glob that this part stands for.
    fn sequence(&mut self, depth: usize) -> Result<Vec<String>, String> {
        let mut globs = vec![String::new()];
        while depth == 0 || !self.rest.starts_with([',', '}']) {
            let endings = match self.next_char() {
                None => break,
                Some('{') => self.braces(depth + 1)?,
                Some('}') => {
                    let why =
                        "unopened alternate group; missing '{' (maybe escape '}' with '[}]'?)";
                    return Err(why.into());
                }
                Some('[') => vec![self.class()?],
                Some('\\') => {
                    let escaped = self.next_char().ok_or("dangling '\\'")?;
                    vec![Pattern::escape(&escaped.to_string())]
                }
                Some(other) => vec![other.to_string()],
            };
            check_count(globs.len() * endings.len())?;
            let mut longer = Vec::new();
            for start in &globs {
                for ending in &endings {
                    longer.push(format!("{start}{ending}"));
                }
            }
            globs = longer;
        }
        Ok(globs)
    }

    /// Reads the alternatives that follow a `{`, and the closing `}`.
    fn braces(&mut self, depth: usize) -> Result<Vec<String>, String> {
        if depth > MAX_DEPTH {
            return Err("alternate groups nested too deeply".into());
        }
        let mut globs = self.sequence(depth)?;
        while self.eat(",") {
            globs.extend(self.sequence(depth)?);
            check_count(globs.len())?;
        }
        if !self.eat("}") {
            let why = "unclosed alternate group; missing '}' (maybe escape '{' with '[{]'?)";
            return Err(why.into());
        }
        Ok(globs)
    }

    /// Reads the class that follows a `[`, and the closing `]`.
    fn class(&mut self) -> Result<String, String> {
        let is_negated = self.eat("!") || self.eat("^");
        let mut members = String::new();
        // A `]` in the first place is a member.
        while members.is_empty() || !self.eat("]") {
            if let Some((_, ranges)) = NAMED_CLASSES.iter().find(|(name, _)| self.eat(name)) {
                members += ranges;
                continue;
            }
            let first = self
                .next_char()
                .ok_or("unclosed character class; missing ']'")?;
            members.push(first);
            if !self.rest.starts_with("-]")
                && self.eat("-")
                && let Some(last) = self.next_char()
            {
                if first > last {
                    return Err(format!("invalid range; '{first}' > '{last}'"));
                }
                members.extend(['-', last]);
            }
        }
        let negation = if is_negated { "!" } else { "" };
        Ok(format!("[{negation}{members}]"))
    }
}

fn check_count(alternatives: usize) -> Result<(), String> {
    if alternatives > MAX_ALTERNATIVES {
        return Err(format!("it has more than {MAX_ALTERNATIVES} alternatives"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::NamePattern;

    #[test]
    fn each_pattern_matches_its_name_and_not_the_other() {
        let rows = [
            ("WEB*", "web1", "aweb"),
            ("w**1", "web1", "web2"),
            ("*1", "ssh://web1", "web12"),
            ("w?b", "web", "wb"),
            ("web[1-3]", "web2", "web4"),
            ("web[1-]", "web-", "web2"),
            ("[A-C]1", "b1", "d1"),
            ("web[!1]", "web2", "web1"),
            ("web[^1]", "web2", "web1"),
            ("web[[:digit:]]", "web7", "webd"),
            ("[]{,]", ",", "a"),
            ("{web,db{1,2}}x", "db2x", "dbx"),
            ("web{,1}", "web", "web2"),
            ("*{*,a}b", "xb", "xa"),
            (r"a\*", "a*", "ab"),
        ];
        for (text, good, bad) in rows {
            let pattern = NamePattern::new(text).unwrap();
            assert!(pattern.matches(good), "{text} refused {good}");
            assert!(!pattern.matches(bad), "{text} accepted {bad}");
        }
    }

    #[test]
    fn a_broken_or_boundless_pattern_is_refused() {
        let rows = [
            ("web[", "unclosed character class"),
            ("web{1,2", "unclosed alternate group"),
            ("web}", "unopened alternate group"),
            ("[9-1]", "invalid range; '9' > '1'"),
            ("*\\", "dangling"),
            (&"{".repeat(999), "nested too deeply"),
            (&"{a,b}".repeat(99), "alternatives"),
        ];
        for (text, message) in rows {
            let why = NamePattern::new(text).err().unwrap();
            assert!(why.contains(message), "{text}: {why}");
        }
    }
}
