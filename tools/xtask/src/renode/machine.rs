//! Renode with the platform of `examples/stm32f407/renode`, driven through its monitor.

use std::io::{PipeWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::router::Router;
use crate::watch::Watch;
use crate::{conda, cross, shell};

const VERSION: &str = "1.16.1";
const FLASH_SIZE: usize = 1 << 20;

pub(super) struct Machine {
    watch: Watch,
    monitor: PipeWriter,
    _home: TempDir,
}

impl Machine {
    /// A machine that has yet to be started, with these bytes at these offsets of its erased flash.
    pub(super) fn new(contents: &[(usize, &[u8])], router: &Router) -> Result<Self> {
        let prefix = cross::cached(&format!("renode-{VERSION}"), |prefix| {
            conda::create(prefix, &[], &[format!("renode-cli={VERSION}")])
        })?;
        let home = tempfile::tempdir()?;
        let mut flash = vec![0xff; FLASH_SIZE];
        for (offset, bytes) in contents {
            flash[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        let image = home.path().join("flash.bin");
        std::fs::write(&image, flash)?;

        let mut renode = Command::new(prefix.join("bin/renode"));
        renode
            .args(["--console", "--disable-gui", "--plain"])
            .current_dir(shell::root().join("examples/stm32f407/renode"))
            .envs([
                ("CONDA_PREFIX", &prefix),
                ("DOTNET_ROOT", &prefix.join("lib/dotnet")),
            ])
            .envs(["HOME", "XDG_CONFIG_HOME", "TMPDIR"].map(|name| (name, home.path())))
            .env("DOTNET_LTTNG", "0");
        let (reader, monitor) = std::io::pipe()?;
        let mut watch = Watch::new();
        watch.spawn_reading("renode", renode, reader.into())?;
        let mut machine = Self {
            watch,
            monitor,
            _home: home,
        };
        machine.run(&[
            "include @Models.cs",
            "mach create",
            "machine LoadPlatformDescription @board.repl",
            // Errors alone: the pins and some clock bits have no model, and warn at each access.
            "logLevel 3",
            &format!("sysbus LoadBinary @{} 0x08000000", image.display()),
            &format!("ethernet Plug {}", router.port()?),
        ])?;
        Ok(machine)
    }

    /// Returns once the monitor has carried these out.
    pub(super) fn run(&mut self, commands: &[&str]) -> Result<()> {
        self.tell(commands)?;
        self.tell(&["ethernet Say \"done\""])?;
        self.expect("done")
    }

    /// Pauses the machine, and reads its flash by way of a file in `folder`.
    pub(super) fn flash(&mut self, folder: &Path, offset: usize, len: usize) -> Result<Vec<u8>> {
        let file = folder.join("flash.bin");
        self.run(&[
            "pause",
            &format!("flashController Save \"{}\"", file.display()),
        ])?;
        Ok(std::fs::read(file)?[offset..][..len].into())
    }

    pub(super) fn tell(&mut self, commands: &[&str]) -> Result<()> {
        Ok(writeln!(self.monitor, "{}", commands.join("\n"))?)
    }

    /// Waits until a model says this. None may have seen the firmware break a rule meanwhile.
    pub(super) fn expect(&mut self, words: &str) -> Result<()> {
        self.watch.until(words, |_, line| {
            let complaints = [
                "VIOLATION",
                "There was an error",
                "No such command",
                "CPU abort",
            ];
            ensure!(
                !complaints.iter().any(|it| line.contains(it)),
                "Renode complained"
            );
            Ok((line.trim_end().strip_prefix("board: ") == Some(words)).then_some(()))
        })
    }
}

/// The bytes that a programmer would write for this ELF file.
pub(super) fn binary(elf: &Path) -> Result<Vec<u8>> {
    let out = elf.with_extension("bin");
    let mut objcopy = shell::tool(
        "arm-none-eabi-objcopy",
        "apt-get install binutils-arm-none-eabi",
    )?;
    shell::run(objcopy.args(["-O", "binary"]).arg(elf).arg(&out))?;
    Ok(std::fs::read(out)?)
}
