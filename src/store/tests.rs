use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::Duration;

use jiff::{Timestamp, ToSpan};
use serde_json::json;
use tempfile::TempDir;

use super::*;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn record(id: &str, revision: u32, at: Timestamp, open: bool) -> Value {
    json!({
        "id": id, "revision": revision, "camera": "=porch", "start_time": at, "at_time": at, "at_s": 2.5, "alert": true,
        "notify": true, "end_s": (!open).then_some(2.0), "severity": "notice", "verdict": "grounded", "kinds": ["person"],
        "title": format!("title-of-{id}"), "trail": { "questions": { "gate": format!("prompt-of-{id}") } },
    })
}

fn open(folder: &TempDir) -> Store {
    Store::open(folder.path(), None).unwrap()
}

/// An ended event with a file of each class.
fn add(store: &Store, id: &str, at: Timestamp) {
    store.save(&record(id, 1, at, false).to_string()).unwrap();
    for class in [Class::Original, Class::Clip, Class::Thumbnail] {
        let name = format!("{}-of-{id}", class.name());
        store.keep(id, class, &name, || Ok(name.repeat(50).into())).unwrap();
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let inside = |path: PathBuf| if path.is_dir() { files(&path) } else { vec![path] };
    fs::read_dir(folder).unwrap().flat_map(|entry| inside(entry.unwrap().path())).collect()
}

/// Which things of an event can still be found in the bytes of any file.
fn traces(store: &Store, id: &str) -> Vec<&'static str> {
    let bytes: String = files(&store.folder)
        .iter()
        .map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned())
        .collect();
    let found = |thing: &&str| {
        bytes.contains(&format!("{thing}-of-{id}").repeat(if ["title", "prompt"].contains(thing) { 1 } else { 50 }))
    };
    ["original", "clip", "thumbnail", "prompt", "title"].into_iter().filter(found).collect()
}

#[test]
fn the_store_is_private_and_a_newer_one_is_left_alone() {
    let folder = TempDir::new().unwrap();
    let store = Store::open(&folder.path().join("new/data"), None).unwrap();
    add(&store, "a", NOW);
    store.save(&record("b", 1, NOW, true).to_string()).and_then(|()| store.hold_room()).unwrap();
    assert!(files(folder.path()).iter().all(|path| path.metadata().unwrap().permissions().mode() & 0o777 == 0o600));
    store.lock().pragma_update(None, "user_version", 99).unwrap();
    let refusal = Store::open(&store.folder, None).err().unwrap();
    assert!(format!("{refusal:#}").ends_with("a newer watchpost, in store version 99"));
}

#[test]
fn a_store_of_version_1_opens_whole() {
    let (folder, long_ago) = (TempDir::new().unwrap(), NOW - 9000.hours());
    let records = [record("a", 1, long_ago, true), record("a", 2, long_ago, false), record("b", 1, long_ago, true)];
    let old = Connection::open(folder.path().join(schema::FILE_NAME)).unwrap();
    old.execute_batch(&format!("{}; PRAGMA user_version = 1", schema::MIGRATIONS[0])).unwrap();
    for record in &records {
        old.execute(
            "INSERT INTO records VALUES (?1 ->> 'id', ?1 ->> 'revision', '=porch', 0, ?1)",
            [record.to_string()],
        )
        .unwrap();
    }
    let store = open(&folder);
    store.expire(Timestamp::now()).unwrap();
    assert_eq!(store.revisions("a").unwrap(), [records[0].to_string(), records[1].to_string()]);
    let listed: Vec<_> = store
        .list(&Filter::default(), 9)
        .unwrap()
        .into_iter()
        .map(|event| (event.id, event.revision, event.open, event.start_time))
        .collect();
    assert_eq!(listed, [("b".into(), 1, true, long_ago), ("a".into(), 2, false, long_ago)]);
    assert_eq!(store.recover().unwrap(), ["b"]);
}

#[test]
fn each_thing_is_gone_from_the_disk_after_its_own_time_unless_it_is_marked() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder);
    ["plain", "labelled", "pinned"].iter().for_each(|id| add(&store, id, NOW));
    store.mark("labelled", &Marks { label: Some(Label::Wrong), ..Marks::default() }).unwrap();
    store.mark("pinned", &Marks { pinned: Some(true), ..Marks::default() }).unwrap();
    let all = traces(&store, "plain");
    for (days, left) in [(2, 5), (4, 4), (8, 3), (31, 1), (91, 0)] {
        store.expire(NOW + (24 * days).hours()).unwrap();
        assert_eq!(traces(&store, "plain"), all[5 - left..], "{days}");
    }
    assert_eq!([traces(&store, "labelled"), traces(&store, "pinned")], [all.clone(), all]);
    assert_eq!([false, true].map(|marked_too| store.purge(&Filter::default(), marked_too).unwrap()), [(0, 2), (2, 0)]);
    assert!(traces(&store, "pinned").is_empty());
}

