//! Starting GStreamer, and naming the package when a part of it is missing.

use std::sync::{Once, OnceLock};

use gstreamer::{self as gst, glib, prelude::*};
use gstreamer_app::AppSrc;

use crate::{Fault, error::one_line};

const CORE: &str = "libgstreamer1.0-0";
const BASE: &str = "gstreamer1.0-plugins-base";
const GOOD: &str = "gstreamer1.0-plugins-good";
const BAD: &str = "gstreamer1.0-plugins-bad";
const UGLY: &str = "gstreamer1.0-plugins-ugly";
const LIBAV: &str = "gstreamer1.0-libav";

/// What watching and clips need, whether it is made by name here or picked by decodebin and rtspsrc.
const ELEMENTS: [(&str, &[&str]); 7] = [
    (CORE, &["filesrc", "fakesink", "capsfilter", "identity"]),
    (BASE, &["decodebin", "videoconvert", "videoscale", "appsrc", "appsink"]),
    (GOOD, &["rtspsrc", "rtpbin", "udpsrc", "rtph264depay", "rtph265depay", "rtpjpegdepay", "rtpmp4vdepay"]),
    (GOOD, &["souphttpsrc", "multipartdemux", "jpegdec", "videoflip"]),
    (GOOD, &["qtdemux", "matroskademux", "avidemux", "mp4mux"]),
    (BAD, &["h264parse", "h265parse", "mpeg4videoparse", "tsdemux", "openh264enc"]),
    (LIBAV, &["avdec_h264", "avdec_h265", "avdec_mpeg4"]),
];

/// One fault for each package that lacks something which watching or clips need. Empty when all is there.
pub fn missing_plugins() -> Vec<Fault> {
    match init() {
        Ok(()) => missing_among(|name| element(name).is_ok()),
        Err(fault) => vec![fault],
    }
}

fn missing_among(is_present: impl Fn(&str) -> bool) -> Vec<Fault> {
    let packages = ELEMENTS.chunk_by(|a, b| a.0 == b.0);
    let first_missing = packages.filter_map(|rows| rows.iter().flat_map(|row| row.1).find(|name| !is_present(name)));
    first_missing.map(|name| missing_plugin(name)).collect()
}

static SILENCED: Once = Once::new();

pub(crate) fn init() -> Result<(), Fault> {
    static STARTED: OnceLock<Result<(), glib::Error>> = OnceLock::new();
    let started = STARTED.get_or_init(|| {
        // GLib would print to stderr.
        glib::log_set_default_handler(|domain, _, message| {
            if !SILENCED.is_completed() {
                tracing::debug!(domain, "{message}");
            }
        });
        gst::init()
    });
    started.clone().map_err(failure)
}

/// Ends GStreamer's and GLib's logs for good, before a password is handed to them. They quote it whole, escaped, in
/// base64 and in hex dumps, from any element or thread, so no filter could be trusted to catch it.
pub(crate) fn silence_logs() -> Result<(), Fault> {
    init()?;
    SILENCED.call_once(|| {
        gst::log::remove_default_log_function();
        if std::env::var_os("GST_DEBUG").is_some() {
            tracing::warn!("GST_DEBUG is ignored from here on, as GStreamer's log would show a camera's password");
        }
    });
    Ok(())
}

pub(crate) fn element(name: &str) -> Result<gst::Element, Fault> {
    gst::ElementFactory::make(name).build().map_err(|_| missing_plugin(name))
}

/// A source for buffers that carry times.
pub(crate) fn app_source() -> Result<AppSrc, Fault> {
    let source = element("appsrc")?.downcast::<AppSrc>().map_err(|_| failure("appsrc has the wrong type"))?;
    source.set_format(gst::Format::Time);
    Ok(source)
}

pub(crate) fn failure(error: impl std::fmt::Display) -> Fault {
    Fault::GStreamer(one_line(error))
}

/// `needed` is an element's name, or a media type that nothing installed can read.
pub(crate) fn missing_plugin(needed: &str) -> Fault {
    let debian_package = match needed {
        // With the decoder at hand, what is lacking is the parser that feeds it.
        "video/x-h264" | "video/x-h265" if is_usable("avdec_h264") => BAD,
        "application/ogg" | "video/ogg" | "video/x-theora" => BASE,
        "application/x-rtp" | "multipart/x-mixed-replace" => GOOD,
        "video/quicktime" | "application/x-3gp" | "video/x-msvideo" | "video/x-matroska" | "video/webm" => GOOD,
        "video/x-flv" | "image/jpeg" | "image/png" | "video/x-vp8" | "video/x-vp9" => GOOD,
        "video/mpegts" | "video/x-av1" => BAD,
        "video/x-ms-asf" => UGLY,
        _ => ELEMENTS.iter().find(|(_, names)| names.contains(&needed)).map_or(LIBAV, |(package, _)| package),
    };
    let package = if cfg!(target_os = "macos") { "gstreamer from Homebrew" } else { debian_package };
    Fault::MissingPlugin { needed: needed.into(), package }
}

fn is_usable(name: &str) -> bool {
    gst::ElementFactory::find(name).is_some_and(|factory| factory.rank() > gst::Rank::NONE)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn each_incomplete_package_is_named_once() {
        let faults = missing_among(|name| !["rtspsrc", "mp4mux", "openh264enc"].contains(&name));
        let lines: Vec<_> = faults.iter().map(Fault::to_string).collect();
        assert!(matches!(&lines[..], [good, bad] if good.ends_with(GOOD) && bad.ends_with(BAD)), "{lines:?}");
    }
}
