//! The encoder, the decoder and the detector, against this machine's ceilings.

use std::ops::ControlFlow;
use std::time::Instant;

use watchpost_capture::Still;
use watchpost_kernels::Cpu;
use watchpost_kernels::pixels::Levels;
use watchpost_models::{Detail, Detector, Image, Library, Message, Model, Pack, Sampling, catalog};

use crate::footage::still;
use crate::{quantile, sample, scratch};

const ROUNDS: i32 = 15;

fn pack(name: &str) -> Pack {
    Library::from_env().unwrap().open(catalog::find(name).unwrap()).unwrap()
}

/// Prints the median of the seconds that `work` gives, with its rate of operations. Returns both.
fn report(cpu: &Cpu, name: &str, work: impl FnMut(i32) -> f64) -> (f64, f64) {
    let before = cpu.operations();
    let seconds = quantile(&(0..ROUNDS).map(work).collect::<Vec<_>>(), 0.5);
    let operations = (cpu.operations() - before) as f64 / f64::from(ROUNDS);
    println!("{name:28}{:8.1} ms{:8.1} Gop{:7.0} Gop/s", seconds * 1e3, operations / 1e9, operations / seconds / 1e9);
    (seconds, operations)
}

pub fn run() {
    let cpu = Cpu::from_env().unwrap();
    println!("{}, {} threads", cpu.isa(), cpu.threads());
    let model = Model::load(&pack(catalog::DEFAULT), cpu.clone()).unwrap();
    let open = |path: String| Still::open(path.as_ref()).unwrap();
    let features = |still: &Still| model.features(Image::whole(still.picture(), Detail::Low)).unwrap();
    let stills: Vec<Still> = (0..ROUNDS).map(|number| open(still([1280, 720], number))).collect();

    let (seconds, operations) =
        report(&cpu, "encoding a tile", |round| features(&stills[round as usize]).1.encode.as_secs_f64());
    let int8 = cpu.int8_ceiling();
    println!("  {:.0}% of the int8 ceiling, {:.0} Gop/s", 100.0 * operations / seconds / int8, int8 / 1e9);
    // For benches/encoder_peer.py.
    for name in ["fruits.jpg", "messi5.jpg", "squirrel_cls.jpg"] {
        let bytes: Vec<u8> = features(&open(sample(name))).0.into_iter().flat_map(f32::to_le_bytes).collect();
        std::fs::write(scratch(&format!("{name}.features")), bytes).unwrap();
    }

    let answer = |round: i32, words: usize, tokens| {
        let text = format!("{round:x} {}", "word ".repeat(words));
        let sampling = Sampling { max_tokens: Some(tokens), ignore_eos: true, ..Sampling::default() };
        model.generate(&[Message::about(&[], &text)], &sampling, |_| ControlFlow::Continue(())).unwrap().cost
    };
    report(&cpu, "reading 190 tokens", |round| answer(round, 180, 1).prefill.as_secs_f64());
    let (seconds, _) = report(&cpu, "writing 64 tokens", |round| answer(round, 0, 64).decode.as_secs_f64());
    let operations = |tokens| {
        let before = cpu.operations();
        answer(0, 0, tokens);
        cpu.operations() - before
    };
    // Each 8-bit weight is read once for a token, and takes two operations. The first token came with the prompt.
    let [_, one, two] = [1, 1, 2].map(operations);
    let rate = 63.0 * (two - one) as f64 / 2.0 / seconds;
    let memory = cpu.memory_ceiling();
    println!("  {:.1} GB/s: {:.0}% of the memory's rate, {:.1} GB/s", rate / 1e9, 100.0 * rate / memory, memory / 1e9);

    let (detector, picture) =
        (Detector::load(&pack(catalog::DEFAULT_DETECTOR), cpu.clone()).unwrap(), stills[0].picture());
    for side in [320, 640] {
        report(&cpu, &format!("detecting at {side} pixels"), |_| {
            let began = Instant::now();
            detector.detect(&picture, picture.size().into(), Levels::FULL, side).unwrap();
            began.elapsed().as_secs_f64()
        });
    }
}
