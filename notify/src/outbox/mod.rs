//! What waits for each sink. Memory is the truth, and the disk is a copy of it for the next start.

mod clock;
mod disk;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clock::Moment;
use disk::{Disk, Row};
use serde::{Deserialize, Serialize};

use crate::record::{Change, Mark, News, Record};
use crate::{Error, Host, lock};

const STALE_AFTER: Duration = Duration::from_secs(5 * 60);
const ENTRIES_PER_SINK: usize = 1000;
/// Only the events that were open or had just ended at a crash are offered again, and a camera has few at a time.
const MARKS: usize = 2000;

/// A sink's name, and the changes that it is told of.
pub type Route = (String, &'static [Change]);

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    sink: String,
    pub news: News,
    decided: Moment,
}

impl Entry {
    pub fn age(&self) -> Option<Duration> {
        self.decided.age(&Moment::now())
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale_at(&Moment::now())
    }

    /// A correction never is, since the alert that it takes back may be on a phone.
    fn is_stale_at(&self, now: &Moment) -> bool {
        let lasts = self.news.emergency || self.news.change == Change::Correction;
        !lasts && self.decided.age(now).is_none_or(|age| age > STALE_AFTER)
    }

    /// A full queue gives up the least first.
    pub fn worth(&self) -> (bool, bool) {
        (self.news.emergency, matches!(self.news.change, Change::Alert | Change::Correction))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Item {
    Entry(Box<Entry>),
    Mark(Mark),
}

pub struct Outbox {
    routes: Vec<Route>,
    state: Mutex<State>,
    host: Arc<dyn Host>,
}

#[derive(Default)]
struct State {
    /// Numbered in the order of their coming.
    items: BTreeMap<i64, Item>,
    last_number: i64,
    /// None once it is closed.
    disk: Option<Disk>,
    /// What the disk has yet to hear of.
    added: Vec<i64>,
    removed: Vec<i64>,
    /// For each sink, the alerts that it has missed since it last had one delivered.
    missed: BTreeMap<String, usize>,
}

impl Outbox {
    pub fn open(folder: &Path, routes: Vec<Route>, host: Arc<dyn Host>) -> Result<Self, Error> {
        let (disk, rows) = Disk::open(folder, |note| host.note(note))?;
        let mut state = State { disk: Some(disk), ..State::default() };
        for (number, json) in rows {
            state.last_number = number;
            match serde_json::from_str(&json) {
                Ok(Item::Entry(entry)) if routes.iter().all(|(sink, _)| *sink != entry.sink) => state.remove(number),
                Ok(item) => drop(state.items.insert(number, item)),
                Err(_) => state.remove(number),
            }
        }
        Ok(Self { routes, state: Mutex::new(state), host })
    }

    /// Returns once the change is on the disk, if the disk will take it.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        let note = if state.added.is_empty() && state.removed.is_empty() { None } else { state.save() };
        drop(state);
        if let Some(note) = note {
            self.host.note(&note);
        }
        result
    }

    pub fn add(&self, record: Record) {
        let decided = Moment::of_record(record.at_time.as_deref());
        self.change(|state| state.offer(record, &decided, &self.routes));
    }

    /// The oldest entry that is still worth sending, which stays until it is `done`.
    pub fn next(&self, sink: &str) -> Option<(i64, Entry)> {
        self.change(|state| {
            state.expire(sink, &Moment::now());
            state.entries(sink).next().map(|(number, entry)| (number, entry.clone()))
        })
    }

    /// Gives the number of alerts that the sink missed before this one.
    pub fn done(&self, sink: &str, number: i64) -> usize {
        self.change(|state| {
            state.remove(number);
            state.missed.remove(sink).unwrap_or(0)
        })
    }

    /// Whether a message of this event waits in memory alone.
    pub fn could_lose(&self, event_id: &str) -> bool {
        let state = lock(&self.state);
        let is_its = |item: &Item| matches!(item, Item::Entry(entry) if entry.news.record.id == event_id);
        state.disk.as_ref().is_none_or(|disk| disk.behind) && state.items.values().any(is_its)
    }

    /// Frees the file, even if a sink's thread is still waiting on the network.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        if state.disk.as_ref().is_some_and(|disk| disk.behind) {
            // There may be room by now.
            state.save();
        }
        state.disk = None;
    }
}

impl State {
    fn entries(&self, sink: &str) -> impl Iterator<Item = (i64, &Entry)> {
        self.items.iter().filter_map(move |(&number, item)| match item {
            Item::Entry(entry) if entry.sink == sink => Some((number, &**entry)),
            _ => None,
        })
    }

    fn marks(&self) -> impl Iterator<Item = (i64, &Mark)> {
        self.items.iter().filter_map(|(&number, item)| match item {
            Item::Mark(mark) => Some((number, mark)),
            Item::Entry(_) => None,
        })
    }

    fn offer(&mut self, record: Record, decided: &Moment, routes: &[Route]) {
        let last = self.marks().find(|(_, mark)| mark.id == record.id);
        let Some((news, mark)) = record.news(last.map(|(_, mark)| mark)) else { return };
        let sinks: Vec<_> = routes.iter().filter(|(_, changes)| changes.contains(&news.change)).collect();
        if sinks.is_empty() {
            return;
        }
        let replaced = last.or_else(|| self.marks().next().filter(|_| self.marks().count() >= MARKS));
        if let Some((number, _)) = replaced {
            self.remove(number);
        }
        self.insert(Item::Mark(mark));
        for (sink, _) in sinks {
            let entry = Entry { sink: sink.clone(), news: news.clone(), decided: decided.clone() };
            self.insert(Item::Entry(Box::new(entry)));
            let full = self.entries(sink).count() > ENTRIES_PER_SINK;
            if let Some((number, _)) = self.entries(sink).min_by_key(|(_, entry)| entry.worth()).filter(|_| full) {
                self.give_up(number);
            }
        }
    }

    fn expire(&mut self, sink: &str, now: &Moment) {
        let stale = self.entries(sink).filter(|(_, entry)| entry.is_stale_at(now));
        for number in stale.map(|(number, _)| number).collect::<Vec<_>>() {
            self.give_up(number);
        }
    }

    fn give_up(&mut self, number: i64) {
        if let Some(Item::Entry(entry)) = self.items.get(&number)
            && entry.news.change == Change::Alert
        {
            *self.missed.entry(entry.sink.clone()).or_default() += 1;
        }
        self.remove(number);
    }

    fn insert(&mut self, item: Item) {
        self.last_number += 1;
        self.items.insert(self.last_number, item);
        self.added.push(self.last_number);
    }

    fn remove(&mut self, number: i64) {
        self.items.remove(&number);
        self.removed.push(number);
    }

    fn save(&mut self) -> Option<String> {
        let (added, removed) = (std::mem::take(&mut self.added), std::mem::take(&mut self.removed));
        let disk = self.disk.as_mut()?;
        let numbers = if disk.behind { self.items.keys().copied().collect() } else { added };
        let row = |number| Some((number, serde_json::to_string(self.items.get(&number)?).ok()?));
        disk.write(&numbers.into_iter().filter_map(row).collect::<Vec<Row>>(), &removed)
    }
}
