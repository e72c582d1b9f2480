use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use watchpost_notify::frigate::{Frigate, Settings, check};
use watchpost_notify::{Error, Host, Secret};

use crate::broker::{Broker, free_port};
use crate::server::Server;
use crate::{Home, ID, PATIENCE, mqtt, start, wait_until};

const EVENT: &str = "1718000000.123456-abc123";
const WEBP: &[u8] = b"RIFF\0\0\0\0WEBPVP8 ";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

fn settings(url: &str) -> Settings {
    Settings { url: Secret(url.into()), username: None, password: None, topic_prefix: None }
}

fn with_login(url: &str, password: &str) -> Settings {
    Settings { username: Some("me".into()), password: Some(Secret(password.into())), ..settings(url) }
}

fn follow(broker_url: &str, settings: &Settings) -> (Frigate, Arc<Home>) {
    let home = Arc::new(Home::default());
    let (mqtt, noted) = (mqtt(broker_url).mqtt.unwrap(), home.clone());
    (Frigate::start(&mqtt, settings, ID, vec!["door".into()], Arc::new(move |note| noted.note(note))).unwrap(), home)
}

fn without_broker(settings: &Settings) -> Frigate {
    follow(&format!("mqtt://127.0.0.1:{}", free_port()), settings).0
}

fn event(stage: &str, id: &str, camera: &str, false_positive: bool, moves: u32) -> String {
    let object = json!({
        "id": id, "camera": camera, "label": "car", "false_positive": false_positive, "position_changes": moves,
        "stationary": false,
    });
    json!({ "type": stage, "before": object, "after": object }).to_string()
}

/// Without the path that the server's address has.
fn asked(server: &Server) -> Vec<String> {
    let short = |line: &str| line.replace("/hush-path/api/", "").replace(" HTTP/1.1", "").replace(EVENT, "ID");
    server.so_far().iter().map(|request| short(&request.line)).collect()
}

#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, words: &str) {
    let error = result.err().expect("it should have failed").to_string();
    assert!(error.contains(words) && !error.contains("hush") && !error.contains("127.0.0.1"), "{error}");
}

#[test]
fn an_event_is_sighted_once_it_is_real_and_moves_and_again_at_its_end() {
    let (broker, server) = (Broker::start(), Server::accepting());
    let speaker = broker.listen("speaker");
    let kept = event("new", "retained", "door", false, 1);
    speaker.publish("nvr/events", &kept, true);
    speaker.until("nvr/events", &kept);
    let (frigate, _) = follow(&broker.url(), &Settings { topic_prefix: Some("nvr/".into()), ..settings(&server.url) });
    wait_until("the subscription", || frigate.is_up());
    let tell = |messages: &[String]| {
        messages.iter().for_each(|message| speaker.publish("nvr/events", message, false));
        frigate.next(PATIENCE).map(|sighting| (sighting.id, sighting.camera, sighting.ended)).unwrap()
    };
    let first = tell(&[
        "{ not json".into(),
        event("new", "elsewhere", "yard", false, 1),
        event("new", "../config", "door", false, 1),
        event("update", "doubtful", "door", true, 1),
        event("new", "parked", "door", false, 0),
        event("end", "parked", "door", false, 0),
        event("end", "unannounced", "door", false, 1),
        event("new", EVENT, "door", false, 0),
        event("update", EVENT, "door", false, 1),
    ]);
    assert_eq!(first, (EVENT.into(), "door".into(), false));
    assert_eq!(tell(&[event("update", EVENT, "door", false, 2), event("new", "b", "door", false, 1)]).0, "b");
    assert_eq!(tell(&[event("end", EVENT, "door", false, 2)]), (EVENT.into(), "door".into(), true));
    assert_eq!(frigate.next(Duration::ZERO), None);
}

#[test]
fn outages_are_noted_once_and_outlived_beside_a_notifier() {
    let (mut broker, server, folder) = (Broker::start(), Server::accepting(), tempfile::tempdir().unwrap());
    let (frigate, home) = follow(&broker.url(), &settings(&server.url));
    wait_until("the subscription", || frigate.is_up());
    let speaker = broker.listen("speaker");
    let _notifier = start(&mqtt(&broker.url()), folder.path());
    speaker.until_status("online");
    for status in ["stopped", "offline"] {
        speaker.publish("frigate/available", status, true);
    }
    home.await_note("has stopped");
    assert!(!frigate.is_up());
    speaker.publish("frigate/available", "online", true);
    home.await_note("working again");
    assert!(frigate.is_up());

    broker.stop("KILL");
    home.await_note("are missed");
    assert!(!frigate.is_up());
    broker.resume();
    home.await_note("events again");
    let speaker = broker.listen("speaker");
    speaker.publish("frigate/events", &event("new", EVENT, "door", false, 1), false);
    assert_eq!(frigate.next(PATIENCE).unwrap().id, EVENT);
    assert_eq!(home.notes().len(), 4, "{:?}", home.notes());

    drop(frigate);
    wait_until("the thread letting go of its notes", || Arc::strong_count(&home) == 1);
}

