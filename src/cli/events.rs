//! `watchpost events`.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args, Subcommand};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, Zoned};
use serde_json::{Value, json};

use super::console::local_time;
use super::{App, replay};
use crate::outlet;
use crate::store::{Class, Filter, Label, Marks, Store, Summary};

#[derive(Subcommand)]
pub enum Events {
    /// List events, the newest first
    List {
        #[command(flatten)]
        choice: Choice,
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
    },
    /// Show an event and its claims; with --json, every revision of its record
    Show {
        /// The event's id, or the end of it
        id: String,
        /// Also write its thumbnail and its clip into this folder
        #[arg(long, value_name = "DIR")]
        save: Option<std::path::PathBuf>,
    },
    /// Print every revision of every record as JSON lines, the oldest event first
    Export {
        #[command(flatten)]
        choice: Choice,
        /// A row for each event instead
        #[arg(long, conflicts_with = "json")]
        csv: bool,
    },
    /// Mark an event right or wrong, or pin it; either keeps it and its pictures for good
    #[command(group(ArgGroup::new("mark").required(true).multiple(true)))]
    Label {
        id: String,
        #[arg(group = "mark", ignore_case = true)]
        label: Option<Label>,
        #[arg(long, group = "mark")]
        note: Option<String>,
        #[arg(long, group = "mark")]
        pin: bool,
        #[arg(long, group = "mark", conflicts_with = "pin")]
        unpin: bool,
    },
    /// Delete events and their pictures; with no option, only what is past its time
    Purge {
        /// One event, even if it is labelled or pinned
        id: Option<String>,
        #[command(flatten)]
        choice: Choice,
        /// Every event that has ended
        #[arg(long)]
        all: bool,
        /// Labelled and pinned events too
        #[arg(long)]
        marked: bool,
    },
    /// Put an event's exact pictures to the model in use, beside what was recorded
    Replay(replay::Replay),
    /// Run an irreversible rule that an event is holding for a person's confirmation
    Confirm {
        id: String,
        /// The rule's name in --config
        rule: String,
    },
}

#[derive(Args, Default, PartialEq)]
pub struct Choice {
    #[arg(long, value_name = "NAME")]
    camera: Vec<String>,
    #[arg(long, value_name = "KIND")]
    kind: Vec<String>,
    /// Only events that alerted
    #[arg(long)]
    alerts: bool,
    #[arg(long, ignore_case = true)]
    label: Option<Label>,
    /// A local date or time such as 2027-01-31 or 2027-01-31T18:00, or an age such as 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// The same; events that began before it
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
}

fn parse_time(text: &str) -> Result<Timestamp> {
    let local = || text.parse::<DateTime>().and_then(|time| time.to_zoned(TimeZone::system()));
    let ago = || text.parse::<Span>().and_then(|age| Zoned::now().checked_sub(age.abs()));
    let time = text.parse().or_else(|_| local().or_else(|_| ago()).map(|time| time.timestamp()));
    time.ok().context("write it as 2027-01-31, 2027-01-31T18:00, 2h or 7d")
}

impl From<Choice> for Filter {
    fn from(Choice { camera, kind, alerts, label, since, until }: Choice) -> Self {
        Self {
            cameras: Some(camera).filter(|names| !names.is_empty()),
            kinds: kind,
            alerts_only: alerts,
            label,
            since,
            until,
            ..Self::default()
        }
    }
}

fn line(event: &Summary) -> String {
    let words = event.description.as_deref().unwrap_or(if event.verdict == "abstained" {
        "can't tell"
    } else {
        "nothing found"
    });
    let marks =
        [event.open.then_some("open"), event.label.as_deref(), event.pinned.then_some("pinned"), event.note.as_deref()];
    let marks: String = marks.into_iter().flatten().map(|mark| format!("  [{mark}]")).collect();
    let state = if event.alert { "ALERT " } else { "logged" };
    format!("{}  {}  {}  {state}  {words}{marks}", event.short_id(), local_time(event.start_time), event.camera)
}

