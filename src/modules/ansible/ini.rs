//! Reads an inventory in INI. No error quotes a line, because a line may hold a password.

use std::collections::HashSet;
use std::path::Path;

use super::source::{ALL, Source, UNGROUPED};
use crate::base::error::{Error, Result};
use crate::base::value::{Map, Value};
use crate::base::yaml::{self, Kind, Node, Style};

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Vars,
    Children,
}

pub fn read(text: &str, file: &Path) -> Result<Source> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut source = Source::default();
    let mut defined = HashSet::from([ALL, UNGROUPED]);
    // The groups that are named where Ansible does not define one, each with its line.
    let mut mentioned = Vec::new();
    let (mut group, mut section) = (UNGROUPED, Section::Hosts);
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        let at_line = |problem: String| Error::in_line(file, number, problem);
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let bare = line.split('#').next().unwrap_or_default().trim();
        if let Some(title) = bare.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            (group, section) = heading(title).map_err(at_line)?;
            source.group(group);
            if section == Section::Vars {
                mentioned.push((group, number));
            } else {
                defined.insert(group);
            }
            continue;
        }
        match section {
            Section::Hosts => add_host_line(&mut source, line, group).map_err(at_line)?,
            Section::Vars => {
                let (name, value) = assignment(line).map_err(at_line)?;
                source.group(group).vars.insert(name, value);
            }
            Section::Children if bare.contains([' ', '\t', '=']) => {
                return Err(at_line(format!(
                    "[{group}:children] takes one group on each line"
                )));
            }
            Section::Children => {
                source.group(bare).join(group);
                mentioned.push((bare, number));
            }
        }
    }
    mentioned.retain(|(name, _)| !defined.contains(name));
    Error::all(mentioned.iter().map(|(name, line)| {
        Error::in_line(
            file,
            *line,
            format!("no section defines the group '{name}'"),
        )
        .suggest(name, &defined)
    }))?;
    Ok(source)
}

fn heading(title: &str) -> Result<(&str, Section), String> {
    let (name, kind) = title.split_once(':').unwrap_or((title, "hosts"));
    let section = match kind.trim().to_lowercase().as_str() {
        "hosts" => Section::Hosts,
        "vars" => Section::Vars,
        "children" => Section::Children,
        _ => return Err("a section is [GROUP], [GROUP:vars] or [GROUP:children]".into()),
    };
    Ok((name.trim(), section))
}

fn add_host_line(source: &mut Source, line: &str, group: &str) -> Result<(), String> {
    let words = shlex::split(line).ok_or("a quote is not closed")?;
    let Some((pattern, assignments)) = words.split_first() else {
        return Ok(());
    };
    let vars: Result<Map, String> = assignments.iter().map(|it| assignment(it)).collect();
    source.add_hosts(pattern, group, &vars?)
}

fn assignment(text: &str) -> Result<(String, Value), String> {
    let pair = text
        .split_once('=')
        .filter(|(name, _)| !name.trim().is_empty());
    let (name, value) = pair.ok_or("a variable must be written as NAME=VALUE")?;
    let mut value = value.trim();
    // Ansible keeps a comment after a bare word. In a user's name or a path, nobody means that.
    if name.starts_with("ansible_") && !value.contains(['"', '\'']) {
        let comment = value.find(" #").or(value.find("\t#")).or(value.find(" ;"));
        value = value[..comment.unwrap_or(value.len())].trim_end();
    }
    let node = Node::parse_strictly(value, "".as_ref()).ok();
    let literal =
        node.filter(|_| !value.contains(": ") || value.starts_with(['[', '{', '"', '\'']));
    let literal = literal.as_ref().and_then(python_literal);
    Ok((name.trim().into(), literal.unwrap_or_else(|| value.into())))
}

/// Ansible takes a value for a Python literal if it is one, and otherwise for text.
fn python_literal(node: &Node) -> Option<Value> {
    match &node.kind {
        Kind::Scalar(text, Style::Plain) => match text.as_str() {
            "True" | "False" => Some(Value::Bool(text == "True")),
            "None" => Some(Value::Null),
            _ => Some(yaml::typed(text))
                .filter(|it| it.as_number().is_some() && !it.is_respelt(text)),
        },
        Kind::Scalar(text, Style::SingleQuoted | Style::DoubleQuoted) => Some(text.into()),
        Kind::Scalar(..) => None,
        Kind::List(items) => items.iter().map(python_literal).collect(),
        Kind::Map(entries) => {
            let mut map = Map::new();
            for (key, value) in entries {
                map.insert(python_literal(key)?.to_string(), python_literal(value)?);
            }
            Some(map.into())
        }
    }
}
