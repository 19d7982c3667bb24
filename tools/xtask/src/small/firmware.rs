//! Building, running and inspecting the programs of `hybrid-kem/small/firmware`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::figures::Figures;
use crate::{cross, qemu, shell};

pub(super) const MANIFEST: &str = "--manifest-path hybrid-kem/small/firmware/Cargo.toml";

/// All the programs, built for one target with one profile.
pub(super) struct Build {
    target: &'static str,
    profile: &'static str,
}

impl Build {
    pub(super) fn new(target: &'static str, profile: &'static str) -> Result<Self> {
        Self { target, profile }.compile("")
    }

    pub(super) fn with_peers(target: &'static str) -> Result<Self> {
        let profile = "release";
        Self { target, profile }.compile("--features peers --bin peers --bin measure")
    }

    fn compile(self, options: &str) -> Result<Self> {
        let args = format!(
            "build --quiet --locked {MANIFEST} --profile {} {options}",
            self.profile
        );
        shell::run(
            cross::cargo(self.target, &args)?
                .arg("--target-dir")
                .arg(target_dir()),
        )?;
        Ok(self)
    }

    fn elf(&self, program: &str) -> PathBuf {
        target_dir()
            .join(self.target)
            .join(self.profile)
            .join(program)
    }

    /// Runs a program, which may read files from `dir` and prints lines of a key and a number.
    pub(super) fn run(&self, program: &str, dir: &Path) -> Result<Figures> {
        // QEMU's micro:bit has too little RAM and too coarse a timer, and an M4 runs an M0's code.
        let machine = match self.target {
            cross::CORTEX_M0 => cross::CORTEX_M4,
            other => other,
        };
        let mut command = qemu::machine(machine, &self.elf(program))?;
        let text = qemu::output(command.current_dir(dir), Duration::from_secs(900))
            .with_context(|| format!("{self}: {program}"))?;
        text.lines()
            .map(|line| {
                let (key, number) = line.split_once(' ')?;
                Some((key.to_owned(), number.parse().ok()?))
            })
            .collect::<Option<_>>()
            .with_context(|| format!("{self}: {program} printed\n{text}"))
    }

    /// Fails if the whole linked crate has a divide instruction or a routine that stands in for one.
    pub(super) fn has_no_division(&self) -> Result<()> {
        let found = self.divisions("everything")?;
        ensure!(found.is_empty(), "{self} divides:\n{}", found.join("\n"));
        let control = self.divisions("measure")?;
        ensure!(
            !control.is_empty(),
            "{self}: the search missed the division in `measure`"
        );
        Ok(())
    }

    pub(super) fn has_the_assembly(&self) -> Result<()> {
        let symbols = self.inspect("nm", "--defined-only", "cases")?;
        ensure!(
            symbols.contains("pqlink_kem_ntt"),
            "{self} runs portable code"
        );
        Ok(())
    }

    fn divisions(&self, program: &str) -> Result<Vec<String>> {
        let listing = self.inspect("objdump", "--disassemble", program)?;
        let divides = |line: &&str| {
            let routine = line.contains("<__") && (line.contains("div") || line.contains("mod"));
            routine || line.contains("\tudiv") || line.contains("\tsdiv")
        };
        Ok(listing.lines().filter(divides).map(str::to_owned).collect())
    }

    /// The bytes of code and constants.
    pub(super) fn flash(&self, program: &str) -> Result<f64> {
        let table = self.inspect("size", "--format=berkeley", program)?;
        let text = table
            .lines()
            .nth(1)
            .and_then(|row| row.split_whitespace().next());
        Ok(text.context("`size` printed no table")?.parse()?)
    }

    fn inspect(&self, tool: &str, option: &str, program: &str) -> Result<String> {
        let install = "apt-get install binutils-arm-none-eabi";
        let mut command = shell::tool(&format!("arm-none-eabi-{tool}"), install)?;
        shell::output(command.arg(option).arg(self.elf(program)))
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.target, self.profile)
    }
}

fn target_dir() -> PathBuf {
    shell::root().join("hybrid-kem/small/firmware/target")
}
