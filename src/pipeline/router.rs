//! Takes a look by its camera's route. One analyzer takes the whole of it, since a crop can be held against the quiet
//! view only by the same eyes.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use anyhow::{Context, Result};

use super::{CameraView, Pending, Report};
use crate::analyzer::{Analyzer, Cores, Priority, Remote, Route, Unanswered};
use crate::detector::Detector;
use crate::kind::Kind;
use crate::looks::{Consultation, Examiner, Look, Seen, Tools};
use crate::record::{Trail, Work};
use crate::validation::Answer;

#[derive(Clone)]
pub(super) struct Router {
    pub cores: Cores,
    pub tools: Arc<Tools>,
    pub remotes: Arc<BTreeMap<&'static str, Remote>>,
}

/// A look, and whose it is.
struct Errand {
    look: Look,
    priority: Priority,
    view: Arc<CameraView>,
    asked: Instant,
}

impl Router {
    pub fn trail(&self, route: &Route) -> Trail {
        let remotes = route.remotes().filter_map(|name| Some(&self.remotes.get(name)?.settings));
        let local = self.cores.worker().map(|worker| worker.model()).filter(|_| route.needs_local_model());
        Trail::new(route, local, remotes, self.tools.detector.as_ref().map(Detector::identity))
    }

    pub fn begin(&self, look: Look, priority: Priority, view: &Arc<CameraView>) -> Result<Pending> {
        let errand = Arc::new(Errand { look, priority, view: view.clone(), asked: Instant::now() });
        if view.route.remotes().next().is_none() {
            return self.begin_locally(errand, Work::default());
        }
        // A wait for the network must not hold the thread that owns the cores.
        let (router, (reply, report)) = (self.clone(), mpsc::channel());
        let thread = std::thread::Builder::new().name("remote look".into());
        thread.spawn(move || reply.send(router.route(&errand)).is_ok()).context("cannot start a remote look")?;
        Ok(Pending(report))
    }

    fn begin_locally(&self, errand: Arc<Errand>, mut work: Work) -> Result<Pending> {
        let (tools, queued, (reply, report)) = (self.tools.clone(), Instant::now(), mpsc::channel());
        self.cores.worker().context("the local model is not loaded")?.submit(errand.priority, move |turn| {
            let (Errand { look, view, asked, .. }, give_way) = (&*errand, || turn.give_way());
            work.queued += queued.elapsed();
            let examiner = Examiner::new(turn.model, &tools, &view.motion.masks, &view.own_kinds);
            let mut examiner = examiner.pausing(&give_way).adding_to(work);
            let seen = look.take(&mut examiner);
            // The camera may have stopped, and then nobody is left to tell.
            let _ = reply.send(seen.map(|seen| Report { seen, work: examiner.into_work(), total: asked.elapsed() }));
        })?;
        Ok(Pending(report))
    }

    fn take(&self, analyzer: &Analyzer, errand: &Arc<Errand>, work: Work) -> Result<Report> {
        let Analyzer::Remote(name) = analyzer else { return self.begin_locally(errand.clone(), work)?.wait() };
        let Errand { look, priority, view, asked } = &**errand;
        let consultation = Consultation {
            remote: self.remotes.get(&**name).with_context(|| format!("the analyzer {name} is not set up"))?,
            deadline: Instant::now() + view.route.deadline,
            blur_heads: view.route.blur_heads,
            cores: &self.cores,
            priority: *priority,
        };
        let mut examiner =
            Examiner::consulting(consultation, &self.tools, &view.motion.masks, &view.own_kinds).adding_to(work);
        let seen = look.take(&mut examiner).or_else(|error| {
            error.downcast().map(|why: Unanswered| Seen::unanswered(format!("analyzer {name}: {why}")))
        })?;
        Ok(Report { seen, work: examiner.into_work(), total: asked.elapsed() })
    }

    fn route(&self, errand: &Arc<Errand>) -> Result<Report> {
        let Route { primary, backup, second_opinion, .. } = &errand.view.route;
        let (mut by, mut spare, mut work) = (primary, backup.as_ref(), Work::default());
        if let Some(remote) = errand.view.route.remotes().next().and_then(|name| self.remotes.get(name))
            && let Some(backup) = spare.take_if(|_| *primary != Analyzer::Local && remote.is_down())
        {
            work.tally(remote.settings.name).note_error("it was passed over, having just failed");
            by = backup;
        }
        let mut report = self.take(by, errand, work)?;
        if let Some(backup) = spare.filter(|_| report.seen.unanswered.is_some()) {
            (by, report) = (backup, self.take(backup, errand, report.work)?);
        }
        let doubted = self.doubted(&report.seen, &errand.look);
        if let Some(other) = second_opinion.as_ref().filter(|&other| other != by && !doubted.is_empty()) {
            let second = self.take(other, errand, report.work)?;
            report.seen.settle(&doubted, second.seen);
            report = Report { seen: report.seen, ..second };
        }
        Ok(report)
    }

    /// The kinds that are unsure and would be news. An unsure species is not among them, since `animal` says enough.
    fn doubted(&self, seen: &Seen, look: &Look) -> Vec<Kind> {
        let answer =
            |kind| seen.sighting(kind).map(|each| self.tools.calibration.probability(kind, each.signal).answer());
        let kinds = seen.sightings.iter().map(|each| each.kind);
        let news = kinds.filter(|kind| !Kind::SPECIES.contains(kind) && !look.known().contains(kind));
        news.filter(|&kind| answer(kind) == Some(Answer::Unsure) && answer(kind.subject()) != Some(Answer::No))
            .collect()
    }
}
