//! Where video comes from, as the user typed it.

mod address;

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

pub(crate) use address::{Address, Login};

use crate::{CaptureError, Fault};

/// A video file or a network camera. Neither `Display` nor `Debug` shows a password.
#[derive(Clone, PartialEq, Eq)]
pub struct Source(pub(crate) Location);

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Location {
    File(PathBuf),
    Rtsp(Address),
    Http(Address),
}

impl Source {
    /// Reads a path, or a `file://`, `rtsp(s)://` or `http(s)://` address. Nothing is opened yet.
    pub fn parse(text: &str) -> Result<Self, CaptureError> {
        let Some((scheme, rest)) = text.trim().split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
            return Self::parse_path(text);
        };
        let scheme = scheme.to_ascii_lowercase();
        // What could not be parsed is not echoed, as there is no telling where its password lies.
        let refuse = |fault: Fault| fault.at(format_args!("{scheme}://..."));
        let location = match scheme.as_str() {
            "rtsp" | "rtsps" => Address::parse(&scheme, rest).map(Location::Rtsp),
            "http" | "https" => Address::parse(&scheme, rest).map(Location::Http),
            "file" => gstreamer::glib::filename_from_uri(text.trim()).ok().map(|(path, _)| Location::File(path)),
            _ => return Err(refuse(Fault::UnsupportedSource)),
        };
        location.map(Self).ok_or_else(|| refuse(Fault::MalformedAddress))
    }

    fn parse_path(text: &str) -> Result<Self, CaptureError> {
        if text.is_empty() {
            return Err(Fault::Missing.at("\"\""));
        }
        if text.starts_with("/dev/video") || text.starts_with("/dev/v4l/") {
            return Err(Fault::UnsupportedSource.at(text));
        }
        // An address with a mistyped scheme would otherwise be echoed, password and all, as a missing file.
        if let Some((login, place)) = text.rsplit_once('@')
            && login.contains(':')
            && !Path::new(text).exists()
        {
            return Err(Fault::MalformedAddress.at(format_args!("...@{}", address::mask_secrets(place))));
        }
        Ok(Self(Location::File(text.into())))
    }

    pub fn is_live(&self) -> bool {
        !matches!(self.0, Location::File(_))
    }

    /// A default camera name: the file's stem, or `host[:port]`.
    pub fn name(&self) -> String {
        match &self.0 {
            Location::File(path) => path.file_stem().unwrap_or(path.as_os_str()).to_string_lossy().into_owned(),
            Location::Rtsp(address) | Location::Http(address) => address.host.clone(),
        }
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
            Location::File(path) => path.display().fmt(f),
            Location::Rtsp(address) | Location::Http(address) => address.fmt(f),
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
        for text in ["/dev/video0", "rtmp://cam/live"] {
            assert!(Source::parse(text).unwrap_err().to_string().contains("not supported"));
        }
    }
}
