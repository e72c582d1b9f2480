//! Choosing among the encodings, sizes and rates that a USB camera offers.

use v4l::{Device, FourCC, frameinterval::FrameIntervalEnum, framesize::FrameSizeEnum, video::Capture};

/// Enough to follow a person, and half the decoding of the usual 30.
pub(super) const FRAMES_PER_SECOND: u32 = 15;
const WIDTH: u32 = 1920;
const HEIGHT: u32 = 1080;

/// The cheapest to read comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Encoding {
    Nv12,
    Yuyv,
    Mjpeg,
}

impl Encoding {
    pub fn from_code(code: FourCC) -> Option<Self> {
        [Self::Nv12, Self::Yuyv, Self::Mjpeg].into_iter().find(|encoding| encoding.code() == code)
    }

    pub fn code(self) -> FourCC {
        FourCC::new(match self {
            Self::Nv12 => b"NV12",
            Self::Yuyv => b"YUYV",
            Self::Mjpeg => b"MJPG",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mode {
    pub encoding: Encoding,
    pub width: u32,
    pub height: u32,
    /// Raw pictures of a large size often fit through USB only a few times a second.
    slow: bool,
}

pub(super) fn offered(device: &Device) -> Vec<Mode> {
    let formats = device.enum_formats().unwrap_or_default();
    let modes_of = |encoding: Encoding| {
        let sizes = device.enum_framesizes(encoding.code()).unwrap_or_default().into_iter();
        let mut sizes: Vec<_> = sizes
            .map(|offer| match offer.size {
                FrameSizeEnum::Discrete(size) => (size.width, size.height),
                FrameSizeEnum::Stepwise(range) => (range.max_width.min(WIDTH), range.max_height.min(HEIGHT)),
            })
            .collect();
        if sizes.is_empty() {
            // A driver that lists no sizes still rounds a request to one that it has.
            sizes.push((WIDTH, HEIGHT));
        }
        let mode =
            move |(width, height)| Mode { encoding, width, height, slow: is_slow(device, encoding, width, height) };
        sizes.into_iter().map(mode)
    };
    formats.iter().filter_map(|format| Encoding::from_code(format.fourcc)).flat_map(modes_of).collect()
}

fn is_slow(device: &Device, encoding: Encoding, width: u32, height: u32) -> bool {
    let offers = device.enum_frameintervals(encoding.code(), width, height).unwrap_or_default();
    let rates = offers.into_iter().map(|offer| match offer.interval {
        FrameIntervalEnum::Discrete(seconds) => seconds,
        FrameIntervalEnum::Stepwise(range) => range.min,
    });
    let fastest = rates.map(|seconds| seconds.denominator.div_ceil(seconds.numerator.max(1))).max();
    fastest.is_some_and(|rate| rate < FRAMES_PER_SECOND)
}

/// The largest mode up to full HD that is fast enough, or else the nearest to that.
pub(super) fn best(modes: impl IntoIterator<Item = Mode>) -> Option<Mode> {
    let wanted = u64::from(WIDTH * HEIGHT);
    modes.into_iter().min_by_key(|mode| {
        let area = u64::from(mode.width) * u64::from(mode.height);
        (area > wanted, mode.slow, area.abs_diff(wanted), mode.encoding)
    })
}

#[cfg(test)]
mod tests {
    use super::{Encoding::*, *};

    #[test]
    fn modes_are_ranked_by_limit_speed_size_and_cost() {
        let ranked = [
            (Nv12, 1920, 1080, false),
            (Mjpeg, 1920, 1080, false),
            (Yuyv, 640, 480, false),
            (Yuyv, 1920, 1080, true),
            (Mjpeg, 2560, 1440, false),
            (Mjpeg, 3840, 2160, false),
        ]
        .map(|(encoding, width, height, slow)| Mode { encoding, width, height, slow });
        for first in 0..=ranked.len() {
            assert_eq!(best(ranked[first..].iter().rev().copied()), ranked.get(first).copied());
        }
    }
}
