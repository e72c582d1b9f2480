//! The GStreamer pipeline: a source element, the decoder, and the sink that frames are pulled from.

use std::{
    sync::{Arc, OnceLock, atomic::Ordering, mpsc},
    thread,
    time::Duration,
};

use gstreamer::{self as gst, prelude::*};
use gstreamer_app::AppSink;
use gstreamer_video::VideoMeta;

use super::{
    decode::{self, Findings},
    diagnose, frame,
};
use crate::{
    Fault, Source,
    runtime::{self, element, failure},
    source::{Address, Location, Login},
};

/// Decoded frames that may wait for the reader.
const QUEUED_FRAMES: u32 = 4;
/// TCP neither loses nor reorders packets, so the jitter buffer has little to wait for.
const RTSP_LATENCY_MS: u32 = 100;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Pipeline {
    pipeline: gst::Pipeline,
    sink: AppSink,
    findings: Arc<Findings>,
    live: bool,
}

impl Pipeline {
    pub fn start(source: &Source, login: Option<&Login>) -> Result<Self, Fault> {
        runtime::init()?;
        let live = source.is_live();
        let findings = Arc::<Findings>::default();
        let decoder = decode::decoder(&findings)?;
        let sink = frame_sink(live)?;
        decode::link_when_ready(&decoder, sink.upcast_ref(), &findings);
        let input = match &source.0 {
            Location::File(path) => {
                let input = element("filesrc")?;
                input.set_property("location", path);
                input
            }
            Location::Rtsp(address) => rtsp_input(address, &decoder, &findings)?,
            Location::Http(address) => http_input(address)?,
        };
        if let Some(login) = login {
            input.set_property("user-id", &login.user);
            input.set_property("user-pw", &login.password);
        }

        let pipeline = gst::Pipeline::new();
        pipeline.add_many([&input, &decoder, sink.upcast_ref()]).map_err(failure)?;
        // An RTSP source has no pad until the camera has described its streams.
        if input.static_pad("src").is_some() {
            input.link(&decoder).map_err(failure)?;
        }
        let started = Self { pipeline, sink, findings, live };
        match started.pipeline.set_state(gst::State::Playing) {
            Ok(_) => Ok(started),
            Err(error) => Err(started.take_fault().unwrap_or_else(|| failure(error))),
        }
    }

    pub fn pull(&self, timeout: Duration) -> Option<gst::Sample> {
        self.sink.try_pull_sample(gst::ClockTime::try_from(timeout).ok())
    }

    pub fn has_ended(&self) -> bool {
        self.sink.is_eos()
    }

    /// The first fault since the last call. It also empties the bus, which would otherwise grow for ever.
    pub fn take_fault(&self) -> Option<Fault> {
        let message = self.pipeline.bus()?.pop_filtered(&[gst::MessageType::Error]);
        // What the callbacks found is the cause; an error on the bus is then only its consequence.
        self.findings.take_fault().or_else(|| match message?.view() {
            gst::MessageView::Error(error) => Some(self.findings.undecodable().unwrap_or_else(|| {
                if self.live {
                    diagnose::camera_fault(error, self.buffers_received() > 0)
                } else {
                    diagnose::file_fault(error)
                }
            })),
            _ => None,
        })
    }

    pub fn buffers_received(&self) -> u64 {
        self.findings.buffers_received.load(Ordering::Relaxed)
    }

    pub fn orientation(&self) -> u8 {
        self.findings.orientation()
    }

    pub fn duration(&self) -> Option<Duration> {
        self.pipeline.query_duration::<gst::ClockTime>().map(Duration::from).filter(|duration| !duration.is_zero())
    }
}

impl Drop for Pipeline {
    /// Shuts down on another thread, so that a dead camera or disk cannot hold up the caller.
    fn drop(&mut self) {
        let (done, wait) = mpsc::channel();
        let pipeline = self.pipeline.clone();
        if thread::Builder::new().spawn(move || done.send(pipeline.set_state(gst::State::Null))).is_err() {
            self.pipeline.set_state(gst::State::Null).ok();
        } else if wait.recv_timeout(SHUTDOWN_TIMEOUT).is_err() {
            tracing::debug!("a pipeline is slow to shut down");
        }
    }
}

fn frame_sink(live: bool) -> Result<AppSink, Fault> {
    let sink = element("appsink")?.downcast::<AppSink>().map_err(|_| failure("appsink has the wrong type"))?;
    sink.set_caps(Some(&frame::borrowable_caps()));
    sink.set_max_buffers(QUEUED_FRAMES);
    sink.set_property("drop", live);
    for unwanted in ["sync", "async", "enable-last-sample"] {
        sink.set_property(unwanted, false);
    }
    // Unless told that padded planes are welcome, the decoder copies every frame into a packed buffer.
    for pad in sink.sink_pads() {
        pad.add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, |_, info| match info.query_mut().map(|q| q.view_mut()) {
            Some(gst::QueryViewMut::Allocation(allocation)) => {
                allocation.add_allocation_meta::<VideoMeta>(None);
                gst::PadProbeReturn::Handled
            }
            _ => gst::PadProbeReturn::Ok,
        });
    }
    Ok(sink)
}

fn rtsp_input(address: &Address, decoder: &gst::Element, findings: &Arc<Findings>) -> Result<gst::Element, Fault> {
    let input = element("rtspsrc")?;
    // Without it rtspsrc would connect, and then stall without a word.
    element("rtpbin")?;
    input.set_property("location", address.url());
    input.set_property_from_str("protocols", "tcp");
    input.set_property("latency", RTSP_LATENCY_MS);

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

fn http_input(address: &Address) -> Result<gst::Element, Fault> {
    let input = element("souphttpsrc")?;
    input.set_property("location", address.url());
    input.set_property("is-live", true);
    // MJPEG carries no times, so frames are stamped as they arrive.
    input.set_property("do-timestamp", true);
    input.set_property("retries", 0);
    Ok(input)
}
