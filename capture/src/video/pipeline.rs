//! The GStreamer pipeline: a source element, the decoder, and the sink that frames are pulled from.

use std::{
    sync::{Arc, atomic::Ordering, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use gstreamer::{self as gst, prelude::*};
use gstreamer_app::AppSink;
use gstreamer_video::VideoMeta;

use super::{
    decode::{self, Findings},
    diagnose::{self, Diagnosis},
    frame,
    input::Input,
};
use crate::{
    Fault, Source,
    runtime::{self, element, failure},
    source::{Location, Login},
};

/// Decoded frames that may wait for the reader.
const QUEUED_FRAMES: u32 = 4;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Pipeline {
    pipeline: gst::Pipeline,
    sink: AppSink,
    findings: Arc<Findings>,
    diagnosis: Diagnosis,
    feeder: Option<JoinHandle<()>>,
    is_shut_down: bool,
}

impl Pipeline {
    pub fn start(source: &Source, login: Option<&Login>) -> Result<Self, Fault> {
        if source.has_secrets() {
            runtime::silence_logs()?;
        }
        let diagnosis = match source.0 {
            Location::File(_) => diagnose::file_fault,
            Location::Custom(_) => diagnose::custom_fault,
            _ => diagnose::camera_fault,
        };
        Self::assemble(source.is_live(), diagnosis, |decoder, findings| Input::new(&source.0, login, decoder, findings))
    }

    /// `input` is given the decoder, for an element that must link itself later.
    pub fn assemble(
        live: bool,
        diagnosis: Diagnosis,
        input: impl FnOnce(&gst::Element, &Arc<Findings>) -> Result<Input, Fault>,
    ) -> Result<Self, Fault> {
        runtime::init()?;
        let findings = Arc::<Findings>::default();
        let decoder = decode::decoder(live, &findings)?;
        let sink = frame_sink(live)?;
        decode::link_when_ready(&decoder, sink.upcast_ref(), &findings);
        let Input { element: input, feeder } = input(&decoder, &findings)?;

        let pipeline = gst::Pipeline::new();
        end_before_the_jitter_buffer(&pipeline, findings.clone());
        pipeline.add_many([&input, &decoder, sink.upcast_ref()]).map_err(failure)?;
        // An RTSP source has no pad until the camera has described its streams.
        if !input.src_pads().is_empty() {
            input.link(&decoder).map_err(failure)?;
        }
        let mut started = Self { pipeline, sink, findings, diagnosis, feeder: None, is_shut_down: false };
        if let Err(error) = started.pipeline.set_state(gst::State::Playing) {
            return Err(started.take_fault().unwrap_or_else(|| failure(error)));
        }
        if let Some(feed) = feeder {
            let findings = started.findings.clone();
            let feed = move || feed().unwrap_or_else(|fault| findings.fail(fault));
            started.feeder = Some(thread::Builder::new().spawn(feed).map_err(failure)?);
        }
        Ok(started)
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
            gst::MessageView::Error(error) => Some(
                self.findings.undecodable().unwrap_or_else(|| (self.diagnosis)(error, self.buffers_received() > 0)),
            ),
            _ => None,
        })
    }

    pub fn buffers_received(&self) -> u64 {
        self.findings.buffers_received.load(Ordering::Relaxed)
    }

    /// Whether the data is bare JPEG, as opposed to JPEG in a container.
    pub fn is_bare_jpeg(&self) -> bool {
        self.findings.outer_type.get().is_some_and(|media_type| media_type == "image/jpeg")
    }

    pub fn orientation(&self) -> u8 {
        self.findings.orientation()
    }

    pub fn duration(&self) -> Option<Duration> {
        self.pipeline.query_duration::<gst::ClockTime>().map(Duration::from).filter(|duration| !duration.is_zero())
    }

    /// Lets go of the source. The work is on another thread, so that a dead camera or disk cannot hold up the caller.
    pub fn shut_down(&mut self) {
        let (done, wait) = mpsc::channel();
        let (pipeline, feeder) = (self.pipeline.clone(), self.feeder.take());
        let shut_down = move || {
            pipeline.set_state(gst::State::Null).ok();
            done.send(feeder.map(JoinHandle::join))
        };
        if thread::Builder::new().spawn(shut_down).is_err() {
            self.pipeline.set_state(gst::State::Null).ok();
        } else if wait.recv_timeout(SHUTDOWN_TIMEOUT).is_err() {
            tracing::debug!("a pipeline is slow to shut down");
        }
        self.is_shut_down = true;
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if !self.is_shut_down {
            self.shut_down();
        }
    }
}

/// GStreamer 1.22's jitter buffer can wait for ever on the end of a stream, and the pipeline's threads and sockets are
/// then never freed. So the end is reported from its input, at the cost of the last frame or two.
fn end_before_the_jitter_buffer(pipeline: &gst::Pipeline, findings: Arc<Findings>) {
    pipeline.connect_deep_element_added(move |_, _, element| {
        let is_jitter_buffer = element.factory().is_some_and(|factory| factory.name() == "rtpjitterbuffer");
        let (Some(pad), findings) = (element.static_pad("sink").filter(|_| is_jitter_buffer), findings.clone()) else {
            return;
        };
        pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, info| {
            if info.event().is_some_and(|event| event.type_() == gst::EventType::Eos) {
                findings.fail(Fault::Ended);
                return gst::PadProbeReturn::Drop;
            }
            gst::PadProbeReturn::Ok
        });
    });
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
