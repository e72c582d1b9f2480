//! The most that this machine can do, which kernels are measured against. Each is the best of a few short trials.

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::Cpu;
use crate::simd::{Lanes, Simd, dispatch};

fn best_rate(mut work: impl FnMut() -> usize) -> f64 {
    let rate = |_| {
        let began = Instant::now();
        work() as f64 / began.elapsed().as_secs_f64()
    };
    (0..24).map(rate).fold(0.0, f64::max)
}

impl Cpu {
    /// Operations on bytes a second, where a multiplication and its addition are two.
    pub fn int8_ceiling(&self) -> f64 {
        const TRIAL: Duration = Duration::from_millis(10);
        let task = |_| {
            dispatch!(self.isa, simd => {
                let (began, mut done) = (Instant::now(), 0);
                while began.elapsed() < TRIAL {
                    for _ in 0..10_000 {
                        done += simd.multiply_idly();
                    }
                }
                done
            })
        };
        best_rate(|| self.pool.map(self.threads(), task).into_iter().sum())
    }

    /// Bytes read a second, from 512 MiB. Each thread reads four streams, as the kernels do.
    pub fn memory_ceiling(&self) -> f64 {
        const STREAMS: usize = 4;
        let memory: Vec<Lanes> = vec![[1.0; _]; (512 << 20) / size_of::<Lanes>()];
        let length = memory.len() / self.threads() / STREAMS;
        let read = |part: &[Lanes]| {
            dispatch!(self.isa, simd => {
                let mut sum = simd.splat(0.0);
                for line in 0..length {
                    for stream in 0..STREAMS {
                        sum = simd.xor(sum, simd.load(&part[stream * length + line]));
                    }
                }
                black_box(simd.lanes(sum));
            })
        };
        best_rate(|| {
            self.pool.for_each(memory.chunks_exact(STREAMS * length), read);
            size_of_val(&memory[..])
        })
    }
}
