//! One stretch of activity on a camera. It joins the tracks to an event, and knows when that is over.

use std::collections::BTreeMap;
use std::time::Duration;

use super::event::Event;
use super::{CameraView, Report};
use crate::detector::NAMED;
use crate::geometry::Region;
use crate::kind::Kind;
use crate::looks::Seen;
use crate::tracker::{Finding, Plan, Track, TrackId, Tracker};
use crate::validation::{Answer, Inference};

/// Motion that came to nothing is over after this long.
const QUIET: Duration = Duration::from_secs(2);
/// A subject that is back within this time continues its event. Animals freeze and hide for longer.
const GRACE: Duration = Duration::from_secs(5);
const ANIMAL_GRACE: Duration = Duration::from_secs(12);
/// An emergency stays open for this long without a picture, and for this long once the picture is back.
const BLIND: (Duration, Duration) = (Duration::from_secs(600), Duration::from_secs(12));
/// In the order in which a track takes them.
const SUBJECTS: [Kind; 5] = [Kind::Fire, Kind::Person, Kind::Animal, Kind::Vehicle, Kind::Package];

pub struct Episode<'a> {
    pub event: Event<'a>,
    view: &'a CameraView,
    began: Duration,
    last_motion: Option<Duration>,
    /// When its first subject came, and when its last was there.
    span: Option<(Duration, Duration)>,
    first_tracks: BTreeMap<Kind, TrackId>,
    held_until: Duration,
    /// The track of someone who is down, and how often it has been seen upright since.
    fallen: Option<(TrackId, u32)>,
    /// All the ground that people have covered.
    trodden: Option<Region>,
    /// Whether something has been found to have come or gone, which leaves the quiet view out of date.
    pub view_changed: bool,
    /// Whether a look that no track called for went unanswered.
    unanswered: bool,
}

impl<'a> Episode<'a> {
    pub fn new(event: Event<'a>, view: &'a CameraView, now: Duration) -> Self {
        Self {
            event,
            view,
            began: now,
            last_motion: None,
            span: None,
            first_tracks: BTreeMap::new(),
            held_until: Duration::ZERO,
            fallen: None,
            trodden: None,
            view_changed: false,
            unanswered: false,
        }
    }

    pub fn start(&self) -> Duration {
        self.span.map_or(self.began, |(start, _)| start)
    }

    pub fn end(&self) -> Duration {
        self.span.map(|(_, end)| end).or(self.last_motion).unwrap_or(self.began)
    }

    /// A look at a view in which nothing moved, and that found nothing, leaves no record.
    pub fn is_worth_recording(&self) -> bool {
        self.event.was_raised() || self.last_motion.is_some() || self.event.findings.is_in_doubt() || self.unanswered
    }

    pub fn is_over(&self, tracker: &Tracker, now: Duration) -> bool {
        let Some((_, last_there)) = self.span else {
            return !tracker.tracks().any(Track::is_ripe) && self.last_motion.is_none_or(|last| now >= last + QUIET);
        };
        let grace = match self.event.ledger().asserts(Kind::Animal) {
            _ if self.view_changed => Duration::ZERO,
            true => ANIMAL_GRACE,
            false => GRACE,
        };
        now >= self.held_until.max(last_there + grace)
            && !tracker.tracks().any(|track| track.subject.is_some() || track.awaits_retry())
    }

    pub fn has_emergency(&self) -> bool {
        self.event.ledger().kinds().into_iter().any(Kind::is_emergency)
    }

    /// An emergency is not over because the view is lost. Call this at each unreadable sample.
    pub fn note_blindness(&mut self, now: Duration) {
        if now < self.end() + BLIND.0 && self.has_emergency() {
            self.held_until = now + BLIND.1;
        }
    }

