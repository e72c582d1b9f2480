//! Remote analyzers, against stand-ins and real servers on loopback.

mod commands;
mod providers;
mod routing;
mod servers;
mod stand_in;

use std::fs;

use serde_json::Value;
use stand_in::{KEY, StandIn};

use crate::{Site, parse, sample, schema, text};

const PRICES: &str = "usd_per_million_input = 1\nusd_per_million_output = 10";

/// The table of an analyzer called `far`.
fn hosted(api: &str, stand_in: &StandIn) -> String {
    format!("api = '{api}'\nmodel = 'seer'\nurl = '{}'\nkey = '{KEY}'\n", stand_in.url)
}

/// One of what scripts/test-heavy installs.
fn tool(path: &str) -> String {
    let path = format!("{}/target/remote/{path}", env!("CARGO_MANIFEST_DIR"));
    assert!(fs::exists(&path).unwrap(), "scripts/test-heavy installs {path}");
    path
}

impl Site {
    /// Writes a config with the analyzer `far` and the camera `gate`.
    fn route(&self, far: &str, gate: &str) {
        let config = format!("[analyzers.far]\n{far}\n[cameras.gate]\nsource = 'walk.avi'\n{gate}\n");
        fs::write(self.path("site.toml"), config).unwrap();
    }

    /// The records and the notes of a run with that config, in neither of which the key may be.
    fn routed(&self, arguments: &[&str]) -> (Vec<Value>, String) {
        let mut command = self.command(arguments);
        let output = command.args(["--config", "site.toml", "--json"]).env("STRAY_API_KEY", "stray").output().unwrap();
        let notes = text(&output.stderr);
        assert!(output.status.success() && !notes.contains(KEY) && !text(&output.stdout).contains(KEY), "{notes}");
        let records = parse(&output.stdout);
        records.iter().for_each(schema::validate);
        (records, notes.into())
    }

    /// Checks a picture of a footballer this many `times`.
    fn check_gate(&self, times: usize, options: &[&str]) -> (Vec<Value>, String) {
        let picture = sample("messi5.jpg");
        self.routed(&[&["check", "--each", "--camera", "gate"], options, &vec![&*picture; times]].concat())
    }
}

fn claim<'a>(record: &'a Value, id: &str) -> &'a Value {
    let found = record["claims"].as_array().unwrap().iter().find(|claim| claim["id"] == id);
    found.unwrap_or_else(|| panic!("there is no claim {id} in {record}"))
}

/// Those of the record's first frame that were sent away.
fn sent_views(record: &Value) -> Vec<&Value> {
    record["trail"]["frames"][0]["views"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|view| view["shown_to"] == "remote")
        .collect()
}

#[track_caller]
fn assert_abstains(record: &Value, reason: &str) {
    assert!(record["verdict"] == "abstained" && record["alert"] == false, "{reason}: {record}");
    assert!(record["reason"].as_str().unwrap().contains(reason), "{reason}: {}", record["reason"]);
}
