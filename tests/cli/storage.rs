//! What is kept of an event, through kills and a full disk, and what is never kept.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::process::Command;
use std::time::Duration;

use image::RgbImage;
use serde_json::{Value, json};

use crate::watch::excerpt;
use crate::{Site, parse, sample, text};

const MASKED: &str = "[cameras.gate]\nsource = 'walk.avi'\nmasks = [[[0, 0], [1, 0], [1, 0.2], [0, 0.2]]]\n";

fn is_masked(picture: &RgbImage) -> bool {
    let is_grey = |y| (0..picture.width()).all(|x| picture[(x, y)].0.iter().all(|level| level.abs_diff(130) < 8));
    is_grey(picture.height() / 10) && !is_grey(picture.height() / 2)
}

#[test]
fn an_event_is_kept_masked_and_replays_exactly() {
    let site = Site::new();
    excerpt(&site, "vtest.avi", 30, "walk.avi");
    fs::write(site.path("site.toml"), format!("storage.key = {{ file = 'key' }}\n{MASKED}")).unwrap();
    fs::write(site.path("key"), format!("{}\r\n", "3f".repeat(32))).unwrap();
    let run = |arguments: &[&str]| site.records(&[arguments, &["--config", "site.toml"]].concat());
    let records = run(&["watch"]);
    let id = records[0]["id"].as_str().unwrap();
    assert_eq!(
        [run(&["events", "export"]), run(&["events", "show", &id[28..], "--save", "out"])],
        [records.clone(), records.clone()]
    );

    let saved = |ending| site.path(&format!("out/{}.{ending}", &id[28..]));
    let mut clip =
        watchpost_capture::Video::open(&saved("mp4").to_str().unwrap().parse().unwrap(), Default::default()).unwrap();
    let frame = watchpost::evidence::encode::jpeg(&clip.next_frame().unwrap().unwrap().picture(), 640).unwrap();
    for picture in [image::open(saved("jpg")), image::load_from_memory(&frame)] {
        assert!(is_masked(&picture.unwrap().into_rgb8()));
    }
    let views = run(&["events", "replay", id, "--save", "views"]);
    assert!(
        !views.is_empty()
            && views.iter().all(|view| view["same"] == true && view["recorded"]["margins"]["person"].is_f64()),
        "{views:?}"
    );
    assert_eq!(fs::read_dir(site.path("views")).unwrap().count(), views.len());
    assert!(text(&site.run(&["events", "replay", id]).stderr).contains("the media is encrypted"));

    assert_eq!(run(&["events", "label", id, "Wrong", "--note", "a ghost"])[0]["label"], "wrong");
    assert_eq!(run(&["events", "list", "--label", "wrong", "--kind", "person", "--since", "1h"])[0]["note"], "a ghost");
    assert_eq!(
        [run(&["events", "purge", "--all"]), run(&["events", "purge", id])].concat(),
        [json!({ "deleted": 0, "kept": 1 }), json!({ "deleted": 1, "kept": 0 })]
    );
    assert!(
        fs::read_dir(site.path("data/media"))
            .unwrap()
            .all(|folder| fs::read_dir(folder.unwrap().path()).unwrap().count() == 0)
    );
}

#[test]
fn a_hundred_kills_lose_nothing_that_was_announced_and_leave_nothing_open() {
    let site = Site::new();
    RgbImage::new(64, 48).save(site.path("dark.png")).unwrap();
    // Dark stills are recorded as fast as the disk allows, and the clip keeps an event open.
    let (stills, clip) = ([&["check", "--each", "--json"][..], &["dark.png"; 2000]].concat(), sample("vtest.avi"));
    let mut announced = Vec::new();
    for kill in 0..100u64 {
        let mut running = if kill % 20 == 0 { site.spawn(&["watch", "--json", &clip]) } else { site.spawn(&stills) };
        let (mut output, mut printed) = (running.0.stdout.take().unwrap(), vec![0]);
        output.read_exact(&mut printed).unwrap();
        let rest = std::thread::spawn(move || output.read_to_end(&mut printed).map(|_| printed).unwrap());
        std::thread::sleep(Duration::from_micros(kill * 7919 % 30_011));
        drop(running);
        let printed = rest.join().unwrap();
        announced.extend(printed.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(<[u8]>::to_vec));
    }
    let exported = site.run(&["events", "export"]).stdout;
    let stored: BTreeSet<&[u8]> = exported.split(|&byte| byte == b'\n').collect();
    // The last line may have been cut off.
    assert!(announced.iter().all(|line| stored.range(&line[..]..).next().is_some_and(|whole| whole.starts_with(line))));
    let events = site.records(&["events", "list", "--limit", "100000"]);
    assert!(events.len() >= 100 && events.iter().all(|event| event["open"] == false));
    assert_eq!(parse(&exported).iter().filter(|record| record["interrupted"] == true).count(), 5);
}

#[test]
#[ignore = "scripts/test-heavy runs it"]
fn on_a_full_disk_the_oldest_media_goes_and_alerts_go_on() {
    let site = Site::new();
    excerpt(&site, "vtest.avi", 20, "walk.avi");
    let script = r#"
        set -e; mkdir data; mount -t tmpfs -o size=24m none data
        fill() { cat /dev/zero >> data/junk 2>/dev/null || true; }
        watch() { "$0" watch walk.avi --data data --json > "$1"; find data/media -type f | wc -l; }
        watch roomy; fill; watch evicting; rm -r data/media/*; fill; watch on-ballast
        rm -rf data/media/* data/ballast; fill; watch hopeless
        rm data/junk; "$0" events export --data data > stored"#;
    let mut unshared = Command::new("unshare");
    let output = unshared
        .args(["-rm", "sh", "-c", script, env!("CARGO_BIN_EXE_watchpost")])
        .current_dir(&site.folder)
        .output()
        .unwrap();
    assert!(output.status.success() && text(&output.stderr).contains("alerts go on"), "{output:?}");
    let files: Vec<usize> = text(&output.stdout).lines().map(|count| count.trim().parse().unwrap()).collect();
    assert!(files[0] >= 3 && files[1] < files[0], "{files:?}");
    let read = |name| parse(&fs::read(site.path(name)).unwrap());
    let stored: Vec<Value> = read("stored");
    for (run, kept) in [("roomy", true), ("evicting", true), ("on-ballast", true), ("hopeless", false)] {
        assert!(
            read(run)[0]["alert"] == true && read(run).iter().all(|record| stored.contains(record) == kept),
            "{run}"
        );
    }
}
