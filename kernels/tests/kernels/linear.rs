use proptest::prelude::*;
use proptest::sample::select;
use watchpost_kernels::pixels::Size;
use watchpost_kernels::{Activation, Cpu, HalfMatrix, Input, Isa, Linear, Matrix, Norm, Weights, Window};

use crate::{assert_close, dot, noise, on_every_isa, seeded, widen};

const ROWS: &[usize] = &[0, 1, 2, 5, 6, 7, 13];
const INPUTS: &[usize] = &[1, 15, 16, 63, 64, 65, 128, 200, 320, 448];
const OUTPUTS: &[usize] = &[1, 15, 17, 32, 33, 64, 65, 130];

fn normalize(row: &[f32], norm: Option<Norm>) -> Vec<f64> {
    let (row, count) = (widen(row), row.len() as f64);
    let Some(Norm { gain, bias, epsilon }) = norm else { return row };
    let mean = if bias.is_some() { row.iter().sum::<f64>() / count } else { 0.0 };
    let deviation = (row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count + f64::from(epsilon)).sqrt();
    let scaled = |(at, x): (usize, &f64)| (x - mean) / deviation * f64::from(gain[at]);
    row.iter().enumerate().map(|item| scaled(item) + bias.map_or(0.0, |bias| bias[item.0].into())).collect()
}

fn products(input: &[f32], weights: &[f32], inputs: usize, norm: Option<Norm>) -> Vec<f64> {
    let rows = input.chunks(inputs).map(|row| normalize(row, norm));
    rows.flat_map(|row| weights.chunks(inputs).map(move |column| dot(row.clone(), column))).collect()
}

/// Rounding noise is about 1.5% of a typical product. This is five times that.
fn tolerance(input: &[f32], inputs: usize, norm: Option<Norm>) -> f64 {
    let length = |row| normalize(row, norm).iter().map(|x| x * x).sum::<f64>().sqrt();
    0.075 * 0.58 * input.chunks(inputs).map(length).fold(1e-12, f64::max)
}

