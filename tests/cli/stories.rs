//! What real footage seldom shows, on composited video with the real models.

use std::fs;

use serde_json::{Value, json};

use crate::stage::{Stage, on_the_way};
use crate::{Site, parse, text};

const DOOR: [i32; 2] = [430, 400];
const STREET: [i32; 2] = [820, 400];
const STEP: [i32; 2] = [350, 350];
const PORCH: &str = "[cameras.porch]\nsource = 'clip.avi'\n";
const ZONE: &str = "[cameras.porch.zones.front_door]\npoints = [[0.3, 0.5], [0.65, 0.5], [0.65, 0.8], [0.3, 0.8]]\n";

/// Someone walks up from `start` on, is at the door for a second, and walks off. It takes 7 s.
fn with_visit(stage: Stage, start: f32, time: f32) -> Stage {
    let legs = [([0.0, 3.0], STREET, DOOR), ([3.0, 4.0], DOOR, DOOR), ([4.0, 7.0], DOOR, STREET)];
    match legs.into_iter().find_map(|(seconds, from, to)| on_the_way(time - start, seconds, from, to)) {
        Some(at) => stage.with_walker(at),
        None => stage,
    }
}

fn delivery(time: f32) -> Stage {
    with_visit(if time >= 4.5 { Stage::yard().with_parcel(STEP) } else { Stage::yard() }, 1.0, time)
}

impl Site {
    fn watch(&self, config: &str) -> Vec<Value> {
        fs::write(self.path("site.toml"), config).unwrap();
        let records = self.records(&["watch", "--config", "site.toml"]);
        records.iter().for_each(assert_sound);
        records
    }
}

/// Each claim cites a frame of the trail, and rests on claims of the layer below.
fn assert_sound(record: &Value) {
    let (claims, frames) = (record["claims"].as_array().unwrap(), record["trail"]["frames"].as_array().unwrap());
    assert!(frames.is_sorted_by(|a, b| a["time_s"].as_f64() < b["time_s"].as_f64()));
    for claim in claims {
        assert!(frames.iter().any(|frame| frame["order"] == claim["frame"]), "{claim}");
        let below = [("association", "observation"), ("inference", "association")]
            .into_iter()
            .find(|(layer, _)| claim["layer"] == *layer);
        let supports = claim["rests_on"].as_array().unwrap();
        assert_eq!(supports.is_empty(), below.is_none(), "{claim}");
        assert!(
            supports
                .iter()
                .all(|id| claims.iter().any(|other| other["id"] == *id && other["layer"] == below.unwrap().1)),
            "{claim}"
        );
    }
}

/// The last revision of each event that alerted.
fn alerts(records: &[Value]) -> Vec<&Value> {
    records.iter().filter(|record| !record["end_s"].is_null() && record["alert"] == true).collect()
}

fn titles(records: &[Value]) -> Vec<&str> {
    alerts(records).iter().map(|record| record["title"].as_str().unwrap()).collect()
}

fn asserts(record: &Value, id: &str) -> bool {
    record["claims"].as_array().unwrap().iter().any(|claim| claim["id"] == id && claim["standing"] == "asserted")
}

#[test]
fn a_parcel_is_left_stays_through_a_change_of_light_and_is_taken() {
    let site = Site::new();
    site.film(38, |time| {
        let stage = if time < 30.5 { delivery(time) } else { Stage::yard() };
        with_visit(stage, 27.0, time).dimmed(if time < 15.0 { 1.0 } else { 0.6 })
    });
    let rules = "[rules.note]\nrun = ['sh', '-c', 'cat >> noted']\nzones = ['front_door']\nkinds = ['person']\n\
        [rules.lock]\nrun = ['sh', '-c', 'cat >> locked']\ninference = 'parcel_taken'\nirreversible = true\n";
    let records = site.watch(&format!("{rules}{PORCH}{ZONE}"));
    assert_eq!(titles(&records), ["Package left at the front door", "Package taken at the front door"]);
    let [left, taken] = alerts(&records)[..] else { unreachable!() };
    assert_eq!(left["description"], "A person in a dark top arrived at the front door, left a package and went away.");
    assert!(asserts(left, "parcel_left") && !asserts(left, "parcel_taken") && asserts(taken, "parcel_taken"));
    assert_eq!(records.iter().filter(|record| record["notify"] == true).count(), 2);

    assert_eq!(parse(&fs::read(site.path("noted")).unwrap()).len(), 2, "a rule runs once for each event");
    assert!(!site.path("locked").exists(), "an irreversible rule waits");
    let confirm = |event: &Value| {
        site.run(&["events", "confirm", event["id"].as_str().unwrap(), "lock", "--config", "site.toml"])
    };
    assert!(text(&confirm(left).stderr).contains("holds no action") && confirm(taken).status.success());
    assert!(text(&confirm(taken).stderr).contains("confirmed already"));
    assert_eq!(parse(&fs::read(site.path("locked")).unwrap()), std::slice::from_ref(taken));
}

