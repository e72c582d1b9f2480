//! Pictures from video files, cameras and stills.
//!
//! A [`Source`] opens as a [`Video`], which yields [`Frame`]s. A frame and a [`Still`] both lend their pixels as a
//! [`Picture`](watchpost_kernels::pixels::Picture). A [`Reel`] turns pictures back into a clip.
//! GStreamer stays inside this crate.

mod error;
mod file;
mod reel;
mod runtime;
mod source;
mod still;
#[cfg(feature = "testing")]
pub mod testing;
mod video;

pub use error::{CaptureError, Fault};
pub use reel::Reel;
pub use runtime::missing_plugins;
pub use source::Source;
pub use still::{MAX_STILL_BYTES, Still};
pub use video::{Frame, STALL_TIMEOUT, Video};

use watchpost_kernels::pixels::Size;

/// Larger stills and video frames are refused.
pub const MAX_PIXELS: usize = 64_000_000;

fn check_size(width: u32, height: u32) -> Result<Size, Fault> {
    let size = Size { width: width as usize, height: height as usize };
    if size.width.saturating_mul(size.height) > MAX_PIXELS { Err(Fault::TooManyPixels(size)) } else { Ok(size) }
}
