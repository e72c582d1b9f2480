//! The topics, and the entities that Home Assistant discovers on them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::link::Post;
use crate::message::Message;
use crate::record::Change;
use crate::{Station, plain_id};

/// The event types beside the kinds. Only a revision that sounds has a kind's, so an automation on one runs once.
const NOTICE: &str = "camera_notice";
const UPDATE: &str = "quiet_update";
/// Home Assistant drops an event whose type it was not told of.
const OTHER: &str = "other_kind";

pub struct Topics {
    /// Also the client's id.
    pub node: String,
    root: String,
    prefix: String,
}

impl Topics {
    pub fn new(station: &Station, discovery_prefix: &str) -> Self {
        let id = plain_id(&station.id);
        Self { node: format!("watchpost_{id}"), root: format!("watchpost/{id}"), prefix: discovery_prefix.into() }
    }

    pub fn status(&self, status: &str) -> Post {
        Post::retained(format!("{}/status", self.root), status)
    }

    pub fn of(&self, camera: &str, leaf: &str) -> String {
        self.under(&plain_id(camera), leaf)
    }

    fn under(&self, key: &str, leaf: &str) -> String {
        format!("{}/{key}/{leaf}", self.root)
    }

    fn config(&self, component: &str, key: &str) -> String {
        format!("{}/{component}/{}/{key}/config", self.prefix, self.node)
    }

    pub fn home_assistant(&self) -> String {
        format!("{}/status", self.prefix)
    }

    /// The broker's copies of this box's own configs show which cameras it used to have.
    pub fn subscriptions(&self) -> [String; 3] {
        [self.home_assistant(), self.under("+", "armed/set"), self.config("+", "+")]
    }

    /// If `topic` is the config of a camera that is gone, what removes it and its states.
    pub fn removal(&self, topic: &str, station: &Station) -> Vec<Post> {
        let level = |from_end| topic.rsplit('/').nth(from_end);
        let key = level(1).filter(|key| level(3).is_some_and(|component| topic == self.config(component, key)));
        let Some(key) = key.filter(|key| station.cameras.iter().all(|camera| plain_id(camera) != *key)) else {
            return Vec::new();
        };
        let states = ["about", "health", "armed"].map(|leaf| self.under(key, leaf));
        [topic.into()].into_iter().chain(states).map(|topic| Post::retained(topic, "")).collect()
    }

    fn device_id(&self, camera: &str) -> String {
        format!("{}_{}", self.node, plain_id(camera))
    }

    /// Names go only into fields that Home Assistant does not read as templates.
    pub fn discovery(&self, camera: &str, station: &Station) -> Vec<Post> {
        let (topic, device_id) = (|leaf| self.of(camera, leaf), self.device_id(camera));
        let event_types: BTreeSet<&str> =
            station.kinds.iter().map(String::as_str).chain([NOTICE, UPDATE, OTHER]).collect();
        let event = json!({ "name": "Alert", "state_topic": topic("event"), "event_types": event_types });
        let image = json!({
            "name": "Picture", "image_topic": topic("image"), "content_type": "image/jpeg",
            "json_attributes_topic": topic("about"),
        });
        let sensor = json!({
            "name": "Last event", "state_topic": topic("last"), "value_template": "{{ value_json.title or 'Nothing' }}",
            "json_attributes_topic": topic("last"), "icon": "mdi:cctv",
        });
        let health = json!({
            "name": "Health", "state_topic": topic("health"), "device_class": "problem",
            "payload_on": "unhealthy", "payload_off": "healthy", "entity_category": "diagnostic",
        });
        let switch = json!({
            "name": "Armed", "state_topic": topic("armed"), "command_topic": topic("armed/set"),
            "icon": "mdi:shield-home",
        });
        let config = |(component, mut entity): (&str, Value)| {
            entity["unique_id"] = format!("{device_id}_{component}").into();
            entity["availability_topic"] = self.status("").topic.into();
            entity["qos"] = 1.into();
            entity["origin"] = json!({ "name": "watchpost", "sw_version": env!("CARGO_PKG_VERSION") });
            entity["device"] = json!({
                "identifiers": [device_id], "name": format!("{} {camera}", station.name), "manufacturer": "watchpost",
            });
            Post::retained(self.config(component, &plain_id(camera)), entity.to_string())
        };
        // The blueprint finds the picture by this, whatever its entity has been renamed to.
        let about = Post::retained(topic("about"), json!({ "watchpost_device": device_id }).to_string());
        let entities =
            [("event", event), ("image", image), ("sensor", sensor), ("binary_sensor", health), ("switch", switch)];
        entities.into_iter().map(config).chain([about]).collect()
    }

    /// `pictured` says that the camera's image shows this event.
    pub fn event(&self, message: &Message, station: &Station, pictured: bool) -> Post {
        let camera = &message.news.record.camera;
        let mut payload = json!(message);
        payload["event_type"] = match &message.news.kind {
            _ if message.news.change != Change::Alert => UPDATE,
            Some(kind) if station.kinds.contains(kind) => kind,
            Some(_) => OTHER,
            None => NOTICE,
        }
        .into();
        payload["picture_device"] = json!(pictured.then(|| self.device_id(camera)));
        Post::passing(self.of(camera, "event"), payload.to_string())
    }
}