#[test]
fn reversed_frames_tell_the_reversed_story() {
    let site = Site::new();
    site.film(12, |time| delivery(9.0 - time));
    assert_eq!(titles(&site.watch(PORCH)), ["Package taken"]);
    for (from, to, told) in [([40, 400], [730, 400], "left to right."), ([730, 400], [40, 400], "right to left.")] {
        site.film(8, |time| on_the_way(time, [1.0, 6.0], from, to).into_iter().fold(Stage::yard(), Stage::with_walker));
        let records = site.watch(PORCH);
        assert!(
            matches!(alerts(&records)[..], [only] if only["description"].as_str().unwrap().ends_with(told)),
            "{records:?}"
        );
    }
}

#[test]
fn parked_cars_take_no_part_when_the_camera_turns_to_infrared() {
    let site = Site::new();
    // She passes in front of the parked van, by day and again by night.
    site.film(28, |time| {
        let passing = on_the_way(time % 18.0, [1.0, 5.0], [520, 200], [800, 200]);
        let stage = passing.into_iter().fold(Stage::yard(), Stage::with_walker);
        if (12.0..26.0).contains(&time) { stage.infrared() } else { stage }
    });
    let records = site.watch(PORCH);
    let [day, night] = alerts(&records)[..] else { panic!("{:?}", titles(&records)) };
    assert_eq!([&day["kinds"], &night["kinds"]], [&json!(["person"]); 2]);
    assert!(!night["description"].as_str().unwrap().contains("top"), "infrared has no colours: {night}");
}

#[test]
fn a_repeated_frame_is_one_piece_of_evidence() {
    let site = Site::new();
    site.film(12, |_| Stage::yard().with_walker(DOOR));
    let records = site.watch(PORCH);
    let [event] = alerts(&records)[..] else { panic!("{records:?}") };
    assert!(
        event["kinds"] == json!(["person"]) && records[0]["at_s"] == 0.0,
        "a subject in view at the start is found"
    );
    assert!(event["claims"].as_array().unwrap().iter().all(|claim| claim["layer"] != "inference"), "{event}");

    // A count needs two frames, and copies of one are not two.
    site.film(6, |_| Stage::yard().with_walker(DOOR).with_walker([150, 420]));
    let records = site.watch(PORCH);
    let claims = records.last().unwrap()["claims"].as_array().unwrap();
    let count = claims.iter().find(|claim| claim["id"].as_str().unwrap().starts_with("person.count"));
    assert_eq!(count.map(|claim| &claim["standing"]), Some(&json!("unproven")));

    Stage::yard().with_walker(DOOR).0.save(site.path("door.png")).unwrap();
    let trail = &site.records(&["check", "door.png", "door.png", "door.png"])[0]["trail"];
    assert!(trail["frames"].as_array().unwrap().len() == 1 && trail["looks"] == 1);
}

#[test]
fn a_covered_lens_raises_one_notice_and_names_nothing() {
    let site = Site::new();
    let covered = Stage::yard().covered().0;
    site.film(
        45,
        |time| if time < 2.0 || (20.0..22.0).contains(&time) { Stage::yard() } else { Stage(covered.clone()) },
    );
    let records = site.watch(PORCH);
    assert_eq!(titles(&records), ["Camera view lost suddenly"]);
    assert!(records.iter().all(|record| record["kinds"] == json!([])), "{records:?}");
    let notices: Vec<&Value> = records.iter().filter(|record| record["notify"] == true).collect();
    assert!(
        matches!(notices[..], [only] if only["at_s"].as_f64() < Some(5.0) && only["verdict"] == "abstained"),
        "{notices:?}"
    );
}

