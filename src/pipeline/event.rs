//! An open event: it takes in looks, and gives out the revisions of its record.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{Timestamp, Zoned};
use uuid::Uuid;

use super::{CameraView, Pipeline, Report};
use crate::analyzer::Analyzer;
use crate::evidence::Shot;
use crate::kind::Kind;
use crate::looks::Seen;
use crate::policy::{Hush, Severity};
use crate::record::{Action, Record, RuleState, SCHEMA, Trail, Work, seconds};
use crate::tracker::Zone;
use crate::validation::{Answer, Findings, Inference, Ledger};
use crate::wording::{Setting, Words};

/// A time in the source, and on the wall.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub source: Duration,
    pub wall: Timestamp,
}

/// Where an event's pictures come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Feed {
    Stills,
    /// Stills of what is happening now.
    Snapshots,
    File,
    Live,
}

impl Feed {
    fn is_video(self) -> bool {
        matches!(self, Self::File | Self::Live)
    }
    fn is_happening(self) -> bool {
        matches!(self, Self::Snapshots | Self::Live)
    }
}

/// What a revision is worth publishing for.
#[derive(Clone, Debug, Default, PartialEq)]
struct Gist {
    kinds: Vec<Kind>,
    title: Option<String>,
    alerting: Vec<(Kind, Severity)>,
    hushed: Vec<(Kind, Hush)>,
    inferences: Vec<Inference>,
    zones: usize,
    risen: bool,
}

pub struct Event<'a> {
    pipeline: &'a Pipeline,
    view: Arc<CameraView>,
    feed: Feed,
    id: Uuid,
    revision: u32,
    pub findings: Findings,
    pub trail: Trail,
    /// The kinds that have had more than one track.
    pub many: Vec<Kind>,
    /// Whether someone who fell has since been seen on their feet.
    pub risen: bool,
    /// Set for an event that is about the camera itself.
    pub notice: Option<(Words, Severity)>,
    told: Gist,
    /// The loudest that it has sounded, since it was last withdrawn.
    sounded: Severity,
    start: Option<Moment>,
    actions: Vec<Action>,
}

impl<'a> Event<'a> {
    pub fn new(pipeline: &'a Pipeline, view: Arc<CameraView>, feed: Feed) -> Self {
        Self {
            pipeline,
            trail: pipeline.router.trail(&view.route),
            view,
            feed,
            id: Uuid::now_v7(),
            revision: 0,
            findings: Findings::new(pipeline.router.tools.calibration.clone()),
            many: Vec::new(),
            risen: false,
            notice: None,
            told: Gist::default(),
            sounded: Severity::None,
            start: None,
            actions: Vec::new(),
        }
    }

    pub fn ledger(&self) -> &Ledger {
        self.findings.ledger()
    }

    /// Gives back what was seen, with the answer for each kind that was judged.
    pub fn add(&mut self, Report { mut seen, work, total }: Report) -> (Seen, BTreeMap<Kind, Answer>) {
        if self.feed.is_video() {
            self.trail.trim(&self.findings.ledger().frames(), true);
        }
        self.trail.release_pixels(&self.findings.ledger().frames());
        self.trail.add(work, total);
        // A repeated frame must not confirm itself. Someone who lies quite still gives no other, so an emergency may.
        let routine = seen.sightings.iter_mut().filter(|each| !each.kind.is_emergency());
        let places = routine.map(|each| &mut each.place).chain(seen.details.iter_mut().map(|each| &mut each.place));
        places.for_each(|place| place.frame = self.trail.original_of(place.frame));
        let answers = match seen.unreadable.map(|why| why.to_string()).or(seen.unanswered.clone()) {
            Some(why) => {
                self.findings.hinder(why);
                BTreeMap::new()
            }
            None => self.findings.add(&seen.sightings, &seen.details, seen.standard),
        };
        (seen, answers)
    }

