//! Frigate as a source, with a real broker and a stand-in for its HTTP API.

use std::fs;
use std::sync::mpsc::{Receiver, channel};

use axum::routing::{get, post};
use serde_json::{Value, json};

use crate::service::{Broker, free_port, stand_in};
use crate::{Running, Site, sample};

/// A box that follows one camera of Frigate's. Only the event `1.5-abc` has a snapshot.
struct Follower {
    watch: Running,
    records: Box<dyn Iterator<Item = String>>,
    descriptions: Receiver<String>,
    broker: Broker,
    _broker: Running,
}

impl Follower {
    fn start(site: &Site) -> Self {
        let (broker, (sender, descriptions)) = (Broker(free_port()), channel());
        let routes = axum::Router::new()
            .route(
                "/api/events/1.5-abc/description",
                post(move |body: String| async move { sender.send(body).unwrap() }),
            )
            .route("/api/events/1.5-abc/snapshot-clean.webp", get(async || fs::read(sample("messi5.jpg")).unwrap()));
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
        Self { records: Box::new(watch.stdout()), watch, descriptions, broker, _broker }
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