    /// Follows whether the one who fell is up again, so that a second fall is news.
    fn note_posture(&mut self, track: TrackId, seen: &Seen, answers: &BTreeMap<Kind, Answer>) {
        if answers.get(&Kind::Fall) == Some(&Answer::Yes) {
            self.event.place_without_track(Kind::Fall);
            self.event.risen &= !seen.sighting(Kind::Fall).is_some_and(|each| self.event.findings.is_sure(each));
            self.fallen = Some((track, 0));
        } else if let Some((_, upright)) = self.fallen.as_mut().filter(|(fallen, _)| *fallen == track && seen.upright) {
            *upright += 1;
            self.event.risen |= *upright >= 2 && self.event.ledger().asserts(Kind::Fall);
        }
    }

    fn extend(&mut self, from: Duration, to: Duration) {
        self.span = Some(self.span.map_or((from, to), |(start, end)| (start.min(from), end.max(to))));
    }

    /// Takes in where a track is, at every sample.
    pub fn note(&mut self, track: &Track) {
        if track.has_moved() {
            self.last_motion = self.last_motion.max(Some(track.last_active()));
        }
        if track.kind() == Some(Kind::Person) {
            self.trodden = Some(self.trodden.map_or(track.swept, |trodden| trodden.union(track.swept)));
        }
    }

    /// Takes in what a track has done, when that may have changed.
    pub fn follow(&mut self, track: &Track, over: bool) {
        self.note(track);
        let Some(subject) = &track.subject else { return };
        let kind = subject.kind;
        self.extend(subject.came, if over { track.last_active() } else { subject.came });
        if *self.first_tracks.entry(kind).or_insert(track.id) != track.id && !self.event.many.contains(&kind) {
            self.event.many.push(kind);
        }
        if over && track.was_mistaken() && !self.event.many.contains(&kind) && !self.has_emergency() {
            return self.event.findings.withdraw(kind);
        }
        if let Some(journey) = track.journey(over).filter(|journey| self.event.trail.has_frame(journey.ends[1].frame)) {
            self.event.findings.follow(&journey);
        }
        // A vehicle arrives by stopping, which a comparison of frames shows.
        let walks = subject.alone && matches!(kind, Kind::Person | Kind::Animal);
        let lingers = subject.last_present >= subject.found + self.view.linger;
        for (zone, visit) in self.view.zones.iter().zip(&track.visits).filter(|(_, visit)| visit.counts) {
            let deeds = [
                (Inference::Arrived(kind), visit.came_from_outside),
                (Inference::Left(kind), visit.went_out && track.is_lost() && !self.event.many.contains(&kind)),
                (Inference::Lingering(kind), lingers && visit.stayed() >= self.view.linger),
            ];
            let deeds: Vec<Inference> =
                deeds.into_iter().filter(|&(_, did)| did && walks).map(|(deed, _)| deed).collect();
            self.event.findings.place_in_zone(kind, &zone.name, &deeds);
        }
        if lingers && walks {
            self.event.findings.linger(kind);
        }
    }

    /// Takes in a look at a track. Says whether it saw more than one person.
    pub fn add_track_look(&mut self, plan: &Plan, report: Report, tracker: &mut Tracker) -> bool {
        let (seen, answers) = self.event.add(report);
        self.note_posture(plan.track, &seen, &answers);
        // An answer that was of no use may still be billed, so it counts against the budget.
        let asked = !seen.sightings.is_empty() || seen.unanswered.is_some();
        let finding = match self.finding(plan.kind, &seen, &answers) {
            // The crop took in a subject that has a track of its own, and that is what the model saw.
            Finding::Subject { kind, body: None, more: false }
                if plan.kind.is_none()
                    && seen.sighting(kind).is_some_and(|each| tracker.has_subject_at(kind, each.place.region)) =>
            {
                Finding::Nothing
            }
            finding => finding,
        };
        if finding == Finding::Unknown && plan.kind.is_none() && plan.over_budget {
            self.event.findings.hinder("there was more motion than the budget of looks allows");
        }
        if let Finding::Subject { kind, .. } = finding {
            let beside = answers
                .iter()
                .filter(|&(&other, &answer)| other != kind && other.rests_on().is_none() && answer == Answer::Yes);
            for (&other, _) in beside {
                self.event.place_without_track(other);
                if (kind, other) == (Kind::Person, Kind::Package) {
                    self.event.findings.put_package_with_person();
                }
            }
        }
        tracing::debug!(?plan.track, ?plan.kind, ?plan.region, ?seen.named, ?seen.sightings, ?finding);
        tracker.report(plan, finding, asked, seen.named.is_some());
        seen.crowd
    }

