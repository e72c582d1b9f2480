use serde_json::json;

use super::*;

#[derive(Default)]
struct Notes(Mutex<Vec<String>>);

impl Host for Notes {
    fn picture(&self, _: &str) -> Option<Vec<u8>> {
        None
    }
    fn is_armed(&self, _: &str) -> bool {
        true
    }
    fn set_armed(&self, _: &str, _: bool) {}
    fn note(&self, message: &str) {
        lock(&self.0).push(message.into());
    }
}

fn routes() -> Vec<Route> {
    vec![("sink".into(), &[Change::Alert])]
}

fn alert(id: &str, kind: &str) -> Record {
    let record = json!({
        "id": id, "revision": 1, "camera": "door", "kinds": [kind], "alert": true, "notify": true,
        "severity": "notice", "description": "word ".repeat(100),
    });
    Record::parse(&record.to_string()).unwrap()
}

fn moment(boot: &str, seconds: i64) -> Moment {
    Moment { boot: boot.into(), ms: seconds * 1000 }
}

fn waiting(state: &State) -> Vec<String> {
    state.entries("sink").map(|(_, entry)| entry.news.record.id.clone()).collect()
}

#[test]
fn time_or_a_reboot_leaves_only_emergencies() {
    for (now, left) in [(moment("a", 350), 3), (moment("a", 401), 2), (moment("b", 101), 2), (moment("a", 0), 2)] {
        let mut state = State::default();
        for kind in ["fall", "fire", "person"] {
            state.offer(alert(kind, kind), &moment("a", 100), &routes());
        }
        state.expire("sink", &now);
        assert_eq!(waiting(&state), ["fall", "fire", "person"][..left], "{now:?}");
    }
}

#[test]
fn a_full_queue_gives_up_its_oldest_routine_alerts() {
    let mut state = State::default();
    state.offer(alert("fire", "fire"), &moment("a", 0), &routes());
    for id in 0..MARKS + 10 {
        state.offer(alert(&id.to_string(), "person"), &moment("a", 0), &routes());
    }
    assert_eq!(state.items.len(), MARKS + ENTRIES_PER_SINK);
    assert_eq!(waiting(&state)[..2], ["fire".into(), (MARKS + 11 - ENTRIES_PER_SINK).to_string()]);
}

#[test]
fn a_full_disk_is_ridden_out_and_then_caught_up() {
    let (folder, notes) = (tempfile::tempdir().unwrap(), Arc::new(Notes::default()));
    let outbox = Outbox::open(folder.path(), routes(), notes.clone()).unwrap();
    let limit_pages = |pages: u32| {
        let state = lock(&outbox.state);
        let connection = state.disk.as_ref().unwrap().connection.as_ref().unwrap();
        connection.pragma_update(None, "max_page_count", pages).unwrap();
    };
    limit_pages(2);
    (0..20).for_each(|id| outbox.add(alert(&id.to_string(), "fire")));
    outbox.done("sink", outbox.next("sink").unwrap().0);
    assert_eq!(outbox.next("sink").unwrap().1.news.record.id, "1");
    assert!(matches!(&lock(&notes.0)[..], [note] if note.contains("disk is full")));

    limit_pages(10_000);
    outbox.add(alert("20", "fire"));
    assert!(lock(&notes.0)[1].ends_with("can be written again"));
    limit_pages(2);
    (21..=60).for_each(|id| outbox.add(alert(&id.to_string(), "fire")));
    limit_pages(10_000);
    outbox.close();
    let reopened = Outbox::open(folder.path(), routes(), notes).unwrap();
    assert_eq!(waiting(&lock(&reopened.state)), (1..=60).map(|id| id.to_string()).collect::<Vec<_>>());
}
