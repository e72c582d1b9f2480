//! Keeping the data folder in order, for the commands that run for long.

use std::time::Duration;

use anyhow::Result;

use super::App;
use crate::store::Store;

pub const TIDY_PERIOD: Duration = Duration::from_secs(600);

impl App {
    /// `recovery` comes first, since an open event never expires. None of this is worth stopping for.
    pub(super) fn tidy(&self, store: &Store, recovery: Result<()>) {
        for error in [recovery, store.expire_now(), store.hold_room()].into_iter().filter_map(Result::err) {
            self.console.note(format_args!("cannot tidy {}: {error:#}", store.folder().display()));
        }
    }
}
