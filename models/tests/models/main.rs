//! `engine` runs the real default model. `library` pulls a tiny generated one from a loopback hub.

mod conformance;
mod engine;
mod folders;
mod gguf;
mod hub;
mod library;
mod onnx;
mod tiny;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
