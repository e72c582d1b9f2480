//! Groups motion into episodes, and decides when the model looks and at what.
//!
//! A look costs thousands of times more than a frame of motion, so looks start at once and then thin out, and come
//! sooner again only when something new moves or the last answer was unsure.

#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::motion::{Motion, Region};

const FIRST_GAP: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_secs(8);
/// The gap when motion turns up in a new place: before anything has been found, and after.
const NEW_MOTION_GAP: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(4)];
/// An episode ends after this long without motion, unless its subject is still there.
const QUIET: Duration = Duration::from_secs(2);
/// A subject that never moves ends its episode after this, so that a statue cannot hide the next visitor.
const LINGER: Duration = Duration::from_secs(60);
/// After the view changes, the exposure gets this long to settle, and flashing lights get a look this often.
const SETTLE: Duration = Duration::from_millis(600);
const SURVEY_GAP: Duration = Duration::from_secs(8);
/// Unsure looks in a row that earn a prompt retry.
const RETRIES: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Look(Region),
    /// The episode is over, and was last active at this time.
    End(Duration),
}

/// What a look meant for the episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Empty,
    /// Something may be there that is not yet asserted.
    Unsure,
    /// What the episode asserts is still in view.
    Present,
    /// The same, and a further kind awaits confirmation.
    Growing,
    /// The same, but it is all of kinds that park.
    Parked,
}

#[derive(Clone, Copy)]
struct Look {
    time: Duration,
    region: Region,
}

#[derive(Default)]
struct Episode {
    start: Duration,
    last_motion: Duration,
    moving_samples: u32,
    /// Whether the motion has changed shape since the last look. A chair that was moved differs, but does not stir.
    stirred: bool,
    last_look: Option<Look>,
    gap: Duration,
    /// The latest look that showed the subject, and whether that subject is one that may be waiting.
    sighting: Option<(Look, bool)>,
    misses: u32,
    doubts: u32,
}

#[derive(Default)]
pub struct Tracker {
    episode: Option<Episode>,
    now: Duration,
    focus: Option<Region>,
    /// Motion cannot find a subject who is in view at start-up or when the light comes on, so the whole view gets a look.
    survey_due: Option<Duration>,
    last_survey: Option<Duration>,
}

/// The largest region, joined by those near it: often parts of one subject.
fn focus_of(regions: &[Region]) -> Option<Region> {
    let &largest = regions.first()?;
    let reach = 0.5 * (largest.right - largest.left).max(largest.bottom - largest.top);
    let Region { left, top, right, bottom } = largest;
    let around = Region { left: left - reach, top: top - reach, right: right + reach, bottom: bottom + reach };
    regions.iter().copied().filter(|region| region.overlaps(around)).reduce(Region::union)
}

impl Tracker {
    /// Takes in every sample, whether or not a look is under way.
    pub fn note(&mut self, now: Duration, motion: &Motion) {
        self.now = now;
        match self.last_survey {
            None => self.survey_due = Some(now),
            Some(last) if motion.scene_changed => {
                _ = self.survey_due.get_or_insert((now + SETTLE).max(last + SURVEY_GAP))
            }
            Some(_) => {}
        }
        let previous = std::mem::replace(&mut self.focus, focus_of(&motion.regions));
        let Some(focus) = self.focus else { return };
        let stirred =
            previous.is_none_or(|previous| focus.union(previous).area() > 1.1 * focus.area().min(previous.area()));
        if stirred {
            self.begin().stirred = true;
        }
        if let Some(episode) = &mut self.episode {
            (episode.last_motion, episode.moving_samples) = (now, episode.moving_samples.saturating_add(1));
        }
    }

    fn begin(&mut self) -> &mut Episode {
        self.episode.get_or_insert_with(|| Episode { start: self.now, last_motion: self.now, ..Episode::default() })
    }

