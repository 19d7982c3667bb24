//! The microcontroller examples: their builds, their runs in QEMU against `pqlink`, their figures.

mod example;
mod figures;
mod portable;
mod session;

use anyhow::{Result, ensure};

use self::example::{ESP32C3, Example, STM32F407};
pub(crate) use self::example::{asks_the_host, target_dir};
pub(crate) use self::figures::{devices, figures};
pub(crate) use self::portable::{check_adapters, check_no_panic, check_portable};
use self::session::{Session, Transcript};
use crate::{cross, limits, shell};

/// Both applications in the emulator, and their memory against its limits.
pub(crate) fn check() -> Result<()> {
    shell::run(&mut shell::cargo(
        "fmt --check --manifest-path examples/emulator/Cargo.toml",
    ))?;
    for example in [STM32F407, ESP32C3] {
        example.check_missing_key()?;
        example.lint_emulated()?;
    }
    limits::check(&figures::microcontrollers()?, limits::MICROCONTROLLERS)
}

/// Lints and links the images for the real boards, which nothing here can run.
pub(crate) fn check_boards() -> Result<()> {
    [STM32F407, ESP32C3]
        .iter()
        .try_for_each(Example::link_for_board)
}

pub(crate) fn show_stm32f407() -> Result<()> {
    stream_rekey_and_reset(true).map(drop)
}

pub(crate) fn show_esp32c3() -> Result<()> {
    sleep_and_resume(cross::RISCV32, true).map(drop)
}

/// The STM32 application dials, sends, and rekeys when its policy says so. It is then reset without
/// warning, and must do it all again with a gateway that still holds the old session.
fn stream_rekey_and_reset(show: bool) -> Result<Transcript> {
    let mut session = Session::start(&STM32F407, cross::CORTEX_M4, show)?;
    for boot in 0..2 {
        if boot > 0 {
            session.reset()?;
        }
        session.expect(&["seeded", "up", "sent", "received"])?;
        session.expect(&["rekeyed", "sent", "received"])?;
    }
    session.expect_gateway("up under psk-mlkem512-chacha", 2)?;
    session.expect_gateway("rekeyed to epoch 1", 2)?;
    session.finish()
}

/// The ESP32-C3 application dials once with its credential, and rekeys. From then on its session
/// must outlive every sleep. Each wake refills its pool from `pqlink entropy serve`.
fn sleep_and_resume(target: &str, show: bool) -> Result<Transcript> {
    let mut session = Session::start(&ESP32C3, target, show)?;
    session.expect(&["up", "sent", "received", "rekeyed", "suspended"])?;
    for _ in 0..3 {
        session.expect(&["resumed", "sent", "received", "suspended"])?;
    }
    session.expect_gateway("up under fleet-mlkem512-chacha", 1)?;
    session.expect_gateway("rekeyed to epoch 1", 1)?;
    let transcript = session.finish()?;
    let count = |what| transcript.iter().filter(|line| line.what == what).count();
    let (handshakes, refills) = (count("up"), count("refilled"));
    ensure!(refills >= 4, "four wakes made {refills} refills");
    ensure!(handshakes == 1, "the device dialled {handshakes} times");
    Ok(transcript)
}