#[test]
fn what_came_before_the_clock_was_set_gets_its_whole_time_and_an_idle_sweep_writes_nothing() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder);
    add(&store, "early", Timestamp::UNIX_EPOCH);
    store.expire(NOW).unwrap();
    let log = || folder.path().join("events.sqlite-wal").metadata().map(|log| (log.len(), log.mtime_nsec())).unwrap();
    let before = log();
    store.expire(NOW + 48.hours()).and_then(|()| store.recover()).unwrap();
    assert_eq!((traces(&store, "early").len(), log()), (5, before));
}

#[test]
fn the_oldest_unmarked_media_makes_room_and_a_shared_file_outlives_one_owner() {
    let folder = TempDir::new().unwrap();
    let retention = Retention { media_bytes: 7500, clips: Duration::ZERO, ..Retention::default() };
    let store = Store::open(folder.path(), Some((retention, None))).unwrap();
    store.remember_retention().unwrap();
    // Looking at it with another config changes nothing.
    let store = Store::open(folder.path(), Some((Retention::default(), None))).map(|_| open(&folder)).unwrap();
    add(&store, "0", NOW);
    store.mark("0", &Marks { pinned: Some(true), ..Marks::default() }).unwrap();
    (1..9).for_each(|id| add(&store, &id.to_string(), NOW));
    let kept = |id: &str| store.media(id, Class::Original, None).unwrap().is_some();
    let pinned = 50 * ("original-of-0".len() + "thumbnail-of-0".len()) as u64;
    assert!(["0", "7", "8"].map(kept) == [true; 3] && !kept("1") && store.space().unwrap().media <= 7500 + pinned);
    assert!(!store.make_room(7501).unwrap() && kept("7"));
    assert!(store.media_of("8", Class::Clip).unwrap().is_empty());

    store.keep("7", Class::Original, "original-of-8", || Ok("original-of-8".repeat(50).into())).unwrap();
    store.purge(&Filter { id: Some("8".into()), ..Filter::default() }, false).unwrap();
    assert_eq!(traces(&store, "8"), ["original"]);
}

#[test]
fn encrypted_media_opens_only_with_its_key() {
    let (folder, key) = (TempDir::new().unwrap(), |digit: &str| Some(Key::from_hex(&digit.repeat(64)).unwrap()));
    let with =
        |key| Store::open(folder.path(), Some((Retention { encrypted: true, ..Retention::default() }, key))).unwrap();
    with(None).remember_retention().unwrap();
    add(&with(key("a")), "x", NOW);
    add(&open(&folder), "keyless", NOW);
    assert_eq!(["x", "keyless"].map(|id| traces(&open(&folder), id)), [["prompt", "title"]; 2]);
    assert_eq!(with(key("A")).media("x", Class::Clip, None).unwrap().unwrap(), "clip-of-x".repeat(50).as_bytes());
    assert!([None, key("b")].into_iter().all(|key| with(key).media("x", Class::Clip, None).is_err()));
}

#[test]
fn only_the_events_of_a_process_that_is_gone_are_ended() {
    let folder = TempDir::new().unwrap();
    let (writer, other) = (open(&folder), open(&folder));
    writer.save_to_send(&record("a", 1, NOW, true).to_string()).unwrap();
    assert!(other.unsent().unwrap().is_empty());
    assert!(other.recover().unwrap().is_empty() && writer.recover().unwrap().is_empty());
    drop(writer);
    assert_eq!([other.recover().unwrap(), other.recover().unwrap()].concat(), ["a"]);
    let ended: Value = serde_json::from_str(&other.latest("a").unwrap()).unwrap();
    assert_eq!(
        json!([ended["revision"], ended["end_s"], ended["notify"], ended["interrupted"]]),
        json!([2, 2.5, false, true])
    );
    assert_eq!(open(&folder).unsent().unwrap(), ["a"]);
    other.note_sent("a").unwrap();
    assert!(open(&folder).unsent().unwrap().is_empty());
}

#[test]
fn a_store_of_version_3_still_owes_its_interrupted_and_open_events() {
    let folder = TempDir::new().unwrap();
    let old = Connection::open(folder.path().join(schema::FILE_NAME)).unwrap();
    old.execute_batch(&format!("{}; PRAGMA user_version = 3", schema::MIGRATIONS[..3].concat())).unwrap();
    for (id, run) in [("sent", None), ("open", Some("gone")), ("interrupted", None)] {
        let record = record(id, 1, NOW, run.is_some());
        insert(&old, &record, &record.to_string(), run).unwrap();
    }
    old.execute("INSERT INTO interrupted VALUES ('interrupted')", []).unwrap();
    let store = open(&folder);
    store.recover().unwrap();
    assert_eq!(store.unsent().unwrap(), ["open", "interrupted"]);
}

