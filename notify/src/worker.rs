//! What every sink's thread needs: its queue, a way to sleep, and patience with an outage.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::error::Fault;
use crate::outbox::{Entry, Outbox};
use crate::{Host, Station, lock};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// Wakes one worker.
#[derive(Default)]
pub struct Bell {
    state: Mutex<Rung>,
    sound: Condvar,
}

#[derive(Default)]
struct Rung {
    rung: bool,
    deadline: Option<Instant>,
}

impl Bell {
    pub fn ring(&self) {
        lock(&self.state).rung = true;
        self.sound.notify_all();
    }

    /// The worker is to send what it can until `deadline`, and stop.
    pub fn close(&self, deadline: Instant) {
        lock(&self.state).deadline = Some(deadline);
        self.ring();
    }

    pub fn is_closing(&self) -> bool {
        lock(&self.state).deadline.is_some()
    }

    pub fn is_overdue(&self) -> bool {
        lock(&self.state).deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub fn wait(&self) {
        let waited = self.sound.wait_while(lock(&self.state), |state| !state.rung && state.deadline.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).rung = false;
    }

    /// Only closing cuts it short.
    pub fn pause(&self, time: Duration) {
        drop(self.sound.wait_timeout_while(lock(&self.state), time, |state| state.deadline.is_none()));
    }
}

/// During an outage, the next pause and the remedy that the user was last given.
#[derive(Default)]
pub struct Outage(Option<(Duration, &'static str)>);

impl Outage {
    /// How long to pause, and whether the user has yet to hear of this fault.
    pub fn extend(&mut self, fault: &Fault) -> (Duration, bool) {
        let (pause, told) = self.0.unwrap_or((FIRST_PAUSE, ""));
        self.0 = Some((LONGEST_PAUSE.min(pause * 2), fault.remedy));
        (pause, told != fault.remedy)
    }

    /// True if there was one.
    pub fn end(&mut self) -> bool {
        self.0.take().is_some()
    }
}

pub struct Worker {
    pub name: String,
    pub bell: Arc<Bell>,
    pub station: Arc<Station>,
    pub host: Arc<dyn Host>,
    outbox: Arc<Outbox>,
    outage: Outage,
}

impl Worker {
    pub fn new(name: String, station: Arc<Station>, host: Arc<dyn Host>, outbox: Arc<Outbox>) -> Self {
        Self { name, bell: Arc::default(), station, host, outbox, outage: Outage::default() }
    }

    pub fn next(&self) -> Option<(i64, Entry)> {
        if self.bell.is_overdue() { None } else { self.outbox.next(&self.name) }
    }

    pub fn done(&self, number: i64) {
        let missed = self.outbox.done(&self.name, number);
        if missed > 0 {
            self.host.note(&format!("{}: alerts that waited too long to be sent: {missed}", self.name));
        }
    }

    pub fn succeeded(&mut self) {
        if self.outage.end() {
            self.host.note(&format!("{}: it is working again", self.name));
        }
    }

    /// Notes the fault if it is a new one, and waits. False if it is time to stop instead.
    pub fn retry_after(&mut self, fault: Fault) -> bool {
        let (pause, is_new) = self.outage.extend(&fault);
        if is_new {
            self.host.note(&format!("{}; alerts will wait for it", fault.at(&self.name)));
        }
        let again = !self.bell.is_closing();
        self.bell.pause(pause);
        again
    }
}
