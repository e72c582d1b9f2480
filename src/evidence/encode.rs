//! Pictures as files: small ones to look at, and exact ones to put to a model again.

use anyhow::{Context, Result};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder, ImageFormat, RgbImage};
use watchpost_kernels::pixels::{
    Canvas, Colour, Format, Levels, Matrix, Normalization, Picture, Range, Rect, Size, View,
};
use watchpost_kernels::{Cpu, Isa};

const QUALITY: u8 = 82;
/// Their places here are stored.
const FORMATS: [Format; 7] =
    [Format::Grey, Format::Rgb, Format::I420, Format::I422, Format::I444, Format::Nv12, Format::Yuyv];

pub fn render(picture: &Picture, view: &View, levels: Levels) -> Result<RgbImage> {
    // A thread of its own, so as not to wait for the model's.
    let (cpu, Size { width, height }) = (Cpu::new(Isa::from_env()?, 1), view.window.size());
    let rows = cpu.resample(picture, view, Normalization { levels, ..Normalization::new([0.0; 3], [1.0 / 255.0; 3]) });
    let pixel = |x: u32, y: u32| {
        [0, 1, 2].map(|colour| (rows[(3 * y as usize + colour) * width + x as usize] + 0.5) as u8).into()
    };
    Ok(RgbImage::from_fn(width as u32, height as u32, pixel))
}

/// All of `crop`, with no side longer than `longest`.
pub(super) fn shrunk(crop: Rect, longest: usize) -> View {
    let scaled = |side: usize| (side * longest / crop.width.max(crop.height)).clamp(1, side);
    View::resized(crop, Size { width: scaled(crop.width), height: scaled(crop.height) })
}

pub(super) fn compress(image: &RgbImage) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    JpegEncoder::new_with_quality(&mut bytes, QUALITY).encode_image(image)?;
    Ok(bytes)
}

/// With no side longer than `longest`.
pub fn jpeg(picture: &Picture, longest: usize) -> Result<Vec<u8>> {
    compress(&render(picture, &shrunk(picture.size().into(), longest), Levels::FULL)?)
}

/// The format, the matrix and the range in a byte each, the size in two little-endian words, and then a grey PNG
/// of the planes' rows, end to end.
pub fn lossless(picture: &Picture) -> Result<Vec<u8>> {
    let (Colour { matrix, range }, Size { width, height }) = (picture.colour(), picture.size());
    let format = FORMATS.iter().position(|&format| format == picture.format()).context("the format has no number")?;
    let mut bytes = vec![format as u8, u8::from(matrix == Matrix::Bt709), u8::from(range == Range::Full)];
    bytes.extend([width, height].into_iter().flat_map(|side| (side as u32).to_le_bytes()));
    let rows: Vec<&[u8]> = picture.rows().collect();
    let (line, mut samples) = (rows[0].len(), rows.concat());
    samples.resize(samples.len().next_multiple_of(line), 0);
    let encoder = PngEncoder::new_with_quality(&mut bytes, CompressionType::Fast, FilterType::Up);
    encoder.write_image(&samples, line as u32, (samples.len() / line) as u32, ExtendedColorType::L8)?;
    Ok(bytes)
}

/// Reads what [`lossless`] wrote.
pub fn restore(bytes: &[u8]) -> Result<Canvas> {
    let read = || {
        let (&[format, matrix, range], rest) = bytes.split_first_chunk()?;
        let ((width, rest), side) = (rest.split_first_chunk()?, |side: &[u8; 4]| u32::from_le_bytes(*side) as usize);
        let (height, png) = rest.split_first_chunk()?;
        let colour = Colour {
            matrix: if matrix == 0 { Matrix::Bt601 } else { Matrix::Bt709 },
            range: if range == 0 { Range::Limited } else { Range::Full },
        };
        let samples = image::load_from_memory_with_format(png, ImageFormat::Png).ok()?.into_bytes();
        Canvas::from_rows(
            *FORMATS.get(usize::from(format))?,
            colour,
            Size { width: side(width), height: side(height) },
            &samples,
        )
    };
    read().context("a stored frame is damaged")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_comes_back_exactly_at_odd_sizes() {
        let samples: Vec<u8> = (0..600u32).map(|at| (at * at / 7) as u8).collect();
        for (format, (width, height)) in
            FORMATS.into_iter().flat_map(|format| [(1, 1), (13, 7), (8, 6)].map(|size| (format, size)))
        {
            let colour = Colour { matrix: Matrix::Bt709, range: Range::Limited };
            let canvas = Canvas::from_rows(format, colour, Size { width, height }, &samples).unwrap();
            let bytes = lossless(&canvas.picture()).unwrap();
            let restored = restore(&bytes).unwrap();
            let (picture, rows) = (restored.picture(), restored.picture().rows().collect::<Vec<_>>().concat());
            assert_eq!((picture.format(), picture.colour(), picture.size()), (format, colour, Size { width, height }));
            assert!(samples.starts_with(&rows) && rows.len() >= width * height && restore(&bytes[..20]).is_err());
        }
    }
}
