//! How long a camera may misbehave.

use std::time::Duration;

/// A camera that sends nothing for this long, when connecting or later, has failed.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(8);

/// Only tests depart from the defaults.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Without any data.
    pub stall: Duration,
    /// With data but without a picture. Some cameras send key frames 30 s apart.
    pub picture: Duration,
    /// With the very same picture, before the first new connection.
    pub freeze: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { stall: STALL_TIMEOUT, picture: Duration::from_secs(60), freeze: Duration::from_secs(120) }
    }
}
