//! The manual's own commands and links.

use std::path::Path;

use crate::support::{Project, ROOT, beside};

fn page(name: &str) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

/// Runs the `sh` blocks of a section in one shell, and looks for each line of its `text` blocks
/// in what they print.
fn follow(section: &str, project: &Project) {
    let blocks = |kind: &'static str| {
        section
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(move |block| block.strip_prefix(kind))
    };
    let script: String = blocks("sh\n").collect();
    assert!(script.contains("keelbolt "), "{section}");
    let run = beside(project, "bash", &["-ec", &script]);
    run.exits(0);
    for line in blocks("text\n").flat_map(str::lines) {
        run.says(line);
    }
}

#[test]
fn the_tutorial_works_as_it_is_written() {
    follow(
        page("docs/tutorial.md")
            .split("## A cluster")
            .next()
            .unwrap(),
        &Project::empty(),
    );
}

/// The scenario `installed` runs the commands that need hosts.
#[test]
fn the_readmes_commands_work_without_hosts() {
    let project = Project::empty();
    beside(&project, "cp", &["-r", &format!("{ROOT}/examples"), "."]).exits(0);
    follow(
        page("README.md")
            .split("\n## ")
            .find(|section| section.starts_with("Without hosts"))
            .unwrap(),
        &project,
    );
}

#[test]
fn every_example_passes_the_check() {
    let projects: Vec<_> = glob::glob(&format!("{ROOT}/examples/*/bolt-project.yaml"))
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert!(projects.len() >= 4);
    for file in projects {
        Project::empty()
            .run(&format!(
                "check --strict --project {}",
                file.parent().unwrap().display()
            ))
            .exits(0);
    }
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let pages = glob::glob(&format!("{ROOT}/docs/*.md"))
        .unwrap()
        .map(|path| format!("docs/{}", path.unwrap().file_name().unwrap().display()));
    for name in pages.chain(["README.md".into()]) {
        assert!(
            name == "README.md" || page("README.md").contains(&format!("]({name})")),
            "the README lacks {name}"
        );
        let prose: String = page(&name).split("```").step_by(2).collect();
        for link in prose
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() {
                Path::new(ROOT).join(&name)
            } else {
                Path::new(ROOT).join(&name).with_file_name(file)
            };
            let slug = |heading: &str| {
                heading
                    .trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
            };
            let has_anchor = || {
                std::fs::read_to_string(&path)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(
                path.exists() && (anchor.is_empty() || has_anchor()),
                "{name} links to {link}"
            );
        }
    }
}
