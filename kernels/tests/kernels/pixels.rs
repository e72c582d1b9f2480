use std::f64::consts::PI;

use proptest::prelude::*;
use proptest::sample::select;
use watchpost_kernels::pixels::{
    Colour, Format, Interpolation, Matrix, Normalization, Picture, Plane, Range, Rect, Size, View,
};

use crate::{assert_close, noise, on_every_isa, seeded};

const FORMATS: &[Format] =
    &[Format::Grey, Format::Rgb, Format::I420, Format::I422, Format::I444, Format::Nv12, Format::Yuyv];
/// Leaves levels as 0..=255.
const LEVELS: Normalization = Normalization::new([0.0; 3], [1.0 / 255.0; 3]);

/// Lays out `sample(channel, x, y)` as `format` does, with junk between the rows and none after the last.
fn planes(format: Format, size: Size, sample: impl Fn(usize, usize, usize) -> u8) -> Vec<(Vec<u8>, usize)> {
    let plane = |width: usize, height: usize, byte: &dyn Fn(usize, usize) -> u8| {
        let rows: Vec<Vec<u8>> = (0..height).map(|y| (0..width).map(|x| byte(x, y)).collect()).collect();
        (rows.join(&[255, 0, 255][..]), width + 3)
    };
    let Size { width, height } = size;
    let planar = |channel, width, height| plane(width, height, &|x, y| sample(channel, x, y));
    let three = |across, down| vec![planar(0, width, height), planar(1, across, down), planar(2, across, down)];
    let (across, down) = (width.div_ceil(2), height.div_ceil(2));
    let yuyv = |x: usize, y| if x.is_multiple_of(2) { sample(0, x / 2, y) } else { sample(1 + x % 4 / 2, x / 4, y) };
    match format {
        Format::Grey => vec![planar(0, width, height)],
        Format::Rgb => vec![plane(3 * width, height, &|x, y| sample(x % 3, x / 3, y))],
        Format::I420 => three(across, down),
        Format::I422 => three(across, height),
        Format::I444 => three(width, height),
        Format::Nv12 => vec![planar(0, width, height), plane(2 * across, down, &|x, y| sample(1 + x % 2, x / 2, y))],
        Format::Yuyv => vec![plane(4 * across, height, &yuyv)],
    }
}

fn render(
    format: Format,
    colour: Colour,
    size: Size,
    view: &View,
    sample: impl Fn(usize, usize, usize) -> u8,
) -> Vec<f32> {
    let owned = planes(format, size, sample);
    let planes: Vec<Plane> = owned.iter().map(|(bytes, stride)| Plane { bytes, stride: *stride }).collect();
    let picture = Picture::new(format, colour, size, &planes).unwrap();
    on_every_isa(|cpu| cpu.resample(&picture, view, LEVELS))
}

/// Resizes the part of `line` from `start` to `end` to each of `lengths` in turn.
fn resize(kind: Interpolation, line: &[f64], start: f64, end: f64, lengths: &[usize]) -> Vec<f64> {
    let Some((&length, later)) = lengths.split_first() else { return line.to_vec() };
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
    let scale = (end - start) / length as f64;
    let output = |index| {
        let weight = |at: usize| {
            let distance = (at as f64 + 0.5 - start - (index as f64 + 0.5) * scale) / scale.max(1.0);
            match (kind, distance.abs()) {
                (Interpolation::Lanczos3, x @ ..3.0) => sinc(x) * sinc(x / 3.0),
                (Interpolation::Bicubic, x @ ..1.0) => 1.0 - 2.5 * x.powi(2) + 1.5 * x.powi(3),
                (Interpolation::Bicubic, x @ ..2.0) => -0.5 * (x - 1.0) * (x - 2.0).powi(2),
                _ => 0.0,
            }
        };
        let inside = start as usize..end.ceil() as usize;
        inside.clone().map(|at| weight(at) * line[at]).sum::<f64>() / inside.map(weight).sum::<f64>()
    };
    resize(kind, &(0..length).map(output).collect::<Vec<_>>(), 0.0, length as f64, later)
}

fn size(most: usize) -> impl Strategy<Value = Size> {
    (1..most, 1..most).prop_map(|(width, height)| Size { width, height })
}

fn inside(Size { width, height }: Size) -> impl Strategy<Value = Rect> {
    let corner = (0..width, 0..height);
    corner.prop_flat_map(move |(x, y)| {
        (1..=width - x, 1..=height - y).prop_map(move |(width, height)| Rect { x, y, width, height })
    })
}

