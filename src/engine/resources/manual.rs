//! Keeps docs/resource-types.md in step with the types.

use super::shape::Shape;
use super::types::{Attribute, RELATIONS, TYPES};

const INTRODUCTION: &str = "# Resource types

<!-- Generated from src/engine/resources/types.rs. To rewrite it: UPDATE_DOCS=1 cargo test --lib manual -->

[Resources](resources.md) is the guide. The names are Puppet's. A type's first attribute takes the title unless it is
given. What an unset attribute describes is left as it is, unless its row says otherwise. Wherever a list is taken, one
item may stand alone.

A pattern is a regular expression as Ruby writes it, less look-around, back-references and flags.

## Every type

A resource is named as `Service[nginx]`, by its title or by its first attribute.
";

fn takes(shape: Shape) -> String {
    let text = match shape {
        Shape::Word(words) => return format!("`{}`", words.join("`, `")),
        Shape::Text => "text",
        Shape::Line => "one line",
        Shape::Content => "text, or a binary secret",
        Shape::Path => "an absolute path",
        Shape::Name => "a name",
        Shape::Flag => "`true`, `false`",
        Shape::Number => "a whole number",
        Shape::Mode => "`\"0644\"`, `\"go-w\"`",
        Shape::Pattern => "a pattern",
        Shape::Command => "shell code, or a list of words",
        Shape::Data => "a map",
        Shape::Texts | Shape::Lines => "a list",
        Shape::Paths => "a list of paths",
        Shape::Numbers => "a list of numbers",
        Shape::Commands => "a list of commands",
        Shape::Names => "a list of names",
        Shape::Words => "a list of words",
    };
    text.to_owned()
}

fn table(attributes: &[Attribute]) -> String {
    let mut text = "\n| Attribute | Takes | Default | Meaning |\n|---|---|---|---|\n".to_owned();
    for Attribute {
        name,
        shape,
        default,
        doc,
    } in attributes
    {
        let default = default.map(|it| format!("`{it}`")).unwrap_or_default();
        text += &format!("| `{name}` | {} | {default} | {doc} |\n", takes(*shape));
    }
    text
}

#[test]
fn the_page_lists_every_type_and_attribute() {
    let mut page = INTRODUCTION.to_owned() + table(RELATIONS).as_str();
    for kind in TYPES {
        page += &format!(
            "\n## {}\n\n{}\n{}",
            kind.name,
            kind.doc,
            table(kind.attributes)
        );
    }
    crate::testing::generated::compare("docs/resource-types.md", &page);
}
