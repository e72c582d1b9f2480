use proptest::prelude::*;
use proptest::sample::select;
use watchpost_kernels::{Heads, KvCache, Norm, Projections, Rotary, Sight};

use crate::{assert_close, noise, on_every_isa, seeded, widen};

const ROPE_BASE: f64 = 1e4;

fn heads() -> impl Strategy<Value = Heads> {
    (select(&[(1, 1), (2, 2), (3, 1), (4, 2)][..]), select(&[2usize, 16, 64, 72, 128][..]))
        .prop_map(|((queries, keys), size)| Heads { queries, keys, size })
}

fn turn(head: &[f32], position: Option<usize>) -> Vec<f64> {
    let (head, half) = (widen(head), head.len() / 2);
    let turned = |at: usize| {
        let angle = position.unwrap_or(0) as f64 * ROPE_BASE.powf(-((at % half) as f64) / half as f64);
        let partner = if at < half { -head[at + half] } else { head[at - half] };
        head[at] * angle.cos() + partner * angle.sin()
    };
    (0..head.len()).map(turned).collect()
}

/// Every head's result for `token`, attending to the tokens in `seen`.
fn attend(heads: Heads, rows: &[f32], positions: &[usize], token: usize, seen: &[usize]) -> Vec<f64> {
    let part = |token: usize, head: usize| &rows[token * heads.row_width() + head * heads.size..][..heads.size];
    let turned = |token, head| turn(part(token, head), positions.get(token).copied());
    let one_head = |head| {
        let (query, key_head) = (turned(token, head), heads.queries + head / (heads.queries / heads.keys));
        let score = |&other| query.iter().zip(turned(other, key_head)).map(|(a, b)| a * b).sum::<f64>();
        let scores: Vec<f64> = seen.iter().map(score).collect();
        let peak = scores.iter().copied().fold(f64::MIN, f64::max);
        let weights: Vec<f64> =
            scores.iter().map(|score| ((score - peak) / (heads.size as f64).sqrt()).exp()).collect();
        let total: f64 = weights.iter().sum();
        (0..heads.size).map(move |channel| {
            let values = seen.iter().map(|&other| f64::from(part(other, key_head + heads.keys)[channel]));
            values.zip(&weights).map(|(value, weight)| value * weight).sum::<f64>() / total
        })
    };
    (0..heads.queries).flat_map(one_head).collect()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn full_attention_is_close_to_the_formula(
        heads in heads(),
        tokens in select(&[0usize, 1, 6, 17, 63, 64, 65, 191, 192, 193, 390][..]),
        sharpness in select(&[0.0f32, 1.0, 8.0][..]),
        seed: u64,
    ) {
        let mut rows = noise(seed, tokens * heads.row_width());
        for row in rows.chunks_mut(heads.row_width()) {
            let (queries, others) = row.split_at_mut(heads.queries * heads.size);
            queries.iter_mut().for_each(|query| *query *= sharpness);
            // Far from zero, as real keys and values are.
            others.iter_mut().for_each(|other| *other += 20.0);
        }
        let found = on_every_isa(|cpu| cpu.full_attention(Projections::stacked(heads, &rows)));
        let (all, width): (Vec<usize>, _) = ((0..tokens).collect(), heads.queries * heads.size);
        assert_eq!(found.len(), tokens * width);
        for token in (0..tokens).rev().step_by(1 + tokens / 8) {
            assert_close(&found[token * width..][..width], &attend(heads, &rows, &[], token, &all), 0.06);
        }
    }

    #[test]
    fn branches_see_the_prefix_and_themselves(
        heads in heads(),
        shared in select(&[0usize, 1, 15, 16, 63, 64, 65][..]),
        lengths in prop::collection::vec(1..8usize, 1..4),
        seed: u64,
    ) {
        let mut sights = Vec::new();
        for length in lengths {
            let start = shared + sights.len();
            sights.extend((start..start + length).map(|token| Sight { row: token - shared, shared, own: start..token + 1 }));
        }
        let positions: Vec<usize> = (0..shared).chain(sights.iter().map(|sight| shared + sight.own.len() - 1)).collect();
        let rows: Vec<f32> = noise(seed, positions.len() * heads.row_width()).iter().map(|x| 2.0 * x).collect();
        let (prefix, branches) = rows.split_at(shared * heads.row_width());
        let found = on_every_isa(|cpu| {
            let mut cache = KvCache::new(heads);
            cpu.append(&mut cache, prefix, &rotary(0..shared, heads.size));
            // What was forgotten must leave no trace.
            cpu.append(&mut cache, &vec![900.0; 70 * heads.row_width()], &rotary(0..70, heads.size));
            cache.truncate(shared);
            let rotary = self::rotary(positions[shared..].iter().copied(), heads.size);
            cpu.append(&mut cache, branches, &rotary);
            cpu.causal_attention(&cache, branches, &rotary, &sights)
        });
        let expected = sights.iter().flat_map(|sight| {
            let seen: Vec<usize> = (0..shared).chain(sight.own.clone()).collect();
            attend(heads, &rows, &positions, shared + sight.row, &seen)
        });
        assert_close(&found, &expected.collect::<Vec<_>>(), 4e-3);
    }
}

