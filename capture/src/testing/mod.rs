//! Generated clips and a loopback camera, for tests. These helpers panic when they fail.

mod clip;
mod rtsp_server;

use std::sync::Arc;

pub use clip::{Clip, Codec, render};
pub use rtsp_server::{RtspOptions, RtspServer, Scene};

pub use crate::video::Limits;
use crate::{CaptureError, Source, Video};

/// As [`Video::open`], with limits short enough to be reached in a test.
pub fn open_with_limits(source: &Source, limits: Limits) -> Result<Video, CaptureError> {
    Video::open_with(source, Arc::default(), limits)
}
