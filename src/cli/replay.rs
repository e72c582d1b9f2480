//! `watchpost events replay`.

use std::io::Cursor;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use super::App;
use crate::eval::Recorded;
use crate::evidence::encode;
use crate::store::{Class, Store};

#[derive(Args)]
pub struct Replay {
    /// The event's id, or the end of it
    id: String,
    /// Also write each view, as the model was given it, into this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl Replay {
    pub fn run(self, app: &App, store: &Store) -> Result<()> {
        let event = store.find(&self.id)?;
        ensure!(
            !store.media_of(&event.id, Class::Original)?.is_empty(),
            "this event has no originals: they have expired, or it found nothing; label or pin events to keep them"
        );
        let Recorded { trail } = serde_json::from_str(&store.latest(&event.id)?)?;
        let (model, questions, console) = (app.model()?, app.config.questions(), &app.console);
        console.note(format_args!(
            "the margins of {}, as recorded, and then of {}",
            trail.model["name"].as_str().unwrap_or_default(),
            model.identity().name
        ));
        for frame in &trail.frames {
            let Some(canvas) = frame.pixels(store, &event.id)? else {
                console.note(format_args!("frame {} was not kept", frame.order));
                continue;
            };
            for (number, view) in (1..).zip(&frame.views).filter(|(_, view)| view.detail.is_some()) {
                if let Some(folder) = &self.save {
                    let ((rebuilt, levels), mut png) = (view.rebuild(&canvas.picture())?, Cursor::new(Vec::new()));
                    encode::render(&canvas.picture(), &rebuilt, levels)?.write_to(&mut png, image::ImageFormat::Png)?;
                    app.save_private(
                        folder,
                        &format!("{}-{}-{number}.png", event.short_id(), frame.order),
                        png.get_ref(),
                    )?;
                }
                let replayed = view.ask_again(&model, &questions, canvas.picture())?;
                let pairs = || {
                    replayed.iter().map(|(kind, &now)| {
                        (kind, view.margins.get(kind.name()).copied().flatten().unwrap_or(f32::NAN), now)
                    })
                };
                let same = replayed.len() == view.margins.len() && pairs().all(|(_, then, now)| then == now);
                let pairs: Vec<String> =
                    pairs().map(|(kind, then, now)| format!("{kind} {then:.1} → {now:.1}")).collect();
                let json = json!({
                    "id": event.id, "frame": frame.order, "view": number, "same": same,
                    "recorded": { "model": trail.model["name"], "margins": view.margins },
                    "replayed": { "model": model.identity().name, "margins": replayed },
                });
                console.result(
                    json,
                    format_args!(
                        "frame {}, view {number}{}: {}",
                        frame.order,
                        if same { ", the same" } else { "" },
                        pairs.join(", ")
                    ),
                )?;
            }
        }
        Ok(())
    }
}
