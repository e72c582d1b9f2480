//! Each API, when all goes well and when it does not.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use super::stand_in::{KEY, PERSON, StandIn, Turn};
use super::{PRICES, assert_abstains, claim, hosted, sent_views, tool};
use crate::{Site, text};

const APIS: [&str; 4] = ["openai", "ollama", "gemini", "anthropic"];

#[test]
fn every_api_gives_the_same_alert_and_its_bill() {
    let site = Site::new();
    for (api, header) in APIS.into_iter().zip(["authorization", "authorization", "x-goog-api-key", "x-api-key"]) {
        let stand_in = StandIn::start(&[PERSON]);
        let declared = "region = 'europe-west4'\nretention = 'none, by contract'";
        site.route(&format!("{}{PRICES}\n{declared}", hosted(api, &stand_in)), "analyzer = 'far'");
        // There is no such model, so the local one is never loaded.
        let ((records, _), exchanges) = (site.check_gate(1, &["--model", "absent"]), stand_in.exchanges());
        let (record, far, count) = (&records[0], &records[0]["trail"]["remotes"]["far"], exchanges.len());
        assert!(record["alert"] == true && record["kinds"] == json!(["person"]), "{record}");
        assert!(
            claim(record, "person")["calibrated"] == false && claim(record, "person")["signal"]["analyzer"] == "far"
        );
        assert_eq!(sent_views(record)[0]["citations"]["person"]["backing"], "detector");

        assert!(
            exchanges.iter().all(|each| each.api() == api && each.headers[header].to_str().unwrap().ends_with(KEY))
        );
        assert_eq!([&far["requests"], &far["retries"], &json!(sent_views(record).len())], [count, 0, count]);
        let visual = if api == "gemini" { 258 * count } else { 0 };
        assert_eq!(far["tokens"], json!({ "visual": visual, "input": 1000 * count, "output": 100 * count }));
        assert!((record["trail"]["cost_usd"].as_f64().unwrap() - 0.002 * count as f64).abs() < 1e-9);
        assert_eq!(far["endpoint"], stand_in.url.trim_start_matches("http://"));
        let facts = ["reported_model", "declared_region", "declared_retention", "detail"].map(|name| &far[name]);
        assert_eq!(facts, ["seer-001", "europe-west4", "none, by contract", "low"]);
        assert_eq!(far["reported_region"], json!((api == "anthropic").then_some("us")));
    }
}

#[test]
fn a_reply_that_is_of_no_use_abstains() {
    let site = Site::new();
    for api in APIS {
        let mut cases = vec![
            (Turn::CutOff, "cut off"),
            (Turn::Says(r#"{"person": {"answer": "yes", "fra"#), "cut off"),
            (Turn::Says(""), "empty"),
            (Turn::Says("Yes, there is a burglar."), "not the JSON"),
            (Turn::NotJson, "not the JSON"),
            (Turn::Status(401), "check its `key`"),
            (Turn::Status(400), "status 400"),
        ];
        cases.extend((api != "ollama").then_some((Turn::Refusal, "refused")));
        let stand_in = StandIn::start(&cases.iter().map(|case| case.0).collect::<Vec<_>>());
        site.route(&(hosted(api, &stand_in) + PRICES), "analyzer = 'far'");
        let (records, notes) = site.check_gate(cases.len(), &["--detector", "none"]);
        records.iter().zip(&cases).for_each(|(record, (_, reason))| assert_abstains(record, reason));
        assert_eq!(
            [records.len(), stand_in.exchanges().len(), sent_views(&records[0]).len()],
            [cases.len(), cases.len(), 1]
        );
        assert_eq!([&records[0]["trail"]["cost_usd"], &records[5]["trail"]["cost_usd"]], [0.002, 0.0]);
        assert!(notes.contains("(hidden) has done something wrong"), "{notes}");
    }
}

#[test]
fn a_passing_fault_is_tried_again_after_the_pause_that_was_asked_for() {
    let site = Site::new();
    for api in ["gemini", "anthropic"] {
        let faults = [500, 503, 529, 502].map(Turn::Status);
        let stand_in = StandIn::start(&[&faults[..], &[Turn::RateLimit(2), PERSON]].concat());
        site.route(&hosted(api, &stand_in), "analyzer = 'far'");
        let ((records, _), exchanges) = (site.check_gate(2, &["--detector", "none"]), stand_in.exchanges());
        assert_abstains(&records[0], "status 529");
        let far = &records[1]["trail"]["remotes"]["far"];
        assert!(records[1]["alert"] == true && far["cost_usd"].is_null());
        assert_eq!([&far["retries"], &far["rate_limits"], &json!(far["errors"].as_object().unwrap().len())], [2, 1, 2]);
        assert!(exchanges[5].time - exchanges[4].time >= Duration::from_secs(2));
    }
}

#[test]
fn neither_a_stall_nor_a_long_pause_outlasts_the_deadline() {
    let site = Site::new();
    for api in ["gemini", "anthropic"] {
        let stand_in = StandIn::start(&[Turn::Stall, Turn::RateLimit(3000), PERSON]);
        site.route(&(hosted(api, &stand_in) + PRICES), "analyzer = 'far'\ndeadline_s = 3");
        let (records, _) = site.check_gate(3, &["--detector", "none"]);
        for (record, reason) in records.iter().zip(["by the deadline", "status 429", "asked for a pause"]) {
            assert_abstains(record, reason);
        }
        assert_eq!([stand_in.exchanges().len(), sent_views(&records[2]).len()], [2, 0]);
        // The provider may bill for what it never answered.
        let stalled = &records[0]["trail"]["remotes"]["far"];
        assert!(stalled["unmetered"] == 1 && stalled["cost_usd"].as_f64() > Some(0.02), "{stalled}");
    }
}

#[test]
#[ignore = "needs the providers' SDKs; run scripts/test-heavy"]
fn requests_and_the_stand_ins_replies_fit_the_official_sdks() {
    let (site, mut exchanges) = (Site::new(), Vec::new());
    for api in APIS {
        let stand_in = StandIn::start(&[Turn::Refusal, Turn::CutOff, PERSON]);
        site.route(&hosted(api, &stand_in), "analyzer = 'far'");
        site.check_gate(3, &["--detector", "none"]);
        let each = stand_in.exchanges().into_iter().take(3);
        exchanges.extend(each.map(|each| json!({ "api": api, "request": each.body, "reply": each.reply })));
    }
    fs::write(site.path("exchanges.json"), Value::from(exchanges).to_string()).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/remote/sdk_types.py");
    let output = Command::new(tool("bin/python")).arg(script).arg(site.path("exchanges.json")).output().unwrap();
    assert_eq!(text(&output.stdout), "12 exchanges fit\n", "{}", text(&output.stderr));
}
