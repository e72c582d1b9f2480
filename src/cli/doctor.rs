//! `watchpost doctor`: whether a box is ready to be left alone.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::thread;

use anyhow::{Result, anyhow, bail, ensure};
use indicatif::DecimalBytes;
use serde_json::json;
use watchpost_capture::{Source, Video};
use watchpost_models::{Error, Library};

use super::App;
use super::loading::Choice;
use crate::analyzer::{RemoteSettings, Route, this_month};
use crate::server::Entrance;
use crate::store::Store;

/// An error is a check that failed.
enum Finding {
    Fine(String),
    Warning(String),
}
use Finding::{Fine, Warning};

fn config(app: &App) -> Result<Finding> {
    let Some(path) = &app.config.path else {
        return Ok(Warning("there is none; write one with `watchpost init`".into()));
    };
    app.config.calibration()?;
    app.config.sinks()?;
    Ok(match path.metadata()?.permissions().mode() & 0o077 {
        0 => Fine(format!("{} is sound", path.display())),
        _ => Warning(format!("other users can read {0}; if it holds passwords, run: chmod 600 {0}", path.display())),
    })
}

fn plugins() -> Result<Finding> {
    let missing: Vec<String> = watchpost_capture::missing_plugins().iter().map(ToString::to_string).collect();
    ensure!(missing.is_empty(), "{}", missing.join("; "));
    Ok(Fine("GStreamer has all that is needed".into()))
}

/// Loads them, and downloads nothing.
fn models(app: &App, routes: &[Route]) -> Result<Finding> {
    let local = routes.is_empty() || app.config.listen.is_some() || routes.iter().any(Route::needs_local_model);
    let library = Library::from_env()?;
    let detector = watchpost_models::catalog::find(app.detector_name()).ok().map(Choice::Catalog);
    for choice in detector.into_iter().chain(local.then(|| app.choose_model(&library, None)).transpose()?) {
        match app.open(&library, choice) {
            Err(error) if matches!(error.downcast_ref(), Some(Error::NotInstalled { .. })) => {
                return Ok(Warning(error.to_string()));
            }
            opened => opened?,
        };
    }
    let (model, cpu) = (local.then(|| app.model()).transpose()?, app.cpu()?);
    let detector = app.detector(&cpu)?.map_or("no detector".into(), |detector| detector.identity().name.clone());
    let loaded = match model {
        Some(model) => format!("{} loads with {detector}", model.identity().name),
        None => format!("no camera needs a local model, and {detector} loads"),
    };
    Ok(Fine(format!("{loaded}, on {} and {} threads", cpu.isa(), cpu.threads())))
}

/// Sends no picture, and so cannot tell whether the key or the model is right.
fn analyzer(app: &App, RemoteSettings { name, provider, prices, .. }: RemoteSettings) -> Result<Finding> {
    provider.check()?;
    let reached = format!("{} is there", provider.endpoint());
    let Some(prices) = prices else {
        return Ok(Fine(format!("{reached}; it has no prices, so no spending is counted")));
    };
    let spent = app.store()?.spent(name, &this_month())?;
    Ok(match prices.monthly_cap {
        None => Warning(format!("{reached}; it has cost ${spent:.2} this month, and has no `monthly_cap_usd`")),
        Some(cap) => {
            let text = format!("{reached}; it has cost ${spent:.2} of this month's ${cap:.2}");
            if spent < 0.9 * cap { Fine(text) } else { Warning(text) }
        }
    })
}

fn camera(source: &Source) -> Result<Finding> {
    let frame =
        Video::open(source, Default::default())?.next_frame()?.ok_or_else(|| anyhow!("{source} gave no picture"))?;
    let size = frame.picture().size();
    Ok(match crate::evidence::readability(&frame.picture()) {
        Ok(()) => Fine(format!("{source} gives {}x{}", size.width, size.height)),
        Err(why) => Warning(format!("{source} gives {}x{}, but {why}", size.width, size.height)),
    })
}

fn disk(store: &Store) -> Result<Finding> {
    let (space, folder) = (store.space()?, store.folder().display());
    ensure!(
        space.free > space.reserve(),
        "{folder} has only {} free, so no pictures are kept; make room",
        DecimalBytes(space.free)
    );
    let text = format!("{folder} has {} free, and {} of media", DecimalBytes(space.free), DecimalBytes(space.media));
    Ok(if space.free < 4 * space.reserve() { Warning(text) } else { Fine(text) })
}

/// Whether the block device at this place in sysfs, or every one under it, is dm-crypt. None if there is no such place.
fn is_encrypted(device: &Path) -> Option<bool> {
    if fs::read_to_string(device.join("dm/uuid")).is_ok_and(|uuid| uuid.starts_with("CRYPT-")) {
        return Some(true);
    }
    let below: Vec<_> = fs::read_dir(device.join("slaves")).into_iter().flatten().flatten().collect();
    device.exists().then(|| !below.is_empty() && below.iter().all(|device| is_encrypted(&device.path()) == Some(true)))
}