fn run(weights: &[f32], inputs: usize, layer: impl Fn(&Cpu, Linear) -> Vec<f32>) -> Vec<f32> {
    let outputs = weights.len() / inputs;
    let (_, result) = on_every_isa(|cpu| {
        let packed = cpu.pack(weights, inputs, None);
        let weights = Weights::Int8(Matrix::from_bytes(packed.bytes(), outputs, inputs).unwrap());
        (
            packed.bytes().to_vec(),
            layer(cpu, Linear { input: Input::Rows, weights, bias: None, activation: Activation::None }),
        )
    });
    result
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn products_hold_at_any_magnitude_and_with_outliers(
        (rows, inputs, outputs) in (select(ROWS), select(INPUTS), select(OUTPUTS)),
        magnitude in select(&[0.0f32, 1e-8, 1.0, 1e12][..]),
        outlier in select(&[1.0f32, 1e4][..]),
        seed: u64,
    ) {
        let mut input: Vec<f32> = noise(seed, rows * inputs).iter().map(|x| x * magnitude).collect();
        input.iter_mut().step_by(inputs).for_each(|x| *x *= outlier);
        let weights = noise(!seed, outputs * inputs);
        let found = run(&weights, inputs, |cpu, layer| cpu.linear(&layer, &input));
        assert_close(&found, &products(&input, &weights, inputs, None), tolerance(&input, inputs, None));
    }

    #[test]
    fn chosen_columns_are_those_of_the_whole_and_cost_only_their_strips(
        rows in select(ROWS), columns in prop::collection::vec(0..300usize, 0..4), seed: u64,
    ) {
        let (input, weights) = (noise(seed, rows * 70), noise(!seed, 300 * 70));
        let whole = run(&weights, 70, |cpu, layer| cpu.linear(&layer, &input));
        let chosen = run(&weights, 70, |cpu, layer| {
            let found = cpu.linear_at(&layer, &input, &columns);
            let strips: std::collections::BTreeSet<usize> = columns.iter().map(|column| column / 64).collect();
            assert_eq!(cpu.operations(), (2 * rows * 70 * 64 * strips.len()) as u64);
            found
        });
        let expected = whole.chunks(300).flat_map(|row| columns.iter().map(|&column| row[column]));
        prop_assert_eq!(chosen, expected.collect::<Vec<_>>());
    }

    #[test]
    fn norm_bias_and_residual_are_fused(
        (rows, inputs, outputs) in (select(ROWS), select(INPUTS), select(OUTPUTS)), centred: bool, seed: u64,
    ) {
        let input: Vec<f32> = noise(seed, rows * inputs).iter().map(|x| 3.0 * x + 2.0).collect();
        let (weights, bias, residual) = (noise(!seed, outputs * inputs), noise(1, outputs), noise(2, rows * outputs));
        let (gain, shift) = (noise(3, inputs), noise(4, inputs));
        let norm = Norm { gain: &gain, bias: centred.then_some(&shift), epsilon: 1e-5 };
        let normalized: Vec<f64> = input.chunks(inputs).flat_map(|row| normalize(row, Some(norm))).collect();
        assert_close(&on_every_isa(|cpu| cpu.norm(&norm, &input)), &normalized, 1e-4);

        let found = run(&weights, inputs, |cpu, layer| {
            let mut sum = residual.clone();
            cpu.linear_into(&Linear { input: Input::Normalized(norm), bias: Some(&bias), ..layer }, &input, &mut sum);
            sum
        });
        let mut expected = products(&input, &weights, inputs, Some(norm));
        expected.iter_mut().enumerate().for_each(|(at, x)| *x += f64::from(bias[at % outputs] + residual[at]));
        assert_close(&found, &expected, tolerance(&input, inputs, Some(norm)));
    }

    #[test]
    fn activations_follow_their_formulas(
        (rows, inputs, outputs) in (select(ROWS), select(INPUTS), select(OUTPUTS)),
        magnitude in select(&[0.3f32, 1e3][..]),
        seed: u64,
    ) {
        let input: Vec<f32> = noise(seed, rows * inputs).iter().map(|x| x * magnitude).collect();
        let (gate, up) = (noise(!seed, outputs * inputs), noise(seed ^ 1, outputs * inputs));
        let with = |weights: &[f32], activation| run(weights, inputs, |cpu, layer| cpu.linear(&Linear { activation, ..layer }, &input));
        let (gates, ups) = (widen(&with(&gate, Activation::None)), with(&up, Activation::None));
        let relative = |expected: &[f64]| 1e-5 * expected.iter().fold(1.0, |most, x| x.abs().max(most));

        let gelu: Vec<f64> = gates.iter().map(|x| 0.5 * x * (1.0 + (0.797_884_56 * (x + 0.044_715 * x.powi(3))).tanh())).collect();
        assert_close(&with(&gate, Activation::Gelu), &gelu, relative(&gelu));
        let swiglu: Vec<f64> = gates.iter().zip(ups).map(|(x, up)| x / (1.0 + (-x).exp()) * f64::from(up)).collect();
        let found = with(&Matrix::interleave(&gate, &up, inputs), Activation::SwiGlu { width: outputs });
        assert_close(&found, &swiglu, relative(&swiglu));
    }

    #[test]
    fn windows_convolve_and_pool(
        (width, height, channels) in (1..12usize, 1..12usize, select(&[1usize, 3, 17][..])),
        (side, stride) in (select(&[1usize, 3, 7][..]), 1..3usize),
        seed: u64,
    ) {
        let (window, inputs) = (Window { image: Size { width, height }, side, stride }, side * side * channels);
        let (image, weights) = (noise(seed, width * height * channels), noise(!seed, 5 * inputs));
        let under = |padding: f32| {
            let mut rows = Vec::new();
            for (y, x) in (0..height).step_by(stride).flat_map(|y| (0..width).step_by(stride).map(move |x| (y, x))) {
                for (cell, channel) in (0..inputs).map(|at| (at / channels, at % channels)) {
                    let (y, x) = ((y + cell / side).wrapping_sub(side / 2), (x + cell % side).wrapping_sub(side / 2));
                    rows.push(if y < height && x < width { image[(y * width + x) * channels + channel] } else { padding });
                }
            }
            rows
        };
        let plain = run(&weights, inputs, |cpu, layer| cpu.linear(&layer, &under(0.0)));
        let found = run(&weights, inputs, |cpu, layer| {
            let mut sum = vec![0.25; plain.len()];
            cpu.linear_into(&Linear { input: Input::Windows(window), activation: Activation::Relu, ..layer }, &image, &mut sum);
            sum
        });
        prop_assert_eq!(found, plain.iter().map(|value| (value + 0.25).max(0.0)).collect::<Vec<_>>());

        let peak = |row: &[f32], channel| row.iter().skip(channel).step_by(channels).copied().fold(-2.0, f32::max);
        let peaks: Vec<f32> = under(-2.0).chunks(inputs).flat_map(|row| (0..channels).map(move |channel| peak(row, channel))).collect();
        prop_assert_eq!(on_every_isa(|cpu| cpu.max_pool(window, &image)), peaks);
    }

    #[test]
    fn half_precision_products_hold(
        (rows, inputs, outputs) in (select(&[0usize, 1, 6, 7, 49][..]), select(INPUTS), select(OUTPUTS)), seed: u64,
    ) {
        let (input, weights) = (noise(seed, rows * inputs), noise(!seed, outputs * inputs));
        let packed = HalfMatrix::pack(&weights, inputs);
        let found = on_every_isa(|cpu| {
            let mut sum = vec![1.0; rows * outputs];
            cpu.half_linear_into(&HalfMatrix::from_bytes(packed.bytes(), outputs, inputs).unwrap(), &input, &mut sum);
            sum
        });
        let expected: Vec<f64> = products(&input, &weights, inputs, None).iter().map(|x| x + 1.0).collect();
        assert_close(&found, &expected, 1e-2);
    }
}

