//! Joins the station to MQTT, webhooks and ntfy.

use std::sync::Arc;

use anyhow::Result;
use watchpost_notify::{self as notify, Host, Notifier};

use super::{Note, Outlet};
use crate::station::{Condition, Station};
use crate::store::Class;

struct Link {
    station: Arc<Station>,
    note: Note,
}

impl Host for Link {
    fn picture(&self, event_id: &str) -> Option<Vec<u8>> {
        self.station.store.media(event_id, Class::Thumbnail, None).ok().flatten()
    }

    fn is_armed(&self, camera: &str) -> bool {
        self.station.hushes.is_armed(camera)
    }

    fn set_armed(&self, camera: &str, armed: bool) {
        self.station.set_armed(camera, armed).unwrap_or_else(|error| self.note(&format!("{error:#}")));
    }

    fn note(&self, message: &str) {
        (self.note)(message);
    }
}

impl Outlet {
    /// Also sends to the sinks in the config.
    pub fn with_sinks(mut self) -> Result<Self> {
        let Station { config, store, .. } = &*self.station;
        let station = notify::Station {
            id: store.station()?,
            name: config.name().into(),
            cameras: self.station.names().map(String::from).collect(),
            kinds: config.kinds().map(|kind| kind.to_string()).collect(),
        };
        let link = Link { station: self.station.clone(), note: self.note.clone() };
        self.notifier = Some(Notifier::start(&config.sinks()?, station, store.folder(), Arc::new(link))?)
            .filter(Notifier::has_sinks);
        Ok(self)
    }

    pub(super) fn notify(&self, json: &str) {
        let _span = tracing::debug_span!("notify").entered();
        if let Some(Err(error)) = self.notifier.as_ref().map(|notifier| notifier.send(json)) {
            (self.note)(&error.to_string());
        }
    }

    /// For an event that has ended, once the notifier has had every revision.
    pub(super) fn settle(&self, id: &str) -> Result<()> {
        match &self.notifier {
            Some(notifier) if !notifier.could_lose(id) => self.station.store.note_sent(id),
            _ => Ok(()),
        }
    }

    /// The outbox ignores the revisions that it has had. A run with no sink leaves them for one that has.
    pub(super) fn send_unsent(&self) -> Result<()> {
        let store = &self.station.store;
        let unsent = if self.notifier.is_some() { store.unsent()? } else { Vec::new() };
        let send = |id: &String| {
            store.revisions(id)?.iter().for_each(|json| self.notify(json));
            self.settle(id)
        };
        // A store that cannot be written must not hold back the later ones.
        unsent.iter().map(send).fold(Ok(()), Result::and)
    }

    /// Tells the sinks of any change in a camera's health or arming.
    pub fn refresh(&self) {
        let Some(notifier) = &self.notifier else { return };
        for name in self.station.names() {
            match self.station.camera(name).map(|camera| camera.condition) {
                None | Some(Condition::Connecting) => {}
                Some(condition) => notifier.set_health(name, condition == Condition::Watching),
            }
        }
        notifier.refresh_arming();
    }
}
