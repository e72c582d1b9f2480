//! Generated clips and a loopback camera, for tests. These helpers panic when they fail.

mod clip;
mod rtsp_server;

pub use clip::{Clip, Codec, render};
pub use rtsp_server::{RtspOptions, RtspServer};
