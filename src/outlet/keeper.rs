//! Encodes and stores an event's media, always masked. All but the thumbnail is done aside, so that no alert waits.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use sha2::{Digest, Sha256};
use watchpost_capture::Reel;

use super::Note;
use crate::evidence::encode;
use crate::record::{FrameTrail, Record};
use crate::station::Station;
use crate::store::{Class, Store, is_full};
use crate::validation::Standing;

const THUMBNAIL_SIDE: usize = 640;
/// Each job holds some frames, so this bounds memory. Past it a camera waits for the disk.
const QUEUE_DEPTH: usize = 8;

type Job = Box<dyn FnOnce(&Store) -> Result<()> + Send>;

/// When dropped, it finishes its work.
pub struct Keeper {
    station: Arc<Station>,
    note: Note,
    worker: Option<(SyncSender<Job>, JoinHandle<()>)>,
}

/// Media is a comfort, and its loss stops nothing. The outlet speaks of a full disk.
fn report(note: &Note, outcome: Result<()>) {
    outcome.err().filter(|error| !is_full(error)).iter().for_each(|error| note(&format!("{error:#}")));
}

fn keep(store: &Store, event: &str, class: Class, bytes: Vec<u8>) -> Result<()> {
    store.keep(event, class, &hex::encode(Sha256::digest(&bytes)), || Ok(bytes))
}

impl Keeper {
    pub fn start(station: Arc<Station>, note: Note) -> Result<Self> {
        let ((jobs, queue), own) = (sync_channel::<Job>(QUEUE_DEPTH), (station.clone(), note.clone()));
        let work = move || queue.into_iter().for_each(|job| report(&own.1, job(&own.0.store)));
        Ok(Self { station, note, worker: Some((jobs, thread::Builder::new().name("media".into()).spawn(work)?)) })
    }

    fn later(&self, job: impl FnOnce(&Store) -> Result<()> + Send + 'static) {
        if self.worker.as_ref().is_none_or(|(jobs, _)| jobs.send(Box::new(job)).is_err()) {
            (self.note)("the thread that stores media has failed; restart watchpost");
        }
    }

    /// For an event that has none yet, and for each revision that sounds.
    pub fn keep_thumbnail(&self, record: &Record) {
        let (store, event) = (&self.station.store, record.id.to_string());
        let held = || record.trail.frames.iter().filter(|frame| frame.shot.is_some());
        let asserted = || record.claims.iter().filter(|claim| claim.standing == Standing::Asserted);
        // The kinds come most urgent first.
        let leading =
            record.kinds.iter().filter_map(|kind| asserted().find(|claim| claim.id == kind.name())).chain(asserted());
        let cited = leading.filter_map(|claim| held().find(|frame| frame.order == claim.place.frame));
        let Some(FrameTrail { shot: Some(shot), masks, .. }) = cited.chain(held().rev()).next() else { return };
        let store_it = || {
            if store.keeps(Class::Thumbnail) && (record.notify || store.media_of(&event, Class::Thumbnail)?.is_empty())
            {
                keep(
                    store,
                    &event,
                    Class::Thumbnail,
                    shot.with_masks(masks, |picture| encode::jpeg(picture, THUMBNAIL_SIDE))?,
                )?;
            }
            Ok(())
        };
        report(&self.note, store_it());
    }

    pub fn keep_originals(&self, record: Record) {
        if !record.has_evidence() || record.trail.frames.iter().all(|frame| frame.shot.is_none()) {
            return;
        }
        self.later(move |store| {
            record.trail.frames.iter().try_for_each(|frame| {
                let Some(shot) = &frame.shot else { return Ok(()) };
                store.keep(&record.id.to_string(), Class::Original, &frame.sha256, || {
                    shot.with_masks(&frame.masks, encode::lossless)
                })
            })
        });
    }

    pub fn keep_clip(&self, events: Vec<String>, reel: Reel) {
        self.later(move |store| {
            let clip = reel.encode()?;
            events.iter().try_for_each(|event| keep(store, event, Class::Clip, clip.clone()))
        });
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.worker.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}
