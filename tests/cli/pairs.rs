//! Real GGUF pairs, and projectors that do not belong to them.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::{Running, Site, parse, sample, text};

fn file(name: &str) -> String {
    format!("{}/target/conformance/{name}.gguf", env!("CARGO_MANIFEST_DIR"))
}

fn with_pair(site: &Site, arguments: &[&str], model: &str, projector: &str) -> Command {
    let mut command = with_own_library(site, arguments);
    command.args(["--model", &file(&format!("pairs/{model}")), "--mmproj", &file(projector)]);
    command
}

fn with_own_library(site: &Site, arguments: &[&str]) -> Command {
    let mut command = site.command(arguments);
    command.args(["--detector", "none"]).env("WATCHPOST_MODELS", "models");
    command
}

/// Gives the notes that came with the right answer.
fn sees_the_squirrel(mut command: Command) -> String {
    let output = command.args(["--image", &sample("squirrel_cls.jpg"), "What animal is this?"]).output().unwrap();
    assert!(text(&output.stdout).to_lowercase().contains("squirrel"), "{output:?}");
    text(&output.stderr).into()
}

#[test]
#[ignore = "scripts/test-heavy runs it"]
fn a_pair_is_checked_once_and_then_only_loaded() {
    let site = Site::new();
    for (model, projector) in [("model-f16", "pairs/mmproj-early"), ("model-q4", "pairs/mmproj")] {
        let ask = || sees_the_squirrel(with_pair(&site, &["ask"], model, projector));
        assert!(ask().contains("checking that the model and its projector belong together"));
        assert_eq!(ask(), "");
    }
    let listed = parse(&with_own_library(&site, &["models", "list", "--json"]).output().unwrap().stdout);
    let bytes =
        |model| listed.iter().find(|row| row["name"].as_str().unwrap().starts_with(model)).unwrap()["bytes"].as_u64();
    let saved = bytes("model-f16").unwrap() - bytes("model-q4").unwrap();
    assert!(saved > 90_000_000, "{listed:?}");
}

#[test]
#[ignore = "scripts/test-heavy runs it"]
fn every_command_refuses_a_projector_of_another_model() {
    let (site, clip) = (Site::new(), sample("tree.avi"));
    for (projector, cause) in [
        ("smolvlm2-2.2b/mmproj", "the projector gives 1x2048"),
        ("qwen3-vl-2b/mmproj", "the projector is for a Qwen3Vl"),
        ("pairs/mmproj-neighbour", "the projector is from SmolVLM2-256M-Video-Instruct"),
        ("pairs/mmproj-disordered", "numbers in plain pictures"),
    ] {
        for arguments in [
            &["ask", "Hello"][..],
            &["serve", "--listen", "127.0.0.1:0"],
            &["watch", &clip],
            &["models", "verify"],
            &["models", "import"],
        ] {
            let mut running = Running::of(with_pair(&site, arguments, "model-q4", projector));
            let last = running.stderr().last().unwrap();
            assert!(
                [&file("pairs/model-q4"), &file(projector), cause].iter().all(|part| last.contains(*part)),
                "{last}"
            );
            assert!(running.0.wait().unwrap().code() == Some(1) && running.stdout().next().is_none());
        }
    }
}

#[test]
#[ignore = "scripts/test-heavy runs it"]
fn an_import_survives_a_kill_a_rival_and_damage() {
    let site = Site::new();
    let import = || Running::of(with_pair(&site, &["models", "import", "--name", "Porch"], "model-q4", "pairs/mmproj"));
    assert!(import().stderr().any(|line| line.contains("quantizing: 75%")));
    assert!(!site.path("models/porch.pack").exists());
    let notes = [import(), import()]
        .map(|mut running| (running.stderr().collect::<String>(), running.0.wait().unwrap().success()));
    assert!(
        notes.iter().all(|(_, done)| *done)
            && notes.iter().filter(|(notes, _)| notes.contains("checking")).count() == 1,
        "{notes:?}"
    );
    sees_the_squirrel(with_own_library(&site, &["ask", "--model", "porch"]));

    let mut bytes = fs::read(site.path("models/porch.pack")).unwrap();
    bytes[50_000_000] ^= 1;
    fs::write(site.path("models/porch.pack"), bytes).unwrap();
    let verify = || with_own_library(&site, &["models", "verify"]).output().unwrap().status.success();
    assert!(!verify() && import().0.wait().unwrap().success() && verify());
    assert!(with_own_library(&site, &["models", "remove", "porch"]).status().unwrap().success());
    let left = fs::read_dir(site.path("models")).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len());
    assert!(left.sum::<u64>() < 100_000 && !site.path("models/.import").exists());
    let again = with_pair(&site, &["models", "import", "--bits", "4"], "model-q4", "pairs/mmproj").output().unwrap();
    assert!(text(&again.stderr).contains("it is in Q4_0 already"), "{again:?}");
}

#[test]
#[ignore = "scripts/test-heavy runs it"]
fn the_small_variant_is_the_one_that_was_calibrated() {
    let site = Site::new();
    let output =
        site.command(&["models", "pull", "smolvlm2-500m-4bit", "--json"]).env_remove("HF_ENDPOINT").output().unwrap();
    assert_eq!(
        parse(&output.stdout)[0]["model"]["weights_sha256"],
        "fc06fcafb935d317b8cb385f89e682c2b61c0252dcf41365a6aba0d855f2480d"
    );
    let record = &site.records(&["check", "--model", "smolvlm2-500m-4bit", &sample("messi5.jpg")])[0];
    assert!(record["kinds"] == json!(["person"]) && record["uncalibrated"] == json!([]), "{record}");
}
