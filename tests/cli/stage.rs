//! Composited video: a real yard and a real walker from the sample clip, with drawn props.

use std::sync::LazyLock;

use image::{Rgb, RgbImage, imageops};
use watchpost_capture::{Source, Video};
use watchpost_kernels::Cpu;
use watchpost_kernels::pixels::{Normalization, View};

use crate::sample;

/// The frame of the sample clip in which a woman in a dark coat is alone on the grass, and her box in it.
const WALKER: (usize, [u32; 4]) = (699, [95, 280, 62, 126]);

/// The yard with nobody in it, and the frame with the walker.
static SET: LazyLock<[RgbImage; 2]> = LazyLock::new(|| {
    let mut video = Video::open(&Source::parse(&sample("vtest.avi")).unwrap(), Default::default()).unwrap();
    let cpu = Cpu::from_env().unwrap();
    let frames = std::iter::from_fn(|| video.next_frame().unwrap()).skip(WALKER.0 % 50).step_by(50).map(|frame| {
        let size = frame.picture().size();
        let view = View::resized(size.into(), size);
        let values = cpu.resample(&frame.picture(), &view, Normalization::new([0.0; 3], [1.0 / 255.0; 3]));
        let pixel =
            |x, y| Rgb([0, 1, 2].map(|channel| values[(3 * y as usize + channel) * size.width + x as usize] as u8));
        RgbImage::from_fn(size.width as u32, size.height as u32, pixel)
    });
    let frames: Vec<RgbImage> = frames.collect();
    let median = |x, y, channel: usize| {
        let mut levels: Vec<u8> = frames.iter().map(|frame| frame[(x, y)][channel]).collect();
        *levels.select_nth_unstable(frames.len() / 2).1
    };
    [
        RgbImage::from_fn(768, 576, |x, y| Rgb([0, 1, 2].map(|channel| median(x, y, channel)))),
        frames[WALKER.0 / 50].clone(),
    ]
});

/// One frame, 768 by 576.
pub struct Stage(pub RgbImage);

impl Stage {
    pub fn yard() -> Self {
        Self(SET[0].clone())
    }

    /// Paints each pixel near `at` for which `colour`, given its offset, has one.
    fn draw(mut self, at: [i32; 2], reach: i32, colour: impl Fn(i32, i32) -> Option<[u8; 3]>) -> Self {
        for (x, y) in (-reach..reach).flat_map(|y| (-reach..reach).map(move |x| (x, y))) {
            if let (Some(pixel), Some(colour)) =
                (self.0.get_pixel_mut_checked((at[0] + x) as u32, (at[1] + y) as u32), colour(x, y))
            {
                pixel.0 = colour;
            }
        }
        self
    }

    /// With her feet at `at`.
    pub fn with_walker(self, at: [i32; 2]) -> Self {
        self.with_figure(at, |x, y| (x, y))
    }

    /// The same woman on her side, with her waist at `at`.
    pub fn with_fallen(self, at: [i32; 2]) -> Self {
        self.with_figure(at, |x, y| (y, x - 95))
    }

    fn with_figure(self, at: [i32; 2], turn: impl Fn(i32, i32) -> (i32, i32)) -> Self {
        let [left, top, width, height] = WALKER.1;
        self.draw(at, 200, |x, y| {
            let (x, y) = turn(x, y);
            let (x, y) =
                (u32::try_from(x * 2 / 3 + width as i32 / 2).ok()?, u32::try_from(y * 2 / 3 + height as i32).ok()?);
            let [empty, full] =
                [0, 1].map(|index| SET[index].get_pixel_checked(left + x, top + y).map(|pixel| pixel.0));
            let difference: u32 = empty?.iter().zip(full?).map(|(a, b)| u32::from(a.abs_diff(b))).sum();
            full.filter(|_| x < width && y < height && difference > 50)
        })
    }

    /// A taped cardboard box with a label, seen from above one corner.
    pub fn with_parcel(self, at: [i32; 2]) -> Self {
        self.draw(at, 70, |x, y| {
            let (below_top, lid) = (y + x.abs() / 2, (y + 22).abs() + x.abs() / 2 <= 22);
            let taped = (2 * (y + 22) - x).abs() < 7 || (x > 18 && x < 26 && !lid && below_top < 16);
            match () {
                () if x.abs() > 44 || !(lid || (0..48).contains(&below_top)) => None,
                () if taped && (lid || x > 0) => Some([222, 196, 150]),
                () if lid => Some([200, 158, 104]),
                () if (-34..-12).contains(&x) && (12..28).contains(&below_top) => {
                    Some(if below_top > 20 && x % 3 == 0 { [40; 3] } else { [235; 3] })
                }
                () => Some(if x < 0 { [172, 130, 80] } else { [138, 100, 60] }),
            }
        })
    }

    pub fn with_hose(self, at: [i32; 2]) -> Self {
        self.draw(at, 130, |x, y| {
            let (x, y) = (x as f32, 1.7 * y as f32);
            let across = (x.hypot(y) - 2.0 * y.atan2(x)).rem_euclid(4.0 * std::f32::consts::PI) - 5.0;
            let shade = 1.0 - (across / 6.0).powi(2);
            ((22.0..78.0).contains(&x.hypot(y)) && across.abs() < 5.0)
                .then(|| [40.0, 150.0, 70.0].map(|level| (level * shade) as u8))
        })
    }

    pub fn with_ball(self, at: [i32; 2]) -> Self {
        self.draw(at, 50, |x, y| {
            let shine = 1.0 - ((x + 14) as f32).hypot((y + 16) as f32) / 80.0;
            (x * x + y * y < 42 * 42)
                .then(|| [255.0 * shine.sqrt(), 150.0 * shine.powi(6), 150.0 * shine.powi(6)].map(|level| level as u8))
        })
    }

    pub fn map(mut self, change: impl Fn([f32; 3]) -> [f32; 3]) -> Self {
        self.0.pixels_mut().for_each(|pixel| pixel.0 = change(pixel.0.map(f32::from)).map(|level| level as u8));
        self
    }

    pub fn dimmed(self, gain: f32) -> Self {
        self.map(|pixel| pixel.map(|level| level * gain))
    }

    /// Grey, with grass brighter than stone.
    pub fn infrared(self) -> Self {
        self.map(|[red, green, blue]| [20.0 + 1.1 * green - 0.2 * red - 0.4 * blue; 3])
    }

    /// As through a cloth held against the lens.
    pub fn covered(self) -> Self {
        Self(imageops::resize(&imageops::thumbnail(&self.0, 3, 2), 768, 576, imageops::FilterType::CatmullRom))
    }
}

/// Where a walker who goes from `from` to `to` during `seconds` is at `time`, if she is on her way.
pub fn on_the_way(time: f32, seconds: [f32; 2], from: [i32; 2], to: [i32; 2]) -> Option<[i32; 2]> {
    let share = (time - seconds[0]) / (seconds[1] - seconds[0]);
    (0.0..=1.0)
        .contains(&share)
        .then(|| [0, 1].map(|axis| from[axis] + (share * (to[axis] - from[axis]) as f32) as i32))
}
