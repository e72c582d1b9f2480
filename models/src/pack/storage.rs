//! The ways in which GGUF and safetensors files store numbers.

use candle_core::quantized::ggml_file::qtensor_from_ggml;
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{Device, Tensor};
use half::f16;
use serde::{Deserialize, Serialize};
use watchpost_kernels::{Block, Coding};

use crate::Result;

#[allow(non_camel_case_types, reason = "these are the formats' own names")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Storage {
    F32,
    F16,
    BF16,
    Q8_0,
    Q6_K,
    Q5_K,
    Q5_1,
    Q5_0,
    Q4_K,
    Q4_1,
    Q4_0,
}

impl Storage {
    fn ggml(self) -> GgmlDType {
        match self {
            Self::F32 => GgmlDType::F32,
            Self::F16 => GgmlDType::F16,
            Self::BF16 => GgmlDType::BF16,
            Self::Q8_0 => GgmlDType::Q8_0,
            Self::Q6_K => GgmlDType::Q6K,
            Self::Q5_K => GgmlDType::Q5K,
            Self::Q5_1 => GgmlDType::Q5_1,
            Self::Q5_0 => GgmlDType::Q5_0,
            Self::Q4_K => GgmlDType::Q4K,
            Self::Q4_1 => GgmlDType::Q4_1,
            Self::Q4_0 => GgmlDType::Q4_0,
        }
    }

    pub fn is_float(self) -> bool {
        self.ggml().block_size() == 1
    }

    /// The size of `count` values. None unless they make whole blocks.
    pub fn bytes(self, count: usize) -> Option<usize> {
        let (values, bytes) = (self.ggml().block_size(), self.ggml().type_size());
        (count / values).checked_mul(bytes).filter(|_| count.is_multiple_of(values))
    }

    /// Appends the values in `bytes`, which are whole blocks and aligned for them.
    pub fn widen(self, bytes: &[u8], values: &mut Vec<f32>) -> Result<()> {
        let (kind, size) = (self.ggml(), self.ggml().type_size());
        // In parts, since candle makes two copies on the way.
        for part in bytes.chunks(size << 12) {
            let stored = qtensor_from_ggml(kind, part, vec![part.len() / size * kind.block_size()], &Device::Cpu)?;
            values.extend(stored.dequantize(&Device::Cpu)?.to_vec1::<f32>()?);
        }
        Ok(())
    }

    /// Rounds `values`, which make whole blocks.
    pub fn narrow(self, values: Vec<f32>) -> Result<Vec<u8>> {
        let count = values.len();
        Ok(QTensor::quantize(&Tensor::from_vec(values, count, &Device::Cpu)?, self.ggml())?.data()?.into())
    }

    /// How the kernels take these values as they are. None for those that they take rounded to 8 bits.
    pub fn coding(self) -> Option<Coding> {
        let fifth_bit = matches!(self, Self::Q5_0 | Self::Q5_1 | Self::Q5_K);
        let offsets = !matches!(self, Self::Q4_0 | Self::Q5_0);
        (self >= Self::Q5_K).then_some(Coding { fifth_bit, offsets, rotated: false })
    }

    /// The blocks in `bytes`. Empty where there is no [`Storage::coding`].
    pub fn blocks(self, bytes: &[u8]) -> Vec<Block> {
        let stored = bytes.chunks_exact(self.ggml().type_size());
        match (self, self.coding()) {
            (_, None) => Vec::new(),
            (Self::Q4_K | Self::Q5_K, _) => stored.flat_map(super_block).collect(),
            (_, Some(coding)) => stored.map(|bytes| plain_block(coding, bytes)).collect(),
        }
    }
}

fn half(bytes: &[u8]) -> f16 {
    bytemuck::pod_read_unaligned(&bytes[..2])
}

/// A scale, any offset, any fifth bits, and then nibbles: the low ones hold the first sixteen codes.
fn plain_block(coding: Coding, bytes: &[u8]) -> Block {
    let (head, nibbles) = bytes.split_at(bytes.len() - Block::WEIGHTS / 2);
    let fifths: u32 = if coding.fifth_bit { bytemuck::pod_read_unaligned(&head[head.len() - 4..]) } else { 0 };
    let code = |index: usize| (nibbles[index % 16] >> (4 * (index / 16)) & 15) | ((fifths >> index & 1) as u8 * 16);
    let offset = if coding.offsets { half(&head[2..]) } else { f16::ZERO };
    Block { codes: std::array::from_fn(code), scale: half(head), offset }
}

/// Two units, a 6-bit multiple of each for the eight blocks, any fifth bits, and then nibbles that two blocks share.
fn super_block(bytes: &[u8]) -> [Block; 8] {
    let (head, nibbles) = bytes.split_at(bytes.len() - 4 * Block::WEIGHTS);
    let (multiples, fifths) = (&head[4..16], &head[16..]);
    std::array::from_fn(|block| {
        let times = |which: usize| {
            let shared = multiples[4 * which + block % 4];
            let multiple =
                if block < 4 { shared & 63 } else { multiples[4 + block] >> (4 * which) & 15 | shared >> 6 << 4 };
            f16::from_f32(half(&head[2 * which..]).to_f32() * f32::from(multiple))
        };
        let code = |index: usize| {
            let fifth = fifths.get(index).map_or(0, |bits| bits >> block & 1);
            nibbles[block / 2 * Block::WEIGHTS + index] >> (4 * (block % 2)) & 15 | fifth << 4
        };
        Block { codes: std::array::from_fn(code), scale: times(0), offset: -times(1) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_hold_what_candle_reads_from_the_same_bytes() {
        let wave = |index: u16| (f32::from(index) * 1.7).sin() * f32::from(1 + index / 32 % 11) + 0.3;

        for storage in [Storage::Q4_0, Storage::Q4_1, Storage::Q4_K, Storage::Q5_0, Storage::Q5_1, Storage::Q5_K] {
            let (bytes, mut expected) = (storage.narrow((0..1024).map(wave).collect()).unwrap(), Vec::new());
            let centre = storage.coding().unwrap().centre();
            storage.widen(&bytes, &mut expected).unwrap();
            let weights = |Block { codes, scale, offset }| {
                codes.map(|code| scale.to_f32() * (f32::from(code) - centre) + offset.to_f32())
            };
            let found: Vec<f32> = storage.blocks(&bytes).into_iter().flat_map(weights).collect();
            // Only a K-quant's scales are rounded, to halves.
            let tolerance = if matches!(storage, Storage::Q4_K | Storage::Q5_K) { 0.015 } else { 1e-5 };
            assert_eq!(found.len(), 1024);
            assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < tolerance), "{storage:?}");
        }
    }
}
