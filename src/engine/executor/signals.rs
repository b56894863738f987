//! Turns Ctrl-C, TERM and a lost terminal into the stages of stopping.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub async fn watch(stopping: CancellationToken, aborting: CancellationToken) -> Option<()> {
    let (mut interrupts, mut terminations) = (
        signal(SignalKind::interrupt()).ok()?,
        signal(SignalKind::terminate()).ok()?,
    );
    // A lost terminal may say so twice, which must not kill the running steps.
    if let Some(mut hangups) = (!ignores_hangups())
        .then(|| signal(SignalKind::hangup()).ok())
        .flatten()
    {
        let stopping = stopping.clone();
        tokio::spawn(async move { hangups.recv().await.inspect(|()| stopping.cancel()) });
    }
    let mut next =
        async || tokio::select! { _ = interrupts.recv() => {}, _ = terminations.recv() => {} };
    next().await;
    log::warn!(
        "interrupted: running steps will finish, and nothing new starts; press Ctrl-C again to stop them"
    );
    stopping.cancel();
    next().await;
    aborting.cancel();
    next().await;
    std::process::exit(130)
}

/// As under nohup. HUP is the lowest bit of the mask.
fn ignores_hangups() -> bool {
    let mask = crate::base::files::process_status("SigIgn");
    mask.and_then(|mask| u128::from_str_radix(&mask, 16).ok())
        .is_none_or(|mask| mask & 1 == 1)
}
