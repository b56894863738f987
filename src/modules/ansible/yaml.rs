//! Reads an inventory in YAML or JSON.

use std::path::Path;

use super::source::{ALL, Source};
use super::{EXPORT, Report};
use crate::base::error::{Error, Result};
use crate::base::value::Map;
use crate::base::yaml::{Kind, Node};

struct Reader<'a> {
    file: &'a Path,
    source: Source,
    report: &'a mut Report,
}

pub fn read(text: &str, file: &Path, report: &mut Report) -> Result<Source> {
    let top = Node::parse_strictly(text, file)?;
    if top.get("plugin").is_some() || top.get("_meta").is_some() {
        return Err(Error::file(file, "it is a dynamic inventory").hint(EXPORT));
    }
    let mut reader = Reader {
        file,
        source: Source::default(),
        report,
    };
    for (name, body) in reader.entries(&top, "the file")? {
        reader.add_group(name.text(), body, ALL)?;
    }
    Ok(reader.source)
}

impl Reader<'_> {
    fn add_group(&mut self, name: &str, body: &Node, parent: &str) -> Result<()> {
        self.source.group(name).join(parent);
        for (key, part) in self.entries(body, name)? {
            match key.text() {
                "vars" => {
                    let vars = self.vars(part, "vars")?;
                    self.source.group(name).vars.extend(vars);
                }
                "hosts" => {
                    for (pattern, vars) in self.members(part, "hosts")? {
                        let vars = self.vars(&vars, pattern.text())?;
                        let added = self.source.add_hosts(pattern.text(), name, &vars);
                        added
                            .map_err(|problem| Error::in_line(self.file, pattern.line, problem))?;
                    }
                }
                "children" => {
                    for (child, body) in self.members(part, "children")? {
                        self.add_group(child.text(), &body, name)?;
                    }
                }
                other => self.report.leave_out(
                    format!("the key '{other}' in line {}", key.line),
                    "a group has only hosts, vars and children",
                ),
            }
        }
        Ok(())
    }

    /// The entries of a map, which may be left empty.
    fn entries<'n>(&self, node: &'n Node, what: &str) -> Result<&'n [(Node, Node)]> {
        if matches!(node.kind, Kind::Map(_)) || node.to_value().is_null() {
            return Ok(node.entries());
        }
        let problem = Error::in_line(self.file, node.line, format!("{what} must hold a map"));
        Err(problem.hint("write each entry as NAME: on a line of its own, with no dash"))
    }

    /// The hosts or the children of a group. A single one may be given as a bare name.
    fn members(&self, node: &Node, what: &str) -> Result<Vec<(Node, Node)>> {
        if node.to_value().as_str().is_some() {
            let empty = Node {
                kind: Kind::Map(Vec::new()),
                line: node.line,
            };
            return Ok(vec![(node.clone(), empty)]);
        }
        Ok(self.entries(node, what)?.to_vec())
    }

    fn vars(&self, node: &Node, what: &str) -> Result<Map> {
        self.entries(node, what)?;
        Ok(node.to_map_with(Node::to_spelt_value))
    }
}
