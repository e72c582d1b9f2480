//! A program under measurement.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::scratch;

/// With an empty data folder if `fresh`.
pub fn watchpost(arguments: &[&str], fresh: bool) -> Command {
    if fresh {
        fs::remove_dir_all(scratch("data")).ok();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_watchpost"));
    command.args(arguments).arg("--data").arg(scratch("data"));
    command
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(mut command: Command, stdout: Stdio) -> Self {
        Self(command.stdout(stdout).stderr(fs::File::create(scratch("log")).unwrap()).spawn().unwrap())
    }

    /// None once it has ended.
    pub fn peak_mib(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()? >> 10)
    }

    /// Of the threads that it has now.
    pub fn cpu_time(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0.id())).unwrap();
        let stats = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        stats.map(|stat| Duration::from_nanos(stat.split(' ').next().unwrap().parse().unwrap())).sum()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
