//! Rounding weights to 4 bits so that the layer's outputs change least, as GPTQ does (Frantar et al., 2022): each
//! input's rounding error is made up for by the inputs that move with it and are not rounded yet.

use std::array::from_fn;

use bytemuck::cast;
use half::f16;

use super::matrix::store;
use super::whiten::{AT_ONCE, Wide, add_rows};
use super::{Block, Coding};
use crate::int8::{STRIP, STRIP_PANELS, balance, rotate_with, vectors_in};
use crate::norm::load_row;
use crate::simd::{LANES, Lanes, Simd, dispatch};
use crate::{Cpu, Packed};

/// The levels that a block's farthest weight is tried at. Past -8 it is clipped, for finer steps among the rest.
const EXTREMES: [f32; 8] = [-7.4, -7.7, -8.0, -8.3, -8.6, -9.0, -9.5, -10.0];

/// The nearest of the levels -8 to 7.
#[inline(always)]
fn level<S: Simd>(simd: S, value: S::V, per_step: S::V) -> S::V {
    // Adding 1.5 * 2^23 rounds to an integer.
    let rounder = simd.splat(12_582_912.0);
    let clamped = simd.min(simd.max(simd.mul(value, per_step), simd.splat(-8.0)), simd.splat(7.0));
    simd.sub(simd.add(clamped, rounder), rounder)
}

fn reciprocals(steps: Lanes) -> Lanes {
    steps.map(|step| if step.is_normal() { 1.0 / step } else { 0.0 })
}

/// For each output of one panel, the step with which its block rounds best.
#[inline(always)]
fn best_steps<S: Simd>(simd: S, block: &[Wide; Block::WEIGHTS], panel: usize) -> [f16; LANES] {
    let values = block.map(|row| row.as_chunks::<LANES>().0[panel]);
    let (mut lowest, mut highest) = (simd.splat(0.0), simd.splat(0.0));
    for lanes in &values {
        (lowest, highest) = (simd.min(lowest, simd.load(lanes)), simd.max(highest, simd.load(lanes)));
    }
    let (lowest, highest) = (simd.lanes(lowest), simd.lanes(highest));
    let farthest: Lanes = from_fn(|lane| if highest[lane] > -lowest[lane] { highest[lane] } else { lowest[lane] });
    let (mut best, mut least) = ([0.0; LANES], [f32::INFINITY; LANES]);
    for extreme in EXTREMES {
        let steps = farthest.map(|value| value / extreme);
        let (per_step, mut squares) = (simd.load(&reciprocals(steps)), simd.splat(0.0));
        for lanes in &values {
            let rounded = simd.mul(level(simd, simd.load(lanes), per_step), simd.load(&steps));
            let error = simd.sub(simd.load(lanes), rounded);
            squares = simd.fma(error, error, squares);
        }
        for (lane, squares) in simd.lanes(squares).into_iter().enumerate() {
            if squares < least[lane] {
                (best[lane], least[lane]) = (steps[lane], squares);
            }
        }
    }
    simd.narrow_to_halves(simd.load(&best))
}

