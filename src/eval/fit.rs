//! One logistic curve for each kind.

use std::collections::BTreeMap;

use super::Sample;
use crate::kind::Kind;
use crate::validation::{Curve, signal};

/// A kind with fewer examples than this on either side gets no curve, and so is never asserted.
const MIN_EXAMPLES: usize = 3;
/// A weak pull of the slope toward zero. Without it, a few examples that separate cleanly would claim certainty.
const RIDGE: f64 = 0.1;

pub fn fit(samples: &[&Sample]) -> BTreeMap<Kind, Curve> {
    let curve = |kind: Kind| {
        // A kind is only ever judged where what it rests on holds.
        let relevant = samples
            .iter()
            .filter(|sample| kind.rests_on().is_none_or(|support| sample.label.truth(support) == Some(true)));
        let points =
            relevant.filter_map(|sample| Some((f64::from(signal(kind, &sample.margins)?), sample.label.truth(kind)?)));
        Some((kind, logistic(&points.collect::<Vec<_>>())?))
    };
    Kind::ALL.into_iter().filter_map(curve).collect()
}

/// Newton's method on the penalized likelihood.
fn logistic(points: &[(f64, bool)]) -> Option<Curve> {
    let positives = points.iter().filter(|&&(_, truth)| truth).count();
    if positives.min(points.len() - positives) < MIN_EXAMPLES {
        return None;
    }
    let (mut slope, mut intercept) = (0.0, 0.0);
    for _ in 0..100 {
        let (mut gradient, mut hessian) = ([RIDGE * slope, 0.0], [RIDGE, 0.0, 1e-9]);
        for &(x, truth) in points {
            let chance = 1.0 / (1.0 + f64::exp(-slope * x - intercept));
            let (error, weight) = (chance - f64::from(truth), chance * (1.0 - chance));
            gradient = [gradient[0] + error * x, gradient[1] + error];
            hessian = [hessian[0] + weight * x * x, hessian[1] + weight * x, hessian[2] + weight];
        }
        // Half steps, as whole ones can overshoot on examples that nearly separate.
        let step = 0.5 / (hessian[0] * hessian[2] - hessian[1] * hessian[1]);
        slope -= step * (hessian[2] * gradient[0] - hessian[1] * gradient[1]);
        intercept -= step * (hessian[0] * gradient[1] - hessian[1] * gradient[0]);
    }
    let round = |value: f64| (value * 1e3).round() / 1e3;
    (slope > 1e-3).then(|| Curve { midpoint: round(-intercept / slope), slope: round(slope) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_curve_is_recovered() {
        let truth = Curve { midpoint: 1.5, slope: 2.0 };
        let at = |x: f64| (0..200).map(move |count| (x, (count as f32 + 0.5) < 200.0 * truth.at(x as f32).0));
        let found = logistic(&(-8..20).flat_map(|step| at(f64::from(step) / 4.0)).collect::<Vec<_>>()).unwrap();
        assert!((found.midpoint - 1.5).abs() < 0.02 && (found.slope - 2.0).abs() < 0.05, "{found:?}");
    }

    #[test]
    fn too_few_examples_or_a_backward_signal_give_no_curve() {
        let points = |positive: f64, count| [vec![(positive, true); count], vec![(0.0, false); 9]].concat();
        assert!(logistic(&points(2.0, 3)).is_some());
        assert_eq!((logistic(&points(2.0, 2)), logistic(&points(-2.0, 9))), (None, None));
    }
}
