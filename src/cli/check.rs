use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use watchpost_capture::Still;

use super::App;
use super::console::summary;
use crate::evidence::{Shot, readability};
use crate::outlet::Pace;
use crate::pipeline::StillEvent;

const MAX_FRAMES: usize = 256;

#[derive(Args)]
pub struct Check {
    /// JPEG, PNG or WebP pictures of one event
    #[arg(required = true, value_name = "FRAME")]
    frames: Vec<PathBuf>,
    /// Make a record for each picture, in order, going on past any that cannot be opened
    #[arg(long)]
    each: bool,
    /// Use the masks, zones, place and analyzers of this camera in --config
    #[arg(long, value_name = "NAME")]
    camera: Option<String>,
    /// The same view with nothing happening, to hold kinds with no calibration against
    #[arg(long, value_name = "FRAME")]
    quiet: Option<PathBuf>,
}

impl Check {
    pub fn run(self, app: &App) -> Result<()> {
        ensure!(
            self.each || self.frames.len() <= MAX_FRAMES,
            "one event takes at most {MAX_FRAMES} pictures; add --each"
        );
        let camera = self.camera.as_deref().map(|name| app.config.named_view(name)).transpose()?;
        let open_quiet = |path: &PathBuf| {
            let shot = Shot::of_still(Still::open(path)?, 0, &path.display().to_string());
            readability(&shot.picture())
                .map(|()| shot)
                .with_context(|| format!("{} cannot be the quiet view", path.display()))
        };
        let (quiet, station) = (self.quiet.as_ref().map(open_quiet).transpose()?, app.station([], false)?);
        let outlet = app.outlet(&station)?;
        station.store.expire_now().unwrap_or_else(|error| app.console.note(format_args!("{error:#}")));
        let route = camera.as_ref().map(|view| view.route.clone()).unwrap_or_default();
        // Loaded once a picture has opened, so that a mistyped name does not wait for a download.
        let mut loaded = None;
        let mut bar = None;
        for paths in self.frames.chunks(if self.each { 1 } else { MAX_FRAMES }) {
            let first = match Still::open(&paths[0]) {
                Ok(still) => still,
                Err(error) => {
                    app.console.fail(error);
                    continue;
                }
            };
            let pipeline = match &loaded {
                Some(pipeline) => pipeline,
                None => &*loaded.insert(app.pipeline(&station, std::slice::from_ref(&route))?),
            };
            let bar = bar.get_or_insert_with(|| app.console.bar("checking", self.frames.len() as u64, "{pos}/{len}"));
            let view = camera
                .clone()
                .unwrap_or_else(|| app.config.view(&paths[0].file_stem().unwrap_or_default().to_string_lossy(), false));
            let mut event = StillEvent::new(pipeline, view, quiet.clone());
            let stills = std::iter::once(Ok(first)).chain(paths[1..].iter().map(|path| Still::open(path)));
            for (still, path) in stills.zip(paths) {
                event.add(still?, &path.display().to_string())?;
                bar.inc(1);
            }
            let record = event.finish();
            let others = if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { String::new() };
            app.console.result(
                outlet.send(record.clone(), Pace::Recorded)?,
                format_args!("{}{others}  {}", paths[0].display(), summary(&record)),
            )?;
        }
        Ok(())
    }
}
