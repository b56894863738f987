//! The index that makes a bundle's packages a repository for apt or dnf. A package's file is named by
//! its digest.

use std::collections::HashMap;

use handlebars::html_escape;
use serde::Serialize;

use super::contents::{Blob, Package, System};
use crate::base::pki;
use crate::base::text::without_login;

/// One of a repository's files.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct IndexFile {
    path: &'static str,
    text: String,
}

/// The fields of apt's index that choosing and checking a package needs.
const DEB_FIELDS: [&str; 15] = [
    "Package",
    "Version",
    "Architecture",
    "Multi-Arch",
    "Essential",
    "Priority",
    "Installed-Size",
    "Pre-Depends",
    "Depends",
    "Breaks",
    "Conflicts",
    "Replaces",
    "Provides",
    "Size",
    "SHA256",
];

/// Each relation as `collect.sh` names it, and as the index does.
const RPM_RELATIONS: [(&str, &str); 4] = [
    ("PROVIDE", "provides"),
    ("REQUIRE", "requires"),
    ("CONFLICT", "conflicts"),
    ("OBSOLETE", "obsoletes"),
];

/// Reads apt's planned downloads, and the paragraphs of its index that follow them.
pub fn read_debs(answer: &str) -> Option<Vec<Package>> {
    let (planned, index) = answer.split_once("\n\n")?;
    let mut paragraphs = HashMap::new();
    for paragraph in index.split("\n\n") {
        let fields: HashMap<&str, &str> = paragraph
            .lines()
            .filter_map(|it| it.split_once(": "))
            .collect();
        if let Some(digest) = fields.get("SHA256") {
            paragraphs.insert(*digest, fields);
        }
    }
    let read = |line: &str| {
        let (url, rest) = line.strip_prefix('\'')?.rsplit_once('\'')?;
        let sha256 = rest.rsplit_once("SHA256:")?.1;
        let fields = paragraphs.get(sha256)?;
        let line_of = |name: &&str| Some(format!("{name}: {}\n", fields.get(name)?));
        Some(Package {
            name: (*fields.get("Package")?).to_owned(),
            version: (*fields.get("Version")?).to_owned(),
            source: without_login(url),
            blob: Blob {
                sha256: sha256.to_owned(),
                size: fields.get("Size")?.parse().ok()?,
            },
            index: DEB_FIELDS.iter().filter_map(line_of).collect(),
            images: Vec::new(),
        })
    };
    planned.lines().map(read).collect()
}

/// The images in an answer of `collect.sh`.
pub fn read_images(answer: &str) -> Vec<String> {
    answer
        .lines()
        .filter_map(|line| line.strip_prefix("image\t"))
        .map(str::to_owned)
        .collect()
}

/// Reads the descriptions that `collect.sh` gives of rpm files.
pub fn read_rpms(answer: &str) -> Option<Vec<Package>> {
    format!("\n{answer}")
        .split("\npackage\t")
        .skip(1)
        .map(read_rpm)
        .collect()
}

fn read_rpm(description: &str) -> Option<Package> {
    let rows: Vec<Vec<&str>> = description
        .lines()
        .map(|it| it.split('\t').collect())
        .collect();
    let [sha256, size, repository] = rows.first()?[..] else {
        return None;
    };
    let ["name", name, epoch, version, release, architecture] = rows.get(1)?[..] else {
        return None;
    };

    let mut format = String::new();
    for (word, element) in RPM_RELATIONS {
        let entries = rows
            .iter()
            .filter(|row| row[0] == word)
            .filter_map(|row| rpm_entry(row));
        format += &format!(
            "<rpm:{element}>{}</rpm:{element}>",
            String::from_iter(entries)
        );
    }
    for row in &rows {
        if let ["file", path] = row[..] {
            format += &format!("<file>{}</file>", html_escape(path));
        }
    }
    let version = format!("{version}-{release}");
    let version = if epoch == "0" {
        version
    } else {
        format!("{epoch}:{version}")
    };
    let index = format!(
        "<package type=\"rpm\"><name>{}</name><arch>{}</arch><version {}/>\
         <checksum type=\"sha256\" pkgid=\"YES\">{sha256}</checksum><size package=\"{size}\"/>\
         <location href=\"{sha256}\"/><format>{format}</format></package>\n",
        html_escape(name),
        html_escape(architecture),
        rpm_version(&version),
    );
    Some(Package {
        name: name.to_owned(),
        version,
        source: repository.to_owned(),
        blob: Blob {
            sha256: sha256.to_owned(),
            size: size.parse().ok()?,
        },
        index,
        images: read_images(description),
    })
}

/// A row is the relation, a name, a comparison and a version. rpm itself provides `rpmlib(...)`.
fn rpm_entry(row: &[&str]) -> Option<String> {
    let name = row.get(1).filter(|name| !name.starts_with("rpmlib("))?;
    let flags = match row.get(2).copied().unwrap_or_default() {
        "=" => "EQ",
        "<" => "LT",
        "<=" => "LE",
        ">" => "GT",
        ">=" => "GE",
        _ => return Some(format!("<rpm:entry name=\"{}\"/>", html_escape(name))),
    };
    let version = rpm_version(row.get(3)?);
    Some(format!(
        "<rpm:entry name=\"{}\" flags=\"{flags}\" {version}/>",
        html_escape(name)
    ))
}

/// `[EPOCH:]VERSION[-RELEASE]` as attributes.
fn rpm_version(text: &str) -> String {
    let text = html_escape(text);
    let (epoch, rest) = text.split_once(':').unwrap_or(("0", &text));
    match rest.rsplit_once('-') {
        Some((version, release)) => format!(r#"epoch="{epoch}" ver="{version}" rel="{release}""#),
        None => format!(r#"epoch="{epoch}" ver="{rest}""#),
    }
}

pub fn for_apt(system: &System) -> Vec<IndexFile> {
    let paragraph = |it: &Package| format!("{}Filename: {}\n\n", it.index, it.blob.sha256);
    vec![IndexFile {
        path: "Packages",
        text: system.packages.iter().map(paragraph).collect(),
    }]
}

/// The file `digests` is for `supply.sh`, which learns only names and versions from dnf.
pub fn for_dnf(system: &System) -> Vec<IndexFile> {
    const SPACE: &str = "http://linux.duke.edu/metadata";
    let packages = &system.packages;
    let primary = format!(
        "<metadata xmlns=\"{SPACE}/common\" xmlns:rpm=\"{SPACE}/rpm\" packages=\"{}\">\n{}</metadata>\n",
        packages.len(),
        String::from_iter(packages.iter().map(|it| it.index.as_str())),
    );
    let summary = format!(
        "<repomd xmlns=\"{SPACE}/repo\"><data type=\"primary\"><checksum type=\"sha256\">{}</checksum>\
         <location href=\"repodata/primary.xml\"/></data></repomd>\n",
        pki::sha256(primary.as_bytes()),
    );
    let line = |it: &Package| format!("{} {} {}\n", it.name, it.version, it.blob.sha256);
    vec![
        IndexFile {
            path: "repodata/primary.xml",
            text: primary,
        },
        IndexFile {
            path: "repodata/repomd.xml",
            text: summary,
        },
        IndexFile {
            path: "digests",
            text: packages.iter().map(line).collect(),
        },
    ]
}