fn show(app: &App, store: &Store, event: &Summary) -> Result<()> {
    if app.console.json {
        return store.revisions(&event.id)?.iter().try_for_each(|record| Ok(app.console.result(record, "")?));
    }
    let record: Value = serde_json::from_str(&store.latest(&event.id)?)?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let claim = |claim: &Value| {
        let percent = (100.0 * claim["probability"].as_f64().unwrap_or(0.0)).min(99.0);
        let [id, layer, standing] = ["id", "layer", "standing"].map(|field| text(&claim[field]));
        format!("  {id:26}{layer:13}{standing:10}{percent:3.0}%  frame {}", claim["frame"])
    };
    let head = [
        line(event),
        format!("{}, revision {}: {} {}", event.id, event.revision, event.verdict, text(&record["reason"])),
    ];
    let claims = record["claims"].as_array().into_iter().flatten().map(claim);
    head.into_iter().chain(claims).try_for_each(|line| Ok(app.console.result("", line.trim_end())?))
}

impl Events {
    pub fn run(self, app: &App) -> Result<()> {
        let store = &app.existing_store()?;
        let print = |event: &Summary| anyhow::Ok(app.console.result(json!(event), line(event))?);
        match self {
            Self::List { choice, limit } => store.list(&choice.into(), limit)?.iter().try_for_each(print),
            Self::Show { id, save } => {
                let event = store.find(&id)?;
                for (class, ending) in [(Class::Thumbnail, "jpg"), (Class::Clip, watchpost_capture::Reel::EXTENSION)] {
                    let Some(folder) = &save else { break };
                    match store.media(&event.id, class, None)? {
                        Some(bytes) => app.save_private(folder, &format!("{}.{ending}", event.short_id()), &bytes)?,
                        None => app.console.note(format_args!("this event has no {}", class.name())),
                    }
                }
                show(app, store, &event)
            }
            Self::Export { choice, csv: true } => store.write_csv(&choice.into(), io::stdout().lock()),
            Self::Export { choice, csv: false } => {
                let mut output = BufWriter::new(io::stdout().lock());
                let mut write = |event: &Summary| {
                    store.revisions(&event.id)?.iter().try_for_each(|record| Ok(writeln!(output, "{record}")?))
                };
                store.pages(&choice.into(), |page| page.iter().try_for_each(&mut write))?;
                Ok(output.flush()?)
            }
            Self::Label { id, label, note, pin, unpin } => {
                let id = store.find(&id)?.id;
                store.mark(&id, &Marks { label, note, pinned: (pin || unpin).then_some(pin) })?;
                store.summary(&id)?.iter().try_for_each(print)
            }
            Self::Purge { id: None, choice, all: false, marked } if choice == Choice::default() => {
                ensure!(!marked, "say which events: with --all, an id or a filter");
                store.expire_now()?;
                Ok(app.console.result(json!({ "expired": true }), "what was past its time is deleted")?)
            }
            Self::Purge { id, choice, marked, .. } => {
                let id = id.map(|id| store.find(&id)).transpose()?.map(|event| event.id);
                let (marked, filter) = (marked || id.is_some(), Filter { id, ..choice.into() });
                let (deleted, kept) = store.purge(&filter, marked)?;
                let text = format!(
                    "deleted: {deleted}; kept, as open{}: {kept}",
                    if marked { "" } else { ", labelled or pinned" }
                );
                Ok(app.console.result(json!({ "deleted": deleted, "kept": kept }), text)?)
            }
            Self::Replay(replay) => replay.run(app, store),
            Self::Confirm { id, rule } => {
                let id = store.find(&id)?.id;
                outlet::confirm(&app.config.policy(), store, &id, &rule)?;
                Ok(app.console.result(
                    json!({ "id": id, "rule": rule, "state": "done" }),
                    format_args!("rule {rule} has been run"),
                )?)
            }
        }
    }
}
