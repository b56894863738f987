//! Where a file's content comes from, and the resources for the files of a copied folder.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::Variables;
use crate::base::error::{Error, Result};
use crate::base::pki;
use crate::base::value::Value;
use crate::base::value::binary::Binary;
use crate::engine::resources::MAX_RESOURCES;
use crate::engine::resources::order::Graph;
use crate::engine::resources::resource::{Resource, holds_secret};
use crate::engine::resources::shape::tidy_path;
use crate::engine::resources::sources::Sources;
use crate::engine::resources::written::too_many;
use crate::engine::transport::quote::quote;
use crate::engine::transport::{Content, EntryKind, Payload};

/// The largest text that travels with the catalog, and so has a diff.
pub const MAX_TEXT: u64 = 128 << 10;
/// The attributes that the files of a copied folder take from it.
const INHERITED: [&str; 8] = [
    "owner", "group", "mode", "recurse", "purge", "force", "ignore", "replace",
];

/// Decides for each file's content whether it travels with the catalog, or only if a host lacks it.
pub struct Contents {
    /// How many more bytes may travel with the catalog.
    room: u64,
    pub uploads: HashMap<String, Content>,
}

fn short_text(content: &Content) -> Result<Option<Value>> {
    if content.size() > MAX_TEXT {
        return Ok(None);
    }
    let bytes = content.read()?;
    let text = str::from_utf8(&bytes).ok();
    Ok(text.filter(|text| !text.contains('\0')).map(Value::from))
}

impl Contents {
    pub fn new(noop: bool) -> Contents {
        Contents {
            // A preview uploads nothing, and needs the texts for its diffs.
            room: if noop { 16 << 20 } else { 1 << 20 },
            uploads: HashMap::new(),
        }
    }

    /// Gives the file the attribute `digest`, and also `text` if its content travels with it.
    fn add(&mut self, file: &mut Resource, content: &Content, digest: &str) -> Result<()> {
        file.attributes.insert("digest", digest.into());
        let text = short_text(content)?;
        file.is_secret |= text.as_ref().is_some_and(holds_secret);
        match text.filter(|_| content.size() <= self.room) {
            Some(text) => {
                self.room -= content.size();
                file.attributes.insert("text", text);
            }
            None => drop(self.uploads.insert(digest.to_owned(), content.clone())),
        }
        Ok(())
    }

    fn add_bytes(&mut self, file: &mut Resource, bytes: Vec<u8>) -> Result<()> {
        let digest = pki::sha256(&bytes);
        self.add(file, &Content::Bytes(bytes.into()), &digest)
    }
}

/// The path on the host that a resource is about. No `purge` touches it.
pub fn path_of(resource: &Resource) -> Option<&str> {
    match resource.kind.name {
        "file" | "file_line" | "ini_setting" => resource.text("path"),
        "host" | "ssh_authorized_key" => resource.text("target"),
        "mount" => resource.text("name"),
        _ => None,
    }
}

/// Finds each file's content, and adds a resource for all that is in a copied folder. Returns, for
/// each resource, the place in the list at which it counts as written.
pub fn resolve_all(
    resources: &mut Vec<Resource>,
    graph: &mut Graph,
    sources: &Sources,
    contents: &mut Contents,
) -> Result<Vec<usize>> {
    let mut written_at: Vec<usize> = (0..resources.len()).collect();
    let mut folders = Vec::new();
    let mut problems = Vec::new();
    for (position, resource) in resources.iter_mut().enumerate() {
        if resource.kind.name == "file" {
            match resolve(resource, sources, contents) {
                Ok(folder) => folders.extend(folder.map(|folder| (position, folder))),
                Err(problem) => problems.push(problem),
            }
        }
    }
    Error::all(problems)?;
    for (position, source) in folders {
        if resources.len() + source.entries().len() > MAX_RESOURCES {
            return Err(too_many());
        }
        let dependants = graph.dependants(position);
        for part in parts_of(&resources[position], &source, graph, contents)? {
            graph.add_part(&part, position, &dependants);
            resources.push(part);
            written_at.push(position);
        }
    }
    Ok(written_at)
}

