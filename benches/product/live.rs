//! From a subject's first pixels leaving an RTSP camera to the alert on stdout.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::Value;
use watchpost_capture::testing::RtspServer;

use crate::footage::Film;
use crate::process::{Process, watchpost};
use crate::{quantile, scratch};

/// An alert later than this is not for that entrance, whose delay is then infinite.
const LOST_S: f64 = 10.0;

/// `cameras` are films, with the times of their entrances.
fn measure(cameras: &[(PathBuf, Vec<f32>)]) {
    let servers: Vec<_> = cameras.iter().map(|(film, _)| RtspServer::replay(film)).collect();
    let sources =
        servers.iter().enumerate().map(|(index, (server, _))| format!("cameras.{index}.source = '{}'\n", server.url()));
    let config = scratch("cameras.toml");
    std::fs::write(&config, sources.collect::<String>()).unwrap();
    let mut watch =
        Process::start(watchpost(&["watch", "--json", "--config", config.to_str().unwrap()], true), Stdio::piped());
    let (lines, (sender, printed)) = (BufReader::new(watch.0.stdout.take().unwrap()).lines(), mpsc::channel());
    std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send((Instant::now(), line))));

    let began: Vec<Instant> = servers.iter().map(|(_, began)| began.recv().unwrap()).collect();
    let last = cameras.iter().flat_map(|(_, entrances)| entrances).copied().fold(0.0, f32::max);
    std::thread::sleep(Duration::from_secs_f64(f64::from(last) + LOST_S));
    let mut events = BTreeSet::new();
    let alerts: Vec<(Instant, Value)> = printed
        .try_iter()
        .map(|(time, line)| (time, serde_json::from_str::<Value>(&line).unwrap()))
        .filter(|(_, record)| {
            record["alert"] == true && record["kinds"][0].is_string() && events.insert(record["id"].to_string())
        })
        .collect();

    let (mut delays, mut work) = (Vec::new(), Vec::new());
    for (index, (_, entrances)) in cameras.iter().enumerate() {
        for &entrance in entrances {
            let (entered, camera) = (began[index] + Duration::from_secs_f32(entrance), index.to_string());
            let own = alerts.iter().filter(|(_, record)| record["camera"] == camera);
            let mut later =
                own.filter_map(|(time, record)| Some((time.checked_duration_since(entered)?.as_secs_f64(), record)));
            match later.find(|&(delay, _)| delay < LOST_S) {
                Some((delay, record)) => {
                    delays.push(delay);
                    work.push(record["trail"]["operations"].as_f64().unwrap() / 1e9);
                }
                None => delays.push(f64::INFINITY),
            }
        }
    }
    println!("{} alerts, peak {} MiB; delays {delays:.2?}", alerts.len(), watch.peak_mib().unwrap());
    for (name, share) in [("p50", 0.5), ("p95", 0.95), ("most", 1.0)] {
        println!("{name:5}{:6.2} s{:6.0} Gop", quantile(&delays, share), quantile(&work, share));
    }
}

/// Twenty crossings, or the films in `FILMS`, given as `FILE.mkv@SECONDS,...` and played one at a time.
pub fn one_camera() {
    if let Ok(films) = std::env::var("FILMS") {
        for (film, entrance) in films.split(',').filter_map(|each| each.split_once('@')) {
            measure(&[(film.into(), vec![entrance.parse().unwrap()])]);
        }
        return;
    }
    // Far enough apart to be separate events. The odd period brings the walker in at every phase of the frames and the samples.
    let entrances: Vec<f32> = (0..20).map(|number| 6.0 + 16.23 * number as f32).collect();
    measure(&[(Film { seconds: 330, entrances: &entrances, ..Film::SUB_STREAM }.file("crossings"), entrances)]);
}

/// Four have an event at the same moment, and then the other four, twice over.
pub fn eight_cameras() {
    let camera = |seed: u32| {
        let entrances = [15.0, 45.0].map(|time| time + 15.0 * (seed % 2) as f32);
        let film = Film { seconds: 80, entrances: &entrances, seed: seed + seed / 2, ..Film::SUB_STREAM };
        (film.file(&format!("crowd-{seed}")), entrances.into())
    };
    measure(&(0..8).map(camera).collect::<Vec<_>>());
}