#[test]
fn a_few_queries_apart_get_what_they_would_among_their_keys() {
    let (heads, width) = (Heads { queries: 2, keys: 2, size: 32 }, 64);
    let rows = noise(1, 70 * heads.row_width());
    let [queries, keys, values] =
        [0, 1, 2].map(|part| rows.chunks(width).skip(part).step_by(3).collect::<Vec<_>>().concat());
    let apart =
        on_every_isa(|cpu| cpu.full_attention(Projections::apart(heads, &queries[..5 * width], &keys, &values)));
    assert_eq!(apart, on_every_isa(|cpu| cpu.full_attention(Projections::stacked(heads, &rows)))[..5 * width]);
}

#[test]
fn a_huge_score_takes_all_the_weight() {
    let heads = Heads { queries: 1, keys: 1, size: 64 };
    let token = |key: f32, value: f32| [[1e4; 64], [key; 64], [value; 64]].concat();
    let rows: Vec<f32> = (0..200).flat_map(|at| if at == 195 { token(1e4, 3.0) } else { token(-1e4, -1.0) }).collect();
    assert_close(&on_every_isa(|cpu| cpu.full_attention(Projections::stacked(heads, &rows))), &[3.0; 200 * 64], 0.03);
    let last = on_every_isa(|cpu| {
        let (mut cache, rotary) = (KvCache::new(heads), rotary([0; 200], 64));
        cpu.append(&mut cache, &rows, &rotary);
        cpu.causal_attention(&cache, &rows, &rotary, &[Sight { row: 199, shared: 0, own: 0..200 }])
    });
    assert_close(&last, &[3.0; 64], 1e-4);
}

fn rotary(positions: impl IntoIterator<Item = usize>, head_size: usize) -> Rotary {
    let turns: Vec<_> = Rotary::rates(head_size / 2, ROPE_BASE).map(|rate| (0, rate)).collect();
    Rotary::new(positions.into_iter().map(|position| [position]), &turns)
}

#[test]
fn heads_are_normalized_and_turned_along_their_own_axes_and_values_are_left() {
    let (heads, gains) = (Heads { queries: 2, keys: 1, size: 4 }, [[1.0, 2.0, 3.0, 4.0], [0.5; 4]]);
    let quarter = std::f64::consts::FRAC_PI_2;
    let found = on_every_isa(|cpu| {
        let mut rows = [[3.0; 4], [-7.0; 4], [2.0; 4], [9.0; 4]].concat().repeat(20);
        cpu.norm_heads(heads, &mut rows, gains.each_ref().map(|gain| Norm { gain, bias: None, epsilon: 0.0 }));
        cpu.turn_heads(heads, &mut rows, &Rotary::new((0..20).map(|token| [token, 2]), &[(0, quarter), (1, quarter)]));
        rows
    });
    let expected = [[-3.0, -2.0, 1.0, -4.0], [3.0, 2.0, -1.0, 4.0], [-0.5, -0.5, 0.5, -0.5], [9.0; 4]].concat();
    assert_close(&found[17 * 16..][..16], &expected, 1e-5);
}
