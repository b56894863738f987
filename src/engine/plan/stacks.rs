//! The threads that run plan code, and how many of their large stacks fit in the address space.

use std::sync::Mutex;

use rustix::process::{Resource, getrlimit};

use crate::base::error::{Error, Result};
use crate::base::mutex::Locked;

/// The stack of a thread that runs plan code. Rhai recurses on the native stack, and an overflow
/// would abort the process. Untouched pages cost nothing.
const STACK: usize = 256 << 20;
/// The address space that glibc's allocator may reserve for each new thread.
const ARENA: usize = 64 << 20;
const MAX_THREADS_PER_CALL: usize = 1024;

/// The threads that all reservations hold together, and the plan's own thread.
static RESERVED: Mutex<usize> = Mutex::new(1);

/// The builder for every thread that runs plan code.
pub fn thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK)
}

/// Runs plan code on such a thread, and waits for it.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let running = thread()
            .spawn_scoped(scope, work)
            .map_err(|error| Error::call(format!("cannot start the plan's thread: {error}")))?;
        running
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Room for some threads, which is given back when this value is dropped.
pub struct Reservation {
    pub threads: usize,
}

impl Reservation {
    /// Reserves as many of the `wanted` threads as fit, which may be none.
    pub fn up_to(wanted: usize) -> Reservation {
        let mut reserved = RESERVED.locked();
        let free = threads_that_fit().saturating_sub(*reserved);
        let threads = wanted.min(free).min(MAX_THREADS_PER_CALL);
        *reserved += threads;
        Reservation { threads }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        *RESERVED.locked() -= self.threads;
    }
}

/// Under a limit on the address space, the threads may take half of it. The other half is left for
/// values.
fn threads_that_fit() -> usize {
    let limit = getrlimit(Resource::As)
        .current
        .and_then(|bytes| usize::try_from(bytes).ok());
    limit.map_or(usize::MAX, |bytes| bytes / 2 / (STACK + ARENA))
}
