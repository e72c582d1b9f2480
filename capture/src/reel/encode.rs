//! Encoding shots as an MP4 in memory.

use std::{
    collections::VecDeque,
    io::{Cursor, Write},
    mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use gstreamer::{self as gst, PadProbeData, PadProbeReturn, PadProbeType, prelude::*};
use gstreamer_app::AppSrc;
use gstreamer_video::{
    VideoCapsBuilder, VideoColorMatrix, VideoColorPrimaries, VideoColorRange, VideoColorimetry, VideoFormat, VideoInfo,
    VideoTransferFunction,
};
use watchpost_kernels::pixels::Matrix;

use super::Shot;
use crate::{
    Fault,
    runtime::{self, element, failure},
};

/// What the encoder plans for, and how long the last picture is shown. The others keep their own times.
const PICTURES_PER_SECOND: u32 = 5;
const BITS_PER_SECOND: u32 = 500_000;
const TIMEOUT: gst::ClockTime = gst::ClockTime::from_seconds(120);

pub(super) fn mp4(shots: VecDeque<(Duration, Shot)>) -> Result<Vec<u8>, Fault> {
    let (_, newest) = shots.back().ok_or(Fault::EmptyReel)?;
    runtime::init()?;
    let (input, filter, encoder) = (runtime::app_source()?, element("capsfilter")?, encoder()?);
    // These are the colours that a player assumes for a small video if it ignores what the file says.
    let caps = VideoCapsBuilder::new().format(VideoFormat::I420).field("colorimetry", "bt601");
    let caps = caps.width(newest.size.width as i32).height(newest.size.height as i32);
    filter.set_property("caps", caps.pixel_aspect_ratio(gst::Fraction::new(1, 1)).build());
    let (sink, file) = memory_sink()?;
    let (convert, scale) = (element("videoconvert")?, element("videoscale")?);
    let (parser, muxer) = (element("h264parse")?, element("mp4mux")?);
    let chain = [input.upcast_ref(), &convert, &scale, &filter, &encoder, &parser, &muxer, &sink];
    let pipeline = gst::Pipeline::new();
    pipeline.add_many(chain).and_then(|()| gst::Element::link_many(chain)).map_err(failure)?;

    let played = play(&pipeline, &input, shots);
    pipeline.set_state(gst::State::Null).map_err(failure)?;
    played?;
    let mut file = file.lock().map_err(failure)?;
    Ok(mem::take(file.get_mut()))
}

fn encoder() -> Result<gst::Element, Fault> {
    let encoder = element("openh264enc")?;
    encoder.set_property_from_str("complexity", "low");
    encoder.set_property("bitrate", BITS_PER_SECOND);
    // A second thread would take a core from the cameras.
    encoder.set_property("multi-thread", 1_u32);
    // OpenH264 holds no frame back, and prints an error when asked to drain. So the end of the stream goes around it.
    for (entrance, exit) in encoder.sink_pads().into_iter().zip(encoder.src_pads()) {
        entrance.add_probe(PadProbeType::EVENT_DOWNSTREAM, move |_, info| {
            if info.event().is_none_or(|event| event.type_() != gst::EventType::Eos) {
                return PadProbeReturn::Ok;
            }
            exit.push_event(gst::event::Eos::new());
            PadProbeReturn::Handled
        });
    }
    Ok(encoder)
}

fn play(pipeline: &gst::Pipeline, input: &AppSrc, mut shots: VecDeque<(Duration, Shot)>) -> Result<(), Fault> {
    pipeline.set_state(gst::State::Playing).map_err(failure)?;
    let start = shots.front().map_or(Duration::ZERO, |(time, _)| *time);
    while let Some((time, shot)) = shots.pop_front() {
        let shown_for = shots.front().map_or(Duration::from_secs(1) / PICTURES_PER_SECOND, |(next, _)| *next - time);
        input.push_sample(&sample(shot, time - start, shown_for)?).map_err(failure)?;
    }
    input.end_of_stream().map_err(failure)?;
    let endings = [gst::MessageType::Eos, gst::MessageType::Error];
    let ending = pipeline.bus().and_then(|bus| bus.timed_pop_filtered(TIMEOUT, &endings));
    match ending.as_ref().map(|message| message.view()) {
        Some(gst::MessageView::Error(message)) => Err(failure(message.error())),
        Some(_) => Ok(()),
        None => Err(failure("the encoder is stuck")),
    }
}

fn sample(shot: Shot, time: Duration, shown_for: Duration) -> Result<gst::Sample, Fault> {
    let (range, matrix) = match (shot.format, shot.matrix) {
        (VideoFormat::Gbr, _) => (VideoColorRange::Range0_255, VideoColorMatrix::Rgb),
        (_, Matrix::Bt709) => (VideoColorRange::Range16_235, VideoColorMatrix::Bt709),
        (_, Matrix::Bt601) => (VideoColorRange::Range16_235, VideoColorMatrix::Bt601),
    };
    let colorimetry = VideoColorimetry::new(range, matrix, VideoTransferFunction::Bt709, VideoColorPrimaries::Bt709);
    let info = VideoInfo::builder(shot.format, shot.size.width as u32, shot.size.height as u32);
    let info = info.colorimetry(&colorimetry).fps(PICTURES_PER_SECOND as i32).build();
    let caps = info.and_then(|info| info.to_caps()).map_err(failure)?;
    let mut buffer = gst::Buffer::from_mut_slice(shot.bytes);
    buffer.make_mut().set_pts(gst::ClockTime::try_from(time).map_err(failure)?);
    buffer.make_mut().set_duration(gst::ClockTime::try_from(shown_for).map_err(failure)?);
    Ok(gst::Sample::builder().buffer(&buffer).caps(&caps).build())
}

type MemoryFile = Arc<Mutex<Cursor<Vec<u8>>>>;

/// A sink that can seek, as the muxer goes back to fill in a length. Its streaming modes would leave out the duration
/// or use a temporary file.
fn memory_sink() -> Result<(gst::Element, MemoryFile), Fault> {
    let (sink, file) = (element("fakesink")?, MemoryFile::default());
    for pad in sink.sink_pads() {
        let file = file.clone();
        pad.add_probe(PadProbeType::DATA_DOWNSTREAM | PadProbeType::QUERY_DOWNSTREAM, move |_, info| {
            match (&mut info.data, file.lock()) {
                (Some(PadProbeData::Query(query)), _) => {
                    if let gst::QueryViewMut::Seeking(seeking) = query.view_mut() {
                        seeking.set(true, gst::format::Bytes::ZERO, gst::format::Bytes::NONE);
                        return PadProbeReturn::Handled;
                    }
                }
                (Some(PadProbeData::Event(event)), Ok(mut file)) => {
                    if let gst::EventView::Segment(event) = event.view()
                        && let gst::GenericFormattedValue::Bytes(Some(offset)) = event.segment().start()
                    {
                        file.set_position(*offset);
                    }
                }
                (Some(PadProbeData::Buffer(buffer)), Ok(mut file)) => {
                    if let Ok(bytes) = buffer.map_readable() {
                        file.write_all(&bytes).expect("a vector grows as needed");
                    }
                }
                _ => {}
            }
            PadProbeReturn::Ok
        });
    }
    Ok((sink, file))
}
