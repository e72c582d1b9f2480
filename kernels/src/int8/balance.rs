//! Moves the size of loud input channels into the weights, so that both sides of a product round with less noise.

use super::rotate::SIGNS;
use super::vectors_in;
use crate::simd::{LANES, Lanes};

/// The share of the median power that every channel is taken to have, since a probe leaves many quiet by chance.
const FLOOR: f32 = 0.3;

/// Relative to the median, and never near zero.
fn softened(powers: Vec<f32>) -> impl Iterator<Item = f32> {
    let median = *powers.clone().select_nth_unstable_by(powers.len() / 2, f32::total_cmp).1;
    powers.into_iter().map(move |power| if median.is_normal() { FLOOR + (power / median).min(1e12) } else { 1.0 })
}

/// The factors to rotate the inputs with, and those for the weights. `peaks` is each input's largest magnitude.
pub(crate) fn factors(weights: &[f32], inputs: usize, peaks: Option<&[f32]>) -> [Vec<Lanes>; 2] {
    let signs: Vec<Lanes> = SIGNS.iter().copied().cycle().take(vectors_in(inputs)).collect();
    let (mut for_inputs, mut for_weights) = (signs.clone(), signs);
    if let Some(peaks) = peaks {
        assert_eq!(peaks.len(), inputs, "each input needs a peak");
        let mut columns = vec![0.0; inputs];
        for row in weights.chunks(inputs) {
            columns.iter_mut().zip(row).for_each(|(power, weight)| *power += weight * weight);
        }
        let powers = softened(peaks.iter().map(|peak| peak * peak).collect()).zip(softened(columns));
        for (index, (input, weight)) in powers.enumerate() {
            // This minimizes the product of the two sides' lengths, which the noise is proportional to.
            let scale = (input / weight).sqrt().sqrt();
            for_inputs[index / LANES][index % LANES] /= scale;
            for_weights[index / LANES][index % LANES] *= scale;
        }
    }
    [for_inputs, for_weights]
}
