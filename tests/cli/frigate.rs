//! Frigate as a source, with a real broker and a stand-in for its HTTP API.

use std::fs;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post};
use serde_json::{Value, json};

use crate::service::{Broker, free_port, stand_in};
use crate::{Running, Site, sample, wait_until};

/// A box that follows one camera of Frigate's. Every event but `lost` has the same snapshot.
struct Follower {
    watch: Running,
    records: Box<dyn Iterator<Item = String>>,
    notes: Box<dyn Iterator<Item = String>>,
    /// Of its page.
    url: String,
    descriptions: Receiver<String>,
    broker: Broker,
    _broker: Running,
}

impl Follower {
    fn start(site: &Site) -> Self {
        let (broker, (sender, descriptions)) = (Broker(free_port()), channel());
        let snapshot = async |Path(id): Path<String>| {
            fs::read(sample("messi5.jpg")).ok().filter(|_| id != "lost").ok_or(StatusCode::NOT_FOUND)
        };
        let routes = axum::Router::new()
            .route("/api/events/{id}/description", post(move |body: String| async move { sender.send(body).unwrap() }))
            .route("/api/events/{id}/snapshot-clean.webp", get(snapshot));
        let config = format!(
            "mqtt.url = 'mqtt://127.0.0.1:{}'\nfrigate.url = '{}'\ncameras.pitch.source = 'frigate:cam1'",
            broker.0,
            stand_in(routes)
        );
        fs::write(site.path("site.toml"), config).unwrap();
        let _broker = broker.start();
        let (_listener, mut messages) = broker.listen();
        let mut watch = site.spawn(&["watch", "--json", "--config", "site.toml", "--listen", "127.0.0.1:0"]);
        messages.find(|(topic, state)| topic.ends_with("/pitch/health") && state == "healthy").unwrap();
        let mut notes = Box::new(watch.stderr());
        let url = notes.find_map(|line| Some(line.split_once(" at ")?.1.to_owned())).unwrap();
        Self { notes, url, records: Box::new(watch.stdout()), watch, descriptions, broker, _broker }
    }

    fn tell(&self, kind: &str, id: &str) {
        let after =
            json!({ "id": id, "camera": "cam1", "label": "bear", "false_positive": false, "position_changes": 1 });
        self.broker.publish("frigate/events", &json!({ "type": kind, "after": after }).to_string());
    }

    fn next_record(&mut self) -> Value {
        serde_json::from_str(&self.records.next().unwrap()).unwrap()
    }

    fn record_of(&mut self, kind: &str, id: &str) -> Value {
        self.tell(kind, id);
        self.next_record()
    }
}

#[test]
fn an_event_of_frigates_is_graded_and_described() {
    let site = Site::new();
    let mut follower = Follower::start(&site);
    let [raised, ended] = ["new", "end"].map(|kind| follower.record_of(kind, "1.5-abc"));
    assert_eq!(
        json!([raised["kinds"], raised["notify"], ended["id"], ended["notify"]]),
        json!([["person"], true, raised["id"], false])
    );
    let written: Value = serde_json::from_str(&follower.descriptions.try_recv().unwrap()).unwrap();
    assert_eq!(written["description"], raised["description"]);
    follower.tell("new", "lost");
    assert_eq!(follower.record_of("end", "lost")["verdict"], "abstained");
}

#[test]
#[ignore = "it waits a minute; scripts/test-heavy runs it"]
fn a_frigate_that_is_gone_raises_one_notice_which_ends_when_it_is_back() {
    let site = Site::new();
    let mut follower = Follower::start(&site);
    let [raised, ended] = ["offline", "online"].map(|state| {
        follower.broker.publish("frigate/available", state);
        follower.next_record()
    });
    assert_eq!(
        json!([
            raised["camera"],
            raised["title"],
            raised["notify"],
            ended["id"],
            ended["notify"],
            ended["end_s"].is_null()
        ]),
        json!(["pitch", "Frigate out of reach", true, raised["id"], false, false])
    );
    follower.watch.terminate();
    assert_eq!(site.stored(), [raised, ended]);
}

#[test]
fn a_disk_that_takes_no_media_holds_up_no_alert_or_its_picture() {
    let site = Site::new();
    let mut follower = Follower::start(&site);
    let first = follower.record_of("new", "first");
    // The next event has the same original. Writing it to a pipe that nobody reads never ends.
    let hash = first["trail"]["frames"][0]["sha256"].as_str().unwrap();
    let original = site.path(&format!("data/media/{}/{hash}", &hash[..2]));
    wait_until("the original", || fs::remove_file(&original).ok());
    assert!(Command::new("mkfifo").arg(original.with_extension("part")).status().unwrap().success());

    let last = (0..10).map(|number| follower.record_of("new", &number.to_string())).fold(first, |_, record| record);
    assert!(follower.notes.any(|note| note.contains("some originals are dropped")));
    let thumbnail = ureq::get(format!("{}/api/events/{}/thumbnail", follower.url, last["id"].as_str().unwrap())).call();
    image::load_from_memory(&thumbnail.unwrap().body_mut().read_to_vec().unwrap()).unwrap();
}

#[test]
fn a_new_mask_ends_frigates_open_event_and_holds_from_its_next_snapshot() {
    let site = Site::new();
    let mut follower = Follower::start(&site);
    let raised = follower.record_of("new", "1.5-abc");
    let shapes = json!({ "masks": [[[0, 0], [1, 0], [1, 1], [0.1, 1]]], "zones": {} });
    let save = ureq::put(format!("{}/api/camera/shapes?name=pitch", follower.url));
    save.content_type("application/json").send(shapes.to_string()).unwrap();
    let (outdated, masked) = (follower.record_of("end", "1.5-abc"), follower.next_record());
    assert!(outdated["id"] == raised["id"] && !outdated["end_s"].is_null() && masked["id"] != raised["id"]);
    assert_eq!([&raised["kinds"], &masked["kinds"]], [&json!(["person"]), &json!([])]);
}
