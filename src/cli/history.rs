//! `history show`.

use indexmap::IndexMap;

use super::app::App;
use super::{CHANGED, Ending, INTERRUPTED, SUCCESS};
use crate::base::error::{Error, Result};
use crate::base::text::list;
use crate::base::value::{Value, map};
use crate::engine::report::text::{escape_controls, table};

impl App {
    pub fn show_history(&self, id: Option<&str>) -> Result<Ending> {
        match id {
            Some(id) => self.show_run(id)?,
            None => self.list_runs(),
        }
        Ok(Ending::Success)
    }

    fn list_runs(&self) {
        let mut runs = Vec::new();
        for id in self.record_ids() {
            match self.read_record(&id) {
                Ok(events) => runs.push(summary(&events)),
                Err(error) => log::warn!("{error}"),
            }
        }
        let row = |run: &Value| {
            let field = |name: &str| run.get(name).to_string();
            let title = format!("{:.40}{}", field("run"), noop_mark(run));
            vec![field("id"), field("user"), field("status"), title]
        };
        self.print(map! { "runs" => runs.clone() }, |_| {
            table(&["ID", "USER", "STATUS", "RUN"], runs.iter().map(row))
        });
    }

    fn show_run(&self, id: &str) -> Result<()> {
        let ids = self.record_ids();
        let found = if id == "last" {
            ids.last()
        } else {
            ids.iter().find(|known| *known == id)
        };
        let Some(found) = found else {
            return Err(Error::usage(format!("no run is recorded as '{id}'"))
                .hint("`keelbolt history show` lists them")
                .suggest(id, &ids));
        };
        let events = self.read_record(found)?;
        let document = map! { "run" => summary(&events), "events" => events.clone() };
        self.print(document, |_| describe(&events));
        Ok(())
    }
}

fn is_event(event: &Value, name: &str) -> bool {
    event.get("event").as_str() == Some(name)
}

fn noop_mark(run: &Value) -> &'static str {
    if run.get("noop").is_true() {
        " (no-op)"
    } else {
        ""
    }
}

/// Joins a run's opening and closing events, and adds its status.
fn summary(events: &[Value]) -> Value {
    let closing = match events.last() {
        Some(last) if is_event(last, "run_ended") => last,
        _ => &Value::Null,
    };
    let status = match closing.get("exit_code").as_int().map(u8::try_from) {
        Some(Ok(SUCCESS | CHANGED)) => "succeeded",
        Some(Ok(INTERRUPTED)) => "interrupted",
        Some(_) => "failed",
        None => "unfinished",
    };
    let mut run = events.first().map(Value::to_map).unwrap_or_default();
    run.extend(closing.to_map());
    run.shift_remove("event");
    // The opening event lacks a command's text, but the first step has it.
    let first_step = events.iter().find_map(|event| event.get("step").present());
    if let Some(step) = first_step
        && run.get("run").and_then(Value::as_str) == Some("command")
    {
        run.insert("run".into(), step.clone());
    }
    run.insert("status".into(), status.into());
    run.into()
}

fn describe(events: &[Value]) -> String {
    let run = summary(events);
    let field = |name: &str| run.get(name).to_string();
    let mut text = format!("{}{}: {}", field("run"), noop_mark(&run), field("status"));
    if let Some(seconds) = run.get("seconds").as_number() {
        text += &format!(" in {seconds:.1} s");
    }
    text += &format!(
        "\nRun by {} on {} at {}, in {}\n",
        field("user"),
        field("machine"),
        field("time"),
        field("project")
    );
    // For each step, its targets by their outcome.
    let mut steps: IndexMap<String, IndexMap<String, Vec<&Value>>> = IndexMap::new();
    for event in events {
        if !is_event(event, "target_finished") {
            continue;
        }
        let mut outcome = event.get("outcome").to_string();
        if let Some(msg) = event.dig(&["error", "msg"]).as_str() {
            outcome += &format!(" ({msg})");
        }
        let outcomes = steps.entry(event.get("step").to_string()).or_default();
        outcomes
            .entry(outcome)
            .or_default()
            .push(event.get("target"));
    }
    for (step, outcomes) in steps {
        text += &format!("  {step}\n");
        for (outcome, targets) in outcomes {
            text += &format!("    {}: {outcome}\n", list(targets));
        }
    }
    escape_controls(&text)
}
