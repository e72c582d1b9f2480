use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::json;
use watchpost_capture::Still;
use watchpost_models::{Detail, Finish, Image, Message, Sampling};

use super::App;

#[derive(Args)]
pub struct Ask {
    /// The question or instruction
    prompt: String,
    /// A JPEG, PNG or WebP picture to ask about; may be repeated
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// How finely each picture is read
    #[arg(long, value_enum, default_value_t = DetailOption::Low)]
    detail: DetailOption,
    /// The longest answer
    #[arg(long, value_name = "N", default_value = "256")]
    max_tokens: NonZeroUsize,
    /// From 0, which always takes the likeliest word, to 2
    #[arg(long, default_value_t = 0.0)]
    temperature: f64,
    /// Makes an answer with a temperature repeatable
    #[arg(long)]
    seed: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum DetailOption {
    /// One tile
    Low,
    /// Up to 17 tiles, and as many times slower
    High,
}

impl Ask {
    pub fn run(self, app: &App) -> Result<()> {
        ensure!((0.0..=2.0).contains(&self.temperature), "--temperature must be from 0 to 2");
        let stills = self.image.iter().map(|path| Still::open(path)).collect::<Result<Vec<_>, _>>()?;
        let detail = match self.detail {
            DetailOption::Low => Detail::Low,
            DetailOption::High => Detail::High,
        };
        let images: Vec<Image> = stills.iter().map(|still| Image::whole(still.picture(), detail)).collect();
        let Self { temperature, seed, .. } = self;
        let sampling = Sampling { max_tokens: Some(self.max_tokens.get()), temperature, seed, ..Sampling::default() };

        let (model, mut stdout) = (app.model()?, io::stdout());
        let answer = model.generate(&[Message::about(&images, &self.prompt)], &sampling, |text| {
            // A picture can talk the model into writing anything, so nothing that it writes may steer the terminal.
            let text = text.replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), "");
            let shown = app.console.json || write!(stdout, "{text}").and_then(|()| stdout.flush()).is_ok();
            if shown { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        let (cost, cut_off) = (&answer.cost, answer.finish == Finish::Length);
        let json = json!({
            "text": answer.text,
            "finish": answer.finish.name(),
            "model": model.identity().name,
            "tokens": { "visual": cost.visual_tokens, "input": cost.input_tokens, "output": cost.output_tokens },
            "time_ms": {
                "preprocess": cost.preprocess.as_millis(), "encode": cost.encode.as_millis(),
                "prefill": cost.prefill.as_millis(), "decode": cost.decode.as_millis(),
            },
        });
        app.console.result(json, "")?;
        if cut_off && !app.console.json {
            app.console
                .note(format_args!("the answer was cut off after {} tokens; see --max-tokens", cost.output_tokens));
        }
        Ok(())
    }
}
