//! Follows the objects that Frigate tracks, fetches their pictures, and writes descriptions back.

mod api;
mod follower;
mod sightings;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use api::Api;
use follower::{Follower, Shared};

use crate::{Error, Mqtt, Secret};

/// Its place in the config.
const NAME: &str = "frigate";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// `http(s)://host:port`, Frigate's own address.
    pub url: Secret,
    /// For its authenticated port. Overrides the address's.
    pub username: Option<String>,
    /// Overrides the address's.
    pub password: Option<Secret>,
    /// Frigate's, which is `frigate` unless it was changed there.
    pub topic_prefix: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sighting {
    /// Frigate's event id.
    pub id: String,
    pub camera: String,
    pub ended: bool,
}

/// Logs in, if there is a login, and asks for the version.
pub fn check(settings: &Settings) -> Result<(), Error> {
    follower::prefix(settings).and_then(|_| Api::new(settings)?.check()).map_err(|fault| fault.at(NAME))
}

/// Dropping it ends its connection and its thread, without waiting for either.
pub struct Frigate {
    api: Api,
    shared: Arc<Shared>,
}

impl Frigate {
    /// Does not wait for any network. `note` hears when the broker or Frigate goes down or comes back.
    pub fn start(
        mqtt: &Mqtt,
        settings: &Settings,
        station_id: &str,
        cameras: Vec<String>,
        note: Arc<dyn Fn(&str) + Send + Sync>,
    ) -> Result<Self, Error> {
        let api = Api::new(settings).map_err(|fault| fault.at(NAME))?;
        Ok(Self { api, shared: Follower::spawn(mqtt, settings, station_id, cameras, note)? })
    }

    /// An event is given when its object is confirmed and has moved, and again when it ends. If both are waiting, only
    /// the ending is given.
    pub fn next(&self, timeout: Duration) -> Option<Sighting> {
        self.shared.next(timeout)
    }

    /// The broker is connected, and Frigate has not said there that it is down.
    pub fn is_up(&self) -> bool {
        self.shared.connected.load(Ordering::Relaxed) && !self.shared.absent.load(Ordering::Relaxed)
    }

    /// The whole frame, with no box, timestamp or crop, as JPEG, PNG or WebP.
    pub fn snapshot(&self, id: &str) -> Result<Vec<u8>, Error> {
        self.api.snapshot(id).map_err(|fault| fault.at(NAME))
    }

    /// Replaces the event's description.
    pub fn describe(&self, id: &str, description: &str) -> Result<(), Error> {
        self.api.describe(id, description).map_err(|fault| fault.at(NAME))
    }
}

impl Drop for Frigate {
    fn drop(&mut self) {
        self.shared.bell.close(Instant::now());
    }
}

/// Frigate's look like `1718000000.123456-abc123`. One that passes cannot leave its place in a path.
fn is_event_id(id: &str) -> bool {
    id.len() <= 64
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
}
