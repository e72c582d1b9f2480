//! A box as it is really run: from a config, with an RTSP camera and a broker that come and go.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use serde_json::{Value, json};
use watchpost_capture::testing::{RtspOptions, RtspServer};

use crate::{Running, Site, parse, sample, text, wait_until};

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct Broker(pub u16);

impl Broker {
    pub fn start(&self) -> Running {
        let mut command = Command::new("mosquitto");
        command.env("PATH", format!("{}:/usr/sbin:/opt/homebrew/sbin", std::env::var("PATH").unwrap()));
        command.args(["-p", &self.0.to_string()]);
        let broker = Running::of(command);
        wait_until("the broker", || TcpStream::connect(("127.0.0.1", self.0)).ok());
        broker
    }

    fn client(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(["-h", "127.0.0.1", "-p", &self.0.to_string(), "-q", "1"]).args(arguments);
        command
    }

    /// Each message's topic and payload, from when the box is online.
    pub fn listen(&self) -> (Running, impl Iterator<Item = (String, String)> + use<>) {
        let mut client =
            Running::of(self.client("mosquitto_sub", &["-v", "-t", "watchpost/#", "-T", "watchpost/+/+/image"]));
        let lines = client
            .stdout()
            .filter_map(|line| line.split_once(' ').map(|(topic, payload)| (topic.into(), payload.into())));
        (client, lines)
    }

    pub fn publish(&self, topic: &str, payload: &str) {
        assert!(self.client("mosquitto_pub", &["-t", topic, "-m", payload]).status().unwrap().success());
    }
}

fn next(messages: &mut impl Iterator<Item = (String, String)>, leaf: &str, part: &str) -> (String, String) {
    messages
        .find(|(topic, payload)| topic.ends_with(leaf) && payload.contains(part))
        .unwrap_or_else(|| panic!("no {part} on {leaf}"))
}

