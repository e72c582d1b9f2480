//! A linear layer in one piece: norm, quantization, integer product, bias, activation and residual.

use std::ops::Range;

use crate::int8::{Matrix, STRIP, STRIP_PANELS, TILE_ROWS, vectors_in};
use crate::norm::load_row;
use crate::plan::Plan;
use crate::sheet::Sheet;
use crate::simd::{LANES, Simd, dispatch, math};
use crate::{ALIGNMENT, BlockMatrix, Cpu, Norm, Window};

/// Short rows are quantized about this many values to a task, or the threads would spend their time claiming tasks.
const VALUES_PER_TASK: usize = 8192;
/// With this many tiles, a task is long enough to fetch the weights of the next while it works.
const TILES_TO_FETCH_AHEAD: usize = 8;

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
    /// The bulk of one strip's bytes.
    fn strip_bytes(&self, strip: usize) -> &[u8];
    /// The products of `tile` with one strip. A `cached` strip was read just before.
    fn products<S: Simd, const R: usize>(
        &self,
        simd: S,
        tile: &Self::Tile<R>,
        strip: usize,
        cached: bool,
    ) -> [[S::V; STRIP_PANELS]; R];
    /// Turns those products into floats, and adds `bias`.
    fn finish<S: Simd, const R: usize>(
        &self,
        simd: S,
        tile: &Self::Tile<R>,
        strip: usize,
        sums: &mut [[S::V; STRIP_PANELS]; R],
        bias: &[S::V; STRIP_PANELS],
    );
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
    fn load<S: Simd>(&self, simd: S, input: &[f32], row: usize, vectors: &mut [S::V]) {
        let inputs = self.weights.inputs();
        let norm = match &self.input {
            Input::Normalized(norm) => Some(norm),
            Input::Rows | Input::Windows(Window { side: 1, stride: 1, .. }) => None,
            Input::Windows(window) => {
                let (channels, values) = (inputs / window.side.pow(2), bytemuck::cast_slice_mut(vectors));
                values.fill(0.0);
                for (start, pixels) in window.runs(row) {
                    let run = &input[pixels.start * channels..pixels.end * channels];
                    values[start * channels..][..run.len()].copy_from_slice(run);
                }
                return;
            }
        };
        let (own, rest) = input[row * inputs..].split_at(inputs);
        load_row(simd, own, norm, vectors);
        fetch(simd, bytemuck::cast_slice(rest.get(..inputs).unwrap_or_default()));
    }

    #[inline(always)]
    fn quantize<S: Simd, W: Operand, const R: usize>(
        &self,
        simd: S,
        weights: &W,
        input: &[f32],
        rows: Range<usize>,
    ) -> Vec<W::Tile<R>> {
        let mut tiles: Vec<_> = rows.clone().step_by(R).map(|_| weights.empty_tile()).collect();
        let mut vectors = vec![simd.splat(0.0); vectors_in(self.weights.inputs())];
        for (index, row) in rows.enumerate() {
            self.load(simd, input, row, &mut vectors);
            weights.set_row(simd, &mut tiles[index / R], index % R, &mut vectors);
        }
        tiles
    }
}

/// Asks for `bytes` to be brought into the cache.
#[inline(always)]
fn fetch<S: Simd>(simd: S, bytes: &[u8]) {
    for line in bytes.as_chunks::<ALIGNMENT>().0 {
        simd.prefetch(line.as_ptr());
    }
}

/// One strip of the weights against some tiles of rows.
struct Task<'a, W: Operand, const R: usize> {
    layer: &'a Linear<'a>,
    weights: &'a W,
    tiles: &'a [W::Tile<R>],
    first_row: usize,
    strip: usize,
    /// The weights that this thread is likely to need next.
    ahead: &'a [u8],
    output: &'a Sheet<'a>,
    accumulate: bool,
}

impl<W: Operand, const R: usize> Task<'_, W, R> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S) {
        const HALF: usize = STRIP_PANELS / 2;
        let count = if matches!(self.layer.activation, Activation::SwiGlu { .. }) { HALF } else { STRIP_PANELS };
        let mut bias = [simd.splat(0.0); STRIP_PANELS];
        for (panel, bias) in bias.iter_mut().enumerate() {
            *bias = simd.load_padded(self.layer.bias.unwrap_or_default(), self.strip * STRIP + panel * LANES);
        }
        let mut ahead = self.ahead.chunks((self.ahead.len() / self.tiles.len() + 1).next_multiple_of(ALIGNMENT));
        for (index, tile) in self.tiles.iter().enumerate() {
            fetch(simd, ahead.next().unwrap_or_default());
            let output = self.output.corner(self.first_row + index * R, self.strip * count * LANES);
            for row in 0..R {
                for panel in 0..count {
                    output.prefetch(simd, row, panel * LANES);
                }
            }
            // The first tile brings the strip in from memory, and the others find it in the cache.
            let mut values = self.weights.products(simd, tile, self.strip, index > 0);
            self.weights.finish(simd, tile, self.strip, &mut values, &bias);
            match self.layer.activation {
                Activation::None | Activation::Relu => {}
                Activation::Gelu => {
                    for value in values.as_flattened_mut() {
                        *value = math::gelu(simd, *value);
                    }
                }
                Activation::SwiGlu { .. } => {
                    for values in &mut values {
                        for panel in 0..HALF {
                            values[panel] = simd.mul(math::silu(simd, values[panel]), values[panel + HALF]);
                        }
                    }
                }
            }
            match output.exactly(R, count * LANES) {
                Some(whole) if count == HALF => self.store(simd, &whole, &values, HALF),
                Some(whole) => self.store(simd, &whole, &values, STRIP_PANELS),
                None => self.store(simd, &output, &values, count),
            }
        }
    }

    #[inline(always)]
    fn store<S: Simd>(&self, simd: S, output: &Sheet, values: &[[S::V; STRIP_PANELS]; R], panels: usize) {
        let (accumulate, relu) = (self.accumulate, self.layer.activation == Activation::Relu);
        for row in 0..R {
            for panel in 0..panels {
                let mut value = values[row][panel];
                // SAFETY: tasks differ in their rows or their strip, and only an initialized output is accumulated into.
                unsafe {
                    if accumulate {
                        value = simd.add(value, output.read(simd, row, panel * LANES));
                    }
                    if relu {
                        value = simd.max(value, simd.splat(0.0));
                    }
                    output.write(simd, row, panel * LANES, LANES, value);
                }
            }
        }
    }
}