    /// When the open episode's subject came: after the last look that found nothing.
    pub fn start(&self) -> Option<Duration> {
        self.episode.as_ref().map(|episode| episode.start)
    }

    /// Whether the open episode has had motion, rather than only a look at the whole view.
    pub fn has_motion(&self) -> bool {
        self.episode.as_ref().is_some_and(|episode| episode.moving_samples >= 2)
    }

    /// What to do now. A [`Step::Look`] must be answered with [`Tracker::report`] before this is called again.
    pub fn step(&mut self) -> Option<Step> {
        let now = self.now;
        let step = if self.survey_due.take_if(|due| *due <= now).is_some() {
            self.last_survey = Some(now);
            Step::Look(Region::WHOLE)
        } else {
            self.episode.as_ref()?.step(now, self.focus)?
        };
        match step {
            Step::Look(region) => {
                let episode = self.begin();
                (episode.last_look, episode.stirred) = (Some(Look { time: now, region }), false);
                // A survey is no reason to keep the first motion waiting.
                if episode.moving_samples > 0 {
                    episode.gap = (2 * episode.gap).clamp(FIRST_GAP, LONGEST_GAP);
                }
            }
            Step::End(_) => self.episode = None,
        }
        Some(step)
    }

    pub fn report(&mut self, outcome: Outcome) {
        let Some(episode) = &mut self.episode else { return };
        let Some(look) = episode.last_look else { return };
        episode.doubts = if matches!(outcome, Outcome::Unsure | Outcome::Growing) { episode.doubts + 1 } else { 0 };
        match outcome {
            Outcome::Empty if episode.sighting.is_none() => episode.start = look.time,
            Outcome::Empty => episode.misses += 1,
            Outcome::Unsure => {}
            _ => (episode.sighting, episode.misses) = (Some((look, outcome != Outcome::Parked)), 0),
        }
    }

    /// Ends the open episode because the video has, and returns when it was last active.
    pub fn finish(&mut self) -> Option<Duration> {
        self.episode.take().map(|episode| episode.last_active())
    }
}

impl Episode {
    fn last_active(&self) -> Duration {
        let seen = self.sighting.map_or(self.start, |(look, _)| look.time);
        seen.max(self.last_motion)
    }

    fn step(&self, now: Duration, focus: Option<Region>) -> Option<Step> {
        let end = Some(Step::End(self.last_active()));
        let waited = |gap| self.last_look.is_none_or(|look| now >= look.time + gap);
        let retry = (1..=RETRIES).contains(&self.doubts) || self.misses == 1;
        let still = now.saturating_sub(self.last_motion);
        if self.misses > 1 {
            return end;
        }
        if let Some(focus) = focus.filter(|_| self.moving_samples >= 2) {
            let new = self
                .last_look
                .is_some_and(|look| !look.region.overlaps(focus) || focus.area() > 2.0 * look.region.area());
            let gap = match () {
                () if retry => FIRST_GAP,
                () if new => NEW_MOTION_GAP[usize::from(self.sighting.is_some())],
                () => LONGEST_GAP,
            };
            // After a miss the subject may be standing where it was, while something else moves.
            let region = self.sighting.filter(|_| self.misses > 0).map_or(focus, |(look, _)| look.region.union(focus));
            let worthwhile = self.stirred || retry || self.sighting.is_some();
            return (worthwhile && waited(gap.min(self.gap))).then_some(Step::Look(region));
        }
        match (self.sighting, self.last_look) {
            (None, Some(look)) if retry => waited(FIRST_GAP).then_some(Step::Look(look.region)),
            _ if still < QUIET => None,
            (Some((sighting, true)), Some(look))
                if still < LINGER && (self.misses == 0 || look.time < self.last_motion + QUIET) =>
            {
                (look.time < self.last_motion + QUIET || waited(LONGEST_GAP)).then_some(Step::Look(sighting.region))
            }
            _ => end,
        }
    }
}
