//! The binary as users run it, with the real model, real footage and a real RTSP server.

mod allocations;
mod bad_input;
mod check;
mod clients;
mod delivery;
mod frigate;
mod page;
mod pairs;
mod remote;
mod schema;
mod serve;
mod service;
mod stage;
mod storage;
mod stories;
mod watch;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use tempfile::TempDir;

/// A scratch folder to run in. One exists at a time, as each run of the model takes every core.
struct Site {
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Site {
    fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        Self { _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner), folder: TempDir::new().unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_watchpost"));
        // With no hub to reach, any use of the network for models fails the test.
        command.args(arguments).args(["--data", "data"]).current_dir(&self.folder).env("HF_ENDPOINT", "no-hub");
        command
    }

    fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    fn spawn(&self, arguments: &[&str]) -> Running {
        Running::of(self.command(arguments))
    }

    /// The records of a run that must succeed.
    fn records(&self, arguments: &[&str]) -> Vec<Value> {
        let output = self.command(arguments).arg("--json").output().unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
        let lines = parse(&output.stdout);
        lines.iter().filter(|line| line.get("trail").is_some()).for_each(schema::validate);
        lines
    }

    fn stored(&self) -> Vec<Value> {
        let database = rusqlite::Connection::open(self.path("data/events.sqlite")).unwrap();
        let mut query = database.prepare("SELECT record FROM records ORDER BY rowid").unwrap();
        query
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(|json: Result<String, _>| serde_json::from_str(&json.unwrap()).unwrap())
            .collect()
    }
}

/// Killed when dropped. Its output ends after two silent minutes, so that a fault cannot hang the tests.
struct Running(Child);

impl Running {
    fn of(mut command: Command) -> Self {
        Self(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    fn lines(stream: impl std::io::Read + Send + 'static) -> impl Iterator<Item = String> {
        let (sender, lines) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(stream).lines().map_while(Result::ok).for_each(|line| _ = sender.send(line))
        });
        std::iter::from_fn(move || lines.recv_timeout(std::time::Duration::from_secs(120)).ok())
    }

    /// Asks it to stop, which it must do cleanly.
    fn terminate(&mut self) {
        assert!(Command::new("sh").args(["-c", &format!("kill {}", self.0.id())]).status().unwrap().success());
        assert!(self.0.wait().unwrap().success());
    }

    fn stdout(&mut self) -> impl Iterator<Item = String> + use<> {
        Self::lines(self.0.stdout.take().unwrap())
    }

    fn stderr(&mut self) -> impl Iterator<Item = String> + use<> {
        Self::lines(self.0.stderr.take().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[track_caller]
fn wait_until<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    let tries =
        std::iter::repeat_with(|| ready().ok_or_else(|| std::thread::sleep(std::time::Duration::from_millis(50))));
    tries.take(1500).flatten().next().unwrap_or_else(|| panic!("waited in vain for {what}"))
}

fn sample(name: &str) -> String {
    let path = format!("{}/target/samples/{name}", env!("CARGO_MANIFEST_DIR"));
    assert!(std::fs::exists(&path).unwrap(), "scripts/test fetches {path}");
    path
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

fn parse(lines: &[u8]) -> Vec<Value> {
    text(lines).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
