//! The command line.

mod ask;
mod check;
mod console;
mod doctor;
mod eval;
mod events;
mod loading;
mod models;
mod replay;
mod serve;
mod setup;
mod tidy;
mod watch;

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroU8;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand};
use console::Console;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::FmtSpan;
use watchpost_kernels::{Cpu, Isa};

use crate::analyzer::{Cores, Remote, Route, Worker};
use crate::config::Config;
use crate::detector::Detector;
use crate::kind::Kind;
use crate::looks::Tools;
use crate::outlet::{Note, Outlet};
use crate::pipeline::{CameraView, Pipeline};
use crate::server::{Checker, Entrance};
use crate::station::Station;
use crate::store::Store;
use crate::validation::{Calibration, CalibrationFile};

/// Turns camera video into a few short alerts that can be believed, offline.
#[derive(Parser)]
#[command(name = "watchpost", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
struct Options {
    /// Print JSON lines on stdout, and nothing else there
    #[arg(long, global = true)]
    json: bool,
    /// A TOML file of cameras and settings; options given here win over it
    #[arg(long, global = true, value_name = "FILE", env = "WATCHPOST_CONFIG")]
    config: Option<PathBuf>,
    /// Where records are kept [default: watchpost in the user's data folder]
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A name from `models list`, a GGUF file, a Hugging Face folder or a .pack file [default: smolvlm2-500m]
    #[arg(long, global = true, value_name = "NAME")]
    model: Option<String>,
    /// The projector that goes with a GGUF model
    #[arg(long, global = true, value_name = "FILE")]
    mmproj: Option<PathBuf>,
    /// A detector from `models list`, an .onnx file, or "none" [default: detr-resnet-50]
    #[arg(long, global = true, value_name = "NAME")]
    detector: Option<String>,
    /// Threads for the model [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroU8>,
}

#[derive(Subcommand)]
enum Command {
    /// Write a commented config, to --config or else to watchpost.toml
    Init(setup::Init),
    /// Check the config, the cameras, the models, the analyzers, the sinks and the disk
    Doctor,
    /// Watch video files or cameras, and print their events
    Watch(watch::Watch),
    /// Report what is in view in still pictures
    Check(check::Check),
    /// Print the model's own answer to a prompt, unchecked
    Ask(ask::Ask),
    /// Serve the review page, and the model through OpenAI's and Ollama's APIs
    Serve {
        /// An address and port; any but loopback needs [users] or [keys] in --config [default: 127.0.0.1:8080]
        #[arg(long, value_name = "ADDR")]
        listen: Option<SocketAddr>,
    },
    /// Fetch, import, list, verify and remove models
    #[command(subcommand)]
    Models(models::Models),
    /// Let cameras alert
    Arm(setup::Arming),
    /// Have cameras only log, but for falls and fire
    Disarm(setup::Arming),
    /// List, show, export, label, purge and replay recorded events
    #[command(subcommand)]
    Events(events::Events),
    /// Measure a model on labelled pictures
    #[command(subcommand)]
    Eval(eval::Eval),
}

/// The settings in force, and the terminal.
#[derive(Clone)]
struct App {
    config: Arc<Config>,
    /// From the command line.
    mmproj: Option<PathBuf>,
    console: Arc<Console>,
}

impl App {
    fn cpu(&self) -> Result<Cpu> {
        let cpu = match self.config.threads {
            Some(threads) => Cpu::new(Isa::from_env()?, threads.get().into()),
            None => Cpu::from_env()?,
        };
        if cpu.isa() == Isa::REFERENCE {
            self.console.note(
                "the plain reference kernels are in use, which are very slow; the fast ones need AVX2 or NEON dotprod",
            );
        }
        Ok(cpu)
    }

    /// For cameras with these `routes`. The local model is loaded only if one of them needs it.
    fn pipeline(&self, station: &Arc<Station>, routes: &[Route]) -> Result<Pipeline> {
        // A mistake in these two should show before the model is fetched.
        self.config.calibration()?;
        let remotes = self.config.remotes(routes).map(|(_, settings)| Ok(Remote::new(settings?, station.clone())));
        let remotes = remotes.collect::<Result<_>>()?;
        let cores = match routes.iter().any(Route::needs_local_model) {
            true => Cores::WithModel(Worker::start(self.model()?)?),
            false => Cores::Bare(Worker::start(self.cpu()?)?),
        };
        self.pipeline_on(cores, remotes, station)
    }

