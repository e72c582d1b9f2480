//! What was saved reaches the sinks after a restart, and sounds once.

use std::fs;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};
use watchpost::store::Store;

use crate::service::stand_in;
use crate::watch::excerpt;
use crate::{Site, sample, text};

/// Writes `up.toml` with a webhook that works, and `down.toml` with the same one failing. Gives what it takes.
fn webhook(site: &Site) -> Receiver<Value> {
    use axum::routing::post;
    let (sender, messages) = channel();
    let take = move |body: String| async move { sender.send(serde_json::from_str(&body).unwrap()).unwrap() };
    let fail = async || axum::http::StatusCode::SERVICE_UNAVAILABLE;
    let url = stand_in(axum::Router::new().route("/up", post(take)).route("/down", post(fail)));
    for state in ["up", "down"] {
        fs::write(site.path(&format!("{state}.toml")), format!("webhooks.hook.url = '{url}/{state}'")).unwrap();
    }
    messages
}

/// The id of each alert that a run with nothing to see delivers.
fn alerts_at_restart(site: &Site, messages: &Receiver<Value>) -> Vec<Value> {
    excerpt(site, "tree.avi", 3, "still.avi");
    site.records(&["watch", "still.avi", "--config", "up.toml"]);
    messages.try_iter().filter(|message| message["change"] == "alert").map(|message| message["id"].clone()).collect()
}

#[test]
fn a_revision_that_sounds_and_ends_outlives_a_kill_before_the_outbox_and_sounds_once() {
    let site = Site::new();
    let messages = webhook(&site);
    let mut record = site.records(&["check", &sample("messi5.jpg"), "--config", "up.toml"]).remove(0);
    assert!(record["notify"] == true && !record["end_s"].is_null());
    assert!(alerts_at_restart(&site, &messages).is_empty(), "`check` tells no sink, then or later");

    // All that a process has done if it is killed just after saving.
    record["id"] = json!("killed");
    Store::open(&site.path("data"), None).unwrap().save_to_send(&record.to_string()).unwrap();
    site.records(&["watch", "still.avi"]);
    assert_eq!(alerts_at_restart(&site, &messages), ["killed"]);

    // And if it is killed just after the outbox has taken it. The row must have gone for this to succeed.
    let database = rusqlite::Connection::open(site.path("data/events.sqlite")).unwrap();
    database.execute("INSERT INTO unsent VALUES ('killed')", []).unwrap();
    assert!(alerts_at_restart(&site, &messages).is_empty());
}

#[test]
fn an_alert_that_the_outbox_could_not_write_is_delivered_after_a_restart() {
    let site = Site::new();
    let messages = webhook(&site);
    excerpt(&site, "vtest.avi", 20, "walk.avi");
    fs::create_dir_all(site.path("data/outbox.sqlite")).unwrap();
    let output = site.run(&["watch", "walk.avi", "--config", "down.toml"]);
    assert!(text(&output.stderr).contains("alerts go on from memory"), "{output:?}");
    fs::remove_dir(site.path("data/outbox.sqlite")).unwrap();
    assert_eq!(alerts_at_restart(&site, &messages), [site.stored()[0]["id"].clone()]);
}