fn scene() -> impl Strategy<Value = (Size, View)> {
    (size(90), prop::collection::vec(size(70), 1..4), any::<bool>()).prop_flat_map(|(size, sizes, whole)| {
        let last = sizes[sizes.len() - 1];
        (inside(size), inside(last)).prop_map(move |parts| {
            let (crop, window) = if whole { (size.into(), last.into()) } else { parts };
            (size, View { crop, sizes: sizes.clone(), window, interpolation: Interpolation::Lanczos3 })
        })
    })
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn one_pass_equals_each_step_in_turn(format in select(FORMATS), (size, view) in scene(), interpolation in select(&[Interpolation::Lanczos3, Interpolation::Bicubic][..]), seed: u64) {
        let view = View { interpolation, ..view };
        let values = noise(seed, 3 * 92 * 92);
        let sample = |channel: usize, x: usize, y: usize| (128.0 + 200.0 * values[(channel * 92 + y) * 92 + x]) as u8;
        let View { crop, sizes, window, .. } = &view;
        let (widths, heights): (Vec<_>, Vec<_>) = sizes.iter().map(|size| (size.width, size.height)).unzip();
        let channel = |channel| -> Vec<Vec<f64>> {
            let (across, down) = match format {
                Format::I420 | Format::Nv12 if channel > 0 => (2.0, 2.0),
                Format::I422 | Format::Yuyv if channel > 0 => (2.0, 1.0),
                _ => (1.0, 1.0),
            };
            let row = |y| (0..size.width).map(|x| sample(channel, x, y).into()).collect::<Vec<_>>();
            let narrow = |y| resize(interpolation, &row(y), crop.x as f64 / across, (crop.x + crop.width) as f64 / across, &widths);
            let rows: Vec<_> = (0..size.height).map(narrow).collect();
            let column = |x: usize| rows.iter().map(|row| row[x]).collect::<Vec<_>>();
            (0..rows[0].len()).map(|x| resize(interpolation, &column(x), crop.y as f64 / down, (crop.y + crop.height) as f64 / down, &heights)).collect()
        };
        let channels = [0, 1, 2].map(channel);
        let mut expected = Vec::new();
        for (y, colour) in (window.y..window.y + window.height).flat_map(|y| [(y, 0), (y, 1), (y, 2)]) {
            expected.extend((window.x..window.x + window.width).map(|x| {
                let [luma, u, v] = [0, 1, 2].map(|channel| channels[channel][x][y]);
                let (cb, cr) = (u - 128.0, v - 128.0);
                let rgb = match format {
                    Format::Grey => [luma; 3],
                    Format::Rgb => [luma, u, v],
                    _ => [luma + 1.402 * cr, luma - 0.344_136 * cb - 0.714_136 * cr, luma + 1.772 * cb],
                };
                rgb[colour].clamp(0.0, 255.0)
            }));
        }
        assert_close(&render(format, Colour::JPEG, size, &view, sample), &expected, 0.02);
    }
}

#[test]
fn the_standards_colour_bars_come_out_right() {
    let size = Size { width: 2, height: 2 };
    let one = Size { width: 1, height: 1 };
    let view = View::resized(size.into(), one);
    let (red, green, white) = ([255.0, 0.0, 0.0], [0.0, 255.0, 0.0], [255.0; 3]);
    for (format, matrix, range, samples, expected) in [
        (Format::Nv12, Matrix::Bt601, Range::Limited, [81, 90, 240], red),
        (Format::Yuyv, Matrix::Bt601, Range::Limited, [145, 54, 34], green),
        (Format::I420, Matrix::Bt709, Range::Limited, [63, 102, 240], red),
        (Format::I420, Matrix::Bt709, Range::Limited, [173, 42, 26], green),
        (Format::I420, Matrix::Bt709, Range::Full, [182, 30, 12], green),
        (Format::Grey, Matrix::Bt709, Range::Limited, [235, 0, 0], white),
        (Format::Grey, Matrix::Bt709, Range::Limited, [16, 0, 0], [0.0; 3]),
    ] {
        assert_close(
            &render(format, Colour { matrix, range }, size, &view, |channel, _, _| samples[channel]),
            &expected,
            1.5,
        );
    }
}

#[test]
fn planes_that_are_too_short_are_refused() {
    let (size, bytes) = (Size { width: 4, height: 4 }, [0; 16]);
    let grey = |size, bytes, stride| Picture::new(Format::Grey, Colour::JPEG, size, &[Plane { bytes, stride }]).is_ok();
    assert!(grey(size, &bytes, 4));
    assert!(!grey(size, &bytes[1..], 4) && !grey(size, &bytes, 3) && !grey(size, &bytes, usize::MAX));
    assert!(!grey(Size { width: 0, height: 4 }, &bytes, 4));
    assert!(Picture::new(Format::Nv12, Colour::JPEG, size, &[Plane { bytes: &bytes, stride: 4 }]).is_err());
}
