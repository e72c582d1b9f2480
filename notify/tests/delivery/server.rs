//! An HTTP server on loopback that keeps what it is sent.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};

use serde_json::Value;

use crate::PATIENCE;

pub struct Request {
    pub line: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let line = lines.next()?;
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
        let headers: BTreeMap<String, String> = lines.filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        Some(Self { line, headers, body })
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub struct Server {
    pub url: String,
    requests: Receiver<Request>,
}

impl Server {
    pub fn accepting() -> Self {
        Self::answering(|_| 200)
    }

    pub fn answering(mut status: impl FnMut(&Request) -> u16 + Send + 'static) -> Self {
        Self::serving(move |request| (status(request), Vec::new()))
    }

    /// Each answer sets a cookie that holds its number, from 1.
    pub fn serving(mut answer: impl FnMut(&Request) -> (u16, Vec<u8>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hush-path", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel();
        std::thread::spawn(move || {
            for (number, mut stream) in (1..).zip(listener.incoming().map_while(Result::ok)) {
                let Some(request) = Request::read(&stream) else { continue };
                let (status, body) = answer(&request);
                let head = format!(
                    "HTTP/1.1 {status} X\r\nLocation: /moved\r\nSet-Cookie: token={number}; HttpOnly\r\n\
                     Content-Length: {}\r\n\r\n",
                    body.len()
                );
                let _ = (sender.send(request), stream.write_all(&[head.as_bytes(), &body].concat()));
            }
        });
        Self { url, requests }
    }

    pub fn next(&self) -> Request {
        self.requests.recv_timeout(PATIENCE).expect("the awaited request never came")
    }

    pub fn so_far(&self) -> Vec<Request> {
        self.requests.try_iter().collect()
    }
}
