//! Each kernel, on every instruction set that the CPU has, gives the reference set's exact bits, and those are close
//! to the textbook formula in double precision.

mod attention;
mod blocks;
mod linear;
mod pixels;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use watchpost_kernels::{Cpu, Isa};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Values in -1..1.
fn noise(seed: u64, count: usize) -> Vec<f32> {
    let mut state = seed;
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / 8_388_608.0 - 1.0
    };
    (0..count).map(next).collect()
}

/// Runs `kernel` on one reference thread and on three of each other set, and returns what they all agree on.
fn on_every_isa<T: PartialEq>(kernel: impl Fn(&Cpu) -> T) -> T {
    let reference = kernel(&Cpu::new(Isa::REFERENCE, 1));
    for isa in Isa::available().into_iter().filter(|&isa| isa != Isa::REFERENCE) {
        assert!(kernel(&Cpu::new(isa, 3)) == reference, "{isa} differs from the reference");
    }
    reference
}

fn dot(a: impl IntoIterator<Item = f64>, b: &[f32]) -> f64 {
    a.into_iter().zip(b).map(|(a, &b)| a * f64::from(b)).sum()
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (&found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((f64::from(found) - expected).abs() <= tolerance, "[{index}]: {found} is not {expected} ± {tolerance}");
    }
}

#[test]
fn every_set_can_run_its_ceiling() {
    for isa in Isa::available().into_iter().filter(|&isa| isa != Isa::REFERENCE) {
        assert!(Cpu::new(isa, 1).int8_ceiling().is_normal(), "{isa}");
    }
}

/// An emulated run names the set that it is there to test, so that it cannot pass on the reference alone.
#[test]
fn the_forced_instruction_set_is_available() {
    assert!(Isa::available().contains(&Isa::from_env().unwrap()));
}
