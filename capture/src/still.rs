//! JPEG, PNG and WebP stills, told apart by their content.

use std::{
    fmt,
    io::{Cursor, Read},
    path::Path,
};

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, metadata::Orientation};
use watchpost_kernels::pixels::{Colour, Format, Picture, Plane, Size};

use crate::{CaptureError, Fault, check_size, error::one_line, file};

/// Larger still files are refused.
pub const MAX_STILL_BYTES: usize = 256 << 20;

/// A decoded picture: upright, opaque, 8-bit grey or RGB.
#[derive(Clone)]
pub struct Still {
    samples: Vec<u8>,
    format: Format,
    size: Size,
    original_size: Size,
    orientation: u8,
}

impl Still {
    pub fn open(path: &Path) -> Result<Self, CaptureError> {
        read(path).and_then(|bytes| decode(&bytes)).map_err(|fault| fault.at(path.display()))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, CaptureError> {
        decode(bytes).map_err(|fault| fault.at("the picture"))
    }

    pub fn picture(&self) -> Picture<'_> {
        let plane = Plane { bytes: &self.samples, stride: self.samples.len() / self.size.height };
        Picture::new(self.format, Colour::JPEG, self.size, &[plane]).expect("decoding gave packed rows of this size")
    }

    /// The EXIF orientation that has been applied; 1 is none.
    pub fn orientation(&self) -> u8 {
        self.orientation
    }

    /// The size as stored, before the picture was turned upright.
    pub fn original_size(&self) -> Size {
        self.original_size
    }
}

impl fmt::Debug for Still {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Still").field("format", &self.format).field("size", &self.size).finish_non_exhaustive()
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Fault> {
    let (file, length) = file::open(path)?;
    if length > MAX_STILL_BYTES as u64 {
        return Err(Fault::TooManyBytes);
    }
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> Result<Still, Fault> {
    if bytes.is_empty() {
        return Err(Fault::Empty);
    }
    if bytes.len() > MAX_STILL_BYTES {
        return Err(Fault::TooManyBytes);
    }
    let (encoding, whole) = match image::guess_format(bytes) {
        Ok(ImageFormat::Jpeg) => (ImageFormat::Jpeg, jpeg_is_whole(bytes)),
        Ok(ImageFormat::Png) => (ImageFormat::Png, bytes.windows(4).rev().any(|name| name == b"IEND")),
        Ok(ImageFormat::WebP) => (ImageFormat::WebP, riff_is_whole(bytes)),
        _ => return Err(Fault::NotPicture),
    };
    let damaged = |error: ImageError| if whole { Fault::Damaged(one_line(error)) } else { Fault::Truncated };

    let mut decoder = ImageReader::with_format(Cursor::new(bytes), encoding).into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    let original_size = check_size(width, height)?;
    if width == 0 || height == 0 {
        return Err(Fault::Damaged("it has no pixels".into()));
    }
    // The JPEG decoder would fill in what is missing with grey, and report success.
    if !whole {
        return Err(Fault::Truncated);
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    image.apply_orientation(orientation);

    let size = Size { width: image.width() as usize, height: image.height() as usize };
    let (format, samples) = match image.color() {
        colour if colour.has_alpha() => (Format::Rgb, over_white(&image.into_rgba8())),
        colour if colour.has_color() => (Format::Rgb, image.into_rgb8().into_raw()),
        _ => (Format::Grey, image.into_luma8().into_raw()),
    };
    Ok(Still { samples, format, size, original_size, orientation: orientation.to_exif() })
}

/// Whether an end marker follows the first scan. Segments are stepped over, as a thumbnail has markers of its own.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];
    let mut rest = bytes;
    loop {
        let step = match *rest {
            [] => return false,
            [0xFF, START_OF_SCAN, ..] => return rest.windows(2).rev().any(|marker| marker == END_OF_IMAGE),
            [0xFF, 0xC0..=0xCF | 0xDB..=0xFE, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            _ => 1,
        };
        rest = rest.get(step..).unwrap_or_default();
    }
}

fn riff_is_whole(bytes: &[u8]) -> bool {
    matches!(*bytes, [_, _, _, _, a, b, c, d, ref body @ ..] if body.len() >= u32::from_le_bytes([a, b, c, d]) as usize)
}

fn over_white(rgba: &[u8]) -> Vec<u8> {
    let blend = |&[red, green, blue, alpha]: &[u8; 4]| {
        [red, green, blue].map(|sample| 255 - ((u16::from(255 - sample) * u16::from(alpha) + 127) / 255) as u8)
    };
    rgba.as_chunks().0.iter().flat_map(blend).collect()
}
