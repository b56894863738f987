//! DMaaP, ONAP's data bus.
//!
//! A channel is a topic or a feed. A stream is one component's use of a channel, for which the bus
//! controller makes a client.

mod bus;
mod channel;
mod clients;
mod drift;
mod stream;

pub use bus::{Bus, Controller, KEY};
pub use channel::{Channel, Channels};
pub use drift::Drift;
pub use stream::Stream;
