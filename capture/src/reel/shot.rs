//! A small planar copy of a picture, laid out as GStreamer expects it.

use gstreamer_video::VideoFormat;
use watchpost_kernels::pixels::{Format, Matrix, Picture, Range, Size};

const LARGEST: Size = Size { width: 640, height: 1280 };
/// The encoder needs one whole macroblock.
const SHORTEST_SIDE: usize = 16;
/// GStreamer's default alignment of rows, in bytes.
const ROW_ALIGNMENT: usize = 4;
const NO_CHROMA: u8 = 128;

#[derive(Clone)]
pub(super) struct Shot {
    /// I420 in limited range, or planar RGB.
    pub format: VideoFormat,
    pub matrix: Matrix,
    pub size: Size,
    pub bytes: Vec<u8>,
}

/// One channel of the original. Sample `x` of a row is `row[offset + x * step]`.
struct Samples<'a> {
    rows: &'a [&'a [u8]],
    offset: usize,
    step: usize,
}

impl Shot {
    pub fn new(picture: &Picture) -> Self {
        let rows: Vec<&[u8]> = picture.rows().collect();
        let (first, chroma) = rows.split_at(picture.size().height);
        let (u, v) = chroma.split_at(chroma.len() / 2);
        let at = |rows, offset, step| Samples { rows, offset, step };
        let (format, channels) = match picture.format() {
            Format::I420 | Format::I422 | Format::I444 => {
                (VideoFormat::I420, [at(first, 0, 1), at(u, 0, 1), at(v, 0, 1)])
            }
            Format::Nv12 => (VideoFormat::I420, [at(first, 0, 1), at(chroma, 0, 2), at(chroma, 1, 2)]),
            Format::Yuyv => (VideoFormat::I420, [at(first, 0, 2), at(first, 1, 4), at(first, 3, 4)]),
            Format::Grey => {
                (VideoFormat::I420, [at(first, 0, 1), at(&[&[NO_CHROMA]], 0, 1), at(&[&[NO_CHROMA]], 0, 1)])
            }
            Format::Rgb => (VideoFormat::Gbr, [at(first, 1, 3), at(first, 2, 3), at(first, 0, 3)]),
        };
        let size = fit(picture.size());
        let halved = Size { width: size.width / 2, height: size.height / 2 };
        let others = if format == VideoFormat::I420 { halved } else { size };
        let planes = [size, others, others];
        let mut bytes = Vec::with_capacity(planes.iter().map(|plane| stride(*plane) * plane.height).sum());
        for (channel, plane) in channels.iter().zip(planes) {
            channel.shrink_into(&mut bytes, plane);
        }
        if format == VideoFormat::I420 && picture.colour().range == Range::Full {
            // videoconvert changes the range only when it also changes the matrix.
            let (luma, chroma) = bytes.split_at_mut(stride(size) * size.height);
            limit_range(luma, 235);
            limit_range(chroma, 240);
        }
        Self { format, matrix: picture.colour().matrix, size, bytes }
    }
}

/// Maps 0..=255 to 16..=`highest`.
fn limit_range(samples: &mut [u8], highest: u16) {
    for sample in samples {
        *sample = 16 + ((u16::from(*sample) * (highest - 16) + 127) / 255) as u8;
    }
}

impl Samples<'_> {
    /// Averages four samples for each result. That is enough for a clip, and leaves most of a large picture unread.
    fn shrink_into(&self, bytes: &mut Vec<u8>, size: Size) {
        let width = (self.rows[0].len() - self.offset).div_ceil(self.step);
        let columns: Vec<_> = taps(width, size.width).map(|pair| pair.map(|x| self.offset + x * self.step)).collect();
        let mut sums = Vec::new();
        for [upper, lower] in taps(self.rows.len(), size.height).map(|pair| pair.map(|y| self.rows[y])) {
            sums.clear();
            sums.extend(upper.iter().zip(lower).map(|(&a, &b)| u16::from(a) + u16::from(b)));
            let (sums, end) = (sums.as_slice(), bytes.len() + stride(size));
            bytes.extend(columns.iter().map(|&[left, right]| ((sums[left] + sums[right] + 2) / 4) as u8));
            bytes.resize(end, 0);
        }
    }
}

/// For each of `cells` equal parts of `length`, the places a quarter and three quarters through it.
fn taps(length: usize, cells: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..cells).map(move |cell| [1, 3].map(|quarter| (4 * cell + quarter) * length / (4 * cells)))
}

fn stride(plane: Size) -> usize {
    plane.width.next_multiple_of(ROW_ALIGNMENT)
}

fn fit(Size { width, height }: Size) -> Size {
    let scale = (LARGEST.width as f64 / width as f64).min(LARGEST.height as f64 / height as f64).min(1.0);
    let side = |length: usize| ((length as f64 * scale).round() as usize & !1).max(SHORTEST_SIDE);
    Size { width: side(width), height: side(height) }
}
