//! The thread that listens to Frigate on the broker.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use rumqttc::Publish;

use super::sightings::Sightings;
use super::{NAME, Settings, Sighting};
use crate::error::Fault;
use crate::mqtt::{Broker, topic_prefix};
use crate::worker::{Bell, Outage};
use crate::{Error, Mqtt, lock, plain_id};

pub fn prefix(settings: &Settings) -> Result<&str, Fault> {
    topic_prefix(settings.topic_prefix.as_deref().unwrap_or("frigate"))
        .ok_or_else(|| Fault::new("its `topic_prefix` is not a topic", "use Frigate's, with no + or #"))
}

#[derive(Default)]
pub struct Shared {
    pub bell: Arc<Bell>,
    pub connected: AtomicBool,
    /// Outlasts a connection, since Frigate says `online` again whenever it is back.
    pub absent: AtomicBool,
    sightings: Mutex<Sightings>,
    arrival: Condvar,
}

impl Shared {
    pub fn next(&self, timeout: Duration) -> Option<Sighting> {
        let waited = self.arrival.wait_timeout_while(lock(&self.sightings), timeout, |all| all.waiting.is_empty());
        waited.unwrap_or_else(PoisonError::into_inner).0.waiting.pop_front()
    }
}

pub struct Follower {
    broker: Broker,
    client_id: String,
    events_topic: String,
    available_topic: String,
    cameras: Vec<String>,
    note: Arc<dyn Fn(&str) + Send + Sync>,
    shared: Arc<Shared>,
}

impl Follower {
    pub fn spawn(
        mqtt: &Mqtt,
        settings: &Settings,
        station_id: &str,
        cameras: Vec<String>,
        note: Arc<dyn Fn(&str) + Send + Sync>,
    ) -> Result<Arc<Shared>, Error> {
        let (prefix, shared) = (prefix(settings).map_err(|fault| fault.at(NAME))?, Arc::<Shared>::default());
        let follower = Self {
            broker: Broker::new(mqtt).map_err(|fault| fault.at("mqtt"))?,
            // A broker would throw out the notifier if this had the same id.
            client_id: format!("watchpost-frigate_{}", plain_id(station_id)),
            events_topic: format!("{prefix}/events"),
            available_topic: format!("{prefix}/available"),
            cameras,
            note,
            shared: shared.clone(),
        };
        let spawned = thread::Builder::new().name(NAME.into()).spawn(move || follower.run());
        spawned.map(|_| shared).map_err(|cause| Fault::thread(cause).at(NAME))
    }

    fn run(&self) {
        let (bell, mut outage) = (&self.shared.bell, Outage::default());
        while !bell.is_closing() {
            let Err(fault) = self.serve(&mut outage) else { return };
            self.shared.connected.store(false, Ordering::Relaxed);
            let (pause, is_new) = outage.extend(&fault);
            if is_new && !bell.is_closing() {
                (self.note)(&format!("{}; Frigate's events are missed until it is back", fault.at("mqtt")));
            }
            bell.pause(pause);
        }
    }

    /// One connection, until it fails or is no longer wanted.
    fn serve(&self, outage: &mut Outage) -> Result<(), Fault> {
        let bell = &self.shared.bell;
        let mut link = self.broker.connect(&self.client_id, None, bell)?;
        link.subscribe([self.available_topic.clone(), self.events_topic.clone()])?;
        self.shared.connected.store(true, Ordering::Relaxed);
        if outage.end() {
            (self.note)("mqtt: listening for Frigate's events again");
        }
        while !bell.is_closing() {
            match link.receive()? {
                Some(message) => self.heed(&message),
                None => bell.wait(),
            }
        }
        link.disconnect()
    }

    fn heed(&self, message: &Publish) {
        if message.topic == self.available_topic {
            self.set_absent(matches!(message.payload.trim_ascii(), b"offline" | b"stopped"));
        } else if !message.retain {
            // A retained event is from some earlier time, and would come again at each reconnect.
            lock(&self.shared.sightings).read(&message.payload, &self.cameras);
            self.shared.arrival.notify_all();
        }
    }

    fn set_absent(&self, absent: bool) {
        match (self.shared.absent.swap(absent, Ordering::Relaxed), absent) {
            (false, true) => {
                let fault = Fault::new("it has stopped or left the broker", "start it, or see its own log");
                (self.note)(&fault.at(NAME).to_string());
            }
            (true, false) => (self.note)(&format!("{NAME}: it is working again")),
            _ => {}
        }
    }
}
