//! A folder in which to run the command, and the processes that it leaves running.

use std::io::{BufRead, BufReader, Read, Write};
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
        let log = lines_of(child.stderr.take().unwrap());
        Self { child, log }
    }

    /// The lines of its standard output, which must be piped.
    pub(crate) fn output(&mut self) -> Receiver<String> {
        lines_of(self.child.stdout.take().unwrap())
    }

    pub(crate) fn type_line(&mut self, line: &str) {
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// The lines of standard error that have come and not been looked at.
    pub(crate) fn news(&self) -> Vec<String> {
        self.log.try_iter().collect()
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

fn lines_of(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = channel();
    let mut all = BufReader::new(stream).lines().map_while(Result::ok);
    std::thread::spawn(move || all.try_for_each(|line| sender.send(line)));
    lines
}

/// Waits for something that gives no sign.
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let end = std::time::Instant::now() + PATIENCE;
    while !holds() {
        assert!(std::time::Instant::now() < end, "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub(crate) fn http(address: &str, request: &str) -> String {
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    std::io::read_to_string(stream).unwrap()
}

/// The value of a series, such as `results_total{outcome="sent"}`.
pub(crate) fn metric(address: &str, series: &str) -> u64 {
    let page = http(address, "GET /metrics HTTP/1.0\r\n\r\n");
    let prefix = format!("pqlink_{series} ");
    let value = page.lines().find_map(|line| line.strip_prefix(&prefix));
    value.expect(series).parse().unwrap()
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