fn encryption(store: &Store) -> Result<Finding> {
    let device = store.folder().metadata()?.dev() as _;
    let place = format!("/sys/dev/block/{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
    let media = match store.encryption() {
        (true, true) => "pictures and clips have their own key, but records do not",
        (true, false) => {
            bail!(
                "this store's media is encrypted, and storage.key is missing or cannot be read, so none is being kept"
            )
        }
        (false, _) => "whoever takes the disk may get the pictures; set storage.key",
    };
    Ok(match is_encrypted(Path::new(&place)) {
        Some(true) => Fine("the volume is encrypted".into()),
        Some(false) => Warning(format!("the volume is not encrypted with dm-crypt: {media}")),
        None => Warning(format!("there is no telling whether the volume is encrypted; if it is not, {media}")),
    })
}

fn page(app: &App) -> Result<Finding> {
    let Some(address) = app.config.listen else { return Ok(Fine("off, since the config has no `listen`".into())) };
    Ok(match Entrance::new(address, &app.config) {
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|error: &std::io::Error| error.kind() == std::io::ErrorKind::AddrInUse) =>
        {
            Warning(format!("{address} is taken, perhaps by a watchpost that is running"))
        }
        entrance => entrance.map(|_| Fine(format!("http://{address}")))?,
    })
}

pub fn run(app: &App) -> Result<()> {
    let mut failures = 0;
    let mut report = |check: &str, finding: Result<Finding>| {
        let (state, text) = match finding {
            Ok(Fine(text)) => ("ok", text),
            Ok(Warning(text)) => ("warning", text),
            Err(error) => ("failed", format!("{error:#}")),
        };
        failures += usize::from(state == "failed");
        app.console
            .result(json!({ "check": check, "state": state, "detail": text }), format_args!("{state:8}{check}: {text}"))
    };
    report("config", config(app))?;
    report("plugins", plugins())?;
    let routes: Vec<Route> = app.config.routes().collect();
    report("models", models(app, &routes))?;
    for (name, settings) in app.config.remotes(&routes) {
        report(&format!("analyzer {name}"), settings.and_then(|settings| analyzer(app, settings)))?;
    }
    match app.config.cameras(&[]) {
        Err(error) => report(
            "cameras",
            if app.config.path.is_some() { Err(error) } else { Ok(Warning("none without --config".into())) },
        )?,
        Ok(cameras) => thread::scope(|scope| {
            let sources = cameras.iter().flat_map(|each| {
                std::iter::once(&each.source).chain(&each.main).map(|source| (&each.view.name, source))
            });
            let tries: Vec<_> = sources.map(|(name, source)| (name, scope.spawn(|| camera(source)))).collect();
            tries.into_iter().try_for_each(|(name, tried)| {
                report(&format!("camera {name}"), tried.join().unwrap_or_else(|_| bail!("the check failed")))
            })
        })?,
    }
    for (sink, outcome) in app.config.sinks().iter().flat_map(watchpost_notify::check) {
        report(&sink, outcome.map(|()| Fine("it answers".into())).map_err(Into::into))?;
    }
    if let Some(frigate) = app.config.frigate().transpose() {
        report(
            "frigate",
            frigate
                .and_then(|frigate| Ok(watchpost_notify::frigate::check(&frigate)?))
                .map(|()| Fine("it answers".into())),
        )?;
    }
    report("page", page(app))?;
    match app.store() {
        Ok(store) => report("disk", disk(&store)).and_then(|()| report("encryption", encryption(&store)))?,
        Err(error) => report("disk", Err(error))?,
    }
    let now = jiff::Timestamp::now();
    let time = super::console::local_time(now);
    report(
        "clock",
        Ok(if crate::clock::is_set(now) {
            Fine(time)
        } else {
            Warning(format!("it says {time}, so schedules are ignored until it is set"))
        }),
    )?;
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_is_encrypted_if_all_that_it_rests_on_is() {
        let sysfs = tempfile::tempdir().unwrap();
        for (device, uuid) in [
            ("lvm", "LVM-1"),
            ("lvm/slaves/luks", "CRYPT-LUKS2-1"),
            ("mixed/slaves/luks", "CRYPT-PLAIN"),
            ("mixed/slaves/sda", ""),
        ] {
            let folder = sysfs.path().join(device).join("dm");
            fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("uuid"), uuid)).unwrap();
        }
        let found =
            ["lvm", "mixed", "mixed/slaves/sda", "absent"].map(|device| is_encrypted(&sysfs.path().join(device)));
        assert_eq!(found, [Some(true), Some(false), Some(false), None]);
    }
}