#[test]
fn an_alert_reaches_the_broker_though_both_it_and_the_camera_are_killed() {
    let (site, broker, port) = (Site::new(), Broker(free_port()), free_port());
    let options = RtspOptions { login: Some(("admin", "p@:/#%41")), port, ..RtspOptions::default() };
    let camera = || RtspServer::serve_file_with(sample("vtest.avi"), options);
    let address = format!("rtsp://admin@127.0.0.1:{port}/stream");
    let config = format!(
        "mqtt.url = 'mqtt://127.0.0.1:{}'\n[cameras.porch]\nsource = '{address}'\npassword = {{ env = 'SECRET' }}\n",
        broker.0
    );
    fs::write(site.path("site.toml"), config).unwrap();
    let (systemd, running_broker) = (UnixDatagram::bind(site.path("systemd")).unwrap(), broker.start());
    let (_listener, mut messages) = broker.listen();
    let mut command = site.command(&["watch", "--json", "--config", "site.toml"]);
    command.env("SECRET", "p@:/#%41").env("NOTIFY_SOCKET", site.path("systemd"));
    let mut watch = Running::of(command);
    let (mut records, notes) =
        (watch.stdout().map(|line| serde_json::from_str::<Value>(&line).unwrap()), watch.stderr());

    // The box is up before its camera.
    next(&mut messages, "/porch/health", "unhealthy");
    let mut heard = [0; 64];
    systemd.recv(&mut heard).unwrap();
    assert!(heard.starts_with(b"READY=1"));
    let running_camera = camera();
    let (topic, first) = next(&mut messages, "/porch/event", r#""event_type":"person""#);
    let raised = records.find(|record| record["notify"] == true).unwrap();
    assert!(
        first.contains(raised["id"].as_str().unwrap()) && first.contains(raised["title"].as_str().unwrap()),
        "{first}"
    );

    drop((running_camera, running_broker));
    records.find(|record| record["id"] == raised["id"] && !record["end_s"].is_null()).unwrap();
    let running_camera = camera();
    let unheard = records.find(|record| record["notify"] == true).unwrap();
    let _broker = broker.start();
    let (_listener, mut messages) = broker.listen();
    next(&mut messages, "/status", "online");
    broker.publish("homeassistant/status", "online");
    next(&mut messages, "/porch/event", unheard["id"].as_str().unwrap());

    broker.publish(&topic.replace("/event", "/armed/set"), "OFF");
    next(&mut messages, "/porch/armed", "OFF");
    drop(running_camera);
    let _camera = camera();
    let hushed = records.find(|record| record["id"] != unheard["id"] && record["kinds"] == json!(["person"])).unwrap();
    assert!(hushed["alert"] == false && hushed["actions"][0]["reason"] == "disarmed", "{hushed}");
    site.records(&["arm", "--config", "site.toml"]);
    next(&mut messages, "/porch/armed", "ON");

    watch.terminate();
    next(&mut messages, "/status", "offline");
    assert!(notes.chain(site.stored().iter().map(Value::to_string)).all(|line| !line.contains("#%41")));
}

#[test]
fn a_box_with_no_key_and_nowhere_to_print_goes_on_alerting() {
    let (site, camera) = (Site::new(), RtspServer::serve_file(sample("vtest.avi")));
    let config = format!("storage.key.file = 'unmounted.key'\ncameras.porch.source = '{}'\n", camera.url());
    fs::write(site.path("site.toml"), config).unwrap();
    let mut watch = Running::of(site.command(&["watch", "--json", "--config", "site.toml"]));
    drop(watch.0.stdout.take());
    let mut notes = watch.stderr();
    for note in ["without the key", "cannot print"] {
        assert!(notes.any(|line| line.contains(note)), "{note}");
    }
    wait_until("an alert", || site.stored().into_iter().find(|record| record["notify"] == true));
    watch.terminate();
    assert!(site.stored().iter().all(|record| record["interrupted"] != true));
}

#[test]
fn a_known_subject_is_looked_at_in_the_main_stream() {
    let site = Site::new();
    crate::watch::excerpt(&site, "vtest.avi", 600, "walk.avi");
    let [sub, main] = [(); 2].map(|()| RtspServer::serve_file(site.path("walk.avi")));
    fs::write(site.path("site.toml"), format!("[cameras.porch]\nsource = '{}'\nmain = '{}'\n", sub.url(), main.url()))
        .unwrap();
    let mut command = site.command(&["watch", "--config", "site.toml"]);
    command.env("WATCHPOST_LOG", "watchpost::pipeline::watcher=debug");
    let mut watch = Running::of(command);
    assert!(watch.stderr().any(|line| line.contains("looking at") && line.contains(&main.url())));
}

#[test]
fn a_new_config_is_private_quiet_and_passes_the_doctor_until_a_camera_is_wrong() {
    let site = Site::new();
    crate::watch::excerpt(&site, "vtest.avi", 20, "walk.avi");
    site.records(&["init", "walk.avi"]);
    assert!(text(&site.run(&["init"]).stderr).contains("exists already"));
    let doctor = || {
        let output = site.run(&["doctor", "--json", "--config", "watchpost.toml"]);
        let state =
            |check: &str| parse(&output.stdout).into_iter().find(|row| row["check"] == check).unwrap()["state"].clone();
        (output.status.success(), json!(["config", "plugins", "models", "camera camera1"].map(state)))
    };
    assert_eq!(doctor(), (true, json!(["ok", "ok", "ok", "ok"])));
    fs::remove_file(site.path("walk.avi")).unwrap();
    assert_eq!(doctor(), (false, json!(["ok", "ok", "ok", "failed"])));
}

/// Serves `routes` on loopback until the tests end, and gives their address.
pub fn stand_in(routes: axum::Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    let serve = async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await };
    std::thread::spawn(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve));
    url
}

#[test]
fn a_camera_that_keeps_dropping_out_raises_one_notice() {
    let site = Site::new();
    crate::watch::excerpt(&site, "tree.avi", 10, "brief.avi");
    let camera = RtspServer::serve_file(site.path("brief.avi"));
    let mut watch = site.spawn(&["watch", "--json", &camera.url()]);
    let (records, notes) = (watch.stdout(), watch.stderr());
    // The fifth connection's end raises it, and the sixth begins after that.
    notes.filter(|note| note.contains(": watching ")).nth(5).unwrap();
    watch.terminate();
    let told = |record: Value| json!([record["title"], record["notify"], record["end_s"].is_null()]);
    let notices: Vec<Value> = records.map(|line| told(serde_json::from_str(&line).unwrap())).collect();
    let title = "Camera keeps dropping out";
    assert_eq!(notices, [json!([title, true, true]), json!([title, false, false])]);
}
