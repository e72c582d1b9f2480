//! A logistic curve for each kind, and one that the species share.

use std::collections::BTreeMap;

use super::Sample;
use crate::kind::Kind;
use crate::validation::Curve;

/// A kind with fewer examples than this on either side gets no curve.
const MIN_EXAMPLES: usize = 3;
/// What the slope and the detector's weight are taken to be before any example, give or take 1.
/// A few examples that separate cleanly would otherwise claim certainty.
const PRIOR: [f64; 2] = [2.0, 1.0];
/// A choice among many words is much nearer to true odds than a yes or no is.
const SPECIES_PRIOR: [f64; 2] = [1.0, 0.0];

/// A margin, the detector's score, and the truth.
type Point = ([f64; 2], bool);

/// With `fused` the curves weigh the detector too, but not for the species: it calls a raccoon a cat and a boar a dog.
pub fn fit(samples: &[&Sample], fused: bool) -> BTreeMap<Kind, Curve> {
    let points = |kind: Kind| {
        // A kind is only ever judged where what it rests on holds.
        let relevant = samples
            .iter()
            .filter(move |sample| kind.rests_on().is_none_or(|support| sample.label.truth(support) == Some(true)));
        relevant.filter_map(move |sample| {
            let signals = sample.sightings.iter().filter(|each| each.kind == kind).map(|each| each.signal);
            let signal = signals.max_by(|a, b| a.margin.total_cmp(&b.margin))?;
            Some((
                [signal.margin, signal.detector.filter(|_| fused && !Kind::SPECIES.contains(&kind)).unwrap_or(0.0)]
                    .map(f64::from),
                sample.label.truth(kind)?,
            ))
        })
    };
    let kinds: std::collections::BTreeSet<Kind> =
        samples.iter().flat_map(|sample| &sample.sightings).map(|each| each.kind).collect();
    let curve = |kind: Kind| {
        let (pooled, prior) =
            if Kind::SPECIES.contains(&kind) { (&Kind::SPECIES[..], SPECIES_PRIOR) } else { (&[kind][..], PRIOR) };
        Some((kind, logistic(&pooled.iter().flat_map(|&kind| points(kind)).collect::<Vec<_>>(), prior)?))
    };
    kinds.into_iter().filter_map(curve).collect()
}

/// Minimizes the penalized loss one coefficient at a time, by steps that its curvature bounds, so it cannot overshoot.
fn logistic(points: &[Point], prior: [f64; 2]) -> Option<Curve> {
    let mean = |side: bool| {
        let margins: Vec<f64> =
            points.iter().filter(|&&(_, truth)| truth == side).map(|([margin, _], _)| *margin).collect();
        (margins.len() >= MIN_EXAMPLES).then(|| margins.iter().sum::<f64>() / margins.len() as f64)
    };
    let (high, low) = mean(true).zip(mean(false)).filter(|(high, low)| high > low)?;
    let centre = (high + low) / 2.0;
    let features = |[margin, score]: [f64; 2]| [margin - centre, score, 1.0];
    let detects = points.iter().any(|([_, score], _)| *score > 0.0);
    let prior = [prior[0], if detects { prior[1] } else { 0.0 }, 0.0];
    let mut weights = prior;
    for _ in 0..10_000 {
        let before = weights;
        for (index, pull) in [1.0, 1.0, 1e-6].into_iter().enumerate() {
            let (mut gradient, mut bound) = (pull * (weights[index] - prior[index]), pull);
            for (x, truth) in points.iter().map(|&(point, truth)| (features(point), truth)) {
                let chance = 1.0 / (1.0 + f64::exp(-x.iter().zip(weights).map(|(x, weight)| x * weight).sum::<f64>()));
                (gradient, bound) = (gradient + (chance - f64::from(truth)) * x[index], bound + x[index].powi(2) / 4.0);
            }
            weights[index] -= gradient / bound;
        }
        if weights.iter().zip(before).all(|(now, then)| (now - then).abs() < 1e-6) {
            break;
        }
    }
    let ([slope, detector, intercept], round) = (weights, |value: f64| (value * 100.0).round() / 100.0);
    (slope >= 0.01).then(|| Curve {
        midpoint: round(centre - intercept / slope),
        slope: round(slope),
        detector: round(detector),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_curve_is_recovered() {
        let truth = Curve { midpoint: 1.5, slope: 1.2, detector: 2.0 };
        let at = |x: f32, score: f32| {
            (0..200).map(move |count| ([x, score].map(f64::from), (count as f32 + 0.5) < 200.0 * truth.at(x, score).0))
        };
        let points: Vec<Point> = (-8..20).flat_map(|step| at(step as f32 / 4.0, (step & 1) as f32)).collect();
        let Curve { midpoint, slope, detector } = logistic(&points, PRIOR).unwrap();
        assert!(
            [midpoint - 1.5, slope - 1.2, detector - 2.0].iter().all(|error| error.abs() < 0.03),
            "{midpoint} {slope} {detector}"
        );
    }

    #[test]
    fn too_few_examples_or_a_backward_signal_give_no_curve() {
        let points = |positive: f64, count| [vec![([positive, 0.0], true); count], vec![([0.0; 2], false); 9]].concat();
        assert!(logistic(&points(2.0, 3), PRIOR).is_some_and(|curve| curve.detector == 0.0 && curve.slope < 3.0));
        assert_eq!((logistic(&points(2.0, 2), PRIOR), logistic(&points(-2.0, 9), PRIOR)), (None, None));
    }
}
