//! One look at one frame, as the worker runs it.

use std::time::{Duration, Instant};

use watchpost_capture::{Frame, Still};
use watchpost_kernels::pixels::Picture;
use watchpost_models::{Cost, Model, Result};

use crate::analyzer;
use crate::evidence::{Unreadable, crop_around, readability, region_of};
use crate::kind::Kind;
use crate::motion::Region;
use crate::record::FrameTrail;
use crate::validation::{Answer, Calibration, Sighting};

/// A picture, and where it came from.
pub struct Shot<'a> {
    picture: Picture<'a>,
    source: &'a str,
    time: Duration,
    orientation: u8,
}

impl<'a> Shot<'a> {
    pub fn of_frame(frame: &'a Frame, source: &'a str, time: Duration) -> Self {
        Self { picture: frame.picture(), source, time, orientation: frame.orientation() }
    }

    pub fn of_still(still: &'a Still, source: &'a str) -> Self {
        Self { picture: still.picture(), source, time: Duration::ZERO, orientation: still.orientation() }
    }

    fn trail(&self, order: usize) -> FrameTrail {
        FrameTrail::new(order, self.source.into(), &self.picture, self.time, self.orientation)
    }
}

pub struct Look {
    /// The number that the frame takes in the event's trail.
    pub order: usize,
    pub region: Region,
    /// The kinds that park and are not yet asserted. Seeing one costs a second pass, over the baseline.
    pub to_compare: Vec<Kind>,
    pub asked: Instant,
}

pub struct Seen {
    pub sighting: Result<Sighting, Unreadable>,
    pub frames: Vec<FrameTrail>,
    pub passes: Vec<Cost>,
    pub queue: Duration,
    pub total: Duration,
}

impl Look {
    /// `baseline` is the same view before the event.
    pub fn take(self, model: &Model, calibration: &Calibration, shot: &Shot, baseline: Option<&Shot>) -> Result<Seen> {
        let _span = tracing::debug_span!("look").entered();
        let (queue, size) = (self.asked.elapsed(), shot.picture.size());
        let (mut frames, mut passes) = (Vec::new(), Vec::new());
        if let Err(why) = readability(&shot.picture) {
            frames.push(shot.trail(self.order));
            return Ok(Seen { sighting: Err(why), frames, passes, queue, total: self.asked.elapsed() });
        }
        let mut ask = |shot: &Shot, mut trail: FrameTrail, kinds: &[Kind]| {
            let (margins, cost) =
                analyzer::look(model, shot.picture, crop_around(self.region, shot.picture.size()), kinds)?;
            cost.renderings.iter().for_each(|rendering| trail.shown(rendering));
            frames.push(trail);
            passes.push(cost);
            Result::<_>::Ok(margins)
        };
        let margins = ask(shot, shot.trail(self.order), &calibration.kinds.keys().copied().collect::<Vec<_>>())?;

        let seen =
            |kind: &Kind| calibration.probability(*kind, &margins).is_some_and(|now| now.answer() == Answer::Yes);
        let kinds: Vec<Kind> = self.to_compare.into_iter().filter(seen).collect();
        // A baseline that was dark cannot show that a car was not there.
        let before = match baseline.filter(|baseline| !kinds.is_empty() && readability(&baseline.picture).is_ok()) {
            Some(baseline) => {
                ask(baseline, FrameTrail { baseline_for: Some(self.order), ..baseline.trail(self.order + 1) }, &kinds)?
            }
            None => Default::default(),
        };
        let sighting =
            Sighting { frame: self.order, region: region_of(crop_around(self.region, size), size), margins, before };
        tracing::debug!(time = ?shot.time, ?sighting);
        Ok(Seen { sighting: Ok(sighting), frames, passes, queue, total: self.asked.elapsed() })
    }
}
