//! From starting a server to its first token. `PEER` is the command of a llama-server to compare with, less its port.

use std::fs::File;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use watchpost_models::{Library, catalog};

use crate::footage::still;
use crate::process::{Process, watchpost};
use crate::quantile;

/// Returns once it says that it is ready, with its address.
pub fn serve(command: impl Fn(u16) -> Command) -> (Process, String) {
    let port = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).unwrap().port();
    let (mut server, url) = (Process::start(command(port), Stdio::null()), format!("http://127.0.0.1:{port}"));
    while ureq::get(format!("{url}/health")).call().is_err() {
        assert!(server.0.try_wait().unwrap().is_none(), "the server ended; see target/bench/log");
        std::thread::sleep(Duration::from_millis(2));
    }
    (server, url)
}

pub fn ours(port: u16) -> Command {
    watchpost(&["serve", "--listen", &format!("127.0.0.1:{port}")], false)
}

/// Asks for one token.
pub fn chat(url: &str, stills: &[String], detail: &str, text: &str) {
    send(url, &body(stills, detail, text)).unwrap();
}

pub fn send(url: &str, body: &Value) -> Result<String, ureq::Error> {
    let request = ureq::post(format!("{url}/v1/chat/completions")).content_type("application/json");
    request.send(body.to_string())?.body_mut().read_to_string()
}

pub fn body(stills: &[String], detail: &str, text: &str) -> Value {
    let image = |path: &String| {
        let url = format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(std::fs::read(path).unwrap()));
        json!({ "type": "image_url", "image_url": { "url": url, "detail": detail } })
    };
    let content: Vec<_> = stills.iter().map(image).chain([json!({ "type": "text", "text": text })]).collect();
    json!({ "messages": [{ "role": "user", "content": content }], "max_tokens": 1 })
}

#[cfg(target_os = "linux")]
fn evict(file: File) {
    rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
}

#[cfg(not(target_os = "linux"))]
fn evict(_: File) {
    panic!("only Linux can drop one file from its cache");
}

/// `frames` make two tiles. `files` are what a cold start must read.
fn measure(name: &str, command: impl Fn(u16) -> Command, frames: i32, files: &[PathBuf]) {
    let stills: Vec<String> = (0..frames).map(|number| still([1280, 720], number)).collect();
    for (case, stills, cold) in
        [("text", &[][..], false), ("two tiles", &stills, false), ("two tiles, cold", &stills, true)]
    {
        let time = |_| {
            files.iter().filter(|_| cold).for_each(|path| evict(File::open(path).unwrap()));
            let began = Instant::now();
            let (_server, url) = serve(&command);
            chat(&url, stills, "low", "What is in view?");
            began.elapsed().as_secs_f64()
        };
        println!("{name:12}{case:18}{:6.3} s", quantile(&(0..5).map(time).collect::<Vec<_>>(), 0.5));
    }
}

pub fn run() {
    let pack = Library::from_env().unwrap().open(catalog::find(catalog::DEFAULT).unwrap()).unwrap().path().to_owned();
    measure("watchpost", ours, 2, &[pack, env!("CARGO_BIN_EXE_watchpost").into()]);
    if let Ok(peer) = std::env::var("PEER") {
        let words: Vec<&str> = peer.split_whitespace().collect();
        let files: Vec<PathBuf> = words.iter().map(PathBuf::from).filter(|path| path.is_file()).collect();
        let command = |port: u16| {
            let mut command = Command::new(words[0]);
            command.args(&words[1..]).args(["--port", &port.to_string()]);
            command
        };
        measure("the peer", command, 1, &files);
    }
}
