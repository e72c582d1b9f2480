//! `watchpost init`, `arm` and `disarm`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::json;

use super::App;
use crate::config;

#[derive(Args)]
pub struct Init {
    /// Cameras to begin with
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
}

impl Init {
    /// Writes the file that `--config` names.
    pub fn run(self, app: &App, path: Option<PathBuf>) -> Result<()> {
        let (path, text) = (path.unwrap_or("watchpost.toml".into()), config::starter(&self.sources)?);
        // It will hold passwords.
        match File::options().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("{} exists already; name another file with --config", path.display())
            }
            file => file
                .and_then(|mut file| file.write_all(text.as_bytes()))
                .with_context(|| format!("cannot write {}", path.display()))?,
        }
        let (path, first) = (path.display(), if self.sources.is_empty() { "add a camera to it, and " } else { "" });
        let text = format!("wrote {path}; {first}check it with: watchpost doctor --config {path}");
        Ok(app.console.result(json!({ "path": path.to_string() }), text)?)
    }
}

#[derive(Args)]
pub struct Arming {
    /// [default: every camera in --config]
    #[arg(value_name = "CAMERA")]
    cameras: Vec<String>,
}

impl Arming {
    pub fn run(self, app: &App, armed: bool) -> Result<()> {
        let known = app.config.camera_names();
        ensure!(!known.is_empty(), "there are no cameras; give the --config that lists them");
        if let Some(unknown) = self.cameras.iter().find(|name| !known.contains(name)) {
            bail!("there is no camera {unknown:?}; choose from {}", known.join(", "));
        }
        let store = app.store()?;
        for camera in if self.cameras.is_empty() { known } else { self.cameras } {
            store.set_armed(&camera, armed)?;
            let state = if armed { "armed" } else { "disarmed, but for falls and fire" };
            app.console.result(json!({ "camera": camera, "armed": armed }), format_args!("{camera} is {state}"))?;
        }
        Ok(())
    }
}