#[test]
fn a_coiled_hose_is_nothing_when_a_light_comes_on() {
    let site = Site::new();
    for night in [0.01, 0.15] {
        site.film(20, |time| {
            Stage::yard().with_hose(STEP).dimmed(if (4.0..15.0).contains(&time) { 0.7 } else { night })
        });
        assert_eq!(titles(&site.watch(PORCH)), [] as [&str; 0]);
    }
}

#[test]
fn a_kind_of_the_users_own_is_held_against_the_quiet_view() {
    let site = Site::new();
    let config = format!("[kinds.ball]\nquestion = 'Is there a red ball?'\ntitle = 'Ball on the path'\n{PORCH}");
    site.film(16, |time| if time < 2.0 { Stage::yard() } else { Stage::yard().with_ball(STEP) });
    let records = site.watch(&config);
    let [event] = alerts(&records)[..] else { panic!("{records:?}") };
    assert_eq!(
        [&event["kinds"], &event["uncalibrated"], &event["title"]],
        [&json!(["ball"]), &json!(["ball"]), &json!("Ball on the path")]
    );

    site.film(12, |time| with_visit(Stage::yard().with_ball(STEP), 1.0, time));
    assert_eq!(
        alerts(&site.watch(&config)).iter().map(|event| &event["kinds"]).collect::<Vec<_>>(),
        [&json!(["person"])]
    );
}

#[test]
fn a_fall_has_no_zone_but_its_own_and_outlasts_a_lost_view() {
    let site = Site::new();
    site.film(30, |time| match time {
        ..4.0 => on_the_way(time, [0.0, 4.0], DOOR, [150, 420]).into_iter().fold(Stage::yard(), Stage::with_walker),
        10.0..22.0 => Stage::yard().dimmed(0.0),
        _ => Stage::yard().with_fallen([150, 420]),
    });
    let records = site.watch(&format!("{PORCH}{ZONE}"));
    assert_eq!(titles(&records), ["Person lying down"]);
    let sounded = records.iter().filter(|record| record["notify"] == true).map(|record| &record["severity"]);
    assert_eq!(sounded.collect::<Vec<_>>(), ["notice", "urgent"]);
    assert!(records.iter().all(|record| !record["description"].to_string().contains("went away")));
}

#[test]
fn masks_hide_a_subject_and_zones_wait_for_their_dwell_time() {
    let site = Site::new();
    site.film(10, |time| with_visit(Stage::yard(), 0.0, time + 1.0));
    assert_eq!(
        site.watch(&format!("{PORCH}masks = [[[0.4, 0.3], [1, 0.3], [1, 0.75], [0.4, 0.75]]]")),
        [] as [Value; 0]
    );
    for (dwell_s, alerted) in [(1, true), (5, false)] {
        let records = site.watch(&format!("{PORCH}alert_zones = ['front_door']\n{ZONE}dwell_s = {dwell_s}"));
        assert!(records[0]["kinds"] == json!(["person"]) && records[0]["alert"] == false);
        assert_eq!(records.last().unwrap()["alert"], alerted);
    }
}

impl Site {
    /// Writes `clip.avi`, with `stage` giving the frame at each time in seconds.
    pub fn film(&self, seconds: u32, stage: impl Fn(f32) -> Stage) {
        const RATE: u32 = 5;
        let frames = tempfile::tempdir().unwrap();
        for index in 0..seconds * RATE {
            stage(index as f32 / RATE as f32).0.save(frames.path().join(format!("{index}.jpg"))).unwrap();
        }
        let caps = format!("image/jpeg,width=768,height=576,framerate={RATE}/1");
        let encode = "jpegdec ! videoconvert ! video/x-raw,format=I420 ! jpegenc quality=92 ! avimux";
        watchpost_capture::testing::render(
            &format!("multifilesrc location=\"{}/%d.jpg\" caps={caps} ! {encode}", frames.path().display()),
            &self.path("clip.avi"),
        );
    }
}