    /// Enters a frame that no model was shown.
    pub fn exhibit(&mut self, shot: &Shot) {
        let mut work = Work::default();
        work.frame(shot, &self.view.motion.masks);
        self.trail.frames = work.frames;
    }

    /// Puts what stands still in the zones that its claim's region is in. No dwell time applies.
    pub fn place_without_track(&mut self, kind: Kind) {
        let Some((region, is_box)) = self.ledger().resting_place(kind) else { return };
        // A crop says only that it is somewhere inside, so all of the crop's lower half must be in the zone.
        let [_, middle] = region.centre();
        let corners = [region.left, region.right]
            .into_iter()
            .flat_map(|x| [[x.clamp(0.01, 0.99), middle], [x.clamp(0.01, 0.99), region.foot()[1]]]);
        let holds = |zone: &&Zone| {
            zone.shape.contains(region.foot()) && (is_box || corners.clone().all(|corner| zone.shape.contains(corner)))
        };
        for zone in self.view.zones.iter().filter(holds) {
            self.findings.place_in_zone(kind, &zone.name, &[]);
        }
    }

    fn words(&self, withdrawn: &[Kind]) -> Option<Words> {
        let (place, zones, titles) = (self.view.place.as_deref(), &self.view.zones[..], &self.pipeline.titles);
        let words = Words::of(
            self.ledger(),
            Setting {
                still: !self.feed.is_video(),
                place,
                zones,
                titles,
                many: &self.many,
                risen: self.risen,
                withdrawn,
            },
        );
        words.or_else(|| self.notice.clone().map(|(words, _)| words))
    }

    /// Why `kind` is only logged. What has once alerted in this event goes on doing so.
    fn hush(&self, (kind, severity): (Kind, Severity), at: Duration) -> Option<Hush> {
        if self.told.alerting.iter().any(|(told, _)| told.subject() == kind.subject()) {
            return None;
        }
        self.pipeline.hushes.of(
            &self.view.name,
            &self.view.hours,
            (kind, severity),
            at,
            self.feed.is_happening().then(Zoned::now).as_ref(),
        )
    }

    fn gist(&self, at: Duration) -> Gist {
        let (ledger, kinds) = (self.ledger(), self.ledger().kinds());
        let mut alerting = self.pipeline.policy.alerting(ledger, &self.view.alert_zones);
        let mut hushed = Vec::new();
        alerting.retain(|&alert| self.hush(alert, at).inspect(|&reason| hushed.push((alert.0, reason))).is_none());
        Gist {
            risen: self.risen,
            title: self.words(&[]).map(|words| words.title),
            alerting,
            hushed,
            inferences: ledger.inferences().filter(|each| !matches!(each, Inference::Moved(..))).collect(),
            zones: kinds.iter().flat_map(|&kind| ledger.zones(kind)).count(),
            kinds,
        }
    }

    /// By the analyzer that its claim is from, or else by the primary.
    fn is_calibrated(&self, kind: Kind) -> bool {
        let usually = self.view.route.primary == Analyzer::Local && self.pipeline.router.tools.calibration.covers(kind);
        self.ledger().presence(kind).map_or(usually, |claim| claim.calibrated)
    }

    pub fn has_news(&self, at: Duration) -> bool {
        self.gist(at) != self.told
    }

    pub fn was_raised(&self) -> bool {
        self.revision > 0
    }

