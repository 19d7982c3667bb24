//! An example in QEMU, joined by a pseudo-terminal to `pqlink`.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use tempfile::TempDir;

use super::example::Example;
use crate::qemu;

/// For any one step, on a machine that may be busy.
const PATIENCE: Duration = Duration::from_secs(180);

/// One line from the firmware. The three numbers count from its last reset.
pub(super) struct Report {
    pub(super) what: String,
    pub(super) detail: String,
    pub(super) instructions: u32,
    pub(super) longest_call: u32,
    pub(super) stack: u32,
}

pub(super) type Transcript = Vec<Report>;

impl Report {
    pub(super) fn parse(line: &str) -> Option<Self> {
        let fields: Vec<_> = line.split('\t').collect();
        let [what, detail, instructions, longest_call, stack] = fields[..] else {
            return None;
        };
        Some(Self {
            what: what.into(),
            detail: detail.into(),
            instructions: instructions.parse().ok()?,
            longest_call: longest_call.parse().ok()?,
            stack: stack.parse().ok()?,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Side {
    Device,
    Gateway,
}

type Line = (Side, String);
/// The line that follows a program's last.
const ENDED: &str = "(ended)";

pub(super) struct Session {
    children: Vec<Child>,
    sender: Sender<Line>,
    /// The device's serial line.
    pub(super) port: String,
    lines: Receiver<Line>,
    log: Vec<(Side, String)>,
    directory: TempDir,
    monitor: Option<UnixStream>,
    show: bool,
}

impl Session {
    /// The machine, which waits to be [run](Self::run).
    pub(super) fn new(example: &Example, target: &str, program: &str, show: bool) -> Result<Self> {
        let image = example.emulated(target, program)?;
        let (sender, lines) = channel();
        let mut session = Self {
            children: Vec::new(),
            sender,
            port: String::new(),
            lines,
            log: Vec::new(),
            directory: tempfile::tempdir()?,
            monitor: None,
            show,
        };
        let socket = session.folder().join("monitor");
        let mut machine = qemu::machine(target, &image)?;
        machine.args(["-S", "-serial", "pty", "-monitor"]);
        machine.arg(format!("unix:{},server=on,wait=off", socket.display()));
        session.spawn(Side::Device, &mut machine)?;
        session.port = session.wait_for("a pseudo-terminal", |_, line| {
            let port = line.split(' ').find(|word| word.starts_with("/dev/"));
            port.map(String::from)
        })?;
        let deadline = Instant::now() + PATIENCE;
        session.monitor = loop {
            match UnixStream::connect(&socket) {
                Err(_) if Instant::now() < deadline => thread::sleep(Duration::from_millis(50)),
                outcome => break Some(outcome?),
            }
        };
        Ok(session)
    }

    /// An empty folder that lasts as long as the session.
    pub(super) fn folder(&self) -> &Path {
        self.directory.path()
    }

    /// Starts a gateway in place of any earlier one, and returns the line in which it says where it listens.
    pub(super) fn serve(&mut self, gateway: &mut Command) -> Result<String> {
        for mut earlier in self.children.drain(1..).collect::<Vec<_>>() {
            earlier.kill()?;
            earlier.wait()?;
            self.wait_for("the gateway's end", |_, line| (line == ENDED).then_some(()))?;
        }
        self.spawn(Side::Gateway, gateway)?;
        self.wait_for("listening", |_, line| {
            line.contains("listening").then(|| line.into())
        })
    }

    pub(super) fn run(&mut self) -> Result<()> {
        // QEMU looks once a second whether the terminal is open, and drops all output until then.
        // The link would recover, but the resends would be counted.
        thread::sleep(Duration::from_millis(1200));
        self.tell_qemu("cont")
    }

    /// Pulls the reset line.
    pub(super) fn reset(&mut self) -> Result<()> {
        if self.show {
            println!("-- reset --");
        }
        self.tell_qemu("system_reset")
    }

    /// Waits for each of these reports in turn.
    pub(super) fn expect(&mut self, reports: &[&str]) -> Result<()> {
        reports.iter().try_for_each(|&what| {
            self.wait_for(what, |_, line| {
                Report::parse(line).filter(|it| it.what == what).map(drop)
            })
        })
    }

    /// Waits until the gateway has said `text` this many times in all.
    pub(super) fn expect_gateway(&mut self, text: &str, times: usize) -> Result<()> {
        let says = |side, line: &str| side == Side::Gateway && line.contains(text);
        let said = self.log.iter().filter(|(side, line)| says(*side, line));
        (said.count()..times)
            .try_for_each(|_| self.wait_for(text, |side, line| says(side, line).then_some(())))
    }

    /// How often the device has reported this so far.
    pub(super) fn count(&self, what: &str) -> usize {
        let reports = self.log.iter().filter_map(|(_, line)| Report::parse(line));
        reports.filter(|it| it.what == what).count()
    }

    /// Ends both programs, and checks that all that the device received was an echo of its own.
    pub(super) fn finish(self) -> Result<Transcript> {
        let reports = self.log.iter().filter_map(|(_, line)| Report::parse(line));
        let reports: Transcript = reports.collect();
        for echo in reports.iter().filter(|it| it.what == "received") {
            let mut sent = reports.iter().filter(|it| it.what == "sent");
            ensure!(
                sent.any(|it| it.detail == echo.detail),
                "the device never sent {:?}",
                echo.detail
            );
        }
        Ok(reports)
    }

    fn tell_qemu(&mut self, command: &str) -> Result<()> {
        let monitor = self.monitor.as_mut().expect("connected by `new`");
        Ok(writeln!(monitor, "{command}")?)
    }

    fn spawn(&mut self, side: Side, command: &mut Command) -> Result<()> {
        let lines = self.sender.clone();
        let (reader, writer) = std::io::pipe()?;
        command.stdin(Stdio::null());
        command.stdout(writer.try_clone()?).stderr(writer);
        self.children.push(command.spawn()?);
        // Our own ends of the pipe would hide the child's exit.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        thread::spawn(move || forward(side, reader, &lines));
        Ok(())
    }

    fn wait_for<T>(&mut self, name: &str, find: impl Fn(Side, &str) -> Option<T>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let (side, line) = match self.lines.recv_timeout(left) {
                Ok(line) if !left.is_zero() => line,
                _ => bail!("no `{name}` within {PATIENCE:?}\n{}", self.tail()),
            };
            if self.show {
                println!("{}", describe(side, &line));
            }
            let found = find(side, &line);
            let has_ended = line == ENDED;
            self.log.push((side, line));
            if let Some(found) = found {
                return Ok(found);
            }
            ensure!(
                !has_ended,
                "the {side:?} ended before `{name}`\n{}",
                self.tail()
            );
        }
    }

    fn tail(&self) -> String {
        let last = &self.log[self.log.len().saturating_sub(40)..];
        let lines: Vec<_> = last.iter().map(|it| describe(it.0, &it.1)).collect();
        lines.join("\n")
    }
}

fn forward(side: Side, output: impl Read, lines: &Sender<Line>) {
    let text = BufReader::new(output).lines().map_while(Result::ok);
    // Sending fails only once the session is over.
    let _ = text
        .chain([ENDED.into()])
        .try_for_each(|line| lines.send((side, line)));
}

fn describe(side: Side, line: &str) -> String {
    match (side, Report::parse(line)) {
        (Side::Device, Some(report)) => format!(
            "device   {:44} {:>9} instructions, stack {}",
            format!("{} {}", report.what, report.detail),
            report.instructions,
            report.stack
        ),
        (Side::Device, None) => format!("qemu     {line}"),
        (Side::Gateway, _) => format!("gateway  {line}"),
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for child in &mut self.children {
            // These fail only if the process is already gone.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