    fn finding(&self, known: Option<Kind>, seen: &Seen, answers: &BTreeMap<Kind, Answer>) -> Finding {
        let ledger = self.event.ledger();
        let named =
            seen.named.map(|(detection, _)| detection.kind).filter(|kind| answers.get(kind) != Some(&Answer::No));
        let shown = known
            .into_iter()
            .chain(SUBJECTS)
            .chain(self.view.own_kinds.iter().copied())
            .filter(|kind| answers.get(kind) == Some(&Answer::Yes));
        let open = || {
            answers.iter().filter(|&(kind, &answer)| {
                answer != Answer::No && !ledger.asserts(*kind) && !Kind::SPECIES.contains(kind)
            })
        };
        match named.into_iter().chain(shown).find(|&kind| ledger.asserts(kind)) {
            _ if seen.unreadable.is_some() => Finding::Unreadable,
            _ if seen.unanswered.is_some() => Finding::Unanswered,
            Some(kind) => {
                let body = seen.named.filter(|(detection, _)| detection.kind == kind).map(|(_, place)| place);
                Finding::Subject {
                    kind,
                    body,
                    more: open().any(|(kind, &answer)| answer == Answer::Yes || kind.is_emergency()),
                }
            }
            None if answers.is_empty() => Finding::Unknown,
            None if answers.iter().any(|(kind, &answer)| answer != Answer::No && !Kind::SPECIES.contains(kind)) => {
                Finding::Doubt
            }
            None => Finding::Nothing,
        }
    }

    /// Takes in a look that no track called for, and gives tracks to what it found.
    /// `now` is the time of its frame.
    pub fn add_other_look(&mut self, report: Report, tracker: &mut Tracker, now: Duration) {
        let (seen, answers) = self.event.add(report);
        self.unanswered |= seen.unanswered.is_some();
        self.event.place_without_track(Kind::Fall);
        tracing::debug!(?seen.sightings, ?seen.changes, ?answers);
        for change in &seen.changes {
            let by_person = self.trodden.is_some_and(|trodden| trodden.widened(0.1).overlaps(change.with.place.region));
            if self.event.findings.add_change(change, by_person) {
                self.event.place_without_track(change.with.kind);
                self.view_changed = true;
                self.span.get_or_insert((now, now));
            }
        }
        for sighting in seen.sightings.iter().filter(|each| each.kind.rests_on().is_none()) {
            let (kind, place) = (sighting.kind, sighting.place);
            let body = (sighting.signal.detector >= Some(NAMED / 2.0)).then_some(place);
            // A look adds surroundings to a track's region, so this is what brings it back to the same crop.
            let region =
                if body.is_some() { place.region } else { place.region.part(Region::new([0.2, 0.2, 0.8, 0.8])) };
            match answers.get(&kind) {
                Some(Answer::Yes) if self.event.ledger().asserts(kind) => {
                    // Someone who may be lying there needs a second look, though they will not move.
                    let more = kind == Kind::Person && answers.get(&Kind::Fall).is_some_and(|&fall| fall != Answer::No);
                    tracker.adopt(region, place.frame, now, Finding::Subject { kind, body, more });
                    self.span.get_or_insert((now, now));
                }
                Some(Answer::Yes | Answer::Unsure) => tracker.adopt(region, place.frame, now, Finding::Doubt),
                _ => {}
            }
        }
    }
}
