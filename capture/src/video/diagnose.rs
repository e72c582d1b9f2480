//! Turns GStreamer's errors into causes that a person can act on.

use gstreamer::{self as gst, ResourceError, StreamError};

use crate::{Fault, error::one_line, runtime::missing_plugin};

/// Takes the error, and whether the source had sent any data before it.
pub(super) type Diagnosis = fn(&gst::message::Error, bool) -> Fault;

pub(super) fn file_fault(message: &gst::message::Error, _: bool) -> Fault {
    let error = message.error();
    match error.kind() {
        Some(StreamError::TypeNotFound | StreamError::WrongType) => Fault::NotVideo,
        _ if error.is::<ResourceError>() => Fault::Unreadable(std::io::Error::other(one_line(error))),
        _ => Fault::Damaged(one_line(error.message().trim_end_matches('.'))),
    }
}

/// GStreamer's own words are left out, as they may quote the address with a password in its query.
pub(super) fn camera_fault(message: &gst::message::Error, has_sent_data: bool) -> Fault {
    let error = message.error();
    let status = message
        .details()
        .and_then(|details| details.get::<u32>("rtsp-status-code").or_else(|_| details.get("http-status-code")).ok());
    match status {
        Some(401 | 403) => Fault::Unauthorized,
        Some(404) => Fault::NoSuchStream,
        Some(status @ 300..) => Fault::Status(status),
        _ if error.matches(ResourceError::NotAuthorized) => Fault::Unauthorized,
        _ if lacks_transport(message) => Fault::Transport,
        _ if !has_sent_data => Fault::Unreachable,
        _ if error.matches(StreamError::TypeNotFound) || error.matches(StreamError::WrongType) => Fault::NotVideo,
        _ if error.matches(StreamError::Decode) => Fault::NoPictures,
        _ => Fault::Ended,
    }
}

/// rtspsrc has no code of its own for this. It does not translate the text.
fn lacks_transport(message: &gst::message::Error) -> bool {
    let text = format!("{} {}", message.error(), message.debug().unwrap_or_default());
    ["no protocols left", "more transport protocols", "No other protocols"].iter().any(|words| text.contains(words))
}

/// Whatever the user's elements are, an address and a port may not be among them.
pub(super) fn custom_fault(message: &gst::message::Error, has_sent_data: bool) -> Fault {
    match camera_fault(message, has_sent_data) {
        Fault::Unreachable => Fault::PipelineFailed,
        fault => fault,
    }
}

/// Why a stream of this media type has no decoder.
pub(super) fn undecodable(media_type: &str) -> Fault {
    const CONTAINERS: [&str; 4] =
        ["application/x-rtp", "application/x-3gp", "application/ogg", "multipart/x-mixed-replace"];
    if is_pictures(media_type) || CONTAINERS.contains(&media_type) {
        missing_plugin(media_type)
    } else {
        Fault::NotVideo
    }
}

pub(super) fn is_pictures(media_type: &str) -> bool {
    media_type.starts_with("video/") || media_type.starts_with("image/")
}
