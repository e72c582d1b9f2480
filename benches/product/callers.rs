//! Fifty callers for two minutes, with every kind of request. Each must be answered or refused.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::footage::still;
use crate::start::{body, ours, send, serve};

const CALLERS: usize = 50;
const SPAN: Duration = Duration::from_secs(120);

pub fn run() {
    let stills: Vec<String> = (0..40).map(|number| still([1280, 720], number)).collect();
    let ((server, url), began) = (serve(ours), Instant::now());
    let call = |turn: usize| {
        let mut body = body(&stills[turn % 37..][..turn % 4], "low", &format!("{turn}. What is in view?"));
        (body["max_tokens"], body["stream"]) = (json!(24), json!(turn.is_multiple_of(3)));
        match turn % 7 {
            0 => body["model"] = json!("watchpost-alert"),
            1 | 2 => body["response_format"] = json!({ "type": "json_object" }),
            _ => {}
        }
        match send(&url, &body) {
            Ok(reply) if reply.contains("\"usage\"") => "answered".into(),
            Err(ureq::Error::StatusCode(429)) => {
                thread::sleep(Duration::from_secs(2));
                "refused with 429".into()
            }
            other => format!("{other:?}"),
        }
    };
    let mut outcomes = BTreeMap::<String, usize>::new();
    thread::scope(|scope| {
        let turns =
            |first| (first..).step_by(CALLERS + 3).take_while(|_| began.elapsed() < SPAN).map(call).collect::<Vec<_>>();
        let callers: Vec<_> = (0..CALLERS).map(|first| scope.spawn(move || turns(first))).collect();
        for _ in 0..4 {
            thread::sleep(SPAN / 4);
            println!("peak after {} s: {} MiB", began.elapsed().as_secs(), server.peak_mib().unwrap());
        }
        for outcome in callers.into_iter().flat_map(|caller| caller.join().unwrap()) {
            *outcomes.entry(outcome).or_default() += 1;
        }
    });
    println!("{outcomes:?}, the last after {} s", began.elapsed().as_secs());
}
