//! Turns a stream's timestamps into times that start at zero and never go backwards.

use std::time::Duration;

use super::STALL_TIMEOUT;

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

    /// For a file, where a long step forwards is a gap in the recording.
    pub fn place(&mut self, stamp: Option<Duration>, duration: Option<Duration>) -> Duration {
        self.advance(stamp, duration.unwrap_or(ASSUMED_INTERVAL), Duration::MAX)
    }

    /// For a camera, whose stamps count only while they agree with the real time `elapsed` since its last frame.
    pub fn place_live(&mut self, stamp: Option<Duration>, elapsed: Duration) -> Duration {
        // What the network held back arrives all at once, but a longer hold would have ended the connection.
        self.advance(stamp, elapsed, elapsed + STALL_TIMEOUT)
    }

    /// The next stamp comes from a new connection, and has nothing to do with the last.
    pub fn forget_stamps(&mut self) {
        self.latest_stamp = None;
    }

    fn advance(&mut self, stamp: Option<Duration>, interval: Duration, longest_step: Duration) -> Duration {
        let (step, latest_stamp) = match (self.latest_stamp, stamp) {
            (Some(latest), Some(stamp))
                if stamp + CLOCK_RESET >= latest && stamp.saturating_sub(latest) <= longest_step =>
            {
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
    fn a_file_may_leap_but_a_camera_may_not() {
        assert_eq!(times_ms([0, 7_200_000].map(Some)), [0, 7_200_000]);
        let mut timeline = Timeline::default();
        let arrivals = [(500, 0), (7_200_000, 90), (7_200_100, 5), (0, 110), (3000, 1), (63_000, 59_900)];
        let times = arrivals.map(|(stamp, elapsed)| {
            timeline.place_live(Some(Duration::from_millis(stamp)), Duration::from_millis(elapsed)).as_millis()
        });
        assert_eq!(times, [0, 90, 190, 300, 3300, 63_300]);
    }

    #[test]
    fn fills_in_missing_stamps() {
        assert_eq!(times_ms([None, Some(900), None, Some(1000)]), [0, 40, 80, 140]);
    }
}
