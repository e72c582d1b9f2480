use std::io::Write;
use std::net::TcpStream;

use base64::Engine;
use serde_json::{Value, json};

use crate::{Running, Site, sample, wait_until};

pub struct Server {
    _process: Running,
    pub url: String,
    pub agent: ureq::Agent,
}

impl Server {
    pub fn start(site: &Site, arguments: &[&str]) -> Self {
        let mut process = site.spawn(&[arguments, &["--listen", "127.0.0.1:0"]].concat());
        let url = process.stderr().find_map(|line| Some(line.split_once(" at ")?.1.to_owned())).unwrap();
        // Read and dropped, so that a full pipe never holds it up.
        drop(process.stdout());
        Self { _process: process, url, agent: ureq::Agent::config_builder().http_status_as_error(false).build().into() }
    }

    /// The status and the body. An empty `body` makes it a GET.
    pub fn send(&self, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let request = ureq::http::Request::builder().method(if body.is_empty() { "GET" } else { "POST" });
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut reply = self.agent.run(request.uri(format!("{}{path}", self.url)).body(body).unwrap()).unwrap();
        (reply.status().as_u16(), reply.body_mut().read_to_string().unwrap())
    }

    fn post(&self, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
        let (status, reply) = self.send("/v1/chat/completions", headers, body);
        (status, serde_json::from_str(&reply).unwrap())
    }

    fn chat(&self, content: Value, mut options: Value) -> (u16, Value) {
        options["messages"] = json!([{ "role": "user", "content": content }]);
        self.post(&[("content-type", "application/json")], &options.to_string())
    }
}

pub fn image(url: &str) -> Value {
    json!({ "type": "image_url", "image_url": { "url": url, "detail": "low" } })
}

pub fn data_url(bytes: &[u8]) -> String {
    format!("data:image/jpeg;base64,{}", base64::engine::general_purpose::STANDARD.encode(bytes))
}

#[test]
fn chat_completions_have_openais_shape() {
    let site = Site::new();
    let server = Server::start(&site, &["serve"]);
    assert_eq!(server.agent.get(format!("{}/health", server.url)).call().unwrap().status(), 200);

    let picture = image(&data_url(&std::fs::read(sample("messi5.jpg")).unwrap()));
    let question = json!({ "type": "text", "text": "Is there a person in this image? Answer yes or no." });
    let options = json!({ "model": "any", "max_tokens": 6, "ignore_eos": true, "logprobs": true, "top_logprobs": 3, "stream": false });
    let (status, reply) = server.chat(json!([picture, question]), options);
    let (choice, usage) = (&reply["choices"][0], &reply["usage"]);
    assert_eq!((status, &choice["finish_reason"]), (200, &json!("length")), "{reply}");
    assert!(choice["message"]["content"].as_str().unwrap().starts_with("Yes"));
    assert_eq!([&usage["prompt_tokens"], &usage["completion_tokens"], &usage["total_tokens"]], [88, 6, 94]);
    let first = &choice["logprobs"]["content"][0];
    assert!(first["token"] == " Yes" && first["top_logprobs"][0]["logprob"] == first["logprob"]);
    assert_eq!(first["top_logprobs"].as_array().unwrap().len(), 3);
}

