//! The rate of each kernel at the default model's shapes. `WATCHPOST_ISA` picks the instruction set, and an
//! argument picks the kernels whose names hold it.

use std::hint::black_box;
use std::time::Instant;

use watchpost_kernels::pixels::{Colour, Format, Normalization, Picture, Plane, Size, View};
use watchpost_kernels::{
    Activation, Block, BlockMatrix, Coding, Cpu, Heads, Input, KvCache, Linear, Matrix, Projections, Rotary, Sight,
    Weights,
};

fn noise(count: usize) -> Vec<f32> {
    (0..count as u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 8) as f32 / 8_388_608.0 - 1.0).collect()
}

/// Prints the median time of `work`, and its rate in billions of `unit` a second.
fn report<T>(name: &str, amount: usize, unit: &str, mut work: impl FnMut() -> T) {
    if std::env::args().skip(1).any(|filter| !filter.starts_with('-') && !name.contains(&filter)) {
        return;
    }
    let mut time = |_| {
        let began = Instant::now();
        black_box(work());
        began.elapsed().as_secs_f64()
    };
    let mut seconds: Vec<f64> = (0..31).map(&mut time).collect();
    seconds.sort_by(f64::total_cmp);
    let median = seconds[seconds.len() / 2];
    println!("{name:44}{:9.3} ms{:9.1} G{unit}/s", median * 1e3, amount as f64 / median / 1e9);
}

/// `coding` is none for 8-bit weights.
fn linear(cpu: &Cpu, coding: Option<Coding>, [rows, inputs, outputs]: [usize; 3], activation: Activation) {
    // The decoder's weights come from memory, not from a cache, so those shapes cycle through many copies.
    let bytes = coding.map_or(inputs * outputs, |coding| coding.bytes(outputs, inputs));
    let copies = if rows < 1024 { (128 << 20) / bytes } else { 1 };
    let (weights, input) = (noise(inputs * outputs), noise(rows * inputs));
    let block = Block { codes: [5; Block::WEIGHTS], scale: half::f16::ONE, offset: half::f16::ONE };
    let pack = |_| match coding {
        Some(coding) => BlockMatrix::pack(coding, &vec![block; inputs * outputs / Block::WEIGHTS], inputs),
        None => cpu.pack(&weights, inputs, None),
    };
    let packed: Vec<_> = (0..copies).map(pack).collect();
    let (amount, unit) = if rows == 1 { (bytes, "B") } else { (2 * rows * inputs * outputs, "op") };
    let bits = coding.map_or(8, |coding| 4 + u8::from(coding.fifth_bit));
    report(&format!("{bits}-bit linear {rows}x{inputs}x{outputs}, {copies} in turn"), amount * copies, unit, || {
        for packed in &packed {
            let weights = match coding {
                Some(coding) => BlockMatrix::from_bytes(coding, packed.bytes(), outputs, inputs).map(Weights::Blocks),
                None => Matrix::from_bytes(packed.bytes(), outputs, inputs).map(Weights::Int8),
            };
            let layer = Linear { input: Input::Rows, weights: weights.expect("just packed"), bias: None, activation };
            black_box(cpu.linear(&layer, &input));
        }
    });
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cpu = Cpu::from_env()?;
    let [int8, memory] = [cpu.int8_ceiling(), cpu.memory_ceiling()].map(|rate| rate / 1e9);
    println!("{}, {} threads; ceilings {int8:.0} Gop/s and {memory:.1} GB/s", cpu.isa(), cpu.threads());
    linear(&cpu, None, [1024, 768, 2304], Activation::None);
    linear(&cpu, None, [1024, 768, 3072], Activation::Gelu);
    linear(&cpu, None, [1024, 3072, 768], Activation::None);
    let blocks = |fifth_bit| Some(Coding { fifth_bit, offsets: false, rotated: false });
    for coding in [None, blocks(false), blocks(true)] {
        for rows in [190, 1] {
            linear(&cpu, coding, [rows, 960, 5120], Activation::SwiGlu { width: 2560 });
            linear(&cpu, coding, [rows, 2560, 960], Activation::None);
        }
    }

    let heads = Heads { queries: 12, keys: 12, size: 64 };
    let rows = noise(1024 * heads.row_width());
    report("full attention, 1024 tokens", 4 * 1024 * 1024 * 768, "op", || {
        cpu.full_attention(Projections::stacked(heads, &rows))
    });

    let (heads, tokens) = (Heads { queries: 15, keys: 5, size: 64 }, 1024);
    let (rows, rotary) =
        (noise(tokens * heads.row_width()), Rotary::new((0..tokens).map(|token| [token]), &[(0, 0.1); 32]));
    let sights: Vec<_> = (0..tokens).map(|row| Sight { row, shared: 0, own: 0..row + 1 }).collect();
    report("causal attention, 1024 tokens", 2 * tokens * tokens * 960, "op", || {
        let mut cache = KvCache::new(heads);
        cpu.append(&mut cache, &rows, &rotary);
        cpu.causal_attention(&cache, &rows, &rotary, &sights)
    });

    let (size, tile) = (Size { width: 1920, height: 1080 }, Size { width: 512, height: 512 });
    let bytes = vec![90; size.width * size.height];
    let picture = Picture::new(Format::Nv12, Colour::JPEG, size, &[Plane { bytes: &bytes, stride: size.width }; 2])?;
    let view = View { sizes: vec![Size { width: 2048, height: 1152 }, tile], ..View::resized(size.into(), tile) };
    let normalization = Normalization::new([0.5; 3], [0.5; 3]);
    report("1080p NV12 to one tile", bytes.len(), "pixel", || cpu.resample(&picture, &view, normalization));
    Ok(())
}
