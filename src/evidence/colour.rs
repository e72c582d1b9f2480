//! Checks a colour that the model named against the pixels.

use watchpost_kernels::Cpu;
use watchpost_kernels::pixels::{Normalization, Picture, Size, View};

use crate::geometry::Region;

const SAMPLES: Size = Size { width: 16, height: 16 };

struct Sample {
    /// In degrees, with red at 0.
    hue: f32,
    /// The brightest channel less the darkest, and the brightest, from 0 to 1.
    chroma: f32,
    value: f32,
}

impl Sample {
    fn new([red, green, blue]: [f32; 3]) -> Self {
        let (value, hue) =
            (red.max(green).max(blue), f32::atan2(3f32.sqrt() * (green - blue), 2.0 * red - green - blue));
        Self { hue: hue.to_degrees().rem_euclid(360.0), chroma: value - red.min(green).min(blue), value }
    }

    fn is_coloured(&self) -> bool {
        self.chroma > 0.08 && self.chroma > 0.25 * self.value
    }

    fn is(&self, colour: &str) -> bool {
        let hue = |from: f32, to: f32| self.is_coloured() && (self.hue - from).rem_euclid(360.0) <= to - from;
        match colour {
            "black" => self.value < 0.3 && self.chroma < 0.15,
            "white" => self.value > 0.65 && !self.is_coloured(),
            "grey" => (0.3..0.8).contains(&self.value) && !self.is_coloured(),
            "red" => hue(-25.0, 15.0),
            "orange" => hue(10.0, 42.0) && self.value > 0.55,
            "brown" => hue(10.0, 45.0) && self.value < 0.6,
            "yellow" => hue(40.0, 72.0),
            "green" => hue(72.0, 170.0),
            "blue" => hue(180.0, 250.0),
            "purple" => hue(250.0, 320.0),
            "pink" => hue(300.0, 360.0) && self.value > 0.55,
            _ => false,
        }
    }
}

fn samples(cpu: &Cpu, picture: &Picture, region: Region) -> Vec<Sample> {
    let view = View::resized(region.pixels(picture.size()), SAMPLES);
    let values = cpu.resample(picture, &view, Normalization::new([0.0; 3], [1.0; 3]));
    let pixel = |row: &[f32], x: usize| Sample::new([0, 1, 2].map(|channel| row[channel * SAMPLES.width + x]));
    values.chunks(3 * SAMPLES.width).flat_map(|row| (0..SAMPLES.width).map(move |x| pixel(row, x))).collect()
}

/// False under infrared light, which is grey or all of one tint, and makes a black coat white.
pub fn has_colour(cpu: &Cpu, picture: &Picture) -> bool {
    let samples = samples(cpu, picture, Region::WHOLE);
    let tints = || samples.iter().map(|sample| (sample.hue.to_radians().sin_cos(), sample.chroma));
    let strength: f32 = tints().map(|(_, chroma)| chroma).sum();
    let (x, y) = tints().fold((0.0, 0.0), |(x, y), ((sine, cosine), chroma)| (x + cosine * chroma, y + sine * chroma));
    strength > 0.025 * samples.len() as f32 && f32::hypot(x, y) < 0.98 * strength
}

pub fn share_of_colour(cpu: &Cpu, picture: &Picture, region: Region, colour: &str) -> f32 {
    samples(cpu, picture, region).iter().filter(|sample| sample.is(colour)).count() as f32 / SAMPLES.area() as f32
}

#[cfg(test)]
mod tests {
    use watchpost_kernels::Isa;
    use watchpost_kernels::pixels::{Colour, Format, Plane};

    use super::*;

    #[test]
    fn colours_are_found_where_they_are_and_a_tint_is_none() {
        let cpu = Cpu::new(Isa::REFERENCE, 1);
        let judge = |left: [u8; 3], right: [u8; 3]| {
            let bytes = [[left; 16], [right; 16]].concat().concat().repeat(32);
            let planes = [Plane { bytes: &bytes, stride: 96 }];
            let picture = Picture::new(Format::Rgb, Colour::JPEG, Size { width: 32, height: 32 }, &planes).unwrap();
            let share = |colour| share_of_colour(&cpu, &picture, Region::new([0.0, 0.0, 0.5, 1.0]), colour);
            (has_colour(&cpu, &picture), [share("red"), share("blue"), share("black")])
        };
        assert_eq!(judge([200, 30, 40], [60, 140, 50]), (true, [1.0, 0.0, 0.0]));
        assert_eq!(judge([20, 20, 20], [200, 200, 200]), (false, [0.0, 0.0, 1.0]));
        assert!(!judge([120, 40, 110], [240, 80, 220]).0);
    }
}
