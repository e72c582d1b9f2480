//! The integer sums must be exact on every instruction set, whatever floats went in.

use bytemuck::{cast_slice, pod_collect_to_vec, zeroed_vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Isa;
use crate::simd::dispatch;

/// The bytes of one row or column, in the order of the inner loop.
fn unpack(quads: impl Iterator<Item = u32>, to_value: impl Fn(u8) -> i32) -> Vec<i32> {
    quads.flat_map(u32::to_le_bytes).map(to_value).collect()
}

fn longest_strand(values: &[i32]) -> f64 {
    let strand =
        |group: &[i32], pair: usize| group.chunks(4).flat_map(|quad| &quad[pair..pair + 2]).map(|v| v * v).sum();
    let squares: Option<i32> = values.chunks(4 * QUADS).flat_map(|group| [strand(group, 0), strand(group, 2)]).max();
    f64::from(squares.unwrap()).sqrt()
}

/// Quantizes without rotating, so that the worst cases reach the inner loop as they are.
#[inline(always)]
fn check<S: Simd, const R: usize, const P: usize>(simd: S, rows: &[f32], columns: &[f32], depth: usize) {
    let (rows, columns): (Vec<S::V>, Vec<S::V>) = (pod_collect_to_vec(rows), pod_collect_to_vec(columns));
    let (vectors, groups) = (vectors_in(depth), groups_in(depth));
    let mut tile = RowTile::<R>::new(groups);
    for row in 0..R {
        tile.set(simd, row, &rows[row * vectors..][..vectors], CENTRE);
    }
    let (mut panels, mut heads): (Vec<PanelGroup>, Vec<PanelHead>) = (zeroed_vec(P * groups), Vec::new());
    for (panel, columns) in panels.chunks_mut(groups).zip(columns.chunks(LANES * vectors)) {
        heads.push(pack_columns(simd, columns, panel));
    }
    let sums = dot_tile::<S, R, P, true>(simd, &tile, &panels, &heads);

    let centred = |byte| i32::from(byte) - 128;
    let signed = |byte: u8| if S::UNSIGNED_ROWS { centred(byte) } else { byte.cast_signed().into() };
    for row in 0..R {
        let a = unpack(tile.groups.iter().flat_map(|group| group[row].quads), signed);
        assert!(longest_strand(&a) <= 162.0 && a.chunks(2).all(|pair| (pair[0] + pair[1]).abs() <= 128));
        for (column, &sum) in cast_slice::<_, i32>(&sums[row]).iter().enumerate() {
            let panel = &panels[column / LANES * groups..][..groups];
            let b = unpack(panel.iter().flat_map(|group| group.0.map(|quads| quads[column % LANES])), centred);
            assert!(longest_strand(&b) <= 202.0);
            assert_eq!(sum, a.iter().zip(&b).map(|(a, b)| a * b).sum::<i32>(), "row {row}, column {column}");
        }
    }
}

/// A row that aims at a limit: flat, a lone spike, a full pair, or noise, at any magnitude.
fn row(depth: usize) -> impl Strategy<Value = Vec<f32>> {
    let spikes =
        move |places: &'static [usize]| (0..depth).map(|at| f32::from(places.contains(&(at % BLOCK)))).collect();
    let shape = prop_oneof![
        Just(vec![1.0; depth]),
        Just(spikes(&[0])),
        Just(spikes(&[0, LANES])),
        Just(spikes(&[0, 1, LANES, LANES + 1])),
        prop::collection::vec(-1.0f32..1.0, depth),
    ];
    let magnitude = prop::sample::select(&[0.0f32, 1e-30, 1e-17, 1.0, -1.0, 0.37, -3e4, 1e15, -1e15][..]);
    (shape, magnitude).prop_map(|(shape, magnitude)| shape.into_iter().map(|value| value * magnitude).collect())
}

fn operands() -> impl Strategy<Value = (usize, Vec<Vec<f32>>, Vec<Vec<f32>>)> {
    (1..=3usize).prop_flat_map(|blocks| {
        let rows = |count| prop::collection::vec(row(blocks * BLOCK), count);
        (Just(blocks * BLOCK), rows(TILE_ROWS), rows(STRIP))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn sums_are_exact((depth, rows, columns) in operands()) {
        let (rows, columns) = (rows.concat(), columns.concat());
        for isa in Isa::available() {
            dispatch!(isa, simd => check::<_, TILE_ROWS, STRIP_PANELS>(simd, &rows, &columns, depth));
            dispatch!(isa, simd => check::<_, TILE_ROWS, 1>(simd, &rows, &columns, depth));
            dispatch!(isa, simd => check::<_, 1, STRIP_PANELS>(simd, &rows, &columns, depth));
        }
    }
}

#[test]
fn rotation_keeps_length_and_spreads_a_spike() {
    let simd = Isa::REFERENCE;
    for depth in [64, 128, 576, 768, 960, 2560, 3072] {
        let mut values = vec![0.0f32; depth];
        values[depth / 3] = 1.0;
        let rotated: Vec<f32> = dispatch!(simd, simd => {
            let mut vectors = pod_collect_to_vec(&values);
            rotate(simd, &mut vectors);
            pod_collect_to_vec(&vectors)
        });
        assert!((rotated.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>() - 1.0).abs() < 1e-5);
        assert!(rotated.iter().all(|value| value.abs() < 1.6 / (depth as f32).sqrt()), "depth {depth}");
    }
}
