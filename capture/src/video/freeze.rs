//! Notices a camera that repeats one picture. It may have hung, or it may be looking at a dark and still scene.

use std::time::Duration;

use super::Frame;

/// A comparison ends at the first row that differs, but reads two whole pictures when none does.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// Each new connection is blind until its first key frame, so one that does not help is repeated less and less often.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub(super) struct Freeze {
    first_wait: Duration,
    /// The first frame that was seen with the present picture. It shares the decoder's buffer.
    original: Option<Frame>,
    looked_at: Duration,
    /// How long the picture must have been unchanged for the next new connection.
    due: Duration,
}

impl Freeze {
    pub fn new(first_wait: Duration) -> Self {
        Self { first_wait, original: None, looked_at: Duration::ZERO, due: first_wait }
    }

    pub fn observe(&mut self, frame: &Frame) {
        if self.original.is_some() && frame.time() < self.looked_at + LOOK_INTERVAL {
            return;
        }
        self.looked_at = frame.time();
        if !self.original.as_ref().is_some_and(|original| original.picture().rows().eq(frame.picture().rows())) {
            (self.original, self.due) = (Some(frame.clone()), self.first_wait);
        }
    }

    pub fn unchanged_for(&self) -> Duration {
        self.original.as_ref().map_or(Duration::ZERO, |original| self.looked_at - original.time())
    }

    /// Whether to connect afresh now. It says so once for each wait.
    pub fn take_turn(&mut self) -> bool {
        let unchanged_for = self.unchanged_for();
        let is_due = unchanged_for >= self.due;
        if is_due {
            self.due = unchanged_for + unchanged_for.min(LONGEST_WAIT);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use gstreamer as gst;
    use gstreamer_video::{VideoFormat, VideoInfo};

    use super::*;

    #[test]
    fn turns_come_less_often_until_one_byte_changes() {
        crate::runtime::init().unwrap();
        let caps = VideoInfo::builder(VideoFormat::I420, 8, 8).build().unwrap().to_caps().unwrap();
        let mut freeze = Freeze::new(Duration::from_secs(2));
        let turns = (0..25).filter(|&second| {
            let mut bytes = [0; 96];
            bytes[95] = u8::from(second >= 20);
            let sample = gst::Sample::builder().buffer(&gst::Buffer::from_slice(bytes)).caps(&caps).build();
            freeze.observe(&Frame::new(&mut Default::default(), &sample, Duration::from_secs(second), 1).unwrap());
            freeze.take_turn()
        });
        assert_eq!(turns.collect::<Vec<_>>(), [2, 4, 8, 16, 22, 24]);
        assert_eq!(freeze.unchanged_for(), Duration::from_secs(4));
    }
}