#[test]
fn bad_requests_are_refused_with_their_cause() {
    let site = Site::new();
    let server = Server::start(&site, &["serve"]);
    let json = ("content-type", "application/json");
    let schema = |schema| json!({ "response_format": { "type": "json_schema", "json_schema": { "schema": schema } } });
    for ((status, reply), expected_status, cause) in [
        (server.post(&[json], "{"), 400, "JSON"),
        (server.post(&[json], r#"{"messages": []}"#), 400, "there must be a message"),
        (server.post(&[("content-type", "text/plain")], "{}"), 415, "Content-Type"),
        (server.post(&[json, ("host", "elsewhere.example")], "{}"), 403, "localhost"),
        (server.chat(json!("Hi"), json!({ "n": 2 })), 400, "`n` is not supported"),
        (server.chat(json!("Hi"), json!({ "tools": [{}], "stream": true })), 400, "`tools` is not supported"),
        (server.chat(json!("word ".repeat(9000)), json!({ "stream": true })), 400, "the model takes 8191"),
        (server.chat(json!("Hi"), schema(json!({ "type": "colour" }))), 400, "schema cannot be followed"),
        (
            server.chat(json!("Hi"), schema(json!({ "$ref": format!("{}/health", server.url) }))),
            400,
            "schema cannot be followed",
        ),
        (server.chat(json!("Hi"), schema(json!({ "title": "a".repeat(70_000) }))), 413, "64 KiB"),
        (server.chat(json!("Hi"), json!({ "other": vec![0; 200_000] })), 413, "commas and brackets"),
        (server.chat(json!(vec![image(""); 129]), json!({})), 413, "128 images"),
        (server.chat(json!([image(&format!("{}/health", server.url))]), json!({})), 400, "fetches no address"),
        (server.post(&[json, ("origin", "https://elsewhere.example")], "{}"), 403, "other web sites"),
        (server.chat(json!("Hi"), json!({ "max_tokens": 0 })), 400, "`max_tokens`"),
        (server.chat(json!("Hi"), json!({ "temperature": -1 })), 400, "`temperature`"),
        (server.chat(json!("word ".repeat(9000)), json!({})), 400, "the model takes 8191"),
        (server.chat(json!([image(&sample("fruits.jpg"))]), json!({})), 400, "reads no file"),
        (server.chat(json!([image(&data_url(b"text"))]), json!({})), 400, "image 1: this is not a JPEG"),
    ] {
        assert!(
            status == expected_status && reply["error"]["message"].as_str().unwrap().contains(cause),
            "{status} {reply}"
        );
    }
    assert_eq!(server.chat(json!("Hi"), json!({ "max_tokens": 1 })).0, 200);
}

#[test]
fn a_key_opens_the_model_and_nothing_else() {
    let site = Site::new();
    std::fs::write(site.path("site.toml"), "keys.frigate = 'sixteen-letters!'").unwrap();
    let server = Server::start(&site, &["serve", "--config", "site.toml"]);
    let [key, wrong] = ["Bearer sixteen-letters!", "Bearer sixteen-letters?"].map(|value| ("authorization", value));
    let status = |path, headers: &[_]| server.send(path, headers, "").0;
    assert_eq!([status("/v1/models", &[]), status("/v1/models", &[wrong]), status("/readyz", &[])], [401, 401, 200]);
    assert_eq!([status("/v1/models", &[key]), status("/api/tags", &[key, ("x-forwarded-for", "10.0.0.9")])], [200; 2]);
    assert_eq!(["/", "/api/events", "/metrics"].map(|path| status(path, &[key])), [403; 3]);
    assert!(server.send("/api/tags", &[], "").1.starts_with(r#"{"error":"log in"#));
}

/// Left to run, these would take the better part of an hour.
#[test]
fn a_full_server_refuses_until_its_callers_hang_up() {
    let site = Site::new();
    let server = Server::start(&site, &["serve"]);
    let endless = |number: usize| {
        let body =
            json!({ "messages": [{ "role": "user", "content": "Hi" }], "ignore_eos": true, "stream": number % 2 == 1 });
        let (mut caller, body) = (TcpStream::connect(&server.url["http://".len()..]).unwrap(), body.to_string());
        let head = "POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json";
        write!(caller, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).map(|()| caller).unwrap()
    };
    for first in [0, 1] {
        let mut callers: Vec<TcpStream> = (first..first + 16).map(endless).collect();
        // A refused body is read to its end, however large.
        let body = " ".repeat(8 << 20);
        wait_until("a refusal", || {
            callers.push(endless(0));
            (server.send("/api/chat", &[], &body).0 == 429).then_some(())
        });
        drop(callers);
        wait_until("an answer", || (server.chat(json!("Hi"), json!({ "max_tokens": 1 })).0 == 200).then_some(()));
    }
}

#[test]
fn watch_serves_from_the_same_model() {
    let site = Site::new();
    let server = Server::start(&site, &["watch", &sample("vtest.avi")]);
    assert_eq!(server.chat(json!("Hi"), json!({ "max_tokens": 2 })).0, 200);
}

#[test]
fn serve_deletes_what_is_past_its_time() {
    let site = Site::new();
    image::RgbImage::new(64, 48).save(site.path("dark.png")).unwrap();
    let records = site.records(&["check", "--each", "dark.png", "dark.png"]);
    let database = rusqlite::Connection::open(site.path("data/events.sqlite")).unwrap();
    let age = "UPDATE events SET kept_from_ms = kept_from_ms - 91 * 86400000 WHERE id = ?";
    database.execute(age, [records[0]["id"].as_str()]).unwrap();
    let _server = Server::start(&site, &["serve"]);
    assert_eq!(site.stored(), records[1..]);
}
