//! Programs that run side by side, and their lines of output as they come.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

/// For any one wait, on a machine that may be busy.
const PATIENCE: Duration = Duration::from_secs(300);

/// A program's name, and a line from it or `None` for the end of its output.
type Line = (String, Option<String>);

/// The programs are killed when this is dropped.
pub(crate) struct Watch {
    children: Vec<Child>,
    channel: (Sender<Line>, Receiver<Line>),
    transcript: String,
}

impl Watch {
    pub(crate) fn new() -> Self {
        Self {
            children: Vec::new(),
            channel: channel(),
            transcript: String::new(),
        }
    }

    pub(crate) fn spawn(&mut self, name: &str, command: Command) -> Result<()> {
        self.spawn_reading(name, command, Stdio::null())
    }

    pub(crate) fn spawn_reading(
        &mut self,
        name: &str,
        mut command: Command,
        input: Stdio,
    ) -> Result<()> {
        let (reader, writer) = std::io::pipe()?;
        command
            .stdin(input)
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let child = command.spawn();
        self.children
            .push(child.with_context(|| format!("cannot start {command:?}"))?);
        let (name, sender) = (name.to_owned(), self.channel.0.clone());
        std::thread::spawn(move || {
            let lines = BufReader::new(reader).lines().map_while(Result::ok);
            let mut lines = lines.map(Some).chain([None]);
            lines.try_for_each(|line| sender.send((name.clone(), line)))
        });
        Ok(())
    }

    /// Gives each name and line to `read`, until that returns a value. If it fails, a program ends
    /// or time runs out, the error quotes all the output so far.
    pub(crate) fn until<T>(
        &mut self,
        awaited: &str,
        mut read: impl FnMut(&str, &str) -> Result<Option<T>>,
    ) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        let mut wait = || loop {
            let left = deadline.checked_duration_since(Instant::now());
            let (name, line) = self.channel.1.recv_timeout(left.context("out of time")?)?;
            let Some(line) = line else {
                bail!("{name} ended");
            };
            self.transcript += &format!("{name}> {line}\n");
            if let Some(value) = read(&name, &line)? {
                return Ok(value);
            }
        };
        wait().with_context(|| format!("{}while waiting for {awaited}", self.transcript))
    }

    /// Starts a `pqlink` server, and returns the address that it has bound.
    pub(crate) fn listen(&mut self, command: Command) -> Result<std::net::SocketAddr> {
        self.spawn("pqlink", command)?;
        self.next_listener()
    }

    /// The next address that a `pqlink` server says it has bound.
    pub(crate) fn next_listener(&mut self) -> Result<std::net::SocketAddr> {
        self.until("pqlink to listen", |_, line| {
            let address = line.strip_prefix("listening on ");
            Ok(address.map(str::parse).transpose()?)
        })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        for child in &mut self.children {
            // These fail only if the process is already gone.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