/// Finds one file's content. Returns its source if that is a folder.
fn resolve(
    file: &mut Resource,
    sources: &Sources,
    contents: &mut Contents,
) -> Result<Option<std::rc::Rc<Payload>>> {
    let origins = ["content", "template", "source", "target"];
    let given: Vec<&str> = origins.into_iter().filter(|it| file.has(it)).collect();
    if let [first, second, ..] = given[..] {
        return Err(file.problem(second, format!("cannot be given with {first}")));
    }
    if file.has("variables") && !file.has("template") {
        return Err(file.problem("variables", "are for a template, and none is given"));
    }
    // One level of the data may turn off a file that another declares.
    if file.is_absent() {
        return Ok(None);
    }
    let mut folder = None;
    let implied = match given.first() {
        Some(&"content") => {
            let content = &file.attributes["content"];
            let bytes = Binary::bytes_of(content).map(<[u8]>::to_vec);
            contents.add_bytes(file, bytes.unwrap_or(content.to_string().into_bytes()))?;
            "file"
        }
        Some(&"template") => {
            let text = render(file, sources)?;
            file.attributes.insert("content", text.as_str().into());
            contents.add_bytes(file, text.into_bytes())?;
            "file"
        }
        Some(&"source") => {
            folder = take_source(file, sources, contents)?;
            if folder.is_some() {
                "directory"
            } else {
                "file"
            }
        }
        Some(_) => "link",
        None if file.text("ensure") == Some("link") => {
            return file.required("target").map(|_| None);
        }
        None => return Ok(None),
    };
    match file.text("ensure") {
        Some("present") if implied == "file" => {}
        Some(ensure) if ensure != implied && ensure != "present" => {
            let why = format!("is {ensure}, but its {} makes a {implied}", given[0]);
            return Err(file.problem("ensure", why));
        }
        _ => {
            file.attributes.insert("ensure", implied.into());
        }
    }
    Ok(folder)
}

fn render(file: &Resource, sources: &Sources) -> Result<String> {
    let variables = file
        .attributes
        .get("variables")
        .cloned()
        .unwrap_or_default();
    let rendered = (sources.render)(file.required("template")?, &variables);
    rendered.map_err(|error| file.problem("template", format!("failed: {error}")))
}

/// Takes the first source that exists. Returns it if it is a folder.
fn take_source(
    file: &mut Resource,
    sources: &Sources,
    contents: &mut Contents,
) -> Result<Option<std::rc::Rc<Payload>>> {
    let names = file.list("source");
    for name in &names {
        if let Ok(path) = tidy_path(name.strip_prefix("file://").unwrap_or(name)) {
            file.attributes.insert("host_source", path.into());
            return Ok(None);
        }
        if name.contains("://") && !name.starts_with("puppet:///modules/") {
            let problem = file.problem("source", "cannot be fetched from a server");
            return Err(problem.hint("download it with an exec that has `creates`"));
        }
        let Some(source) = sources.find(name)? else {
            continue;
        };
        if let EntryKind::File { content, digest } = &source.entries()[0].kind {
            contents.add(file, content, digest)?;
            return Ok(None);
        }
        if !file.is("recurse") {
            return Err(file.problem("source", "is a folder, so recurse: true must be given"));
        }
        return Ok(Some(source));
    }
    let why = format!(
        "'{}' is not in the project, as a path or as MODULE/FILE",
        names.join("', '")
    );
    Err(file.problem("source", why))
}

/// A resource for each file, folder and link in the folder's source, unless the list has one for it.
fn parts_of(
    folder: &Resource,
    source: &Payload,
    graph: &Graph,
    contents: &mut Contents,
) -> Result<Vec<Resource>> {
    let globs = folder.list("ignore");
    let globs: Vec<glob::Pattern> = globs
        .iter()
        .filter_map(|it| glob::Pattern::new(it).ok())
        .collect();
    let mut template = folder.clone();
    template
        .attributes
        .retain(|name, _| INHERITED.contains(name));

    let mut parts = Vec::new();
    for entry in &source.entries()[1..] {
        let path = Path::new(folder.name()).join(&entry.path);
        let Some(path) = path.to_str().filter(|path| !path.contains('\n')) else {
            let why = format!("has a name that is not one line of UTF-8: {:?}", entry.path);
            return Err(folder.problem("source", why));
        };
        let mut steps = entry.path.iter().map(|step| step.to_string_lossy());
        let is_ignored = steps.any(|step| globs.iter().any(|glob| glob.matches(&step)));
        if is_ignored || graph.find("file", path).is_some() {
            continue;
        }
        let mut part = template.clone();
        part.title = path.to_owned();
        part.attributes.insert("path", path.into());
        let ensure = match &entry.kind {
            EntryKind::Folder => "directory",
            EntryKind::Link(target) => {
                part.attributes.insert("target", target.as_path().into());
                "link"
            }
            EntryKind::File { content, digest } => {
                contents.add(&mut part, content, digest)?;
                "file"
            }
        };
        part.attributes.insert("ensure", ensure.into());
        parts.push(part);
    }
    Ok(parts)
}

