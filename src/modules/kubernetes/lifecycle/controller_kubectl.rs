//! How a life-cycle plan's drain reaches the API server: through kubectl on a controller.

use std::time::Duration;

use crate::base::error::Result;
use crate::base::value::{Value, With, map};
use crate::engine::executor::limits::Limits;
use crate::engine::executor::{Action, StepOptions};
use crate::engine::inventory::Target;
use crate::engine::plan::Context;
use crate::engine::transport::quote;
use crate::modules::kubernetes::drain::{Errand, Kubectl, Reply};
use crate::modules::kubernetes::host::Host;
use crate::modules::kubernetes::steps::input;

const CLEANUP_SECONDS: u64 = 30;
/// The time that the task gets beyond its calls' own, for a last request that hangs.
const MARGIN_SECONDS: u64 = 200;

pub struct ControllerKubectl<'a> {
    pub context: &'a Context,
    pub host: &'a Host,
}

impl Kubectl for ControllerKubectl<'_> {
    fn run(&self, calls: &[Vec<String>], errand: Errand) -> Result<Vec<Reply>> {
        let (retry, lasts) = match errand {
            Errand::Request => (u64::from(self.host.settings.wait_timeout), 0),
            Errand::Eviction(seconds) => (0, seconds),
            Errand::Cleanup => (CLEANUP_SECONDS, 0),
        };
        let numbered = calls
            .iter()
            .enumerate()
            .map(|(at, call)| map! { "number" => at, "arguments" => quote::join(call) });
        let parameters = input::base(self.host)
            .with(map! { "calls" => numbered.collect::<Value>(), "retry" => retry });
        let input_of = |_: &Target| parameters.clone();
        let task = self.context.session.bundled_task("kubernetes::drain")?;
        let limits = Limits::within(Duration::from_secs(
            lasts.saturating_add(retry + MARGIN_SECONDS),
        ));
        let options = StepOptions {
            cleanup: errand == Errand::Cleanup,
            ..self.context.step_options().for_query(limits)
        };

        let target = std::slice::from_ref(&self.host.target);
        let result =
            &self
                .context
                .session
                .executor
                .run(&Action::task(&task, &input_of), target, &options)[0];
        if let Some(error) = result.error() {
            return Err(error);
        }
        let mut replies = Vec::new();
        for at in 0..calls.len() {
            let reply = result
                .value
                .get("replies")
                .items()
                .get(at)
                .unwrap_or(&Value::Null);
            let text = reply.get("text").as_str().unwrap_or_default().to_owned();
            replies.push(if reply.get("ok").is_true() {
                Ok(text)
            } else {
                Err(text)
            });
        }
        Ok(replies)
    }
}