    fn pipeline_on(&self, cores: Cores, remotes: Vec<Remote>, station: &Station) -> Result<Pipeline> {
        let (detector, questions) = (self.detector(cores.cpu())?, self.config.questions());
        let (identity, mut calibration) = (detector.as_ref().map(Detector::identity), Calibration::default());
        if let Some(model) = cores.worker().map(|worker| worker.model().identity()) {
            let setup = CalibrationFile::new(model, identity, &questions);
            calibration = Calibration::of(&setup, self.config.calibration()?.as_ref())?;
            if !Kind::BUILT_IN.into_iter().any(|kind| calibration.covers(kind)) {
                self.console.note(format_args!(
                    "{} has no calibration, so it reports only what it is very sure of; see `watchpost eval calibrate`",
                    model.name
                ));
            }
        }
        for Remote { settings, .. } in &remotes {
            settings.calibration.iter().for_each(|file| calibration.lend(settings.name, file, identity));
        }
        let tools = Tools { calibration: calibration.into(), detector, questions };
        let pipeline = Pipeline::new(cores, tools, self.config.policy(), station.hushes.clone(), self.config.titles());
        Ok(pipeline.with_remotes(remotes))
    }

    fn checker(&self, load: impl Fn() -> Result<Arc<Pipeline>> + Send + Sync + 'static) -> Checker {
        Checker::new(self.config.view("request", false), load)
    }

    fn data_folder(&self) -> Result<PathBuf> {
        let folder = self.config.data.clone().or_else(|| Some(dirs::data_local_dir()?.join("watchpost")));
        folder.context("this user has no data folder; name one with --data")
    }

    fn store(&self) -> Result<Store> {
        // A stick that was not mounted after a power cut must not stop the alerts.
        let without_key = |error| {
            self.console.note(format_args!("{error:#}; without the key, no picture or clip is stored or shown"));
            None
        };
        let settings = self.config.storage().map(|(retention, key)| (retention, key.unwrap_or_else(without_key)));
        Store::open(&self.data_folder()?, settings)
    }

    /// For looking at events: a mistyped folder is not created, and no event is open that nobody is watching.
    fn existing_store(&self) -> Result<Store> {
        let folder = self.data_folder()?;
        ensure!(Store::exists(&folder), "there are no records in {}; check --data and --config", folder.display());
        let store = self.store()?;
        store.recover().map(drop).unwrap_or_else(|error| self.console.note(format_args!("{error:#}")));
        Ok(store)
    }

    fn station(&self, views: impl IntoIterator<Item = Arc<CameraView>>, configured: bool) -> Result<Arc<Station>> {
        Station::new(self.config.clone(), self.store()?, views, configured).map(Arc::new)
    }

    fn outlet(&self, station: &Arc<Station>) -> Result<Outlet> {
        Outlet::open(station.clone(), self.note())
    }

    fn note(&self) -> Note {
        let console = self.console.clone();
        Arc::new(move |text| console.note(text))
    }

    /// Writes a file that only its owner can read, and says so.
    fn save_private(&self, folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
        let (path, folder) = (folder.join(name), DirBuilder::new().recursive(true).mode(0o700).create(folder));
        let file =
            folder.and_then(|()| File::options().create(true).truncate(true).write(true).mode(0o600).open(&path));
        file.and_then(|mut file| file.write_all(bytes)).with_context(|| format!("cannot write {}", path.display()))?;
        self.console.note(format_args!("wrote {}", path.display()));
        Ok(())
    }

    fn listen(&self, entrance: &Entrance, worker: &Worker) -> Result<TcpListener> {
        let listener = entrance.bind()?;
        self.console.note(format_args!(
            "serving {} at http://{}",
            worker.model().identity().name,
            listener.local_addr()?
        ));
        Ok(listener)
    }

    fn run(&self, command: Command, config_path: Option<PathBuf>) -> Result<()> {
        match command {
            Command::Init(init) => init.run(self, config_path),
            Command::Doctor => doctor::run(self),
            Command::Arm(cameras) => cameras.run(self, true),
            Command::Disarm(cameras) => cameras.run(self, false),
            Command::Watch(watch) => watch.run(self),
            Command::Check(check) => check.run(self),
            Command::Ask(ask) => ask.run(self),
            Command::Models(models) => models.run(self),
            Command::Events(events) => events.run(self),
            Command::Eval(eval) => eval.run(self),
            Command::Serve { listen } => serve::run(self, listen),
        }
    }
}

impl Options {
    fn config(self) -> Result<Config> {
        let mut config = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        // The projector in the file is for the model in the file.
        config.mmproj = config.mmproj.filter(|_| self.model.is_none());
        config.model = self.model.or(config.model);
        config.detector.model = self.detector.or(config.detector.model);
        config.data = self.data.or(config.data);
        config.threads = self.threads.or(config.threads);
        Ok(config)
    }
}

pub fn run() -> ExitCode {
    let Cli { command, mut options } = Cli::parse();
    let filter = EnvFilter::try_from_env("WATCHPOST_LOG").unwrap_or_else(|_| EnvFilter::new("watchpost=warn"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(std::io::stderr)
        .init();

    let (console, mmproj) = (Arc::new(Console::new(options.json)), options.mmproj.take());
    // That command writes the file.
    let new_config = options.config.take_if(|_| matches!(command, Command::Init(_)));
    let app = options.config().map(|config| App { config: config.into(), mmproj, console: console.clone() });
    console.conclude(app.and_then(|app| app.run(command, new_config)))
}
