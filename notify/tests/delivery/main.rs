//! The notifier against a real mosquitto and a loopback HTTP server.

mod blueprint;
mod broker;
mod frigate;
mod http;
mod mqtt;
mod server;
mod setup;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use watchpost_notify::{Host, Mqtt, Notifier, Secret, Settings, Station, Webhook};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const ID: &str = "0123456789ab";
const PICTURE: &[u8] = b"\xff\xd8 a picture \xff\xd9";

#[derive(Default)]
struct Home {
    /// Zeros after each picture.
    padding: usize,
    disarmed: Mutex<BTreeSet<String>>,
    notes: Mutex<Vec<String>>,
}

impl Host for Home {
    fn picture(&self, _: &str) -> Option<Vec<u8>> {
        Some([PICTURE, &vec![0; self.padding]].concat())
    }

    fn is_armed(&self, camera: &str) -> bool {
        !self.disarmed.lock().unwrap().contains(camera)
    }

    fn set_armed(&self, camera: &str, armed: bool) {
        let mut disarmed = self.disarmed.lock().unwrap();
        let _ = if armed { disarmed.remove(camera) } else { disarmed.insert(camera.into()) };
    }

    fn note(&self, message: &str) {
        self.notes.lock().unwrap().push(message.into());
    }
}

impl Home {
    fn notes(&self) -> Vec<String> {
        self.notes.lock().unwrap().clone()
    }

    fn await_note(&self, words: &str) {
        wait_until(words, || self.notes().iter().any(|note| note.contains(words)));
    }
}

fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "never saw: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn station(cameras: &[&str]) -> Station {
    let strings = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    let kinds = strings(&["person", "dog", "fall", "fire"]);
    Station { id: ID.into(), name: "garage".into(), cameras: strings(cameras), kinds }
}

fn start(settings: &Settings, folder: &Path) -> (Notifier, Arc<Home>) {
    let home = Arc::new(Home::default());
    (Notifier::start(settings, station(&["door"]), folder, home.clone()).unwrap(), home)
}

fn mqtt(url: &str) -> Settings {
    let mqtt = Mqtt { url: Secret(url.into()), username: None, password: None, ca_file: None, discovery_prefix: None };
    Settings { mqtt: Some(mqtt), ..Settings::default() }
}

fn webhook(url: &str) -> Settings {
    let hook = Webhook { name: "hook".into(), url: Secret(url.into()), token: Some(Secret("hush-token".into())) };
    Settings { webhooks: vec![hook], ..Settings::default() }
}

/// An alert for a person at the door, on a box whose clock was never set, but for `changes`.
fn record(id: &str, revision: u32, changes: Value) -> String {
    let mut record = json!({
        "schema": 1, "id": id, "revision": revision, "camera": "door", "kinds": ["person"], "withdrawn": [],
        "alert": true, "notify": true, "severity": "notice", "title": "Person", "description": "A person came.",
        "start_time": "1970-01-01T00:00:08Z", "at_time": "1970-01-01T00:00:09Z", "end_time": null,
        "actions": [], "claims": [], "trail": {},
    });
    record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    record.to_string()
}

fn fire(id: &str) -> String {
    record(id, 1, json!({ "kinds": ["person", "fire"], "severity": "urgent", "title": "Fire" }))
}

/// One event's revisions: logged, alert, nothing new, update, escalation, correction and end.
fn story(id: &str) -> Vec<String> {
    let withdrawal = json!([{ "action": "withdraw", "revision": 6, "kinds": ["dog"] }]);
    let fall = |mut changes: Value| {
        (changes["kinds"], changes["severity"]) = (json!(["person", "fall"]), json!("urgent"));
        changes
    };
    let correction = "Correction: no dog after all.";
    let revisions = [
        json!({ "kinds": ["dog"], "alert": false, "notify": false, "severity": "none", "title": "Dog" }),
        json!({ "kinds": ["dog", "person"] }),
        json!({ "kinds": ["dog", "person"], "notify": false }),
        json!({ "kinds": ["dog", "person"], "notify": false, "description": "A person waits." }),
        fall(json!({})),
        fall(json!({ "notify": false, "withdrawn": ["dog"], "description": correction, "actions": withdrawal })),
        fall(json!({ "notify": false, "description": correction, "end_time": "1970-01-01T00:01:00Z" })),
    ];
    (1..).zip(revisions).map(|(revision, changes)| record(id, revision, changes)).collect()
}
