//! What a run does besides watching.

use std::time::{Duration, Instant};

use sd_notify::NotifyState;

use super::Run;
use crate::analyzer::Priority;

const TICK: Duration = Duration::from_secs(1);
const TIDY_PERIOD: Duration = Duration::from_secs(600);

/// Each reconnection decodes on new threads, and glibc keeps what they free in an arena for each.
fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks each arena while it works on it.
    unsafe {
        libc::malloc_trim(0);
    }
}

impl Run<'_> {
    /// None of this is worth stopping for.
    pub(super) fn tidy(&self) {
        let store = &self.station.store;
        for error in [self.outlet.recover(), store.expire_now(), store.hold_room()].into_iter().filter_map(Result::err)
        {
            self.app.console.note(format_args!("cannot tidy {}: {error:#}", store.folder().display()));
        }
    }

    pub(super) fn keep_house(&self) {
        let (watchdog, mut tidied, mut fed) = (sd_notify::watchdog_enabled(), Instant::now(), Instant::now());
        while !self.stopped() {
            self.station.read_arming().unwrap_or_else(|error| tracing::debug!("cannot read the arming: {error:#}"));
            self.outlet.refresh();
            return_freed_memory();
            if let (Some(limit), Some(Some(pipeline))) = (watchdog, self.pipeline.get())
                && fed.elapsed() >= limit / 4
            {
                // From the model's thread, so that systemd notices if that is stuck.
                let _ = pipeline.worker().submit(Priority::Alert, |_| _ = sd_notify::notify(&[NotifyState::Watchdog]));
                fed = Instant::now();
            }
            if tidied.elapsed() >= TIDY_PERIOD {
                self.tidy();
                tidied = Instant::now();
            }
            self.pause(TICK);
        }
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
    }
}
