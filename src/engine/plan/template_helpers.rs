//! The helpers that templates have for lists, defaults, indentation and YAML.

use handlebars::{
    Context, Handlebars, Helper, HelperDef, RenderContext, RenderError, RenderErrorReason,
    ScopedJson,
};
use serde_json::Value as Json;

use super::size::MAX_WEIGHT;
use crate::base::value::Value;
use crate::base::yaml;

type Body = fn(&[&Json]) -> Result<Json, &'static str>;

struct ValueHelper(Body);

pub fn register(engine: &mut Handlebars) {
    let helpers: [(&str, Body); 4] = [
        ("join", join),
        ("default", default),
        ("indent", indent),
        ("to_yaml", to_yaml),
    ];
    for (name, body) in helpers {
        engine.register_helper(name, Box::new(ValueHelper(body)));
    }
}

impl HelperDef for ValueHelper {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        data: &'rc Context,
        state: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        let missing =
            |path: Option<&str>| RenderErrorReason::MissingVariable(path.map(str::to_owned));
        // The data may have a key of the helper's name.
        if helper.params().is_empty() {
            let value = state.evaluate(data, helper.name())?;
            if value.is_missing() {
                return Err(missing(Some(helper.name())).into());
            }
            return Ok(value);
        }
        let mut arguments = Vec::new();
        for (position, parameter) in helper.params().iter().enumerate() {
            let may_be_missing = helper.name() == "default" && position == 0;
            if parameter.is_value_missing() && !may_be_missing {
                return Err(missing(parameter.relative_path().map(String::as_str)).into());
            }
            arguments.push(parameter.value());
        }
        match self.0(&arguments) {
            Ok(value) => Ok(ScopedJson::Derived(value)),
            Err(usage) => {
                Err(RenderErrorReason::Other(format!("it should be {{{{{usage}}}}}")).into())
            }
        }
    }
}

fn text_of(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Null => String::new(),
        other => other.to_string(),
    }
}

fn join(arguments: &[&Json]) -> Result<Json, &'static str> {
    match arguments {
        [Json::Array(items), Json::String(separator)]
            if items.len() * separator.len() < MAX_WEIGHT =>
        {
            Ok(Vec::from_iter(items.iter().map(text_of))
                .join(separator)
                .into())
        }
        _ => Err("join LIST \"SEPARATOR\""),
    }
}

fn default(arguments: &[&Json]) -> Result<Json, &'static str> {
    match *arguments {
        [Json::Null, fallback] => Ok(fallback.clone()),
        [value, _] => Ok(value.clone()),
        _ => Err("default VALUE FALLBACK"),
    }
}

fn indent(arguments: &[&Json]) -> Result<Json, &'static str> {
    const USAGE: &str = "indent TEXT SPACES";
    let [text, spaces] = arguments else {
        return Err(USAGE);
    };
    let spaces = spaces
        .as_u64()
        .filter(|spaces| *spaces <= 200)
        .ok_or(USAGE)?;
    let margin = " ".repeat(spaces as usize);
    let indented = |line: &str| {
        if line.is_empty() {
            String::new()
        } else {
            format!("{margin}{line}")
        }
    };
    Ok(Vec::from_iter(text_of(text).lines().map(indented))
        .join("\n")
        .into())
}

/// The YAML has no final line break, because the template's own line has one.
fn to_yaml(arguments: &[&Json]) -> Result<Json, &'static str> {
    const USAGE: &str = "to_yaml VALUE";
    let [value] = arguments else {
        return Err(USAGE);
    };
    let text = yaml::write(&Value::from_json(&value.to_string()).map_err(|_| USAGE)?);
    Ok(text.strip_suffix('\n').unwrap_or(&text).into())
}
