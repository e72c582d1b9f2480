//! Encodes and stores an event's media, always masked. It is written aside, so that no alert waits for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};
use sha2::{Digest, Sha256};
use watchpost_capture::Reel;

use super::Note;
use super::backlog::{Backlog, Pace};
use crate::evidence::encode;
use crate::policy::Severity;
use crate::record::{FrameTrail, Record};
use crate::station::Station;
use crate::store::{Class, Store, is_full};
use crate::validation::Standing;

const THUMBNAIL_SIDE: usize = 640;

type Job = Box<dyn FnOnce(&Store) -> Result<()> + Send>;

/// When dropped, it finishes its work.
pub struct Keeper {
    station: Arc<Station>,
    note: Note,
    backlog: Arc<Backlog<Job>>,
    worker: Option<JoinHandle<()>>,
}

/// Media is a comfort, and its loss stops nothing. The outlet speaks of a full disk.
fn report(note: &Note, outcome: Result<()>) {
    outcome.err().filter(|error| !is_full(error)).iter().for_each(|error| note(&format!("{error:#}")));
}

fn keep(store: &Store, event: &str, class: Class, bytes: &[u8]) -> Result<()> {
    store.keep(event, class, &hex::encode(Sha256::digest(bytes)), || Ok(bytes.into()))
}

fn work(backlog: &Backlog<Job>, store: &Store, note: &Note) {
    while let Some(job) = backlog.pop() {
        // A recording would wait for ever on a thread that had died.
        let outcome = catch_unwind(AssertUnwindSafe(|| job(store)));
        report(note, outcome.unwrap_or_else(|_| Err(anyhow!("a picture or a clip could not be encoded"))));
    }
}

impl Keeper {
    pub fn start(station: Arc<Station>, note: Note) -> Result<Self> {
        let backlog = Arc::new(Backlog::new());
        let own = (backlog.clone(), station.clone(), note.clone());
        let worker = thread::Builder::new().name("media".into()).spawn(move || work(&own.0, &own.1.store, &own.2))?;
        Ok(Self { station, note, backlog, worker: Some(worker) })
    }

    fn later(
        &self,
        class: Class,
        pace: Pace,
        severity: Severity,
        job: impl FnOnce(&Store) -> Result<()> + Send + 'static,
    ) {
        if self.station.store.keeps(class)
            && let Some(lost) = self.backlog.push(class, pace, severity, Box::new(job))
        {
            (self.note)(&format!(
                "media comes faster than it can be stored, so some {}s are dropped; alerts and records go on; \
                 use a faster disk, or set `storage.clips_days = 0`",
                lost.name()
            ));
        }
    }

    /// For an event that has none yet, and for each revision that sounds.
    pub fn keep_thumbnail(&self, record: &Record, pace: Pace) {
        let (store, event) = (&self.station.store, record.id.to_string());
        let held = || record.trail.frames.iter().filter(|frame| frame.shot.is_some());
        let asserted = || record.claims.iter().filter(|claim| claim.standing == Standing::Asserted);
        // The kinds come most urgent first.
        let leading =
            record.kinds.iter().filter_map(|kind| asserted().find(|claim| claim.id == kind.name())).chain(asserted());
        let cited = leading.filter_map(|claim| held().find(|frame| frame.order == claim.place.frame));
        let Some(FrameTrail { shot: Some(shot), masks, .. }) = cited.chain(held().rev()).next() else { return };
        let store_it = || {
            if store.keeps(Class::Thumbnail) && (record.notify || !store.has_thumbnail(&event)?) {
                let jpeg = shot.with_masks(masks, |picture| encode::jpeg(picture, THUMBNAIL_SIDE))?;
                let jpeg = store.show_thumbnail(&event, jpeg);
                self.later(Class::Thumbnail, pace, record.severity, move |store| {
                    keep(store, &event, Class::Thumbnail, &jpeg)
                });
            }
            Ok(())
        };
        report(&self.note, store_it());
    }

    pub fn keep_originals(&self, record: Record, pace: Pace) {
        if !record.has_evidence() || record.trail.frames.iter().all(|frame| frame.shot.is_none()) {
            return;
        }
        self.later(Class::Original, pace, record.severity, move |store| {
            record.trail.frames.iter().try_for_each(|frame| {
                let Some(shot) = &frame.shot else { return Ok(()) };
                store.keep(&record.id.to_string(), Class::Original, &frame.sha256, || {
                    shot.with_masks(&frame.masks, encode::lossless)
                })
            })
        });
    }

    pub fn keep_clip(&self, events: Vec<String>, reel: Reel, severity: Severity, pace: Pace) {
        self.later(Class::Clip, pace, severity, move |store| {
            let clip = reel.encode()?;
            events.iter().try_for_each(|event| keep(store, event, Class::Clip, &clip))
        });
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.backlog.close();
        let _ = self.worker.take().map(JoinHandle::join);
    }
}
