//! What a run does besides watching.

use std::time::{Duration, Instant};

use sd_notify::NotifyState;

use super::Run;
use crate::analyzer::Priority;
use crate::cli::tidy::TIDY_PERIOD;

const TICK: Duration = Duration::from_secs(1);

/// Each reconnection decodes on new threads, and glibc keeps what they free in an arena for each.
fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks each arena while it works on it.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// With a few threads for each camera, half-used huge pages would add a tenth to the peak memory.
pub(super) fn shun_huge_pages() {
    #[cfg(target_os = "linux")]
    // SAFETY: it takes no pointer, and changes only the size of the pages that the kernel gives this process.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1usize, 0usize, 0usize, 0usize);
    }
}

impl Run<'_> {
    pub(super) fn tidy(&self) {
        self.app.tidy(&self.station.store, self.outlet.recover());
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
                let _ = pipeline.cores().submit(Priority::Alert, |_| _ = sd_notify::notify(&[NotifyState::Watchdog]));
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
