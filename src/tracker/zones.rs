//! Parts of a camera's view that the user has named.

use std::sync::Arc;
use std::time::Duration;

use crate::geometry::{Polygon, Region};

pub const MAX_ZONES: usize = 16;

/// A foot on the line must not count as leaving.
const EXIT: Duration = Duration::from_millis(600);

#[derive(Clone, Debug, PartialEq)]
pub struct Zone {
    pub name: Arc<str>,
    /// For an alert's words, such as "at the front door".
    pub place: String,
    pub shape: Polygon,
    /// How long a subject must stay before it counts as in the zone.
    pub dwell: Duration,
}

/// One track's dealings with one zone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Visit {
    /// It has stayed for the dwell time.
    pub counts: bool,
    pub came_from_outside: bool,
    pub went_out: bool,
    /// When its present stay began, and when it was last inside.
    stay: Option<(Duration, Duration)>,
}

impl Visit {
    /// How long its present stay has lasted.
    pub fn stayed(&self) -> Duration {
        self.stay.map_or(Duration::ZERO, |(since, last)| last.saturating_sub(since))
    }

    /// Says whether there is news.
    pub(super) fn note(&mut self, zone: &Zone, region: Region, now: Duration) -> bool {
        let before = (self.counts, self.went_out);
        if zone.shape.contains(region.foot()) {
            let since = self.stay.map_or(now, |(since, _)| since);
            self.stay = Some((since, now));
            self.counts |= now >= since + zone.dwell;
        } else if self.stay.is_none_or(|(_, last)| now >= last + EXIT) {
            self.stay = None;
            self.came_from_outside |= !self.counts;
            self.went_out |= self.counts;
        }
        before != (self.counts, self.went_out)
    }
}
