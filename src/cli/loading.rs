//! From the names in the settings to a loaded model and detector.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{DecimalBytes, ProgressBar};
use watchpost_kernels::Cpu;
use watchpost_models::catalog::{self, Entry, Job};
use watchpost_models::{Error, Files, Hub, Library, Model, Pack, Precision, Progress};

use super::App;
use crate::detector::Detector;

/// What a name stands for.
pub enum Choice {
    Catalog(&'static Entry),
    Imported(String),
    Pack(PathBuf),
    Files(Files),
}

impl Choice {
    fn of(library: &Library, name: &str, projector: Option<&Path>) -> Result<Self> {
        let path = Path::new(name);
        let choice = match catalog::find(name) {
            // A folder may well be named after its repository, and may not hold what the catalog pins.
            Ok(entry) if entry.name.eq_ignore_ascii_case(name) || !path.exists() => Self::Catalog(entry),
            _ if library.names().contains(&name.to_lowercase()) => Self::Imported(name.into()),
            _ if name.ends_with(".pack") => Self::Pack(path.into()),
            Err(unknown) if !path.exists() && projector.is_none() && !name.to_lowercase().ends_with(".gguf") => {
                return Err(unknown.into());
            }
            _ => return Ok(Self::Files(Files::new(path, projector)?)),
        };
        ensure!(projector.is_none(), "{name} has its own projector; --mmproj goes with a GGUF file as --model");
        Ok(choice)
    }
}

impl App {
    /// The config's projector is for the config's model, and not for one of another `name`.
    fn projector_for(&self, name: Option<&str>) -> Option<&Path> {
        self.mmproj.as_deref().or(self.config.mmproj.as_deref().filter(|_| name.is_none()))
    }

    /// The model of this `name`, or else the one in use.
    pub(super) fn choose_model(&self, library: &Library, name: Option<&str>) -> Result<Choice> {
        let projector = self.projector_for(name);
        Choice::of(library, name.or(self.config.model.as_deref()).unwrap_or(catalog::DEFAULT), projector)
    }

    /// The user's own files at `path`, or else those in use.
    pub(super) fn files(&self, path: Option<&str>) -> Result<Files> {
        let projector = self.projector_for(path);
        let path = path
            .or(self.config.model.as_deref())
            .context("name a GGUF file with its --mmproj, or a Hugging Face folder")?;
        Ok(Files::new(Path::new(path), projector)?)
    }

    /// Loads the model in use, first pulling or importing it if it has never been installed.
    pub(super) fn model(&self) -> Result<Model> {
        let library = Library::from_env()?;
        let pack = self.installed(&library, self.choose_model(&library, None)?, Job::Describe)?;
        Ok(library.load(&pack, self.cpu()?)?)
    }

    /// The same for the detector.
    pub(super) fn detector(&self, cpu: &Cpu) -> Result<Option<Detector>> {
        let network = match self.detector_name() {
            name if name.eq_ignore_ascii_case("none") => return Ok(None),
            path if path.to_lowercase().ends_with(".onnx") => watchpost_models::Detector::load_onnx(
                Path::new(path),
                self.config.detector.labels.as_deref(),
                cpu.clone(),
            ),
            name => {
                let choice = if name.ends_with(".pack") {
                    Choice::Pack(name.into())
                } else {
                    Choice::Catalog(catalog::find(name)?)
                };
                watchpost_models::Detector::load(
                    &self.installed(&Library::from_env()?, choice, Job::Detect)?,
                    cpu.clone(),
                )
            }
        };
        Detector::new(network?).map(Some)
    }

    pub(super) fn detector_name(&self) -> &str {
        self.config.detector.model.as_deref().unwrap_or(catalog::DEFAULT_DETECTOR)
    }

    fn installed(&self, library: &Library, choice: Choice, job: Job) -> Result<Pack> {
        let Choice::Catalog(entry) = choice else { return self.open(library, choice) };
        let wanted = match job {
            Job::Detect => "a detector; give it to --model",
            Job::Describe => "a vision-language model; give it to --detector",
        };
        ensure!(entry.job == job, "{} is not {wanted}", entry.name);
        match library.open(entry) {
            Err(Error::NotInstalled { name }) => {
                self.console.note(format_args!(
                    "{name} is not installed yet; this happens once, and later runs need no network"
                ));
                self.pull(library, entry)
            }
            opened => Ok(opened?),
        }
    }

    /// Uses no network.
    pub(super) fn open(&self, library: &Library, choice: Choice) -> Result<Pack> {
        Ok(match choice {
            Choice::Catalog(entry) => library.open(entry),
            Choice::Imported(name) => library.open_named(&name),
            Choice::Pack(path) => Pack::open(&path),
            Choice::Files(files) => {
                library.import(&files, Precision::Int8, &self.cpu()?, &mut self.progress(files.model().display()))
            }
        }?)
    }

    pub(super) fn pull(&self, library: &Library, entry: &Entry) -> Result<Pack> {
        Ok(library.pull(entry, &Hub::from_env(), &self.cpu()?, &mut self.progress(&entry.repository))?)
    }

    /// Shows how the work on `model` goes.
    pub(super) fn progress(&self, model: impl Display) -> impl FnMut(Progress) {
        let mut stage: Option<(&str, ProgressBar)> = None;
        move |progress| {
            let (name, done, total) = match progress {
                Progress::Waiting => return self.console.note("waiting for another process to install its model"),
                Progress::Reading => {
                    return self.console.note(format_args!("reading {model}; later runs will not need to"));
                }
                Progress::Checking => {
                    return self.console.note("checking that the model and its projector belong together");
                }
                Progress::Downloading { done, total } => ("downloading", done, total),
                Progress::Quantizing { done, total } => ("quantizing", done, total),
                Progress::Sampling { done, total } => ("sampling", done, total),
            };
            stage.take_if(|(current, _)| *current != name);
            let (_, bar) = stage.get_or_insert_with(|| {
                let size = if name == "downloading" { format!(" ({})", DecimalBytes(total)) } else { String::new() };
                self.console.note(format_args!("{name} {model}{size}"));
                (name, self.console.bar(name, total, "{percent}%, {eta} left").with_position(done))
            });
            // A log gets no bar, so it gets a line for each quarter.
            if bar.is_hidden() && total > 0 && 4 * done / total > 4 * bar.position() / total {
                self.console.note(format_args!("{name}: {}%", 100 * done / total));
            }
            bar.set_position(done);
        }
    }
}
