//! What the vision encoders share: the transformer layer, and cutting a tile into patches and merging them again.

use candle_core::Tensor;
use watchpost_kernels::pixels::Size;
use watchpost_kernels::{Cpu, Heads, Rotary};

use crate::Result;
use crate::layers::{Linear, Loader, Norm, full_attention, turn_heads};

/// The MLP takes this many rows at a time for each thread, so that its wide middle stays in the cache.
const BAND_ROWS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub width: usize,
    pub inner: usize,
    pub heads: usize,
    pub epsilon: f32,
}

impl Shape {
    pub fn heads(self) -> Heads {
        Heads { queries: self.heads, keys: self.heads, size: self.width / self.heads }
    }

    /// The most that a layer holds at once for a tile.
    pub fn working_bytes(self, patches: usize) -> usize {
        patches * (8 * self.width + 2 * self.inner) * size_of::<f32>()
    }
}

/// A family's names for a layer's modules.
pub struct Names {
    pub norms: [&'static str; 2],
    /// One for each of the queries, keys and values, or one for all.
    pub projections: &'static [&'static str],
    pub output: &'static str,
    pub mlp: [&'static str; 2],
}

pub struct Layer {
    heads: Heads,
    projections: Linear,
    output: Linear,
    up: Linear,
    down: Linear,
}

impl Layer {
    pub fn new(loader: &mut Loader, names: &Names, shape: Shape) -> Result<Self> {
        let Shape { width, inner, epsilon, .. } = shape;
        let stacked: Vec<_> =
            names.projections.iter().map(|&name| (name, 3 * width / names.projections.len())).collect();
        let norm = |loader: &mut Loader, index: usize| Norm::layer(loader, names.norms[index], width, epsilon);
        Ok(Self {
            heads: shape.heads(),
            projections: Linear::biased(loader, &stacked, width)?.after(norm(loader, 0)?),
            output: Linear::biased(loader, &[(names.output, width)], width)?,
            up: Linear::biased(loader, &[(names.mlp[0], inner)], width)?.after(norm(loader, 1)?).then_gelu(),
            down: Linear::biased(loader, &[(names.mlp[1], width)], inner)?,
        })
    }

    /// Updates `hidden` in place.
    pub fn forward(&self, cpu: &Cpu, hidden: &Tensor, rotary: Option<&Rotary>) -> Result<()> {
        let projections = self.projections.forward(cpu, hidden)?;
        if let Some(rotary) = rotary {
            turn_heads(cpu, self.heads, &projections, rotary)?;
        }
        let attended = full_attention(cpu, self.heads, &projections)?;
        drop(projections);
        self.output.add_to(cpu, &attended, hidden)?;
        let bands = hidden.dim(0)?.div_ceil(BAND_ROWS * cpu.threads());
        hidden.chunk(bands, 0)?.iter().try_for_each(|band| self.down.add_to(cpu, &self.up.forward(cpu, band)?, band))
    }
}

/// Cuts a tile, as rows by colours by columns, into a row for each patch, and gives their grid. Pixels past the last
/// whole patch are left out.
pub fn patches(tile: &Tensor, patch: usize) -> Result<(Tensor, Size)> {
    let (rows, colours, columns) = tile.dims3()?;
    let grid @ Size { width, height } = Size { width: columns / patch, height: rows / patch };
    let whole = tile.narrow(0, 0, height * patch)?.narrow(2, 0, width * patch)?;
    let patches = whole.reshape(&[height, patch, colours, width, patch])?.permute((0, 3, 2, 1, 4))?;
    Ok((patches.reshape((grid.area(), ()))?, grid))
}

/// The pixel shuffle: each square of patches becomes one row.
pub fn merge_squares(rows: &Tensor, grid: Size, side: usize) -> Result<Tensor> {
    let squares = rows.reshape((grid.height / side, side, grid.width / side, ()))?.transpose(1, 2)?;
    Ok(squares.reshape((grid.area() / (side * side), ()))?)
}
