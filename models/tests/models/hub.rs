//! A stand-in for Hugging Face on loopback, which misbehaves on demand.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use watchpost_models::catalog::{Entry, Job, PinnedFile};

use crate::tiny;

/// The faults apply to the weights file.
#[derive(Default)]
pub struct Behaviour {
    /// Hang up after this many bytes of each reply.
    pub cut_after: Option<usize>,
    /// Never send the bytes from here on.
    pub wall: Option<usize>,
    pub ignore_range: bool,
    pub corrupt: bool,
    pub token: Option<&'static str>,
    /// Where each request for the weights began.
    pub starts: Vec<usize>,
}

pub struct Server {
    pub url: String,
    pub behaviour: Arc<Mutex<Behaviour>>,
}

pub fn entry() -> Entry {
    let pin = |(name, bytes): (String, Vec<u8>)| PinnedFile {
        name,
        bytes: bytes.len() as u64,
        sha256: Some(hex::encode(Sha256::digest(bytes))),
    };
    let (name, repository, revision) = ("tiny".into(), "tests/tiny".into(), Some("abc".into()));
    Entry {
        name,
        job: Job::Describe,
        about: String::new(),
        licence: String::new(),
        precision: Default::default(),
        memory_mb: 50,
        repository,
        revision,
        files: tiny::files().into_iter().map(pin).collect(),
    }
}

impl Server {
    pub fn start(behaviour: Behaviour) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { url: format!("http://{}/", listener.local_addr().unwrap()), behaviour: Arc::new(behaviour.into()) };
        let behaviour = server.behaviour.clone();
        std::thread::spawn(move || {
            listener.incoming().for_each(|stream| reply(stream.unwrap(), &mut behaviour.lock().unwrap()))
        });
        server
    }
}

fn reply(mut stream: TcpStream, behaviour: &mut Behaviour) {
    let lines: Vec<String> =
        BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let field = |prefix: &str| lines.iter().find_map(|line| line.strip_prefix(prefix));
    let name = field("GET /tests/tiny/resolve/abc/")
        .or(field("GET /api/models/tests/tiny/"))
        .unwrap()
        .trim_end_matches(" HTTP/1.1");
    let listed = |file: PinnedFile| {
        let large = file.name.ends_with(".safetensors").then(|| json!({ "oid": file.sha256 }));
        json!({ "path": file.name, "size": file.bytes, "lfs": large })
    };
    let unneeded = [json!({ "path": "onnx" }), json!({ "path": "model/../x.safetensors", "size": 1 })];
    let mut bytes = match name {
        "revision/main" => json!({ "sha": "abc" }).to_string().into(),
        "tree/abc" => Value::from_iter(entry().files.into_iter().map(listed).chain(unneeded)).to_string().into(),
        _ => tiny::files().remove(name).unwrap(),
    };
    let start = field("range: bytes=")
        .filter(|_| !behaviour.ignore_range)
        .map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
    let (length, mut end) = (bytes.len() - start, bytes.len());
    if name == "model.safetensors" {
        behaviour.starts.push(start);
        bytes[end - 1] ^= u8::from(behaviour.corrupt);
        end = behaviour.cut_after.map_or(end, |count| end.min(start + count)).min(behaviour.wall.unwrap_or(end));
    }
    let status = if field("authorization: Bearer ") != behaviour.token {
        401
    } else if start > 0 {
        206
    } else {
        200
    };
    let head = format!("HTTP/1.1 {status} Status\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n");
    // A refused client hangs up without reading.
    let _ = stream.write_all(&[head.as_bytes(), &bytes[start..end]].concat());
}
