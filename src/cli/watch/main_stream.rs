//! A camera's main stream, which is decoded only while its sub-stream shows that something is going on.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use watchpost_capture::{CaptureError, Frame, Source, Video};

use super::Run;
use crate::lock;

/// It stays open this long after it was last wanted, since opening it waits for a key frame.
const LINGER: Duration = Duration::from_secs(20);
/// An older frame would not show a subject where its track is.
const FRESH: Duration = Duration::from_millis(300);
const POLL: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct MainStream {
    wanted: Mutex<Option<Instant>>,
    latest: Mutex<Option<(Frame, Instant)>>,
}

impl MainStream {
    /// Its latest frame, if it is open by now.
    pub fn ask(&self) -> Option<Frame> {
        *lock(&self.wanted) = Some(Instant::now());
        lock(&self.latest).clone().filter(|(_, came)| came.elapsed() < FRESH).map(|(frame, _)| frame)
    }

    fn is_wanted(&self) -> bool {
        lock(&self.wanted).is_some_and(|asked| asked.elapsed() < LINGER)
    }

    fn read(&self, run: &Run, source: &Source) -> Result<(), CaptureError> {
        let mut video = Video::open(source, run.stop.clone())?;
        while let Some(frame) = video.next_frame()?.filter(|_| self.is_wanted()) {
            *lock(&self.latest) = Some((frame, Instant::now()));
        }
        Ok(())
    }

    /// Until the run stops. Without it the camera is still watched.
    pub(super) fn serve(&self, run: &Run, source: &Source) {
        let mut reported = None;
        while !run.stopped() {
            let fault = self.is_wanted().then(|| self.read(run, source).err()).flatten();
            *lock(&self.latest) = None;
            if let Some(message) = fault.as_ref().filter(|_| !run.stopped()).map(ToString::to_string)
                && reported.replace(message.clone()).as_ref() != Some(&message)
            {
                run.app.console.note(format_args!("{message}; the sub-stream is used in its place"));
            }
            run.pause(fault.map_or(POLL, |fault| if fault.is_retryable() { RETRY } else { 10 * RETRY }));
        }
    }
}
