//! What leaves the box, who answers, and what is believed.

use image::RgbImage;
use serde_json::{Value, json};
use watchpost_capture::testing::Clip;

use super::stand_in::{PERSON, StandIn, Turn};
use super::{PRICES, assert_abstains, claim, hosted, sent_views};
use crate::serve::Server;
use crate::stage::Stage;
use crate::watch::excerpt;
use crate::{Site, sample, wait_until};

#[test]
fn nothing_leaves_unless_a_camera_opts_in() {
    let (site, stand_in) = (Site::new(), StandIn::start(&[PERSON]));
    site.route(&hosted("gemini", &stand_in), "[cameras.yard]\nsource = 'yard.avi'\nanalyzer = 'far'");
    for records in [site.check_gate(1, &[]).0, site.routed(&["check", &sample("messi5.jpg")]).0] {
        assert!(records[0]["alert"] == true && records[0]["trail"]["remotes"] == json!({}));
    }
    assert_eq!(stand_in.exchanges().len(), 0);
}

/// The mean step between neighbouring pixels, in a part of the picture.
fn roughness(picture: &RgbImage, [left, top, right, bottom]: [u32; 4]) -> f32 {
    let steps =
        (top..bottom).flat_map(|y| (left..right).map(move |x| picture[(x, y)][1].abs_diff(picture[(x + 1, y)][1])));
    steps.map(f32::from).sum::<f32>() / ((right - left) * (bottom - top)) as f32
}

#[test]
fn masks_are_painted_and_heads_blurred_before_a_picture_leaves() {
    let site = Site::new();
    let [(blurred, record), (plain, _)] = ["", "blur_heads = false"].map(|setting| {
        let stand_in = StandIn::start(&[PERSON]);
        let mask = "masks = [[[0.8, 0], [1, 0], [1, 0.4], [0.8, 0.4]]]";
        site.route(&hosted("anthropic", &stand_in), &format!("analyzer = 'far'\n{mask}\n{setting}"));
        let record = site.check_gate(1, &[]).0.remove(0);
        (stand_in.exchanges()[0].picture(), record)
    });
    let (face, boots, crowd) = ([205, 80, 240, 120], [300, 260, 360, 300], [425, 8, 500, 110]);
    assert_eq!(plain.dimensions(), (512, 319));
    assert!(roughness(&plain, face) > 4.0 && roughness(&blurred, face) < 1.0);
    assert!(roughness(&blurred, boots) == roughness(&plain, boots) && roughness(&plain, crowd) < 0.1);
    let blurs = |view: &&Value| view["transforms"].as_array().unwrap().iter().any(|each| each["op"] == "blur");
    assert!(sent_views(&record).iter().all(blurs), "{record}");
}

#[test]
fn a_yes_that_the_detector_does_not_bear_out_is_no_alert() {
    let (site, stand_in) = (Site::new(), StandIn::start(&[Turn::Sees(&["person", "vehicle"])]));
    site.route(&hosted("gemini", &stand_in), "analyzer = 'far'");
    let (records, _) = site.routed(&["check", "--camera", "gate", &sample("fruits.jpg")]);
    assert_abstains(&records[0], "not sure enough of: person, vehicle");
    assert_eq!(sent_views(&records[0])[0]["citations"]["vehicle"]["backing"], "none");
}

#[test]
fn the_local_model_backs_up_a_refusal() {
    let (site, stand_in) = (Site::new(), StandIn::start(&[Turn::Refusal]));
    site.route(&hosted("anthropic", &stand_in), "analyzer = 'far'\nbackup = 'local'");
    let (records, notes) = site.check_gate(1, &[]);
    let (person, trail) = (claim(&records[0], "person"), &records[0]["trail"]);
    assert!(records[0]["alert"] == true && person["calibrated"] == true && person["signal"]["analyzer"] == "local");
    assert_eq!([&trail["model"]["name"], &trail["local_model"]["name"]], ["seer", "smolvlm2-500m"]);
    assert_eq!(trail["remotes"]["far"]["errors"], json!({ "it refused to answer": 1 }));
    assert!(notes.contains("analyzer far: it refused to answer"), "{notes}");
}