#[test]
fn filters_narrow_the_list_and_a_formula_stays_text() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder);
    let mut dog = record("dog-000001", 1, NOW + 1.hour(), false);
    (dog["kinds"], dog["alert"], dog["camera"]) = (json!(["dog", "vehicle"]), json!(false), json!("yard"));
    [record("man-000001", 1, NOW, false), dog].iter().for_each(|record| store.save(&record.to_string()).unwrap());
    store.mark("dog-000001", &Marks { label: Some(Label::Right), note: Some("@x".into()), pinned: None }).unwrap();
    let all = Filter::default;
    for (filter, expected) in [
        (all(), "dog man"),
        (Filter { kinds: vec!["cat".into(), "dog".into()], ..all() }, "dog"),
        (Filter { alerts_only: true, ..all() }, "man"),
        (Filter { cameras: Some(vec!["yard".into()]), ..all() }, "dog"),
        (Filter { cameras: Some(Vec::new()), ..all() }, ""),
        (Filter { label: Some(Label::None), ..all() }, "man"),
        (Filter { since: Some(NOW + 1.minute()), ..all() }, "dog"),
        (Filter { until: Some(NOW + 1.minute()), ..all() }, "man"),
        (Filter { before: Some(2), ..all() }, "man"),
    ] {
        let ids: Vec<String> = store.list(&filter, 9).unwrap().iter().map(|event| event.id[..3].into()).collect();
        assert_eq!(ids.join(" "), expected, "{filter:?}");
    }
    assert!(store.find("000001").is_err() && store.find("G-000001").unwrap().camera == "yard");
    let mut csv = Vec::new();
    store.write_csv(&all(), &mut csv).unwrap();
    let csv = String::from_utf8(csv).unwrap();
    assert!(csv.contains(",'=porch,person,") && csv.ends_with(",right,'@x,false\n"), "{csv}");
}

#[test]
fn a_purge_that_a_reader_keeps_from_the_log_says_so_and_is_finished_later() {
    let folder = TempDir::new().unwrap();
    let (store, reader) = (open(&folder), open(&folder));
    add(&store, "a", NOW);
    reader.lock().execute_batch("BEGIN DEFERRED; CREATE TEMP TABLE seen AS SELECT id FROM events").unwrap();
    assert!(store.purge(&Filter::default(), false).unwrap_err().to_string().contains("another program is reading"));
    reader.lock().execute_batch("ROLLBACK").unwrap();
    store.expire(NOW).unwrap();
    assert!(traces(&store, "a").is_empty());
}

#[test]
fn a_process_with_no_settings_deletes_by_those_that_were_remembered_since_it_began() {
    let folder = TempDir::new().unwrap();
    let (server, longer) =
        (open(&folder), Retention { originals: Retention::default().records, ..Retention::default() });
    Store::open(folder.path(), Some((longer, None))).unwrap().remember_retention().unwrap();
    add(&server, "a", NOW);
    server.expire(NOW + (24 * 8).hours()).unwrap();
    assert_eq!(traces(&server, "a"), ["original", "thumbnail", "prompt", "title"]);
}

#[test]
fn a_failed_media_write_names_its_file_and_leaves_no_row_so_that_it_can_be_tried_again() {
    let folder = TempDir::new().unwrap();
    let (store, obstacle) = (open(&folder), folder.path().join("media"));
    store.save(&record("a", 1, NOW, false).to_string()).unwrap();
    fs::write(&obstacle, "").unwrap();
    let keep = || store.keep("a", Class::Clip, "abc", || Ok("clip".into()));
    assert!(keep().unwrap_err().to_string().ends_with("media/ab/abc"));
    assert!(store.media_of("a", Class::Clip).unwrap().is_empty());
    fs::remove_file(obstacle).unwrap();
    keep().unwrap();
    assert_eq!(store.media("a", Class::Clip, None).unwrap().unwrap(), b"clip");
}

#[test]
fn a_cap_is_for_one_analyzer_and_one_month() {
    let folder = TempDir::new().unwrap();
    let charge = |analyzer, month, usd| open(&folder).charge(analyzer, month, usd, Some(1.0)).unwrap();
    assert!(charge("a", "2027-01", 0.75) && !charge("a", "2027-01", 0.5));
    assert!(charge("b", "2027-01", 0.5) && charge("a", "2027-02", 0.5) && charge("a", "2027-01", -0.25));
    assert_eq!(open(&folder).spent("a", "2027-01").unwrap(), 0.5);
}
