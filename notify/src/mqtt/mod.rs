//! The MQTT sink: events out, arming in, and Home Assistant kept up to date.

mod audience;
mod link;
mod topics;

use std::collections::BTreeMap;
use std::sync::Mutex;

use audience::Audience;
pub use link::{Broker, topic_prefix};
use link::{Link, Post};
use rumqttc::Publish;
use serde_json::json;
use topics::Topics;

use crate::error::Fault;
use crate::lock;
use crate::message::Message;
use crate::outbox::Entry;
use crate::record::Change;
use crate::worker::Worker;

/// A broker hangs up on a packet over its limit, so a picture that keeps failing must not hold back its alert.
const PICTURE_TRIES: u32 = 2;

/// By camera.
pub type Health = Mutex<BTreeMap<String, bool>>;

struct Publisher<'a> {
    worker: Worker,
    topics: Topics,
    health: &'a Health,
    audience: Audience,
    /// The states that this connection has published, by topic.
    published: BTreeMap<String, &'static str>,
    /// Each camera's latest event. Words and pictures are not retained, since a broker would never let them expire.
    latest: BTreeMap<String, Entry>,
    picture_failures: u32,
}

pub fn run(broker: Broker, worker: Worker, health: &Health) {
    let mut publisher = Publisher {
        topics: Topics::new(&worker.station, &broker.discovery_prefix),
        worker,
        health,
        audience: Audience::default(),
        published: BTreeMap::new(),
        latest: BTreeMap::new(),
        picture_failures: 0,
    };
    while let Err(fault) = publisher.serve(&broker) {
        // Looking at the queue clears it of what has gone stale.
        publisher.worker.next();
        if !publisher.worker.retry_after(fault) {
            return;
        }
    }
}

impl Publisher<'_> {
    /// One connection, until it fails or the notifier closes.
    fn serve(&mut self, broker: &Broker) -> Result<(), Fault> {
        let mut link = broker.connect(&self.topics.node, Some(&self.topics.status("offline")), &self.worker.bell)?;
        self.audience.reconnected();
        link.subscribe(self.topics.subscriptions())?;
        self.announce(&mut link)?;
        loop {
            // Read first, so that a record sent just before the close is not left behind.
            let closing = self.worker.bell.is_closing();
            while let Some(message) = link.receive()? {
                self.heed(&message, &mut link)?;
            }
            self.publish_states(&mut link)?;
            if let Some((number, entry)) = self.worker.next() {
                self.deliver(&entry, &mut link)?;
                self.audience.published(&entry);
                self.worker.done(number);
                continue;
            }
            self.worker.succeeded();
            if closing {
                link.publish([self.topics.status("offline")])?;
                return link.disconnect();
            }
            self.worker.bell.wait();
        }
    }

    fn announce(&mut self, link: &mut Link) -> Result<(), Fault> {
        let station = &self.worker.station;
        link.publish(station.cameras.iter().flat_map(|camera| self.topics.discovery(camera, station)))?;
        self.published.clear();
        self.publish_states(link)?;
        link.publish([self.topics.status("online")])
    }

    fn publish_states(&mut self, link: &mut Link) -> Result<(), Fault> {
        let mut posts = Vec::new();
        for camera in &self.worker.station.cameras {
            let armed = if self.worker.host.is_armed(camera) { "ON" } else { "OFF" };
            let health = match lock(self.health).get(camera) {
                Some(true) => "healthy",
                Some(false) => "unhealthy",
                // Home Assistant's word for unknown. It replaces what the last run left.
                None => "None",
            };
            for (leaf, state) in [("armed", armed), ("health", health)] {
                let topic = self.topics.of(camera, leaf);
                if self.published.insert(topic.clone(), state) != Some(state) {
                    posts.push(Post::retained(topic, state));
                }
            }
        }
        link.publish(posts)
    }

    fn heed(&mut self, message: &Publish, link: &mut Link) -> Result<(), Fault> {
        let station = &self.worker.station;
        // The flag marks what the broker kept from some earlier time. A command among it would act at each reconnect.
        if message.retain {
            return link.publish(self.topics.removal(&message.topic, station));
        }
        let is_status = message.topic == self.topics.home_assistant();
        let commanded = station.cameras.iter().find(|camera| message.topic == self.topics.of(camera, "armed/set"));
        match (&*message.payload.trim_ascii().to_ascii_lowercase(), commanded) {
            (b"on", Some(camera)) => self.worker.host.set_armed(camera, true),
            (b"off", Some(camera)) => self.worker.host.set_armed(camera, false),
            (b"offline", _) if is_status => self.audience.left(),
            (b"online", _) if is_status => self.welcome(link)?,
            _ => {}
        }
        Ok(())
    }

    /// Home Assistant has started, and knows nothing.
    fn welcome(&mut self, link: &mut Link) -> Result<(), Fault> {
        self.announce(link)?;
        let latest = self.latest.clone();
        self.audience.unheard.retain(|entry| !entry.is_stale());
        while let Some(entry) = self.audience.unheard.front().cloned() {
            self.deliver(&entry, link)?;
            self.audience.unheard.pop_front();
        }
        self.audience.came();
        latest.values().try_for_each(|entry| self.show(entry, link).map(drop))
    }

    fn deliver(&mut self, entry: &Entry, link: &mut Link) -> Result<(), Fault> {
        let (pictured, station) = (self.show(entry, link)?, &self.worker.station);
        if entry.news.change != Change::Log {
            link.publish([self.topics.event(&Message::new(&entry.news, entry.age(), station), station, pictured)])?;
        }
        self.picture_failures = 0;
        Ok(())
    }

    /// Sets the camera's image and sensor. True if there was a picture.
    fn show(&mut self, entry: &Entry, link: &mut Link) -> Result<bool, Fault> {
        let record = &entry.news.record;
        let wanted = entry.news.change != Change::Log && self.picture_failures < PICTURE_TRIES;
        let picture = wanted.then(|| self.worker.host.picture(&record.id)).flatten();
        let pictured = picture.is_some();
        let image = picture.map(|picture| Post::passing(self.topics.of(&record.camera, "image"), picture));
        link.publish(image).inspect_err(|_| self.picture_failures += 1)?;
        link.publish([Post::passing(self.topics.of(&record.camera, "last"), json!(entry.news).to_string())])?;
        if self.worker.station.cameras.contains(&record.camera) {
            self.latest.insert(record.camera.clone(), entry.clone());
        }
        Ok(pictured)
    }
}
