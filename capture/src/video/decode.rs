//! Steers decodebin to the first video track, and leads its pictures to the sink upright.

use std::sync::{
    Arc, Mutex, OnceLock,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use gstreamer::{self as gst, PadProbeReturn, PadProbeType, prelude::*};

use super::diagnose;
use crate::{
    Fault, check_size,
    runtime::{element, failure},
};

struct Rotation {
    tag: &'static str,
    exif: u8,
    /// What videoflip calls it.
    direction: &'static str,
}

static ROTATIONS: [Rotation; 7] = [
    Rotation { tag: "flip-rotate-0", exif: 2, direction: "horiz" },
    Rotation { tag: "rotate-180", exif: 3, direction: "180" },
    Rotation { tag: "flip-rotate-180", exif: 4, direction: "vert" },
    Rotation { tag: "flip-rotate-270", exif: 5, direction: "ul-lr" },
    Rotation { tag: "rotate-90", exif: 6, direction: "90r" },
    Rotation { tag: "flip-rotate-90", exif: 7, direction: "ur-ll" },
    Rotation { tag: "rotate-270", exif: 8, direction: "90l" },
];

/// What the callbacks on GStreamer's threads have learned about the source.
#[derive(Default)]
pub(super) struct Findings {
    pub buffers_received: AtomicU64,
    /// The media type of the data as it arrives.
    pub outer_type: OnceLock<String>,
    fault: Mutex<Option<Fault>>,
    has_video_track: AtomicBool,
    has_other_track: AtomicBool,
    undecodable_type: OnceLock<String>,
    /// Settled by the time the first picture is decoded.
    rotation: OnceLock<Option<&'static Rotation>>,
}

impl Findings {
    pub fn fail(&self, fault: Fault) {
        if let Ok(mut first) = self.fault.lock() {
            first.get_or_insert(fault);
        }
    }

    pub fn take_fault(&self) -> Option<Fault> {
        self.fault.lock().ok()?.take()
    }

    pub fn note_track(&self, is_video: bool) {
        let seen = if is_video { &self.has_video_track } else { &self.has_other_track };
        seen.store(true, Ordering::Relaxed);
    }

    /// The fault, if the source's tracks show that nothing in it can be decoded.
    pub fn undecodable(&self) -> Option<Fault> {
        let no_video = self.has_other_track.load(Ordering::Relaxed) && !self.has_video_track.load(Ordering::Relaxed);
        match self.undecodable_type.get().map(|media_type| diagnose::undecodable(media_type)) {
            // An odd data track beside the video is no fault.
            Some(Fault::NotVideo) if self.has_video_track.load(Ordering::Relaxed) => None,
            None if no_video => Some(Fault::NoVideoTrack),
            fault => fault,
        }
    }

    pub fn orientation(&self) -> u8 {
        self.rotation.get().copied().flatten().map_or(1, |rotation| rotation.exif)
    }
}

pub(super) fn decoder(live: bool, findings: &Arc<Findings>) -> Result<gst::Element, Fault> {
    let decoder = element("decodebin")?;
    // Hardware decoders differ from box to box, and stall when their few buffers are held as evidence.
    decoder.set_property("force-sw-decoders", true);

    for pad in decoder.sink_pads() {
        let findings = findings.clone();
        pad.add_probe(PadProbeType::BUFFER | PadProbeType::BUFFER_LIST, move |_, _| {
            findings.buffers_received.fetch_add(1, Ordering::Relaxed);
            PadProbeReturn::Ok
        });
    }

    let (on_stream, chosen_track) = (findings.clone(), OnceLock::new());
    decoder.connect("autoplug-continue", false, move |arguments| {
        let stream_id = arguments[1].get::<gst::Pad>().ok().and_then(|pad| pad.stream_id());
        let media_type = media_type(arguments[2].get().ok());
        on_stream.outer_type.get_or_init(|| media_type.clone());
        // A demuxer appends `/track` to the id of its container.
        let wanted = match stream_id.filter(|id| id.contains('/')) {
            Some(track) if diagnose::is_pictures(&media_type) => {
                on_stream.note_track(true);
                *chosen_track.get_or_init(|| track.clone()) == track
            }
            _ if ["audio/", "subtitle/", "subpicture/"].iter().any(|kind| media_type.starts_with(kind)) => {
                on_stream.note_track(false);
                false
            }
            _ => true,
        };
        Some(wanted.to_value())
    });

    let on_unknown = findings.clone();
    decoder.connect("unknown-type", false, move |arguments| {
        let media_type = media_type(arguments[2].get().ok());
        if media_type == "application/x-rtp" {
            // decodebin reports no error of its own here, and the camera would stream into nothing.
            on_unknown.fail(diagnose::undecodable(&media_type));
        } else if diagnose::is_pictures(&media_type) || !on_unknown.has_other_track.load(Ordering::Relaxed) {
            on_unknown.undecodable_type.get_or_init(|| media_type);
        }
        None
    });

    if let Some(bin) = decoder.downcast_ref::<gst::Bin>() {
        let findings = findings.clone();
        bin.connect_element_added(move |_, element| prepare(element, live, &findings));
    }
    Ok(decoder)
}

fn media_type(caps: Option<gst::Caps>) -> String {
    caps.and_then(|caps| Some(caps.structure(0)?.name().to_string())).unwrap_or_default()
}

/// Adjusts an element that decodebin has picked, before any data reaches it.
fn prepare(element: &gst::Element, live: bool, findings: &Arc<Findings>) {
    let Some(factory) = element.factory() else { return };
    if factory.name() == "multipartdemux" {
        // Otherwise decodebin holds frames back while it waits for more tracks.
        element.set_property("single-stream", true);
    }
    if !factory.has_type(gst::ElementFactoryType::DECODER) {
        return;
    }
    if element.has_property_with_type("max-errors", i32::static_type()) {
        // One corrupt frame must not end the stream.
        element.set_property("max-errors", -1);
    }
    for pad in element.sink_pads() {
        if live {
            skip_to_key_frame(&pad);
        }
        let (findings, refused) = (findings.clone(), AtomicBool::new(false));
        pad.add_probe(PadProbeType::DATA_DOWNSTREAM, move |_, info| {
            if let Some(Err(fault)) = info.event().map(|event| read_header(event, &findings)) {
                findings.fail(fault);
                refused.store(true, Ordering::Relaxed);
            }
            if refused.load(Ordering::Relaxed) { PadProbeReturn::Drop } else { PadProbeReturn::Ok }
        });
    }
}

/// A camera is joined between key frames. Until the next, a decoder would give grey smears that look like motion.
fn skip_to_key_frame(pad: &gst::Pad) {
    pad.add_probe(PadProbeType::BUFFER, |_, info| match info.buffer() {
        Some(buffer) if buffer.flags().contains(gst::BufferFlags::DELTA_UNIT) => PadProbeReturn::Drop,
        _ => PadProbeReturn::Remove,
    });
}

/// Notes the rotation and checks the size, as stated on the way into the decoder.
fn read_header(event: &gst::Event, findings: &Findings) -> Result<(), Fault> {
    match event.view() {
        gst::EventView::Caps(caps) => {
            let side = |name| caps.caps().structure(0)?.get::<i32>(name).ok().map(i32::unsigned_abs);
            check_size(side("width").unwrap_or(0), side("height").unwrap_or(0))?;
        }
        gst::EventView::Tag(tags) => {
            if let Some(tag) = tags.tag().get::<gst::tags::ImageOrientation>() {
                findings.rotation.get_or_init(|| ROTATIONS.iter().find(|rotation| rotation.tag == tag.get()));
            }
        }
        _ => {}
    }
    Ok(())
}

/// Links the decoder to the sink once it has found the tracks.
pub(super) fn link_when_ready(decoder: &gst::Element, sink: &gst::Element, findings: &Arc<Findings>) {
    let is_linked = |sink: &gst::Element| sink.sink_pads().iter().any(|pad| pad.is_linked());

    let (frames, on_pad) = (sink.clone(), findings.clone());
    decoder.connect_pad_added(move |decoder, pad| {
        let Some(pipeline) = decoder.parent().and_downcast::<gst::Bin>() else { return };
        let linked = if media_type(pad.current_caps()) == "video/x-raw" && !is_linked(&frames) {
            on_pad.note_track(true);
            picture_chain(&on_pad).and_then(|chain| attach(&pipeline, pad, &chain, Some(&frames)))
        } else {
            discard().and_then(|discard| attach(&pipeline, pad, &[discard], None))
        };
        linked.unwrap_or_else(|fault| on_pad.fail(fault));
    });

    let (frames, findings) = (sink.clone(), findings.clone());
    decoder.connect_no_more_pads(move |_| {
        if !is_linked(&frames) {
            let no_frames = || Fault::Damaged("its video track holds no frames".into());
            findings.fail(findings.undecodable().unwrap_or_else(no_frames));
        }
    });
}

/// videoconvert passes a buffer through untouched when its format is already wanted.
fn picture_chain(findings: &Findings) -> Result<Vec<gst::Element>, Fault> {
    let mut chain = vec![element("videoconvert")?];
    if let Some(rotation) = findings.rotation.get_or_init(|| None) {
        let flip = element("videoflip")?;
        flip.set_property_from_str("video-direction", rotation.direction);
        chain.push(flip);
    }
    Ok(chain)
}

fn discard() -> Result<gst::Element, Fault> {
    let sink = element("fakesink")?;
    sink.set_property("async", false);
    Ok(sink)
}

fn attach(
    pipeline: &gst::Bin,
    pad: &gst::Pad,
    chain: &[gst::Element],
    end: Option<&gst::Element>,
) -> Result<(), Fault> {
    pipeline.add_many(chain).map_err(failure)?;
    gst::Element::link_many(chain.iter().chain(end)).map_err(failure)?;
    chain.iter().rev().try_for_each(|element| element.sync_state_with_parent()).map_err(failure)?;
    let entrance = chain.first().and_then(|first| first.static_pad("sink")).ok_or_else(|| failure("no sink pad"))?;
    pad.link(&entrance).map(drop).map_err(failure)
}
