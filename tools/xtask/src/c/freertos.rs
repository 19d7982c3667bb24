//! `examples/c/freertos`, built from the bundle and run in QEMU against `pqlink listen`.

use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;

use super::bundle::Unpacked;
use super::{cmake, mps2, stated};
use crate::command::pqlink;
use crate::figures::Figures;
use crate::watch::Watch;
use crate::{qemu, shell, sources};

/// What the example reports.
const KEYS: [&str; 9] = [
    "cipher_instructions",
    "kem_instructions",
    "both_instructions",
    "telemetry_stack",
    "tcpip_stack",
    "ethernet_stack",
    "idle_stack",
    "static_ram",
    "flash",
];
const READINGS: u32 = 9;

/// The `freertos` group.
pub(crate) fn figures() -> Result<Figures> {
    run(&Unpacked::for_cortex_m4f()?)
}

pub(super) fn run(bundle: &Unpacked) -> Result<Figures> {
    let kernel = sources::of_crate("freertos-next", "0.12.0")?.join("FreeRTOS-Kernel");
    // Debian 12's lwIP is older than its port to FreeRTOS.
    let lwip = sources::of_debian("trixie", "lwip", "2.2.1+dfsg1")?;
    let (bundle, directory) = (bundle.path(), tempfile::tempdir()?);
    let directory = directory.path();
    shell::run(
        cmake()?
            .current_dir(&bundle)
            .args(["-S", "examples/freertos", "-B"])
            .arg(directory)
            .arg("-DCMAKE_COMPILE_WARNING_AS_ERROR=ON")
            .arg(format!(
                "-DCMAKE_PREFIX_PATH={}/cortex-m4f-psk",
                bundle.display()
            ))
            .arg(format!("-DFREERTOS_DIR={}", kernel.display()))
            .arg(format!("-DLWIP_DIR={}", lwip.display()))
            .stdout(Stdio::null()),
    )?;
    shell::run(cmake()?.arg("--build").arg(directory).stdout(Stdio::null()))?;

    shell::run(&mut pqlink(directory, "keygen device.psk")?)?;
    let mut watch = Watch::new();
    let gateway = watch.listen(pqlink(
        directory,
        "listen --bind 127.0.0.1:0 --id ff00000000000001 --peer-id 0000000000000001 \
         --psk-file device.psk --suite psk-mlkem512-chacha",
    )?)?;
    let mut machine = mps2(&directory.join("sensor"), gateway.port())?;
    let output = qemu::output(machine.current_dir(directory), Duration::from_secs(180))?;
    eprint!("{output}");

    // The last reading comes after the rekey.
    let mut next = 0;
    watch.until("every reading in order", |_, line| {
        next += u32::from(line.starts_with(&format!("sequence={next:02} temperature=")));
        Ok((next == READINGS).then_some(()))
    })?;
    stated("freertos", &KEYS, &output)
}