/// Rounds a strip of outputs, from the last input to the first. `weights` has a row for each input, and is left
/// holding the errors. Returns the blocks of each output in turn.
#[inline(always)]
fn round_strip<S: Simd>(simd: S, weights: &mut [Wide], factor: &[Vec<Wide>]) -> Vec<Block> {
    let count = weights.len() / Block::WEIGHTS;
    let mut blocks = vec![Block::default(); STRIP * count];
    for index in (0..count).rev() {
        let (first, end) = (index * Block::WEIGHTS, (index + 1) * Block::WEIGHTS);
        let own = &factor[first / STRIP];
        // What the errors of later inputs ask of each input here, times its entry on the diagonal.
        let mut pulls = [[0.0; STRIP]; Block::WEIGHTS];
        for strip in end / STRIP..factor.len() {
            let later = end.max(strip * STRIP)..(strip + 1) * STRIP;
            let entries = factor[strip][first..end].as_chunks::<AT_ONCE>().0;
            for (pulls, entries) in pulls.as_chunks_mut::<AT_ONCE>().0.iter_mut().zip(entries) {
                let factors = later.clone().map(|input| from_fn(|row| entries[row][input % STRIP]));
                add_rows(simd, pulls, &weights[later.clone()], factors);
            }
        }
        let target = |weights: &[Wide], pull: &Wide, input: usize| -> Wide {
            from_fn(|output| weights[input][output] + pull[output] / own[input][input % STRIP])
        };
        let targets = from_fn(|row| target(weights, &pulls[row], first + row));
        let mut steps = [[f16::ZERO; LANES]; STRIP_PANELS];
        let (mut widened, mut per_step) = ([simd.splat(0.0); STRIP_PANELS], [simd.splat(0.0); STRIP_PANELS]);
        for panel in 0..STRIP_PANELS {
            steps[panel] = best_steps(simd, &targets, panel);
            widened[panel] = simd.widen_halves(&steps[panel]);
            per_step[panel] = simd.load(&reciprocals(simd.lanes(widened[panel])));
        }
        for (input, pull) in (first..end).zip(&mut pulls).rev() {
            let factors = (input + 1..end).map(|later| [own[input][later % STRIP]]);
            add_rows(simd, std::array::from_mut(pull), &weights[input + 1..end], factors);
            let mut levels: [S::V; STRIP_PANELS] = cast(target(weights, pull, input));
            let mut errors: [S::V; STRIP_PANELS] = cast(weights[input]);
            for panel in 0..STRIP_PANELS {
                levels[panel] = level(simd, levels[panel], per_step[panel]);
                errors[panel] = simd.sub(errors[panel], simd.mul(levels[panel], widened[panel]));
            }
            weights[input] = cast(errors);
            for (output, level) in cast::<_, Wide>(levels).into_iter().enumerate() {
                let block = &mut blocks[output * count + index];
                block.codes[input - first] = (level + Coding::ROUNDED.centre()) as u8;
                block.scale = steps[output / LANES][output % LANES];
            }
        }
    }
    blocks
}

impl Cpu {
    /// Quantizes `weights` as [`Cpu::pack`] does, but to [`Coding::ROUNDED`]. `samples` holds rows of typical inputs.
    pub fn round_to_blocks(&self, weights: &[f32], inputs: usize, samples: &[f32]) -> Packed {
        assert!(weights.len().is_multiple_of(inputs), "the weights are not whole rows");
        let mut powers = vec![0.0f32; inputs];
        for sample in samples.chunks_exact(inputs) {
            powers.iter_mut().zip(sample).for_each(|(power, value)| *power += value * value);
        }
        let sizes: Vec<f32> = powers.into_iter().map(f32::sqrt).collect();
        let [for_inputs, for_weights] = balance::factors(weights, inputs, Some(&sizes));
        let factor = self.cholesky_factor(samples, inputs, &for_inputs);
        let outputs = weights.len() / inputs;
        let strips = self.pool.map(outputs.div_ceil(STRIP), |strip| {
            dispatch!(self.isa, simd => {
                let mut vectors = vec![simd.splat(0.0); vectors_in(inputs)];
                let mut by_input = vec![[0.0; STRIP]; vectors.len() * LANES];
                for (output, row) in weights.chunks(inputs).skip(strip * STRIP).take(STRIP).enumerate() {
                    load_row(simd, row, None, &mut vectors);
                    rotate_with(simd, &mut vectors, &for_weights);
                    let values: &[f32] = bytemuck::cast_slice(&vectors);
                    by_input.iter_mut().zip(values).for_each(|(weights, &value)| weights[output] = value);
                }
                round_strip(simd, &mut by_input, &factor)
            })
        });
        let blocks = strips.concat();
        let rows = blocks.chunks(vectors_in(inputs) * LANES / Block::WEIGHTS).take(outputs);
        store(Coding::ROUNDED, rows, inputs, &for_inputs)
    }
}