#[test]
fn a_primary_is_passed_over_after_an_outage_but_not_after_a_refusal() {
    let site = Site::new();
    let (far, other) = (StandIn::start(&[Turn::Refusal, Turn::Status(401)]), StandIn::start(&[PERSON]));
    let analyzers = format!("{}[analyzers.other]\n{}", hosted("anthropic", &far), hosted("gemini", &other));
    site.route(&analyzers, "analyzer = 'far'\nbackup = 'other'");
    let (records, _) = site.check_gate(3, &["--detector", "none"]);
    assert!(records.iter().all(|record| claim(record, "person")["signal"]["analyzer"] == "other"));
    assert_eq!(
        records.iter().map(|record| &record["trail"]["remotes"]["far"]["requests"]).collect::<Vec<_>>(),
        [1, 1, 0]
    );
}

#[test]
fn a_second_opinion_settles_only_what_was_unsure() {
    let site = Site::new();
    for (first, asked) in [(Turn::Doubts("person"), true), (PERSON, false)] {
        let (far, other) = (StandIn::start(&[first]), StandIn::start(&[Turn::Sees(&["person", "fire"])]));
        let analyzers = format!("{}[analyzers.other]\n{}", hosted("ollama", &far), hosted("gemini", &other));
        site.route(&analyzers, "analyzer = 'far'\nsecond_opinion = 'other'");
        let record = &site.check_gate(1, &[]).0[0];
        assert_eq!((&record["kinds"], !other.exchanges().is_empty()), (&json!(["person"]), asked));
        assert_eq!(claim(record, "person")["signal"]["analyzer"], if asked { "other" } else { "far" });
    }
}

#[test]
fn the_cap_holds_across_restarts_and_doctor_shows_it() {
    let (site, stand_in) = (Site::new(), StandIn::start(&[PERSON]));
    // A look at a still with no detector is five requests, at $0.002 each.
    let far = format!("{}{PRICES}\nmax_tokens = 100\nmonthly_cap_usd = 0.016", hosted("openai", &stand_in));
    site.route(&far, "analyzer = 'far'");
    let runs = [(); 3].map(|()| site.check_gate(1, &["--detector", "none"]).0.remove(0));
    assert_eq!(runs[0]["alert"], true);
    runs[1..].iter().for_each(|record| assert_abstains(record, "spending cap"));
    assert_eq!((stand_in.exchanges().len(), &runs[2]["trail"]["cost_usd"]), (6, &json!(0.0)));

    let report = crate::parse(&site.run(&["doctor", "--json", "--config", "site.toml", "--model", "absent"]).stdout);
    let detail = |check: &str| report.iter().find(|line| line["check"] == check).unwrap()["detail"].as_str().unwrap();
    assert!(detail("analyzer far").ends_with("it has cost $0.01 of this month's $0.02"), "{report:?}");
    assert!(detail("models").starts_with("no camera needs a local model") && stand_in.exchanges().len() == 6);
}

#[test]
fn a_clip_gives_records_of_one_schema_by_either_path() {
    let (site, stand_in) = (Site::new(), StandIn::start(&[PERSON]));
    excerpt(&site, "vtest.avi", 20, "walk.avi");
    for analyzer in ["local", "far"] {
        site.route(&hosted("gemini", &stand_in), &format!("analyzer = '{analyzer}'"));
        let last = site.routed(&["watch"]).0.pop().unwrap();
        assert!(last["kinds"] == json!(["person"]) && last["trail"]["analyzer"] == analyzer, "{last}");
    }
}

