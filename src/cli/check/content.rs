//! Checks the tasks and plans that are not bundled.

use std::path::PathBuf;

use super::findings::Findings;
use crate::engine::plan::Session;
use crate::engine::project::Project;
use crate::engine::project::content::is_not_content;

/// Loads each task, and returns how many there are.
pub fn check_tasks(session: &Session, findings: &mut Findings) -> usize {
    let mut count = 0;
    for (name, file) in main_files(&session.project, "tasks", &["json"]) {
        match session.task(&name) {
            Ok(_) => {}
            Err(error) if is_not_content(&error) => continue,
            Err(error) => findings.add_error(&file, error),
        }
        count += 1;
    }
    count
}

/// Loads each plan and checks the names that it uses. Returns how many plans there are.
pub fn check_plans(session: &Session, findings: &mut Findings) -> usize {
    let mut count = 0;
    for (name, file) in main_files(&session.project, "plans", &["rhai", "pp", "yaml"]) {
        let outcome = match session.plan(&name) {
            // The user cannot mend a module that `module install` has fetched.
            Ok(_) if session.project.is_installed(&file) => Ok(()),
            Ok(plan) => plan.check_strictly(session),
            Err(error) if is_not_content(&error) => continue,
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            findings.add_error(&file, error);
        }
        count += 1;
    }
    count
}

/// Each name that has files on disk, with the file in which to report its problems: the first
/// with one of the `extensions`, or else the first of all.
fn main_files(project: &Project, kind: &str, extensions: &[&str]) -> Vec<(String, PathBuf)> {
    let is_main = |file: &&PathBuf| {
        let extension = file.extension().unwrap_or_default();
        extensions.iter().any(|wanted| extension == *wanted)
    };
    let mut found = Vec::new();
    for name in project.names(kind) {
        let mut files = Vec::new();
        for candidate in project.candidates(kind, &name) {
            if !candidate.folder.is_bundled() {
                files.extend(
                    project
                        .files_of(&candidate)
                        .iter()
                        .map(|file| file.path().to_owned()),
                );
            }
        }
        if let Some(file) = files.iter().find(is_main).or(files.first()) {
            found.push((name, file.clone()));
        }
    }
    found
}
