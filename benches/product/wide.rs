//! Each command and endpoint once, on small and large inputs.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::footage::{Film, still};
use crate::process::{Process, watchpost};
use crate::start::{chat, ours, serve};

fn command(name: &str, arguments: &[&str]) {
    let (began, mut peak) = (Instant::now(), 0);
    let mut process = Process::start(watchpost(arguments, false), Stdio::null());
    while let Some(mib) = process.peak_mib() {
        peak = mib;
        std::thread::sleep(Duration::from_millis(3));
    }
    assert!(process.0.wait().unwrap().success(), "{name} failed; see target/bench/log");
    println!("{name:44}{:8.3} s{peak:6} MiB", began.elapsed().as_secs_f64());
}

fn request(name: &str, send: impl FnOnce()) {
    let began = Instant::now();
    send();
    println!("{name:44}{:8.3} s", began.elapsed().as_secs_f64());
}

fn words(count: usize) -> String {
    format!("{count} {}", "word ".repeat(count))
}

pub fn run() {
    watchpost(&[], true);
    let shapes = [("360p", [640, 360]), ("4K", [3840, 2160]), ("portrait", [1080, 1920])];
    for (shape, size) in shapes {
        let path = still(size, 0);
        for detail in ["low", "high"] {
            let arguments = ["ask", "--image", &path, "--detail", detail, "--max-tokens", "1", "What?"];
            command(&format!("ask, {shape}, {detail} detail"), &arguments);
        }
        command(&format!("check, {shape}"), &["check", &path]);
    }
    let films = [
        ("10 minutes", Film { seconds: 600, entrances: &[30.0], ..Film::SUB_STREAM }),
        (
            "an hour",
            Film { seconds: 3600, entrances: &[30.0, 630.0, 1230.0, 1830.0, 2430.0, 3030.0], ..Film::SUB_STREAM },
        ),
        ("20 s", Film { seconds: 20, entrances: &[5.0], ..Film::SUB_STREAM }),
        (
            "20 s of 4K",
            Film { size: [3840, 2160], kilobits: 12_000, seconds: 20, entrances: &[5.0], ..Film::SUB_STREAM },
        ),
    ];
    for (name, film) in films {
        command(&format!("watch, {name}"), &["watch", film.file(name).to_str().unwrap()]);
    }
    for line in ["events list", "events export", "models list", "models verify", "doctor"] {
        command(line, &line.split(' ').collect::<Vec<_>>());
    }

    let (server, url) = serve(ours);
    for path in ["/", "/health", "/metrics", "/api/events", "/api/station"] {
        request(&format!("GET {path}"), || _ = ureq::get(format!("{url}{path}")).call().unwrap());
    }
    let mut numbers = 1..;
    for (shape, size, count, detail) in [
        ("720p", [1280, 720], 1, "low"),
        ("720p", [1280, 720], 20, "low"),
        ("4K", [3840, 2160], 1, "low"),
        ("4K", [3840, 2160], 1, "high"),
    ] {
        let stills: Vec<String> = numbers.by_ref().take(count).map(|number| still(size, number)).collect();
        request(&format!("chat, {count} of {shape}, {detail} detail"), || chat(&url, &stills, detail, "What?"));
        request("  and another question about the same", || chat(&url, &stills, detail, "Who?"));
    }
    for count in [375, 1500, 6000] {
        request(&format!("chat, {count} tokens"), || chat(&url, &[], "low", &words(count)));
    }
    println!("the server's peak: {} MiB", server.peak_mib().unwrap());
}
