//! Runs rules' commands. No shell is involved, and the record reaches them only as JSON on their standard input.

use std::io::{Seek, Write};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::Rule;
use crate::lock;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RUNNING: usize = 32;

impl Rule {
    /// Waits for the command to end.
    pub fn execute(&self, record: &str) -> Result<()> {
        let run = || {
            let (program, arguments) = self.run.split_first().context("it has no command")?;
            // A file, unlike a pipe, cannot hold us up if the command never reads it.
            let mut input = tempfile::tempfile()?;
            writeln!(input, "{record}").and_then(|()| input.rewind())?;
            let mut command =
                Command::new(if program.contains('/') { self.folder.join(program) } else { program.into() });
            command.args(arguments).current_dir(&self.folder).stdin(input).stdout(Stdio::from(std::io::stderr()));
            let (mut child, began) =
                (command.spawn().with_context(|| format!("cannot start {program}"))?, Instant::now());
            while began.elapsed() < TIMEOUT {
                if let Some(status) = child.try_wait()? {
                    ensure!(status.success(), "{program} ended with {status}");
                    return Ok(());
                }
                thread::sleep(Duration::from_millis(10));
            }
            child.kill().and_then(|()| child.wait())?;
            bail!("{program} was stopped after {} s", TIMEOUT.as_secs())
        };
        run().with_context(|| format!("rule {:?} failed", self.name))
    }
}

/// Keeps a slow command from holding up a camera. When dropped, it waits for those that are still running.
#[derive(Default)]
pub struct Runner {
    running: Mutex<Vec<JoinHandle<()>>>,
}

impl Runner {
    pub fn start(&self, rule: &Rule, record: &str) {
        let mut running = lock(&self.running);
        running.retain(|thread| !thread.is_finished());
        if running.len() >= MAX_RUNNING {
            return tracing::error!("rule {:?} was not run: {MAX_RUNNING} commands are running already", rule.name);
        }
        let (rule, record) = (rule.clone(), record.to_owned());
        match thread::Builder::new()
            .spawn(move || _ = rule.execute(&record).inspect_err(|error| tracing::error!("{error:#}")))
        {
            Ok(thread) => running.push(thread),
            Err(error) => tracing::error!("a rule was not run: {error}"),
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        lock(&self.running).drain(..).for_each(|thread| _ = thread.join());
    }
}
