//! `watchpost models`.

use anyhow::{Result, ensure};
use clap::{Subcommand, ValueEnum};
use indicatif::DecimalBytes;
use serde_json::json;
use watchpost_models::catalog::{self, Entry};
use watchpost_models::{Error, Footprint, Library, Pack, Precision};

use super::App;
use super::loading::Choice;

#[derive(Subcommand)]
pub enum Models {
    /// Download and quantize a model, resuming an earlier try and replacing a damaged pack
    Pull {
        /// [default: the model and the detector in use]
        name: Option<String>,
    },
    /// Check and install your own GGUF pair or Hugging Face folder
    Import {
        /// A GGUF file, with --mmproj, or a folder [default: --model]
        #[arg(value_name = "MODEL")]
        path: Option<String>,
        /// What --model will call it [default: the file's name and the start of its hash]
        #[arg(long)]
        name: Option<String>,
        /// What to round the decoder's weights to, where they have more bits
        #[arg(long, value_enum, default_value_t = Bits::Eight)]
        bits: Bits,
    },
    /// Show the catalog, and what is installed
    List,
    /// Check a pack against its hashes, or that a model and its projector belong together
    Verify {
        /// Anything that --model takes [default: --model, or else every installed model]
        name: Option<String>,
    },
    /// Delete a model, and any unfinished download of it
    Remove { name: String },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Bits {
    #[value(name = "8")]
    Eight,
    #[value(name = "4")]
    Four,
}

fn report(app: &App, pack: &Pack, state: &str) -> Result<()> {
    let json = json!({ "state": state, "path": pack.path().to_string_lossy(), "bytes": pack.bytes(), "model": pack.identity() });
    Ok(app.console.result(json, format_args!("{} is {state}: {}", pack.identity().name, pack.path().display()))?)
}

impl Models {
    pub fn run(self, app: &App) -> Result<()> {
        let library = &Library::from_env()?;
        match self {
            Self::Pull { name } => {
                let model = match &name {
                    Some(name) => Choice::Catalog(catalog::find(name)?),
                    None => app.choose_model(library, None)?,
                };
                let detector = catalog::find(app.detector_name()).ok().filter(|_| name.is_none()).map(Choice::Catalog);
                for choice in std::iter::once(model).chain(detector) {
                    let pack = match choice {
                        Choice::Catalog(entry) => app.pull(library, entry),
                        choice => app.open(library, choice),
                    };
                    report(app, &pack?, "installed")?;
                }
                Ok(())
            }
            Self::Import { path, name, bits } => {
                let files = app.files(path.as_deref())?;
                let precision = if matches!(bits, Bits::Four) { Precision::Int4 } else { Precision::Int8 };
                let mut progress = app.progress(files.model().display());
                let pack = library.import_as(&files, precision, name.as_deref(), &app.cpu()?, &mut progress)?;
                drop(progress);
                report(app, &pack, "installed")
            }
            Self::List => {
                catalog::entries().iter().try_for_each(|entry| list(app, library, entry))?;
                let mut own = library.names().into_iter().filter(|name| catalog::find(name).is_err());
                own.try_for_each(|name| list_own(app, library, &name))
            }
            Self::Verify { name } => {
                let chosen = name.is_some() || app.config.model.is_some() || app.mmproj.is_some();
                let installed = if chosen { Vec::new() } else { library.names() };
                let names = installed
                    .iter()
                    .map(|name| Some(name.as_str()))
                    .chain(installed.is_empty().then_some(name.as_deref()));
                for name in names {
                    let pack = app.choose_model(library, name).and_then(|choice| app.open(library, choice));
                    match pack.and_then(|pack| Ok(pack.verify().map(|()| pack)?)) {
                        Ok(pack) => report(app, &pack, "sound")?,
                        Err(error) => app.console.fail(error),
                    }
                }
                Ok(())
            }
            Self::Remove { name } => {
                let known = catalog::find(&name).map(|entry| entry.name.as_str()).ok();
                let (name, removed) = (known.unwrap_or(&name), library.remove(known.unwrap_or(&name))?);
                ensure!(removed || known.is_some(), "there is no model called {name:?}; see `watchpost models list`");
                let text = format!("{name} {}", if removed { "is removed" } else { "was not installed" });
                Ok(app.console.result(json!({ "name": name, "removed": removed }), text)?)
            }
        }
    }
}

fn line(name: &str, bytes: Option<u64>, state: &str, memory_mb: Option<u64>, about: &str) -> String {
    let size = bytes.map(|bytes| DecimalBytes(bytes).to_string()).unwrap_or_default();
    let memory = memory_mb.map(|megabytes| format!("runs in {megabytes:4} MB")).unwrap_or_default();
    format!("{name:24}{size:>10} {state:12} {memory:16} {about}")
}

fn list(app: &App, library: &Library, entry: &Entry) -> Result<()> {
    let (state, bytes, revision) = match library.open(entry) {
        Ok(pack) => ("installed", Some(pack.bytes()), Some(pack.identity().revision.clone())),
        Err(Error::NotInstalled { .. }) => ("to download", entry.download_bytes(), entry.revision.clone()),
        Err(_) => ("damaged", entry.download_bytes(), entry.revision.clone()),
    };
    let Entry { name, about, licence, repository, memory_mb, .. } = entry;
    let default = [catalog::DEFAULT, catalog::DEFAULT_DETECTOR].contains(&name.as_str());
    let json = json!({
        "name": name, "job": entry.job, "default": default, "state": state, "bytes": bytes, "memory_mb": memory_mb,
        "repository": repository, "revision": revision, "licence": licence, "run_on_real_weights": entry.revision.is_some(),
    });
    let about = format!("{about}{}", if default { " (the default)" } else { "" });
    Ok(app.console.result(json, line(name, bytes, state, Some(*memory_mb), &about))?)
}

fn list_own(app: &App, library: &Library, name: &str) -> Result<()> {
    let pack = library.open_named(name).ok();
    let (state, bytes) = (if pack.is_some() { "installed" } else { "damaged" }, pack.as_ref().map(Pack::bytes));
    let memory_mb = pack.as_ref().and_then(|pack| Footprint::of(pack).ok()).map(Footprint::least_mb);
    let about = pack.map(|pack| format!("Imported, {}", pack.identity().quantization)).unwrap_or_default();
    let json = json!({ "name": name, "job": catalog::Job::Describe, "default": false, "state": state, "bytes": bytes, "memory_mb": memory_mb });
    Ok(app.console.result(json, line(name, bytes, state, memory_mb, &about))?)
}
