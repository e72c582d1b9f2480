//! A decoded frame, still in the decoder's buffer.

use std::{fmt, sync::Arc, time::Duration};

use gstreamer as gst;
use gstreamer_video::{
    VideoCapsBuilder, VideoColorMatrix, VideoColorRange, VideoFormat, VideoFrame, VideoFrameExt, VideoInfo,
    video_frame::Readable,
};
use watchpost_kernels::pixels::{Colour, Format, Matrix, Picture, Plane, Range, Size};

use crate::{Fault, check_size};

/// The formats that are borrowed as they are. Any other is converted to the nearest of them.
const FORMATS: [(VideoFormat, Format); 7] = [
    (VideoFormat::I420, Format::I420),
    (VideoFormat::Nv12, Format::Nv12),
    (VideoFormat::Y42b, Format::I422),
    (VideoFormat::Y444, Format::I444),
    (VideoFormat::Yuy2, Format::Yuyv),
    (VideoFormat::Rgb, Format::Rgb),
    (VideoFormat::Gray8, Format::Grey),
];

type Slot = Arc<Option<VideoFrame<Readable>>>;

/// Where frames keep their buffers. A slot that no frame holds is used again, so a steady stream allocates nothing.
#[derive(Default)]
pub(super) struct Slots(Vec<Slot>);

impl Slots {
    /// Also gives the decoder back the buffers of frames that have been dropped.
    fn fill(&mut self, mapped: VideoFrame<Readable>) -> Slot {
        let (mut waiting, mut filled) = (Some(mapped), None);
        for slot in &mut self.0 {
            if let Some(free) = Arc::get_mut(slot) {
                *free = waiting.take();
                filled.get_or_insert_with(|| slot.clone());
            }
        }
        filled.unwrap_or_else(|| {
            let slot = Slot::new(waiting);
            self.0.push(slot.clone());
            slot
        })
    }
}

/// Clones share the pixels. A frame may outlive its [`Video`](crate::Video), and holding it never stalls the decoder.
#[derive(Clone)]
pub struct Frame {
    mapped: Slot,
    format: Format,
    colour: Colour,
    size: Size,
    time: Duration,
    orientation: u8,
}

impl Frame {
    pub(super) fn new(slots: &mut Slots, sample: &gst::Sample, time: Duration, orientation: u8) -> Result<Self, Fault> {
        let unreadable = || Fault::GStreamer("a decoded frame cannot be read".into());
        let info = sample.caps().and_then(|caps| VideoInfo::from_caps(caps).ok()).ok_or_else(unreadable)?;
        let size = check_size(info.width(), info.height())?;
        let &(_, format) = FORMATS.iter().find(|(theirs, _)| *theirs == info.format()).ok_or_else(unreadable)?;
        let buffer = sample.buffer_owned().ok_or_else(unreadable)?;
        let mapped = slots.fill(VideoFrame::from_buffer_readable(buffer, &info).map_err(|_| unreadable())?);
        let frame = Self { mapped, format, colour: colour(&info), size, time, orientation };
        frame.borrow_planes().ok_or_else(unreadable)?;
        Ok(frame)
    }

    /// The upright picture.
    pub fn picture(&self) -> Picture<'_> {
        self.borrow_planes().expect("the planes were checked when the frame was made")
    }

    /// Time since the source's first frame. It never goes backwards.
    pub fn time(&self) -> Duration {
        self.time
    }

    /// The rotation that has been applied, as an EXIF orientation; 1 is none.
    pub fn orientation(&self) -> u8 {
        self.orientation
    }

    fn borrow_planes(&self) -> Option<Picture<'_>> {
        let (mapped, mut planes) = (Option::as_ref(&self.mapped)?, [Plane::default(); 3]);
        for ((index, plane), &stride) in (0..).zip(&mut planes).zip(mapped.plane_stride()) {
            *plane = Plane { stride: stride.try_into().ok()?, bytes: mapped.plane_data(index).ok()? };
        }
        Picture::new(self.format, self.colour, self.size, &planes).ok()
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Frame({:?} {}x{} at {:?})", self.format, self.size.width, self.size.height, self.time)
    }
}

fn colour(info: &VideoInfo) -> Colour {
    let colorimetry = info.colorimetry();
    let matrix = match colorimetry.matrix() {
        VideoColorMatrix::Bt709 | VideoColorMatrix::Bt2020 | VideoColorMatrix::Smpte240m => Matrix::Bt709,
        _ => Matrix::Bt601,
    };
    let range = if colorimetry.range() == VideoColorRange::Range0_255 { Range::Full } else { Range::Limited };
    Colour { matrix, range }
}

pub(super) fn borrowable_caps() -> gst::Caps {
    VideoCapsBuilder::new().format_list(FORMATS.map(|(format, _)| format)).build()
}

pub(super) fn timestamp(sample: &gst::Sample) -> Option<Duration> {
    let segment = sample.segment()?.downcast_ref::<gst::ClockTime>()?;
    segment.to_running_time(sample.buffer()?.pts()?).map(Duration::from)
}

pub(super) fn duration(sample: &gst::Sample) -> Option<Duration> {
    sample.buffer()?.duration().map(Duration::from)
}
