//! The only way from a frame to a model. It paints out the masks first, and notes every crop in the trail.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use watchpost_kernels::pixels::{Canvas, Levels, Picture, Rect};
use watchpost_kernels::{Cpu, Isa};
use watchpost_models::{Detail, Image, Model};

use super::Consultation;
use crate::analyzer::{Questions, Reading, Topic};
use crate::detector::{Detection, Detector};
use crate::evidence::{Framing, Shot, Unreadable, crop_around, levels, readability};
use crate::geometry::{Polygon, Region};
use crate::kind::Kind;
use crate::record::{Asked, Work};
use crate::validation::{Calibration, Place, Sighting};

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

impl Tools {
    fn search(&self, cpu: &Cpu, picture: &Picture, crop: Rect, side: usize) -> Result<Search> {
        let detector = self.detector.as_ref().context("there is no detector")?;
        let (levels, before) = (levels(picture, crop), cpu.operations());
        let (_span, began) = (tracing::debug_span!("detect").entered(), Instant::now());
        let found = detector.detect(picture, crop, levels, side)?;
        Ok(Search { found, levels, time: began.elapsed(), operations: cpu.operations() - before })
    }
}

/// One pass of the detector.
struct Search {
    found: Vec<Detection>,
    levels: Levels,
    time: Duration,
    operations: u64,
}

/// Who answers a look's questions.
#[derive(Clone, Copy)]
enum Respondent<'a> {
    /// The look then runs on the worker.
    Local(&'a Model),
    /// The tools are those of the look, in a form that can be sent to the worker.
    Remote(Consultation<'a>, &'a Arc<Tools>),
}

pub struct Examiner<'a> {
    respondent: Respondent<'a>,
    pub(super) tools: &'a Tools,
    pub(super) masks: &'a [Polygon],
    /// The user's own kinds that apply here.
    own: &'a [Kind],
    /// What moved or changed, if that is why the look is taken.
    pub(super) motion: Option<Region>,
    /// Where the detector has looked, and what it found there.
    pub(super) searched: Vec<(Place, Vec<Detection>)>,
    painted: Vec<(usize, Canvas)>,
    pub(super) work: Work,
    pause: &'a dyn Fn(),
}

/// The crop that shows `region` well.
pub(super) fn around(region: Region, shot: &Shot, framing: Framing) -> Region {
    Region::of(crop_around(region, shot.size(), framing), shot.size())
}

impl<'a> Examiner<'a> {
    pub fn new(model: &'a Model, tools: &'a Tools, masks: &'a [Polygon], own: &'a [Kind]) -> Self {
        Self::of(Respondent::Local(model), tools, masks, own)
    }

    /// For a thread that is not the worker's.
    pub fn consulting(terms: Consultation<'a>, tools: &'a Arc<Tools>, masks: &'a [Polygon], own: &'a [Kind]) -> Self {
        Self::of(Respondent::Remote(terms, tools), tools, masks, own)
    }

    fn of(respondent: Respondent<'a>, tools: &'a Tools, masks: &'a [Polygon], own: &'a [Kind]) -> Self {
        let (searched, painted, work) = Default::default();
        Self { respondent, tools, masks, own, motion: None, searched, painted, work, pause: &|| {} }
    }

    /// `pause` is called before each pass of the detector or the model, and may do more pressing work.
    pub fn pausing(self, pause: &'a dyn Fn()) -> Self {
        Self { pause, ..self }
    }

    /// `work` is that of another analyzer on the same look.
    pub fn adding_to(self, work: Work) -> Self {
        Self { work, ..self }
    }

    /// For a few pixels' worth of work on this thread.
    pub(super) fn cpu(&self) -> Cpu {
        match self.respondent {
            Respondent::Local(model) => model.cpu().clone(),
            Respondent::Remote(..) => Cpu::new(Isa::REFERENCE, 1),
        }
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
        let (tools, pixels) = (self.tools, crop.pixels(shot.size()));
        let Some(detector) = &tools.detector else { return Ok(None) };
        let search = match self.respondent {
            Respondent::Local(model) => {
                (self.pause)();
                self.with_picture(shot, |picture| tools.search(model.cpu(), &picture, pixels, side))
            }
            Respondent::Remote(Consultation { cores, priority, .. }, tools) => {
                let (tools, shot, masks, sent) = (tools.clone(), shot.clone(), self.masks.to_vec(), Instant::now());
                let (queued, search) = cores.run(priority, move |cpu| {
                    (sent.elapsed(), shot.with_masks(&masks, |picture| tools.search(cpu, picture, pixels, side)))
                })?;
                self.work.queued += queued;
                search
            }
        };
        let Search { found, levels, time, operations } = search?;
        self.work.detected(shot, self.masks, (pixels, detector.scaled_size(pixels, side)), levels, time);
        self.work.operations += operations;
        self.searched.push((Place { frame: shot.order, region: crop }, found.clone()));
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
        let model = match self.respondent {
            Respondent::Local(model) => model,
            Respondent::Remote(terms, _) => return self.ask_remote(terms, (shot, crop), topics, baseline_for),
        };
        (self.pause)();
        let (questions, crop, before) = (&self.tools.questions, crop.pixels(shot.size()), model.cpu().operations());
        let ((reading, cost), levels) = self.with_picture(shot, |picture| {
            let levels = levels(&picture, crop);
            questions
                .ask(model, Image { picture, crop, levels, detail: Detail::Low }, topics)
                .map(|read| (read, levels))
        })?;
        self.work.operations += model.cpu().operations() - before;
        let asked = Asked::new(topics, Some(&reading));
        self.work.asked(shot, self.masks, (asked, cost), levels, baseline_for.map(|shot| shot.order));
        self.work.questions.extend(
            topics
                .iter()
                .map(|&topic| (topic.name(), questions.text(topic)))
                .map(|(name, (text, opening))| (name.into(), format!("{text} {opening}").trim_end().into())),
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
