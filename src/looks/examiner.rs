//! The only way from a frame to a model. It paints out the masks first, and notes every crop in the trail.

use std::sync::Arc;
use std::time::Instant;

use watchpost_kernels::pixels::{Canvas, Levels, Picture, Rect};
use watchpost_models::{Detail, Image, Model, Result};

use crate::analyzer::{Questions, Reading, Topic};
use crate::detector::{Detection, Detector};
use crate::evidence::{Framing, Shot, Unreadable, crop_around, levels, readability};
use crate::geometry::{Polygon, Region};
use crate::kind::Kind;
use crate::record::{Asked, Work};
use crate::validation::{Calibration, Sighting};

/// The side of the square whose area the detector sees of a region.
pub(super) const REGION_SIDE: usize = 320;

/// The same for a whole frame. A small one has nothing more to show for being much enlarged.
pub(super) fn frame_side(shot: &Shot) -> usize {
    (shot.size().area().isqrt() * 3 / 2).clamp(REGION_SIDE, 2 * REGION_SIDE)
}

/// What every look shares, besides the model.
pub struct Tools {
    pub detector: Option<Detector>,
    pub questions: Questions,
    pub calibration: Arc<Calibration>,
}

pub struct Examiner<'a> {
    pub(super) model: &'a Model,
    pub(super) tools: &'a Tools,
    masks: &'a [Polygon],
    /// The user's own kinds that apply here.
    own: &'a [Kind],
    painted: Vec<(usize, Canvas)>,
    work: Work,
    pause: &'a dyn Fn(),
}

/// The crop that shows `region` well.
pub(super) fn around(region: Region, shot: &Shot, framing: Framing) -> Region {
    Region::of(crop_around(region, shot.size(), framing), shot.size())
}

impl<'a> Examiner<'a> {
    pub fn new(model: &'a Model, tools: &'a Tools, masks: &'a [Polygon], own: &'a [Kind]) -> Self {
        Self { model, tools, masks, own, painted: Vec::new(), work: Work::default(), pause: &|| {} }
    }

    /// `pause` is called before each pass of the detector or the model, and may do more pressing work.
    pub fn pausing(self, pause: &'a dyn Fn()) -> Self {
        Self { pause, ..self }
    }

    /// One pass over `crop`, with its contrast stretched to the levels that are also returned.
    fn pass<T>(
        &mut self,
        shot: &Shot,
        crop: Rect,
        work: impl FnOnce(Picture, Levels) -> Result<T>,
    ) -> Result<(T, Levels)> {
        (self.pause)();
        let before = self.model.cpu().operations();
        let result = self.with_picture(shot, |picture| {
            let levels = levels(&picture, crop);
            Ok((work(picture, levels)?, levels))
        });
        self.work.operations += self.model.cpu().operations() - before;
        result
    }

    pub fn into_work(self) -> Work {
        self.work
    }

    /// Every kind but the species.
    pub(super) fn kinds(&self) -> Vec<Kind> {
        Kind::BUILT_IN
            .into_iter()
            .filter(|kind| !Kind::SPECIES.contains(kind))
            .chain(self.own.iter().copied())
            .collect()
    }

    pub(super) fn with_picture<T>(&mut self, shot: &Shot, work: impl FnOnce(Picture) -> T) -> T {
        if !self.painted.iter().any(|(order, _)| *order == shot.order) {
            self.painted.extend(shot.masked(self.masks).map(|canvas| (shot.order, canvas)));
        }
        let canvas = self.painted.iter().find(|(order, _)| *order == shot.order);
        work(canvas.map_or_else(|| shot.picture(), |(_, canvas)| canvas.picture()))
    }

    /// Judged without the masks, whose edges would pass for detail.
    pub(super) fn admit(&mut self, shot: &Shot) -> Result<(), Unreadable> {
        self.work.frame(shot, self.masks);
        readability(&shot.picture())
    }

    /// None if there is no detector.
    pub(super) fn detect(&mut self, shot: &Shot, crop: Region, side: usize) -> Result<Option<Vec<Detection>>> {
        let Some(detector) = &self.tools.detector else { return Ok(None) };
        let crop = crop.pixels(shot.size());
        let ((found, time), levels) = self.pass(shot, crop, |picture, levels| {
            let (_span, began) = (tracing::debug_span!("detect").entered(), Instant::now());
            Ok((detector.detect(&picture, crop, levels, side)?, began.elapsed()))
        })?;
        self.work.detected(shot, self.masks, (crop, detector.scaled_size(crop, side)), levels, time);
        Ok(Some(found))
    }

    /// `baseline_for` is the frame that this one is compared with, if it is the quiet view.
    pub(super) fn ask_topics(
        &mut self,
        shot: &Shot,
        crop: Region,
        topics: &[Topic],
        baseline_for: Option<&Shot>,
    ) -> Result<Reading> {
        let (model, questions, crop) = (self.model, &self.tools.questions, crop.pixels(shot.size()));
        let ((reading, cost), levels) = self.pass(shot, crop, |picture, levels| {
            questions.ask(model, Image { picture, crop, levels, detail: Detail::Low }, topics)
        })?;
        let asked = Asked { topics: topics.iter().map(|topic| topic.name()).collect(), margins: reading.margins() };
        self.work.asked(shot, self.masks, (asked, cost), levels, baseline_for.map(|shot| shot.order));
        self.work.questions.extend(
            topics
                .iter()
                .map(|&topic| (topic.name(), questions.text(topic)))
                .map(|(name, (text, opening))| (name, format!("{text} {opening}").trim_end().into())),
        );
        Ok(reading)
    }

    /// Asks about every kind, and about `extras`.
    pub(super) fn ask(&mut self, shot: &Shot, crop: Region, extras: &[Topic]) -> Result<Reading> {
        let topics: Vec<Topic> =
            self.kinds().into_iter().flat_map(Topic::about).chain(extras.iter().copied()).collect();
        self.ask_topics(shot, crop, &topics, None)
    }

    /// Gives each of `sightings` that could be a yes its rise over `quiet`. `now` is the reading of `crop` in `shot`.
    pub(super) fn hold_against<'s>(
        &mut self,
        (shot, quiet): (&Shot, &Shot),
        (crop, now): (Region, &Reading),
        sightings: impl Iterator<Item = &'s mut Sighting>,
    ) -> Result<()> {
        let calibration = &self.tools.calibration;
        let mut open: Vec<_> = sightings
            .filter(|each| each.kind.rests_on().is_none() && calibration.is_possible(each.kind, each.signal))
            .collect();
        if !open.is_empty() {
            let topics: Vec<Topic> = open.iter().flat_map(|each| Topic::about(each.kind)).collect();
            let then = self.ask_topics(quiet, crop, &topics, Some(shot))?;
            for each in &mut open {
                each.signal.rise = now.margin(each.kind).zip(then.margin(each.kind)).map(|(now, then)| now - then);
            }
        }
        Ok(())
    }
}
