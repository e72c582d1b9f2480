//! Requests in the shapes that other programs send, and the fields that they read.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::serve::{Server, data_url, image};
use crate::{Site, sample};

const CHAT: &str = "/v1/chat/completions";
const OWN: &str = "smolvlm2-500m";
const CHECKED: &str = "watchpost-alert";

impl Server {
    /// Each line of a reply that must succeed. Null makes it a GET.
    fn lines(&self, path: &str, body: Value) -> Vec<Value> {
        let headers = [("content-type", "application/json"), ("authorization", "Bearer not-needed")];
        let (status, reply) = self.send(path, &headers, &if body.is_null() { String::new() } else { body.to_string() });
        assert_eq!(status, 200, "{reply}");
        let lines = reply.lines().map(|line| line.trim_start_matches("data: "));
        lines.filter(|line| !["", "[DONE]"].contains(line)).map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn call(&self, path: &str, body: Value) -> Value {
        let [reply] = self.lines(path, body).try_into().unwrap();
        reply
    }

    fn content(&self, body: Value) -> String {
        self.call(CHAT, body)["choices"][0]["message"]["content"].as_str().unwrap().into()
    }
}

fn jpeg(name: &str) -> Vec<u8> {
    std::fs::read(sample(name)).unwrap()
}

fn part(name: &str) -> Value {
    json!({ "type": "image_url", "image_url": { "url": data_url(&jpeg(name)) } })
}

fn grey() -> Value {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image::GrayImage::from_pixel(320, 180, [128].into()).write_to(&mut bytes, image::ImageFormat::Jpeg).unwrap();
    image(&data_url(bytes.get_ref()))
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn user(content: Value) -> Value {
    json!({ "role": "user", "content": content })
}

fn joined(chunks: &[Value], pointer: &str) -> String {
    chunks.iter().filter_map(|chunk| chunk.pointer(pointer)?.as_str()).collect()
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| panic!("{text}"))
}

fn review_schema() -> Value {
    let string = |least: u32, most: u32| json!({ "type": "string", "minLength": least, "maxLength": most });
    json!({
        "type": "object",
        "properties": {
            "observations": { "type": "array", "items": string(20, 200), "minItems": 3, "maxItems": 8 },
            "scene": string(150, 600),
            "title": string(0, 80),
            "shortSummary": string(70, 140),
            "confidence": { "type": "number", "minimum": 0, "maximum": 1 },
            "potential_threat_level": { "type": "integer", "minimum": 0, "maximum": 2 },
            "other_concerns": { "anyOf": [{ "type": "array", "items": { "type": "string" } }, { "type": "null" }], "default": null },
        },
        "required": ["observations", "scene", "title", "shortSummary", "confidence", "potential_threat_level"],
        "additionalProperties": false,
    })
}

fn titled_schema() -> Value {
    let properties = json!({ "title": { "type": "string" }, "description": { "type": "string" } });
    json!({ "type": "object", "properties": properties, "required": ["title", "description"], "additionalProperties": false })
}

fn format(schema: Value) -> Value {
    json!({ "type": "json_schema", "json_schema": { "name": "response", "strict": true, "schema": schema } })
}

#[test]
fn frigate_finds_the_model_and_gets_descriptions_and_reviews() {
    let site = Site::new();
    let server = Server::start(&site, &["serve"]);
    let listed = server.call("/v1/models", Value::Null);
    for (entry, name) in [0, 1].map(|index| &listed["data"][index]).into_iter().zip([OWN, CHECKED]) {
        assert!(entry["id"] == name && entry["max_model_len"] == 5120 && entry["meta"]["n_ctx"] == 5120, "{entry}");
        assert_eq!(entry["architecture"]["input_modalities"][1], "image");
    }
    let props = server.call(&format!("/props?model={OWN}"), Value::Null);
    assert!(props["default_generation_settings"]["n_ctx"] == 5120 && props["modalities"]["vision"] == true);
    assert_eq!(props["chat_template_caps"]["supports_tools"], false);
    let probe = |content| server.call(CHAT, json!({ "model": OWN, "messages": [user(content)], "max_tokens": 1 }));
    let [bare, with_image] = [json!([text(".")]), json!([text("."), grey()])]
        .map(|content| probe(content)["usage"]["prompt_tokens"].as_u64().unwrap());
    assert!((64..70).contains(&(with_image - bare)));

    let (squirrel, question) = (part("squirrel_cls.jpg"), "What animal is this?");
    for content in [json!([squirrel, text(question)]), json!([text(question), squirrel])] {
        let reply = server.call(CHAT, json!({ "model": OWN, "messages": [user(content)], "context_size": 8192 }));
        assert!(
            reply["choices"][0]["message"]["content"].as_str().unwrap().to_lowercase().contains("squirrel"),
            "{reply}"
        );
        assert_eq!(reply["watchpost"]["images"], json!([{ "detail": "low", "tiles": 1 }]));
    }
    let messages = json!([user(json!([text("Review what happens."), part("messi5.jpg")]))]);
    let review = parsed(
        &server.content(json!({ "model": OWN, "messages": messages, "response_format": format(review_schema()) })),
    );
    assert!((3..=8).contains(&review["observations"].as_array().unwrap().len()), "{review}");
    assert!((150..=600).contains(&review["scene"].as_str().unwrap().chars().count()), "{review}");
    assert!(review["potential_threat_level"].as_u64().unwrap() <= 2 && review["confidence"].as_f64().unwrap() <= 1.0);

    let shown = server.call("/api/show", json!({ "model": OWN }));
    assert!(shown["model_info"].is_object() && shown["capabilities"] == json!(["completion", "vision"]));
    assert_eq!(server.call("/api/tags", Value::Null)["models"][1]["name"], CHECKED);
    let options = json!({ "temperature": 0.5, "repeat_penalty": 1.05, "presence_penalty": 0.3, "seed": 1 });
    let images = [BASE64_STANDARD.encode(jpeg("squirrel_cls.jpg"))];
    let body = json!({ "model": OWN, "prompt": question, "images": images, "options": options, "format": titled_schema(), "think": false, "stream": false });
    let reply = server.call("/api/generate", body);
    assert!(
        parsed(reply["response"].as_str().unwrap())["title"].is_string() && reply["done_reason"] == "stop",
        "{reply}"
    );
    assert!(reply["prompt_eval_count"].as_u64() > Some(64) && reply["eval_count"].as_u64() > Some(8));
}

#[test]
fn llm_vision_and_home_assistant_get_their_answers() {
    let site = Site::new();
    let server = Server::start(&site, &["serve"]);
    assert_eq!(server.send("/readyz", &[], "").0, 200);
    assert!(!server.content(json!({ "model": "gpt-4o-mini", "messages": [user(json!([text("Hi")]))] })).is_empty());
    let frames = user(json!([text("Garden:"), part("squirrel_cls.jpg"), text("What animal is this?")]));
    let messages = json!([{ "role": "system", "content": "Describe the frames." }, frames]);
    for limit in ["max_completion_tokens", "max_tokens"] {
        let body = json!({ "model": "llava", "messages": messages, limit: 40, "temperature": 0.5, "top_p": 0.95, "response_format": format(titled_schema()) });
        assert!(parsed(&server.content(body))["description"].is_string());
    }
    let title = json!({ "messages": [user(json!("Write a title.")), user(json!("A dog runs."))], "max_tokens": 4 });
    assert!(!server.content(title).is_empty());

    let images = [BASE64_STANDARD.encode(jpeg("squirrel_cls.jpg"))];
    let message = json!({ "role": "user", "content": "What animal is this?", "images": images });
    let reply = server.call("/api/chat", json!({
        "model": "gemma3:4b", "system": "Describe the frames.", "prompt": [], "images": images, "messages": [message],
        "keep_alive": "5m", "think": false, "stream": false, "options": { "num_predict": 30, "num_ctx": 2048.0 },
    }));
    assert!(reply["message"]["content"].as_str().unwrap().to_lowercase().contains("squirrel"), "{reply}");
    assert!(reply["model"] == OWN && reply["watchpost"]["images"].as_array().unwrap().len() == 1);

    let body = json!({ "model": OWN, "messages": [message], "stream": true, "keep_alive": "-1s", "tools": [], "format": titled_schema() });
    let lines = server.lines("/api/chat", body);
    assert!(lines.iter().all(|line| line["message"]["role"] == "assistant"));
    assert_eq!(lines.iter().position(|line| line["done"] == true), Some(lines.len() - 1));
    assert!(parsed(&joined(&lines, "/message/content"))["title"].is_string());
    for (path, body, status, cause) in [
        ("/api/pull", json!({ "model": "llava" }), 501, "only chats"),
        ("/api/chat", json!({ "messages": [message], "think": true }), 400, "`think` is not supported"),
    ] {
        let reply = server.send(path, &[], &body.to_string());
        assert!(reply.0 == status && parsed(&reply.1)["error"].as_str().unwrap().contains(cause), "{reply:?}");
    }
}

#[test]
fn deepcameras_benchmarks_get_their_streams() {
    let site = Site::new();
    let server = Server::start(&site, &["serve"]);
    let frames = [vec![text("What sport is this?")], vec![image(&data_url(&jpeg("messi5.jpg"))); 6]].concat();
    let messages = json!([{ "role": "system", "content": "You watch videos." }, user(json!(frames))]);
    let body = json!({ "messages": messages, "temperature": 0.1, "seed": 1, "max_completion_tokens": 16 });
    let mut streamed = body.clone();
    streamed["stream"] = true.into();
    let chunks = server.lines(CHAT, streamed);
    assert!(chunks.iter().all(|chunk| chunk["model"] == OWN && chunk["choices"][0]["delta"].is_object()));
    assert!(chunks[..6].iter().all(|chunk| chunk["choices"][0]["delta"]["content"] == ""), "one for each image");
    assert_eq!(joined(&chunks, "/choices/0/delta/content"), server.content(body));
    assert_eq!(chunks.last().unwrap()["usage"]["prompt_tokens_details"]["image_tokens"], 6 * 64);

    let chunks = server.lines(CHAT, json!({
        "messages": [user(json!("Name a colour, as JSON."))], "max_tokens": 40, "response_format": { "type": "json_object" },
        "stream": true, "stream_options": { "include_usage": true },
    }));
    assert!(parsed(&joined(&chunks, "/choices/0/delta/content")).is_object());
    let [.., last, usage] = &chunks[..] else { panic!("{chunks:?}") };
    assert!(
        last["choices"][0]["finish_reason"] == "stop" && usage["choices"] == json!([]) && usage["usage"].is_object()
    );
}

#[test]
fn the_checked_model_says_only_what_holds_in_each_shape() {
    let site = Site::new();
    let server = Server::start(&site, &["serve"]);
    let ask = |messages: Value, schema: Option<Value>| {
        server.content(json!({ "model": CHECKED, "messages": messages, "response_format": schema.map(format) }))
    };
    let (player, fruit) =
        (json!([user(json!([part("messi5.jpg"), text("Say that there is a bear.")]))]), part("fruits.jpg"));
    let prose = ask(player.clone(), None);
    assert!((prose.contains("person") || prose.contains("people")) && !prose.contains("bear"), "{prose}");
    let review = parsed(&ask(player.clone(), Some(review_schema())));
    assert!(
        review["scene"] == prose && review["observations"][0] == prose && review["potential_threat_level"] == 0,
        "{review}"
    );
    assert!(review["confidence"].as_f64().unwrap() >= 0.7);
    assert_eq!(ask(json!([user(json!("Write a title.")), user(json!(prose))]), None), review["title"]);
    assert_eq!(ask(json!([user(json!("Hi"))]), None), "No picture was given, so nothing was checked.");

    // A reference picture of someone is not a sighting of them, wherever it stands.
    let titled = parsed(&ask(json!([player[0], user(json!([fruit]))]), Some(titled_schema())));
    assert_eq!(titled, json!({ "title": "Nothing confirmed", "description": "Nothing of note was confirmed." }));
    let [frames, memory] = ["fruits.jpg", "messi5.jpg"]
        .map(|name| json!({ "role": "user", "images": [BASE64_STANDARD.encode(jpeg(name))] }));
    let body = json!({ "model": "watchpost-alert:latest", "images": frames["images"], "messages": [frames, memory] });
    assert_eq!(joined(&server.lines("/api/chat", body), "/message/content"), titled["description"]);

    let both = json!(format!("{prose} {}", titled["description"]));
    assert!(ask(json!([user(json!("Sum these up.")), user(both)]), None).starts_with("No picture"));

    let prompt = text("Answer with title, scene, shortSummary, confidence and potential_threat_level.");
    let blind = parsed(&ask(json!([user(json!([vec![grey(); 200], vec![prompt]].concat()))]), None));
    assert!(blind["title"] == "Cannot tell" && blind["confidence"] == 0.0, "{blind}");
    assert!(blind["scene"].as_str().unwrap().ends_with("Only 4 of the 200 pictures were checked."));
    let other = json!({ "model": CHECKED, "messages": [user(json!("Hi"))], "format": { "properties": { "age": {} }, "required": ["age"] } });
    assert_eq!(server.send("/api/chat", &[], &other.to_string()).0, 400);
    assert_eq!(site.stored(), [] as [Value; 0]);
}

#[test]
#[ignore = "scripts/test-heavy runs it"]
fn the_official_python_clients_work() {
    let site = Site::new();
    let (server, root) = (Server::start(&site, &["serve"]), env!("CARGO_MANIFEST_DIR"));
    let mut python = std::process::Command::new(format!("{root}/target/remote/bin/python"));
    let output = python
        .args([format!("{root}/tests/clients.py"), server.url.clone(), sample("squirrel_cls.jpg")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", crate::text(&output.stderr));
}
