//! Results go to stdout. Notes, progress and errors go to stderr.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use crate::kind::Kind;
use crate::policy::Severity;
use crate::record::Record;

pub struct Console {
    pub json: bool,
    bars: MultiProgress,
    failed: AtomicBool,
}

/// File names, camera names and other libraries' messages must not break a line or steer the terminal.
fn plain(text: impl Display) -> String {
    text.to_string().replace(char::is_control, " ")
}

impl Console {
    pub fn new(json: bool) -> Self {
        Self { json, bars: MultiProgress::new(), failed: AtomicBool::new(false) }
    }

    /// Prints `json` with `--json`, and `text` without it.
    pub fn result(&self, json: impl Display, text: impl Display) -> io::Result<()> {
        let line = if self.json { json.to_string() } else { plain(text) };
        self.bars.suspend(|| writeln!(io::stdout(), "{line}"))
    }

    pub fn note(&self, text: impl Display) {
        // With stderr gone there is nowhere left to complain.
        let _ = self.bars.suspend(|| writeln!(io::stderr(), "watchpost: {}", plain(text)));
    }

    /// Reports a fault that does not stop the other work, but makes the exit status non-zero.
    pub fn fail(&self, error: impl Into<anyhow::Error>) {
        self.failed.store(true, Ordering::Relaxed);
        self.note(format_args!("error: {:#}", error.into()));
    }

    /// Shown only on a terminal, and cleared when dropped.
    pub fn bar(&self, label: impl Display, length: u64, detail: &str) -> ProgressBar {
        let style =
            ProgressStyle::with_template(&format!("{{msg}} [{{bar:30}}] {detail}")).expect("the template is valid");
        let bar = ProgressBar::new(length).with_style(style.progress_chars("=> ")).with_message(plain(label));
        self.bars.add(bar.with_finish(ProgressFinish::AndClear))
    }

    pub fn conclude(&self, outcome: Result<()>) -> ExitCode {
        match outcome {
            // The reader, such as `head`, has all that it wanted.
            Err(error)
                if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe) => {}
            Err(error) => self.fail(error),
            Ok(()) => {}
        }
        if self.failed.load(Ordering::Relaxed) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

pub fn local_time(time: jiff::Timestamp) -> String {
    time.to_zoned(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

/// A time in a video, as `1:02.5` or `1:01:02.5`.
pub fn clock(time: Duration) -> String {
    let (seconds, tenths) = (time.as_secs(), time.subsec_millis() / 100);
    match seconds / 3600 {
        0 => format!("{}:{:02}.{tenths}", seconds / 60, seconds % 60),
        hours => format!("{hours}:{:02}:{:02}.{tenths}", seconds / 60 % 60, seconds % 60),
    }
}

/// What a record says, for a person.
pub fn summary(record: &Record) -> String {
    let Some(description) = &record.description else {
        return record.reason.as_ref().map_or("nothing found".into(), |reason| format!("can't tell: {reason}"));
    };
    let odds = |kind: &Kind| {
        let claim = record.claims.iter().find(|claim| claim.id == kind.name())?;
        // Never 100%: a calibration cannot promise that.
        Some(if claim.calibrated {
            format!("{kind} {:.0}%", (100.0 * claim.probability.0).min(99.0))
        } else {
            format!("{kind}, uncalibrated")
        })
    };
    let odds = record.kinds.iter().filter_map(odds).collect::<Vec<_>>().join(", ");
    let label = match (record.notify, record.alert) {
        (true, _) if record.severity == Severity::Urgent => "URGENT",
        (true, _) => "ALERT",
        (false, true) => "update",
        (false, false) => "logged",
    };
    format!("{label}  {description}{}", if odds.is_empty() { odds } else { format!(" ({odds})") })
}
