//! Renders the blueprint's templates on what the box really publishes.

use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};
use tempfile::tempdir;
use yaml_rust2::{Yaml, YamlLoader};

use crate::broker::{Broker, json};
use crate::{mqtt, record, start, story};

/// What the phone is sent, if anything. `images` stands for Home Assistant's image entities.
fn notification(payload: &Value, images: &Value, cameras: &[&str]) -> Option<Value> {
    let blueprint = YamlLoader::load_from_str(include_str!("../../blueprint.yaml")).unwrap().remove(0);
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    // Home Assistant turns what a template prints back into a value.
    jinja.set_formatter(|out, _, value| Ok(write!(out, "{}", json!(value))?));
    let render = |template: &Yaml, context: &Value| -> Value {
        serde_json::from_str(&jinja.render_str(template.as_str().unwrap(), context).unwrap()).unwrap()
    };
    let news = render(&blueprint["variables"]["news"], &json!({ "trigger": { "payload_json": payload } }));
    let context = json!({
        "news": news, "cameras": cameras, "boxes": ["garage"], "break_silence": true, "states": { "image": images },
    });
    let part = |key: &str| render(&blueprint["actions"][0][key], &context);
    (render(&blueprint["conditions"][0]["value_template"], &context) == true)
        .then(|| json!({ "title": part("title"), "message": part("message"), "data": part("data") }))
}

#[test]
fn one_notification_is_updated_quietly_and_sounds_when_it_escalates() {
    let (broker, folder) = (Broker::start(), tempdir().unwrap());
    let listener = broker.listen("listener");
    let (notifier, _) = start(&mqtt(&broker.url()), folder.path());
    let about = listener.until_status("online").into_iter().find(|message| message.topic.ends_with("/about")).unwrap();
    let images = json!([
        { "entity_id": "image.other", "attributes": {} },
        { "entity_id": "image.renamed", "attributes": json(&about) },
    ]);
    story("a").iter().for_each(|record| notifier.send(record).unwrap());
    let events = [(); 5].map(|()| listener.next_event());
    let shown: Vec<Value> = events.iter().filter_map(|event| notification(event, &images, &[])).collect();

    let data = |key: &str| shown.iter().map(|shown| shown["data"][key].clone()).collect::<Vec<_>>();
    assert_eq!(data("tag"), ["a"; 4]);
    assert_eq!(data("image"), ["/api/image_proxy/image.renamed"; 4]);
    assert_eq!(data("alert_once"), [false, true, false, true]);
    assert_eq!(data("channel"), ["watchpost notice", "watchpost updates", "alarm_stream", "watchpost updates"]);
    assert_eq!(data("push")[1], json!({ "sound": "none", "interruption-level": "passive" }));
    assert_eq!(data("push")[2]["sound"]["critical"], 1);
    assert_eq!(shown[3]["message"], "door (garage): Correction: no dog after all.");
    assert_eq!(notification(&events[0], &images, &["yard"]), None);

    notifier.send(&record("b", 1, json!({ "camera": "{{ x }}<b>" }))).unwrap();
    let odd = notification(&listener.next_event(), &images, &["{{ x }}<b>"]).unwrap();
    assert_eq!(odd["message"], "{{ x }}‹b> (garage): A person came.");
    assert_eq!(odd["data"].get("image"), None);
}
