//! What a job has worked out once its checks have passed.

use crate::base::value::{Map, Value};
use crate::modules::kubernetes::observe::host::Host;
use crate::modules::kubernetes::render::desired::Desired;

pub struct Begun<State> {
    /// What the job alone needs to know in its later steps.
    pub state: State,
    pub cluster: Desired,
    /// What the job tells its plan, beyond the cluster's name and targets.
    pub answer: Map,
}

impl<State> Begun<State> {
    pub fn into_parts<T>(self, wrap: impl FnOnce(State) -> T) -> (T, Desired, Map) {
        (wrap(self.state), self.cluster, self.answer)
    }
}

/// The hosts, as a plan gets them.
pub fn targets_of<'a>(hosts: impl IntoIterator<Item = &'a Host>) -> Value {
    hosts.into_iter().map(|host| &host.target).collect()
}
