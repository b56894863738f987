//! The Puppetfile, which pins each module. It is Ruby, but only its declarations are read.

use std::path::Path;
use std::sync::LazyLock;

use fancy_regex::Regex;

use super::declared::{Module, Origin, require_distinct, short_name};
use super::problem;
use crate::base::error::{Place, Result};
use crate::base::files;
use crate::base::value::literal::single_quoted;

const FILE: &str = "Puppetfile";
const HEAD: &str = "\
# `module install` writes this file from `modules` in bolt-project.yaml. Do not edit it.
moduledir '.modules'

";

/// A comment, a string, a word or a symbol, an arrow, or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"#.*|'(?:[^'\\\n]|\\.)*'|"[^"\\\n]*"|:?\w+:?|=>|\S"#)
        .expect("the pattern is well formed")
});

pub fn read(project: &Path) -> Result<Option<Vec<Module>>> {
    files::read_if_there(&project.join(FILE))?
        .map(|text| parse(&text))
        .transpose()
}

fn parse(text: &str) -> Result<Vec<Module>> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    // Each statement's line and its tokens. A statement goes on after a comma.
    let mut statements: Vec<(usize, Vec<&str>)> = Vec::new();
    let mut goes_on = false;
    for (index, line) in text.lines().enumerate() {
        let tokens = TOKEN.find_iter(line).flatten().map(|found| found.as_str());
        let tokens: Vec<&str> = tokens.filter(|it| !it.starts_with('#')).collect();
        let Some(last) = tokens.last().copied() else {
            continue;
        };
        let kept = tokens
            .into_iter()
            .filter(|it| !["(", ")", "{", "}", ",", "=>"].contains(it));
        match statements.last_mut() {
            Some((_, statement)) if goes_on => statement.extend(kept),
            _ => statements.push((index + 1, kept.collect())),
        }
        goes_on = [",", "=>", "(", "{"].contains(&last) || last.ends_with(':');
    }
    let mut modules = Vec::new();
    for (line, tokens) in statements {
        let module = match tokens[..] {
            [] | ["forge" | "moduledir", _] => continue,
            ["mod", name, ref rest @ ..] => read_module(name, rest),
            _ => Err(problem(
                "only `mod`, `moduledir` and `forge` can be read, not other Ruby",
            )),
        };
        modules.push(module.map_err(|error| error.at(Place::new(FILE, text, line, 1)))?);
    }
    require_distinct(&modules).map_err(|error| error.within(FILE))?;
    Ok(modules)
}

fn string(token: &str) -> Result<String> {
    let inside = |mark: char| token.strip_prefix(mark)?.strip_suffix(mark);
    let text = inside('\'').or(inside('"').filter(|it| !it.contains("#{")));
    let text =
        text.ok_or_else(|| problem(format!("{token} should be a plain string in quotes")))?;
    Ok(text.replace("\\'", "'").replace("\\\\", "\\"))
}

fn read_module(name: &str, rest: &[&str]) -> Result<Module> {
    let name = string(name)?;
    match rest {
        [] | [":latest"] => return Module::of_forge(&name, ""),
        [version] => return Module::of_forge(&name, &string(version)?),
        _ => {}
    }
    let mut url = None;
    let mut reference = None;
    let mut fallback = "HEAD".to_owned();
    for pair in rest.chunks(2) {
        match (
            pair[0].trim_matches(':'),
            pair.get(1).copied().unwrap_or_default(),
        ) {
            ("git", value) => url = Some(string(value)?),
            ("branch", ":control_branch") => {}
            ("ref" | "tag" | "branch" | "commit", value) => reference = Some(string(value)?),
            ("default_branch", value) => fallback = string(value)?,
            ("local", "true") => {
                return Ok(Module {
                    name: short_name(&name)?,
                    origin: Origin::Local,
                    resolves: false,
                });
            }
            (key, _) => {
                return Err(problem(format!(
                    "{name}: the option {key} is not supported"
                )));
            }
        }
    }
    let url = url.ok_or_else(|| problem(format!("{name} needs a version, or the option git")))?;
    let origin = Origin::Git {
        url,
        reference: reference.unwrap_or(fallback),
    };
    Ok(Module {
        name: short_name(&name)?,
        origin,
        resolves: false,
    })
}

pub fn write(project: &Path, modules: &[Module]) -> Result<()> {
    let mut text = HEAD.to_owned();
    for Module { name, origin, .. } in modules {
        text += &match origin {
            Origin::Forge { owner, version } => {
                format!("mod '{owner}/{name}', {}\n", single_quoted(version))
            }
            Origin::Git { url, reference } => format!(
                "mod '{name}',\n  git: {},\n  ref: {}\n",
                single_quoted(url),
                single_quoted(reference)
            ),
            Origin::Local => format!("mod '{name}', local: true\n"),
        };
    }
    let file = project.join(FILE);
    files::write(&file, text.as_bytes(), files::mode(&file).unwrap_or(0o644))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"forge "https://forge.example"
mod 'a/b', '1.0.0' # pinned
mod('a-c', :latest)

mod 'a-d',
  :git => 'https://u:p@h/d#x',
  # why
  :tag => "v1"
mod 'e', local: true
"#;

    #[test]
    fn each_way_to_write_a_module_is_read() {
        let read: Vec<String> = parse(SAMPLE)
            .unwrap()
            .iter()
            .map(Module::to_string)
            .collect();
        assert_eq!(
            read,
            [
                "a-b 1.0.0",
                "a-c",
                "d v1 from https://h/d#x",
                "e, a local module"
            ]
        );
    }

    #[test]
    fn a_comment_ends_at_any_kind_of_line_break() {
        assert_eq!(parse("# pins\rmod 'a-b'\r").unwrap().len(), 1);
    }

    #[test]
    fn other_ruby_is_refused_with_its_line() {
        for code in [
            "x = 1",
            "mod 'a-b', ENV['V']",
            "mod \"a-#{b}\"",
            "mod '../x', git: 'u', install_path: '/'",
        ] {
            assert_eq!(
                parse(&format!("\n{code}")).err().unwrap().places[0].line,
                2,
                "{code}"
            );
        }
    }

    #[test]
    fn fuzz() {
        crate::testing::fuzz::run(&[SAMPLE], |text| parse(text).is_ok());
    }
}