#[test]
fn unnamed_motion_is_blurred_and_a_yes_counts_only_against_a_no_for_the_quiet_view() {
    let (site, nothing, fire) = (Site::new(), Turn::Sees(&[]), Turn::Sees(&["fire"]));
    Clip::default().write(&site.path("ball.mkv"));
    std::fs::rename(site.path("ball.mkv"), site.path("walk.avi")).unwrap();
    // The turns are the first survey, the ball, and the quiet view.
    let [same, risen] = [fire, nothing].map(|quiet| {
        let stand_in = StandIn::start(&[nothing, fire, quiet]);
        site.route(&hosted("gemini", &stand_in), "analyzer = 'far'");
        site.routed(&["watch", "--detector", "none"]).0.remove(0)
    });
    assert!(same["kinds"] == json!([]) && claim(&same, "fire")["signal"]["margin"] == 5.0, "{same}");
    assert_eq!(risen["kinds"], json!(["fire"]), "{risen}");
    let frames = risen["trail"]["frames"].as_array().unwrap();
    let view = &frames.iter().find(|frame| frame["order"] == claim(&risen, "fire")["frame"]).unwrap()["views"][0];
    assert_eq!(view["citations"]["fire"]["backing"], "motion");
    assert_eq!(view["transforms"].as_array().unwrap().last().unwrap()["op"], "blur");
}

#[test]
fn someone_who_keeps_still_through_an_outage_is_found_after_it() {
    let site = Site::new();
    // There from the start, and then walking in and stopping.
    for arrives in [false, true] {
        let place = |time: f32| [if arrives { (200.0 * time).min(500.0) as i32 - 200 } else { 300 }, 420];
        site.film(20, |time| Stage::yard().with_walker(place(time)));
        std::fs::rename(site.path("clip.avi"), site.path("walk.avi")).unwrap();
        // An empty view is asked about first, and again as the quiet view.
        let empty = &[Turn::Sees(&[])][..usize::from(arrives)];
        let script = [empty, &[Turn::Refusal; 3], &[PERSON], empty].concat();
        let stand_in = StandIn::start(&script);
        site.route(&hosted("gemini", &stand_in), "analyzer = 'far'");
        let records = site.routed(&["watch"]).0;
        assert!(
            records.iter().any(|record| record["kinds"] == json!(["person"]) && record["at_s"].as_f64() > Some(5.0)),
            "{records:?}"
        );
        if !arrives {
            assert_abstains(&records[0], "refused");
        }
    }
}

#[test]
fn an_analyzer_that_keeps_failing_raises_one_notice_until_it_answers() {
    let (site, stand_in) = (Site::new(), StandIn::start(&[&[Turn::Refusal; 5][..], &[Turn::Sees(&[])]].concat()));
    site.film(70, |_| Stage::yard());
    std::fs::rename(site.path("clip.avi"), site.path("walk.avi")).unwrap();
    site.route(&hosted("gemini", &stand_in), "analyzer = 'far'");
    let records = site.routed(&["watch"]).0;
    let [raised, ended] = records.iter().filter(|record| record["alert"] == true).collect::<Vec<_>>()[..] else {
        panic!("{records:?}")
    };
    assert!(raised["title"] == "Analyzer gives no answers" && raised["notify"] == true && raised["kinds"] == json!([]));
    assert!(ended["id"] == raised["id"] && (60.0..68.0).contains(&ended["end_s"].as_f64().unwrap()), "{ended}");
}

#[test]
fn a_stalled_analyzer_does_not_hold_the_cores() {
    let (site, stand_in) = (Site::new(), StandIn::start(&[Turn::Stall]));
    excerpt(&site, "vtest.avi", 20, "walk.avi");
    site.route(&hosted("gemini", &stand_in), "analyzer = 'far'\ndeadline_s = 3600");
    let server = Server::start(&site, &["watch", "--config", "site.toml"]);
    wait_until("the first request", || stand_in.exchanges().pop());
    let chat = json!({ "messages": [{ "role": "user", "content": "Hi" }], "max_tokens": 1 });
    let request = server.agent.post(format!("{}/v1/chat/completions", server.url)).content_type("application/json");
    let request = request.config().timeout_global(Some(std::time::Duration::from_secs(120))).build();
    assert_eq!(request.send(chat.to_string()).unwrap().status(), 200);
}
