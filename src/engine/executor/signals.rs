//! Turns Ctrl-C, TERM and a lost terminal into the stages of stopping.

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The first signal cancels `stopping`, the second cancels `aborting`, and the third exits.
pub async fn watch(stopping: CancellationToken, aborting: CancellationToken) {
    let Ok(mut interrupts) = signal(SignalKind::interrupt()) else {
        return;
    };
    let Ok(mut terminations) = signal(SignalKind::terminate()) else {
        return;
    };
    if !ignores_hangups()
        && let Ok(hangups) = signal(SignalKind::hangup())
    {
        tokio::spawn(stop_on_hangup(hangups, stopping.clone()));
    }
    let mut next_signal = async || {
        tokio::select! {
            _ = interrupts.recv() => {}
            _ = terminations.recv() => {}
        }
    };
    next_signal().await;
    log::warn!(
        "interrupted: running steps will finish, and nothing new starts; \
         press Ctrl-C again to stop them"
    );
    stopping.cancel();
    next_signal().await;
    aborting.cancel();
    next_signal().await;
    std::process::exit(130)
}

/// Only the first HUP counts. A lost terminal may send two, which must not kill the running steps.
async fn stop_on_hangup(mut hangups: Signal, stopping: CancellationToken) {
    if hangups.recv().await.is_some() {
        stopping.cancel();
    }
}

/// Whether this process ignores HUP, as it does under nohup. True if that cannot be found out.
fn ignores_hangups() -> bool {
    const HUP_BIT: u128 = 1;
    let mask = crate::base::files::process_status("SigIgn");
    let mask = mask.and_then(|mask| u128::from_str_radix(&mask, 16).ok());
    mask.is_none_or(|mask| mask & HUP_BIT != 0)
}
