//! The arithmetic of watchpost: matrix products, attention, norms and pixel passes, on all cores. No I/O.
//!
//! Each kernel is a method of [`Cpu`], written once over the vector type in `simd`. Sizes that do not agree are the
//! caller's bug and panic; values never do.

// Kernels index several register arrays by one constant-bounded counter, which iterators would only obscure.
#![allow(clippy::needless_range_loop)]

mod attention;
mod blocks;
mod ceiling;
mod float;
mod int8;
mod linear;
mod norm;
pub mod pixels;
mod plan;
mod pool;
mod sheet;
mod simd;
mod window;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use attention::{Heads, KvCache, Projections, Rotary, Sight};
pub use blocks::{Block, BlockMatrix, Coding};
pub use float::HalfMatrix;
pub use int8::Matrix;
pub use linear::{Activation, Input, Linear, Weights};
pub use norm::Norm;
pub use simd::{Isa, IsaError};
pub use window::Window;

/// Packed weights must start at a multiple of this many bytes.
pub const ALIGNMENT: usize = 64;

/// An instruction set and the threads that run it. Clones share the threads, and take turns.
#[derive(Clone)]
pub struct Cpu {
    isa: Isa,
    pool: Arc<pool::Pool>,
    operations: Arc<AtomicU64>,
}

impl Cpu {
    pub fn new(isa: Isa, threads: usize) -> Self {
        Self { isa, pool: pool::Pool::new(threads).into(), operations: Arc::default() }
    }

    /// The fastest instruction set, or the one that [`Isa::VARIABLE`] forces, on every core.
    pub fn from_env() -> Result<Self, IsaError> {
        Ok(Self::new(Isa::from_env()?, std::thread::available_parallelism().map_or(1, usize::from)))
    }

    pub fn isa(&self) -> Isa {
        self.isa
    }

    pub fn threads(&self) -> usize {
        self.pool.threads()
    }

    /// The multiplications and additions in all the matrix products so far, of this and its clones.
    pub fn operations(&self) -> u64 {
        self.operations.load(Ordering::Relaxed)
    }

    fn count_product(&self, sizes: [usize; 3]) {
        self.operations.fetch_add(sizes.iter().fold(2, |product, &size| product * size as u64), Ordering::Relaxed);
    }
}

/// Weights as a kernel reads them, ready to be written to a file and mapped back.
pub struct Packed(Vec<Line>);

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u8; ALIGNMENT]);

impl Packed {
    fn zeroed(bytes: usize) -> Self {
        Self(bytemuck::zeroed_vec(bytes.div_ceil(ALIGNMENT)))
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}
