use std::path::Path;

use anyhow::{Result, ensure};
use clap::Subcommand;
use indicatif::{DecimalBytes, ProgressBar};
use serde_json::json;
use watchpost_kernels::Cpu;
use watchpost_models::catalog::{self, Entry, Job};
use watchpost_models::{Error, Hub, Library, Model, Pack, Progress};

use super::App;
use crate::detector::Detector;

#[derive(Subcommand)]
pub enum Models {
    /// Download and quantize a model, resuming an earlier try and replacing a damaged pack
    Pull {
        /// [default: the model and the detector in use]
        name: Option<String>,
    },
    /// Show the catalog, and what is installed
    List,
    /// Check a pack against its hashes
    Verify {
        /// A name or a .pack file [default: --model, or else every installed model]
        name: Option<String>,
    },
    /// Delete a model, and any unfinished download of it
    Remove { name: String },
}

impl Models {
    pub fn run(self, app: &App) -> Result<()> {
        let report = |pack: &Pack, state: &str| {
            let json = json!({ "state": state, "path": pack.path().to_string_lossy(), "bytes": pack.bytes(), "model": pack.identity() });
            app.console.result(json, format_args!("{} is {state}: {}", pack.identity().name, pack.path().display()))
        };
        match self {
            Self::Pull { name } => {
                let mut entries = vec![catalog::find(name.as_deref().unwrap_or(app.model_name()))?];
                entries.extend(catalog::find(app.detector_name()).ok().filter(|_| name.is_none()));
                entries.into_iter().try_for_each(|entry| Ok(report(&app.pull(entry)?, "installed")?))
            }
            Self::List => catalog::entries().iter().try_for_each(|entry| list(app, entry)),
            Self::Verify { name } => {
                let mut packs: Vec<_> = match name.as_ref().or(app.config.model.as_ref()) {
                    Some(name) => vec![open(name)],
                    None => {
                        let every = catalog::entries().iter().map(|entry| open(&entry.name));
                        every.filter(|pack| !matches!(pack, Err(Error::NotInstalled { .. }))).collect()
                    }
                };
                if packs.is_empty() {
                    packs.push(open(catalog::DEFAULT));
                }
                for pack in packs {
                    match pack.and_then(|pack| pack.verify().map(|()| pack)) {
                        Ok(pack) => report(&pack, "sound")?,
                        Err(error) => app.console.fail(error),
                    }
                }
                Ok(())
            }
            Self::Remove { name } => {
                let entry = catalog::find(&name)?;
                let removed = Library::from_env()?.remove(entry)?;
                let text = format!("{} {}", entry.name, if removed { "is removed" } else { "was not installed" });
                Ok(app.console.result(json!({ "name": entry.name, "removed": removed }), text)?)
            }
        }
    }
}

fn list(app: &App, entry: &Entry) -> Result<()> {
    let (state, bytes) = match open(&entry.name) {
        Ok(pack) => ("installed", pack.bytes()),
        Err(Error::NotInstalled { .. }) => ("to download", entry.download_bytes()),
        Err(_) => ("damaged", entry.download_bytes()),
    };
    let (Entry { name, about, licence, repository, revision, .. }, default) =
        (entry, [catalog::DEFAULT, catalog::DEFAULT_DETECTOR].contains(&&*entry.name));
    let json = json!({
        "name": name, "job": entry.job, "default": default, "state": state, "bytes": bytes,
        "repository": repository, "revision": revision, "licence": licence,
    });
    let (size, mark) = (DecimalBytes(bytes).to_string(), if default { " (the default)" } else { "" });
    Ok(app.console.result(json, format_args!("{name:16}{size:>10} {state:12} {about}{mark}"))?)
}

fn open(name: &str) -> watchpost_models::Result<Pack> {
    if name.ends_with(".pack") { Pack::open(Path::new(name)) } else { Library::from_env()?.open(catalog::find(name)?) }
}

impl App {
    fn model_name(&self) -> &str {
        self.config.model.as_deref().unwrap_or(catalog::DEFAULT)
    }

    /// Loads the model in use, first pulling it if it has never been installed.
    pub(super) fn model(&self) -> Result<Model> {
        Ok(Model::load(&self.pack(self.model_name(), Job::Describe)?, self.cpu()?)?)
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
            name => watchpost_models::Detector::load(&self.pack(name, Job::Detect)?, cpu.clone()),
        };
        Detector::new(network?).map(Some)
    }

    fn detector_name(&self) -> &str {
        self.config.detector.model.as_deref().unwrap_or(catalog::DEFAULT_DETECTOR)
    }

    fn pack(&self, name: &str, job: Job) -> Result<Pack> {
        let wanted = if job == Job::Detect {
            "a detector; give it to --model"
        } else {
            "a vision-language model; give it to --detector"
        };
        ensure!(catalog::find(name).ok().is_none_or(|entry| entry.job == job), "{name} is not {wanted}");
        let pack = match open(name) {
            Err(Error::NotInstalled { name }) => {
                self.console.note(format_args!(
                    "{name} is not installed yet; this happens once, and later runs need no network"
                ));
                self.pull(catalog::find(&name)?)?
            }
            opened => opened?,
        };
        Ok(pack)
    }

    fn pull(&self, entry: &Entry) -> Result<Pack> {
        let mut stage: Option<(&str, ProgressBar)> = None;
        let mut show = |progress| {
            let (name, done, total) = match progress {
                Progress::Waiting => {
                    return self.console.note(format_args!("waiting for another pull of {}", entry.name));
                }
                Progress::Downloading { done, total } => ("downloading", done, total),
                Progress::Quantizing { done, total } => ("quantizing", done, total),
            };
            stage.take_if(|(current, _)| *current != name);
            let (_, bar) = stage.get_or_insert_with(|| {
                self.console.note(format_args!("{name} {} ({})", entry.repository, DecimalBytes(total)));
                (name, self.console.bar(name, total, "{percent}%, {eta} left").with_position(done))
            });
            // A log gets no bar, so it gets a line for each quarter.
            if bar.is_hidden() && 4 * done / total > 4 * bar.position() / total {
                self.console.note(format_args!("{name}: {}%", 100 * done / total));
            }
            bar.set_position(done);
        };
        Ok(Library::from_env()?.pull(entry, &Hub::from_env(), &self.cpu()?, &mut show)?)
    }
}
