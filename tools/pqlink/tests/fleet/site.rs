//! A folder in which to run the command, and the processes that it leaves running.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

/// Only turns a hang into a failure.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
pub(crate) const PQLINK: &str = env!("CARGO_BIN_EXE_pqlink");

pub(crate) struct Site(tempfile::TempDir);

/// Killed when dropped.
pub(crate) struct Running {
    pub(crate) child: Child,
    log: Receiver<String>,
}

impl Site {
    /// With an issuer in `ca`.
    pub(crate) fn new() -> Self {
        let site = Self::empty();
        site.ok("ca init ca");
        site
    }

    pub(crate) fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn command(&self, program: &str, words: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).args(words.split_whitespace());
        command
    }

    /// Returns standard output.
    pub(crate) fn ok(&self, words: &str) -> String {
        let output = self.command(PQLINK, words).output().unwrap();
        assert!(
            output.status.success(),
            "{words}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn refuses(&self, words: &str, message: &str) {
        let output = self.command(PQLINK, words).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && error.contains(message),
            "{words}: {error}"
        );
    }

    /// Makes `NAME.key` and `NAME.cred`.
    pub(crate) fn enrol(&self, name: &str, id: u64, options: &str) {
        self.ok(&format!("keygen --kem mlkem512 {name}.key"));
        self.ok(&(issue(name, id) + options));
    }

    pub(crate) fn start(&self, words: &str) -> Running {
        Running::spawn(&mut self.command(PQLINK, words))
    }
}

pub(crate) fn issue(name: &str, id: u64) -> String {
    format!("ca issue ca --id {id:016x} --public-key {name}.key.pub --out {name}.cred ")
}

impl Running {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (lines, (sender, log)) = (
            BufReader::new(child.stderr.take().unwrap()).lines(),
            channel(),
        );
        std::thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self { child, log }
    }

    /// Waits for a line of standard error that holds `text`, and returns what follows that.
    pub(crate) fn expect(&self, text: &str) -> String {
        let end = std::time::Instant::now() + PATIENCE;
        loop {
            let left = end.saturating_duration_since(std::time::Instant::now());
            let line = self.log.recv_timeout(left).expect(text);
            eprintln!("{line}");
            if let Some((_, rest)) = line.split_once(text) {
                return rest.to_owned();
            }
        }
    }

    /// Waits for the end, and returns the exit status and the rest of the log.
    pub(crate) fn finish(&mut self) -> (Option<i32>, String) {
        let (end, mut log) = (std::time::Instant::now() + PATIENCE, String::new());
        loop {
            match self
                .log
                .recv_timeout(end.saturating_duration_since(std::time::Instant::now()))
            {
                Ok(line) => log += &(line + "\n"),
                Err(RecvTimeoutError::Timeout) => panic!("it has not ended:\n{log}"),
                Err(RecvTimeoutError::Disconnected) => {
                    return (self.child.wait().unwrap().code(), log);
                }
            }
        }
    }

    pub(crate) fn succeeds(&mut self) {
        let (status, log) = self.finish();
        assert_eq!(status, Some(0), "{log}");
    }

    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
