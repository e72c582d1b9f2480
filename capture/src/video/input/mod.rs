//! The first element of a pipeline, for each kind of source.

mod custom;
#[cfg(target_os = "linux")]
mod usb;

use std::sync::{Arc, OnceLock};

use gstreamer::{self as gst, prelude::*};

use super::decode::Findings;
use crate::{
    Fault,
    runtime::element,
    source::{Address, Location, Login, Transport},
};

/// TCP neither loses nor reorders packets, so the jitter buffer has little to wait for.
const TCP_LATENCY_MS: u32 = 100;
const UDP_LATENCY_MS: u32 = 300;

/// Pushes data into an input's element until the pipeline stops taking it.
pub(super) type Feeder = Box<dyn FnOnce() -> Result<(), Fault> + Send>;

pub(super) struct Input {
    pub element: gst::Element,
    /// To be run on a thread of its own once the pipeline plays.
    pub feeder: Option<Feeder>,
}

impl Input {
    pub fn new(
        location: &Location,
        login: Option<&Login>,
        decoder: &gst::Element,
        findings: &Arc<Findings>,
    ) -> Result<Self, Fault> {
        let element = match location {
            Location::File(path) => {
                let input = element("filesrc")?;
                input.set_property("location", path);
                input
            }
            Location::Rtsp(address, transport) => rtsp(address, *transport, decoder, findings)?,
            Location::Http(address) => http(address)?,
            Location::Custom(description) => custom::bin(description)?,
            #[cfg(target_os = "linux")]
            Location::Usb(path) => return usb::input(path.clone()),
            #[cfg(not(target_os = "linux"))]
            Location::Usb(_) => return Err(Fault::UsbNeedsLinux),
        };
        if let Some(login) = login {
            element.set_property("user-id", &login.user);
            element.set_property("user-pw", &login.password);
        }
        Ok(Self { element, feeder: None })
    }
}

fn rtsp(
    address: &Address,
    transport: Transport,
    decoder: &gst::Element,
    findings: &Arc<Findings>,
) -> Result<gst::Element, Fault> {
    let input = element("rtspsrc")?;
    // Without it rtspsrc would connect, and then stall without a word.
    element("rtpbin")?;
    input.set_property("location", address.url());
    let (protocol, latency_ms) = match transport {
        Transport::Tcp => ("tcp", TCP_LATENCY_MS),
        Transport::Udp => ("udp", UDP_LATENCY_MS),
    };
    input.set_property_from_str("protocols", protocol);
    input.set_property("latency", latency_ms);

    // Only the first video stream is set up, so audio never crosses the network.
    let chosen = OnceLock::new();
    let on_offer = findings.clone();
    input.connect("select-stream", false, move |arguments| {
        let caps = arguments[2].get::<gst::Caps>().ok();
        let is_video = caps.is_some_and(|caps| caps.iter().any(|stream| stream.get("media") == Ok("video")));
        on_offer.note_track(is_video);
        let index = arguments[1].get::<u32>().ok();
        Some((is_video && *chosen.get_or_init(|| index) == index).to_value())
    });

    let (decoder, findings) = (decoder.downgrade(), findings.clone());
    input.connect_pad_added(move |_, pad| {
        if let Some(target) = decoder.upgrade().and_then(|decoder| decoder.static_pad("sink"))
            && pad.link(&target).is_err()
        {
            // A second pad means that the camera restarted its stream; connecting afresh is the way to follow it.
            findings.fail(Fault::Ended);
        }
    });
    Ok(input)
}

fn http(address: &Address) -> Result<gst::Element, Fault> {
    let input = element("souphttpsrc")?;
    input.set_property("location", address.url());
    input.set_property("is-live", true);
    // MJPEG carries no times, so frames are stamped as they arrive.
    input.set_property("do-timestamp", true);
    input.set_property("retries", 0);
    Ok(input)
}
