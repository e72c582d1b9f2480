use super::*;
use crate::validation::Standard;
use crate::validation::tests::after;

const SAMPLE: &str = "data = 'events'
sensitivity = 0.25

[alerts]
kinds = ['person', 'gate_open']
severity = { person = 'info' }

[cameras.porch]
source = 'rtsp://admin:s3cret@127.0.0.1/main'
sensitivity = 1
alert_zones = ['front_door']
zones.front_door.points = [[0, 0], [1, 0], [1, 1]]

[cameras.yard]
source = 'yard.mp4'

[kinds.gate_open]
question = 'Is the gate open?'
cameras = ['yard']

[rules.call]
run = ['./call']
inference = 'fall'
irreversible = true
";

fn summary(text: &str) -> String {
    let config = Config::parse(text, Path::new("/site")).unwrap();
    format!("{:?} {:?} {:?} {:?}", config.data, config.policy(), config.questions(), config.cameras(&[]).unwrap())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = summary(SAMPLE);
    for part in [
        "/site/events",
        "sensitivity: 1.0",
        "sensitivity: 0.25",
        "at the front door",
        "own_kinds: []",
        "own_kinds: [Own(\"gate_open\")]",
    ] {
        assert!(clean.contains(part) && !clean.contains("s3cret"), "{part} in {clean}");
    }
    let saved =
        SAMPLE.replace('\n', "\r\n").replace("person", "Person").replace("info", "INFO").replace("'fall", "'Fall");
    assert_eq!(summary(&format!("\u{feff}{saved}")), clean);
}

#[test]
fn a_mistake_is_named_with_its_line_and_without_a_password() {
    for (right, wrong, expected) in [
        ("sensitivity = 1", "sensitivty = 1", "line 10: unknown field `sensitivty`; did you mean `sensitivity`?"),
        ("0.25", "25", "line 2: 25 is not from 0 to 1"),
        ("'person'", "'people'", "line 5: there is no kind \"people\"; choose from fire, fall, person"),
        ("'person'", "'persno'", "line 5: there is no kind \"persno\"; did you mean `person`?"),
        ("/main'", "/main", "line 9: "),
        ("[cameras.porch]\nsource", "[cameras]\na_porch", "line 9: invalid type"),
        (
            "[cameras.porch]",
            "[cameras]\na = 'http://cam/?pwd=x s3cret'\n[cameras.porch]",
            "line 9: invalid type: a string",
        ),
        ("['front_door']", "['door']", "line 11: there is no zone \"door\"; choose from front_door"),
        ("[1, 1]]", "[640, 480]]", "line 12: 640 is not from 0 to 1"),
        ("['yard']", "['garden']", "line 19: there is no camera \"garden\""),
        ("[kinds.gate_open]", "[kinds.dog]", "line 18: there may be 16 kinds"),
        ("inference = 'fall'", "", "line 22: an irreversible rule must rest on an inference"),
        ("'fall'", "'theft'", "line 23: there is no inference \"theft\""),
    ] {
        let message = Config::parse(&SAMPLE.replace(right, wrong), Path::new("")).err().unwrap().to_string();
        assert!(message.starts_with(expected) && !message.contains("s3cret"), "{message}");
    }
}

#[test]
fn a_fall_is_urgent_and_held_wherever_it_is_and_however_quiet_people_are() {
    let policy = Config::parse(SAMPLE, Path::new("")).unwrap().policy();
    let findings = after(Standard::InView, &[&[(Kind::Person, 3.0), (Kind::Fall, 3.0), (Kind::Vehicle, 3.0)]]);
    assert_eq!(
        policy.alerting(findings.ledger(), &[]),
        [(Kind::Fall, Severity::Urgent), (Kind::Person, Severity::Info)]
    );
    assert_eq!(policy.alerting(findings.ledger(), &["front_door".into()]), [(Kind::Fall, Severity::Urgent)]);
    assert_eq!(policy.rules[0].grounds("porch", findings.ledger()).unwrap(), ["lying", "fall"]);

    let mut uncalibrated = crate::validation::Findings::new(Default::default());
    let sightings = [Kind::Person, Kind::Fall].map(|kind| crate::validation::tests::sighting(kind, 5.0, 0));
    uncalibrated.add(&sightings, &[], Standard::InView);
    assert!(
        uncalibrated.ledger().asserts(Kind::Fall) && policy.rules[0].grounds("porch", uncalibrated.ledger()).is_none()
    );
}

