//! A board with no battery starts in 1970, and learns the time some while later. Sometimes it learns a wrong one.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

/// The start of 2025, before which this program did not exist.
pub const EARLIEST: Timestamp = Timestamp::constant(1_735_689_600, 0);

pub fn is_set(now: Timestamp) -> bool {
    now >= EARLIEST
}

const LEAP: SignedDuration = SignedDuration::from_hours(30 * 24);
const PROBATION: Duration = Duration::from_secs(86_400);

/// Doubts a clock that has leapt ahead, until it has stayed there.
pub struct Sceptic {
    believed: Timestamp,
    doubting_since: Option<Instant>,
}

impl Sceptic {
    pub fn new(believed: Timestamp) -> Self {
        Self { believed, doubting_since: None }
    }

    pub fn believes(&mut self, now: Timestamp, at: Instant) -> bool {
        let leapt = is_set(self.believed) && now.duration_since(self.believed) > LEAP;
        if leapt && at < *self.doubting_since.get_or_insert(at) + PROBATION {
            return false;
        }
        *self = Self::new(if is_set(now) { now } else { self.believed });
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leap_ahead_is_believed_only_once_it_has_lasted() {
        let (start, mut sceptic) = (Instant::now(), Sceptic::new(EARLIEST));
        // The days that the clock shows, and the hours that have really passed.
        let readings = [(1, 0), (400, 1), (1, 2), (400, 30), (400, 53), (401, 54), (401, 55)];
        let believed = readings.map(|(days, hours)| {
            sceptic
                .believes(EARLIEST + SignedDuration::from_hours(24 * days), start + Duration::from_secs(3600 * hours))
        });
        assert_eq!(believed, [true, false, true, false, false, true, true]);
        assert!(Sceptic::new(Timestamp::UNIX_EPOCH).believes(EARLIEST, start));
    }
}
