//! `watchpost watch`: a thread for each live camera, one for the files, and one that keeps house.

mod camera;
mod film;
mod frigate;
mod housekeeping;
mod main_stream;
mod printer;

use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Once, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use main_stream::MainStream;
use printer::Printer;
use sd_notify::NotifyState;
use watchpost_notify::frigate::Frigate;

use super::App;
use crate::analyzer::Route;
use crate::outlet::Outlet;
use crate::pipeline::{Camera, Pipeline};
use crate::record::Record;
use crate::server::{self, Entrance};
use crate::station::Station;

const MAX_LIVE_CAMERAS: usize = 128;

#[derive(Args)]
pub struct Watch {
    /// Video files, rtsp:// or http:// addresses, or /dev/videoN [default: the cameras in --config]
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// Also serve the review page and the model on this address, as `serve` does
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
}

struct Run<'a> {
    app: &'a App,
    station: Arc<Station>,
    outlet: Outlet,
    entrance: Option<Entrance>,
    /// For sources on the command line it is loaded once one has opened, so that a mistyped one does not wait for a download.
    pipeline: OnceLock<Option<Arc<Pipeline>>>,
    stop: Arc<AtomicBool>,
    /// Sources that have not yet failed to open. When none is left there is nothing to wait for.
    hopeful: AtomicUsize,
    cannot_print: Once,
}

impl Watch {
    pub fn run(self, app: &App) -> Result<()> {
        let cameras = app.config.cameras(&self.sources)?;
        let (live, files): (Vec<&Camera>, Vec<&Camera>) = cameras.iter().partition(|camera| camera.source.is_live());
        ensure!(live.len() <= MAX_LIVE_CAMERAS, "at most {MAX_LIVE_CAMERAS} cameras can be watched at once");
        if live.len() > 1 {
            housekeeping::shun_huge_pages();
        }
        let entrance =
            self.listen.or(app.config.listen).map(|address| Entrance::new(address, &app.config)).transpose()?;
        let theirs = if self.sources.is_empty() { app.config.frigate_cameras() } else { Vec::new() };
        let views =
            cameras.iter().map(|camera| camera.view.clone()).chain(theirs.iter().map(|camera| camera.view.clone()));
        let station = app.station(views, self.sources.is_empty())?;
        let outlet = app.outlet(&station)?.with_sinks()?;
        let frigate = match (app.config.sinks()?.mqtt, app.config.frigate()?) {
            (Some(mqtt), Some(settings)) if !theirs.is_empty() => {
                let names = theirs.iter().map(|camera| camera.theirs.clone()).collect();
                Some(Frigate::start(&mqtt, &settings, &station.store.station()?, names, app.note())?)
            }
            _ => None,
        };
        let run = &Run {
            app,
            station,
            outlet,
            entrance,
            pipeline: OnceLock::new(),
            stop: Arc::default(),
            hopeful: (cameras.len() + theirs.len()).into(),
            cannot_print: Once::new(),
        };
        for kind in app.config.policy().silenced_emergencies().filter(|_| run.station.configured) {
            app.console.note(format_args!("with these [alerts] settings, {kind} raises no alert"));
        }
        run.tidy();
        if run.station.configured && !(live.is_empty() && theirs.is_empty()) {
            run.pipeline();
        }
        let mains: Vec<MainStream> = live.iter().map(|_| MainStream::default()).collect();
        thread::scope(|scope| {
            for (source, main) in
                live.iter().zip(&mains).filter_map(|(camera, main)| Some((camera.main.as_ref()?, main)))
            {
                scope.spawn(|| run.aside(|| main.serve(run, source)));
            }
            scope.spawn(|| run.aside(|| run.keep_house()));
            let mut live: Vec<_> = live
                .into_iter()
                .zip(&mains)
                .map(|(camera, main)| scope.spawn(|| run.or_stop(|| run.live(camera, main))))
                .collect();
            if let Some((frigate, pipeline)) = frigate.as_ref().and_then(|frigate| Some((frigate, run.pipeline()?))) {
                live.push(scope.spawn(|| run.or_stop(|| run.follow_frigate(frigate, pipeline, &theirs))));
            }
            // One after another, so that their records always come in the same order.
            let files = run.or_stop(|| files.into_iter().try_for_each(|camera| run.file(camera)));
            let outcomes = live.into_iter().map(|camera| camera.join().expect("`or_stop` catches panics"));
            let outcome = outcomes.fold(files, Result::and);
            run.stop.store(true, SeqCst);
            outcome
        })
    }
}

impl Run<'_> {
    fn stopped(&self) -> bool {
        self.stop.load(SeqCst)
    }

    /// Returns early when the run stops.
    fn pause(&self, time: Duration) {
        let end = Instant::now() + time;
        while !self.stopped() && Instant::now() < end {
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// A source's own faults are reported where they happen. Any other error, or a panic, ends the whole run, so that
    /// no camera seems to be watched when it is not.
    fn or_stop(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("a thread failed")));
        outcome.inspect_err(|_| self.stop.store(true, SeqCst))
    }

    fn aside(&self, work: impl FnOnce()) {
        let work = || {
            work();
            Ok(())
        };
        self.or_stop(work).unwrap_or_else(|error| self.app.console.fail(error));
    }

    /// The cameras of a config are watched for the sake of their alerts, which a full log or a closed pipe must not stop.
    fn print(&self, printer: &mut Printer, record: &Record, json: &str, live: bool) -> Result<()> {
        match printer.print(&self.app.console, record, json, live) {
            Err(error) if live && self.station.configured => {
                self.cannot_print
                    .call_once(|| self.app.console.note(format_args!("cannot print: {error:#}; alerts go on")));
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn pipeline(&self) -> Option<&Pipeline> {
        let start = || {
            let routes = self.station.names().filter_map(|name| Some(self.station.camera(name)?.view.route.clone()));
            // The server answers from the local model.
            let routes: Vec<Route> = routes.chain(self.entrance.as_ref().map(|_| Route::default())).collect();
            let pipeline = Arc::new(self.app.pipeline(&self.station, &routes)?);
            let stop = self.stop.clone();
            // The first signal lets open events end. A second does not wait.
            ctrlc::set_handler(move || _ = stop.swap(true, SeqCst).then(|| std::process::exit(130)))?;
            if let Some((entrance, worker)) = self.entrance.clone().zip(pipeline.cores().worker().cloned()) {
                let station = self.station.clone();
                let listener = self.app.listen(&entrance, &worker)?;
                let shared = pipeline.clone();
                let checker = self.app.checker(move || Ok(shared.clone()));
                let serve = move || {
                    server::serve(listener, entrance, worker, checker, station)
                        .inspect_err(|error| tracing::error!("the server stopped: {error:#}"))
                };
                thread::Builder::new().name("server".into()).spawn(serve).context("cannot start the server")?;
            }
            let _ = sd_notify::notify(&[NotifyState::Ready]);
            anyhow::Ok(pipeline)
        };
        let give_up = |error| {
            self.app.console.fail(error);
            self.stop.store(true, SeqCst);
        };
        self.pipeline.get_or_init(|| start().map_err(give_up).ok()).as_deref()
    }
}
