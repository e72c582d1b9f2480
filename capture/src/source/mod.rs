//! Where video comes from, as the user typed it.

mod address;

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

pub(crate) use address::{Address, Login};

use crate::{CaptureError, Fault};

const CUSTOM_PREFIX: &str = "gst:";

/// A video file or a camera. Neither `Display` nor `Debug` shows a password.
#[derive(Clone, PartialEq, Eq)]
pub struct Source(pub(crate) Location);

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Location {
    File(PathBuf),
    Rtsp(Address, Transport),
    Http(Address),
    Usb(PathBuf),
    /// A GStreamer description. It may hold a password anywhere, so no part of it is ever shown.
    Custom(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transport {
    Tcp,
    Udp,
}

impl Source {
    /// Reads a path, a `file://`, `rtsp(s)://` or `http(s)://` address, a V4L2 device or `gst:DESCRIPTION`. Nothing is
    /// opened yet.
    pub fn parse(text: &str) -> Result<Self, CaptureError> {
        if let Some((prefix, description)) = text.trim().split_at_checked(CUSTOM_PREFIX.len())
            && prefix.eq_ignore_ascii_case(CUSTOM_PREFIX)
        {
            return Self::parse_custom(description);
        }
        let Some((scheme, rest)) = text.trim().split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
            return Self::parse_path(text);
        };
        let scheme = scheme.to_ascii_lowercase();
        // What could not be parsed is not echoed, as there is no telling where its password lies.
        let refuse = |fault: Fault| fault.at(format_args!("{scheme}://..."));
        let location = match scheme.as_str() {
            "rtsp" | "rtsps" => Address::parse(&scheme, rest).map(|address| Location::Rtsp(address, Transport::Tcp)),
            "http" | "https" => Address::parse(&scheme, rest).map(Location::Http),
            "file" => gstreamer::glib::filename_from_uri(text.trim()).ok().map(|(path, _)| Location::File(path)),
            _ => return Err(refuse(Fault::UnsupportedSource)),
        };
        location.map(Self).ok_or_else(|| refuse(Fault::MalformedAddress))
    }

    fn parse_custom(description: &str) -> Result<Self, CaptureError> {
        let source = Self(Location::Custom(description.into()));
        if description.is_empty() || description.contains('\0') {
            return Err(Fault::BadPipeline("it is empty or holds a null character").at(source));
        }
        Ok(source)
    }

    fn parse_path(text: &str) -> Result<Self, CaptureError> {
        if text.is_empty() {
            return Err(Fault::Missing.at("\"\""));
        }
        if text.starts_with("/dev/video") || text.starts_with("/dev/v4l/") {
            return Ok(Self(Location::Usb(text.into())));
        }
        // A pipeline without its prefix would otherwise be echoed as a missing file.
        if text.contains(" ! ") && !Path::new(text).exists() {
            return Err(Fault::UnsupportedSource.at("... ! ..."));
        }
        // An address with a mistyped scheme would otherwise be echoed, password and all, as a missing file.
        if let Some((login, place)) = text.rsplit_once('@')
            && login.contains(':')
            && !Path::new(text).exists()
        {
            return Err(Fault::MalformedAddress.at(format_args!("...@{}", address::mask_secrets(place))));
        }
        if address::mask_secrets(text) != text && !Path::new(text).exists() {
            return Err(Fault::Missing.at(address::mask_secrets(text)));
        }
        Ok(Self(Location::File(text.into())))
    }

    /// Takes an RTSP camera's packets over UDP instead of TCP. Other sources stay as they are.
    #[must_use]
    pub fn over_udp(mut self) -> Self {
        if let Location::Rtsp(_, transport) = &mut self.0 {
            *transport = Transport::Udp;
        }
        self
    }

    /// Sets the password, taken literally, for the user in an RTSP or HTTP address. Other sources stay as they are.
    #[must_use]
    pub fn with_password(mut self, password: &str) -> Self {
        if let Location::Rtsp(address, _) | Location::Http(address) = &mut self.0 {
            address.set_password(password);
        }
        self
    }

    pub fn is_live(&self) -> bool {
        !matches!(self.0, Location::File(_))
    }

    /// A default camera name: the file's stem, `host[:port]`, the device's name, or `gst`.
    pub fn name(&self) -> String {
        match &self.0 {
            Location::File(path) => path.file_stem().unwrap_or(path.as_os_str()).to_string_lossy().into_owned(),
            Location::Rtsp(address, _) | Location::Http(address) => address.host.clone(),
            Location::Usb(path) => path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned(),
            Location::Custom(_) => "gst".into(),
        }
    }

    pub(crate) fn address(&self) -> Option<&Address> {
        match &self.0 {
            Location::Rtsp(address, _) | Location::Http(address) => Some(address),
            _ => None,
        }
    }

    pub(crate) fn has_secrets(&self) -> bool {
        matches!(self.0, Location::Custom(_)) || self.address().is_some_and(Address::has_secrets)
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

impl FromStr for Source {
    type Err = CaptureError;

    fn from_str(text: &str) -> Result<Self, CaptureError> {
        Self::parse(text)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Location::File(path) | Location::Usb(path) => path.display().fmt(f),
            Location::Rtsp(address, _) | Location::Http(address) => address.fmt(f),
            Location::Custom(_) => write!(f, "{CUSTOM_PREFIX}..."),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Source({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_short() {
        for (text, name, live) in [
            ("clips/front door #1 100%.mp4", "front door #1 100%", false),
            ("file:///clips/a%20b.mkv", "a b", false),
            ("RTSP://admin:x@cam.local:8554/main", "cam.local:8554", true),
            ("Https://[::1]/video", "[::1]", true),
            ("/dev/video0", "video0", true),
            ("/dev/v4l/by-path/pci-0:1.0-video-index0", "pci-0:1.0-video-index0", true),
            ("GST:libcamerasrc", "gst", true),
        ] {
            let source = Source::parse(text).unwrap();
            assert_eq!((source.name().as_str(), source.is_live()), (name, live));
        }
    }

    #[test]
    fn passwords_are_never_shown() {
        for text in [
            "rtsp://admin:hunter2@cam/main",
            "rtsp://admin:a@b/hunter2#@cam/main",
            "http://cam/video.cgi?user=admin&PWD=hunter2&rate=5",
            "rtsp://cam/user=admin_password=hunter2_channel=1",
            "rtsp://admin:hunter2",
            "rtsp://admin:hunter2@",
            "rtmp://admin:hunter2@cam/main",
            "rtsp:/admin:hunter2@cam/main",
            "admin:hunter2@cam/main",
            "rtsp://cam:554/user=admin&password=a@hunter2/#%",
            "http://admin:x@cam:80?pwd=a@hunter2",
            "htp:/cam/video?pwd=hunter2",
            "gst:rtspsrc user-pw=hunter2",
            "gst:rtspsrc user-pw=hunter2\0",
            "gts:rtspsrc user-id=hunter2 ! rtph264depay",
        ] {
            let shown = match Source::parse(text) {
                Ok(source) => format!("{source} {source:?} {}", source.name()),
                Err(error) => format!("{error} {error:?}"),
            };
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn other_kinds_of_source_are_refused() {
        for text in ["videotestsrc ! queue", "rtmp://cam/live"] {
            assert!(Source::parse(text).unwrap_err().to_string().contains("not supported"));
        }
    }
}
