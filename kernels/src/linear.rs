//! A linear layer in one piece: norm, quantization, integer product, bias, activation and residual.

use std::ops::Range;

use crate::int8::{Matrix, STRIP, STRIP_PANELS, TILE_ROWS, vectors_in};
use crate::norm::load_row;
use crate::sheet::Sheet;
use crate::simd::{LANES, Simd, dispatch, math};
use crate::{BlockMatrix, Cpu, Norm, Window};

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
pub enum Weights<'a> {
    Int8(Matrix<'a>),
    Blocks(BlockMatrix<'a>),
}

impl Weights<'_> {
    fn outputs(&self) -> usize {
        match self {
            Self::Int8(matrix) => matrix.outputs,
            Self::Blocks(matrix) => matrix.outputs,
        }
    }

    fn inputs(&self) -> usize {
        match self {
            Self::Int8(matrix) => matrix.inputs,
            Self::Blocks(matrix) => matrix.inputs,
        }
    }
}

/// A form of weights: how it wants rows rounded, and how it multiplies them.
pub(crate) trait Operand: Sync {
    /// `R` rounded rows.
    type Tile<const R: usize>: Send + Sync;

    fn empty_tile<const R: usize>(&self) -> Self::Tile<R>;
    /// `vectors` are overwritten.
    fn set_row<S: Simd, const R: usize>(&self, simd: S, tile: &mut Self::Tile<R>, row: usize, vectors: &mut [S::V]);
    /// The products of `tile` with one strip. A `cached` strip was read just before.
    fn products<S: Simd, const R: usize>(
        &self,
        simd: S,
        tile: &Self::Tile<R>,
        strip: usize,
        cached: bool,
    ) -> [[S::V; STRIP_PANELS]; R];
    /// Turns the product of one row and one panel into floats, and adds `bias`.
    fn finish<S: Simd, const R: usize>(
        &self,
        simd: S,
        tile: &Self::Tile<R>,
        row: usize,
        panel: usize,
        sum: S::V,
        bias: S::V,
    ) -> S::V;
}

#[derive(Clone, Copy)]
pub struct Linear<'a> {
    pub input: Input<'a>,
    pub weights: Weights<'a>,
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
    fn quantize<S: Simd, W: Operand, const R: usize>(
        &self,
        simd: S,
        weights: &W,
        input: &[f32],
        rows: Range<usize>,
    ) -> W::Tile<R> {
        let inputs = self.weights.inputs();
        let mut tile = weights.empty_tile();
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
            weights.set_row(simd, &mut tile, index, &mut vectors);
        }
        tile
    }
}

/// One strip of the weights against some tiles of rows.
struct Task<'a, W: Operand, const R: usize> {
    layer: &'a Linear<'a>,
    weights: &'a W,
    tiles: &'a [W::Tile<R>],
    first_row: usize,
    strip: usize,
    output: &'a Sheet<'a>,
    accumulate: bool,
}

impl<W: Operand, const R: usize> Task<'_, W, R> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S) {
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
            // The first tile brings the strip in from memory, and the others find it in the cache.
            let sums = self.weights.products(simd, tile, self.strip, first_row > self.first_row);
            for row in 0..R.min(self.output.height() - first_row) {
                let mut values = sums[row];
                for panel in 0..STRIP_PANELS {
                    values[panel] = self.weights.finish(
                        simd,
                        tile,
                        row,
                        self.strip * STRIP_PANELS + panel,
                        values[panel],
                        bias[panel],
                    );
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
        match (&layer.weights, output.height()) {
            (Weights::Int8(matrix), 1) => self.apply_tiled::<_, 1>(layer, matrix, input, output, accumulate),
            (Weights::Int8(matrix), _) => self.apply_tiled::<_, TILE_ROWS>(layer, matrix, input, output, accumulate),
            (Weights::Blocks(matrix), 1) => self.apply_tiled::<_, 1>(layer, matrix, input, output, accumulate),
            (Weights::Blocks(matrix), _) => self.apply_tiled::<_, TILE_ROWS>(layer, matrix, input, output, accumulate),
        }
    }

    fn apply_tiled<W: Operand, const R: usize>(
        &self,
        layer: &Linear,
        weights: &W,
        input: &[f32],
        output: &Sheet,
        accumulate: bool,
    ) {
        let tiles: Vec<W::Tile<R>> = self.pool.map(output.height().div_ceil(R), |index| {
            let rows = index * R..output.height().min((index + 1) * R);
            dispatch!(self.isa, simd => layer.quantize(simd, weights, input, rows))
        });
        let (bands, strips) = (tiles.len().div_ceil(TILES_PER_TASK), layer.weights.outputs().div_ceil(STRIP));
        self.pool.run(bands * strips, |index| {
            let (band, strip) = (index / strips, index % strips);
            let range = band * tiles.len() / bands..(band + 1) * tiles.len() / bands;
            let task =
                Task { layer, weights, first_row: range.start * R, tiles: &tiles[range], strip, output, accumulate };
            dispatch!(self.isa, simd => task.run(simd));
        });
    }
}
