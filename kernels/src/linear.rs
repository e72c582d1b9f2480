//! A linear layer in one piece: norm, quantization, 8-bit product, bias, activation and residual.

use std::ops::Range;

use crate::int8::{
    CENTRE, Matrix, RowTile, STRIP, STRIP_PANELS, TILE_ROWS, dot_tile, groups_in, rotate_with, vectors_in,
};
use crate::norm::load_row;
use crate::sheet::Sheet;
use crate::simd::{LANES, Simd, dispatch, math};
use crate::{Cpu, Norm, Window};

/// Row tiles that one task takes across a strip: enough to repay fetching it, few enough to stay in the L2 cache.
const TILES_PER_TASK: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    None,
    /// GELU in its tanh form.
    Gelu,
    /// Unlike the others it comes after any residual, as in a ResNet.
    Relu,
    /// SiLU of a gate, times an up projection. The weights come from [`Matrix::interleave`], and `width` values
    /// come out.
    SwiGlu {
        width: usize,
    },
}

/// What the weights multiply.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    Rows,
    Normalized(Norm<'a>),
    /// A convolution: the pixels under a window, row by row, at each of its places.
    Windows(Window),
}

#[derive(Clone, Copy)]
pub struct Linear<'a> {
    pub input: Input<'a>,
    pub weights: Matrix<'a>,
    pub bias: Option<&'a [f32]>,
    pub activation: Activation,
}

impl Linear<'_> {
    /// Values in each row of the result.
    pub fn width(&self) -> usize {
        match self.activation {
            Activation::SwiGlu { width } => width.min(self.weights.outputs() / 2),
            _ => self.weights.outputs(),
        }
    }

    fn rows_in(&self, input: &[f32]) -> usize {
        if let Input::Windows(window) = self.input {
            let values = window.image.area() * self.weights.inputs();
            assert_eq!(input.len() * window.side.pow(2), values, "the input is not the window's image");
            return window.places().area();
        }
        assert!(input.len().is_multiple_of(self.weights.inputs()), "the input is not whole rows");
        input.len() / self.weights.inputs()
    }

    #[inline(always)]
    fn quantize<S: Simd, const R: usize>(&self, simd: S, input: &[f32], rows: Range<usize>) -> RowTile<R> {
        let inputs = self.weights.inputs();
        let mut tile = RowTile::new(groups_in(inputs));
        let mut vectors = vec![simd.splat(0.0); vectors_in(inputs)];
        for (index, row) in rows.enumerate() {
            match &self.input {
                Input::Rows => load_row(simd, &input[row * inputs..][..inputs], None, &mut vectors),
                Input::Normalized(norm) => load_row(simd, &input[row * inputs..][..inputs], Some(norm), &mut vectors),
                Input::Windows(window) => {
                    let (channels, values) = (inputs / window.side.pow(2), bytemuck::cast_slice_mut(&mut vectors));
                    values.fill(0.0);
                    for (start, pixels) in window.runs(row) {
                        let run = &input[pixels.start * channels..pixels.end * channels];
                        values[start * channels..][..run.len()].copy_from_slice(run);
                    }
                }
            }
            rotate_with(simd, &mut vectors, self.weights.factors);
            tile.set(simd, index, &vectors, CENTRE);
        }
        tile
    }
}

/// One strip of the weights against some tiles of rows.
struct Task<'a, const R: usize> {
    layer: &'a Linear<'a>,
    tiles: &'a [RowTile<R>],
    first_row: usize,
    strip: usize,
    output: &'a Sheet<'a>,
    accumulate: bool,
}

