use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use watchpost_capture::Still;

use super::App;
use crate::detector::Detector;
use crate::eval::{self, Sample};
use crate::evidence::Shot;
use crate::looks::{Examiner, Look, Tools};
use crate::validation::CalibrationFile;

#[derive(Subcommand)]
pub enum Eval {
    /// Fit a calibration to a folder of stills with a labels.jsonl, and print it as TOML
    Calibrate {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Eval {
    pub fn run(self, app: &App) -> Result<()> {
        let Self::Calibrate { folder } = self;
        let questions = app.config.questions();
        let own: Vec<_> = questions.own().keys().copied().collect();
        let (labels, model) = (eval::read_labels(&folder, &own)?, app.model()?);
        let tools = Tools { detector: app.detector(model.cpu())?, questions, calibration: Default::default() };
        let mut samples = Vec::new();
        for label in app.console.bar("asking", labels.len() as u64, "{pos}/{len}").wrap_iter(labels.into_iter()) {
            let look =
                Look::Still { shot: Shot::of_still(Still::open(&folder.join(&label.file))?, 0, ""), quiet: None };
            let sightings = look.take(&mut Examiner::new(&model, &tools, &[], &own))?.sightings;
            samples.push(Sample { label, sightings });
        }

        let (all, fused) = (samples.iter().collect::<Vec<_>>(), tools.detector.is_some());
        let mut file =
            CalibrationFile::new(model.identity(), tools.detector.as_ref().map(Detector::identity), &tools.questions);
        file.alone = eval::fit(&all, false);
        file.fused = eval::fit(&all, true).into_iter().filter(|(_, curve)| curve.detector != 0.0).collect();
        let (fitted, held_out) = (eval::score(&samples, fused), eval::cross_validate(&samples, fused));
        for kind in own.iter().filter(|kind| !file.alone.contains_key(kind)) {
            app.console.note(format_args!(
                "{kind} has no curve: it needs 3 pictures with it and 3 without, which the model tells apart"
            ));
        }
        if app.console.json {
            let signals = |sample: &Sample| {
                sample
                    .sightings
                    .iter()
                    .map(|each| json!({ "kind": each.kind, "signal": each.signal }))
                    .collect::<Vec<_>>()
            };
            let pictures: Vec<_> =
                samples.iter().map(|sample| json!({ "file": sample.label.file, "signals": signals(sample) })).collect();
            let json =
                json!({ "calibration": file, "fitted": fitted, "cross_validated": held_out, "pictures": pictures });
            return Ok(app.console.result(json, "")?);
        }
        let (count, text) = (samples.len(), toml::to_string(&file)?);
        let text =
            format!("# On its {count} pictures: {fitted}.\n# With each group held out in turn: {held_out}.\n{text}");
        Ok(text.lines().try_for_each(|line| app.console.result("", line))?)
    }
}