pub fn prepare(
    file: &Resource,
    declared_paths: &BTreeSet<&str>,
    variables: &mut Variables,
) -> Result<()> {
    let path = file.name();
    variables.shift_remove("content");
    if file.is("purge") && !file.is("recurse") {
        log::warn!("{file}: purge does nothing without recurse: true");
    }
    let is_destructive =
        file.is("recurse") || file.text("ensure").is_some_and(|it| it != "directory");
    if path == "/" && is_destructive {
        return Err(file.problem(
            "path",
            "is the root folder, which cannot be replaced or recursed",
        ));
    }
    if let Some(Ok(mode)) = file.text("mode").map(|mode| u32::from_str_radix(mode, 8)) {
        // A file that only its owner may read is taken for a secret.
        if mode & 0o044 == 0 {
            variables.insert("hides_text", "true".into());
        }
        let search_bits = (mode & 0o444) >> 2;
        variables.insert("folder_mode", format!("{:o}", mode | search_bits));
    }
    if let Some(command) = file.text("validate_cmd") {
        let placeholder = file.required("validate_replacement")?;
        if placeholder.is_empty() || !command.contains(placeholder) {
            let why = format!("has no {placeholder}, so it would not see the new content");
            return Err(file.problem("validate_cmd", why));
        }
        let staged = Path::new(path).with_file_name(format!(".keelbolt-{}", file.key()));
        let command = command.replace(placeholder, &quote(&staged.to_string_lossy()));
        variables.insert("validate_cmd", command);
    }

    let has_work_below =
        file.is("purge") || ["owner", "group", "mode"].iter().any(|it| file.has(it));
    let recurses = file.is("recurse") && has_work_below;
    variables.insert("recurse", recurses.to_string());
    if recurses {
        let prefix = format!("{path}/");
        let later = declared_paths.range(prefix.as_str()..);
        let below: Vec<&str> = later
            .copied()
            .take_while(|it| it.starts_with(&prefix))
            .collect();
        variables.insert("declared", below.join("\n"));
        variables.insert("ignore", file.list("ignore").join("\n"));
    }
    Ok(())
}

/// What the host's survey finds if a plain file or a folder is in place, as a shell pattern: see
/// `is_settled` in `survey.sh`. There is none for a resource that needs a closer look.
pub fn settled_pattern(file: &Resource, variables: &Variables) -> Option<String> {
    let is_plain =
        file.kind.name == "file" && !file.is_secret && !variables.contains_key("hides_text");
    let (kind, mode, digest) = match file.text("ensure").filter(|_| is_plain)? {
        "file" | "present" => (0x8000, variables.get("mode"), file.text("digest")?),
        "directory" if variables["recurse"] == "false" => (
            0x4000,
            variables.get("folder_mode").or(variables.get("mode")),
            "",
        ),
        _ => return None,
    };
    let type_and_mode = match mode {
        Some(mode) => format!("{:x}", kind | u32::from_str_radix(mode, 8).ok()?),
        None => format!("{:x}???", kind >> 12),
    };
    let id_and_name = |attribute| match file.text(attribute) {
        Some(id) if id.parse::<u32>().is_ok() => (id, "*"),
        name => ("*", name.unwrap_or("*")),
    };
    let (uid, user) = id_and_name("owner");
    let (gid, group) = id_and_name("group");
    Some(format!(
        "{type_and_mode}:*:{uid}:{gid}:{user}:{group} {digest}"
    ))
}