/// Where a layer's results go.
struct Output<'a> {
    sheet: &'a Sheet<'a>,
    accumulate: bool,
    /// Only these, or else all.
    strips: Option<&'a [usize]>,
}

impl Cpu {
    /// Applies `layer` to each row of `input`.
    pub fn linear(&self, layer: &Linear, input: &[f32]) -> Vec<f32> {
        let fill = |sheet: &Sheet| self.apply(layer, input, Output { sheet, accumulate: false, strips: None });
        // SAFETY: the tasks cover every row and every strip, and the strips cover the layer's width.
        unsafe { Sheet::build(layer.rows_in(input), layer.width(), fill) }
    }

    /// The same, but gives only `columns` of each row, and reads only the weights near theirs. Not for a gated layer.
    pub fn linear_at(&self, layer: &Linear, input: &[f32], columns: &[usize]) -> Vec<f32> {
        assert!(layer.width() == layer.weights.outputs(), "a gated layer has no columns of its own");
        let mut strips: Vec<usize> = columns.iter().map(|column| column / STRIP).collect();
        strips.sort_unstable();
        strips.dedup();
        let mut all = vec![0.0; layer.rows_in(input) * layer.width()];
        let sheet = &Sheet::over(&mut all, layer.width());
        self.apply(layer, input, Output { sheet, accumulate: false, strips: Some(&strips) });
        all.chunks(layer.width()).flat_map(|row| columns.iter().map(|&column| row[column])).collect()
    }

    /// Applies `layer` to each row of `input`, and adds the result to `residual`.
    pub fn linear_into(&self, layer: &Linear, input: &[f32], residual: &mut [f32]) {
        assert_eq!(residual.len(), layer.rows_in(input) * layer.width(), "the residual has another shape");
        let sheet = &Sheet::over(residual, layer.width());
        self.apply(layer, input, Output { sheet, accumulate: true, strips: None });
    }

    fn apply(&self, layer: &Linear, input: &[f32], output: Output) {
        match (&layer.weights, output.sheet.height()) {
            (Weights::Int8(matrix), 1) => self.apply_tiled::<_, 1>(layer, matrix, input, output),
            (Weights::Int8(matrix), _) => self.apply_tiled::<_, TILE_ROWS>(layer, matrix, input, output),
            (Weights::Blocks(matrix), 1) => self.apply_tiled::<_, 1>(layer, matrix, input, output),
            (Weights::Blocks(matrix), _) => self.apply_tiled::<_, TILE_ROWS>(layer, matrix, input, output),
        }
    }

    fn apply_tiled<W: Operand, const R: usize>(&self, layer: &Linear, weights: &W, input: &[f32], output: Output) {
        let Output { sheet: output, accumulate, strips: chosen } = output;
        let rows_per_task = R * VALUES_PER_TASK.div_ceil(R * layer.weights.inputs());
        let tiles = self.pool.map(output.height().div_ceil(rows_per_task), |index| {
            let rows = index * rows_per_task..output.height().min((index + 1) * rows_per_task);
            dispatch!(self.isa, simd => layer.quantize::<_, W, R>(simd, weights, input, rows))
        });
        let tiles: Vec<W::Tile<R>> = tiles.into_iter().flatten().collect();
        let outputs = chosen.map_or(layer.weights.outputs(), |strips| strips.len() * STRIP);
        self.count_product([output.height(), layer.weights.inputs(), outputs]);
        let plan = Plan::new(tiles.len(), outputs.div_ceil(STRIP), self.threads());
        let strip_at = |place: usize| chosen.map_or(place, |chosen| chosen[place]);
        self.pool.run(plan.tasks(), |task| {
            let (range, place) = plan.task(task);
            let looks_ahead = range.len() >= TILES_TO_FETCH_AHEAD && task + 1 < plan.tasks();
            let ahead = if looks_ahead { weights.strip_bytes(strip_at(plan.task(task + 1).1)) } else { &[] };
            let (first_row, tiles) = (range.start * R, &tiles[range]);
            let task = Task { layer, weights, first_row, tiles, strip: strip_at(place), ahead, output, accumulate };
            dispatch!(self.isa, simd => task.run(simd));
        });
    }
}
