//! Starting GStreamer, and naming the package when a part of it is missing.

use std::sync::OnceLock;

use gstreamer::{self as gst, glib, prelude::*};

use crate::{Fault, error::one_line};

const BASE: &str = "gstreamer1.0-plugins-base";
const GOOD: &str = "gstreamer1.0-plugins-good";
const BAD: &str = "gstreamer1.0-plugins-bad";
const UGLY: &str = "gstreamer1.0-plugins-ugly";
const LIBAV: &str = "gstreamer1.0-libav";

pub(crate) fn init() -> Result<(), Fault> {
    static STARTED: OnceLock<Result<(), glib::Error>> = OnceLock::new();
    let started = STARTED.get_or_init(|| {
        // GLib would print to stderr. A message that quotes an address may hold a password from its query.
        glib::log_set_default_handler(|domain, _, message| {
            if !message.contains("://") {
                tracing::debug!(domain, "{message}");
            }
        });
        gst::init()
    });
    started.clone().map_err(failure)
}

pub(super) fn element(name: &str) -> Result<gst::Element, Fault> {
    gst::ElementFactory::make(name).build().map_err(|_| missing_plugin(name))
}

pub(super) fn failure(error: impl std::fmt::Display) -> Fault {
    Fault::GStreamer(one_line(error))
}

/// `needed` is an element's name, or a media type that nothing installed can read.
pub(super) fn missing_plugin(needed: &str) -> Fault {
    let debian_package = match needed {
        // With the decoder at hand, what is lacking is the parser that feeds it.
        "video/x-h264" | "video/x-h265" if is_usable("avdec_h264") => BAD,
        "filesrc" | "fakesink" => "libgstreamer1.0-0",
        "decodebin" | "videoconvert" | "appsink" | "application/ogg" | "video/ogg" | "video/x-theora" => BASE,
        "rtspsrc" | "rtpbin" | "souphttpsrc" | "videoflip" | "application/x-rtp" | "multipart/x-mixed-replace" => GOOD,
        "video/quicktime" | "application/x-3gp" | "video/x-msvideo" | "video/x-matroska" | "video/webm" => GOOD,
        "video/x-flv" | "image/jpeg" | "image/png" | "video/x-vp8" | "video/x-vp9" => GOOD,
        "video/mpegts" | "video/x-av1" => BAD,
        "video/x-ms-asf" => UGLY,
        _ => LIBAV,
    };
    let package = if cfg!(target_os = "macos") { "gstreamer from Homebrew" } else { debian_package };
    Fault::MissingPlugin { needed: needed.into(), package }
}

fn is_usable(name: &str) -> bool {
    gst::ElementFactory::find(name).is_some_and(|factory| factory.rank() > gst::Rank::NONE)
}
