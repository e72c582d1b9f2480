use half::f16;
use proptest::prelude::*;
use proptest::sample::select;
use watchpost_kernels::{Activation, Block, BlockMatrix, Coding, Cpu, Input, Linear, Packed, Weights};

use crate::{assert_close, dot, noise, on_every_isa, seeded, widen};

fn multiply(cpu: &Cpu, coding: Coding, packed: &Packed, [outputs, inputs]: [usize; 2], input: &[f32]) -> Vec<f32> {
    let weights = Weights::Blocks(BlockMatrix::from_bytes(coding, packed.bytes(), outputs, inputs).unwrap());
    cpu.linear(&Linear { input: Input::Rows, weights, bias: None, activation: Activation::None }, input)
}

fn products(input: &[f32], weights: &[f32], inputs: usize) -> Vec<f64> {
    input.chunks(inputs).flat_map(|row| weights.chunks(inputs).map(|column| dot(widen(row), column))).collect()
}

proptest! {
    #![proptest_config(seeded(64))]

    /// Each block of the rows reaches 127, so that rounding them loses nothing.
    #[test]
    fn blocks_multiply_exactly(
        (rows, inputs, outputs) in (select(&[0usize, 1, 2, 6, 13][..]), select(&[32usize, 64, 96, 320][..]), select(&[1usize, 17, 64, 130][..])),
        fifth_bit: bool, offsets: bool, extreme: bool,
        seed: u64,
    ) {
        let (coding, top) = (Coding { fifth_bit, offsets, rotated: false }, if fifth_bit { 31.0 } else { 15.0 });
        let block = |values: &[f32]| Block {
            codes: std::array::from_fn(|at| if extreme { top } else { (values[at].abs() * top).round() } as u8),
            scale: f16::from_f32(values[0] / 100.0),
            offset: f16::from_f32(if offsets { values[1] / 10.0 } else { 0.0 }),
        };
        let blocks: Vec<Block> = noise(seed, outputs * inputs).chunks(Block::WEIGHTS).map(block).collect();
        let weights = |block: &Block| block.codes.map(|code| block.scale.to_f32() * (f32::from(code) - coding.centre()) + block.offset.to_f32());
        let level = |(at, x): (usize, f32)| if extreme || at % Block::WEIGHTS == 5 { -127.0 } else { (127.0 * x).round() } / (1 + at / 32 % 3) as f32;
        let input: Vec<f32> = noise(!seed, rows * inputs).into_iter().enumerate().map(level).collect();
        let packed = BlockMatrix::pack(coding, &blocks, inputs);
        let found = on_every_isa(|cpu| multiply(cpu, coding, &packed, [outputs, inputs], &input));
        assert_close(&found, &products(&input, &blocks.iter().flat_map(weights).collect::<Vec<_>>(), inputs), 2e-3);
    }
}

#[test]
fn rounding_to_suit_the_inputs_cuts_the_noise() {
    let (outputs, inputs) = (70, 150);
    // The inputs move together, as mixtures of a few causes.
    let mixed = products(&noise(1, 200 * 12), &noise(2, inputs * 12), 12);
    let rows: Vec<f32> = mixed.iter().zip(noise(3, 200 * inputs)).map(|(&x, own)| x as f32 + 0.1 * own).collect();
    let ((input, samples), weights) = (rows.split_at(8 * inputs), noise(4, outputs * inputs));
    let expected = products(input, &weights, inputs);
    let error = |samples: &[f32]| {
        let (_, found) = on_every_isa(|cpu| {
            let packed = cpu.round_to_blocks(&weights, inputs, samples);
            (packed.bytes().to_vec(), multiply(cpu, Coding::ROUNDED, &packed, [outputs, inputs], input))
        });
        let power = |values: &mut dyn Iterator<Item = f64>| values.map(|x| x * x).sum::<f64>();
        (power(&mut expected.iter().zip(widen(&found)).map(|(a, b)| a - b)) / power(&mut expected.iter().copied()))
            .sqrt()
    };
    let (plain, suited) = (error(&[]), error(samples));
    assert!(plain < 0.1 && suited < 0.5 * plain, "{plain}, {suited}");
}
