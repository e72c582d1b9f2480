//! A program as an analyzer. It runs without a shell, in a private folder that holds only its request.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use watchpost_notify::{Fault, Secret};

use crate::failure::quote;
use crate::{Answer, Failure, MAX_REPLY_BYTES, Receipt, Request, gemini_cli};

pub(crate) const PICTURE: &str = "frame.jpg";
pub(crate) const PROMPT: &str = "prompt.txt";
const POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// It prints the answer and nothing else.
    Plain,
    GeminiCli,
}

pub struct Command {
    pub dialect: Dialect,
    /// An absolute path, or a name to look for in our own `PATH`.
    pub program: String,
    pub arguments: Vec<String>,
    /// All of it. Nothing is inherited, so that a stray key cannot be billed.
    pub environment: BTreeMap<String, Secret>,
}

/// A child that leads a group of its own. Dropping it stops whatever it has started too.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // SAFETY: `kill` touches no memory. The negative id names the group that was made for this child.
        unsafe { libc::kill(-(self.0.id() as libc::pid_t), libc::SIGKILL) };
        let _ = self.0.wait();
    }
}

fn cannot_run(cause: io::Error) -> Failure {
    Failure::Unreachable(Fault::new(format!("cannot run its command: {cause}"), "check `run`, and the room in TMPDIR"))
}

fn contents(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.take(MAX_REPLY_BYTES).read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

impl Group {
    fn wait(mut self, outputs: [&File; 2], deadline: Instant) -> Result<ExitStatus, Failure> {
        loop {
            let status = self.0.try_wait().map_err(cannot_run)?;
            match status {
                _ if outputs.iter().any(|file| file.metadata().is_ok_and(|file| file.len() > MAX_REPLY_BYTES)) => {
                    return Err(Failure::Malformed);
                }
                Some(status) => return Ok(status),
                None if Instant::now() >= deadline => return Err(Failure::Late),
                None => std::thread::sleep(POLL),
            }
        }
    }
}

impl Command {
    pub(crate) fn locate(&self) -> Result<PathBuf, Fault> {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let runs =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        let found = std::env::split_paths(&folders).map(|folder| folder.join(&self.program)).find(runs);
        found.and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
            Fault::new(format!("there is no program {}", self.program), "install it, or give its path in `run`")
        })
    }

    pub(crate) fn ask(&self, request: &Request, deadline: Instant, receipt: &mut Receipt) -> Result<Answer, Failure> {
        let mut command = std::process::Command::new(self.locate().map_err(Failure::Unreachable)?);
        let mut start = || {
            let folder = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir()?;
            let schema = request.schema.map(ToString::to_string).unwrap_or_default();
            fs::write(folder.path().join(PICTURE), request.jpeg)?;
            let prompt = folder.path().join(PROMPT);
            fs::write(&prompt, format!("{}\nThe answer must fit this JSON schema:\n{schema}\n", request.prompt))?;
            // Files, unlike pipes, cannot hold either side up.
            let (output, errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
            command.args(&self.arguments).current_dir(&folder).env_clear().process_group(0);
            match self.dialect {
                Dialect::Plain => _ = command.stdin(File::open(prompt)?),
                Dialect::GeminiCli => gemini_cli::prepare(&mut command, folder.path(), request)?,
            }
            command.envs(self.environment.iter().map(|(name, value)| (name, &value.0)));
            let child = command.stdout(output.try_clone()?).stderr(errors.try_clone()?).spawn()?;
            Ok((Group(child), folder, output, errors))
        };
        let (group, _folder, output, errors) = start().map_err(cannot_run)?;
        (receipt.tries, receipt.billable, receipt.bytes_sent) = (1, true, request.jpeg.len());
        let status = group.wait([&output, &errors], deadline)?;
        if !status.success() {
            let secrets = self.environment.values().map(|value| &*value.0);
            let message = quote(&contents(&errors).unwrap_or_default(), secrets);
            return Err(Failure::Exited { status: status.to_string(), message });
        }
        let text = contents(&output).map_err(cannot_run)?;
        match self.dialect {
            Dialect::Plain => Ok(Answer { text, ..Answer::default() }),
            Dialect::GeminiCli => gemini_cli::read(&text, receipt),
        }
    }
}
