use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use watchpost_capture::{CaptureError, Video};

use super::App;
use super::console::{clock, summary};
use super::outlet::Outlet;
use crate::pipeline::{Camera, Pipeline, Watcher};
use crate::record::Record;
use crate::server;

const MAX_LIVE_CAMERAS: usize = 128;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Watch {
    /// Video files, rtsp:// or http:// (MJPEG) addresses [default: the cameras in --config]
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// Also serve the model on this loopback address, as `serve` does
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
}

struct Run<'a> {
    app: &'a App,
    outlet: Outlet<'a>,
    address: Option<SocketAddr>,
    /// Loaded once a source has opened, so that a mistyped one does not wait for a download.
    pipeline: OnceLock<Option<Pipeline>>,
    stop: Arc<AtomicBool>,
    /// Sources that have not yet failed to open. When none is left there is nothing to wait for.
    hopeful: AtomicUsize,
}

impl Watch {
    pub fn run(self, app: &App) -> Result<()> {
        let cameras = app.config.cameras(&self.sources)?;
        let (live, files): (Vec<&Camera>, Vec<&Camera>) = cameras.iter().partition(|camera| camera.source.is_live());
        ensure!(live.len() <= MAX_LIVE_CAMERAS, "at most {MAX_LIVE_CAMERAS} cameras can be watched at once");
        let run = &Run {
            app,
            address: self.listen.or(app.config.listen).map(server::check_address).transpose()?,
            outlet: Outlet::open(app)?,
            pipeline: OnceLock::new(),
            stop: Arc::default(),
            hopeful: cameras.len().into(),
        };
        thread::scope(|scope| {
            let live: Vec<_> = live.into_iter().map(|camera| scope.spawn(|| run.or_stop(run.live(camera)))).collect();
            // One after another, so that their records always come in the same order.
            let files = run.or_stop(files.into_iter().try_for_each(|camera| run.file(camera)));
            live.into_iter()
                .map(|camera| camera.join().unwrap_or_else(|_| Err(anyhow!("a camera's thread failed"))))
                .fold(files, Result::and)
        })
    }
}

