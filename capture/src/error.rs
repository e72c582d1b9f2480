//! What can go wrong, each as one line that names the source, the cause and the remedy.

use std::{fmt::Display, io};

use watchpost_kernels::pixels::Size;

use crate::{MAX_PIXELS, MAX_STILL_BYTES, STALL_TIMEOUT};

#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error("stopped before the source was open")]
    Stopped,
    /// `origin` names the file or camera, without any password.
    #[error("{origin}: {fault}")]
    Failed { origin: String, fault: Fault },
}

impl CaptureError {
    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Stopped => None,
            Self::Failed { fault, .. } => Some(fault),
        }
    }

    /// Whether a camera may come back by itself. A wrong password is permanent: cameras lock out after a few tries.
    pub fn is_retryable(&self) -> bool {
        use Fault::*;
        matches!(self.fault(), Some(Unreachable | Transport | NoAnswer | Stalled | NoPictures | Ended | Status(500..)))
            || matches!(self.fault(), Some(Unplugged | DeviceBusy | UsbBandwidth | Device(_) | PipelineFailed))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(
        "this kind of source is not supported; give a video file, an rtsp:// or http:// address, /dev/videoN or gst:PIPELINE"
    )]
    UnsupportedSource,
    #[error("the address is malformed; write it as rtsp://user:password@host:port/path")]
    MalformedAddress,

    #[error("no such file; check the path")]
    Missing,
    #[error("this is a directory; name a file inside it")]
    Directory,
    #[error("pipes and devices are not supported; save the data to a file first")]
    NotAFile,
    #[error("the file cannot be read: {0}; check the path and its permissions")]
    Unreadable(io::Error),
    #[error("it is empty (0 bytes); copy or record it again")]
    Empty,
    #[error("the file is truncated, and what follows the cut is lost; copy or download it again")]
    Truncated,
    #[error("the file is truncated: its MP4 index is missing; copy it again, or wait until the recording has finished")]
    NoIndex,
    #[error("it is damaged and cannot be decoded ({0}); copy or export it again")]
    Damaged(String),

    #[error("this is not a video; give an MP4, MKV, AVI or similar file, or the address of a camera's stream")]
    NotVideo,
    #[error("it has no video track, only audio or data; give a source with pictures")]
    NoVideoTrack,
    #[error("this is a still picture, not a video; use `watchpost check` for JPEG, PNG and WebP stills")]
    StillPicture,
    #[error("this is not a JPEG, PNG or WebP picture; convert it, or use `watchpost watch` for a video")]
    NotPicture,
    #[error("{}x{} pixels is over the limit of {} megapixels; scale it down", .0.width, .0.height, MAX_PIXELS / 1_000_000)]
    TooManyPixels(Size),
    #[error("it is over the limit of {} MiB for a still picture; scale it down", MAX_STILL_BYTES >> 20)]
    TooManyBytes,

    #[error("cannot connect to the camera (refused or unreachable); check its address and port, and that it is on")]
    Unreachable,
    #[error("the camera did not answer in {} s; check its address and port, and that it is on", STALL_TIMEOUT.as_secs())]
    NoAnswer,
    #[error("the camera refused the login; check the user name and password in the address")]
    Unauthorized,
    #[error("the camera has no stream at this path; look up the stream's path in the camera's manual")]
    NoSuchStream,
    #[error("the camera refuses this transport, or a firewall blocks it; switch between TCP and UDP")]
    Transport,
    #[error("the camera answered with status {0}; check the address, and the camera's limit on viewers")]
    Status(u32),
    #[error("the stream stalled: no data for {} s; check the camera and its network", STALL_TIMEOUT.as_secs())]
    Stalled,
    #[error("the camera sends data but no picture that can be decoded; check its codec and key frame interval")]
    NoPictures,
    #[error("the stream ended or the connection was lost; check the camera and its network")]
    Ended,

    #[error("no such device; plug the camera in, or look up its name under /dev/v4l/by-id")]
    Unplugged,
    #[error("permission to use the device is denied; add this user to the video group, and log in again")]
    DeviceDenied,
    #[error("the device is in use; stop the other program that reads it")]
    DeviceBusy,
    #[error("this device does not capture video; use the camera's first device, or gst:PIPELINE for a CSI camera")]
    NotCaptureDevice,
    #[error("the device offers none of YUYV, NV12 and MJPEG; read it with gst:PIPELINE instead")]
    DeviceFormat,
    #[error("the USB bus lacks the bandwidth for this camera; move it or another camera to a different USB controller")]
    UsbBandwidth,
    #[error("the device failed: {0}; check its cable and its power")]
    Device(io::Error),
    #[error("/dev/video devices work only on Linux; on macOS use gst:avfvideosrc")]
    UsbNeedsLinux,

    #[error("the pipeline is not valid: {0}; gst-launch-1.0 shows where")]
    BadPipeline(&'static str),
    #[error("the pipeline failed before it gave any data; check the camera, and try the pipeline with gst-launch-1.0")]
    PipelineFailed,

    #[error("the clip has no pictures; add one before encoding it")]
    EmptyReel,

    #[error("the GStreamer plugin for {needed} is missing; install the package {package}")]
    MissingPlugin { needed: String, package: &'static str },
    #[error("GStreamer failed ({0}); check its installation")]
    GStreamer(String),
}

impl Fault {
    pub(crate) fn at(self, origin: impl Display) -> CaptureError {
        CaptureError::Failed { origin: one_line(origin), fault: self }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::Missing } else { Self::Unreadable(error) }
    }
}

/// File names and other libraries' messages may hold line breaks.
pub(crate) fn one_line(text: impl Display) -> String {
    text.to_string().replace(char::is_control, " ").trim().to_owned()
}