    /// Takes the policy's actions for this revision. Gives its severity, and whether it sounds.
    fn act(&mut self, gist: &Gist, withdrawn: &[Kind], at: Duration) -> (Severity, bool) {
        let (revision, ledger) = (self.revision, self.findings.ledger());
        let (hushes, camera) = (&self.pipeline.hushes, &self.view.name);
        let severities =
            gist.alerting.iter().map(|&(_, severity)| severity).chain(self.notice.as_ref().map(|notice| notice.1));
        let severity = severities.max().unwrap_or(Severity::None);
        if !withdrawn.is_empty() {
            self.actions.push(Action::Withdraw { revision, kinds: withdrawn.into() });
            self.sounded = self.sounded.min(severity);
            let sounded =
                withdrawn.iter().filter(|&&kind| self.told.alerting.iter().any(|(told, _)| told.subject() == kind));
            sounded.for_each(|&kind| hushes.note_withdrawal(camera, kind));
        }
        if let Some(&(_, reason)) = gist.hushed.iter().find(|hushed| !self.told.hushed.contains(hushed)) {
            self.actions.push(Action::Hush {
                revision,
                reason,
                kinds: gist.hushed.iter().map(|&(kind, _)| kind).collect(),
            });
        }
        // A fire after a fall is no louder, and must be heard all the same.
        let new_emergency = |&(kind, severity): &(Kind, Severity)| {
            kind.is_emergency()
                && (!self.told.alerting.contains(&(kind, severity))
                    || (kind == Kind::Fall && self.told.risen && !gist.risen))
        };
        let sounds = severity > self.sounded || gist.alerting.iter().any(new_emergency);
        if sounds {
            self.actions.push(Action::Alert {
                revision,
                severity,
                kinds: gist.alerting.iter().map(|&(kind, _)| kind).collect(),
            });
            self.sounded = severity;
            // Stills have no time to count a cooldown in.
            gist.alerting
                .iter()
                .filter(|_| self.feed != Feed::Stills)
                .for_each(|&alert| hushes.note_sound(camera, alert, at));
        }
        for rule in self.pipeline.policy.rules.iter().filter(|rule| !rule.when_armed || hushes.is_armed(camera)) {
            let done = self
                .actions
                .iter()
                .any(|action| matches!(action, Action::Rule { rule: name, .. } if *name == rule.name));
            if let Some(rests_on) = rule.grounds(&self.view.name, ledger).filter(|_| !done) {
                let state = if rule.irreversible { RuleState::Held } else { RuleState::Started };
                self.actions.push(Action::Rule { revision, rule: rule.name.clone(), state, rests_on });
            }
        }
        (severity, sounds)
    }

    /// The next revision. Only the first one's `start` counts.
    pub fn revise(&mut self, start: Moment, at: Duration, end: Option<Moment>) -> Record {
        self.revision += 1;
        let (gist, start) = (self.gist(at), *self.start.get_or_insert(start));
        let withdrawn: Vec<Kind> =
            self.told.kinds.iter().copied().filter(|&kind| !self.ledger().asserts(kind)).collect();
        let ((severity, notify), (verdict, reason)) = (self.act(&gist, &withdrawn, at), self.findings.verdict());
        let (title, description) = self.words(&withdrawn).map(|words| (words.title, words.description)).unzip();
        let mut trail = self.trail.clone();
        if self.feed.is_video() {
            trail.trim(&self.findings.ledger().frames(), false);
        }
        let kinds = gist.kinds.clone();
        self.told = gist;
        let record = Record {
            schema: SCHEMA,
            id: self.id,
            revision: self.revision,
            camera: self.view.name.clone(),
            start_s: seconds(start.source),
            end_s: end.map(|end| seconds(end.source.max(start.source))),
            at_s: seconds(at),
            start_time: start.wall,
            end_time: end.map(|end| end.wall.max(start.wall)),
            at_time: Timestamp::now(),
            interrupted: false,
            kinds,
            withdrawn,
            uncalibrated: Kind::BUILT_IN
                .iter()
                .chain(&self.view.own_kinds)
                .copied()
                .filter(|&kind| !self.is_calibrated(kind))
                .collect(),
            alert: severity > Severity::None,
            notify,
            severity,
            title,
            description,
            verdict,
            reason,
            claims: self.ledger().records(),
            actions: self.actions.clone(),
            trail,
        };
        // The record now holds these pixels until they are stored.
        let handed_on = |order| record.has_evidence() && record.trail.has_frame(order);
        self.trail.frames.iter_mut().filter(|frame| handed_on(frame.order)).for_each(|frame| frame.shot = None);
        record
    }
}
