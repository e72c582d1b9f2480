//! An open event: it takes in looks, and gives out the revisions of its record.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use uuid::Uuid;

use super::Pipeline;
use super::look::{Look, Seen};
use crate::kind::Kind;
use crate::motion::Region;
use crate::policy::Severity;
use crate::record::{Action, Record, SCHEMA, Trail, seconds};
use crate::tracker::Outcome;
use crate::validation::{Answer, Findings, Standard, Words};

/// A time in the source, and on the wall.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub source: Duration,
    pub wall: Timestamp,
}

pub struct Event<'a> {
    pipeline: &'a Pipeline,
    camera: String,
    standard: Standard,
    id: Uuid,
    revision: u32,
    findings: Findings,
    /// The kinds and the start in the last revision.
    told: Vec<Kind>,
    start: Option<Moment>,
    actions: Vec<Action>,
    trail: Trail,
    frames_taken: usize,
}

impl<'a> Event<'a> {
    pub fn new(pipeline: &'a Pipeline, camera: &str, standard: Standard) -> Self {
        Self {
            pipeline,
            camera: camera.into(),
            standard,
            id: Uuid::now_v7(),
            revision: 0,
            findings: Findings::new(standard),
            told: Vec::new(),
            start: None,
            actions: Vec::new(),
            trail: Trail::new(pipeline.worker.model()),
            frames_taken: 0,
        }
    }

    pub fn next_look(&self, region: Region) -> Look {
        let to_compare = Kind::ALL.into_iter().filter(|&kind| kind.parks() && !self.findings.asserts(kind)).collect();
        Look { order: self.frames_taken, region, to_compare, asked: Instant::now() }
    }

    pub fn add(&mut self, seen: Seen) -> Outcome {
        match &seen.sighting {
            Ok(sighting) => self.findings.add(&self.pipeline.calibration, sighting),
            Err(why) => self.findings.add_unreadable(*why),
        }
        self.trail.count(&seen.passes, seen.queue, seen.total);
        // A video's event can last for days, so its trail keeps only the frames that are cited, and the latest.
        if self.standard == Standard::TookPart {
            let cited = |order| self.findings.claims().any(|claim| claim.frame == order);
            self.trail.frames.retain(|frame| cited(frame.baseline_for.unwrap_or(frame.order)));
        }
        self.frames_taken += seen.frames.len();
        self.trail.frames.extend(seen.frames);

        let (present, new): (Vec<_>, Vec<_>) =
            self.findings.in_view().partition(|&(kind, _)| self.findings.asserts(kind));
        // Doubt about the species is not worth a look of its own.
        let unconfirmed = new
            .iter()
            .any(|&(kind, answer)| !Kind::SPECIES.contains(&kind) && (answer == Answer::Yes || present.is_empty()));
        match present[..] {
            [] if unconfirmed => Outcome::Unsure,
            [] => Outcome::Empty,
            _ if present.iter().all(|(kind, _)| kind.parks()) => Outcome::Parked,
            _ if unconfirmed => Outcome::Growing,
            _ => Outcome::Present,
        }
    }

    /// Whether the kinds differ from those in the last revision.
    pub fn has_news(&self) -> bool {
        self.findings.kinds() != self.told
    }

    pub fn was_raised(&self) -> bool {
        self.revision > 0
    }

    /// The next revision. Only the first one's `start` counts.
    pub fn revise(&mut self, start: Moment, at: Duration, end: Option<Moment>) -> Record {
        let (kinds, (verdict, reason)) = (self.findings.kinds(), self.findings.verdict());
        let (start, severity) = (*self.start.get_or_insert(start), self.pipeline.policy.severity(&kinds));
        let new: Vec<Kind> = kinds.iter().copied().filter(|kind| !self.told.contains(kind)).collect();
        self.revision += 1;
        if self.pipeline.policy.severity(&new) > Severity::None {
            self.actions.push(Action::Alert { revision: self.revision, severity, kinds: new });
        }
        self.told.clone_from(&kinds);
        let (title, description) =
            Words::of(&kinds, self.standard).map(|words| (words.title, words.description)).unzip();
        Record {
            schema: SCHEMA,
            id: self.id,
            revision: self.revision,
            camera: self.camera.clone(),
            start_s: seconds(start.source),
            end_s: end.map(|end| seconds(end.source)),
            at_s: seconds(at),
            start_time: start.wall,
            end_time: end.map(|end| end.wall),
            at_time: Timestamp::now(),
            kinds,
            alert: severity > Severity::None,
            severity,
            title,
            description,
            verdict,
            reason,
            claims: self.findings.claims().cloned().collect(),
            actions: self.actions.clone(),
            trail: self.trail.clone(),
        }
    }
}
