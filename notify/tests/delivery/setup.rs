//! Bad settings, and the outbox's file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use tempfile::tempdir;
use watchpost_notify::{Notifier, Secret, Settings};

use crate::server::Server;
use crate::{Home, fire, mqtt, record, start, station, story, wait_until, webhook};

fn refusal(settings: &Settings, folder: &Path) -> String {
    Notifier::start(settings, station(&[]), folder, Arc::new(Home::default())).err().unwrap().to_string()
}

#[test]
fn with_no_sink_nothing_is_made() {
    fn shareable(_: &(impl Send + Sync)) {}
    let folder = tempdir().unwrap();
    let (notifier, _) = start(&Settings::default(), &folder.path().join("data"));
    shareable(&notifier);
    notifier.send(&fire("a")).unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn bad_settings_are_refused_without_repeating_them() {
    let folder = tempdir().unwrap();
    let changed = |mut settings: Settings, change: fn(&mut Settings)| {
        change(&mut settings);
        settings
    };
    let (broker, hook) = (|| mqtt("mqtts://127.0.0.1:1"), || webhook("http://127.0.0.1:1/hush"));
    for (settings, words) in [
        (mqtt("me:hush@127.0.0.1"), "mqtt: its `url` has no scheme"),
        (mqtt("http://me:hush@127.0.0.1"), "the wrong scheme"),
        (mqtt("mqtt://me:hush"), "a bad port"),
        (mqtt("mqtt://me:hush@"), "no valid host"),
        (mqtt("mqtt://:hush@127.0.0.1:1"), "no user"),
        (changed(broker(), |s| s.mqtt.as_mut().unwrap().discovery_prefix = Some("a/#".into())), "not a topic"),
        (changed(broker(), |s| s.mqtt.as_mut().unwrap().ca_file = Some("Cargo.toml".into())), "no certificate"),
        (webhook("http://127.0.0.1:1/hush hush"), "webhooks.hook: its `url` has a character"),
        (changed(hook(), |s| s.webhooks[0].token = Some(Secret("hush\nhush".into()))), "`token`"),
        (changed(hook(), |s| s.webhooks.push(s.webhooks[0].clone())), "two sinks"),
    ] {
        let refusal = refusal(&settings, folder.path());
        assert!(refusal.contains(words) && !format!("{refusal} {settings:?}").contains("hush"), "{refusal}");
    }
}

#[test]
fn the_outbox_is_private_forgets_what_is_delivered_and_is_not_written_when_idle() {
    let (server, folder) = (Server::accepting(), tempdir().unwrap());
    let files = || fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    let bytes = || files().flat_map(|path| fs::read(path).unwrap()).collect::<Vec<u8>>();
    let (notifier, _) = start(&webhook(&server.url), folder.path());
    assert!(refusal(&webhook(&server.url), folder.path()).contains("another watchpost is using it"));
    notifier.send(&fire("a")).unwrap();
    server.next();
    wait_until("the words gone", || !String::from_utf8_lossy(&bytes()).contains("A person came"));
    assert!(files().all(|path| path.metadata().unwrap().permissions().mode() & 0o777 == 0o600));
    drop(notifier);

    let before = bytes();
    let (notifier, _) = start(&webhook(&server.url), folder.path());
    let motion = record("b", 1, json!({ "kinds": [], "alert": false, "notify": false }));
    [&fire("a"), &motion, &story("c")[0]].iter().for_each(|record| notifier.send(record).unwrap());
    assert!(["", "{}", "[1]"].iter().all(|junk| notifier.send(junk).is_err()));
    drop(notifier);
    assert!(bytes() == before && !String::from_utf8_lossy(&before).contains("hush"));
}

#[test]
fn alerts_go_on_with_a_damaged_outbox_or_none() {
    let (server, folder) = (Server::accepting(), tempdir().unwrap());
    fs::write(folder.path().join("outbox.sqlite"), "not a database ".repeat(100)).unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    for (folder, words) in [(folder.path().into(), "was damaged"), (folder.path().join("file/data"), "from memory")] {
        let (notifier, home) = start(&webhook(&server.url), &folder);
        notifier.send(&fire("a")).unwrap();
        assert_eq!(server.next().json()["id"], "a");
        assert!(matches!(&home.notes()[..], [note] if note.contains(words)), "{:?}", home.notes());
    }
}
