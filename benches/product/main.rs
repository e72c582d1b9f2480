//! Times the product as users run it, on Linux. `cargo bench --bench product -- NAME...` runs some parts, and no name
//! runs all. `scripts/test` fetches what they need. Generated footage is kept in `target/bench`.

mod callers;
mod footage;
mod live;
mod model;
mod process;
mod quiet;
#[allow(dead_code)]
#[path = "../../tests/cli/stage.rs"]
mod stage;
mod start;
mod wide;

use std::path::{Path, PathBuf};

// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn sample(name: &str) -> String {
    format!("{}/target/samples/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/bench");
    std::fs::create_dir_all(&folder).unwrap();
    folder.join(name)
}

/// The least value that `share` of them do not exceed.
fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(share * sorted.len() as f64).ceil() as usize - 1]
}

fn main() {
    let parts: [(&str, fn()); 7] = [
        ("model", model::run),
        ("start", start::run),
        ("live", live::one_camera),
        ("crowd", live::eight_cameras),
        ("quiet", quiet::run),
        ("wide", wide::run),
        ("callers", callers::run),
    ];
    let wanted: Vec<String> = std::env::args().skip(1).filter(|name| !name.starts_with('-')).collect();
    for name in &wanted {
        assert!(parts.iter().any(|part| part.0 == name), "choose from {:?}", parts.map(|part| part.0));
    }
    for (name, run) in parts.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|each| each == name))
    {
        println!("== {name}");
        run();
    }
}
