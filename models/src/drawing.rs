//! Pictures that are made rather than shipped, in whole numbers so that every machine makes the same ones.

use std::array::from_fn;

use watchpost_kernels::pixels::{Colour, Format, Picture, Plane, Size};

use crate::{Detail, Image};

pub type Rgb = [u8; 3];

pub struct Drawing(Vec<Rgb>);

/// Scrambles a number, as SplitMix64 does.
fn scramble(number: u64) -> u64 {
    let number = number.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let number = (number ^ number >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let number = (number ^ number >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    number ^ number >> 31
}

impl Drawing {
    pub const SIDE: usize = 512;

    /// `pixel` takes a column and a row.
    pub fn new(pixel: impl Fn(usize, usize) -> Rgb) -> Self {
        Self((0..Self::SIDE * Self::SIDE).map(|at| pixel(at % Self::SIDE, at / Self::SIDE)).collect())
    }

    /// Shaded, grainy shapes of all sizes that hide one another, which is how outdoor scenes are to a statistician.
    pub fn clutter(seed: u64) -> Self {
        let mut count = seed << 32;
        let mut below = |limit: usize| {
            count += 1;
            (scramble(count) % limit as u64) as isize
        };
        let (side, tint, light) = (Self::SIDE as isize, below(90), 90 + below(150));
        let mut drawing =
            Self::new(|_, y| [150, 170, 200].map(|level| (level * light as usize * (700 - y) / 168_000) as u8));
        for shape in 0..4 + below(20).pow(2) {
            let reach = 12 + 900 / (4 + shape);
            let (centre, radii) = ([below(Self::SIDE), below(Self::SIDE)], [0; 2].map(|_| 2 + below(reach as usize)));
            let (grey, slope, grain, round) = (below(light as usize), below(80) - 40, 1 + below(50), below(3) > 0);
            let colour: [isize; 3] = from_fn(|_| grey + below(tint as usize + 1) - tint / 2);
            let span = |axis: usize| (centre[axis] - radii[axis]).max(0)..(centre[axis] + radii[axis]).min(side);
            for (x, y) in span(1).flat_map(|y| span(0).map(move |x| (x, y))) {
                let (across, down) = (100 * (x - centre[0]) / radii[0], 100 * (y - centre[1]) / radii[1]);
                if !round || across * across + down * down < 10_000 {
                    let shade = slope * (across + down) / 200 + below(grain as usize) - grain / 2;
                    drawing.0[(y * side + x) as usize] = colour.map(|level| (level + shade).clamp(0, 255) as u8);
                }
            }
        }
        drawing
    }

    pub fn image(&self) -> Image<'_> {
        let (size, plane) = (
            Size { width: Self::SIDE, height: Self::SIDE },
            Plane { bytes: self.0.as_flattened(), stride: 3 * Self::SIDE },
        );
        Image::whole(Picture::new(Format::Rgb, Colour::JPEG, size, &[plane]).expect("it has every pixel"), Detail::Low)
    }
}