#[test]
fn a_row_gives_the_same_result_alone_as_in_a_batch_of_several_tasks() {
    let (rows, inputs) = (500, 70);
    let (input, weights) = (noise(1, rows * inputs), noise(2, 65 * inputs));
    let together = run(&weights, inputs, |cpu, layer| cpu.linear(&layer, &input));
    let alone =
        run(&weights, inputs, |cpu, layer| input.chunks(inputs).flat_map(|row| cpu.linear(&layer, row)).collect());
    assert_eq!(together, alone);
}

#[test]
fn knowing_the_loud_inputs_cuts_the_noise() {
    let (inputs, weights) = (320, noise(2, 64 * 320));
    let peaks: Vec<f32> = (0..inputs).map(|input| if input % 100 == 7 { 50.0 } else { 1.0 }).collect();
    let input: Vec<f32> = noise(1, 8 * inputs).iter().zip(peaks.iter().cycle()).map(|(x, peak)| x * peak).collect();
    let error = |peaks: Option<&[f32]>| {
        let found = on_every_isa(|cpu| {
            let packed = cpu.pack(&weights, inputs, peaks);
            let weights = Weights::Int8(Matrix::from_bytes(packed.bytes(), 64, inputs).unwrap());
            cpu.linear(&Linear { input: Input::Rows, weights, bias: None, activation: Activation::None }, &input)
        });
        products(&input, &weights, inputs, None).iter().zip(widen(&found)).map(|(a, b)| (a - b).abs()).sum::<f64>()
    };
    assert!(error(Some(&peaks)) < 0.5 * error(None));
    assert!(error(Some(&[0.0; 320])) < 1.2 * error(None));
}

#[test]
fn values_that_are_not_finite_stay_in_their_row() {
    let (inputs, weights) = (64, noise(2, 64 * 64));
    for isa in Isa::available() {
        let cpu = Cpu::new(isa, 2);
        let packed = cpu.pack(&weights, inputs, None);
        let weights = Weights::Int8(Matrix::from_bytes(packed.bytes(), 64, inputs).unwrap());
        let layer = Linear { input: Input::Rows, weights, bias: None, activation: Activation::Gelu };
        let mut input = noise(1, 4 * inputs);
        let clean = cpu.linear(&layer, &input);
        (input[inputs], input[2 * inputs], input[3 * inputs]) = (f32::NAN, f32::INFINITY, f32::MIN);
        assert_eq!(cpu.linear(&layer, &input)[..64], clean[..64]);
    }
}

#[test]
fn stored_weights_of_another_shape_are_refused() {
    let packed = Cpu::new(Isa::REFERENCE, 1).pack(&noise(1, 64 * 64), 64, None);
    for (outputs, inputs) in [(65, 64), (64, 65), (0, 64), (64, 0), (usize::MAX, 64), (64, usize::MAX)] {
        assert!(Matrix::from_bytes(packed.bytes(), outputs, inputs).is_none());
    }
}

/// Packs on users' disks hold these bytes. If this fails, `Matrix::VERSION` must change.
#[test]
fn the_stored_form_is_stable() {
    let packed = Cpu::new(Isa::REFERENCE, 1).pack(&noise(1, 3 * 1920), 1920, Some(&noise(2, 1920)));
    let digest =
        packed.bytes().iter().fold(0u64, |digest, &byte| digest.wrapping_mul(1_099_511_628_211) ^ u64::from(byte));
    assert_eq!((Matrix::VERSION, digest), (1, 5_931_757_569_762_451_212));
}
