//! Resampling weights along one axis. A chain of resizes folds into one filter, so it costs one pass.

use std::f64::consts::PI;
use std::ops::Range;
use std::sync::LazyLock;

const LOBES: f64 = 3.0;
const TABLE_STEPS: f64 = 1024.0;

/// Interpolated from a table, since a picture needs some hundred thousand values.
fn lanczos(distance: f64) -> f32 {
    static TABLE: LazyLock<Vec<f32>> = LazyLock::new(|| {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        let at = |index: u32| f64::from(index) / TABLE_STEPS;
        (0..=(LOBES * TABLE_STEPS) as u32).map(|index| (sinc(at(index)) * sinc(at(index) / LOBES)) as f32).collect()
    });
    let position = distance.abs() * TABLE_STEPS;
    let index = position as usize;
    match TABLE.get(index..index + 2) {
        Some(&[near, far]) => near + (far - near) * (position - index as f64) as f32,
        _ => 0.0,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    Lanczos3,
    /// Catmull-Rom.
    Bicubic,
}

impl Interpolation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lanczos3 => "lanczos3",
            Self::Bicubic => "bicubic",
        }
    }

    fn radius(self) -> f64 {
        match self {
            Self::Lanczos3 => LOBES,
            Self::Bicubic => 2.0,
        }
    }

    fn weight(self, distance: f64) -> f32 {
        match (self, distance.abs() as f32) {
            (Self::Lanczos3, _) => lanczos(distance),
            (Self::Bicubic, x @ ..1.0) => (1.5 * x - 2.5) * x * x + 1.0,
            (Self::Bicubic, x @ ..2.0) => ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0,
            (Self::Bicubic, _) => 0.0,
        }
    }
}

/// For each output, the first sample that it reads and the weights from there on.
#[derive(Default)]
pub(super) struct Filter {
    entries: Vec<(usize, Range<usize>)>,
    weights: Vec<f32>,
}

impl Filter {
    /// Resizes `source`, measured in samples, to each of `lengths` in turn, and keeps the outputs in `wanted`.
    pub fn new(kind: Interpolation, source: Range<f64>, lengths: &[usize], wanted: Range<usize>) -> Self {
        match lengths {
            [] => unreachable!("a resize has at least one step"),
            &[length] => Self::single(kind, source, length, wanted),
            [earlier @ .., length] => {
                let last = Self::single(kind, 0.0..earlier[earlier.len() - 1] as f64, *length, wanted);
                let needed = last.reach();
                last.after(&Self::new(kind, source, earlier, needed.clone()), needed.start)
            }
        }
    }

    fn single(kind: Interpolation, source: Range<f64>, length: usize, wanted: Range<usize>) -> Self {
        let scale = (source.end - source.start) / length as f64;
        let stretch = scale.max(1.0);
        let mut filter = Self::default();
        for output in wanted {
            let centre = source.start + (output as f64 + 0.5) * scale;
            let first = (centre - kind.radius() * stretch + 0.5).max(source.start) as usize;
            let end = (centre + kind.radius() * stretch + 0.5).min(source.end.ceil()) as usize;
            let start = filter.weights.len();
            filter.weights.extend((first..end).map(|sample| kind.weight((sample as f64 + 0.5 - centre) / stretch)));
            let total: f32 = filter.weights[start..].iter().sum();
            filter.weights[start..].iter_mut().for_each(|weight| *weight /= total);
            filter.entries.push((first, start..filter.weights.len()));
        }
        filter
    }

    /// This filter applied to the outputs of `inner`, whose first output is number `offset`.
    fn after(&self, inner: &Self, offset: usize) -> Self {
        let mut filter = Self::default();
        for (middle, outer_weights) in self.iter() {
            let (first, start) = (inner.get(middle - offset).0, filter.weights.len());
            for (middle, outer_weight) in (middle - offset..).zip(outer_weights) {
                let (sample, weights) = inner.get(middle);
                let from = start + sample - first;
                filter.weights.resize(filter.weights.len().max(from + weights.len()), 0.0);
                for (sum, weight) in filter.weights[from..].iter_mut().zip(weights) {
                    *sum += outer_weight * weight;
                }
            }
            filter.entries.push((first, start..filter.weights.len()));
        }
        filter
    }

    #[inline]
    pub fn get(&self, output: usize) -> (usize, &[f32]) {
        let (first, weights) = &self.entries[output];
        (*first, &self.weights[weights.clone()])
    }

    fn iter(&self) -> impl Iterator<Item = (usize, &[f32])> {
        (0..self.entries.len()).map(|output| self.get(output))
    }

    /// The samples that any output reads.
    pub fn reach(&self) -> Range<usize> {
        let (last, weights) = self.get(self.entries.len() - 1);
        self.get(0).0..last + weights.len()
    }
}
