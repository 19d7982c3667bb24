//! QEMU's machines, each run under a time limit.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::{cross, shell};

/// The machine that stands in for `target`, ready to boot `elf`: an STM32F405, a ZCU102, RISC-V
/// `virt` or a micro:bit.
///
/// Semihosting is on and writes to standard output. An instruction takes one virtual nanosecond, so
/// counts repeat exactly. The caller adds `-serial` and `-nic`; without them there is neither.
pub(crate) fn machine(target: &str, elf: &Path) -> Result<Command> {
    let mut command = empty_machine(target)?;
    command.arg("-kernel").arg(elf);
    Ok(command)
}

/// Like [`machine`], with nothing loaded.
pub(crate) fn empty_machine(target: &str) -> Result<Command> {
    let (program, package, board) = match target {
        cross::CORTEX_M0 => ("arm", "arm", "microbit"),
        cross::CORTEX_M4 => ("arm", "arm", "netduinoplus2"),
        cross::CORTEX_M33 => ("arm", "arm", "mps2-an505"),
        cross::CORTEX_A9 => ("arm", "arm", "xilinx-zynq-a9"),
        cross::AARCH64 => ("aarch64", "arm", "xlnx-zcu102 -m 256M"),
        cross::RISCV32 => ("riscv32", "misc", "virt -bios none"),
        _ => bail!("no QEMU machine for {target}"),
    };
    named_machine(program, package, board)
}

/// The machine `board` of `qemu-system-PROGRAM`, which is in Debian's `qemu-system-PACKAGE`.
pub(crate) fn named_machine(program: &str, package: &str, board: &str) -> Result<Command> {
    let mut command = shell::tool(
        &format!("qemu-system-{program}"),
        &format!("apt-get install qemu-system-{package}"),
    )?;
    command
        // The ZCU102's display port would otherwise probe every sound system of the host.
        .env("QEMU_AUDIO_DRV", "none")
        .arg("-M")
        .args(board.split(' '))
        .args(["-nodefaults", "-display", "none", "-icount", "shift=0"])
        .args(["-chardev", "file,id=host,path=/dev/stdout,append=on"])
        .args(["-semihosting-config", "enable=on,chardev=host"]);
    Ok(command)
}

/// Runs a guest until it exits and returns its standard output. See [`Guest::finish`].
pub(crate) fn output(command: &mut Command, limit: Duration) -> Result<String> {
    Guest::start(command)?.finish(limit)
}

/// A running emulator, killed when dropped.
pub(crate) struct Guest {
    child: Child,
    reader: Option<JoinHandle<Vec<u8>>>,
}

impl Guest {
    /// Starts `command` and collects its standard output in the background.
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {command:?}"))?;
        let mut pipe = child.stdout.take().expect("standard output is piped");
        let reader = Some(thread::spawn(move || {
            let mut bytes = Vec::new();
            // After a failed read, what came before it is still the best account of the run.
            let _ = pipe.read_to_end(&mut bytes);
            bytes
        }));
        Ok(Self { child, reader })
    }

    /// Waits for the guest to exit and returns what it printed. A failing exit status, or none
    /// within `limit`, is an error that quotes the output.
    pub(crate) fn finish(mut self, limit: Duration) -> Result<String> {
        let deadline = Instant::now() + limit;
        while Instant::now() < deadline {
            if let Some(status) = self.child.try_wait()? {
                let text = self.stop();
                ensure!(status.success(), "the guest ended with {status}\n{text}");
                return Ok(text);
            }
            thread::sleep(Duration::from_millis(20));
        }
        bail!("the guest still ran after {limit:?}\n{}", self.stop())
    }

    /// Kills the guest and returns what it printed.
    pub(crate) fn stop(mut self) -> String {
        self.kill();
        let bytes = self.reader.take().and_then(|reader| reader.join().ok());
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    fn kill(&mut self) {
        // These fail only if the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.kill();
    }
}
