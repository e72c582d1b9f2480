//! Describes a driver's buffers to GStreamer.

use gstreamer as gst;
use gstreamer_video::{VideoCapsBuilder, VideoFormat, VideoFrameFlags, VideoMeta};
use v4l::format::{Colorspace, Quantization};

use super::mode::Encoding;
use crate::{Fault, check_size};

const JPEG_START: [u8; 2] = [0xFF, 0xD8];

pub(super) struct Layout {
    caps: gst::Caps,
    /// `None` for JPEG.
    raw: Option<VideoFormat>,
    format: v4l::Format,
}

impl Layout {
    pub fn new(format: &v4l::Format) -> Result<Self, Fault> {
        if check_size(format.width, format.height)?.area() == 0 {
            return Err(Fault::DeviceFormat);
        }
        let raw = match Encoding::from_code(format.fourcc).ok_or(Fault::DeviceFormat)? {
            Encoding::Nv12 => Some(VideoFormat::Nv12),
            Encoding::Yuyv => Some(VideoFormat::Yuy2),
            Encoding::Mjpeg => None,
        };
        let (width, height, rate) = (format.width as i32, format.height as i32, gst::Fraction::new(0, 1));
        let caps = match raw {
            Some(raw) => {
                let caps = VideoCapsBuilder::new().format(raw).field("colorimetry", colorimetry(format));
                caps.width(width).height(height).framerate(rate).build()
            }
            None => VideoCapsBuilder::for_encoding("image/jpeg").width(width).height(height).framerate(rate).build(),
        };
        Ok(Self { caps, raw, format: *format })
    }

    pub fn caps(&self) -> &gst::Caps {
        &self.caps
    }

    /// A copy, so that the driver gets its buffer back however long the frame is held. `None` if part of it was lost.
    pub fn copy(&self, bytes: &[u8]) -> Option<gst::Buffer> {
        let Some(raw) = self.raw else {
            return bytes.starts_with(&JPEG_START).then(|| gst::Buffer::from_mut_slice(bytes.to_vec()));
        };
        let v4l::Format { width, height, stride, .. } = self.format;
        let (planes, rows) = if raw == VideoFormat::Nv12 { (2, height + height.div_ceil(2)) } else { (1, height) };
        let mut buffer = gst::Buffer::from_mut_slice(bytes.get(..stride as usize * rows as usize)?.to_vec());
        let (offsets, strides) = ([0, stride as usize * height as usize], [stride.try_into().ok()?; 2]);
        let flags = VideoFrameFlags::empty();
        VideoMeta::add_full(buffer.make_mut(), flags, raw, width, height, &offsets[..planes], &strides[..planes])
            .ok()?;
        Some(buffer)
    }
}

/// In GStreamer's notation: range, matrix, transfer function and primaries. Frames heed only the first two.
fn colorimetry(format: &v4l::Format) -> &'static str {
    match (format.colorspace, format.quantization) {
        (Colorspace::Rec709, Quantization::FullRange) => "1:3:5:1",
        (Colorspace::Rec709, _) => "bt709",
        (_, Quantization::FullRange) | (Colorspace::JPEG, Quantization::Default) => "1:4:7:1",
        _ => "bt601",
    }
}
