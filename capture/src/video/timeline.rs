//! Turns a stream's timestamps into times that start at zero and never go backwards.

use std::time::Duration;

/// The spacing of frames that carry neither a timestamp nor a duration.
const ASSUMED_INTERVAL: Duration = Duration::from_millis(40);
/// A shorter step backwards is jitter or reordering. A longer one means that the stream's clock was reset.
const CLOCK_RESET: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Timeline {
    latest_stamp: Option<Duration>,
    latest_time: Option<Duration>,
}

impl Timeline {
    pub fn has_begun(&self) -> bool {
        self.latest_time.is_some()
    }

    pub fn place(&mut self, stamp: Option<Duration>, duration: Option<Duration>) -> Duration {
        let interval = duration.unwrap_or(ASSUMED_INTERVAL);
        let (step, latest_stamp) = match (self.latest_stamp, stamp) {
            (Some(latest), Some(stamp)) if stamp + CLOCK_RESET >= latest => {
                (stamp.saturating_sub(latest), Some(stamp.max(latest)))
            }
            (latest, None) => (interval, latest.map(|latest| latest + interval)),
            (_, stamp) => (interval, stamp),
        };
        self.latest_stamp = latest_stamp;
        *self.latest_time.insert(self.latest_time.map_or(Duration::ZERO, |time| time + step))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times_ms<const N: usize>(stamps_ms: [Option<u64>; N]) -> [u128; N] {
        let mut timeline = Timeline::default();
        stamps_ms.map(|stamp| timeline.place(stamp.map(Duration::from_millis), None).as_millis())
    }

    #[test]
    fn starts_at_zero_and_holds_through_jitter() {
        assert_eq!(times_ms([5000, 5100, 5050, 5200].map(Some)), [0, 100, 100, 200]);
    }

    #[test]
    fn carries_on_after_a_clock_reset() {
        assert_eq!(times_ms([5000, 5100, 0, 100].map(Some)), [0, 100, 140, 240]);
    }

    #[test]
    fn fills_in_missing_stamps() {
        assert_eq!(times_ms([None, Some(900), None, Some(1000)]), [0, 40, 80, 140]);
    }
}
