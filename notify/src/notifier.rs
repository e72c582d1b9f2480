//! Starts the sinks, hands them records, and stops them.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::error::Fault;
use crate::http::{Endpoint, Format};
use crate::mqtt::{self, Broker, Health};
use crate::outbox::Outbox;
use crate::record::{Change, Record};
use crate::worker::{Bell, Worker};
use crate::{Error, Host, Settings, Station, lock};

const FLUSH_TIME: Duration = Duration::from_secs(3);
const FAREWELL_TIME: Duration = Duration::from_secs(1);

enum Sink {
    Mqtt(Broker),
    Http(Endpoint),
}

impl Sink {
    /// Each under its name in the config.
    fn all(settings: &Settings) -> Vec<(String, Result<Self, Error>)> {
        let http = |format, url, token| Endpoint::new(format, url, token).map(Self::Http);
        let mqtt = settings.mqtt.iter().map(|mqtt| ("mqtt".into(), Broker::new(mqtt).map(Self::Mqtt)));
        let webhooks = (settings.webhooks.iter())
            .map(|hook| (format!("webhooks.{}", hook.name), http(Format::Webhook, &hook.url, hook.token.as_ref())));
        let ntfy = (settings.ntfy.iter())
            .map(|ntfy| (format!("ntfy.{}", ntfy.name), http(Format::Ntfy, &ntfy.url, ntfy.token.as_ref())));
        let mut sinks = Vec::new();
        for (name, mut sink) in mqtt.chain(webhooks).chain(ntfy) {
            if sinks.iter().any(|(other, _)| *other == name) {
                sink = Err(Fault::new("two sinks have this name", "rename one"));
            }
            sinks.push((name.clone(), sink.map_err(|fault| fault.at(&name))));
        }
        sinks
    }

    fn changes(&self) -> &'static [Change] {
        use Change::*;
        match self {
            Self::Mqtt(_) => &[Alert, Update, Correction, End, Log],
            Self::Http(Endpoint { format: Format::Webhook, .. }) => &[Alert, Update, Correction, End],
            Self::Http(Endpoint { format: Format::Ntfy, .. }) => &[Alert, Update, Correction],
        }
    }
}

/// Logs in to the broker, under an id of its own, and connects to each HTTP sink. It sends no alert.
pub fn check(settings: &Settings) -> Vec<(String, Result<(), Error>)> {
    let check = |(name, sink): (String, Result<Sink, Error>)| {
        let result = sink.and_then(|sink| {
            match sink {
                Sink::Mqtt(broker) => broker.check(),
                Sink::Http(endpoint) => endpoint.target.check(),
            }
            .map_err(|fault| fault.at(&name))
        });
        (name, result)
    };
    Sink::all(settings).into_iter().map(check).collect()
}

/// Dropping it sends what it can for a few seconds. The rest waits for the next start.
pub struct Notifier {
    /// None with no sink.
    outbox: Option<Arc<Outbox>>,
    bells: Vec<Arc<Bell>>,
    mqtt_bell: Option<Arc<Bell>>,
    health: Arc<Health>,
    /// Each worker holds a sender, so this is cut off when the last one stops. A join could not time out.
    stopped: Mutex<mpsc::Receiver<()>>,
}

impl Notifier {
    /// Does not wait for any network. With no sink it creates no file, thread or connection.
    pub fn start(
        settings: &Settings,
        station: Station,
        data_folder: &Path,
        host: Arc<dyn Host>,
    ) -> Result<Self, Error> {
        let sinks = Sink::all(settings).into_iter().map(|(name, sink)| Ok((name, sink?)));
        let sinks = sinks.collect::<Result<Vec<_>, Error>>()?;
        let (running, stopped) = mpsc::channel();
        let (health, stopped) = (Arc::default(), Mutex::new(stopped));
        let mut notifier = Self { outbox: None, bells: Vec::new(), mqtt_bell: None, health, stopped };
        if sinks.is_empty() {
            return Ok(notifier);
        }
        let routes = sinks.iter().map(|(name, sink)| (name.clone(), sink.changes())).collect();
        let (outbox, station) = (Arc::new(Outbox::open(data_folder, routes, host.clone())?), Arc::new(station));
        notifier.outbox = Some(outbox.clone());
        for (name, sink) in sinks {
            let worker = Worker::new(name.clone(), station.clone(), host.clone(), outbox.clone());
            notifier.bells.push(worker.bell.clone());
            if matches!(sink, Sink::Mqtt(_)) {
                notifier.mqtt_bell = Some(worker.bell.clone());
            }
            let (running, health) = (running.clone(), notifier.health.clone());
            let work = move || {
                match sink {
                    Sink::Mqtt(broker) => mqtt::run(broker, worker, &health),
                    Sink::Http(endpoint) => endpoint.run(worker),
                }
                drop(running);
            };
            thread::Builder::new().name("notify".into()).spawn(work).map_err(|cause| Fault::thread(cause).at(&name))?;
        }
        Ok(notifier)
    }

    /// Takes every revision of every record, in order, and ignores one that it has had before. It returns once the
    /// messages are on the disk. If the disk fails they go out from memory, and the host gets a note.
    pub fn send(&self, record_json: &str) -> Result<(), Error> {
        if let Some(outbox) = &self.outbox {
            outbox.add(Record::parse(record_json)?);
            self.bells.iter().for_each(|bell| bell.ring());
        }
        Ok(())
    }

    pub fn has_sinks(&self) -> bool {
        self.outbox.is_some()
    }

    /// Whether a restart would lose a message of this event, because the disk did not take it.
    pub fn could_lose(&self, event_id: &str) -> bool {
        self.outbox.as_ref().is_some_and(|outbox| outbox.could_lose(event_id))
    }

    pub fn set_health(&self, camera: &str, healthy: bool) {
        if let Some(bell) = &self.mqtt_bell {
            lock(&self.health).insert(camera.into(), healthy);
            bell.ring();
        }
    }

    /// Asks the host again which cameras are armed, and publishes any change.
    pub fn refresh_arming(&self) {
        if let Some(bell) = &self.mqtt_bell {
            bell.ring();
        }
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        let Some(outbox) = &self.outbox else { return };
        let deadline = Instant::now() + FLUSH_TIME;
        self.bells.iter().for_each(|bell| bell.close(deadline));
        let _ = lock(&self.stopped).recv_timeout(FLUSH_TIME + FAREWELL_TIME);
        outbox.close();
    }
}
