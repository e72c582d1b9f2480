use std::collections::BTreeSet;
use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;

use rumqttc::Publish;
use serde_json::{Value, json};
use tempfile::tempdir;
use watchpost_notify::{Host, Notifier, Secret, Station, check};

use crate::broker::{Broker, PASSWORD, json, topic};
use crate::{Home, ID, PICTURE, fire, mqtt, record, start, station, story};

fn ending<'a>(messages: &'a [Publish], leaf: &'a str) -> impl Iterator<Item = &'a Publish> {
    messages.iter().filter(move |message| message.topic.ends_with(leaf))
}

fn texts(messages: &[Publish], leaf: &str) -> Vec<String> {
    ending(messages, leaf).map(|message| String::from_utf8_lossy(&message.payload).into()).collect()
}

#[test]
fn an_event_is_told_on_the_topics_that_discovery_names() {
    let (broker, folder) = (Broker::start(), tempdir().unwrap());
    let listener = broker.listen("listener");
    let (notifier, _) = start(&mqtt(&broker.url()), folder.path());
    story("a").iter().for_each(|record| notifier.send(record).unwrap());
    notifier.send(&record("b", 1, json!({ "kinds": [] }))).unwrap();
    notifier.send(&record("c", 1, json!({ "kinds": ["ladder"], "camera": "unlisted/#" }))).unwrap();
    drop(notifier);

    let heard = listener.until_status("offline");
    let config = |component| json(ending(&heard, &format!("/{component}/watchpost_{ID}/door/config")).next().unwrap());
    let events: Vec<Value> = ending(&heard, "/event").map(json).collect();
    let types: Vec<&Value> = events.iter().map(|event| &event["event_type"]).collect();
    let quiet = "quiet_update";
    assert_eq!(types, ["person", quiet, "fall", quiet, quiet, "camera_notice", "other_kind"]);
    assert!(types.iter().all(|kind| config("event")["event_types"].as_array().unwrap().contains(kind)));
    let on = |component, key: &str| texts(&heard, config(component)[key].as_str().unwrap());
    assert_eq!(on("event", "state_topic").len(), 6);
    assert!(on("sensor", "state_topic")[0].contains(r#""title":"Dog""#));
    assert_eq!(on("image", "image_topic"), vec![String::from_utf8_lossy(PICTURE); 6]);
    assert_eq!(on("switch", "state_topic"), ["ON"]);
    assert_eq!(on("binary_sensor", "state_topic"), ["None"]);
    assert_eq!(on("binary_sensor", "availability_topic"), ["online"]);

    let newcomer = broker.listen("newcomer");
    newcomer.publish("end", "", false);
    let kept = newcomer.until("end", "");
    assert_eq!(texts(&kept, "/status"), ["offline"]);
    assert_eq!(["/config", "/event", "/image", "/last"].map(|leaf| ending(&kept, leaf).count()), [5, 0, 0, 0]);
}

#[test]
fn what_a_killed_broker_never_acknowledged_is_sent_again_in_order() {
    let (mut broker, folder) = (Broker::start(), tempdir().unwrap());
    broker.listen("listener");
    broker.stop("TERM");
    broker.resume();
    let (notifier, home) = start(&mqtt(&broker.url()), folder.path());
    broker.listen("listener").until_status("online");

    broker.signal("STOP");
    notifier.send(&record("a", 1, json!({}))).unwrap();
    broker.stop("KILL");
    home.await_note("mqtt: cannot reach it");
    notifier.send(&fire("b")).unwrap();
    broker.resume();

    let listener = broker.listen("listener");
    assert_eq!(ending(&listener.until_status("online"), "/config").count(), 5);
    assert_eq!([listener.next_event()["id"].take(), listener.next_event()["id"].take()], ["a", "b"]);
    home.await_note("mqtt: it is working again");
    assert_eq!(home.notes().len(), 2);
}

#[test]
fn a_cut_connection_leaves_the_will() {
    let (broker, folder) = (Broker::start(), tempdir().unwrap());
    let (listener, relay) = (broker.listen("listener"), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("mqtt://me:hush%40%3A%2F%23%2541@{}", relay.local_addr().unwrap());
    let _running = start(&mqtt(&url), folder.path());
    let (near, far) = (relay.accept().unwrap().0, TcpStream::connect(("127.0.0.1", broker.port)).unwrap());
    drop(relay);
    for (from, to) in [(&near, &far), (&far, &near)] {
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        std::thread::spawn(move || io::copy(&mut from, &mut to));
    }
    listener.until_status("online");
    far.shutdown(Shutdown::Both).unwrap();
    near.shutdown(Shutdown::Both).unwrap();
    assert_eq!(listener.until_status("offline"), []);
}

#[test]
fn home_assistant_gets_everything_again_with_the_alerts_that_it_missed() {
    let (broker, folder) = (Broker::start(), tempdir().unwrap());
    let listener = broker.listen("listener");
    let (notifier, _) = start(&mqtt(&broker.url()), folder.path());
    notifier.send(&fire("heard")).unwrap();
    assert_eq!(listener.next_event()["id"], "heard");
    listener.publish("homeassistant/status", "offline", false);
    // Its answer shows that the box has read what came before.
    listener.publish(&topic("door/armed/set"), "OFF", false);
    listener.until(&topic("door/armed"), "OFF");
    for record in [fire("missed"), record("routine", 1, json!({}))] {
        notifier.send(&record).unwrap();
        listener.next_event();
    }

    listener.publish("homeassistant/status", "online", false);
    assert_eq!(ending(&listener.until_status("online"), "/config").count(), 5);
    drop(notifier);
    let heard = listener.until_status("offline");
    assert_eq!(
        ending(&heard, "/event").map(|event| json(event)["id"].take()).collect::<Vec<_>>(),
        ["missed", "routine"]
    );
    assert_eq!(json(ending(&heard, "/last").last().unwrap())["id"], "routine");
}

#[test]
fn arming_goes_both_ways_and_a_retained_command_is_ignored() {
    let (broker, folder) = (Broker::start(), tempdir().unwrap());
    let (listener, set) = (broker.listen("listener"), topic("door/armed/set"));
    listener.publish(&set, "OFF", true);
    listener.until(&set, "OFF");
    let (notifier, home) = start(&mqtt(&broker.url()), folder.path());
    listener.until_status("online");

    listener.publish(&set, "maybe", false);
    notifier.refresh_arming();
    notifier.set_health("unlisted", true);
    notifier.set_health("door", true);
    assert_eq!(ending(&listener.until(&topic("door/health"), "healthy"), "/armed").count(), 0);
    assert!(home.is_armed("door"));

    listener.publish(&set, "OFF", false);
    listener.until(&topic("door/armed"), "OFF");
    assert!(!home.is_armed("door"));
    home.set_armed("door", true);
    notifier.refresh_arming();
    assert_eq!(listener.until(&topic("door/armed"), "ON"), []);
}

#[test]
fn odd_names_stay_apart_and_only_this_boxs_old_cameras_are_removed() {
    let (broker, folder, other_folder) = (Broker::start(), tempdir().unwrap(), tempdir().unwrap());
    let (listener, settings, home) = (broker.listen("listener"), mqtt(&broker.url()), Arc::new(Home::default()));
    let other = Station { id: "ba9876543210".into(), ..station(&["old"]) };
    let _other = Notifier::start(&settings, other, other_folder.path(), home.clone()).unwrap();
    listener.until("watchpost/ba9876543210/status", "online");

    let long = "x".repeat(300);
    let names = ["a/+#", "a___", "a+/#", "{{ x }}", "玄関", "車庫", "", "Door", "door", "nul\0", &long];
    drop(Notifier::start(&settings, station(&names), folder.path(), home.clone()).unwrap());
    let heard = listener.until_status("offline");
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-/".contains(c);
    assert!(ending(&heard, "/config").all(|config| config.topic.chars().all(is_plain)));
    assert!(ending(&heard, "/config").all(|config| config.topic.split('/').count() == 5));
    let ids: BTreeSet<String> = ending(&heard, "/config").map(|config| json(config)["unique_id"].to_string()).collect();
    assert_eq!(ids.len(), 5 * names.len());

    let _running = Notifier::start(&settings, station(&names[1..]), folder.path(), home.clone()).unwrap();
    let switches: Vec<&Publish> = heard.iter().filter(|message| message.topic.contains("/switch/")).collect();
    listener.until(&switches[0].topic, "");
    for switch in [switches[0], switches[2]] {
        listener.publish(json(switch)["command_topic"].as_str().unwrap(), "OFF", false);
    }
    listener.until(json(switches[2])["state_topic"].as_str().unwrap(), "OFF");
    assert_eq!(Vec::from_iter(home.disarmed.lock().unwrap().clone()), ["a+/#"]);

    let newcomer = broker.listen("newcomer");
    newcomer.publish("end", "", false);
    let kept = newcomer.until("end", "");
    assert_eq!((ending(&kept, "/config").count(), ending(&kept, "/armed").count()), (5 * names.len(), names.len()));
}

#[test]
fn a_picture_that_the_broker_will_not_take_does_not_hold_back_the_alert() {
    let (broker, folder) = (Broker::start(), tempdir().unwrap());
    let (listener, home) = (broker.listen("listener"), Arc::new(Home { padding: 200_000, ..Home::default() }));
    let notifier = Notifier::start(&mqtt(&broker.url()), station(&["door"]), folder.path(), home).unwrap();
    notifier.send(&fire("a")).unwrap();
    let event = listener.next_event();
    assert_eq!((&event["event_type"], &event["picture_device"]), (&json!("fire"), &Value::Null));
}

#[test]
fn tls_and_the_login_are_checked_without_disturbing_the_box() {
    let (broker, folder) = (Broker::start(), tempdir().unwrap());
    let settings = |host: &str, password: &str, trusted: bool| {
        let mut settings = mqtt(&format!("mqtts://{host}:{}", broker.tls_port));
        let mqtt = settings.mqtt.as_mut().unwrap();
        (mqtt.username, mqtt.password) = (Some("me".into()), Some(Secret(password.into())));
        mqtt.ca_file = trusted.then(|| broker.certificate());
        settings
    };
    let (listener, good) = (broker.listen("listener"), settings("127.0.0.1", PASSWORD, true));
    let (notifier, home) = start(&good, folder.path());
    listener.until_status("online");

    assert!(matches!(&check(&good)[..], [(name, Ok(()))] if name == "mqtt"));
    for (settings, words) in [
        (settings("127.0.0.1", "hush-wrong", true), "refused the login"),
        (settings("127.0.0.1", PASSWORD, false), "TLS failed"),
        (settings("localhost", PASSWORD, true), "for another name"),
        (crate::webhook(&format!("https://127.0.0.1:{}/hush", broker.tls_port)), "TLS failed"),
    ] {
        let error = check(&settings).remove(0).1.unwrap_err();
        assert!(error.to_string().contains(words) && !format!("{error:?}").contains("hush"), "{error}");
    }
    notifier.send(&fire("a")).unwrap();
    assert_eq!(listener.next_event()["id"], "a");
    assert_eq!(home.notes(), [""; 0]);
}
