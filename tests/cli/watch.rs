use std::fs;

use serde_json::{Value, json};
use watchpost_capture::testing::{Clip, RtspOptions, RtspServer, render};

use crate::{Site, parse, sample, text};

/// Encodes the first `frames` of a sample clip anew.
pub fn excerpt(site: &Site, name: &str, frames: u32, file: &str) {
    let decode = format!(
        "filesrc location=\"{}\" ! decodebin ! videoconvert ! videorate ! video/x-raw,format=I420,framerate=10/1",
        sample(name)
    );
    render(&format!("{decode} ! identity eos-after={frames} ! jpegenc quality=95 ! avimux"), &site.path(file));
}

#[test]
fn walkers_are_one_event_that_is_stored_and_the_same_every_time() {
    let site = Site::new();
    excerpt(&site, "vtest.avi", 60, "walk.avi");
    let records = site.records(&["watch", "walk.avi"]);
    assert_eq!(site.stored(), records);
    let [raised, .., ended] = &records[..] else { panic!("{records:?}") };
    for record in &records {
        assert_eq!(
            [&record["kinds"], &record["alert"], &record["verdict"]],
            [&json!(["person"]), &json!(true), &json!("grounded")]
        );
        assert_eq!([&record["id"], &record["camera"]], [&raised["id"], &json!("walk")]);
        for claim in record["claims"].as_array().unwrap() {
            assert!(record["trail"]["frames"].as_array().unwrap().iter().any(|frame| frame["order"] == claim["frame"]));
        }
    }
    assert!(raised["end_s"].is_null() && raised["at_s"].as_f64().unwrap() < 1.5);
    assert!(ended["revision"] == records.len() && ended["end_s"].as_f64().unwrap() > 5.0);

    let lasting = |record: &Value| ["start_s", "end_s", "at_s", "claims"].map(|field| record[field].clone());
    let again = site.records(&["watch", "walk.avi", "--threads", "3"]);
    assert_eq!(again.iter().map(lasting).collect::<Vec<_>>(), records.iter().map(lasting).collect::<Vec<_>>());
}

#[test]
fn a_tree_in_the_wind_is_no_event() {
    let site = Site::new();
    excerpt(&site, "tree.avi", 220, "tree.avi");
    assert_eq!(site.records(&["watch", "tree.avi"]), [] as [Value; 0]);
}

#[test]
fn motion_that_is_nothing_is_recorded_without_an_alert() {
    let site = Site::new();
    Clip::default().write(&site.path("ball.mkv"));
    let output = site.run(&["watch", "ball.mkv"]);
    assert!(
        output.stdout.is_empty() && text(&output.stderr).contains("ball: no alerts in 0:01.9 of video"),
        "{output:?}"
    );
    let stored = site.stored();
    assert!(stored.len() == 1 && stored[0]["alert"] == false && stored[0]["description"].is_null(), "{stored:?}");
}

#[test]
fn events_before_a_cut_are_kept_and_ended() {
    let site = Site::new();
    fs::write(site.path("cut.avi"), &fs::read(sample("vtest.avi")).unwrap()[..400_000]).unwrap();
    let output = site.run(&["watch", "cut.avi", "--json"]);
    assert!(!output.status.success() && text(&output.stderr).contains("cut.avi: the file is truncated"), "{output:?}");
    let records = parse(&output.stdout);
    assert!(records.last().is_some_and(|last| last["kinds"] == json!(["person"]) && !last["end_s"].is_null()));
    assert_eq!(site.stored(), records);
}

#[test]
fn the_config_names_cameras_and_sets_the_policy() {
    let site = Site::new();
    fs::create_dir(site.path("etc")).unwrap();
    excerpt(&site, "vtest.avi", 20, "etc/walk.avi");
    fs::write(site.path("etc/site.toml"), "alerts.kinds = ['fire']\n[cameras.gate]\nsource = 'walk.avi'\n").unwrap();
    let output = site.run(&["watch", "--config", "etc/site.toml"]);
    let lines: Vec<&str> = text(&output.stdout).lines().collect();
    assert!(
        !lines.is_empty() && lines.iter().all(|line| line.contains("  gate  logged  ") && line.contains("(person 9")),
        "{output:?}"
    );
}

#[test]
fn a_camera_alerts_comes_back_after_a_restart_and_stops_cleanly() {
    let site = Site::new();
    let login = Some(("admin", "p@ss:word"));
    let server = RtspServer::serve_file_with(sample("vtest.avi"), RtspOptions { login, ..RtspOptions::default() });
    let (port, address) = (server.port(), server.url().replace("://", "://admin:p@ss:word@"));
    let mut watch = site.spawn(&["watch", &address, "--json"]);
    let (mut lines, notes) = (watch.stdout().inspect(|line| assert!(!line.contains("ss:word"))), watch.stderr());
    let mut next = |ended: bool| {
        let mut records = lines.by_ref().map(|line| serde_json::from_str::<Value>(&line).unwrap());
        records.find(|record| record["end_s"].is_null() != ended && record["kinds"] == json!(["person"])).unwrap()
    };

    let first = next(false);
    drop(server);
    assert_eq!(next(true)["id"], first["id"]);
    let _server =
        RtspServer::serve_file_with(sample("vtest.avi"), RtspOptions { login, port, ..RtspOptions::default() });
    let second = next(false);
    assert!(second["id"] != first["id"] && second["start_s"].as_f64() > first["at_s"].as_f64());

    watch.terminate();
    assert_eq!(next(true)["id"], second["id"]);
    let notes = notes.collect::<String>();
    assert!(notes.contains("trying again") && !notes.contains("ss:word"), "{notes}");
}
