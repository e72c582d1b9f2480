//! A board with no battery starts in 1970, and learns the time some while later.

use jiff::Timestamp;

/// The start of 2025, before which this program did not exist.
pub const EARLIEST: Timestamp = Timestamp::constant(1_735_689_600, 0);

pub fn is_set(now: Timestamp) -> bool {
    now >= EARLIEST
}
