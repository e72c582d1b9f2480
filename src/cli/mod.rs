//! The command line.

mod ask;
mod check;
mod console;
mod eval;
mod events;
mod loading;
mod models;
mod outlet;
mod watch;

use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use console::Console;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::FmtSpan;
use watchpost_kernels::{Cpu, Isa};

use crate::analyzer::Worker;
use crate::config::Config;
use crate::detector::Detector;
use crate::kind::Kind;
use crate::looks::Tools;
use crate::pipeline::Pipeline;
use crate::server;
use crate::store::Store;
use crate::validation::{Calibration, CalibrationFile};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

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
    #[arg(long, global = true, value_name = "FILE")]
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
    /// Watch video files or cameras, and print their events
    Watch(watch::Watch),
    /// Report what is in view in still pictures
    Check(check::Check),
    /// Print the model's own answer to a prompt, unchecked
    Ask(ask::Ask),
    /// Serve the model over HTTP, as OpenAI's chat completions
    Serve {
        /// A loopback address and port [default: 127.0.0.1:8080]
        #[arg(long, value_name = "ADDR")]
        listen: Option<SocketAddr>,
    },
    /// Fetch, import, list, verify and remove models
    #[command(subcommand)]
    Models(models::Models),
    /// Act on recorded events
    #[command(subcommand)]
    Events(events::Events),
    /// Measure a model on labelled pictures
    #[command(subcommand)]
    Eval(eval::Eval),
}

/// The settings in force, and the terminal.
struct App {
    config: Config,
    console: Console,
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

    fn pipeline(&self) -> Result<Pipeline> {
        let (own, model) = (self.config.calibration()?, self.model()?);
        let (detector, questions) = (self.detector(model.cpu())?, self.config.questions());
        let setup = CalibrationFile::new(model.identity(), detector.as_ref().map(Detector::identity), &questions);
        let calibration = Calibration::of(&setup, own.as_ref())?;
        if !Kind::BUILT_IN.into_iter().any(|kind| calibration.covers(kind)) {
            self.console.note(format_args!(
                "{} has no calibration, so it reports only what it is very sure of; see `watchpost eval calibrate`",
                model.identity().name
            ));
        }
        let tools = Tools { calibration: calibration.into(), detector, questions };
        Pipeline::new(model, tools, self.config.policy(), self.config.titles())
    }

    fn store(&self) -> Result<Store> {
        let folder = self.config.data.clone().or_else(|| Some(dirs::data_local_dir()?.join("watchpost")));
        Store::open(&folder.context("this user has no data folder; name one with --data")?)
    }

    fn listen(&self, address: SocketAddr, worker: &Worker) -> Result<TcpListener> {
        let listener = server::bind(address)?;
        self.console.note(format_args!(
            "serving {} at http://{}",
            worker.model().identity().name,
            listener.local_addr()?
        ));
        Ok(listener)
    }

    fn run(&self, command: Command) -> Result<()> {
        match command {
            Command::Watch(watch) => watch.run(self),
            Command::Check(check) => check.run(self),
            Command::Ask(ask) => ask.run(self),
            Command::Models(models) => models.run(self),
            Command::Events(events) => events.run(self),
            Command::Eval(eval) => eval.run(self),
            Command::Serve { listen } => {
                let address = server::check_address(listen.or(self.config.listen).unwrap_or(DEFAULT_ADDRESS.parse()?))?;
                let worker = Worker::start(self.model()?)?;
                server::serve(self.listen(address, &worker)?, worker)
            }
        }
    }
}

impl Options {
    fn config(self) -> Result<Config> {
        let mut config = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        // The projector in the file is for the model in the file.
        config.mmproj = self.mmproj.or(config.mmproj.filter(|_| self.model.is_none()));
        config.model = self.model.or(config.model);
        config.detector.model = self.detector.or(config.detector.model);
        config.data = self.data.or(config.data);
        config.threads = self.threads.or(config.threads);
        Ok(config)
    }
}

pub fn run() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    let filter = EnvFilter::try_from_env("WATCHPOST_LOG").unwrap_or_else(|_| EnvFilter::new("watchpost=warn"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(std::io::stderr)
        .init();

    let console = Console::new(options.json);
    match options.config() {
        Ok(config) => {
            let app = App { config, console };
            let outcome = app.run(command);
            app.console.conclude(outcome)
        }
        Err(error) => console.conclude(Err(error)),
    }
}
