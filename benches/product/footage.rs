//! A yard with sensor noise, which a walker crosses at known times.

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;

use image::{RgbImage, imageops};
use watchpost_capture::testing::render;

use crate::scratch;
use crate::stage::{Stage, on_the_way};

const CROSSING_S: f32 = 5.0;
/// Half the walker's width.
const REACH: i32 = 46;

pub struct Film<'a> {
    pub size: [u32; 2],
    pub rate: u32,
    pub kilobits: u32,
    pub seconds: u32,
    /// When the walker's first pixels come into view.
    pub entrances: &'a [f32],
    /// Gives other light, noise and paths, so that no two films share a frame.
    pub seed: u32,
}

impl Film<'_> {
    pub const SUB_STREAM: Self =
        Self { size: [640, 360], rate: 10, kilobits: 800, seconds: 0, entrances: &[], seed: 0 };

    fn frame(&self, index: u32, walker: Option<[i32; 2]>) -> RgbImage {
        let state = Cell::new(index ^ self.seed << 20);
        let noise = || {
            state.set(state.get().wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
            (state.get() >> 29) as f32 - 3.5
        };
        let stage = walker.into_iter().fold(Stage::yard(), Stage::with_walker).dimmed(1.0 - 0.04 * self.seed as f32);
        imageops::crop_imm(&stage.map(|pixel| pixel.map(|level| level + noise())).0, 0, 144, 768, 432).to_image()
    }

    fn walker(&self, time: f32) -> Option<[i32; 2]> {
        (self.seed as i32..).zip(self.entrances).find_map(|(number, &entrance)| {
            let mut ends = [[-REACH, 350 + number * 67 % 220], [768 + REACH, 350 + number * 131 % 220]];
            ends.rotate_left(number as usize % 2);
            on_the_way(time, [entrance, entrance + CROSSING_S], ends[0], ends[1])
        })
    }

    /// H.264 in Matroska. It is made only if there is none of this `name`.
    pub fn file(&self, name: &str) -> PathBuf {
        const EMPTY_FRAMES: u32 = 13;
        let (path, folder) = (scratch(&format!("{name}.mkv")), tempfile::tempdir_in(scratch("")).unwrap());
        if path.exists() {
            return path;
        }
        let numbered = |index: u32| folder.path().join(format!("{index}.jpg"));
        for index in 0..self.seconds * self.rate {
            match self.walker(index as f32 / self.rate as f32) {
                None if index >= EMPTY_FRAMES => {
                    fs::hard_link(numbered(index % EMPTY_FRAMES), numbered(index)).unwrap()
                }
                walker => self.frame(index, walker).save(numbered(index)).unwrap(),
            }
        }
        let (Self { size: [width, height], rate, kilobits, .. }, draft) = (self, folder.path().join("draft"));
        let description = format!(
            "multifilesrc location=\"{}/%d.jpg\" caps=image/jpeg,width=768,height=432,framerate={rate}/1 ! jpegdec \
             ! videoconvert ! videoscale ! video/x-raw,format=I420,width={width},height={height} \
             ! x264enc speed-preset=superfast bframes=0 bitrate={kilobits} key-int-max={} ! h264parse ! matroskamux",
            folder.path().display(),
            2 * rate,
        );
        render(&description, &draft);
        fs::rename(draft, &path).unwrap();
        path
    }
}

/// A JPEG of the walker in the yard, cut to the shape of `size`. Each `number` puts her elsewhere.
pub fn still(size @ [width, height]: [u32; 2], number: i32) -> String {
    let path = scratch(&format!("{width}x{height}-{number}.jpg"));
    if !path.exists() {
        let stage = image::DynamicImage::from(Stage::yard().with_walker([330 + 6 * number, 420]).0);
        stage.resize_to_fill(size[0], size[1], imageops::FilterType::Triangle).save(&path).unwrap();
    }
    path.display().to_string()
}
