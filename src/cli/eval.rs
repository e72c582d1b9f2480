use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use watchpost_capture::Still;

use super::App;
use crate::analyzer;
use crate::eval::{self, Sample};
use crate::evidence::readability;
use crate::kind::Kind;
use crate::validation::Calibration;

#[derive(Subcommand)]
pub enum Eval {
    /// Fit the model's calibration to a folder of stills with a labels.jsonl, and print it as the catalog keeps it
    Calibrate {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Eval {
    pub fn run(self, app: &App) -> Result<()> {
        let Self::Calibrate { folder } = self;
        let (labels, model) = (eval::read_labels(&folder)?, app.model()?);
        let mut samples = Vec::new();
        for label in app.console.bar("asking", labels.len() as u64, "{pos}/{len}").wrap_iter(labels.into_iter()) {
            let still = Still::open(&folder.join(&label.file))?;
            let picture = still.picture();
            let margins = match readability(&picture) {
                Ok(()) => analyzer::look(&model, picture, picture.size().into(), &Kind::ALL)?.0,
                Err(_) => Default::default(),
            };
            samples.push(Sample { label, margins });
        }
        let calibration = Calibration::new(model.identity(), eval::fit(&samples.iter().collect::<Vec<_>>()));
        let (fitted, held_out) =
            (eval::score(&calibration, &samples), eval::cross_validate(model.identity(), &samples));
        if app.console.json {
            let json = json!({ "calibration": calibration, "fitted": fitted, "cross_validated": held_out });
            return Ok(app.console.result(json, "")?);
        }
        let (count, text) = (samples.len(), toml::to_string(&calibration)?);
        let text =
            format!("# On its {count} pictures: {fitted}.\n# With each group held out in turn: {held_out}.\n{text}");
        Ok(text.lines().try_for_each(|line| app.console.result("", line))?)
    }
}
