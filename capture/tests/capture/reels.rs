use std::{fs, thread, time::Duration};

use watchpost_capture::{Fault, Frame, Reel};
use watchpost_kernels::pixels::{Colour, Format, Picture, Plane, Size};

use crate::play;

/// Pushes a picture that is red on its left half and black on its right. The grey one has red's brightness.
fn push(reel: &mut Reel, format: Format, (width, height): (usize, usize), time_ms: u64) {
    let plane = |across: usize, down: usize, left: &[u8], right: &[u8]| {
        let cells = width.div_ceil(across);
        let mut row = [left.repeat(cells / 2), right.repeat(cells - cells / 2)].concat();
        row.extend([255; 3]);
        (row.repeat(height.div_ceil(down)), row.len())
    };
    let luma = plane(1, 1, &[76], &[0]);
    let planar =
        |across, down| vec![luma.clone(), plane(across, down, &[85], &[128]), plane(across, down, &[255], &[128])];
    let planes = match format {
        Format::Grey => vec![luma],
        Format::Rgb => vec![plane(1, 1, &[255, 0, 0], &[0; 3])],
        Format::I420 => planar(2, 2),
        Format::I422 => planar(2, 1),
        Format::I444 => planar(1, 1),
        Format::Nv12 => vec![luma, plane(2, 2, &[85, 255], &[128; 2])],
        Format::Yuyv => vec![plane(2, 1, &[76, 85, 76, 255], &[0, 128, 0, 128])],
    };
    let planes: Vec<_> = planes.iter().map(|(bytes, stride)| Plane { bytes, stride: *stride }).collect();
    let picture = Picture::new(format, Colour::JPEG, Size { width, height }, &planes).unwrap();
    reel.push(&picture, Duration::from_millis(time_ms));
}

fn replay(reel: Reel) -> Vec<Frame> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("clip").with_extension(Reel::EXTENSION);
    fs::write(&path, thread::spawn(|| reel.encode()).join().unwrap().unwrap()).unwrap();
    let (frames, error) = play(path.to_str().unwrap());
    assert!(error.is_none(), "{error:?}");
    frames
}

/// Checks Y, U and V halfway down an I420 frame, at some eighths of its width.
#[track_caller]
fn assert_colour(frame: &Frame, eighths: usize, expected: [u8; 3]) {
    let (rows, height): (Vec<_>, _) = (frame.picture().rows().collect(), frame.picture().size().height);
    let found = [2, 5, 7].map(|quarters| rows[height * quarters / 4]).map(|row| row[row.len() * eighths / 8]);
    assert!(found.iter().zip(expected).all(|(found, expected)| found.abs_diff(expected) < 8), "{frame:?} {found:?}");
}

const RED: [u8; 3] = [81, 90, 240];
const BLACK: [u8; 3] = [16, 128, 128];

#[test]
fn every_format_keeps_its_colours_and_times() {
    use Format::*;
    let pushed = [(Grey, 0), (Rgb, 200), (I420, 400), (I422, 1500), (I444, 1600), (Nv12, 1800), (Yuyv, 2000)];
    let mut reel = Reel::default();
    for (format, time_ms) in pushed {
        push(&mut reel, format, (1283, 721), 90_000 + time_ms);
    }
    let frames = replay(reel);
    assert_eq!(frames.len(), pushed.len());
    for (frame, (format, time_ms)) in frames.iter().zip(pushed) {
        assert_eq!(frame.picture().size(), Size { width: 640, height: 360 });
        assert_eq!(frame.time(), Duration::from_millis(time_ms));
        assert_colour(frame, 2, if format == Grey { [81, 128, 128] } else { RED });
        assert_colour(frame, 6, BLACK);
    }
}

#[test]
fn a_change_of_shape_gets_borders() {
    let mut reel = Reel::default();
    push(&mut reel, Format::I420, (240, 240), 0);
    push(&mut reel, Format::I420, (1920, 1080), 200);
    let frames = replay(reel);
    assert_eq!(frames.iter().map(|frame| frame.picture().size().width).collect::<Vec<_>>(), [640, 640]);
    assert_colour(&frames[0], 1, BLACK);
    assert_colour(&frames[0], 3, RED);
    assert_colour(&frames[1], 1, RED);
}

#[test]
fn one_picture_of_any_size_makes_a_clip() {
    for (size, (width, height)) in [((1, 1), (16, 16)), ((323, 243), (322, 242)), ((3, 5000), (16, 1280))] {
        for format in [Format::Yuyv, Format::Rgb] {
            let mut reel = Reel::default();
            push(&mut reel, format, size, 0);
            assert_eq!(replay(reel)[0].picture().size(), Size { width, height });
        }
    }
    assert!(matches!(Reel::default().encode(), Err(Fault::EmptyReel)));
}

#[test]
fn old_and_overtaken_pictures_are_forgotten() {
    let mut reel = Reel::default();
    for time_ms in [0, 1000, 2000, 3000, 5000, 4000, 4000] {
        push(&mut reel, Format::Grey, (32, 32), time_ms);
    }
    assert_eq!(reel.span(), Duration::from_secs(4));
    reel.keep_last(Duration::from_millis(2500));
    assert_eq!(replay(reel).iter().map(|frame| frame.time().as_secs()).collect::<Vec<_>>(), [0, 1, 2]);
}
