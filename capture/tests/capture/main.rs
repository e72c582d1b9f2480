//! The public API against real GStreamer, generated media and loopback servers.

mod cameras;
mod files;
mod reels;
mod secrets;
mod servers;
mod snapshots;
mod stills;
mod survival;

use watchpost_capture::{CaptureError, Frame, Source, Video};

fn open(source: &str) -> Result<Video, CaptureError> {
    Video::open(&Source::parse(source)?, Default::default())
}

/// The frames of a source that must not fail.
fn frames(video: &mut Video) -> impl Iterator<Item = Frame> {
    std::iter::from_fn(|| video.next_frame().unwrap())
}

fn top_left(frame: &Frame) -> u8 {
    frame.picture().luma().row(0)[0]
}

/// Every frame of a source, and the error that ended it, if any.
fn play(source: &str) -> (Vec<Frame>, Option<CaptureError>) {
    let mut frames = Vec::new();
    let played = open(source).and_then(|mut video| {
        while let Some(frame) = video.next_frame()? {
            frames.push(frame);
        }
        Ok(())
    });
    (frames, played.err())
}

#[test]
fn no_plugin_is_missing_where_the_tests_run() {
    let missing = watchpost_capture::missing_plugins();
    assert!(missing.is_empty(), "{missing:?}");
}

#[track_caller]
fn assert_says(error: Option<CaptureError>, words: &str) -> CaptureError {
    let error = error.unwrap_or_else(|| panic!("no error, though one should say {words:?}"));
    let line = error.to_string();
    assert!(line.contains(words) && !line.contains('\n'), "{line:?} should be one line that says {words:?}");
    error
}
