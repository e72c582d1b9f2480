use std::fs;

use serde_json::json;

use crate::{Site, parse, sample, text};

#[test]
fn each_still_gets_its_own_record_in_order() {
    let site = Site::new();
    image::RgbImage::new(640, 480).save(site.path("black.png")).unwrap();
    let records = site.records(&["check", "--each", &sample("messi5.jpg"), &sample("fruits.jpg"), "black.png"]);
    assert_eq!(site.stored(), records);
    let [person, fruit, black] = &records[..] else { panic!("{records:?}") };
    assert_eq!([&person["kinds"], &person["alert"]], [&json!(["person"]), &json!(true)]);
    assert_eq!([&fruit["kinds"], &fruit["alert"], &fruit["title"]], [&json!([]), &json!(false), &json!(null)]);
    assert_eq!([&black["verdict"], &black["reason"]], ["abstained", "the picture is too dark to read"]);
    assert_eq!([&black["trail"]["tokens"]["input"], &fruit["trail"]["tokens"]["visual"]], [0, 5 * 64]);

    let frame = &person["trail"]["frames"][0];
    assert_eq!(frame["original_size"], json!([548, 342]));
    assert_eq!(
        frame["views"][1]["transforms"][2],
        json!({ "op": "resize", "width": 512, "height": 512, "filter": "lanczos3" })
    );
}

#[test]
fn several_stills_are_one_event() {
    let records = Site::new().records(&["check", &sample("squirrel_cls.jpg"), &sample("messi5.jpg")]);
    let [record] = &records[..] else { panic!("{records:?}") };
    assert!([json!(["person", "wildlife"]), json!(["person", "animal"])].contains(&record["kinds"]), "{record}");
    assert_eq!(record["trail"]["frames"].as_array().unwrap().len(), 2);
}

#[test]
fn a_bad_still_does_not_stop_the_others() {
    let site = Site::new();
    fs::copy(sample("fruits.jpg"), site.path("misnamed.png")).unwrap();
    let output = site.run(&["check", "--each", "--json", "absent.jpg", "misnamed.png"]);
    assert!(!output.status.success() && text(&output.stderr).contains("absent.jpg: no such file"));
    assert_eq!(parse(&output.stdout)[0]["camera"], "misnamed");
}

#[test]
fn ask_prints_the_models_own_words() {
    let output = Site::new().run(&["ask", "--image", &sample("squirrel_cls.jpg"), "What animal is this?"]);
    assert!(text(&output.stdout).to_lowercase().contains("squirrel"), "{output:?}");
}

#[test]
fn the_installed_model_is_listed_and_sound() {
    let site = Site::new();
    let listed = &site.records(&["models", "list"])[0];
    assert_eq!([&listed["name"], &listed["state"]], ["smolvlm2-500m", "installed"]);
    let model = &site.records(&["models", "verify", "smolvlm2-500m"])[0]["model"];
    // A pack is the same on every machine, and the catalog's calibration was fitted to this one.
    assert_eq!(model["weights_sha256"], "2c8f9c48fcaad66d44b11d69dbdd311435ffc1cb7a4552c18eb56a1cdf2421bd");
    assert_eq!(model["projector_sha256"], "5037f8584010c2b8a72fd265f4e2c37c12ae163e1a31423a0dbbdf85c0541435");
}
