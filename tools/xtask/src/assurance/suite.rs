//! One crate's tests, run one at a time and the quickest first, until one fails.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde_json::Value;
use wait4::Wait4;

use super::scratch::{SWITCH, Scratch};
use crate::shell;

/// Tests that every surviving mutant would pay seconds for. Leaving them out can only add survivors.
const SLOW: &[&str] = &["a_million"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Caught,
    /// A test ran out of time or memory.
    Runaway,
    Missed,
    /// It does not compile.
    Unviable,
}

pub(super) enum Built {
    Tests,
    /// At least one.
    Errors(Vec<CompileError>),
}

pub(super) struct CompileError {
    pub(super) file: String,
    pub(super) offset: usize,
    pub(super) text: String,
}

pub(super) struct Suite {
    args: String,
    programs: Vec<PathBuf>,
    tests: Vec<Test>,
    /// The test that last caught a mutant in each place, and so is likely to catch the next.
    catchers: Mutex<HashMap<String, usize>>,
}

struct Test {
    program: PathBuf,
    name: String,
    cpu: Duration,
}

impl Suite {
    /// The package's unit tests, and one test target.
    pub(super) fn new(package: &str, target: &str) -> Self {
        Self {
            args: format!(
                "--package {package} --lib --test {target} --no-run --message-format json"
            ),
            programs: Vec::new(),
            tests: Vec::new(),
            catchers: Mutex::default(),
        }
    }

    pub(super) fn build(&mut self, scratch: &Scratch) -> Result<Built> {
        let output = scratch.test(&self.args).output()?;
        let mut errors = Vec::new();
        self.programs.clear();
        for line in serde_json::Deserializer::from_slice(&output.stdout).into_iter() {
            let line: Value = line?;
            self.programs
                .extend(line["executable"].as_str().map(PathBuf::from));
            let message = &line["message"];
            let spans = message["spans"]
                .as_array()
                .filter(|_| message["level"] == "error");
            for mut span in spans
                .into_iter()
                .flatten()
                .filter(|it| it["is_primary"] == true)
            {
                while span["expansion"].is_object() {
                    span = &span["expansion"]["span"];
                }
                errors.push(CompileError {
                    file: span["file_name"].as_str().unwrap_or_default().into(),
                    offset: span["byte_start"].as_u64().unwrap_or_default() as usize,
                    text: message["rendered"].as_str().unwrap_or_default().into(),
                });
            }
        }
        if output.status.success() {
            return Ok(Built::Tests);
        }
        ensure!(
            !errors.is_empty(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(Built::Errors(errors))
    }

    /// Runs every test with no mutant in force, to see that it passes and what it costs.
    pub(super) fn time(&mut self) -> Result<()> {
        let mut tests = Vec::new();
        for program in &self.programs {
            let list = shell::output(Command::new(program).arg("--list"))?;
            let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
            let names = names.filter(|name| !SLOW.iter().any(|slow| name.contains(slow)));
            tests.extend(names.map(|name| Test {
                program: program.clone(),
                name: name.into(),
                cpu: Duration::from_secs(60),
            }));
        }
        tests.par_iter_mut().try_for_each(|test| {
            let run = test.command(usize::MAX).spawn()?.wait4()?;
            ensure!(run.status.success(), "{} fails with no mutant", test.name);
            test.cpu = run.rusage.utime + run.rusage.stime;
            Ok(())
        })?;
        self.tests = tests;
        ensure!(!self.tests.is_empty(), "no test was found");
        self.tests.sort_by_key(|test| test.cpu);
        for test in &self.tests {
            eprintln!("{:6} ms  {}", test.cpu.as_millis(), test.name);
        }
        Ok(())
    }

    pub(super) fn run(&self, mutant: usize, place: &str) -> Result<Outcome> {
        let likely = self.catchers.lock().unwrap().get(place).copied();
        let others = (0..self.tests.len()).filter(|&index| Some(index) != likely);
        for index in likely.into_iter().chain(others) {
            let status = self.tests[index].command(mutant).status()?;
            if status.code().is_none() {
                return Ok(Outcome::Runaway);
            } else if !status.success() {
                self.catchers.lock().unwrap().insert(place.into(), index);
                return Ok(Outcome::Caught);
            }
        }
        Ok(Outcome::Missed)
    }
}

impl Test {
    /// The limit is on processor time, so that a busy machine catches no mutant.
    fn command(&self, mutant: usize) -> Command {
        let seconds = (5 * self.cpu).as_secs() + 1;
        let script = format!("ulimit -c 0; ulimit -v 4000000; ulimit -t {seconds}; exec \"$@\"");
        let mut command = Command::new("sh");
        command
            .args(["-c", &script, "sh"])
            .arg(&self.program)
            .args(["--exact", &self.name])
            .env(SWITCH, mutant.to_string())
            .env("RUST_BACKTRACE", "0")
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    }
}