#[test]
fn sources_with_one_name_are_told_apart() {
    let cameras = Config::default().cameras(&["a/door.mp4".into(), "b/door.mp4".into()]).unwrap();
    assert_eq!([&cameras[0].view.name, &cameras[1].view.name], ["door", "door-2"]);
}

#[test]
fn the_starter_is_sound_with_every_example_switched_on() {
    let text = starter(&["rtsp://a:it's \"x\"@cam/1".into()]).unwrap();
    let examples = text.lines().map(|line| {
        line.strip_prefix("# ")
            .filter(|line| line.starts_with('[') || line.contains(" = ") && !line.contains("Any"))
            .unwrap_or(line)
    });
    let config = Config::parse(&examples.collect::<Vec<_>>().join("\n"), Path::new("")).unwrap();
    assert_eq!(config.camera_names(), ["camera1", "porch"]);
    let findings = after(
        Standard::InView,
        &[&[(Kind::Person, 3.0), (Kind::Fire, 3.0), (Kind::Vehicle, 3.0), (Kind::Animal, 3.0)]],
    );
    assert_eq!(
        config.policy().alerting(findings.ledger(), &[]),
        [(Kind::Fire, Severity::Urgent), (Kind::Person, Severity::Notice)]
    );
    assert_eq!(
        format!("{:#}", config.cameras(&[]).unwrap_err()),
        "the config's cameras.porch.password: the variable PORCH_PASSWORD is not set"
    );
}

#[test]
fn saving_shapes_changes_nothing_else_and_never_breaks_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("site.toml");
    std::fs::write(&path, format!("\u{feff}{SAMPLE}").replace('\n', " # note\r\n")).unwrap();
    let (config, shape) = (Config::read(&path).unwrap(), [[0.0, 0.0], [0.1, 0.0], [0.1, 0.7]]);
    let save = |zones| {
        config.save_shapes(
            "porch",
            &serde_json::from_value(serde_json::json!({ "masks": [shape], "zones": zones })).unwrap(),
        )
    };
    assert!(format!("{:#}", save(serde_json::json!({})).unwrap_err()).contains("there is no zone \"front_door\""));
    let view = save(serde_json::json!({ "front_door": shape, "a.b \"c\"": shape })).unwrap();
    let (text, again) = (std::fs::read_to_string(&path).unwrap(), Config::read(&path).unwrap());
    assert!(view.zones.len() == 2 && format!("{view:?}") == format!("{:?}", again.view("porch", true)));
    assert!(text.matches("# note").count() == SAMPLE.lines().count() && again.policy() == config.policy(), "{text}");
}

#[test]
fn a_route_or_an_analyzer_that_cannot_work_is_refused() {
    let sound = "[analyzers.far]\napi = 'gemini'\nmodel = 'm'\n[cameras.gate]\nsource = 'a.mp4'\nanalyzer = 'far'\n";
    assert!(Config::parse(sound, Path::new("")).unwrap().routes().all(|route| route.blur_heads));
    assert!(Config::parse(&sound.replace("'gemini'", "'Gemini'\ndetail = 'High'"), Path::new("")).is_ok());
    for (right, wrong, expected) in [
        ("'gemini'", "'gemnii'", "line 2: there is no api \"gemnii\"; did you mean `gemini`?"),
        ("'gemini'", "'command'", "a command needs `run`"),
        ("'gemini'", "'gemini-cli'\nkey = 'k'", "a command has no `url` or `key`"),
        ("'m'", "'m'\nrun = ['x']", "`run` and `env` are for a command"),
        ("'m'", "'m'\nlogprobs = true", "`logprobs` needs"),
        ("'m'", "'m'\nmonthly_cap_usd = 5", "only with both `usd_per_million_input`"),
        ("'m'", "'m'\ncalibration = 'smolvlm2-500m'", "it needs logprobs = true"),
        ("'m'", "'m'\ncalibration = 'x'", "choose from smolvlm2-500m, smolvlm2-500m-4bit, smolvlm-256m"),
        ("analyzers.far", "analyzers.local", "give this analyzer another name"),
        ("'far'", "'fra'", "line 6: there is no analyzer \"fra\"; did you mean `far`?"),
        ("'far'", "'far'\nbackup = 'far'", "line 7: this is the camera's `analyzer` already"),
        ("analyzer =", "backup =", "the local model needs no `backup`"),
        ("'far'", "'far'\ndeadline_s = 0", "a deadline must be above 0"),
    ] {
        let error = Config::parse(&sound.replace(right, wrong), Path::new("")).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
