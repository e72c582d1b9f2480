//! Ages that do not depend on the wall clock, which on a board without a battery starts wrong and then jumps.

use std::fs;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The start of 2025. A clock that reads less has not been set.
const EARLIEST_SET_MS: i64 = 1_735_689_600_000;

/// A time on the clock of one boot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moment {
    pub boot: String,
    pub ms: i64,
}

impl Moment {
    /// A system that does not name its boots, such as a Mac, has a clock with a battery.
    pub fn now() -> Self {
        Self::since_boot().unwrap_or_else(|| Self { boot: String::new(), ms: wall_ms() })
    }

    /// Unlike `Instant`, this counts suspension and outlives the process.
    fn since_boot() -> Option<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into();
        let seconds: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        Some(Self { boot, ms: (seconds * 1e3) as i64 })
    }

    /// When a record was decided. That is now, unless a crash came between storing it and offering it.
    pub fn of_record(at_time: Option<&str>) -> Self {
        let now = Self::now();
        Self { ms: now.ms - delay_ms(at_time, wall_ms()), ..now }
    }

    /// None across a reboot: a clock restored from disk would make a night without power look like a moment.
    pub fn age(&self, now: &Self) -> Option<Duration> {
        let ms = now.ms.checked_sub(self.ms).filter(|_| self.boot == now.boot)?;
        u64::try_from(ms).ok().map(Duration::from_millis)
    }
}

fn wall_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64)
}

fn delay_ms(at_time: Option<&str>, wall_ms: i64) -> i64 {
    let at_ms = at_time.and_then(|time| time.parse().ok()).map(Timestamp::as_millisecond);
    at_ms.filter(|&at_ms| at_ms >= EARLIEST_SET_MS).map_or(0, |at_ms| (wall_ms - at_ms).max(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clock_that_was_set_can_make_a_record_old() {
        let (at_time, a_minute_on) = (Some("2025-01-01T00:00:00Z"), EARLIEST_SET_MS + 60_000);
        assert_eq!(delay_ms(at_time, a_minute_on), 60_000);
        assert_eq!(delay_ms(at_time, 5_000), 0);
        assert_eq!(delay_ms(Some("1970-01-01T00:00:09Z"), a_minute_on), 0);
        assert_eq!(delay_ms(Some("soon"), a_minute_on), 0);
    }
}
