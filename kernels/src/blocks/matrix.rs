//! The stored form of weights in blocks, which every instruction set reads as it is.

use half::f16;

use crate::float::HalfLanes;
use crate::int8::{QUADS, STRIP, STRIP_PANELS, groups_in, vectors_in};
use crate::simd::{LANES, Lanes};
use crate::{Matrix, Packed};

/// Consecutive weights of one output. Each is `scale * (code - centre) + offset`, with the [`Coding`]'s centre.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Block {
    pub codes: [u8; Block::WEIGHTS],
    pub scale: f16,
    pub offset: f16,
}

impl Block {
    pub const WEIGHTS: usize = 4 * QUADS;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coding {
    /// Codes have five bits rather than four.
    pub fifth_bit: bool,
    /// Blocks have an offset of their own, in place of a centre.
    pub offsets: bool,
    /// The inputs are rotated first, as those of a [`Matrix`] are.
    pub rotated: bool,
}

impl Coding {
    /// What [`Cpu::round_to_blocks`](crate::Cpu::round_to_blocks) writes.
    pub const ROUNDED: Self = Self { fifth_bit: false, offsets: false, rotated: true };

    /// The code that stands for the offset.
    pub fn centre(self) -> f32 {
        if self.offsets { 0.0 } else { f32::from(8u8 << u8::from(self.fifth_bit)) }
    }

    /// Lines for one block of sixteen outputs: two quads share the nibbles of each, and all share the fifth bits.
    pub(super) fn lines(self) -> usize {
        QUADS / 2 + usize::from(self.fifth_bit)
    }

    /// Bytes of codes, of scales, of offsets and of factors.
    fn sizes(self, outputs: usize, inputs: usize) -> [usize; 4] {
        let blocks = outputs.div_ceil(STRIP) * STRIP_PANELS * groups_in(inputs);
        [
            blocks * self.lines() * size_of::<Lanes>(),
            blocks * size_of::<HalfLanes>(),
            usize::from(self.offsets) * blocks * size_of::<HalfLanes>(),
            usize::from(self.rotated) * vectors_in(inputs) * size_of::<Lanes>(),
        ]
    }

    /// The stored size of a matrix.
    pub fn bytes(self, outputs: usize, inputs: usize) -> usize {
        self.sizes(outputs, inputs).iter().sum()
    }
}

/// The codes, the scales and any offsets, each by panel and then by block; then any factors. Little-endian.
#[derive(Clone, Copy)]
pub struct BlockMatrix<'a> {
    pub(super) coding: Coding,
    pub(super) codes: &'a [[u32; LANES]],
    pub(super) scales: &'a [HalfLanes],
    pub(super) offsets: &'a [HalfLanes],
    pub(super) factors: &'a [Lanes],
    pub(crate) outputs: usize,
    pub(crate) inputs: usize,
}

impl<'a> BlockMatrix<'a> {
    /// Stores `blocks`, which holds those of each output in turn, with no loss.
    pub fn pack(coding: Coding, blocks: &[Block], inputs: usize) -> Packed {
        assert!(!coding.rotated && inputs.is_multiple_of(Block::WEIGHTS), "the blocks are not of plain inputs");
        store(coding, blocks.chunks_exact(inputs / Block::WEIGHTS), inputs, &[])
    }

    /// Reads what was stored. `None` if `bytes` has the wrong length or alignment.
    pub fn from_bytes(coding: Coding, bytes: &'a [u8], outputs: usize, inputs: usize) -> Option<Self> {
        let sound = (1..=Matrix::MAX_INPUTS).contains(&inputs) && (1..=bytes.len()).contains(&outputs);
        if !sound || bytes.len() != coding.bytes(outputs, inputs) {
            return None;
        }
        let mut rest = bytes;
        let [codes, scales, offsets, factors] = coding.sizes(outputs, inputs).map(|size| rest.split_off(..size));
        Some(Self {
            coding,
            codes: bytemuck::try_cast_slice(codes?).ok()?,
            scales: bytemuck::try_cast_slice(scales?).ok()?,
            offsets: bytemuck::try_cast_slice(offsets?).ok()?,
            factors: bytemuck::try_cast_slice(factors?).ok()?,
            outputs,
            inputs,
        })
    }
}

pub(super) fn store<'a>(
    coding: Coding,
    rows: impl ExactSizeIterator<Item = &'a [Block]>,
    inputs: usize,
    factors: &[Lanes],
) -> Packed {
    let [code_bytes, scale_bytes, offset_bytes, _] = coding.sizes(rows.len(), inputs);
    let mut packed = Packed::zeroed(coding.bytes(rows.len(), inputs));
    let (codes, rest) = packed.bytes_mut().split_at_mut(code_bytes);
    let (halves, stored_factors) = rest.split_at_mut(scale_bytes + offset_bytes);
    stored_factors.copy_from_slice(bytemuck::cast_slice(factors));
    let codes: &mut [[u32; LANES]] = bytemuck::cast_slice_mut(codes);
    let (scales, offsets) =
        bytemuck::cast_slice_mut::<_, HalfLanes>(halves).split_at_mut(scale_bytes / size_of::<HalfLanes>());
    for (output, row) in rows.enumerate() {
        let lane = output % LANES;
        for (place, block) in (output / LANES * groups_in(inputs)..).zip(row) {
            let lines = &mut codes[place * coding.lines()..][..coding.lines()];
            for quad in 0..QUADS {
                let bytes = u32::from_le_bytes(std::array::from_fn(|byte| block.codes[byte * QUADS + quad]));
                lines[quad / 2][lane] |= (bytes & 0x0F0F_0F0F) << (4 * (quad % 2));
                if coding.fifth_bit {
                    lines[QUADS / 2][lane] |= (bytes >> 4 & 0x0101_0101) << quad;
                }
            }
            scales[place][lane] = block.scale;
            if coding.offsets {
                offsets[place][lane] = block.offset;
            }
        }
    }
    packed
}