impl Run<'_> {
    fn stopped(&self) -> bool {
        self.stop.load(SeqCst)
    }

    /// A source's own faults are reported where they happen. Any other error, such as a full disk, ends the whole run.
    fn or_stop(&self, outcome: Result<()>) -> Result<()> {
        outcome.inspect_err(|_| self.stop.store(true, SeqCst))
    }

    fn pipeline(&self) -> Option<&Pipeline> {
        let start = || {
            let pipeline = self.app.pipeline()?;
            let stop = self.stop.clone();
            // The first signal lets open events end. A second does not wait.
            ctrlc::set_handler(move || _ = stop.swap(true, SeqCst).then(|| std::process::exit(130)))?;
            if let Some(address) = self.address {
                let listener = self.app.listen(address, pipeline.worker())?;
                let worker = pipeline.worker().clone();
                let serve = move || {
                    server::serve(listener, worker)
                        .inspect_err(|error| tracing::error!("the server stopped: {error:#}"))
                };
                thread::Builder::new().name("server".into()).spawn(serve).context("cannot start the server")?;
            }
            anyhow::Ok(pipeline)
        };
        let give_up = |error| {
            self.app.console.fail(error);
            self.stop.store(true, SeqCst);
        };
        self.pipeline.get_or_init(|| start().map_err(give_up).ok()).as_ref()
    }

    /// Feeds `video` to the pipeline until it ends or fails, and gives its fault if it has one.
    fn follow(&self, camera: &Camera, mut video: Video, offset: Duration) -> Result<Option<CaptureError>> {
        let Some(pipeline) = self.pipeline() else { return Ok(None) };
        let (console, alerts) = (&self.app.console, AtomicUsize::new(0));
        let said = Mutex::new(HashMap::new());
        let publish = |record: &Record| {
            let json = self.outlet.send(record)?;
            alerts.fetch_add(usize::from(record.alert && record.end_s.is_some()), SeqCst);
            // A person needs to hear what is new, and not that an event ended or came to nothing.
            let mut said = said.lock().unwrap_or_else(PoisonError::into_inner);
            let earlier = said.remove(&record.id).flatten();
            said.extend(record.end_s.is_none().then(|| (record.id, record.description.clone())));
            if !console.json && !record.notify && (record.description.is_none() || record.description == earlier) {
                return Ok(());
            }
            let when = match camera.source.is_live() {
                true => record.at_time.to_zoned(jiff::tz::TimeZone::system()).strftime("%F %T").to_string(),
                false => clock(Duration::from_secs_f64(record.at_s)),
            };
            let update = if record.revision > 1 { "  [same event]" } else { "" };
            Ok(console.result(json, format_args!("{when}  {}  {}{update}", record.camera, summary(record)))?)
        };
        let bar = video
            .duration()
            .map(|length| console.bar(&camera.view.name, length.as_millis() as u64, "{percent}%, {eta} left"));
        let (mut watcher, mut reached) = (Watcher::new(pipeline, camera, offset, &publish), Duration::ZERO);
        let ending = loop {
            let frame = match video.next_frame() {
                Ok(Some(frame)) => frame,
                ending => break Ok(ending.err()),
            };
            reached = frame.time();
            bar.iter().for_each(|bar| bar.set_position(reached.as_millis() as u64));
            if let Err(error) = watcher.observe(frame) {
                break Err(error);
            }
        };
        let finished = watcher.finish();
        let fault = ending.and_then(|fault| finished.map(|()| fault))?;
        drop(bar);
        if !console.json && !camera.source.is_live() && fault.is_none() {
            let alerts = match alerts.into_inner() {
                0 => "no alerts".into(),
                1 => "1 alert".into(),
                count => format!("{count} alerts"),
            };
            console.note(format_args!("{}: {alerts} in {} of video", camera.view.name, clock(reached)));
        }
        Ok(fault)
    }

    fn file(&self, camera: &Camera) -> Result<()> {
        if self.stopped() {
            return Ok(());
        }
        match Video::open(&camera.source, self.stop.clone()) {
            Ok(video) => {
                self.follow(camera, video, Duration::ZERO)?.into_iter().for_each(|fault| self.app.console.fail(fault))
            }
            Err(CaptureError::Stopped) => {}
            Err(fault) => {
                self.app.console.fail(fault);
                self.lose_hope();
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

    fn live(&self, camera: &Camera) -> Result<()> {
        let console = &self.app.console;
        let (mut connected, mut delay, mut reported): (Option<Instant>, _, _) = (None, FIRST_RETRY, None);
        while !self.stopped() {
            let fault = match Video::open(&camera.source, self.stop.clone()) {
                Ok(video) => {
                    console.note(format_args!("{}: watching {}", camera.view.name, camera.source));
                    let offset = connected.map_or(Duration::ZERO, |first| first.elapsed());
                    connected.get_or_insert_with(Instant::now);
                    (delay, reported) = (FIRST_RETRY, None);
                    self.follow(camera, video, offset)?
                }
                Err(CaptureError::Stopped) => None,
                Err(fault) => Some(fault),
            };
            let Some(fault) = fault else { break };
            if connected.is_none() && reported.is_none() {
                self.lose_hope();
            }
            // A camera that has worked may show any fault while it restarts, and giving up would leave it unwatched.
            let hopeless = connected.is_none() && (self.stopped() || !fault.is_retryable());
            if hopeless {
                console.fail(fault);
                break;
            }
            let message = fault.to_string();
            if reported.replace(message.clone()).as_ref() != Some(&message) {
                console.note(format_args!("{message}; trying again"));
            }
            let retry = Instant::now() + if fault.is_retryable() { delay } else { LONGEST_RETRY };
            while !self.stopped() && Instant::now() < retry {
                thread::sleep(Duration::from_millis(50));
            }
            delay = LONGEST_RETRY.min(2 * delay);
        }
        Ok(())
    }
}
