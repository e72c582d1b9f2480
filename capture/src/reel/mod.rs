//! Short clips of alerts: small raw pictures that are encoded only if they turn out to be wanted.

mod encode;
mod shot;

use std::{collections::VecDeque, fmt, time::Duration};

use shot::Shot;
use watchpost_kernels::pixels::Picture;

use crate::Fault;

/// The pictures of a clip. One from a 16:9 camera takes 350 kB, so bound them with [`keep_last`](Self::keep_last).
#[derive(Clone, Default)]
pub struct Reel {
    /// In strictly rising order of time.
    shots: VecDeque<(Duration, Shot)>,
}

impl Reel {
    /// The file extension for what [`encode`](Self::encode) returns.
    pub const EXTENSION: &str = "mp4";

    /// Adds a copy that is at most 640 pixels wide. It replaces any pictures from `time` onwards.
    pub fn push(&mut self, picture: &Picture, time: Duration) {
        self.shots.truncate(self.shots.partition_point(|(earlier, _)| *earlier < time));
        self.shots.push_back((time, Shot::new(picture)));
    }

    /// Forgets the pictures that are more than `span` older than the newest.
    pub fn keep_last(&mut self, span: Duration) {
        while self.span() > span {
            self.shots.pop_front();
        }
    }

    /// The time from the oldest picture to the newest.
    pub fn span(&self) -> Duration {
        self.shots.front().zip(self.shots.back()).map_or(Duration::ZERO, |((oldest, _), (newest, _))| *newest - *oldest)
    }

    /// Makes an H.264 MP4 in memory, at the size of the newest picture. A reel without pictures is a fault.
    pub fn encode(self) -> Result<Vec<u8>, Fault> {
        encode::mp4(self.shots)
    }
}

impl fmt::Debug for Reel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Reel({} pictures over {:?})", self.shots.len(), self.span())
    }
}
