//! Following one source, and getting a live one back when it is lost.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use watchpost_capture::{CaptureError, Video};

use super::Run;
use super::film::Film;
use super::main_stream::MainStream;
use super::printer::Printer;
use crate::cli::console::clock;
use crate::lock;
use crate::outlet::Pace;
use crate::pipeline::{Ailment, Camera, FROZEN, Outages, Vitals, Watcher};
use crate::record::Record;
use crate::station::{CameraState, Condition};
use crate::store::Class;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// For a fault such as a wrong password, since cameras lock out whoever keeps trying one.
const WARY_RETRY: Duration = Duration::from_secs(300);
/// A connection that ends sooner does not count as the camera being back.
const STEADY: Duration = Duration::from_secs(10);

/// Where one camera's records go.
struct Channel<'a> {
    run: &'a Run<'a>,
    camera: &'a Camera,
    main: Option<&'a MainStream>,
    printer: Mutex<Printer>,
    film: Mutex<Film>,
}

impl<'a> Channel<'a> {
    fn new(run: &'a Run<'a>, camera: &'a Camera) -> Self {
        Self { run, camera, main: None, printer: Mutex::default(), film: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, CameraState> {
        self.run.station.camera(&self.camera.view.name).expect("the station was made with this camera")
    }

    /// A camera that is stopping has nothing left to miss.
    fn pace(&self) -> Pace {
        if self.camera.source.is_live() && !self.run.stopped() { Pace::Live } else { Pace::Recorded }
    }

    fn publish(&self, record: &Record) -> Result<()> {
        let json = self.run.outlet.send(record.clone(), self.pace())?;
        self.run.print(&mut lock(&self.printer), record, &json, self.camera.source.is_live())
    }

    fn cut_clip(&self) {
        let clip = lock(&self.film).cut();
        clip.into_iter()
            .for_each(|(events, reel, severity)| self.run.outlet.keep_clip(events, reel, severity, self.pace()));
    }

    /// Feeds `video` to the pipeline until it ends or fails, and gives its fault if it has one. `offset` is the
    /// source's time at its first frame. `progress` hears each frame's time, for how long the picture has been the same,
    /// and whether the view can be read.
    fn follow(
        &self,
        mut video: Video,
        offset: Duration,
        mut progress: impl FnMut(Duration, Duration, bool) -> Result<()>,
    ) -> Result<Option<CaptureError>> {
        let Some(pipeline) = self.run.pipeline() else { return Ok(None) };
        let (films, publish) = (self.run.station.store.keeps(Class::Clip), |record: &Record| {
            lock(&self.film).note(record);
            self.publish(record)
        });
        // New masks and zones make a new view of the same stream.
        loop {
            let camera = Camera { view: self.state().view.clone(), ..self.camera.clone() };
            let mut watcher = Watcher::new(pipeline, &camera, offset, &publish);
            let ending = loop {
                let frame = match video.next_frame() {
                    Ok(Some(frame)) => frame,
                    ending => break Ok(Some(ending.err())),
                };
                if !Arc::ptr_eq(&self.state().view, &camera.view) {
                    break Ok(None);
                }
                if let Err(error) = progress(frame.time(), video.unchanged_for(), watcher.can_see()) {
                    break Err(error);
                }
                watcher.offer_sharper(self.main.filter(|_| watcher.is_busy()).and_then(MainStream::ask));
                if let Err(error) = watcher.observe(frame) {
                    break Err(error);
                }
                self.note_frame(&watcher, video.unchanged_for());
                let shot = watcher.latest().filter(|_| films);
                if shot.is_some_and(|shot| lock(&self.film).add(shot, &camera.view.motion.masks, watcher.is_busy())) {
                    self.cut_clip();
                }
            };
            let finished = watcher.finish();
            self.cut_clip();
            *lock(&self.film) = Film::default();
            if let Some(fault) = ending.and_then(|ending| finished.map(|()| ending))? {
                return Ok(fault);
            }
        }
    }

    fn note_frame(&self, watcher: &Watcher, unchanged_for: Duration) {
        let mut state = self.state();
        (state.latest, state.fault) = (watcher.latest().cloned(), None);
        state.counts.frames += 1;
        state.condition = match watcher.can_see() {
            false => Condition::Blind,
            true if unchanged_for >= FROZEN => Condition::Frozen,
            true => Condition::Watching,
        };
    }

    /// Says whether this is another fault than the last.
    fn note_loss(&self, fault: &CaptureError) -> bool {
        let mut state = self.state();
        state.counts.losses += u64::from(state.condition != Condition::Offline);
        (state.condition, state.latest) = (Condition::Offline, None);
        state.fault.replace(fault.to_string()) != state.fault
    }
}

impl Run<'_> {
    pub(super) fn file(&self, camera: &Camera) -> Result<()> {
        let (console, channel) = (&self.app.console, Channel::new(self, camera));
        let video = match Video::open(&camera.source, self.stop.clone()) {
            Ok(video) => video,
            Err(CaptureError::Stopped) => return Ok(()),
            Err(fault) => {
                channel.note_loss(&fault);
                console.fail(fault);
                self.lose_hope();
                return Ok(());
            }
        };
        // Its progress would get in the way of the bar.
        self.pipeline();
        let bar = video
            .duration()
            .map(|length| console.bar(&camera.view.name, length.as_millis() as u64, "{percent}%, {eta} left"));
        let reached = std::cell::Cell::new(Duration::ZERO);
        let fault = channel.follow(video, Duration::ZERO, |time, _, _| {
            reached.set(time);
            bar.iter().for_each(|bar| bar.set_position(time.as_millis() as u64));
            Ok(())
        })?;
        drop(bar);
        let mut state = channel.state();
        (state.condition, state.latest) = (Condition::Finished, None);
        match (fault, lock(&channel.printer).alerts) {
            (Some(fault), _) => console.fail(fault),
            _ if console.json || state.counts.frames == 0 => {}
            (None, count) => {
                let alerts = match count {
                    0 => "no alerts".into(),
                    1 => "1 alert".into(),
                    count => format!("{count} alerts"),
                };
                console.note(format_args!("{}: {alerts} in {} of video", camera.view.name, clock(reached.get())));
            }
        }
        Ok(())
    }

    /// Counts a source that failed its first try, and stops the run if they all have.
    fn lose_hope(&self) {
        if self.hopeful.fetch_sub(1, SeqCst) == 1 {
            self.stop.store(true, SeqCst);
        }
    }

    pub(super) fn live(&self, camera: &Camera, main: &MainStream) -> Result<()> {
        let (console, channel) =
            (&self.app.console, Channel { main: camera.main.as_ref().map(|_| main), ..Channel::new(self, camera) });
        // After a power cut the box is up before its cameras, so those of a config are never given up.
        let (mut trusted, mut first_try, mut delay) = (self.station.configured, true, FIRST_RETRY);
        let (began, mut lost, mut last_fault) = (Instant::now(), Duration::ZERO, String::new());
        let (mut vitals, mut outages) = (Vitals::new(Ailment::Offline), Outages::new(camera.view.clone()));
        let mut announce = |vitals: &Vitals, fault: &str, now| {
            let Some(Some(pipeline)) = self.pipeline.get() else { return Ok(()) };
            outages
                .update(pipeline, vitals.ailments(now), fault, now)
                .iter()
                .try_for_each(|record| channel.publish(record))
        };
        while !self.stopped() {
            let fault = match Video::open(&camera.source, self.stop.clone()) {
                Ok(video) => {
                    console.note(format_args!("{}: watching {}", camera.view.name, camera.source));
                    let offset = if first_try { Duration::ZERO } else { began.elapsed().max(lost) };
                    let mut reached = Duration::ZERO;
                    let fault = channel.follow(video, offset, |time, unchanged_for, readable| {
                        reached = time;
                        vitals.note_frame(offset + time, unchanged_for, readable);
                        announce(&vitals, &last_fault, offset + time)
                    })?;
                    (trusted, lost) = (true, began.elapsed().max(offset + reached));
                    delay = if reached >= STEADY { FIRST_RETRY } else { delay };
                    fault
                }
                Err(CaptureError::Stopped) => None,
                Err(fault) => Some(fault),
            };
            let Some(fault) = fault else { break };
            let is_new = channel.note_loss(&fault);
            vitals.note_loss(lost);
            last_fault = fault.to_string();
            if std::mem::take(&mut first_try) && !trusted {
                self.lose_hope();
            }
            // A camera that has worked may show any fault while it restarts, and giving up would leave it unwatched.
            if !trusted && (self.stopped() || !fault.is_retryable()) {
                console.fail(fault);
                break;
            }
            if is_new {
                console.note(format_args!("{}: {fault}; trying again", camera.view.name));
            }
            let retry = Instant::now() + if fault.is_retryable() || delay < LONGEST_RETRY { delay } else { WARY_RETRY };
            while !self.stopped() && Instant::now() < retry {
                announce(&vitals, &last_fault, began.elapsed().max(lost))?;
                self.pause(FIRST_RETRY);
            }
            delay = LONGEST_RETRY.min(if fault.is_retryable() { 2 } else { 8 } * delay);
        }
        outages.finish(began.elapsed().max(lost)).iter().try_for_each(|record| channel.publish(record))
    }
}