#[test]
fn only_clean_snapshots_are_asked_for() {
    let both = ["GET events/ID/snapshot-clean.webp", "GET events/ID/snapshot-clean.png"];
    for (missing, picture) in [(0, WEBP), (1, PNG), (2, WEBP)] {
        let mut statuses = std::iter::repeat_n(404, missing);
        let server = Server::serving(move |_| (statuses.next().unwrap_or(200), picture.into()));
        assert_eq!(without_broker(&settings(&server.url)).snapshot(EVENT).unwrap(), picture);
        assert_eq!(asked(&server), both.repeat(2)[..=missing]);
    }
    let server = Server::answering(|_| 404);
    assert_fails(without_broker(&settings(&server.url)).snapshot(EVENT), "enable `snapshots`");
    assert_eq!(asked(&server), both.repeat(3));
}

#[test]
fn bad_answers_and_bad_ids_are_refused() {
    let huge = [PNG, &vec![0; (32 << 20) + 1 - PNG.len()]].concat();
    for (status, body, words) in
        [(200, huge, "32 MiB"), (200, b"<html>".into(), "not a picture"), (302, PNG.into(), "redirects")]
    {
        let server = Server::serving(move |_| (status, body.clone()));
        let frigate = without_broker(&settings(&server.url));
        assert_fails(frigate.snapshot(EVENT), words);
        for id in ["", "..", "a/b", "a?crop=1", "a%2fb"] {
            assert_fails(frigate.snapshot(id), "not an event id");
            assert_fails(frigate.describe(id, "words"), "not an event id");
        }
        assert_eq!(asked(&server).len(), 1);
    }
}

#[test]
fn a_session_is_kept_until_it_expires() {
    let mut statuses = [401, 200, 200, 200, 401, 200, 200, 401, 401, 403].into_iter();
    let server = Server::answering(move |_| statuses.next().unwrap());
    let frigate = without_broker(&with_login(&server.url, "hush"));
    (0..3).for_each(|_| frigate.describe(EVENT, "A \"parcel\".").unwrap());
    let requests = server.so_far();
    let cookies: Vec<&str> = requests.iter().map(|it| it.headers.get("cookie").map_or("", String::as_str)).collect();
    assert_eq!(cookies, ["", "", "token=2", "token=2", "token=2", "token=2", "token=6"]);
    assert_eq!(requests[1].line, "POST /hush-path/api/login HTTP/1.1");
    assert_eq!(requests[1].json(), json!({ "user": "me", "password": "hush" }));
    assert_eq!(requests[6].line, format!("POST /hush-path/api/events/{EVENT}/description HTTP/1.1"));
    assert_eq!(requests[6].json(), json!({ "description": "A \"parcel\"." }));
    assert_fails(frigate.describe(EVENT, "words"), "`password`");
    assert_fails(frigate.describe(EVENT, "words"), "admin role");
}

#[test]
fn a_check_logs_in_and_wants_a_version() {
    let server = Server::serving(|request| match request.line.contains("login") {
        true => (if request.json()["password"] == "hush" { 200 } else { 401 }, Vec::new()),
        false => (200, b"0.17.2-abcdef0".into()),
    });
    check(&with_login(&server.url, "hush")).unwrap();
    assert_eq!(asked(&server), ["POST login", "GET version"]);
    assert_fails(check(&with_login(&server.url, "hush-wrong")), "`password`");
    assert_fails(check(&Settings { username: None, ..with_login(&server.url, "hush") }), "half a login");
    assert_fails(check(&Settings { topic_prefix: Some("#".into()), ..settings(&server.url) }), "`topic_prefix`");
    assert_fails(check(&settings(&Server::accepting().url)), "version");
    assert_fails(check(&settings(&format!("http://127.0.0.1:{}/hush", free_port()))), "cannot reach");
}
