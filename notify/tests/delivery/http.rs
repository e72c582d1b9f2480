use std::net::TcpListener;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::tempdir;
use watchpost_notify::{Ntfy, Secret, Settings, check};

use crate::broker::free_port;
use crate::server::{Request, Server};
use crate::{PICTURE, fire, record, start, story, webhook};

fn ntfy(url: &str) -> Settings {
    Settings { ntfy: vec![Ntfy { name: "phone".into(), url: Secret(url.into()), token: None }], ..Settings::default() }
}

fn field(requests: &[Request], name: &str) -> Vec<Value> {
    requests.iter().map(|request| request.json()[name].take()).collect()
}

fn decoded(header: &str) -> String {
    let encoded = header.strip_prefix("=?UTF-8?B?").unwrap().strip_suffix("?=").unwrap();
    String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
}

#[test]
fn a_webhook_hears_each_change_of_an_alert_once_even_across_a_restart() {
    let (server, folder) = (Server::accepting(), tempdir().unwrap());
    for _ in 0..2 {
        let (notifier, _) = start(&webhook(&server.url), folder.path());
        story("a").iter().chain(&story("a")).for_each(|record| notifier.send(record).unwrap());
        notifier.send(&story("only logged")[0]).unwrap();
    }
    let requests = server.so_far();
    assert_eq!(field(&requests, "change"), ["alert", "update", "alert", "correction", "end"]);
    assert_eq!(field(&requests, "late"), [false; 5]);
    assert_eq!(requests[0].line, "POST /hush-path HTTP/1.1");
    assert_eq!(requests[0].headers["authorization"], "Bearer hush-token");
    assert_eq!(requests[0].headers["idempotency-key"], "a.2");
}

#[test]
fn a_correction_stays_in_later_updates() {
    let (server, folder) = (Server::accepting(), tempdir().unwrap());
    let (notifier, _) = start(&webhook(&server.url), folder.path());
    let actions = json!([{ "action": "alert", "kinds": ["person"] }, { "action": "withdraw", "kinds": ["person"] }]);
    let changes =
        json!({ "kinds": ["dog"], "alert": false, "notify": false, "description": "A dog.", "actions": actions });
    notifier.send(&record("a", 3, changes)).unwrap();
    assert_eq!(server.next().json()["text"], "door (garage): A dog. (withdrawn: person)");
}

#[test]
fn after_an_outage_and_a_restart_only_fresh_alerts_emergencies_and_corrections_go() {
    let (server, folder) = (Server::accepting(), tempdir().unwrap());
    let (notifier, home) = start(&webhook(&format!("http://127.0.0.1:{}/hush", free_port())), folder.path());
    let old = "2025-01-02T00:00:00Z";
    for record in [
        record("fall", 1, json!({ "at_time": old, "kinds": ["fall"], "title": "Fall" })),
        record("stale", 1, json!({ "at_time": old })),
        record("wrong", 2, json!({ "at_time": old, "notify": false, "withdrawn": ["dog"] })),
        record("fresh", 1, json!({})),
    ] {
        notifier.send(&record).unwrap();
    }
    home.await_note("webhooks.hook: cannot reach it");
    drop(notifier);

    drop(start(&webhook(&server.url), folder.path()));
    let requests = server.so_far();
    assert_eq!(field(&requests, "id"), ["fall", "wrong", "fresh"]);
    assert_eq!(field(&requests, "late"), [true, true, false]);
    assert_eq!(field(&requests, "notify"), [true, false, true]);
    assert_eq!(requests[0].json()["heading"], "Late: Fall");
}

#[test]
fn failures_are_retried_in_order_and_noted_once_and_redirects_are_not_followed() {
    let mut statuses = [307, 307, 200, 400].into_iter();
    let (server, folder) = (Server::answering(move |_| statuses.next().unwrap_or(204)), tempdir().unwrap());
    let (notifier, home) = start(&webhook(&server.url), folder.path());
    ["a", "refused", "c"].iter().for_each(|id| notifier.send(&record(id, 1, json!({}))).unwrap());
    let requests = [(); 5].map(|()| server.next());
    assert_eq!(field(&requests, "id"), ["a", "a", "a", "refused", "c"]);
    assert!(requests.iter().all(|request| request.line.contains("/hush-path")));
    let notes = home.notes();
    assert_eq!(notes.len(), 3, "{notes:?}");
    for (note, words) in notes.iter().zip(["redirects are not followed", "working again", "dropped"]) {
        assert!(note.contains(words) && !note.contains("hush"), "{note}");
    }
}

#[test]
fn a_sink_that_hangs_holds_up_neither_another_nor_the_next_start() {
    let (server, silent, folder) = (Server::accepting(), TcpListener::bind("127.0.0.1:0").unwrap(), tempdir().unwrap());
    let hanging = webhook(&format!("http://{}/", silent.local_addr().unwrap()));
    let (notifier, home) = start(&Settings { ntfy: ntfy(&server.url).ntfy, ..hanging }, folder.path());
    for id in ["a", "b"] {
        notifier.send(&fire(id)).unwrap();
        assert_eq!(server.next().headers["x-sequence-id"], id);
    }
    drop(notifier);
    // It would have noted the first request's timeout, had anything waited for it.
    assert_eq!(home.notes(), [""; 0]);
    drop(start(&webhook(&server.url), folder.path()));
    assert_eq!(field(&server.so_far(), "id"), ["a", "b"]);
}

#[test]
fn ntfy_keeps_one_notification_that_sounds_only_when_it_escalates() {
    let (server, folder) = (Server::accepting(), tempdir().unwrap());
    let (notifier, _) = start(&ntfy(&server.url.replace("://", "://me:p%40ss@")), folder.path());
    story("a").iter().for_each(|record| notifier.send(record).unwrap());
    notifier.send(&record("b", 1, json!({ "title": "玄関\r\nX-Email: x", "camera": "{{ x }}\n" }))).unwrap();
    drop(notifier);

    let requests = server.so_far();
    let header = |name: &str| requests.iter().map(|request| &*request.headers[name]).collect::<Vec<_>>();
    assert_eq!(header("x-priority"), ["4", "2", "5", "2", "4"]);
    assert_eq!(header("x-sequence-id"), ["a", "a", "a", "a", "b"]);
    assert_eq!(header("authorization")[0], format!("Basic {}", BASE64_STANDARD.encode("me:p@ss")));
    assert_eq!(decoded(header("x-message")[3]), "door (garage): Correction: no dog after all.");
    assert_eq!(decoded(header("x-title")[4]), "玄関\r\nX-Email: x");
    assert_eq!(requests[0].body, PICTURE);
}

#[test]
fn an_ntfy_server_without_attachments_gets_the_words() {
    let server = Server::answering(|request| if request.body == PICTURE { 400 } else { 200 });
    let folder = tempdir().unwrap();
    start(&ntfy(&server.url), folder.path()).0.send(&fire("a")).unwrap();
    let bodies: Vec<Vec<u8>> = server.so_far().into_iter().map(|request| request.body).collect();
    assert_eq!(bodies, [PICTURE, b"door (garage): A person came."]);
}

#[test]
fn a_check_connects_and_asks_for_nothing() {
    let server = Server::accepting();
    let down = ntfy(&format!("http://127.0.0.1:{}/hush", free_port()));
    let results = check(&Settings { ntfy: down.ntfy, ..webhook(&server.url) });
    let outcomes: Vec<_> = results.iter().map(|(name, result)| (&**name, result.is_ok())).collect();
    assert_eq!(outcomes, [("webhooks.hook", true), ("ntfy.phone", false)]);
    assert!(server.so_far().is_empty());
}
