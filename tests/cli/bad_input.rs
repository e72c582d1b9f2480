use std::fs;
use std::net::TcpListener;
use std::process::Output;

use watchpost_capture::testing::Clip;

use crate::{Site, sample, text};

#[track_caller]
fn assert_one_line(output: &Output, cause: &str) {
    let lines: Vec<&str> = text(&output.stderr).lines().collect();
    assert!(output.status.code() == Some(1) && output.stdout.is_empty(), "{output:?}");
    assert!(matches!(lines[..], [line] if line.contains(cause)), "{lines:?} should say {cause:?}");
}

#[test]
fn each_fault_gets_one_line_before_any_model_is_fetched() {
    let site = Site::new();
    fs::write(site.path("empty.mp4"), "").unwrap();
    fs::write(site.path("notes.mp4"), "not a video\n".repeat(100)).unwrap();
    fs::write(site.path("cut.jpg"), &fs::read(sample("fruits.jpg")).unwrap()[..20_000]).unwrap();
    fs::write(site.path("typo.toml"), "\nmodle = 'x'").unwrap();
    let closed = format!("rtsp://{}/", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    for (arguments, cause) in [
        (&["watch", "absent.mp4"][..], "absent.mp4: no such file"),
        (&["watch", "empty.mp4"], "empty.mp4: it is empty"),
        (&["watch", "notes.mp4"], "notes.mp4: this is not a video"),
        (&["watch", &closed], "cannot connect to the camera"),
        (&["watch"], "nothing to watch"),
        (&["watch", "--config", "typo.toml"], "typo.toml: line 2: unknown field `modle`"),
        (&["check", "cut.jpg"], "cut.jpg: the file is truncated"),
        (&["ask", "--image", "notes.mp4", "What?"], "not a JPEG, PNG or WebP"),
        (&["ask", "--model", "gpt", "What?"], "choose from smolvlm2-500m, smolvlm2-500m-4bit, smolvlm-256m"),
        (&["serve", "--listen", "0.0.0.0:0"], "needs a login"),
        (&["models", "verify"], "run `watchpost models pull smolvlm2-500m`"),
    ] {
        assert_one_line(&site.command(arguments).env("WATCHPOST_MODELS", "models").output().unwrap(), cause);
    }
    assert_one_line(&site.command(&["ask", "Hi"]).env("WATCHPOST_ISA", "mmx").output().unwrap(), "WATCHPOST_ISA=mmx");
}

#[test]
fn a_missing_plugin_names_its_package() {
    let site = Site::new();
    Clip::default().write(&site.path("clip.mp4"));
    let mut watch = site.command(&["watch", "clip.mp4"]);
    watch.env("GST_PLUGIN_SYSTEM_PATH_1_0", "").env("GST_REGISTRY_1_0", site.path("registry"));
    assert_one_line(&watch.output().unwrap(), "is missing; install the package");
}

#[test]
fn a_damaged_pack_names_the_file_and_the_remedy() {
    let site = Site::new();
    fs::write(site.path("smolvlm2-500m.pack"), "WPOSTPAK").unwrap();
    let output = site.command(&["ask", "Hi"]).env("WATCHPOST_MODELS", ".").output().unwrap();
    assert_one_line(
        &output,
        "smolvlm2-500m.pack cannot be used: it is cut short; replace it with `watchpost models pull smolvlm2-500m`",
    );
}

#[test]
fn a_first_run_says_that_it_is_fetching_the_model() {
    let site = Site::new();
    let output = site.command(&["ask", "Hi"]).env("WATCHPOST_MODELS", "models").output().unwrap();
    let notes = text(&output.stderr);
    assert!(notes.contains("smolvlm2-500m is not installed yet") && notes.ends_with("check HF_ENDPOINT\n"), "{notes}");
}
