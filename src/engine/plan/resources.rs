//! Gives each target its catalog, from a plan's list or from its own Hiera data, and applies them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::context::Closure;
use super::{Context, template};
use crate::base::error::{Error, Place, Result};
use crate::base::files;
use crate::base::value::Value;
use crate::base::yaml::Node;
use crate::engine::executor::event::Event;
use crate::engine::executor::{Action, Job, StepOptions};
use crate::engine::hiera::{Answer, Outcome, Strategy, not_found};
use crate::engine::inventory::Target;
use crate::engine::resources::{
    self, Catalog, Form, Reported, Sources, keep_spellings, subject_of,
};
use crate::engine::task::{ResultSet, TargetResult, Task};

/// The key that the bundled plan `resources` reads.
const USUAL_KEY: &str = "resources";

/// Each target's catalog, or why the target could not be asked for the facts that its data needs.
type Catalogs = Vec<Result<Arc<Catalog>>>;

/// A data file that has the key, with the key's value as it is written.
struct DataFile {
    name: String,
    text: String,
    node: Node,
}

/// One target's resources, and the task that applies them.
pub(super) struct Prepared {
    pub task: Arc<Task>,
    pub job: Arc<dyn Job>,
}

struct Reader<'a> {
    context: &'a Context,
    sources: Sources<'a>,
    form: Form,
    data_files: RefCell<HashMap<String, Option<Rc<DataFile>>>>,
}

impl Context {
    /// Applies resources. `list` is a list for all targets, a block that gives each target's, or the
    /// name of a Hiera key. Every list is checked before any target is changed. With `reports`, the
    /// results are those of `apply`.
    pub(super) fn apply_resources(
        &self,
        targets: &[Target],
        list: &Value,
        form: Form,
        reports: bool,
        options: &StepOptions,
    ) -> Result<ResultSet> {
        let catalogs = self.with_reader(form, |reader| {
            if let Some(block) = list.downcast::<Closure>() {
                reader.read_from_block(targets, block)
            } else if let Some(key) = list.as_str() {
                reader.read_from_data(targets, key)
            } else {
                Ok(vec![Ok(reader.read(list)?); targets.len()])
            }
        })?;
        let summaries: indexmap::IndexSet<String> =
            catalogs.iter().flatten().map(|it| it.summary()).collect();
        let summary = match summaries.first() {
            Some(only) if summaries.len() == 1 => only,
            _ => "of each target",
        };
        let task = self.session.bundled_task(resources::TASK)?;
        let prepare = |catalog: Arc<Catalog>| {
            let job: Arc<dyn Job> = if reports {
                Arc::new(Reported {
                    catalog,
                    compiled: Value::Null,
                    containment_paths: HashMap::new(),
                    noop: self.noop,
                })
            } else {
                catalog
            };
            Prepared {
                task: task.clone(),
                job,
            }
        };
        let prepared = catalogs.into_iter().map(|it| it.map(prepare)).collect();
        let results = self.run_jobs("resources", summary, targets, prepared, options);
        let as_applied = |result: &TargetResult| TargetResult {
            action: "apply",
            ..result.clone()
        };
        Ok(if reports {
            results.iter().map(as_applied).collect()
        } else {
            results
        })
    }

    /// Checks the resources in a target's data, without connecting.
    pub fn check_resources(&self, target: &Target) -> Result<()> {
        let mut view = self.session.hiera()?.node(self.session.scope(target));
        let answer = view.lookup(USUAL_KEY, None)?;
        // A project may use a key of this name for something else.
        if !answer.value.as_ref().is_some_and(resources::names_a_type) {
            return Ok(());
        }
        let targets = std::slice::from_ref(target);
        self.with_reader(Form::Plain, |reader| {
            reader.read_from_data(targets, USUAL_KEY).map(drop)
        })
    }

    fn with_reader<T>(&self, form: Form, work: impl FnOnce(&Reader) -> T) -> T {
        let project = &self.session.project;
        let render = |name: &str, data: &Value| template::render_named(project, name, data);
        work(&Reader {
            context: self,
            sources: Sources::new(project, &render),
            form,
            data_files: RefCell::default(),
        })
    }