impl<const R: usize> Task<'_, R> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S) {
        let (panels, heads) = self.layer.weights.strip(self.strip);
        let gated = matches!(self.layer.activation, Activation::SwiGlu { .. });
        let count = if gated { STRIP_PANELS / 2 } else { STRIP_PANELS };
        let first_column = self.strip * count * LANES;
        let mut bias = [simd.splat(0.0); STRIP_PANELS];
        for (panel, bias) in bias.iter_mut().enumerate() {
            *bias = simd.load_padded(self.layer.bias.unwrap_or_default(), self.strip * STRIP + panel * LANES);
        }
        for (first_row, tile) in (self.first_row..).step_by(R).zip(self.tiles) {
            for row in first_row..first_row + R {
                for panel in 0..count {
                    self.output.prefetch(simd, row, first_column + panel * LANES);
                }
            }
            let mut sums = [[simd.splat(0.0); STRIP_PANELS]; R];
            // The first tile brings the strip in from memory, and the others find it in the cache.
            if S::WIDE && first_row > self.first_row {
                sums = dot_tile::<S, R, STRIP_PANELS, false>(simd, tile, panels, heads);
            } else if S::WIDE {
                sums = dot_tile::<S, R, STRIP_PANELS, true>(simd, tile, panels, heads);
            } else {
                for (panel, groups) in panels.chunks(tile.groups.len()).enumerate() {
                    let narrow = dot_tile::<S, R, 1, true>(simd, tile, groups, &heads[panel..]);
                    for row in 0..R {
                        sums[row][panel] = narrow[row][0];
                    }
                }
            }
            for row in 0..R.min(self.output.height() - first_row) {
                let mut values = sums[row];
                for panel in 0..STRIP_PANELS {
                    let scale = simd.mul(simd.load(&heads[panel].scales), simd.splat(tile.scales[row]));
                    values[panel] = simd.fma(simd.int_to_float(values[panel]), scale, bias[panel]);
                }
                for panel in 0..count {
                    let value = match self.layer.activation {
                        Activation::None | Activation::Relu => values[panel],
                        Activation::Gelu => math::gelu(simd, values[panel]),
                        Activation::SwiGlu { .. } => simd.mul(math::silu(simd, values[panel]), values[panel + count]),
                    };
                    self.store(simd, first_row + row, first_column + panel * LANES, value);
                }
            }
        }
    }

    #[inline(always)]
    fn store<S: Simd>(&self, simd: S, row: usize, column: usize, mut value: S::V) {
        // SAFETY: tasks differ in their rows or their strip, and only an initialized output is accumulated into.
        unsafe {
            if self.accumulate {
                value = simd.add(value, self.output.read(simd, row, column));
            }
            if self.layer.activation == Activation::Relu {
                value = simd.max(value, simd.splat(0.0));
            }
            self.output.write(simd, row, column, LANES, value);
        }
    }
}

impl Cpu {
    /// Applies `layer` to each row of `input`.
    pub fn linear(&self, layer: &Linear, input: &[f32]) -> Vec<f32> {
        // SAFETY: the tasks cover every row and every strip, and the strips cover the layer's width.
        unsafe { Sheet::build(layer.rows_in(input), layer.width(), |output| self.apply(layer, input, output, false)) }
    }

    /// Applies `layer` to each row of `input`, and adds the result to `residual`.
    pub fn linear_into(&self, layer: &Linear, input: &[f32], residual: &mut [f32]) {
        assert_eq!(residual.len(), layer.rows_in(input) * layer.width(), "the residual has another shape");
        self.apply(layer, input, &Sheet::over(residual, layer.width()), true);
    }

    fn apply(&self, layer: &Linear, input: &[f32], output: &Sheet, accumulate: bool) {
        match output.height() {
            1 => self.apply_tiled::<1>(layer, input, output, accumulate),
            _ => self.apply_tiled::<TILE_ROWS>(layer, input, output, accumulate),
        }
    }

    fn apply_tiled<const R: usize>(&self, layer: &Linear, input: &[f32], output: &Sheet, accumulate: bool) {
        let tiles: Vec<RowTile<R>> = self.pool.map(
            output.height().div_ceil(R),
            |index| dispatch!(self.isa, simd => layer.quantize(simd, input, index * R..output.height().min((index + 1) * R))),
        );
        let (bands, strips) = (tiles.len().div_ceil(TILES_PER_TASK), layer.weights.strips());
        self.pool.run(bands * strips, |index| {
            let (band, strip) = (index / strips, index % strips);
            let range = band * tiles.len() / bands..(band + 1) * tiles.len() / bands;
            let task = Task { layer, first_row: range.start * R, tiles: &tiles[range], strip, output, accumulate };
            dispatch!(self.isa, simd => task.run(simd));
        });
    }
}