    /// Runs each target's job as one step. A target that has an error in place of its job fails with that.
    pub(super) fn run_jobs(
        &self,
        kind: &'static str,
        summary: &str,
        targets: &[Target],
        prepared: Vec<Result<Prepared>>,
        options: &StepOptions,
    ) -> ResultSet {
        let mut jobs = HashMap::new();
        let mut ready = Vec::new();
        for (target, prepared) in targets.iter().zip(&prepared) {
            if let Ok(Prepared { task, job }) = prepared {
                jobs.insert(target.name.as_str(), (task.as_ref(), job.as_ref()));
                ready.push(target.clone());
            }
        }
        let action = Action::Resources {
            kind,
            summary,
            jobs: &jobs,
            noop: self.noop,
            is_behind: self.noop && self.session.executor.changed(),
        };
        let applied = self.perform(&action, &ready, options);

        let mut applied = applied.iter().cloned();
        let mut results = Vec::new();
        for (target, prepared) in targets.iter().zip(&prepared) {
            match prepared {
                Ok(_) => results.extend(applied.next()),
                Err(error) => {
                    let result = TargetResult::failed(target, kind, error);
                    let listener = &self.session.executor.listener;
                    listener.hear(Event::finished(&options.title(&action), &result));
                    results.push(result);
                }
            }
        }
        ResultSet::from_iter(results)
    }
}

impl Reader<'_> {
    fn read(&self, list: &Value) -> Result<Arc<Catalog>> {
        Catalog::read(list, self.form, &self.sources, self.context.noop).map(Arc::new)
    }

    fn read_from_block(&self, targets: &[Target], block: &Closure) -> Result<Catalogs> {
        let mut catalogs = Vec::new();
        for target in targets {
            let list = block.call(self.context, vec![target.into()])?;
            if list.is_null() {
                let error = Error::call("resources: its block returned nothing");
                return Err(error.hint("leave out the ; after the list, or return [] for none"));
            }
            let catalog = self.read(&list).map_err(|error| error.within(target))?;
            catalogs.push(Ok(catalog));
        }
        Ok(catalogs)
    }

    fn read_from_data(&self, targets: &[Target], key: &str) -> Result<Catalogs> {
        let deep = Strategy::Deep(Default::default());
        let session = &self.context.session;
        // The outer error is that of a host that could not be asked, and the inner one is the data's.
        let answers =
            session.with_data(targets, |_, view| match view.lookup(key, Some(&deep)) {
                Err(error) if error.has_code(crate::engine::hiera::NEEDS_FACTS) => Err(error),
                outcome => Ok(outcome),
            })?;
        let lacks_key =
            |answer: &Result<Result<Answer>>| matches!(answer, Ok(Ok(it)) if it.value.is_none());
        if !targets.is_empty() && answers.iter().all(lacks_key) {
            return Err(not_found(key));
        }
        let mut catalogs = Vec::new();
        let mut previous: Option<(Value, Arc<Catalog>)> = None;
        for (target, answer) in targets.iter().zip(answers) {
            let answer = match answer {
                Ok(answer) => answer.map_err(|error| error.within(target))?,
                Err(unasked) => {
                    catalogs.push(Err(unasked));
                    continue;
                }
            };
            let files = self.files_of(&answer, key);
            let mut list = answer.value.unwrap_or_default();
            for file in &files {
                keep_spellings(&mut list, &file.node);
            }
            // Most hosts have the same list as the one before. Maps are equal in any order.
            let is_same = |earlier: &Value| *earlier == list && earlier.to_json() == list.to_json();
            let catalog = match previous.take() {
                Some((earlier, catalog)) if is_same(&earlier) => catalog,
                _ => self.read(&list).map_err(|error| locate(error, &files))?,
            };
            catalogs.push(Ok(catalog.clone()));
            previous = Some((list, catalog));
        }
        Ok(catalogs)
    }

    /// The files that gave the answer, highest first.
    fn files_of(&self, answer: &Answer, key: &str) -> Vec<Rc<DataFile>> {
        let read = |name: &str| {
            let path = self.context.session.project.root.join(name);
            let text = files::read_text(&path).ok()?;
            let node = Node::parse(&text, &path).ok()?.get(key)?.clone();
            let name = name.to_owned();
            Some(Rc::new(DataFile { name, text, node }))
        };
        let mut known = self.data_files.borrow_mut();
        let mut files = Vec::new();
        for step in &answer.steps {
            if matches!(step.outcome, Outcome::Found { .. }) {
                let file = known
                    .entry(step.file.clone())
                    .or_insert_with(|| read(&step.file));
                files.extend(file.clone());
            }
        }
        files
    }
}

/// Points each mistake at its line, in the first of the files that has the most of its subject.
fn locate(error: Error, files: &[Rc<DataFile>]) -> Error {
    error.map_each(|mistake| {
        let subject = subject_of(&mistake);
        let words: Vec<&str> = subject.iter().map(String::as_str).collect();
        let held = |file: &&Rc<DataFile>| words.iter().filter(|word| file.node.holds(word)).count();
        let Some(file) = files.iter().rev().max_by_key(held) else {
            return mistake;
        };
        let line = file.node.line_of(&words).unwrap_or(file.node.line);
        let place = Place::new(&file.name, &file.text, line, 1).at_word(words.last().copied());
        mistake.with_origin(&file.name, line).at(place)
    })
}
